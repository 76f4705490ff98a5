#include "base/blocks.h"

#include <math.h>

#include "base/arith.h"
#include "base/codebooks.h"
#include "base/half.h"
#include "base/layouts.h"

static uint16_t read_u16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

static float read_f16(const uint8_t *bytes) {
    return nib_from_f16(read_u16(bytes));
}

static void write_f16(uint8_t *bytes, float value) {
    uint16_t half = nib_to_f16(value);
    bytes[0] = (uint8_t)half;
    bytes[1] = (uint8_t)(half >> 8);
}

static int bits(const uint8_t *byte, int first, int count) {
    return *byte >> first & ((1 << count) - 1);
}

// ggml's three ways to pack code i: two nibbles 16 apart to a byte, two 32 apart, or four pairs 32 apart.
static int near_nibble(const uint8_t *codes, int i) {
    return bits(codes + i % 16, i / 16 * 4, 4);
}

static int far_nibble(const uint8_t *codes, int i) {
    return bits(codes + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4);
}

static int bit_pair(const uint8_t *codes, int i) {
    return bits(codes + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2);
}

static int five_bits(const uint8_t *tops, int i) {
    return near_nibble(tops + 4, i) + 16 * bits(tops + i / 8, i % 8, 1);
}

static float with_minimum(const uint8_t *block, int i, int code) {
    const uint8_t *packed = block + 4;
    int j = i / 32;
    int steps = j < 4 ? packed[j] & 63 : (packed[j + 4] & 15) | (packed[j - 4] >> 6) << 4;
    int lows = j < 4 ? packed[j + 4] & 63 : (packed[j + 4] >> 4) | (packed[j] >> 6) << 4;
    return read_f16(block) * (float)steps * (float)code - read_f16(block + 2) * (float)lows;
}

