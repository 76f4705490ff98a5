// strided: an f16 matrix times an f32 vector, for each channel and batch, with any strides.
// Layout  As nib_matvec_params says. ALIGNED: every row and vector starts on 16 bytes.
// Work    A cluster of LANES threads takes four rows of one channel. Lane i takes runs i, i + LANES, ... of 8 columns,
//         and single columns where there is no alignment or no whole run.
// Sync    One sum over the cluster.
// Bound   Memory: each element of the matrix is read once for each channel that shares it.
#include "gpu/common.wgsl"
#let LONGEST_RUN = LANES, BY_RUNS = ALIGNED && WHOLE_QUADS >> BINDING_A & WHOLE_QUADS >> BINDING_X & 1
#include "gpu/reduce.wgsl"

#write BINDING_Y y: array<f32>
#read BINDING_FIRST_BIAS first_bias: array<f32>
#read BINDING_SECOND_BIAS second_bias: array<f32>
#if BY_RUNS
#read BINDING_A a: array<vec4u>
#read BINDING_X x: array<vec4f>
#else
#read BINDING_A a: array<u32>
#read BINDING_X x: array<f32>
#end

fn multiply(a_at: vec4u, x_at: u32) -> vec4f {
    var sums = vec4f();
    var k = thread % LANES;
    #if BY_RUNS
    for (var index = k; index < p.cols / 8; index += LANES) {
        let low = x[x_at / 4 + 2 * index];
        let high = x[x_at / 4 + 2 * index + 1];
        #for r 4
            let halves = a[a_at[r] / 8 + index];
            sums[r] += dot(unpack_f16(halves.xy), low) + dot(unpack_f16(halves.zw), high);
        #end
    }
    k += p.cols / 8 * 8;
    #end
    for (; k < p.cols; k += LANES) {
        #for r 4
            let at = a_at[r] + k;
            #if BY_RUNS
            sums[r] += unpack_f16_pair(a[at / 8][at / 2 % 4] >> (at % 2 * 16)).x * x[(x_at + k) / 4][k % 4];
            #else
            sums[r] += unpack_f16_pair(a[at / 2] >> (at % 2 * 16)).x * x[x_at + k];
            #end
        #end
    }
    return sums;
}

fn run(group: u32) {
    let cluster = group * (THREADS / LANES) + thread / LANES;
    let clusters_a_channel = div_up(p.rows, 4);
    let row = cluster % clusters_a_channel * 4;
    let channel = cluster / clusters_a_channel % p.channels;
    let batch = cluster / clusters_a_channel / p.channels;
    var sums = vec4f();
    if batch < p.batch {
        sums = multiply(p.a_offset + batch * p.a_batch_stride + channel / p.broadcast * p.a_channel_stride +
                            min(row + vec4u(0, 1, 2, 3), vec4u(p.rows - 1)) * p.a_row_stride,
                        p.x_offset + batch * p.x_batch_stride + channel * p.x_channel_stride);
    }
    sums = reduce_over(LANES, sums, false);
    if batch >= p.batch || thread % LANES != 0 {
        return;
    }
    #for r 4
        let at = p.y_offset + batch * p.y_batch_stride + channel * p.rows + row + r;
        if row + r < p.rows {
            y[at] = sums[r] + select(0, first_bias[at], p.has_first_bias != 0) + select(0, second_bias[at], p.has_second_bias != 0);
        }
    #end
}
