// prepare: a weight as files and other libraries keep it, to the planes of layouts.glsl. No value changes.
// Layout  source_blocks.glsl or source_arrays.glsl.
// Work    A thread builds one word of the result.
// Sync    None.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/layouts.glsl"
#include "kernels/product/nibble_tables.glsl"

const bool IS_GROUPED = SCALES_BITS != 0;

BUFFER(BINDING_DATA, readonly, uint, data);
BUFFER(BINDING_SCALES, readonly, uint, scales);
BUFFER(BINDING_ZEROS, readonly, uint, zeros);
BUFFER(BINDING_ORDER, readonly, uint, order);
BUFFER(BINDING_PREPARED, writeonly, uint, prepared);
BUFFER(BINDING_ROW_PLACES, readonly, uint, row_places);

uint row; // of the source

#include "kernels/product/source_blocks.glsl"
#include "kernels/product/source_arrays.glsl"

// Fills a word with `width` bits, from bit `lowest` on, of the codes of block b from the quad `first` on.
uint code_word(uint b, uint first, uint lowest, uint width) {
    uint word = 0, sign = CODES == NIB_CODES_INTEGER ? 0x01010101u << STORED_BITS - 1 : 0;
    for (uint i = 0; i * width < 8; i++) {
        uint codes = (IS_GROUPED ? grouped_codes(b, first + i) : ggml_codes(b, first + i)) ^ sign;
        if (CODES == NIB_CODES_TABLE)
            UNROLLED(j, 4)
                codes = bitfieldInsert(codes, IQ4_INDICES[codes >> 8 * j & 15], 8 * int(j), 4);
        word |= (codes >> lowest & ((1u << width) - 1) * 0x01010101) << i * width;
    }
    return word;
}

// The i-th 16 bits of the row's scales.
uint scale_half(uint i) {
    uint group = 2 * i / SCALE_BYTES, part = 2 * i % SCALE_BYTES;
    if (group * GROUP_SIZE >= p.cols)
        return 0;
    return IS_GROUPED ? grouped_scale(group, part) : bytes_at(block_at(group) + part, 2);
}

// The i-th of the row's scales, where they are bytes. NVFP4's have no sign, and ggml takes the one that is no number as 0.
uint scale_byte(uint i) {
    if (i * (HALF_SCALES ? 16 : 32) >= p.cols)
        return 0;
    uint code = IS_GROUPED ? scale_bits(i, 0) & 255 : bytes_at(HALF_SCALES ? i / 4 * 36 + i % 4 : block_at(i), 1);
    return !HALF_SCALES ? code : (code & 0x7F) == 0x7F ? 0 : code & 0x7F;
}

uint row_word(uint i) {
    uint blocks = div_up(p.cols, 32), plane = i / 4 / blocks, b = i / 4 % blocks, w = i % 4;
    if (IS_FLOAT) {
        uint offset = (b * PLANES + plane) * 16 + 4 * w, size = p.data.columns;
        return offset < size ? bytes_at(offset, min(size - offset, 4)) : 0;
    }
    if (HAS_CODEBOOK)
        return codebook_word(i);
    if (i < header_at(p.cols))
        return HAS_INDICES ? code_word(b, 0, w, 1) : STORED_BITS == 8 ? code_word(b, 4 * plane + w, 0, 8) : code_word(b, 2 * w, 0, 4);
    if (HEADER_WORDS > 0 && i < pairs_at(p.cols))
        return header_word(i - header_at(p.cols));
    if (PAIR_BITS > 0 && i < bits_at(p.cols))
        return code_word((i - pairs_at(p.cols)) / 2, i % 2 * 4, NIBBLE_BITS, 2);
    if (ODD_BITS > 0 && i < scales_at(p.cols))
        return code_word(i - bits_at(p.cols), 0, STORED_BITS - 1, 1);
    if (HEADER_WORDS > 0)
        return 0;
    uint s = i - scales_at(p.cols), f = i - factors_at(p.cols);
    if (HAS_BYTE_SCALES && i < factors_at(p.cols))
        return scale_byte(4 * s) | scale_byte(4 * s + 1) << 8 | scale_byte(4 * s + 2) << 16 | scale_byte(4 * s + 3) << 24;
    if (HAS_BYTE_SCALES)
        return floatBitsToUint(p.factor);
    if (i < factors_at(p.cols))
        return HALF_SCALES ? steps_word(s) : scale_half(2 * s) | scale_half(2 * s + 1) << 16;
    if (SCALING == NIB_SCALING_INTEGER_ZERO)
        return zero_byte(4 * f) | zero_byte(4 * f + 1) << 8 | zero_byte(4 * f + 2) << 16 | zero_byte(4 * f + 3) << 24;
    return HALF_SCALES ? factor_half(2 * f) | factor_half(2 * f + 1) << 16 : 0;
}

void main() {
    uint index = GROUP * THREADS + THREAD, word = index % p.row_words, own = index / p.row_words;
    if (GROUP >= p.groups || own >= p.rows)
        return;
    row = p.first_row + own;
    if (p.rope_head != 0 && row % p.rope_head < p.rope_size)
        row += row % 2 * (p.rope_size / 2) + row % p.rope_head / 2 - row % p.rope_head;
    if (SCATTERS_ROWS)
        own = row_places.v[p.first_place + own];
    uint target = p.interleave == 0 ? own : own / 4 * 8 + own % 4 + 4 * (p.interleave - 1);
    prepared.v[p.prepared_skip / 4 + target * p.row_words + word] = row_word(word);
}
