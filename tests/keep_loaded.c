// Preloaded into the tests' programs. A driver that stays loaded keeps its globals reachable, and its name in a leak's
// stack for outside_leaks.txt to match.
#include "nibble/base.h"

NIB_API int dlclose(void *library);

int dlclose(void *library) {
    (void)library;
    return 0;
}
