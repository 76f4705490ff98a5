#include "ops/twins.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/blocks.h"
#include "base/half.h"
#include "base/layouts.h"

size_t nib_twin_header_at(nib_type type, size_t block) {
    return type == NIB_TYPE_Q8_1 ? 36 * block : block / 4 * 144 + block % 4 * 4;
}

size_t nib_twin_codes_at(nib_type type, size_t block) {
    return type == NIB_TYPE_Q8_1 ? 36 * block + 4 : block / 4 * 144 + 16 + block % 4 * 32;
}

void nib_twin_quantize(const float *x, size_t count, nib_type type, uint8_t *y) {
    for (size_t block = 0; block < nib_quantized_size(type, count) / 36; block++) {
        float values[32], largest = 0, sum = 0;
        for (size_t i = 0; i < 32; i++) {
            values[i] = 32 * block + i < count ? x[32 * block + i] : 0;
            largest = fmaxf(largest, fabsf(values[i]));
        }
        float scale = largest / 127, inverse = isnormal(scale) ? 1 / scale : 0;
        for (size_t i = 0; i < 32; i++) {
            float code = roundf(values[i] * inverse);
            y[nib_twin_codes_at(type, block) + i] = (uint8_t)(int)code;
            sum += code;
        }
        uint16_t header[2] = {nib_to_f16(scale), nib_to_f16(sum * scale)};
        memcpy(y + nib_twin_header_at(type, block), header, sizeof header);
    }
}

double nib_twin_element(nib_type type, const void *array, size_t index) {
    const uint16_t *halves = array;
    if (type == NIB_TYPE_F32)
        return ((const float *)array)[index];
    if (type == NIB_TYPE_F16 || type == NIB_TYPE_BF16)
        return type == NIB_TYPE_F16 ? nib_from_f16(halves[index]) : nib_from_bf16(halves[index]);
    double scale = nib_from_f16(halves[nib_twin_header_at(type, index / 32) / 2]);
    return scale * ((const int8_t *)array)[nib_twin_codes_at(type, index / 32) + index % 32];
}

static double grouped_weight(const nib_weight_shape *s, const uint8_t *data, const void *scales, size_t row, size_t k) {
    size_t group_size = s->group_size ? s->group_size : 32, group = k / group_size;
    if (s->layout == NIB_LAYOUT_EXECUTORCH) {
        int code = data[(row * s->cols + k) / 2] >> (k % 2 ? 0 : 4) & 15;
        size_t at = 2 * (group * s->rows + row);
        return (code - 8) * nib_twin_element(s->scale_type, scales, at) +
               nib_twin_element(s->scale_type, scales, at + 1);
    }
    int code = data[(row * NIB_ROUND_UP(s->cols, 32) + k) / 2] >> (k % 2 ? 4 : 0) & 15;
    return (code - 8) * nib_twin_element(s->scale_type, scales, row * NIB_DIV_UP(s->cols, group_size) + group);
}

bool nib_twin_linear(const nib_linear_params *params, const uint8_t *data, const void *scales, const void *x,
                     double *y) {
    const nib_weight_shape *shape = params->shape;
    const nib_layout_traits *traits = nib_layout_traits_of(shape->layout);
    size_t cols = shape->cols, tokens = (size_t)params->m * NIB_MAX(params->batch, 1);
    float *decoded = NIB_NEW(float, cols);
    double *weights = NIB_NEW(double, cols), *inputs = NIB_NEW(double, tokens *cols);
    bool allocated = decoded && weights && inputs;
    for (size_t i = 0; i < tokens * cols && allocated; i++)
        inputs[i] = nib_twin_element(params->x_type, x, i);
    for (size_t row = 0; row < shape->rows && allocated; row++) {
        if (traits->block_bytes)
            nib_blocks_decode(shape->layout, data + row * cols / traits->block_values * traits->block_bytes, cols,
                              decoded);
        for (size_t k = 0; k < cols; k++)
            weights[k] = traits->block_bytes ? decoded[k] : grouped_weight(shape, data, scales, row, k);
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

void nib_twin_matvec(const nib_matvec_params *p, const uint16_t *a, const float *x, const float *const bias[2],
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
