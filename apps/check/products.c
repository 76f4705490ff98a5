// The trials of quantization, linear and mat-vec.
#include <math.h>
#include <string.h>

#include "check/check.h"
#include "nibble/kernels.h"

enum { ROWS = 100, COLS = 1024 };

float check_from_f16(uint16_t half) {
    int exponent = half >> 10 & 31;
    float size = ldexpf((float)((half & 1023) + (exponent ? 1024 : 0)), (exponent ? exponent : 1) - 25);
    return exponent == 31 ? NAN : half >> 15 ? -size : size;
}

static uint16_t random_f16(trial *t, int exponent) {
    enum { SIGN_AND_MANTISSA = 0x83FF };
    return (uint16_t)((uint32_t)exponent << 10 | (check_random(t) & SIGN_AND_MANTISSA));
}

// Some drivers flush subnormal f16 values to zero, and real models are full of them. So the second half of each matrix
// is subnormal, and its results are magnified until they count as much as the first half's.
static void compare_row(trial *t, bool is_subnormal, double result, double expected) {
    double gain = is_subnormal ? 1 << CHECK_USUAL_EXPONENT : 1;
    check_compare(t, gain * result, gain * expected);
}

void check_make_weight(trial *t, size_t count, int exponent, uint8_t *blocks, float *values) {
    for (size_t b = 0; b < count / 32; b++, blocks += 18, values += 32) {
        uint16_t scale = random_f16(t, exponent);
        memcpy(blocks, &scale, sizeof scale);
        for (size_t i = 0; i < 16; i++) {
            blocks[2 + i] = (uint8_t)check_random(t);
            values[i] = check_from_f16(scale) * (float)((blocks[2 + i] & 15) - 8);
            values[i + 16] = check_from_f16(scale) * (float)((blocks[2 + i] >> 4) - 8);
        }
    }
}

// Each block is whole multiples of a quarter, up to 127 of them, so nothing rounds.
void check_quantize(trial *t, uint32_t type) {
    enum { VALUES = 8192 };
    float *x = check_alloc(t, VALUES, sizeof *x);
    for (size_t i = 0; x && i < VALUES; i++)
        x[i] = (i % 32 == i / 32 % 32 ? 127 : (float)(check_random(t) % 101) - 50) / 4;
    nib_quantize_params p = {.struct_size = sizeof p,
                             .x = check_upload(t, x, sizeof *x * VALUES),
                             .count = VALUES,
                             .y_type = (nib_type)type};
    p.y = check_upload(t, NULL, nib_quantized_size(p.y_type, VALUES));
    CHECK(t, nib_cmd_quantize, t->cmd, &p);
    const uint8_t *y = check_download(t, p.y);
    for (size_t b = 0; x && y && b < VALUES / 32; b++) {
        bool is_x4 = type == NIB_TYPE_Q8_1_X4;
        uint16_t header[2];
        float sum = 0;
        memcpy(header, y + (is_x4 ? b / 4 * 144 + b % 4 * 4 : 36 * b), sizeof header);
        for (size_t i = 0; i < 32; i++) {
            check_compare(t, (int8_t)y[(is_x4 ? b / 4 * 144 + 16 + b % 4 * 32 : 36 * b + 4) + i], 4 * x[32 * b + i]);
            sum += x[32 * b + i];
        }
        check_compare(t, check_from_f16(header[0]), 0.25);
        check_compare(t, check_from_f16(header[1]), sum);
    }
}

