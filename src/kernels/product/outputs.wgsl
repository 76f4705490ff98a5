// What becomes of a product's sums. A thread finishes four neighbouring outputs of one token.
//   Y_F32, Y_F16  y = alpha * sum, with rows of any length
//   Y_ADD         y += sum
//   Y_GLU         y = gating(gate) * up, from a weight whose rows alternate in runs of 4
//   Y_GATED       y = gating(y) * sum, for a gate and an up that could not be joined
//   Y_QKV         rope; queries to y, keys and values to the cache
#include "kernels/product/step.wgsl"
#let Y_F32 = 0, Y_F16 = 1, Y_ADD = 2, Y_GLU = 3, Y_GATED = 4, Y_QKV = 5
#given 8 OUTPUT HAS_BIAS HEAD_SIZE
#given 13 IS_GELU
#let ROWS_PER_QUAD = OUTPUT == Y_GLU ? 8 : 4

#if OUTPUT == Y_F32
#write 2 y: array<f32>
#elif OUTPUT == Y_F16 && HAS_F16
#write 2 y: array<f16>
#elif OUTPUT == Y_F16
#write 2 y: array<atomic<u32>>
#else
#write 2 y: array<vec4f>
#end

// What finishing reads, which can be fetched long before the sums are ready.
struct Extras { bias: vec4f, up_bias: vec4f, before: vec4f, turns: vec2u, position: u32, page: u32 }

// `row` counts from this dispatch's first.
fn output_column(row: u32) -> u32 {
    return (p.first_row + row) / (ROWS_PER_QUAD / 4);
}

fn load_extras(token: u32, row: u32) -> Extras {
    var e = Extras();
    let column = output_column(row);
    #if HAS_BIAS
    #read 5 biases: array<vec4f>
    e.bias = biases[(p.first_row + row) / 4];
        #if OUTPUT == Y_GLU
    e.up_bias = biases[(p.first_row + row) / 4 + 1];
        #end
    #end
    #if OUTPUT == Y_ADD || OUTPUT == Y_GATED
    e.before = y[(token * p.y_stride + column) / 4];
    #elif OUTPUT == Y_QKV
    #read 3 step_rows: array<Row>
    // For each pair of a head, its turns a position, in units of 2^-32.
    #read 6 rope: array<vec2u>
    e.turns = rope[column % HEAD_SIZE / 4];
    e.position = step_rows[token].position;
    e.page = step_rows[token].page;
    #end
    return e;
}

// SiLU, or GELU in its tanh form, which is the same with another argument to the sigmoid.
fn gating(v: vec4f) -> vec4f {
    let argument = select(v, v * (1.5957691216 + 0.0713548163 * v * v), IS_GELU != 0);
    return v / (1 + exp(min(-argument, vec4f(80))));
}

// The sums with their bias and activation.
fn activate(sum: vec4f, up_sum: vec4f, e: Extras) -> vec4f {
    var v = sum;
    var up = up_sum;
    #if OUTPUT <= Y_F16
    v *= p.alpha;
    #end
    #if HAS_BIAS
    v += e.bias;
    up += e.up_bias;
    #end
    #if OUTPUT == Y_ADD
    v += e.before;
    #elif OUTPUT == Y_GLU
    v = gating(v) * up;
    #elif OUTPUT == Y_GATED
    v *= gating(e.before);
    #end
    return v;
}

#if OUTPUT == Y_QKV
#write 4 cache: array<vec2u>

fn store_quad(token: u32, row: u32, value: vec4f, e: Extras) {
    let column = output_column(row);
    var v = value;
    if column < p.y_stride + p.kv_heads * HEAD_SIZE {
        // Whole turns overflow away, so the angle is as exact at position 100,000 as at 1.
        let angle = vec2f(bitcast<vec2i>(e.turns * e.position)) * (6.283185307179586 / 4294967296.0);
        v = v * cos(angle).xxyy + vec4f(-v.y, v.x, -v.w, v.z) * sin(angle).xxyy;
    }
    if column < p.y_stride {
        y[(token * p.y_stride + column) / 4] = v;
        return;
    }
    let head = (column - p.y_stride) / HEAD_SIZE;
    let is_value = u32(head >= p.kv_heads);
    let at = cache_at(e.page, p.kv_heads, head - is_value * p.kv_heads, is_value, e.position);
    v = clamp(v, vec4f(-65504), vec4f(65504));
    cache[(at * HEAD_SIZE + column % HEAD_SIZE) / 4] = vec2u(pack2x16float(v.xy), pack2x16float(v.zw));
}
#else
fn store_quad(token: u32, row: u32, v: vec4f, e: Extras) {
    let first = token * p.y_stride + output_column(row);
    #if OUTPUT > Y_F16
    y[first / 4] = v;
    #else
        #for i 4
        let at = p.y_skip / (4 >> OUTPUT) + first + i;
        if row + i < p.rows {
            #if OUTPUT == Y_F32
            y[at] = v[i];
            #elif HAS_F16
            y[at] = f16(unpack2x16float(round_to_f16(v[i])).x);
            #else
            // The other half of the word may be another workgroup's, or not ours at all.
            atomicAnd(&y[at / 2], 0xFFFF0000u >> (at % 2 * 16));
            atomicOr(&y[at / 2], round_to_f16(v[i]) << (at % 2 * 16));
            #end
        }
        #end
    #end
}
#end
