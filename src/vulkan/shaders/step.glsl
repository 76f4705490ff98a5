// A step's tables, as ops/model_ops.h describes them, and the KV cache.
struct Row {
    uint token, position, sequence, page;
};

struct Output {
    uint row, position, sequence, repeat_window;
    float repeat_penalty, temperature, top_p, min_p;
    uint top_k, seed_low, seed_high, unused;
};

// A layer's cache is f16 [page][KV head][keys, values][PAGE_TOKENS][head size].
const uint PAGE_TOKENS = 32;

// In runs of one head's size.
uint cache_at(uint page, uint kv_heads, uint head, uint is_value, uint position) {
    return ((page * kv_heads + head) * 2 + is_value) * PAGE_TOKENS + position % PAGE_TOKENS;
}
