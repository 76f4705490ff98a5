// fragment_probe: multiplies two known matrices as fragments.glsl would, and writes 1 if every sum is where it expects.
// Layout  One word out.
// Work    One subgroup of 32.
// Sync    A vote.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/fragments.glsl"

BUFFER(BINDING_VERDICT, writeonly, uint, verdict);

// Small integers, so that the sums are exact.
vec4 terms(uint line, uint first, uint salt) {
    uvec4 k = first + uvec4(0, 1, 2, 3);
    return vec4((line * line * 7 + k * k * salt + line * k * 3 + line) % 31) - 15;
}

void main() {
    uint first = 4 * LANE_T;
    Sums sums = coopMatMulAdd(matrix_a(pack_f16(terms(LANE_G, first, 5)), pack_f16(terms(LANE_G + 8, first, 5))),
                              matrix_b(pack_f16(terms(LANE_G, first, 11)), pack_f16(terms(LANE_G + 8, first, 11))), Sums(0));
    bool right = sums.length() == 8;
    UNROLLED(i, 8) {
        float expected = 0;
        UNROLLED(k, 4)
            expected += dot(terms(LANE_G + i / 4 * 8, 4 * k, 5), terms(sum_column(i % 4), 4 * k, 11));
        right = right && sums[i] == expected;
    }
    right = subgroupAll(right);
    if (THREAD == 0)
        verdict.v[0] = uint(right);
}
