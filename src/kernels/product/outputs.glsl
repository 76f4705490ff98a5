// What becomes of a product's sums. A thread finishes four neighbouring outputs of one token.
#include "kernels/product/step.glsl"

const uint Y_F32 = 0, Y_F16 = 1; // y = alpha * sum, with rows of any length
const uint Y_ADD = 2;            // y += sum
const uint Y_GLU = 3;            // y = gating(gate) * up, from a weight whose rows alternate in runs of 4
const uint Y_GATED = 4;          // y = gating(y) * sum, for a gate and an up that could not be joined
const uint Y_QKV = 5;            // rope; queries to y, keys and values to the cache
layout(constant_id = 8) const uint OUTPUT = Y_F32;
layout(constant_id = 9) const bool HAS_BIAS = false;
layout(constant_id = 10) const uint HEAD_SIZE = 8;
layout(constant_id = 13) const bool IS_GELU = false;

const uint ROWS_PER_QUAD = OUTPUT == Y_GLU ? 8 : 4;

BUFFER(2, writeonly, vec4, y_quads);
BUFFER(2, writeonly, float, y_floats);
BUFFER(2, , uint, y_words);
BUFFER(3, readonly, vec4, y_before);
BUFFER(3, readonly, Row, step_rows);
BUFFER(4, writeonly, uvec2, cache);
BUFFER(5, readonly, vec4, bias);
BUFFER(6, readonly, uvec2, rope); // for each pair of a head, its turns a position, in units of 2^-32

// What finishing reads, which can be fetched long before the sums are ready.
struct Extras {
    vec4 bias, up_bias, before;
    uvec2 turns;
    uint position, page;
};

// `row` counts from this dispatch's first.
uint output_column(uint row) {
    return (p.first_row + row) / (ROWS_PER_QUAD / 4);
}

Extras load_extras(uint token, uint row) {
    Extras e = Extras(vec4(0), vec4(0), vec4(0), uvec2(0), 0, 0);
    uint column = output_column(row);
    if (HAS_BIAS)
        e.bias = bias.v[(p.first_row + row) / 4];
    if (HAS_BIAS && OUTPUT == Y_GLU)
        e.up_bias = bias.v[(p.first_row + row) / 4 + 1];
    if (OUTPUT == Y_ADD || OUTPUT == Y_GATED)
        e.before = y_before.v[(token * p.y_stride + column) / 4];
    if (OUTPUT == Y_QKV) {
        e.turns = rope.v[column % HEAD_SIZE / 4];
        e.position = step_rows.v[token].position;
        e.page = step_rows.v[token].page;
    }
    return e;
}

// SiLU, or GELU in its tanh form, which is the same with another argument to the sigmoid.
vec4 gating(vec4 v) {
    vec4 argument = IS_GELU ? v * (1.5957691216 + 0.0713548163 * v * v) : v;
    return v / (1 + exp(min(-argument, 80)));
}

// The sums with their bias and activation.
vec4 activate(vec4 sum, vec4 up, Extras e) {
    vec4 v = OUTPUT <= Y_F16 ? sum * p.alpha : sum;
    if (HAS_BIAS) {
        v += e.bias;
        up += e.up_bias;
    }
    return OUTPUT == Y_ADD ? e.before + v : OUTPUT == Y_GLU ? gating(v) * up : OUTPUT == Y_GATED ? gating(e.before) * v : v;
}

// The other half of the word may be another workgroup's, or not ours at all.
void store_half(uint at, float value) {
    atomicAnd(y_words.v[at / 2], 0xFFFF0000u >> at % 2 * 16);
    atomicOr(y_words.v[at / 2], round_to_f16(value) << at % 2 * 16);
}

void store_qkv(uint token, uint column, vec4 v, Extras e) {
    uint kv_width = p.kv_heads * HEAD_SIZE;
    if (column < p.y_stride + kv_width) {
        // Whole turns overflow away, so the angle is as exact at position 100,000 as at 1.
        vec2 angle = vec2(ivec2(e.turns * e.position)) * (6.283185307179586 / 4294967296.0);
        v = v * cos(angle).xxyy + vec4(-v.y, v.x, -v.w, v.z) * sin(angle).xxyy;
    }
    if (column < p.y_stride) {
        y_quads.v[(token * p.y_stride + column) / 4] = v;
        return;
    }
    uint head = (column - p.y_stride) / HEAD_SIZE, is_value = head >= p.kv_heads ? 1 : 0;
    uint at = cache_at(e.page, p.kv_heads, head - is_value * p.kv_heads, is_value, e.position);
    cache.v[(at * HEAD_SIZE + column % HEAD_SIZE) / 4] = pack_f16(clamp(v, -65504, 65504));
}

void store_quad(uint token, uint row, vec4 v, Extras e) {
    uint column = output_column(row), at = token * p.y_stride + column;
    if (OUTPUT == Y_QKV) {
        store_qkv(token, column, v, e);
    } else if (OUTPUT == Y_F32) {
        UNROLLED(i, 4)
            if (row + i < p.rows)
                y_floats.v[p.y_skip / 4 + at + i] = v[i];
    } else if (OUTPUT == Y_F16) {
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
