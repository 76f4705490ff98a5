// Finishing four values of Q, K or V. Rope is applied to Q and K; then Q goes to y, and K and V to the cache.
#include "kernels/product/kv_cache.glsl"

BUFFER(BINDING_Y, writeonly, vec4, y_quads);
BUFFER(BINDING_STEP_ROWS, readonly, nib_step_row, step_rows);
BUFFER(BINDING_CACHE, writeonly, uvec2, cache);
// For each two pairs of a head: their turns for each position, in units of 2^-32, and then an f32 gain for each.
BUFFER(BINDING_ROPE, readonly, uvec4, rope);

struct QkvPlace {
    uvec4 rope;
    uint position, page;
};

QkvPlace load_qkv_place(uint token, uint column) {
    uint page = HAS_WINDOW_PAGES ? step_rows.v[token].window_page : step_rows.v[token].page;
    return QkvPlace(rope.v[column % HEAD_SIZE / 4], step_rows.v[token].position, page);
}

vec4 with_rope(uint column, vec4 v, QkvPlace place) {
    if (column < p.y_stride + p.kv_heads * HEAD_SIZE) {
        // Whole turns overflow away, so the angle is as exact at position 100,000 as at 1.
        vec2 angle = vec2(ivec2(place.rope.xy * place.position)) * (6.283185307179586 / 4294967296.0);
        v = (v * cos(angle).xxyy + vec4(-v.y, v.x, -v.w, v.z) * sin(angle).xxyy) * uintBitsToFloat(place.rope.zzww);
    }
    return v;
}

// For a cache of f16.
void store_qkv(uint token, uint column, vec4 v, QkvPlace place) {
    v = with_rope(column, v, place);
    if (column < p.y_stride) {
        y_quads.v[(token * p.y_stride + column) / 4] = v;
        return;
    }
    uint head = (column - p.y_stride) / HEAD_SIZE, is_value = head >= p.kv_heads ? 1 : 0;
    uint at = cache_at(place.page, p.kv_heads, head - is_value * p.kv_heads, is_value, place.position);
    cache.v[(at * HEAD_SIZE + column % HEAD_SIZE) / 4] = pack_f16(clamp(v, -65504, 65504));
}
