// Finding a token in a layer's KV cache, which is one of these for each [page][KV head]:
//
//   f16  [keys, values][token][head size]
//   q8   The same in int8, and then a word for each token: its key's scale in the low half, and its value's in the high,
//        as bf16. Keys and values have been through ops/attention/rotation.wgsl.

// For f16, in runs of one head's size.
fn cache_at(page: u32, kv_heads: u32, head: u32, is_value: u32, position: u32) -> u32 {
    return ((page * kv_heads + head) * 2 + is_value) * NIB_PAGE_TOKENS + position % NIB_PAGE_TOKENS;
}

// For q8, in words.
fn q8_codes_at(page: u32, kv_heads: u32, head: u32, is_value: u32, position: u32) -> u32 {
    return cache_at(page, kv_heads, head, is_value, position) * (HEAD_SIZE / 4) + (page * kv_heads + head) * NIB_PAGE_TOKENS;
}

fn q8_scales_at(page: u32, kv_heads: u32, head: u32, position: u32) -> u32 {
    return q8_codes_at(page, kv_heads, head, 2, 0) + position % NIB_PAGE_TOKENS;
}
