// Which keys a row sees, and reading them and their values from the cache. A run is 8 dimensions of a head.
#include "kernels/product/kv_cache.wgsl"
#if IS_Q8
#read BINDING_CACHE cache: array<vec2u>
#else
#read BINDING_CACHE cache: array<vec4u>
#end
#read BINDING_PAGES pages: array<u32>

// A window of 0 has no end.
fn oldest_key(row: nib_step_row) -> u32 {
    return select(row.position + 1 - min(WINDOW, row.position + 1), 0, WINDOW == 0);
}

fn newest_key(row: nib_step_row) -> u32 {
    #if IS_TWO_WAY
    return select(min(row.position + WINDOW, row.text_tokens), row.text_tokens, WINDOW == 0) - 1;
    #else
    return row.position;
    #end
}

// A split's first key, which starts a page, and the one after its last. It may have none.
fn keys_of_split(first_row: nib_step_row, last_row: nib_step_row, split: u32) -> vec2u {
    let start = oldest_key(first_row) / NIB_PAGE_TOKENS * NIB_PAGE_TOKENS;
    let end = newest_key(last_row) + 1;
    #if MODE == NIB_ATTEND_PART
    let share = div_up(max(div_up(end - start, p.shares), p.least_share), NIB_PAGE_TOKENS) * NIB_PAGE_TOKENS;
    return vec2u(start + split * share, min(start + (split + 1) * share, end));
    #else
    return vec2u(start, end);
    #end
}

// What lies past the last key may not be a number, so the last key stands in for it: here, and in load_run.
fn page_of(sequence: u32, position: u32, end: u32) -> u32 {
    return pages[sequence * p.page_stride + min(position, end - 1) / NIB_PAGE_TOKENS];
}

// As it is stored: 8 halves, or 8 codes and the word with their scale.
fn load_run(page: u32, kv_head: u32, is_value: u32, wanted: u32, end: u32, run_index: u32) -> vec4u {
    let position = min(wanted, end - 1);
    #if IS_Q8
    let scales = cache[q8_scales_at(page, KV_HEADS, kv_head, position) / 2];
    let codes = cache[q8_codes_at(page, KV_HEADS, kv_head, is_value, position) / 2 + run_index];
    return vec4u(codes, select(scales.x, scales.y, position % 2 == 1), 0);
    #else
    return cache[cache_at(page, KV_HEADS, kv_head, is_value, position) * RUNS + run_index];
    #end
}

fn run_floats(stored: vec4u, is_value: u32) -> mat2x4f {
    #if IS_Q8
    return mat2x4f(unpack_i8(stored.x), unpack_i8(stored.y)) * unpack_bf16(stored.z >> (16 * is_value)).x;
    #else
    return mat2x4f(unpack_f16(stored.xy), unpack_f16(stored.zw));
    #end
}

// The last of the rows from `first` up to `end` that are of the same sequence. They stand together, in order.
fn last_of_sequence(first: u32, end: u32) -> u32 {
    var last = select(end, min(end, first + rows[first].text_tokens - rows[first].position), IS_TWO_WAY != 0) - 1;
    while rows[last].sequence != rows[first].sequence {
        last--;
    }
    return last;
}
