// Decoding the blocks of ggml's IQ1, IQ2 and IQ3 types. codebooks.glsl says where each keeps what.
#include "base/codebooks.h"
#include "base/half.h"

// `count` bits, at most 16, from bit `first` of the bytes on.
static uint32_t field(const uint8_t *bytes, uint32_t first, uint32_t count) {
    uint32_t value = 0;
    for (uint32_t byte = first / 8; 8 * byte < first + count; byte++)
        value |= (uint32_t)bytes[byte] << 8 * (byte - first / 8);
    return value >> first % 8 & ((1U << count) - 1);
}

// An eighth sign makes the count of negative weights even.
static uint32_t with_parity(uint32_t signs) {
    uint32_t parity = signs ^ signs >> 4;
    parity ^= parity >> 2;
    return signs | ((parity ^ parity >> 1) & 1) << 7;
}

// What the 8 weights that hold weight i have in common.
typedef struct run {
    uint32_t entry; // that of weight i, where an entry is 4 weights
    uint32_t signs;
    uint32_t step; // the scale is the block's factor times (2 * step + 1) times `unit`
    float unit;
} run;

static run run_of(nib_layout layout, const uint8_t *body, uint32_t i) {
    uint32_t quad = i / 4, eight = i / 8, half = i / 16, block = i / 32;
    switch (layout) {
    case NIB_LAYOUT_IQ2_XXS:
        return (run){.entry = body[8 * block + eight % 4],
                     .signs = with_parity(field(body, 64 * block + 32 + eight % 4 * 7, 7)),
                     .step = field(body, 64 * block + 60, 4),
                     .unit = 0.125F};
    case NIB_LAYOUT_IQ2_XS:
        return (run){.entry = field(body, 16 * eight, 9),
                     .signs = with_parity(field(body, 16 * eight + 9, 7)),
                     .step = field(body + 64, 4 * half, 4),
                     .unit = 0.125F};
    case NIB_LAYOUT_IQ2_S:
        return (run){.entry = body[eight] | field(body + 64, 2 * eight, 2) << 8,
                     .signs = body[32 + eight],
                     .step = field(body + 72, 4 * half, 4),
                     .unit = 0.125F};
    case NIB_LAYOUT_IQ3_XXS:
        return (run){.entry = body[quad],
                     .signs = with_parity(field(body + 64, 32 * block + eight % 4 * 7, 7)),
                     .step = field(body + 64, 32 * block + 28, 4),
                     .unit = 0.25F};
    case NIB_LAYOUT_IQ3_S:
        return (run){.entry = body[quad] | field(body + 64, quad, 1) << 8,
                     .signs = body[72 + eight],
                     .step = field(body + 104, 4 * block, 4),
                     .unit = 1};
    case NIB_LAYOUT_IQ1_S: // in IQ1 the one sign is that of an eighth, which is added to each weight
        return (run){.entry = body[eight] | field(body + 32, 16 * block + eight % 4 * 3, 3) << 8,
                     .signs = field(body + 32, 16 * block + 15, 1),
                     .step = field(body + 32, 16 * block + 12, 3),
                     .unit = 0.125F};
    default:
        return (run){.entry = body[eight] | field(body + 32, 4 * eight, 3) << 8,
                     .signs = field(body + 32, 4 * eight + 3, 1),
                     .step = field(body + 48, half / 4 * 16 + half % 4 * 3, 3),
                     .unit = 0.125F};
    }
}

// IQ1_M has its factor in the top four bits of its last four 16-bit words. The others start with theirs.
static uint16_t factor_bits(nib_layout layout, const uint8_t *block) {
    uint32_t bits = layout == NIB_LAYOUT_IQ1_M ? 0 : field(block, 0, 16);
    for (uint32_t i = 0; layout == NIB_LAYOUT_IQ1_M && i < 4; i++)
        bits |= field(block + 48, 16 * i + 12, 4) << 4 * i;
    return (uint16_t)bits;
}

float nib_codebook_weight(nib_layout layout, const uint8_t *block, uint32_t i) {
    const nib_codebook *codebook = nib_codebook_of(layout);
    run r = run_of(layout, layout == NIB_LAYOUT_IQ1_M ? block : block + sizeof(uint16_t), i);
    int level = nib_codebook_value(codebook, r.entry, i % codebook->size);
    if (layout == NIB_LAYOUT_IQ1_S || layout == NIB_LAYOUT_IQ1_M)
        level += r.signs ? -9 : -7;
    else if (r.signs >> i % 8 & 1)
        level = -level;
    return nib_from_f16(factor_bits(layout, block)) * (float)(2 * r.step + 1) * r.unit * (float)level;
}
