// prepare: a weight as files and other libraries keep it, to the planes of layouts.glsl. No value changes.
// Layout  source_blocks.glsl or source_arrays.glsl.
// Work    A thread builds one word of the result.
// Sync    None.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/layouts.glsl"
#include "kernels/product/iq4_table.glsl"

layout(constant_id = 5) const uint LAYOUT = 1;
layout(constant_id = 6) const bool IS_SIGNED = false;
layout(constant_id = 7) const bool HAS_ORDER = false;
layout(constant_id = 8) const bool SCATTERS_ROWS = false;
// An array's arrangement, plus 16 times the bits of an item.
layout(constant_id = 9) const uint DATA_KIND = 0;
layout(constant_id = 10) const uint SCALES_KIND = 0;
layout(constant_id = 11) const uint ZEROS_KIND = 0;

const uint DATA = 0, SCALES = 1, ZEROS = 2;
const bool IS_GROUPED = SCALES_KIND != 0;
const uint STORED_BITS = CODES == TABLE ? 4 : CODES;

// The part of an array that is bound.
struct Array {
    uint skip, first_row, rows, columns;
};

PARAMS(uint rows; uint cols; uint row_words; uint first_row; uint rope_head; uint interleave; uint prepared_skip;
       uint first_place; uint padding[2]; Array arrays[3];);
BUFFER(0, readonly, uint, data);
BUFFER(1, readonly, uint, scales);
BUFFER(2, readonly, uint, zeros);
BUFFER(3, readonly, uint, order);
BUFFER(4, writeonly, uint, prepared);
BUFFER(5, readonly, uint, row_places);

uint row; // of the source

#include "kernels/product/source_blocks.glsl"
#include "kernels/product/source_arrays.glsl"

// Fills a word with `width` bits, from bit `lowest` on, of the codes of block b from the quad `first` on.
uint code_word(uint b, uint first, uint lowest, uint width) {
    uint word = 0, sign = CODES == TABLE ? 0 : 0x01010101u << STORED_BITS - 1;
    for (uint i = 0; i * width < 8; i++) {
        uint codes = (IS_GROUPED ? grouped_codes(b, first + i) : ggml_codes(b, first + i)) ^ sign;
        if (CODES == TABLE)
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
        uint offset = (b * PLANES + plane) * 16 + 4 * w, size = p.arrays[DATA].columns;
        return offset < size ? bytes_at(offset, min(size - offset, 4)) : 0;
    }
    if (i < header_at(p.cols))
        return CODES == TABLE ? code_word(b, 0, w, 1) : CODES == 8 ? code_word(b, 4 * plane + w, 0, 8) : code_word(b, 2 * w, 0, 4);
    if (HEADER_WORDS > 0 && i < pairs_at(p.cols))
        return header_word(i - header_at(p.cols));
    if (PAIR_BITS > 0 && i < bits_at(p.cols))
        return code_word((i - pairs_at(p.cols)) / 2, i % 2 * 4, NIBBLE_BITS, 2);
    if (ODD_BITS > 0 && i < scales_at(p.cols))
        return code_word(i - bits_at(p.cols), 0, CODES - 1, 1);
    if (HEADER_WORDS > 0)
        return 0;
    uint s = i - scales_at(p.cols), f = i - factors_at(p.cols);
    if (i < factors_at(p.cols))
        return HALF_SCALES ? steps_word(s) : scale_half(2 * s) | scale_half(2 * s + 1) << 16;
    if (SCALING == INTEGER_ZERO)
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
