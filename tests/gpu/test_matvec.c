// The strided mat-vec against float64, with NaN in every gap.
#include "base/arith.h"
#include "base/half.h"
#include "gpu/harness.h"
#include "gpu/reference_kernels.h"

static void *nan_array(size_t count, size_t size) {
    return memset(must_alloc(count, size), 0xFF, count * size);
}

static void check(harness *h, nib_matvec_params p, uint32_t biases, uint64_t *seed) {
    size_t a_channels = NIB_DIV_UP(p.channels, p.broadcast), outputs = (size_t)p.channels * p.rows;
    size_t a_count = p.a_offset + p.cols + (size_t)p.batch * p.a_batch_stride + a_channels * p.a_channel_stride +
                     (size_t)p.rows * p.a_row_stride;
    size_t x_count = p.x_offset + p.cols + (size_t)p.batch * p.x_batch_stride + (size_t)p.channels * p.x_channel_stride;
    size_t y_count = p.y_offset + (size_t)p.batch * p.y_batch_stride;
    uint16_t *a = nan_array(a_count, 2);
    float *x = nan_array(x_count, 4), *bias[2] = {0};
    for (size_t b = 0; b < p.batch; b++) {
        for (size_t k = 0; k < p.cols; k++) {
            for (size_t c = 0; c < p.channels; c++)
                x[p.x_offset + b * p.x_batch_stride + c * p.x_channel_stride + k] = random_normal(seed);
            for (size_t i = 0; i < a_channels * p.rows; i++)
                a[p.a_offset + b * p.a_batch_stride + i / p.rows * p.a_channel_stride + i % p.rows * p.a_row_stride +
                  k] = nib_to_f16(random_normal(seed));
        }
    }
    for (size_t i = 0; i < 2; i++) {
        bias[i] = biases >> i & 1 ? random_floats(seed, y_count) : NULL;
        p.bias[i] = bias[i] ? harness_upload(h, bias[i], 4 * y_count) : (nib_span){0};
    }
    p.struct_size = sizeof p;
    p.a = harness_upload(h, a, 2 * a_count);
    p.x = harness_upload(h, x, 4 * x_count);
    p.y = harness_upload(h, NULL, 4 * y_count);
    ASSERT_OK(nib_cmd_matvec(h->cmd, &p, &err));
    harness_run(h);

    float *y = harness_download(h, p.y, 4 * y_count);
    size_t written = 0;
    for (size_t i = 0; i < y_count; i++) {
        if (i >= p.y_offset && (i - p.y_offset) % p.y_batch_stride < outputs)
            y[written++] = y[i];
        else
            assert_int_equal(nib_float_bits(y[i]), UINT32_MAX);
    }
    double *expected = must_alloc(written, sizeof *expected);
    nib_reference_matvec(&p, a, x, (const float *[]){bias[0], bias[1]}, expected);
    double error = relative_error(y, expected, written);
    if (!(error <= 1e-5))
        STOP("%u x %u, %u channels: error %g", p.rows, p.cols, p.channels, error);
    void *owned[] = {a, x, bias[0], bias[1], y, expected};
    for (size_t i = 0; i < NIB_COUNT(owned); i++)
        free(owned[i]);
    harness_release(h);
}

// Each of the seven offsets and strides in turn is the only one that is not aligned.
static void random_strides_match(void **state) {
    static const uint32_t widths[] = {0, 1, 7, 8, 29, 64, 100, 259};
    uint64_t seed = 1;
    for (uint32_t i = 0; i < 80; i++) {
        nib_matvec_params p = {.rows = 1 + random_below(&seed, 7), .cols = widths[random_below(&seed, 8)]};
        p.batch = 1 + random_below(&seed, 2);
        p.channels = 1 + random_below(&seed, 4);
        p.broadcast = 1 + random_below(&seed, 3);
#define STRIDE(least, which) \
    (NIB_ROUND_UP(least, 8) + 8 * random_below(&seed, 3) + (i % 10 == (which) ? 1 + i / 10 % 7 : 0))
        p.a_offset = STRIDE(0U, 0);
        p.a_row_stride = STRIDE(p.cols, 1);
        p.a_channel_stride = STRIDE(p.rows * p.a_row_stride, 2);
        p.a_batch_stride = STRIDE(p.channels * p.a_channel_stride, 3);
        p.x_offset = STRIDE(0U, 4);
        p.x_channel_stride = STRIDE(p.cols, 5);
        p.x_batch_stride = STRIDE(p.channels * p.x_channel_stride, 6);
        p.y_offset = random_below(&seed, 5);
        p.y_batch_stride = p.channels * p.rows + random_below(&seed, 5);
        check(*state, p, random_below(&seed, 4), &seed);
    }
}

