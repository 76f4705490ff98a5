// prepare: a weight as files and other libraries keep it, to the planes of layouts.wgsl. No value changes.
// Layout  source_blocks.wgsl or source_arrays.wgsl.
// Work    A thread builds one word of the result.
// Sync    None.
#include "gpu/common.wgsl"
#include "kernels/product/layouts.wgsl"

#write BINDING_PREPARED prepared: array<u32>
#read BINDING_DATA data: array<u32>

var<private> row: u32; // of the source

#if SCALES_BITS
#include "kernels/product/source_arrays.wgsl"
#else
#include "kernels/product/source_blocks.wgsl"
#end

#if IS_FLOAT
fn row_word(i: u32) -> u32 {
    let blocks = div_up(p.cols, 32);
    let offset = (i / 4 % blocks * PLANES + i / 4 / blocks) * 16 + i % 4 * 4;
    if offset >= p.data.columns {
        return 0;
    }
    return bytes_at(offset, min(p.data.columns - offset, 4u));
}
#elif HAS_CODEBOOK
fn row_word(i: u32) -> u32 {
    return codebook_word(i);
}
#else
// Fills a word with `width` bits, from bit `lowest` on, of the codes of block b from the quad `first` on.
fn code_word(b: u32, first: u32, lowest: u32, width: u32) -> u32 {
    var word = 0u;
    for (var i = 0u; i * width < 8; i++) {
        let stored = stored_codes(b, first + i);
        #if CODES == NIB_CODES_TABLE
        // A nibble for each of ggml's indices: its number in nibble_tables.wgsl.
        let indices = vec4u(stored) >> vec4u(0, 8, 16, 24);
        let numbers = select(vec4u(0xFDAE2675), vec4u(0x8B9043C1), (indices & vec4u(8)) != vec4u());
        let codes = pack_i8(vec4i((numbers >> (indices % 8 * 4)) & vec4u(15)));
        #elif CODES != NIB_CODES_INTEGER
        let codes = stored;
        #else
        let codes = stored ^ (0x01010101u << (STORED_BITS - 1));
        #end
        word |= ((codes >> lowest) & (((1u << width) - 1) * 0x01010101)) << (i * width);
    }
    return word;
}

// The i-th 16 bits of the row's scales.
fn scale_half(i: u32) -> u32 {
    let group = 2 * i / SCALE_BYTES;
    if group * GROUP_SIZE >= p.cols {
        return 0;
    }
    return stored_scale(group, 2 * i % SCALE_BYTES);
}

// The i-th of the row's scales, where they are bytes. NVFP4's have no sign, and ggml takes the one that is no number as 0.
fn scale_byte(i: u32) -> u32 {
    if i * (32u >> HALF_SCALES) >= p.cols {
        return 0;
    }
    let code = stored_scale_byte(i);
    return select(code, select(code & 0x7F, 0, (code & 0x7F) == 0x7F), HALF_SCALES != 0);
}

fn row_word(i: u32) -> u32 {
    let blocks = div_up(p.cols, 32);
    if i < header_at(p.cols) {
        #if HAS_INDICES
        return code_word(i / 4, 0, i % 4, 1);
        #elif STORED_BITS == 8
        return code_word(i / 4 % blocks, i / 4 / blocks * 4 + i % 4, 0, 8);
        #else
        return code_word(i / 4, i % 4 * 2, 0, 4);
        #end
    }
    #if HEADER_WORDS
    if i < pairs_at(p.cols) {
        return header_word(i - header_at(p.cols));
    }
    #end
    #if PAIR_BITS
    if i < bits_at(p.cols) {
        return code_word((i - pairs_at(p.cols)) / 2, i % 2 * 4, NIBBLE_BITS, 2);
    }
    #end
    #if ODD_BITS
    if i < scales_at(p.cols) {
        return code_word(i - bits_at(p.cols), 0, STORED_BITS - 1, 1);
    }
    #end
    let s = i - scales_at(p.cols);
    let f = i - factors_at(p.cols);
    #if !HEADER_WORDS
    if i < factors_at(p.cols) {
        #if HAS_BYTE_SCALES
        return scale_byte(4 * s) | (scale_byte(4 * s + 1) << 8) | (scale_byte(4 * s + 2) << 16) | (scale_byte(4 * s + 3) << 24);
        #elif HALF_SCALES
        return steps_word(s);
        #else
        return scale_half(2 * s) | (scale_half(2 * s + 1) << 16);
        #end
    }
    #end
    #if SCALING == NIB_SCALING_INTEGER_ZERO
    return zero_byte(4 * f) | (zero_byte(4 * f + 1) << 8) | (zero_byte(4 * f + 2) << 16) | (zero_byte(4 * f + 3) << 24);
    #elif HAS_BYTE_SCALES
    return bitcast<u32>(p.factor);
    #elif HALF_SCALES && !HEADER_WORDS
    return factor_half(2 * f) | (factor_half(2 * f + 1) << 16);
    #else
    return 0;
    #end
}
#end

fn run(group: u32) {
    let index = group * THREADS + thread;
    var own = index / p.row_words;
    if own >= p.rows {
        return;
    }
    row = p.first_row + own;
    if p.rope_head != 0 && row % p.rope_head < p.rope_size {
        row += row % 2 * (p.rope_size / 2) + row % p.rope_head / 2 - row % p.rope_head;
    }
    #if SCATTERS_ROWS
    #read BINDING_ROW_PLACES row_places: array<u32>
    own = row_places[p.first_place + own];
    #end
    let place = select(own / 4 * 8 + own % 4 + 4 * (p.interleave - 1), own, p.interleave == 0);
    prepared[p.prepared_skip / 4 + place * p.row_words + index % p.row_words] = row_word(index % p.row_words);
}
