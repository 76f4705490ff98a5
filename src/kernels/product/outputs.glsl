// What becomes of a product's sums. A thread finishes four neighbouring outputs of one token.
#include "kernels/product/qkv.glsl"

const bool OUTPUT_IS_ARRAY = OUTPUT == NIB_Y_F32 || OUTPUT == NIB_Y_F16;
const uint ROWS_PER_QUAD = OUTPUT == NIB_Y_GLU ? 8 : 4;

BUFFER(BINDING_Y, writeonly, float, y_floats);
BUFFER(BINDING_Y, , uint, y_words);
BUFFER(BINDING_Y_BEFORE, readonly, vec4, y_before);
BUFFER(BINDING_BIAS, readonly, vec4, bias);

// What finishing reads, which can be fetched long before the sums are ready.
struct Extras {
    vec4 bias, up_bias, before;
    QkvPlace qkv;
};

// `row` counts from this dispatch's first.
uint output_column(uint row) {
    return (p.first_row + row) / (ROWS_PER_QUAD / 4);
}

Extras load_extras(uint token, uint row) {
    Extras e = Extras(vec4(0), vec4(0), vec4(0), QkvPlace(uvec4(0), 0, 0));
    uint column = output_column(row), bias_at = ((IS_ROUTED ? expert * p.rows : p.first_row) + row) / 4;
    if (BIAS_BY_TOKEN)
        bias_at += token * (p.bias_stride / 4);
    if (HAS_BIAS)
        e.bias = bias.v[bias_at];
    if (HAS_BIAS && OUTPUT == NIB_Y_GLU)
        e.up_bias = bias.v[bias_at + 1];
    if (OUTPUT == NIB_Y_ADD || OUTPUT == NIB_Y_GATED || OUTPUT == NIB_Y_GATES)
        e.before = y_before.v[(token * p.y_stride + column) / 4];
    if (OUTPUT == NIB_Y_ADAPTED)
        e.before = vec4(step_rows.v[token].adapter == p.adapter ? step_rows.v[token].strength * p.alpha : 0);
    if (OUTPUT == NIB_Y_QKV)
        e.qkv = load_qkv_place(token, column);
    return e;
}

// The normal distribution's, within 1e-7: Abramowitz and Stegun, 26.2.17.
vec4 cumulative(vec4 v) {
    vec4 t = 1 / (1 + 0.2316419 * abs(v));
    vec4 tail = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    tail *= 0.3989422804 * exp(-0.5 * v * v);
    return mix(1 - tail, tail, lessThan(v, vec4(0)));
}

// Each other activation is the gate times a sigmoid, and they differ in its argument.
vec4 gated(vec4 gate, vec4 up) {
    if (ACTIVATION == NIB_ACTIVATION_GELU)
        return gate * cumulative(gate) * up;
    const bool CLAMPS = ACTIVATION == NIB_ACTIVATION_CLAMPED_SILU;
    vec4 v = CLAMPS ? min(gate, 7) : gate;
    vec4 argument = ACTIVATION == NIB_ACTIVATION_GELU_TANH ? v * (1.5957691216 + 0.0713548163 * v * v) : CLAMPS ? 1.702 * v : v;
    return v / (1 + exp(min(-argument, 80))) * (CLAMPS ? clamp(up, -7, 7) + 1 : up);
}

// The sums with their bias and activation.
vec4 activate(vec4 sum, vec4 up, Extras e) {
    vec4 v = OUTPUT_IS_ARRAY ? sum * p.alpha : sum;
    if (HAS_BIAS) {
        v += e.bias;
        up += e.up_bias;
    }
    if (HAS_CAP)
        return soft_cap(v, p.cap);
    if (OUTPUT == NIB_Y_ADAPTED)
        return v * e.before;
    if (OUTPUT == NIB_Y_ACTIVATED)
        return gated(v, vec4(1));
    if (OUTPUT == NIB_Y_ADD)
        return e.before + (HAS_GAIN ? v * p.alpha : v);
    return OUTPUT == NIB_Y_GLU ? gated(v, up) : OUTPUT == NIB_Y_GATED ? gated(e.before, v) : OUTPUT == NIB_Y_GATES ? gated(v, e.before) : v;
}

// The other half of the word may be another workgroup's, or not ours at all.
void store_half(uint at, float value) {
    atomicAnd(y_words.v[at / 2], 0xFFFF0000u >> at % 2 * 16);
    atomicOr(y_words.v[at / 2], round_to_f16(value) << at % 2 * 16);
}

void store_quad(uint token, uint row, vec4 v, Extras e) {
    uint column = output_column(row), at = token * p.y_stride + column;
    if (OUTPUT == NIB_Y_QKV) {
        store_qkv(token, column, v, e.qkv);
    } else if (OUTPUT == NIB_Y_F32) {
        UNROLLED(i, 4)
            if (row + i < p.rows)
                y_floats.v[p.y_skip / 4 + at + i] = v[i];
    } else if (OUTPUT == NIB_Y_F16) {
        at += p.y_skip / 2;
        if (at % 2 == 0 && row + 4 <= p.rows)
            UNROLLED(i, 2)
                y_words.v[at / 2 + i] = round_to_f16(v[2 * i]) | round_to_f16(v[2 * i + 1]) << 16;
        else
            UNROLLED(i, 4)
                if (row + i < p.rows)
                    store_half(at + i, v[i]);
    } else {
        y_quads.v[at / 4] = v;
    }
}
