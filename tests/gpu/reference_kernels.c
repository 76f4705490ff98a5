#include "gpu/reference_kernels.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/blocks.h"
#include "base/half.h"
#include "base/layouts.h"

size_t nib_reference_header_at(nib_type type, size_t block) {
    return type == NIB_TYPE_Q8_1 ? 36 * block : block / 4 * 144 + block % 4 * 4;
}

size_t nib_reference_codes_at(nib_type type, size_t block) {
    return type == NIB_TYPE_Q8_1 ? 36 * block + 4 : block / 4 * 144 + 16 + block % 4 * 32;
}

void nib_reference_quantize(const float *x, size_t count, nib_type type, uint8_t *y) {
    for (size_t block = 0; block < nib_quantized_size(type, count) / 36; block++) {
        float values[32], largest = 0, sum = 0;
        for (size_t i = 0; i < 32; i++) {
            values[i] = 32 * block + i < count ? x[32 * block + i] : 0;
            largest = fmaxf(largest, fabsf(values[i]));
        }
        float scale = largest / 127, inverse = isnormal(scale) ? 1 / scale : 0;
        for (size_t i = 0; i < 32; i++) {
            float code = roundf(values[i] * inverse);
            y[nib_reference_codes_at(type, block) + i] = (uint8_t)(int)code;
            sum += code;
        }
        uint16_t header[2] = {nib_to_f16(scale), nib_to_f16(sum * scale)};
        memcpy(y + nib_reference_header_at(type, block), header, sizeof header);
    }
}

double nib_reference_element(nib_type type, const void *array, size_t index) {
    const uint16_t *halves = array;
    if (type == NIB_TYPE_F32)
        return ((const float *)array)[index];
    if (type == NIB_TYPE_F16 || type == NIB_TYPE_BF16)
        return type == NIB_TYPE_F16 ? nib_from_f16(halves[index]) : nib_from_bf16(halves[index]);
    double scale = nib_from_f16(halves[nib_reference_header_at(type, index / 32) / 2]);
    return scale * ((const int8_t *)array)[nib_reference_codes_at(type, index / 32) + index % 32];
}

static size_t item_index(const nib_array *a, size_t rows, size_t n, size_t k) {
    static const uint8_t awq_places[] = {0, 4, 1, 5, 2, 6, 3, 7};
    rows = NIB_ROUND_UP(rows, a->row_multiple);
    switch (a->arrangement) {
    case NIB_BY_ROW_SWAPPED:
        return n * a->columns + (k ^ 1);
    case NIB_EIGHT_ROWS:
        return 8 * (n / 8 * a->columns + k) + n % 8;
    case NIB_TILES:
        return 8 * (((n / 8 * (a->columns / 128) + k / 128) * 32 + 4 * (n % 8) + k % 8 / 2) * 4 + k % 128 / 32) +
               k % 32 / 8 + 4 * (k % 2);
    case NIB_BY_COLUMN:
        return k * rows + n;
    case NIB_BY_COLUMN_AWQ:
        return k * rows + n - n % 8 + awq_places[n % 8];
    case NIB_EIGHT_COLUMNS:
        return 8 * (k / 8 * rows + n) + k % 8;
    case NIB_FOUR_COLUMNS:
        return 4 * (k / 4 * rows + n) + k % 4;
    default:
        return n * a->columns + k;
    }
}

// Counted from the middle of its range.
static int integer_at(const uint8_t *array, size_t index, uint32_t bits, bool is_signed) {
    if (bits == 8)
        return is_signed ? (int8_t)array[index] : array[index] - 128;
    int nibble = array[index / 2] >> index % 2 * 4 & 15;
    return (is_signed ? nibble ^ 8 : nibble) - 8;
}

// A float with a sign, so many bits of exponent and of mantissa, and no infinity.
static double small_float(int bits, int exponent_bits, int mantissa_bits) {
    int mantissa = bits % (1 << mantissa_bits), exponent = bits >> mantissa_bits & ((1 << exponent_bits) - 1);
    int bias = (1 << (exponent_bits - 1)) - 1, whole = exponent ? mantissa + (1 << mantissa_bits) : mantissa;
    double size = ldexp(whole, NIB_MAX(exponent, 1) - bias - mantissa_bits);
    return bits >> (exponent_bits + mantissa_bits) ? -size : size;
}

static double code_at(const nib_layout_traits *traits, const uint8_t *array, size_t index, uint32_t bits) {
    static const float nf4[] = {-1,
                                -0.6961928009986877F,
                                -0.5250730514526367F,
                                -0.39491748809814453F,
                                -0.28444138169288635F,
                                -0.18477343022823334F,
                                -0.09105003625154495F,
                                0,
                                0.07958029955625534F,
                                0.16093020141124725F,
                                0.24611230194568634F,
                                0.33791524171829224F,
                                0.44070982933044434F,
                                0.5626170039176941F,
                                0.7229568362236023F,
                                1};
    int code = integer_at(array, index, bits, traits->is_signed);
    switch (traits->codes) {
    case NIB_CODES_FP4:
        return small_float(code + 8, 2, 1);
    case NIB_CODES_FP8:
        return small_float(code + 128, 4, 3);
    case NIB_CODES_NF4:
        return nf4[code + 8];
    default:
        return code;
    }
}

static double scale_at(const nib_reference_weight *w, nib_scaling scaling, size_t index) {
    const uint8_t *scales = w->arrays[NIB_SCALES];
    if (scaling == NIB_SCALING_POWER)
        return ldexp(1, scales[index] - 127);
    if (scaling == NIB_SCALING_HALF_FP8)
        return small_float(scales[index], 4, 3);
    return nib_reference_element(w->shape->scale_type, scales, index);
}

