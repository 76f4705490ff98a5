#include "base/blocks.h"

#include <math.h>

#include "base/arith.h"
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

static int nibble(uint8_t byte, int which) {
    return byte >> (4 * which) & 15;
}

static void decode_q4_0(const uint8_t *block, float *values) {
    float scale = read_f16(block);
    for (int i = 0; i < 32; i++)
        values[i] = scale * (float)(nibble(block[2 + i % 16], i / 16) - 8);
}

static void decode_q4_1(const uint8_t *block, float *values) {
    float scale = read_f16(block), minimum = read_f16(block + 2);
    for (int i = 0; i < 32; i++)
        values[i] = scale * (float)nibble(block[4 + i % 16], i / 16) + minimum;
}

static void decode_q8_0(const uint8_t *block, float *values) {
    float scale = read_f16(block);
    for (int i = 0; i < 32; i++)
        values[i] = scale * (float)(int8_t)block[2 + i];
}

static void decode_q4_k(const uint8_t *block, float *values) {
    const uint8_t *packed = block + 4, *codes = block + 16;
    for (int j = 0; j < 8; j++) {
        int steps = j < 4 ? packed[j] & 63 : (packed[j + 4] & 15) | (packed[j - 4] >> 6) << 4;
        int lows = j < 4 ? packed[j + 4] & 63 : (packed[j + 4] >> 4) | (packed[j] >> 6) << 4;
        float scale = read_f16(block) * (float)steps, low = read_f16(block + 2) * (float)lows;
        for (int i = 0; i < 32; i++)
            values[32 * j + i] = scale * (float)nibble(codes[32 * (j / 2) + i], j % 2) - low;
    }
}

static void decode_q6_k(const uint8_t *block, float *values) {
    float scale = read_f16(block + 208);
    for (int i = 0; i < 256; i++) {
        int low = nibble(block[64 * (i / 128) + i % 64], i / 64 % 2);
        int high = block[128 + 32 * (i / 128) + i % 32] >> (2 * (i / 32 % 4)) & 3;
        values[i] = scale * (float)(int8_t)block[192 + i / 16] * (float)(low + 16 * high - 32);
    }
}

void nib_blocks_decode(nib_layout layout, const void *bytes, size_t count, float *values) {
    static void (*const decoders[])(const uint8_t *, float *) = {
        [NIB_LAYOUT_Q4_0] = decode_q4_0, [NIB_LAYOUT_Q4_1] = decode_q4_1, [NIB_LAYOUT_Q8_0] = decode_q8_0,
        [NIB_LAYOUT_Q4_K] = decode_q4_k, [NIB_LAYOUT_Q6_K] = decode_q6_k,
    };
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
            decoders[layout](in, values + i);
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
