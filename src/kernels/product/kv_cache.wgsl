// Finding a token in a layer's KV cache, which is f16 [page][KV head][keys, values][token][head size].

// In runs of one head's size.
fn cache_at(page: u32, kv_heads: u32, head: u32, is_value: u32, position: u32) -> u32 {
    return ((page * kv_heads + head) * 2 + is_value) * NIB_PAGE_TOKENS + position % NIB_PAGE_TOKENS;
}
