// route: chooses each row's experts from the router's logits, and works out their weights.
// Layout  The logits are f32 [row][logit_stride]; routes.glsl for the choices, which have the best expert first.
// Work    A workgroup takes a row. A thread finds an expert's rank by counting those that beat it, and of two that tie
//         the earlier does. Scores are compared as integers, so that even NaNs get ranks of their own.
// Sync    Two barriers.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_LOGITS, readonly, float, logits);
BUFFER(BINDING_CHOICE_BIAS, readonly, float, choice_bias);
BUFFER(BINDING_SCALES, readonly, float, scales);
BUFFER(BINDING_CHOICES, writeonly, uvec2, choices);

const uint QUADS = (EXPERTS + 3) / 4;

shared uint keys[4 * QUADS];
shared float scores[EXPERTS]; // the logits, or their sigmoids
shared uint chosen[USED];

// In the order of the floats, and below 2^32 - 1.
uint key_of(float score) {
    uint bits = floatBitsToUint(score);
    return min(bits ^ (uint(int(bits) >> 31) | 0x80000000u), 0xFFFFFFFEu);
}

float weight_of(uint expert) {
    return IS_SIGMOID ? scores[expert] : exp(scores[expert] - scores[chosen[0]]);
}

void main() {
    if (GROUP >= p.groups)
        return;
    for (uint expert = THREAD; expert < 4 * QUADS; expert += THREADS) {
        uint own = min(expert, EXPERTS - 1);
        float score = logits.v[GROUP * p.logit_stride + own] * p.logit_gain;
        score = IS_SIGMOID ? sigmoid(vec4(score)).x : score;
        if (expert < EXPERTS)
            scores[expert] = score;
        keys[expert] = expert < EXPERTS ? key_of(HAS_CHOICE_BIAS ? score + choice_bias.v[own] : score) : 0;
    }
    barrier();
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS) {
        uint key = keys[expert], rank = 0;
        for (uint quad = 0; quad < QUADS; quad++)
            UNROLLED(i, 4)
                rank += keys[4 * quad + i] >= key + (4 * quad + i < expert ? 0 : 1) ? 1 : 0;
        if (rank < USED)
            chosen[rank] = expert;
    }
    barrier();
    if (THREAD >= USED)
        return;
    float total = !IS_SIGMOID ? 0 : NORMALIZES ? 1e-6 : 1;
    for (uint i = 0; i < (NORMALIZES ? USED : IS_SIGMOID ? 0 : EXPERTS); i++)
        total += weight_of(NORMALIZES ? chosen[i] : i);
    uint expert = chosen[THREAD];
    float weight = weight_of(expert) / total * p.weight_gain * (HAS_SCALES ? scales.v[expert] : 1);
    choices.v[GROUP * USED + THREAD] = uvec2(expert, floatBitsToUint(weight));
}
