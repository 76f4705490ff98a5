// prepare: a weight as files and other libraries keep it, to the planes of layouts.glsl. No value changes.
// Layout  source_blocks.glsl or source_arrays.glsl.
// Work    A thread builds one word of the result.
// Sync    None.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/layouts.glsl"
#include "kernels/product/iq4_table.glsl"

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
    uint word = 0, sign = CODES == NIB_CODES_TABLE ? 0 : 0x01010101u << STORED_BITS - 1;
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

uint row_word(uint i) {
    uint blocks = div_up(p.cols, 32), plane = i / 4 / blocks, b = i / 4 % blocks, w = i % 4;
    if (IS_FLOAT) {
        uint offset = (b * PLANES + plane) * 16 + 4 * w, size = p.data.columns;
        return offset < size ? bytes_at(offset, min(size - offset, 4)) : 0;
    }
    if (i < header_at(p.cols))
        return CODES == NIB_CODES_TABLE ? code_word(b, 0, w, 1) : INTEGER_BITS == 8 ? code_word(b, 4 * plane + w, 0, 8) : code_word(b, 2 * w, 0, 4);
    if (HEADER_WORDS > 0 && i < pairs_at(p.cols))
        return header_word(i - header_at(p.cols));
    if (PAIR_BITS > 0 && i < bits_at(p.cols))
        return code_word((i - pairs_at(p.cols)) / 2, i % 2 * 4, NIBBLE_BITS, 2);
    if (ODD_BITS > 0 && i < scales_at(p.cols))
        return code_word(i - bits_at(p.cols), 0, STORED_BITS - 1, 1);
    if (HEADER_WORDS > 0)
        return 0;
    uint s = i - scales_at(p.cols), f = i - factors_at(p.cols);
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
    if (p.rope_head != 0)
        row += row % 2 * (p.rope_head / 2) + row % p.rope_head / 2 - row % p.rope_head;
    if (SCATTERS_ROWS)
        own = row_places.v[p.first_place + own];
    uint target = p.interleave == 0 ? own : own / 4 * 8 + own % 4 + 4 * (p.interleave - 1);
    prepared.v[p.prepared_skip / 4 + target * p.row_words + word] = row_word(word);
}
