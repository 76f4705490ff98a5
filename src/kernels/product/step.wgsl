// A step's tables, as ops/model_ops.h describes them, and the KV cache.
struct Row { token: u32, position: u32, sequence: u32, page: u32 }

struct Output {
    row: u32, position: u32, sequence: u32, repeat_window: u32,
    repeat_penalty: f32, temperature: f32, top_p: f32, min_p: f32,
    top_k: u32, seed_low: u32, seed_high: u32, counted: u32,
    presence_penalty: f32, frequency_penalty: f32, logprobs: u32, unused: u32,
}

// A layer's cache is f16 [page][KV head][keys, values][PAGE_TOKENS][head size].
#let PAGE_TOKENS = 32

// In runs of one head's size.
fn cache_at(page: u32, kv_heads: u32, head: u32, is_value: u32, position: u32) -> u32 {
    return ((page * kv_heads + head) * 2 + is_value) * PAGE_TOKENS + position % PAGE_TOKENS;
}
