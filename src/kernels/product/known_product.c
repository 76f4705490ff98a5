#include "kernels/product/known_product.h"

#include <string.h>

#include "base/half.h"

// The constants in these patterns are arbitrary. They only keep neighbouring rows, columns and tokens from agreeing.
static int code_at(uint32_t row, uint32_t column) {
    return (int)((row * 5 + column * 3 + column / 7 + row * column / 11) % 16) - 8;
}

float nib_known_input(uint32_t token, uint32_t column) {
    bool is_largest = column % NIB_BLOCK_VALUES == (column / NIB_BLOCK_VALUES + token) % NIB_BLOCK_VALUES;
    return is_largest ? INT8_MAX : (float)((column * 37 + token * 11) % 201) - 100;
}

static bool has_subnormal_scales(uint32_t row) {
    return row % 4 == 3;
}

// In a row with subnormal scales, even the weights themselves are below 2^-14, the least normal f16.
static float scale_at(uint32_t row, uint32_t block) {
    float size = has_subnormal_scales(row) ? 0x1p-20F : 0x1p-4F;
    return (row + block) % 3 ? size : -size / 2;
}

nib_weight_format nib_known_format(void) {
    nib_weight_shape shape = {.layout = NIB_LAYOUT_Q4_0, .rows = NIB_KNOWN_ROWS, .cols = NIB_KNOWN_COLS};
    nib_weight_format format;
    nib_weight_format_of(&shape, &format, NULL);
    return format;
}

// A row has a plane of nibbles and then its scales, as layouts.glsl describes.
void nib_known_weight(uint8_t *prepared) {
    for (uint32_t row = 0; row < NIB_KNOWN_ROWS; row++) {
        for (uint32_t i = 0; i < NIB_KNOWN_COLS / 2; i++) {
            uint32_t column = i / 4 * 8 + i % 4;
            *prepared++ = (uint8_t)((code_at(row, column) & 15) | (code_at(row, column + 4) & 15) << 4);
        }
        for (uint32_t block = 0; block < NIB_KNOWN_COLS / NIB_BLOCK_VALUES; block++, prepared += sizeof(uint16_t))
            memcpy(prepared, &(uint16_t){nib_to_f16(scale_at(row, block))}, sizeof(uint16_t));
    }
}

static float answer_at(uint32_t token, uint32_t row) {
    float sum = 0;
    for (uint32_t column = 0; column < NIB_KNOWN_COLS; column++)
        sum += scale_at(row, column / NIB_BLOCK_VALUES) * (float)code_at(row, column) * nib_known_input(token, column);
    return sum;
}

nib_verdict nib_judge_known_product(const void *y, nib_type type, uint32_t tokens, float alpha) {
    nib_verdict verdict = NIB_ALL_RIGHT;
    for (uint32_t i = 0; i < tokens * NIB_KNOWN_ROWS; i++) {
        uint32_t row = i % NIB_KNOWN_ROWS;
        float answer = alpha * answer_at(i / NIB_KNOWN_ROWS, row);
        if (type == NIB_TYPE_F16 ? ((const uint16_t *)y)[i] == nib_to_f16(answer) : ((const float *)y)[i] == answer)
            continue;
        if (!has_subnormal_scales(row))
            return NIB_WRONG;
        verdict = NIB_SUBNORMALS_WRONG;
    }
    return verdict;
}
