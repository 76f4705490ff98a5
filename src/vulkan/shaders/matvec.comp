// matvec: a weight times the activations of a few tokens.
// Layout  layouts.glsl for the weight, inputs.glsl and outputs.glsl for the rest.
// Work    A workgroup owns TILE rows for TOKENS tokens. A team of LANES threads takes ROWS rows at a time, PASSES times;
//         lane i takes blocks i, i + LANES, ..., and loads UNROLL of them before it uses any. A tile of 32 outputs is
//         a block of the next product's feed, so the workgroup can write that too.
// Sync    Shuffles inside a subgroup, then one barrier, after which the first threads finish four outputs each.
// Bound   Memory: each weight is read once.
#version 460
#include "common.glsl"
#include "product.glsl"

layout(constant_id = 9) const uint EMIT = FEED_NONE;
layout(constant_id = 10) const bool EMITS_NORM = false; // the feed is for a product behind a norm
layout(constant_id = 11) const bool OWES_NORM = false;  // the input has not been divided by its root mean square
layout(constant_id = 12) const uint LANES = 1;
layout(constant_id = 13) const uint ROWS = 1;
layout(constant_id = 14) const uint TOKENS = 1;
layout(constant_id = 15) const uint UNROLL = 1;
layout(constant_id = 16) const uint PASSES = 1;
layout(constant_id = 17) const bool EVEN = false; // UNROLL * LANES divides the blocks of a row

const uint TEAMS = THREADS / LANES, TILE = TEAMS * ROWS * PASSES, QUADS = TILE / ROWS_PER_QUAD, SUMS = ROWS * TOKENS;
const uint WIDTH = LANES < SUBGROUP ? LANES : SUBGROUP, PARTS = LANES / WIDTH;
const uint LONGEST_RUN = EMIT == FEED_NONE ? 1 : 8;
#include "reduce.glsl"
#include "emit.glsl"

BUFFER(6, readonly, vec4, norm_weights);

shared float tile_sums[PARTS * TOKENS * TILE];
shared float tile_squares[PARTS * TOKENS];

float sums[SUMS], squares[TOKENS];
Block loaded[UNROLL * ROWS];
uint first_token;

uint token_at(uint t) {
    return min(first_token + t, p.tokens - 1);
}

#ifdef INTEGER_DOT
void add_bytes(uint u, uint block) {
    UNROLLED(t, TOKENS) {
        uvec4 x_first = input_bytes(token_at(t), block, 0), x_second = input_bytes(token_at(t), block, 1);
        vec2 x_scales = input_scales(token_at(t), block, x_first, x_second);
        UNROLLED(r, ROWS) {
            Block b = loaded[u * ROWS + r];
            uvec4 first = uvec4(block_bytes(b, 0), block_bytes(b, 1)), second = uvec4(block_bytes(b, 2), block_bytes(b, 3));
            sums[t * ROWS + r] = block_product(first, second, block_scales(b), x_first, x_second, x_scales, sums[t * ROWS + r]);
        }
    }
}
#endif

void add_floats(uint u, uint block) {
    UNROLLED(t, TOKENS) {
        vec2 parts[ROWS];
        vec4 x_sum = vec4(0);
        UNROLLED(r, ROWS)
            parts[r] = vec2(0);
        UNROLLED(w, 4) {
            mat2x4 x = input_values(token_at(t), block, w);
            x_sum += x[0] + x[1];
            UNROLLED(r, ROWS) {
                mat2x4 codes = block_values(loaded[u * ROWS + r], w);
                UNROLLED(i, 8)
                    parts[r][w / 2] += codes[i / 4][i % 4] * x[i / 4][i % 4];
            }
        }
        UNROLLED(r, ROWS) {
            vec3 scales = block_scales(loaded[u * ROWS + r]);
            sums[t * ROWS + r] += dot(scales.xy, parts[r]) + (HAS_OFFSET ? scales.z * sum_of(x_sum) : 0);
        }
    }
}

