// Which keys a row sees, and reading them and their values from the cache. A run is 8 dimensions of a head.
#include "kernels/product/kv_cache.glsl"

BUFFER(BINDING_CACHE, readonly, uvec4, cache);
BUFFER(BINDING_CACHE, readonly, uvec2, cache_pairs);
BUFFER(BINDING_CACHE, readonly, uint, cache_words);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_PAGES, readonly, uint, pages);

// A window of 0 has no end.
uint oldest_key(nib_step_row row) {
    return WINDOW == 0 ? 0 : row.position + 1 - min(WINDOW, row.position + 1);
}

uint newest_key(nib_step_row row) {
    return !IS_TWO_WAY ? row.position : (WINDOW == 0 ? row.text_tokens : min(row.position + WINDOW, row.text_tokens)) - 1;
}

// A split's first key, which starts a page, and the one after its last. It may have none.
uvec2 keys_of_split(nib_step_row first_row, nib_step_row last_row, uint split) {
    uint start = oldest_key(first_row) / NIB_PAGE_TOKENS * NIB_PAGE_TOKENS, end = newest_key(last_row) + 1;
    if (MODE != NIB_ATTEND_PART)
        return uvec2(start, end);
    uint share = div_up(max(div_up(end - start, p.shares), p.least_share), NIB_PAGE_TOKENS) * NIB_PAGE_TOKENS;
    return uvec2(start + split * share, min(start + (split + 1) * share, end));
}

// What lies past the last key may not be a number, so the last key stands in for it: here, and in load_run.
uint page_of(uint sequence, uint position, uint end) {
    return pages.v[sequence * p.page_stride + min(position, end - 1) / NIB_PAGE_TOKENS];
}

// As it is stored: 8 halves, or 8 codes and the word with their scale.
uvec4 load_run(uint page, uint kv_head, uint is_value, uint position, uint end, uint run) {
    position = min(position, end - 1);
    if (!IS_Q8)
        return cache.v[cache_at(page, KV_HEADS, kv_head, is_value, position) * RUNS + run];
    return uvec4(cache_pairs.v[q8_codes_at(page, KV_HEADS, kv_head, is_value, position) / 2 + run],
                 cache_words.v[q8_scales_at(page, KV_HEADS, kv_head, position)], 0);
}

mat2x4 run_floats(uvec4 stored, uint is_value) {
    if (!IS_Q8)
        return mat2x4(unpack_f16(stored.xy), unpack_f16(stored.zw));
    return mat2x4(unpack_i8(stored.x), unpack_i8(stored.y)) * unpack_bf16(stored.z >> 16 * is_value).x;
}

#ifdef MATRIX
// The codes in a word's first and third bytes, over 128. With its sign flipped, a code is the lowest bits of an f16 that
// exceeds the result by 9.
f16vec2 code_halves(uint word) {
    precise f16vec2 halves = unpackFloat2x16((word & 0x00FF00FF) ^ (0x48804880 + p.zero)) - f16vec2(9);
    return halves;
}

uvec4 run_halves(uvec4 stored, uint is_value) {
    if (!IS_Q8)
        return stored;
    float16_t scale = float16_t(128 * unpack_bf16(stored.z >> 16 * is_value).x);
    uvec4 halves;
    UNROLLED(i, 2) {
        f16vec2 even = code_halves(stored[i]) * scale, odd = code_halves(stored[i] >> 8) * scale;
        halves[2 * i] = packFloat2x16(f16vec2(even.x, odd.x));
        halves[2 * i + 1] = packFloat2x16(f16vec2(even.y, odd.y));
    }
    return halves;
}
#endif

// The last of the rows from `first` up to `end` that are of the same sequence. They stand together, in order.
uint last_of_sequence(uint first, uint end) {
    uint last = (IS_TWO_WAY ? min(end, first + rows.v[first].text_tokens - rows.v[first].position) : end) - 1;
    while (rows.v[last].sequence != rows.v[first].sequence)
        last--;
    return last;
}
