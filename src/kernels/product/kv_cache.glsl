// Finding a token in a layer's KV cache, which is f16 [page][KV head][keys, values][token][head size].

// In runs of one head's size.
uint cache_at(uint page, uint kv_heads, uint head, uint is_value, uint position) {
    return ((page * kv_heads + head) * 2 + is_value) * NIB_PAGE_TOKENS + position % NIB_PAGE_TOKENS;
}

// Of those that a row sees. A window of 0 has no end.
uint oldest_key(uint position, uint window) {
    return window == 0 ? 0 : position + 1 - min(window, position + 1);
}

// Shares out the keys from `oldest` to `newest` in whole pages, `share` keys to each split.
uint split_start(uint oldest, uint newest, uint splits, uint split, out uint share) {
    uint start = oldest / NIB_PAGE_TOKENS * NIB_PAGE_TOKENS;
    share = div_up(div_up(newest + 1 - start, splits), NIB_PAGE_TOKENS) * NIB_PAGE_TOKENS;
    return start + split * share;
}
