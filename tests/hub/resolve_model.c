// resolve_model MODEL [--no-weights] prints the path that hub_resolve gives.
#include <stdio.h>
#include <stdlib.h>

#include "hub/hub.h"

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    char *path;
    nib_error err = {0};
    if (!hub_resolve(argv[1], argc == 2, &path, &err)) {
        fprintf(stderr, "error: %s\n", err.message);
        return 1;
    }
    puts(path);
    free(path);
    return 0;
}
