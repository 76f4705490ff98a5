// Where a token stands, and rope for four values of its Q, K or V.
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

fn with_rope(column: u32, value: vec4f, place: QkvPlace) -> vec4f {
    var v = value;
    if column < p.y_stride + p.kv_heads * HEAD_SIZE {
        // Whole turns overflow away, so the angle is as exact at position 100,000 as at 1.
        let angle = vec2f(bitcast<vec2i>(place.rope.xy * place.position)) * (6.283185307179586 / 4294967296.0);
        v = (v * cos(angle).xxyy + vec4f(-v.y, v.x, -v.w, v.z) * sin(angle).xxyy) * bitcast<vec4f>(place.rope.zzww);
    }
    return v;
}
