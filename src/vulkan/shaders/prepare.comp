// prepare: a weight as files and other libraries keep it, to the planes of layouts.glsl. No value changes.
// Layout  The source is addressed in bytes, since its blocks are not aligned.
// Work    A thread builds one word of the result.
// Sync    None.
#version 460
#include "common.glsl"
#include "layouts.glsl"

PARAMS(uint rows; uint cols; uint row_words; uint raw_row_bytes; uint data_skip;
       uint scale_skip; uint scale_row_step; uint scale_group_step; uint interleave; uint prepared_skip;);
BUFFER(0, readonly, uint, data);
BUFFER(1, readonly, uint, scales);
BUFFER(2, writeonly, uint, prepared);

uint row, blocks;

// Up to 4 bytes of this row. Touches no word past the last of them.
uint bytes_at(uint offset, uint count) {
    uint at = p.data_skip + row * p.raw_row_bytes + offset, shift = at % 4 * 8;
    uint word = data.v[at / 4] >> shift;
    if (at % 4 + count > 4)
        word |= data.v[at / 4 + 1] << (32 - shift);
    return count == 4 ? word : word & ((1u << 8 * count) - 1);
}

// The low four bits of the codes of weights 4q to 4q+3 of block b, one in each byte.
uint nibbles(uint b, uint q) {
    uint j = b % 8, word;
    if (LAYOUT == Q4_0) {
        word = bytes_at(18 * b + 2 + q % 4 * 4, 4) >> q / 4 * 4;
    } else if (LAYOUT == Q4_1) {
        word = bytes_at(20 * b + 4 + q % 4 * 4, 4) >> q / 4 * 4;
    } else if (LAYOUT == Q4_K) {
        word = bytes_at(b / 8 * 144 + 16 + j / 2 * 32 + 4 * q, 4) >> j % 2 * 4;
    } else if (LAYOUT == Q6_K) {
        word = bytes_at(b / 8 * 210 + j / 4 * 64 + j % 2 * 32 + 4 * q, 4) >> j / 2 % 2 * 4;
    } else {
        uint pair = 16 * b + 2 * q < p.raw_row_bytes ? bytes_at(16 * b + 2 * q, 2) : 0x8888;
        pair = (pair & 0xFF) | (pair & 0xFF00) << 8;
        word = LAYOUT == EXECUTORCH ? (pair >> 4 & 0x000F000F) | pair << 8 : pair | pair << 4 & 0x0F000F00;
    }
    return word & 0x0F0F0F0F;
}

uint plane_word(uint plane, uint b, uint w) {
    if (IS_FLOAT) {
        uint offset = (b * PLANES + plane) * 16 + 4 * w;
        return offset < p.raw_row_bytes ? bytes_at(offset, min(p.raw_row_bytes - offset, 4)) : 0;
    }
    if (LAYOUT == Q8_0)
        return bytes_at(34 * b + 2 + 16 * plane + 4 * w, 4);
    return (nibbles(b, 2 * w) | nibbles(b, 2 * w + 1) << 4) ^ (LAYOUT == Q6_K ? 0 : 0x88888888u);
}

uint q4_k_header(uint i) {
    uint at = i / 4 * 144, word = 0;
    if (i % 4 == 0)
        return bytes_at(at, 4);
    uint first = bytes_at(at + 4, 4), second = bytes_at(at + 8, 4), third = bytes_at(at + 12, 4);
    UNROLLED(j, 8) {
        uint a = first >> j % 4 * 8 & 255, b = second >> j % 4 * 8 & 255, c = third >> j % 4 * 8 & 255;
        uint steps = j < 4 ? a & 63 : (c & 15) | a >> 6 << 4, minimum = j < 4 ? b & 63 : c >> 4 | b >> 6 << 4;
        word |= (i % 4 == 1 ? steps & 15 : i % 4 == 2 ? minimum & 15 : steps >> 4 | minimum >> 4 << 2) << 4 * j;
    }
    return word;
}

uint q6_k_tail(uint i) {
    if (i < 2 * blocks) {
        uint j = i / 2 % 8, at = i / 16 * 210 + 128 + j / 4 * 32 + i % 2 * 16, word = 0;
        UNROLLED(q, 4)
            word |= (bytes_at(at + 4 * q, 4) >> j % 4 * 2 & 0x03030303) << 2 * q;
        return word ^ 0xAAAAAAAAu;
    }
    i -= 2 * blocks;
    if (i < blocks / 2)
        return bytes_at(i / 4 * 210 + 192 + i % 4 * 4, 4);
    uint first = 2 * (i - blocks / 2);
    return (first < blocks / 8 ? bytes_at(first * 210 + 208, 2) : 0) |
           (first + 1 < blocks / 8 ? bytes_at(first * 210 + 418, 2) << 16 : 0);
}

// The i-th 16 bits of the row's scales.
uint scale_half(uint i) {
    uint group = 2 * i / SCALE_BYTES, part = 2 * i % SCALE_BYTES;
    if (group >= div_up(p.cols, GROUP_SIZE))
        return 0;
    if (LAYOUT != EXECUTORCH && LAYOUT != W4A16)
        return bytes_at(group * (16 * PLANES + SCALE_BYTES) + part, 2);
    uint at = p.scale_skip + row * p.scale_row_step + group * p.scale_group_step + part;
    return scales.v[at / 4] >> at % 4 * 8 & 0xFFFF;
}

uint row_word(uint i) {
    if (i < 4 * PLANES * blocks)
        return plane_word(i / 4 / blocks, i / 4 % blocks, i % 4);
    i -= 4 * PLANES * blocks;
    return LAYOUT == Q4_K ? q4_k_header(i) : LAYOUT == Q6_K ? q6_k_tail(i) : scale_half(2 * i) | scale_half(2 * i + 1) << 16;
}

void main() {
    uint index = GROUP * THREADS + THREAD, word = index % p.row_words;
    row = index / p.row_words;
    blocks = div_up(p.cols, 32);
    if (GROUP >= p.groups || row >= p.rows)
        return;
    uint target = p.interleave == 0 ? row : row / 4 * 8 + row % 4 + 4 * (p.interleave - 1);
    prepared.v[p.prepared_skip / 4 + target * p.row_words + word] = row_word(word);
}
