// route: chooses each row's experts from the router's logits, and works out their weights.
// Layout  The logits are f32 [row][logit_stride]; routes.glsl for the choices, which have the best expert first.
// Work    A workgroup takes a row. A thread finds an expert's rank by counting those that beat it, and of two that tie
//         the earlier does. Scores are compared as integers, so that even NaNs get ranks of their own.
// Sync    Two barriers.
// Bound   Latency.
#include "gpu/common.wgsl"

#read BINDING_LOGITS logits: array<f32>
#write BINDING_CHOICES choices: array<vec2u>
#let QUADS = (EXPERTS + 3) / 4

var<workgroup> keys: array<u32, 4 * QUADS>;
var<workgroup> scores: array<f32, EXPERTS>; // the logits, or their sigmoids
var<workgroup> chosen: array<u32, USED>;

// In the order of the floats, and below 2^32 - 1.
fn key_of(score: f32) -> u32 {
    let bits = bitcast<u32>(score);
    return min(bits ^ (bitcast<u32>(bitcast<i32>(bits) >> 31) | 0x80000000), 0xFFFFFFFE);
}

fn weight_of(expert: u32) -> f32 {
    return select(exp(scores[expert] - scores[chosen[0]]), scores[expert], IS_SIGMOID != 0);
}

fn score_expert(row: u32, expert: u32) -> u32 {
    var score = logits[row * p.logit_stride + expert] * p.logit_gain;
    #if IS_SIGMOID
    score = sigmoid(vec4f(score)).x;
    #end
    scores[expert] = score;
    #if HAS_CHOICE_BIAS
    #read BINDING_CHOICE_BIAS choice_bias: array<f32>
    score += choice_bias[expert];
    #end
    return key_of(score);
}

fn run(group: u32) {
    for (var expert = thread; expert < 4 * QUADS; expert += THREADS) {
        keys[expert] = 0;
        if expert < EXPERTS {
            keys[expert] = score_expert(group, expert);
        }
    }
    workgroupBarrier();
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        let key = keys[expert];
        var rank = 0u;
        for (var quad = 0u; quad < QUADS; quad++) {
            #for i 4
                rank += u32(keys[4 * quad + i] >= key + u32(4 * quad + i >= expert));
            #end
        }
        if rank < USED {
            chosen[rank] = expert;
        }
    }
    workgroupBarrier();
    if thread >= USED {
        return;
    }
    #if NORMALIZES
    var total = select(0.0f, 1e-6, IS_SIGMOID != 0);
        #for i USED
        total += weight_of(chosen[i]);
        #end
    #elif IS_SIGMOID
    let total = 1.0;
    #else
    var total = 0.0;
    for (var i = 0u; i < EXPERTS; i++) {
        total += weight_of(i);
    }
    #end
    let expert = chosen[thread];
    var weight = weight_of(expert) / total * p.weight_gain;
    #if HAS_SCALES
    #read BINDING_SCALES scales: array<f32>
    weight *= scales[expert];
    #end
    choices[group * USED + thread] = vec2u(expert, bitcast<u32>(weight));
}
