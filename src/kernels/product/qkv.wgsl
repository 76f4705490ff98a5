// Finishing four values of Q, K or V. Rope is applied to Q and K; then Q goes to y, and K and V to the cache.
#include "kernels/product/kv_cache.wgsl"
#include "kernels/product/rope.wgsl"
#write BINDING_Y y: array<vec4f>
#write BINDING_CACHE cache: array<vec2u>

// For a cache of f16.
fn store_qkv(token: u32, column: u32, value: vec4f, place: QkvPlace) {
    var v = with_rope(column, value, place);
    if column < p.y_stride {
        y[(token * p.y_stride + column) / 4] = v;
        return;
    }
    let head = (column - p.y_stride) / HEAD_SIZE;
    let is_value = u32(head >= p.kv_heads);
    let at = cache_at(place.page, p.kv_heads, head - is_value * p.kv_heads, is_value, place.position);
    v = clamp(v, vec4f(-65504), vec4f(65504));
    cache[(at * HEAD_SIZE + column % HEAD_SIZE) / 4] = pack_f16(v);
}