void multiply(uint first_row) {
    uint blocks = div_up(p.cols, 32);
    UNROLLED(i, SUMS)
        sums[i] = 0;
    UNROLLED(t, TOKENS)
        squares[t] = 0;
    [[dont_unroll]] for (uint start = THREAD % LANES; start < blocks; start += UNROLL * LANES) {
        UNROLLED(u, UNROLL)
            UNROLLED(r, ROWS)
                loaded[u * ROWS + r] = load_block(row_at(first_row + r), min(start + u * LANES, blocks - 1));
        UNROLLED(u, UNROLL) {
            uint block = start + u * LANES;
            if (!EVEN && block >= blocks)
                break;
#ifdef INTEGER_DOT
            if (USES_BYTES)
                add_bytes(u, block);
#endif
            if (!USES_BYTES)
                add_floats(u, block);
            if (OWES_NORM)
                UNROLLED(t, TOKENS)
                    squares[t] += input_header(token_at(t), block).z;
        }
    }
}

// At each step a lane hands half of its sums to its partner, so n sums take about n shuffles, not n for each step.
void share_sums(uint tile_row) {
    uint lane = THREAD % WIDTH, part = THREAD % LANES / WIDTH, first = 0;
#ifdef SUBGROUPS
    UNROLLED(s, 7) {
        uint partner = 1u << s, kept = SUMS >> (s + 1);
        bool upper = (lane & partner) != 0;
        if (partner < WIDTH) {
            UNROLLED(i, SUMS / 2)
                if (i < kept)
                    sums[i] = (upper ? sums[i + kept] : sums[i]) + subgroupShuffleXor(upper ? sums[i] : sums[i + kept], partner);
            if (kept == 0)
                sums[0] += subgroupShuffleXor(sums[0], partner);
            first += upper ? kept : 0;
            if (OWES_NORM && tile_row < SUBGROUP / WIDTH * ROWS)
                UNROLLED(t, TOKENS)
                    squares[t] += subgroupShuffleXor(squares[t], partner);
        }
    }
#endif
    if (lane < SUMS)
        UNROLLED(i, max(SUMS / WIDTH, 1))
            tile_sums[(part * TOKENS + (first + i) / ROWS) * TILE + tile_row + (first + i) % ROWS] = sums[i];
    if (OWES_NORM && tile_row == 0 && lane == 0)
        UNROLLED(t, TOKENS)
            tile_squares[part * TOKENS + t] = squares[t];
}

vec4 quad_sums(uint t, uint tile_row) {
    vec4 total = vec4(0);
    float mean_square = 0;
    for (uint part = 0; part < PARTS; part++) {
        UNROLLED(i, 4)
            total[i] += tile_sums[(part * TOKENS + t) * TILE + tile_row + i];
        if (OWES_NORM)
            mean_square += tile_squares[part * TOKENS + t];
    }
    return OWES_NORM ? total * inversesqrt(mean_square / p.cols + p.epsilon) : total;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = div_up(p.tokens, TOKENS), first_row = GROUP / token_tiles * TILE;
    first_token = GROUP % token_tiles * TOKENS;

    uint t = THREAD / QUADS, token = first_token + t, tile_row = THREAD % QUADS * ROWS_PER_QUAD;
    uint row = first_row + tile_row, column = output_column(row);
    bool has_token = t < TOKENS && token < p.tokens, finishes = has_token && row < p.rows;
    Extras extras;
    vec4 norm_weight = vec4(1);
    if (finishes) {
        extras = load_extras(token, row);
        if (EMITS_NORM)
            norm_weight = norm_weights.v[column / 4];
    }

    [[dont_unroll]] for (uint pass = 0; pass < PASSES; pass++) {
        uint team_row = (pass * TEAMS + THREAD / LANES) * ROWS;
        multiply(first_row + team_row);
        share_sums(team_row);
    }
    barrier();
    if (LONGEST_RUN <= SUBGROUP && THREAD - THREAD % SUBGROUP >= QUADS * TOKENS)
        return;

    vec4 value = vec4(0);
    if (finishes) {
        value = activate(quad_sums(t, tile_row), OUTPUT == Y_GLU ? quad_sums(t, tile_row + 4) : vec4(0), extras);
        if (OUTPUT == Y_ADD || EMIT == FEED_NONE)
            store_quad(token, row, value, extras);
    }
    if (EMIT != FEED_NONE)
        emit(has_token && row - row % (8 * ROWS_PER_QUAD) < p.rows, div_up(p.y_stride, 32), token, column, value, norm_weight);
}
