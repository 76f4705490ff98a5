// resolve_model MODEL [--no-weights] prints the path that hub_open gives.
#include <stdio.h>

#include "hub/hub.h"

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    hub_model found;
    nib_error err = {0};
    bool is_found = hub_open(argv[1], &(hub_options){.need = argc == 2 ? HUB_WEIGHTS : HUB_TOKENIZER}, &found, &err);
    if (is_found)
        puts(found.path);
    else
        fprintf(stderr, "error: %s\n", err.message);
    hub_close(&found);
    return !is_found;
}
