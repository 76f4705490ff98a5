// What the GPU tests share: a device in each of its variants, and buffers with guard words around them.
#ifndef NIB_TESTS_GPU_HARNESS_H
#define NIB_TESTS_GPU_HARNESS_H

#include "nibble/gpu.h"
#include "unit.h"

// A test's *state.
typedef struct harness {
    nib_gpu *gpu;
    nib_cmd *cmd;
    const nib_gpu_info *info;
    bool clamped; // to bindings of 64 KiB, 16 workgroups an axis, and the least invocations and shared memory
    nib_buffer *buffers[32];
    size_t buffer_count;
} harness;

// Opens h->gpu and h->cmd, on the back end that NIBBLE_TEST_BACKEND names: see conftest.py.
void harness_open(harness *h, nib_gpu_options options);

// Runs the tests with every feature, and then with fewer, under clamped limits or with another device's tuning. Returns
// main's status. NIBBLE_TEST_DEVICE picks a device, NIBBLE_TEST_RUN one run, and NIBBLE_TEST_NAME one test.
int harness_main(const struct CMUnitTest *tests, size_t count);

// A span of `size` bytes, at an offset, with all-ones words (NaN) around it. NULL `bytes` fills it with those too.
nib_span harness_upload(harness *h, const void *bytes, size_t size);

// Runs what h->cmd holds, waits, and resets it.
void harness_run(harness *h);

// The first `size` bytes of an uploaded span, to be freed. Fails if any byte around them has changed.
void *harness_download(harness *h, nib_span span, size_t size);

// Frees all that was uploaded.
void harness_release(harness *h);

// |out - expected| / |expected| in the 2-norm. Infinite if there is a NaN.
double relative_error(const float *out, const double *expected, size_t count);
// The largest relative error of a row. A few wrong rows would hide in the error of many.
double worst_row_error(const float *out, const double *expected, size_t rows, size_t width);

// To be freed.
float *random_floats(uint64_t *seed, size_t count);

#endif