static double zero_at(const nib_reference_weight *w, const nib_array *arrays, size_t row, size_t group) {
    const nib_weight_shape *s = w->shape;
    const uint8_t *zeros = w->arrays[NIB_ZEROS];
    if (!arrays[NIB_ZEROS].arrangement)
        return nib_reference_element(s->scale_type, w->arrays[NIB_SCALES],
                                     2 * item_index(&arrays[NIB_SCALES], s->rows, row, group) + 1);
    size_t index = item_index(&arrays[NIB_ZEROS], s->rows, row, group);
    if (arrays[NIB_ZEROS].bits > 8)
        return nib_reference_element(s->scale_type, zeros, index);
    uint32_t bits = arrays[NIB_ZEROS].bits, word;
    if (s->layout != NIB_LAYOUT_GPTQ_V1 && s->layout != NIB_LAYOUT_GPTQ_V1_8)
        return integer_at(zeros, index, bits, bits == 8 && nib_layout_traits_of(s->layout)->is_signed);
    // GPTQ took one from every item of a word at once.
    memcpy(&word, zeros + index * bits / 32 * 4, sizeof word);
    word += bits == 4 ? 0x11111111 : 0x01010101;
    return integer_at((const uint8_t *)&word, index % (32 / bits), bits, false);
}

void nib_reference_decode(const nib_reference_weight *w, size_t row, double *values) {
    const nib_weight_shape *s = w->shape;
    const nib_layout_traits *traits = nib_layout_traits_of(s->layout);
    uint32_t group_size = traits->group_size ? traits->group_size : s->group_size ? s->group_size : 32;
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(s->layout, s->cols, group_size, s->scale_type, arrays);
    bool is_paired = nib_scaling_is_paired(traits->scaling);
    size_t spacing = is_paired && !arrays[NIB_ZEROS].arrangement ? 2 : 1;
    double scale = 0, zero = 0, middle = 1 << (traits->code_bits - 1);
    for (size_t i = 0; i < s->cols; i++) {
        size_t k = w->order ? w->order[i] : i, group = i / group_size;
        if (i % group_size == 0) {
            scale = scale_at(w, traits->scaling, spacing * item_index(&arrays[NIB_SCALES], s->rows, row, group));
            zero = is_paired || arrays[NIB_ZEROS].arrangement ? zero_at(w, arrays, row, group) : 0;
        }
        double code =
            code_at(traits, w->arrays[NIB_DATA], item_index(&arrays[NIB_DATA], s->rows, row, k), arrays[NIB_DATA].bits);
        values[k] = traits->scaling == NIB_SCALING_MIDDLE       ? scale * code + zero
                    : traits->scaling == NIB_SCALING_MINIMUM    ? scale * (code + middle) + zero
                    : traits->scaling == NIB_SCALING_FLOAT_ZERO ? scale * (code + middle - zero)
                                                                : scale * (code - zero);
    }
}

bool nib_reference_linear(const nib_linear_params *params, const nib_reference_weight *weight, const void *x,
                          double *y) {
    const uint8_t *data = weight->arrays[NIB_DATA];
    const nib_weight_shape *shape = params->shape;
    const nib_layout_traits *traits = nib_layout_traits_of(shape->layout);
    size_t cols = shape->cols, tokens = (size_t)params->m * NIB_MAX(params->batch, 1);
    float *decoded = NIB_NEW(float, cols);
    double *weights = NIB_NEW(double, cols), *inputs = NIB_NEW(double, tokens *cols);
    bool allocated = decoded && weights && inputs;
    for (size_t i = 0; i < tokens * cols && allocated; i++)
        inputs[i] = nib_reference_element(params->x_type, x, i);
    for (size_t row = 0; row < shape->rows && allocated; row++) {
        if (traits->block_bytes)
            nib_blocks_decode(shape->layout, data + row * cols / traits->block_values * traits->block_bytes, cols,
                              decoded);
        else
            nib_reference_decode(weight, row, weights);
        for (size_t k = 0; k < cols && traits->block_bytes; k++)
            weights[k] = decoded[k];
        for (size_t token = 0; token < tokens; token++) {
            double sum = 0;
            for (size_t k = 0; k < cols; k++)
                sum += weights[k] * inputs[token * cols + k];
            y[token * shape->rows + row] = params->alpha != 0 ? params->alpha * sum : sum;
        }
    }
    free(decoded);
    free(weights);
    free(inputs);
    return allocated;
}

void nib_reference_matvec(const nib_matvec_params *p, const uint16_t *a, const float *x, const float *const bias[2],
                          double *y) {
    for (size_t b = 0; b < p->batch; b++) {
        for (size_t c = 0; c < p->channels; c++) {
            for (size_t r = 0; r < p->rows; r++) {
                size_t at = p->y_offset + b * p->y_batch_stride + c * p->rows + r;
                size_t a_at =
                    p->a_offset + b * p->a_batch_stride + c / p->broadcast * p->a_channel_stride + r * p->a_row_stride;
                size_t x_at = p->x_offset + b * p->x_batch_stride + c * p->x_channel_stride;
                double sum = (bias[0] ? (double)bias[0][at] : 0) + (bias[1] ? bias[1][at] : 0);
                for (size_t k = 0; k < p->cols; k++)
                    sum += (double)nib_from_f16(a[a_at + k]) * x[x_at + k];
                *y++ = sum;
            }
        }
    }
}
