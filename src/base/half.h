// 16-bit floats: IEEE half and bfloat16. Narrowing rounds to nearest, ties to even.
#ifndef NIB_BASE_HALF_H
#define NIB_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t nib_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float nib_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float nib_from_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00)
        return nib_bits_float(sign | 0x7F800000 | magnitude << 13);
    if (magnitude < 0x0400)
        return nib_bits_float(sign | nib_float_bits((float)magnitude * 0x1p-24F));
    return nib_bits_float(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

static inline uint16_t nib_to_f16(float value) {
    uint32_t bits = nib_float_bits(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
    if (magnitude > 0x7F800000)
        return (uint16_t)(sign | 0x7E00);
    if (magnitude >= nib_float_bits(65520.0F))
        return (uint16_t)(sign | 0x7C00);
    if (magnitude < nib_float_bits(0x1p-14F)) // floats from 0.5 to 1 are as far apart as subnormal halves
        return (uint16_t)(sign | (nib_float_bits(nib_bits_float(magnitude) + 0.5F) - nib_float_bits(0.5F)));
    return (uint16_t)(sign | (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13);
}

static inline float nib_from_bf16(uint16_t half) {
    return nib_bits_float((uint32_t)half << 16);
}

static inline uint16_t nib_to_bf16(float value) {
    uint32_t bits = nib_float_bits(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

#endif