static void multiply(trial *t, uint32_t m, bool rounds) {
    enum { SMALL_COLS = 224 }; // many rows of which fit the least binding
    const size_t cols = m == 1 ? COLS : SMALL_COLS, count = ROWS * cols;
    nib_weight_shape shape = {
        .struct_size = sizeof shape, .layout = NIB_LAYOUT_Q4_0, .rows = ROWS, .cols = (uint32_t)cols};
    uint8_t *blocks = check_alloc(t, count / 32, 18);
    float *weights = check_alloc(t, count, sizeof *weights), *x = check_alloc(t, m * cols, sizeof *x);
    if (!blocks || !weights || !x)
        return;
    check_make_weight(t, count / 2, CHECK_USUAL_EXPONENT, blocks, weights);
    check_make_weight(t, count / 2, 0, blocks + count / 2 / 32 * 18, weights + count / 2);
    for (size_t i = 0; i < m * cols; i++)
        x[i] = check_random_float(t);
    uint64_t size = 0;
    CHECK(t, nib_weight_size, &shape, &size);
    nib_prepare_params prepare = {.struct_size = sizeof prepare,
                                  .shape = &shape,
                                  .data = check_upload(t, blocks, count / 32 * 18),
                                  .prepared = check_upload(t, NULL, size)};
    nib_linear_params p = {.struct_size = sizeof p, .shape = &shape, .prepared = prepare.prepared, .m = m};
    p.x = check_upload(t, x, sizeof *x * m * cols);
    p.y = check_upload(t, NULL, sizeof *x * m * ROWS);
    CHECK(t, nib_cmd_prepare_weight, t->cmd, &prepare);
    if (rounds) {
        nib_span floats = p.x;
        p.x_type = NIB_TYPE_Q8_1;
        p.x = check_upload(t, NULL, nib_quantized_size(p.x_type, m * cols));
        nib_quantize_params quantize = {
            .struct_size = sizeof quantize, .x = floats, .y = p.x, .count = m * cols, .y_type = p.x_type};
        CHECK(t, nib_cmd_quantize, t->cmd, &quantize);
    }
    CHECK(t, nib_cmd_barrier, t->cmd);
    CHECK(t, nib_cmd_linear, t->cmd, &p);
    const float *y = check_download(t, p.y);
    for (size_t i = 0; y && i < (size_t)m * ROWS; i++) {
        double sum = 0;
        for (size_t k = 0; k < cols; k++)
            sum += (double)weights[i % ROWS * cols + k] * x[i / ROWS * cols + k];
        compare_row(t, i % ROWS >= ROWS / 2, y[i], sum);
    }
}

void check_linear(trial *t, uint32_t rows_of_floats) {
    multiply(t, rows_of_floats, false);
}

void check_linear_bytes(trial *t, uint32_t rows_of_bytes) {
    multiply(t, rows_of_bytes, true);
}

void check_matvec(trial *t, uint32_t cols) {
    enum { MATRIX_ROWS = 30, CHANNELS = 2 };
    uint16_t *a = check_alloc(t, (size_t)MATRIX_ROWS * cols, sizeof *a);
    float *x = check_alloc(t, (size_t)CHANNELS * cols, sizeof *x);
    if (!a || !x)
        return;
    for (size_t i = 0; i < (size_t)MATRIX_ROWS * cols; i++) {
        a[i] = random_f16(t, i / cols < MATRIX_ROWS / 2 ? CHECK_USUAL_EXPONENT : 0);
        x[i % ((size_t)CHANNELS * cols)] = check_random_float(t);
    }
    nib_matvec_params p = {
        .struct_size = sizeof p, .rows = MATRIX_ROWS, .cols = cols, .channels = CHANNELS, .x_channel_stride = cols};
    p.a = check_upload(t, a, sizeof *a * MATRIX_ROWS * cols);
    p.x = check_upload(t, x, sizeof *x * CHANNELS * cols);
    p.y = check_upload(t, NULL, sizeof *x * CHANNELS * MATRIX_ROWS);
    CHECK(t, nib_cmd_matvec, t->cmd, &p);
    const float *y = check_download(t, p.y);
    for (size_t i = 0; y && i < (size_t)CHANNELS * MATRIX_ROWS; i++) {
        double sum = 0;
        for (size_t k = 0; k < cols; k++)
            sum += (double)check_from_f16(a[i % MATRIX_ROWS * cols + k]) * x[i / MATRIX_ROWS * cols + k];
        compare_row(t, i % MATRIX_ROWS >= MATRIX_ROWS / 2, y[i], sum);
    }
}
