// A step's tables, as ops/model_ops.h describes them, and the KV cache.
struct Row {
    uint token, position, sequence, page;
};

struct Output {
    uint row, position, sequence, repeat_window;
    float repeat_penalty, temperature, top_p, min_p;
    uint top_k, seed_low, seed_high, counted;
    float presence_penalty, frequency_penalty;
    uint logprobs, unused;
};

// A layer's cache is f16 [page][KV head][keys, values][PAGE_TOKENS][head size].
const uint PAGE_TOKENS = 32;

// In runs of one head's size.
uint cache_at(uint page, uint kv_heads, uint head, uint is_value, uint position) {
    return ((page * kv_heads + head) * 2 + is_value) * PAGE_TOKENS + position % PAGE_TOKENS;
}

// Of those that a row sees. A window of 0 has no end.
uint oldest_key(uint position, uint window) {
    return window == 0 ? 0 : position + 1 - min(window, position + 1);
}

// Shares out the keys from `oldest` to `newest` in whole pages, `share` keys to each split.
uint split_start(uint oldest, uint newest, uint splits, uint split, out uint share) {
    uint start = oldest / PAGE_TOKENS * PAGE_TOKENS;
    share = div_up(div_up(newest + 1 - start, splits), PAGE_TOKENS) * PAGE_TOKENS;
    return start + split * share;
}
