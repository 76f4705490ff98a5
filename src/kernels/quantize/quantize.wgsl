// quantize: f32 to ggml's Q8_1.
// Layout  Plain: 9 words a block, (f16 scale, f16 sum) and then 32 int8. X4: four such headers, then their codes.
// Work    Eight threads take a block, four values each. A thread loads for four blocks at once.
// Sync    A maximum and a sum over the eight.
// Bound   Memory: 4 bytes in and 1.125 out for each value.
#include "gpu/common.wgsl"
#let LONGEST_RUN = 8
#include "gpu/reduce.wgsl"

#write BINDING_Y y: array<u32>

#if WHOLE_QUADS >> BINDING_X & 1
#read BINDING_X x: array<vec4f>
fn load_quad(quad: u32) -> vec4f {
    return select(vec4f(), x[min(quad, p.count / 4 - 1)], 4 * quad < p.count);
}
#else
#read BINDING_X x: array<f32>
fn load_quad(quad: u32) -> vec4f {
    let at = min(4 * quad + vec4u(0, 1, 2, 3), vec4u(p.count - 1));
    return select(vec4f(), vec4f(x[at.x], x[at.y], x[at.z], x[at.w]), 4 * quad + vec4u(0, 1, 2, 3) == at);
}
#end

// Keeps a compiler from rearranging the arithmetic on either side.
fn opaque(v: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(v) ^ vec4u(p.zero));
}

// A GPU's division may be off by more than 2 units in the last place. The remainder is exact, and mends that.
fn over_127(v: vec4f) -> vec4f {
    let guess = opaque(v * (1.0 / 127));
    let remainder = opaque(opaque(v * (1.0 / 128) - guess) * 128 + guess);
    return select(opaque(guess + remainder * (1.0 / 127)), v, bitcast<vec4u>(v) == vec4u(0x7F800000));
}

fn run(group: u32) {
    let first = group * 4 * THREADS + thread;
    var values: array<vec4f, 4>;
    var largest: vec4f;
    #for u 4
        values[u] = load_quad(first + u * THREADS);
        largest[u] = max_of(abs(values[u]));
    #end
    let scales = over_127(reduce_over(8, largest, true));
    var code_sums: vec4f;
    let lane = thread % 8;
    #for u 4
        let scaled = values[u] * select(0, 1 / scales[u], scales[u] > 1.2e-38);
        let rounded = clamp(sign(scaled) * floor(abs(scaled) + 0.5), vec4f(-127), vec4f(127));
        let block = (first + u * THREADS) / 8;
        code_sums[u] = sum_of(rounded);
        if block < p.blocks {
            y[select(9 * block + 1, block / 4 * 36 + 4 + block % 4 * 8, X4 != 0) + lane] = pack_i8(vec4i(rounded));
        }
    #end
    let sums = reduce_over(8, code_sums, false) * scales;
    // Four of the eight write a header each.
    let block = (first + lane * THREADS) / 8;
    if lane < 4 && block < p.blocks {
        y[select(9 * block, block / 4 * 36 + block % 4, X4 != 0)] = round_to_f16(scales[lane]) | (round_to_f16(sums[lane]) << 16);
    }
}
