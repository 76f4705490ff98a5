// What becomes of a product's sums. A thread finishes four neighbouring outputs of one token.
#let OUTPUT_IS_ARRAY = OUTPUT == NIB_Y_F32 || OUTPUT == NIB_Y_F16, ROWS_PER_QUAD = OUTPUT == NIB_Y_GLU ? 8 : 4
// The only way to a value of the type f16 is a conversion, in which a driver may flush subnormals.
#let STORES_F16 = HAS_F16 && KEEPS_F16_SUBNORMALS

#if OUTPUT == NIB_Y_QKV
#include "kernels/product/qkv.wgsl"
#elif OUTPUT == NIB_Y_F32
#write BINDING_Y y: array<f32>
#elif OUTPUT == NIB_Y_F16 && STORES_F16
#write BINDING_Y y: array<f16>
#elif OUTPUT == NIB_Y_F16
#write BINDING_Y y: array<atomic<u32>>
#else
#write BINDING_Y y: array<vec4f>
#end

// What finishing reads, which can be fetched long before the sums are ready.
struct Extras {
    bias: vec4f, up_bias: vec4f, before: vec4f,
    #if OUTPUT == NIB_Y_QKV
    qkv: QkvPlace,
    #end
}

// `row` counts from this dispatch's first.
fn output_column(row: u32) -> u32 {
    return (p.first_row + row) / (ROWS_PER_QUAD / 4);
}

fn load_extras(token: u32, row: u32) -> Extras {
    var e = Extras();
    let column = output_column(row);
    #if HAS_BIAS
    #read BINDING_BIAS biases: array<vec4f>
    let bias_at = (select(p.first_row, expert * p.rows, IS_ROUTED != 0) + row + BIAS_BY_TOKEN * token * p.bias_stride) / 4;
    e.bias = biases[bias_at];
        #if OUTPUT == NIB_Y_GLU
    e.up_bias = biases[bias_at + 1];
        #end
    #end
    #if OUTPUT == NIB_Y_ADD || OUTPUT == NIB_Y_GATED || OUTPUT == NIB_Y_GATES
    e.before = y[(token * p.y_stride + column) / 4];
    #elif OUTPUT == NIB_Y_ADAPTED
    #read BINDING_STEP_ROWS step_rows: array<nib_step_row>
    e.before = vec4f(select(0, step_rows[token].strength * p.alpha, step_rows[token].adapter == p.adapter));
    #elif OUTPUT == NIB_Y_QKV
    e.qkv = load_qkv_place(token, column);
    #end
    return e;
}

// The normal distribution's, within 1e-7: Abramowitz and Stegun, 26.2.17.
fn cumulative(v: vec4f) -> vec4f {
    let t = 1 / (1 + 0.2316419 * abs(v));
    var tail = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    tail *= 0.3989422804 * exp(-0.5 * v * v);
    return select(1 - tail, tail, v < vec4f());
}

// Each other activation is the gate times a sigmoid, and they differ in its argument.
fn gated(gate: vec4f, up: vec4f) -> vec4f {
    #if ACTIVATION == NIB_ACTIVATION_GELU
    return gate * cumulative(gate) * up;
    #elif ACTIVATION == NIB_ACTIVATION_CLAMPED_SILU
    let v = min(gate, vec4f(7));
    return v * sigmoid(1.702 * v) * (clamp(up, vec4f(-7), vec4f(7)) + 1);
    #else
    let argument = select(gate, gate * (1.5957691216 + 0.0713548163 * gate * gate), ACTIVATION == NIB_ACTIVATION_GELU_TANH);
    return gate / (1 + exp(min(-argument, vec4f(80)))) * up;
    #end
}

// The sums with their bias and activation.
fn activate(sum: vec4f, up_sum: vec4f, e: Extras) -> vec4f {
    var v = sum;
    var up = up_sum;
    #if OUTPUT_IS_ARRAY
    v *= p.alpha;
    #end
    #if HAS_BIAS
    v += e.bias;
    up += e.up_bias;
    #end
    #if HAS_GAIN
    v *= p.alpha;
    #end
    #if HAS_CAP
    v = soft_cap(v, p.cap);
    #elif OUTPUT == NIB_Y_ADD
    v += e.before;
    #elif OUTPUT == NIB_Y_GLU
    v = gated(v, up);
    #elif OUTPUT == NIB_Y_GATED
    v = gated(e.before, v);
    #elif OUTPUT == NIB_Y_GATES
    v = gated(v, e.before);
    #elif OUTPUT == NIB_Y_ACTIVATED
    v = gated(v, vec4f(1));
    #elif OUTPUT == NIB_Y_ADAPTED
    v *= e.before;
    #end
    return v;
}

#if OUTPUT == NIB_Y_QKV
fn store_quad(token: u32, row: u32, v: vec4f, e: Extras) {
    store_qkv(token, output_column(row), v, e.qkv);
}
#else
fn store_quad(token: u32, row: u32, v: vec4f, e: Extras) {
    let first = token * p.y_stride + output_column(row);
    #if !OUTPUT_IS_ARRAY
    y[first / 4] = v;
    #else
        #for i 4
        let at = p.y_skip / select(2u, 4u, OUTPUT == NIB_Y_F32) + first + i;
        if row + i < p.rows {
            #if OUTPUT == NIB_Y_F32
            y[at] = v[i];
            #elif STORES_F16
            y[at] = f16(unpack_f16_pair(round_to_f16(v[i])).x);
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
