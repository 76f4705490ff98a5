// The KV cache of a layer: f16 [page][KV head][keys, values][PAGE_TOKENS][head size].
const uint PAGE_TOKENS = 32;

// A row of a step, as the host describes it.
struct Row {
    uint token, position, sequence, page;
};

// In runs of one head's size.
uint cache_at(uint page, uint kv_heads, uint head, uint is_value, uint position) {
    return ((page * kv_heads + head) * 2 + is_value) * PAGE_TOKENS + position % PAGE_TOKENS;
}
