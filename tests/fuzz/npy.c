// The input is a .npy file.
#include "common/npy.h"

#include <stdlib.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_write_files(data, size, (const char *[]){"a.npy"}, 1);
    npy_array array;
    nib_error err = {0};
    if (!fuzz_succeeded(npy_read(FUZZ_FOLDER "/a.npy", &array, &err), &err)) {
        REQUIRE(!array.data);
        return 0;
    }
    REQUIRE(array.shape.rows == 0 || array.shape.cols <= size / array.dtype.size / array.shape.rows);
    const volatile uint8_t *bytes = array.data;
    for (uint64_t i = 0; i < array.shape.rows * array.shape.cols * array.dtype.size; i++)
        (void)bytes[i];
    free(array.data);
    return 0;
}
