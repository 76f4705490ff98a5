// quantize: f32 to ggml's Q8_1.
// Layout  Plain: 9 words a block, (f16 scale, f16 sum) and then 32 int8. X4: four such headers, then their codes.
// Work    Eight threads take a block, four values each. A thread loads for four blocks at once.
// Sync    A maximum and a sum over the eight.
// Bound   Memory: 4 bytes in and 1.125 out for each value.
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = 8;
#include "gpu/reduce.glsl"

BUFFER(BINDING_X, readonly, vec4, x_quads);
BUFFER(BINDING_X, readonly, float, x);
BUFFER(BINDING_Y, writeonly, uint, y);

vec4 load_quad(uint quad) {
    if (4 * quad + 4 <= p.count)
        return x_quads.v[quad];
    vec4 v = vec4(0);
    UNROLLED(i, 3)
        if (4 * quad + i < p.count)
            v[i] = x.v[4 * quad + i];
    return v;
}

// A GPU's division may be off by more than 2 units in the last place. The remainder is exact, and mends that.
vec4 over_127(vec4 v) {
    vec4 guess = OPAQUE(v * (1.0 / 127)), remainder = OPAQUE(OPAQUE(v * (1.0 / 128) - guess) * 128 + guess);
    return mix(OPAQUE(guess + remainder * (1.0 / 127)), v, isinf(v));
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint first = GROUP * 4 * THREADS + THREAD;
    vec4 values[4], largest, code_sums;
    uvec4 codes;
    UNROLLED(u, 4) {
        values[u] = load_quad(first + u * THREADS);
        largest[u] = max_of(abs(values[u]));
    }
    vec4 scales = over_127(reduce_over(8, largest, true));
    UNROLLED(u, 4) {
        vec4 scaled = values[u] * (scales[u] > 1.2e-38 ? 1 / scales[u] : 0);
        vec4 rounded = clamp(sign(scaled) * floor(abs(scaled) + 0.5), -127, 127);
        codes[u] = pack_i8(ivec4(rounded));
        code_sums[u] = sum_of(rounded);
    }
    vec4 sums = reduce_over(8, code_sums, false) * scales;

    uint lane = THREAD % 8;
    UNROLLED(u, 4) {
        uint block = (first + u * THREADS) / 8;
        if (block < p.blocks)
            y.v[(X4 ? block / 4 * 36 + 4 + block % 4 * 8 : 9 * block + 1) + lane] = codes[u];
    }
    // Four of the eight write a header each.
    uint block = (first + lane * THREADS) / 8;
    if (lane < 4 && block < p.blocks)
        y.v[X4 ? block / 4 * 36 + block % 4 : 9 * block] = round_to_f16(scales[lane]) | round_to_f16(sums[lane]) << 16;
}
