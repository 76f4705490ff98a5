#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

bool fuzz_succeeded(nib_status status, const nib_error *err) {
    if (status == NIB_OK)
        return true;
    REQUIRE(status == err->status && status != NIB_NO_MEMORY);
    REQUIRE(err->message[0] && !strchr(err->message, '\n'));
    if (getenv("NIBBLE_FUZZ_ALL_GOOD"))
        fuzz_fail(err->message, __FILE__, __LINE__);
    return false;
}
