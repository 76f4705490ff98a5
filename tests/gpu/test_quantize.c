// Q8_1 quantization against the reference, which tests/gpu/test_outside.py holds to the gguf library.
#include "base/arith.h"
#include "base/half.h"
#include "gpu/harness.h"
#include "gpu/reference_kernels.h"

static const nib_type types[] = {NIB_TYPE_Q8_1, NIB_TYPE_Q8_1_X4};

static uint8_t *quantize(harness *h, const float *x, size_t count, nib_type type) {
    size_t size = (size_t)nib_quantized_size(type, count);
    nib_quantize_params params = {sizeof params, harness_upload(h, x, 4 * count), harness_upload(h, NULL, size), count,
                                  type};
    ASSERT_OK(nib_cmd_quantize(h->cmd, &params, &err));
    harness_run(h);
    uint8_t *y = harness_download(h, params.y, size);
    harness_release(h);
    return y;
}

static void check_block(const float *x, size_t count, const int8_t *codes, const int8_t *expected,
                        const uint16_t *header) {
    float largest = 0, sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(x[i]));
    for (size_t i = 0; i < 32; i++) {
        bool near_tie = i < count && fabs(fabs(x[i] * 127.0 / largest - codes[i]) - 0.5) < 1e-4;
        if (codes[i] != expected[i] && !near_tie)
            STOP("code %zu is %d, expected %d", i, codes[i], expected[i]);
        sum += (float)codes[i];
    }
    assert_int_equal(header[0], nib_to_f16(largest / 127));
    assert_true(nib_from_f16(header[1]) == nib_from_f16(nib_to_f16(sum * (largest / 127))));
}

static void check(harness *h, const float *x, size_t count) {
    for (size_t t = 0; t < NIB_COUNT(types); t++) {
        size_t size = (size_t)nib_quantized_size(types[t], count);
        uint8_t *y = quantize(h, x, count, types[t]), *expected = must_alloc(size, 1);
        nib_reference_quantize(x, count, types[t], expected);
        for (size_t block = 0; block < size / 36; block++) {
            size_t first = NIB_MIN(32 * block, count), at = nib_reference_codes_at(types[t], block);
            uint16_t header[2];
            memcpy(header, y + nib_reference_header_at(types[t], block), sizeof header);
            check_block(x + first, NIB_MIN(count - first, 32), (int8_t *)y + at, (int8_t *)expected + at, header);
        }
        free(y);
        free(expected);
    }
}

static void any_length_matches(void **state) {
    static const size_t counts[] = {0, 1, 3, 31, 32, 33, 127, 128, 129, 4095, 4097, 16384, 16385, 200003};
    uint64_t seed = 1;
    for (size_t i = 0; i < NIB_COUNT(counts); i++) {
        float *x = random_floats(&seed, counts[i]);
        check(*state, x, counts[i]);
        free(x);
    }
}

static void any_magnitude_matches(void **state) {
    const size_t count = 65536;
    uint64_t seed = 2;
    float *x = random_floats(&seed, count);
    for (size_t i = 0; i < count; i++)
        x[i] = ldexpf(x[i], (int)(i / 32 % 70) - 35);
    check(*state, x, count);
    free(x);
}

static void overflow_gives_an_infinity_of_its_sign(void **state) {
    static const float constants[] = {2047, 2048, -6e4F, 1e7F, 0, 1e-40F};
    static const uint16_t sums[] = {0x7BFF, 0x7C00, 0xFC00, 0x7C00, 0, 0};
    float x[32 * NIB_COUNT(constants)];
    for (size_t i = 0; i < NIB_COUNT(x); i++)
        x[i] = constants[i / 32];
    uint8_t *y = quantize(*state, x, NIB_COUNT(x), NIB_TYPE_Q8_1);
    for (size_t i = 0; i < NIB_COUNT(constants); i++) {
        assert_int_equal(y[36 * i + 2] | y[36 * i + 3] << 8, sums[i]);
        assert_int_equal((int8_t)y[36 * i + 4], i > 3 ? 0 : constants[i] < 0 ? -127 : 127);
    }
    free(y);
}

static void wrong_calls_are_refused(void **state) {
    harness *h = *state;
    nib_span x = harness_upload(h, NULL, 4096), y = harness_upload(h, NULL, 4096);
    nib_quantize_params p = {sizeof p, x, y, 1025, NIB_TYPE_Q8_1};
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "x has 4096 bytes, needs 4100");
    p.count = UINT64_MAX;
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "x has 4096 bytes");
    p = (nib_quantize_params){sizeof p, x, x, 64, NIB_TYPE_Q8_1};
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "y overlaps x");
    p.y = (nib_span){y.buffer, 4, 1024};
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "the offset of y is 4");
    p.y = (nib_span){0};
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "y has no buffer");
    p.y_type = NIB_TYPE_F16;
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "y_type");
    p.struct_size = 0;
    ASSERT_FAILS(nib_cmd_quantize(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "struct_size");
    harness_release(h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_length_matches),
        cmocka_unit_test(any_magnitude_matches),
        cmocka_unit_test(overflow_gives_an_infinity_of_its_sign),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return harness_main(tests, NIB_COUNT(tests));
}
