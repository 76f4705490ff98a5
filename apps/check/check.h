// What the parts of `nibble check` share. Each trial has the GPU and plain C work out the same thing.
#ifndef NIB_APPS_CHECK_CHECK_H
#define NIB_APPS_CHECK_CHECK_H

#include "common/cli.h"

// The first failure sticks, and makes the calls that follow do nothing.
typedef struct trial {
    nib_gpu *gpu;
    nib_cmd *cmd;
    nib_error err;
    uint64_t random;
    nib_buffer *buffers[8];
    size_t buffer_count;
    void *blocks[16];
    size_t block_count;
    double distance, size; // squared, of the results from the expected ones, and of those
} trial;

#define CHECK(t, call, ...) ((t)->err.status ? (void)0 : (void)call(__VA_ARGS__, &(t)->err))

// These last until the trial ends. Zeros; NULL after a failure.
void *check_alloc(trial *t, size_t count, size_t size);
nib_span check_upload(trial *t, const void *bytes, uint64_t size); // NULL bytes leave it unwritten

// Runs what was recorded, and reads a span. NULL after a failure.
void *check_download(trial *t, nib_span span);

uint32_t check_random(trial *t);
float check_random_float(trial *t); // from -1 to 1
void check_compare(trial *t, double result, double expected);

// Q4_0 blocks of random weights, and their values. The scales are f16 values with this exponent, of which 0 makes them
// subnormal and CHECK_USUAL_EXPONENT keeps the weights under 1 / 8.
enum { CHECK_USUAL_EXPONENT = 8 };
void check_make_weight(trial *t, size_t count, int exponent, uint8_t *blocks, float *values);
float check_from_f16(uint16_t half);

// The trials.
void check_quantize(trial *t, uint32_t type);
void check_linear(trial *t, uint32_t rows_of_floats);
void check_linear_bytes(trial *t, uint32_t rows_of_bytes);
void check_matvec(trial *t, uint32_t cols);
void check_sort(trial *t, uint32_t count);
void check_histogram(trial *t, uint32_t count);
void check_top_k(trial *t, uint32_t count);
void check_logits(trial *t, uint32_t batch);
void check_sampler(trial *t, uint32_t top_k);

#endif