static void permuted_repeated_and_long_inputs_match(void **state) {
    uint64_t seed = 2;
    // Channels inside rows, as in a KV cache; one vector for all.
    check(*state,
          (nib_matvec_params){.rows = 101,
                              .cols = 64,
                              .channels = 8,
                              .batch = 1,
                              .broadcast = 4,
                              .a_row_stride = 128,
                              .a_channel_stride = 64,
                              .y_batch_stride = 808},
          0, &seed);
    check(*state,
          (nib_matvec_params){.rows = 5,
                              .cols = 6001,
                              .channels = 1,
                              .batch = 1,
                              .broadcast = 1,
                              .a_row_stride = 6008,
                              .y_batch_stride = 5},
          3, &seed);
    check(*state,
          (nib_matvec_params){.rows = 16001,
                              .cols = 2,
                              .channels = 1,
                              .batch = 1,
                              .broadcast = 1,
                              .a_row_stride = 2,
                              .y_batch_stride = 16001},
          1, &seed);
    check(*state, (nib_matvec_params){.cols = 8, .channels = 1, .batch = 1, .broadcast = 1, .y_batch_stride = 1}, 0,
          &seed);
}

// Under clamped limits each of these is halved, along every axis that it has.
static void arrays_larger_than_a_binding_match(void **state) {
    uint64_t seed = 3;
    nib_matvec_params p = {.rows = 301, .cols = 259, .channels = 7, .batch = 3, .broadcast = 3, .y_offset = 1};
    p.a_row_stride = p.x_channel_stride = 259;
    p.a_channel_stride = p.rows * p.a_row_stride;
    p.a_batch_stride = 3 * p.a_channel_stride;
    p.x_batch_stride = p.y_batch_stride = 2200;
    check(*state, p, 3, &seed);
    p = (nib_matvec_params){.rows = 1, .cols = 64, .channels = 1001, .batch = 1, .broadcast = 300};
    p.a_row_stride = p.a_channel_stride = p.x_channel_stride = 64;
    p.y_batch_stride = 1001;
    check(*state, p, 0, &seed);
}

static void rows_are_dense_by_default(void **state) {
    harness *h = *state;
    const uint16_t a[] = {nib_to_f16(1), nib_to_f16(2), nib_to_f16(3), nib_to_f16(4)};
    nib_matvec_params p = {sizeof p,
                           harness_upload(h, a, 8),
                           harness_upload(h, (float[]){1, 10}, 8),
                           harness_upload(h, NULL, 8),
                           .rows = 2,
                           .cols = 2};
    ASSERT_OK(nib_cmd_matvec(h->cmd, &p, &err));
    harness_run(h);
    float *y = harness_download(h, p.y, 8);
    assert_true(y[0] == 21 && y[1] == 43);
    free(y);
    harness_release(h);
}

static void wrong_calls_are_refused(void **state) {
    harness *h = *state;
    nib_matvec_params p = {sizeof p,
                           harness_upload(h, NULL, 128),
                           harness_upload(h, NULL, 128),
                           harness_upload(h, NULL, 128),
                           .rows = 4,
                           .cols = 16,
                           .a_row_stride = 17};
    ASSERT_FAILS(nib_cmd_matvec(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "a has 128 bytes, needs 136");
    p.a_row_stride = 16;
    p.y_batch_stride = 3;
    ASSERT_FAILS(nib_cmd_matvec(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "y_batch_stride is 3");
    p.y_batch_stride = 0;
    p.rows = p.channels = p.batch = p.a_row_stride = UINT32_MAX;
    ASSERT_FAILS(nib_cmd_matvec(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "a has 128 bytes");
    harness_release(h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_strides_match),
        cmocka_unit_test(permuted_repeated_and_long_inputs_match),
        cmocka_unit_test(arrays_larger_than_a_binding_match),
        cmocka_unit_test(rows_are_dense_by_default),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return harness_main(tests, NIB_COUNT(tests));
}
