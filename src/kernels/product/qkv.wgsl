// Finishing four values of Q, K or V. Rope is applied to Q and K; then Q goes to y, and K and V to the cache.
#include "kernels/product/kv_cache.wgsl"
#write BINDING_Y y: array<vec4f>
#write BINDING_CACHE cache: array<vec2u>
#read BINDING_STEP_ROWS step_rows: array<nib_step_row>
// For each two pairs of a head: their turns for each position, in units of 2^-32, and then an f32 gain for each.
#read BINDING_ROPE rope: array<vec4u>

struct QkvPlace { rope: vec4u, position: u32, page: u32 }

fn load_qkv_place(token: u32, column: u32) -> QkvPlace {
#if HAS_WINDOW_PAGES
    let page = step_rows[token].window_page;
#else
    let page = step_rows[token].page;
#end
    return QkvPlace(rope[column % HEAD_SIZE / 4], step_rows[token].position, page);
}

fn store_qkv(token: u32, column: u32, value: vec4f, place: QkvPlace) {
    var v = value;
    if column < p.y_stride + p.kv_heads * HEAD_SIZE {
        // Whole turns overflow away, so the angle is as exact at position 100,000 as at 1.
        let angle = vec2f(bitcast<vec2i>(place.rope.xy * place.position)) * (6.283185307179586 / 4294967296.0);
        v = (v * cos(angle).xxyy + vec4f(-v.y, v.x, -v.w, v.z) * sin(angle).xxyy) * bitcast<vec4f>(place.rope.zzww);
    }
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
