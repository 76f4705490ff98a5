// strided: an f16 matrix times an f32 vector, for each channel and batch, with any strides.
// Layout  As nib_matvec_params says. ALIGNED: every row and vector starts on 16 bytes.
// Work    A cluster of LANES threads takes four rows of one channel. Lane i takes runs i, i + LANES, ... of 8 columns,
//         and single columns where there is no alignment or no whole run.
// Sync    One sum over the cluster.
// Bound   Memory: each element of the matrix is read once for each channel that shares it.
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = LANES;
#include "gpu/reduce.glsl"

BUFFER(BINDING_A, readonly, uvec4, a_runs);
BUFFER(BINDING_A, readonly, uint, a);
BUFFER(BINDING_X, readonly, vec4, x_quads);
BUFFER(BINDING_X, readonly, float, x);
BUFFER(BINDING_Y, writeonly, float, y);
BUFFER(BINDING_FIRST_BIAS, readonly, float, first_bias);
BUFFER(BINDING_SECOND_BIAS, readonly, float, second_bias);

vec4 multiply(uvec4 a_at, uint x_at) {
    uint lane = THREAD % LANES, runs = ALIGNED ? p.cols / 8 : 0;
    vec4 sums = vec4(0);
    for (uint run = lane; run < runs; run += LANES) {
        vec4 low = x_quads.v[x_at / 4 + 2 * run], high = x_quads.v[x_at / 4 + 2 * run + 1];
        UNROLLED(r, 4) {
            uvec4 halves = a_runs.v[a_at[r] / 8 + run];
            sums[r] += dot(unpack_f16(halves.xy), low) + dot(unpack_f16(halves.zw), high);
        }
    }
    for (uint k = 8 * runs + lane; k < p.cols; k += LANES) {
        uvec4 at = a_at + k;
        UNROLLED(r, 4)
            sums[r] += unpack_f16_pair(a.v[at[r] / 2] >> at[r] % 2 * 16).x * x.v[x_at + k];
    }
    return sums;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint cluster = GROUP * (THREADS / LANES) + THREAD / LANES, clusters_a_channel = div_up(p.rows, 4);
    uint row = cluster % clusters_a_channel * 4, channel = cluster / clusters_a_channel % p.channels;
    uint batch = cluster / clusters_a_channel / p.channels;
    vec4 sums = vec4(0);
    if (batch < p.batch)
        sums = multiply(p.a_offset + batch * p.a_batch_stride + channel / p.broadcast * p.a_channel_stride +
                            min(row + uvec4(0, 1, 2, 3), p.rows - 1) * p.a_row_stride,
                        p.x_offset + batch * p.x_batch_stride + channel * p.x_channel_stride);
    sums = reduce_over(LANES, sums, false);
    if (batch >= p.batch || THREAD % LANES != 0)
        return;
    UNROLLED(r, 4) {
        uint at = p.y_offset + batch * p.y_batch_stride + channel * p.rows + row + r;
        if (row + r < p.rows)
            y.v[at] = sums[r] + (p.has_first_bias != 0 ? first_bias.v[at] : 0) + (p.has_second_bias != 0 ? second_bias.v[at] : 0);
    }
}