static float from_table(int code) {
    static const int8_t table[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    return table[code];
}

float nib_from_fp4(uint32_t code) {
    static const float sizes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    return code & 8 ? -sizes[code & 7] : sizes[code & 7];
}

// An f16 with the same bits for its exponent and its mantissa is 256 times smaller.
float nib_from_fp8(uint8_t code) {
    return 256 * nib_from_f16((uint16_t)((code & 0x80) << 8 | (code & 0x7F) << 7));
}

float nib_from_nf4(uint32_t code) {
    static const float table[] = {-1.0F,
                                  -0.6961928009986877F,
                                  -0.5250730514526367F,
                                  -0.39491748809814453F,
                                  -0.28444138169288635F,
                                  -0.18477343022823334F,
                                  -0.09105003625154495F,
                                  0.0F,
                                  0.07958029955625534F,
                                  0.16093020141124725F,
                                  0.24611230194568634F,
                                  0.33791524171829224F,
                                  0.44070982933044434F,
                                  0.5626170039176941F,
                                  0.7229568362236023F,
                                  1.0F};
    return table[code];
}

float nib_mxfp4_scale(uint8_t code) {
    return ldexpf(1, code - 127);
}

// As ggml has it: with no sign, and 0 for the code that is not a number.
float nib_nvfp4_scale(uint8_t code) {
    return (code & 0x7F) == 0x7F ? 0 : nib_from_fp8(code & 0x7F);
}

static float block_value(nib_layout layout, const uint8_t *b, int i) {
    int j = i / 32, t = i / 16;
    switch (layout) {
    case NIB_LAYOUT_Q4_0:
        return read_f16(b) * (float)(near_nibble(b + 2, i) - 8);
    case NIB_LAYOUT_Q4_1:
        return read_f16(b) * (float)near_nibble(b + 4, i) + read_f16(b + 2);
    case NIB_LAYOUT_Q5_0:
        return read_f16(b) * (float)(five_bits(b + 2, i) - 16);
    case NIB_LAYOUT_Q5_1:
        return read_f16(b) * (float)five_bits(b + 4, i) + read_f16(b + 2);
    case NIB_LAYOUT_Q2_K:
        return read_f16(b + 80) * (float)(b[t] & 15) * (float)bit_pair(b + 16, i) -
               read_f16(b + 82) * (float)(b[t] >> 4);
    case NIB_LAYOUT_Q3_K:
        return read_f16(b + 108) *
               (float)(bits(b + 96 + t % 8, t / 8 * 4, 4) + 16 * bits(b + 104 + t % 4, t / 4 * 2, 2) - 32) *
               (float)(bit_pair(b + 32, i) + 4 * bits(b + i % 32, j, 1) - 4);
    case NIB_LAYOUT_Q4_K:
        return with_minimum(b, i, far_nibble(b + 16, i));
    case NIB_LAYOUT_Q5_K:
        return with_minimum(b, i, far_nibble(b + 48, i) + 16 * bits(b + 16 + i % 32, j, 1));
    case NIB_LAYOUT_Q6_K:
        return read_f16(b + 208) * (float)(int8_t)b[192 + t] *
               (float)(bits(b + i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4) + 16 * bit_pair(b + 128, i) - 32);
    case NIB_LAYOUT_IQ4_NL:
        return read_f16(b) * from_table(near_nibble(b + 2, i));
    case NIB_LAYOUT_IQ4_XS:
        return read_f16(b) * (float)(bits(b + 4 + j / 2, j % 2 * 4, 4) + 16 * bits(b + 2 + j / 4, j % 4 * 2, 2) - 32) *
               from_table(near_nibble(b + 8 + 16 * j, i % 32));
    case NIB_LAYOUT_MXFP4:
        return nib_mxfp4_scale(b[0]) * nib_from_fp4((uint32_t)near_nibble(b + 1, i));
    case NIB_LAYOUT_NVFP4:
        return nib_nvfp4_scale(b[t]) * nib_from_fp4((uint32_t)bits(b + 4 + t * 8 + i % 8, i / 8 % 2 * 4, 4));
    case NIB_LAYOUT_Q8_0:
        return read_f16(b) * (float)(int8_t)b[2 + i];
    default:
        return nib_codebook_weight(layout, b, (uint32_t)i);
    }
}

void nib_blocks_decode(nib_layout layout, const void *bytes, size_t count, float *values) {
    const uint8_t *in = bytes;
    if (layout == NIB_LAYOUT_F32) {
        memcpy(values, in, count * sizeof *values);
    } else if (layout == NIB_LAYOUT_F16) {
        for (size_t i = 0; i < count; i++)
            values[i] = read_f16(in + 2 * i);
    } else if (layout == NIB_LAYOUT_BF16) {
        for (size_t i = 0; i < count; i++)
            values[i] = nib_from_bf16(read_u16(in + 2 * i));
    } else {
        const nib_layout_traits *traits = nib_layout_traits_of(layout);
        for (size_t i = 0; i < count; i += traits->block_values, in += traits->block_bytes)
            for (uint32_t k = 0; k < traits->block_values; k++)
                values[i + k] = block_value(layout, in, (int)k);
    }
}

// With its sign; the first on a tie. A NaN wins, so that it reaches the scale and is not hidden.
static float largest_magnitude(const float *values) {
    float largest = values[0];
    for (int i = 1; i < 32; i++)
        if (fabsf(values[i]) > fabsf(largest) || isnan(values[i]))
            largest = values[i];
    return largest;
}

// Also maps NaN into the range, which makes the conversion to an integer defined.
static float clamp(float value, float low, float high) {
    return value > low ? NIB_MIN(value, high) : low;
}

// ggml's code rounds once or twice here, depending on whether the processor fuses a multiply and an add, and weights
// from 16-bit floats often fall on the ties where that shows. This is the fused result, as in the gguf package.
static int q4_0_code(float value, float inverse) {
    return (int)clamp((float)((double)value * inverse + 8.5), 0, 15);
}

static void encode_q4_0(const float *values, uint8_t *block) {
    float scale = largest_magnitude(values) / -8, inverse = scale != 0 ? 1 / scale : 0;
    write_f16(block, scale);
    for (int i = 0; i < 16; i++)
        block[2 + i] = (uint8_t)(q4_0_code(values[i], inverse) | q4_0_code(values[i + 16], inverse) << 4);
}

static void encode_q8_0(const float *values, uint8_t *block) {
    float scale = fabsf(largest_magnitude(values)) / 127, inverse = scale != 0 ? 1 / scale : 0;
    write_f16(block, scale);
    for (int i = 0; i < 32; i++)
        block[2 + i] = (uint8_t)(int)roundf(clamp(values[i] * inverse, -127, 127));
}

void nib_blocks_encode(nib_layout layout, const float *values, size_t count, void *bytes) {
    uint8_t *out = bytes;
    for (size_t i = 0; i < count; i += 32, out += nib_layout_traits_of(layout)->block_bytes)
        (layout == NIB_LAYOUT_Q4_0 ? encode_q4_0 : encode_q8_0)(values + i, out);
}
