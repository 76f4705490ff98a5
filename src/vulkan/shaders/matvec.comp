// matvec: a weight times the activations of a few tokens.
// Layout  layouts.glsl for the weight, inputs.glsl and outputs.glsl for the rest.
// Work    A workgroup owns TILE rows for TOKENS tokens. A team of LANES threads takes ROWS rows at a time, PASSES times;
//         lane i takes blocks i, i + LANES, ..., UNROLL of them in a round. A tile of 32 outputs is a block of the
//         next product's feed, so the workgroup can write that too.
// Sync    Shuffles inside a subgroup, then one barrier, after which the first threads finish four outputs each.
// Bound   Memory: each weight is read once.
#version 460
#include "common.glsl"
#include "product.glsl"

layout(constant_id = 12) const uint EMIT = FEED_NONE;
layout(constant_id = 13) const bool EMITS_NORM = false; // the feed is for a product behind a norm
layout(constant_id = 14) const bool OWES_NORM = false;  // the input has not been divided by its root mean square
layout(constant_id = 15) const uint LANES = 1;
layout(constant_id = 16) const uint ROWS = 1;
layout(constant_id = 17) const uint TOKENS = 1;
layout(constant_id = 18) const uint UNROLL = 1;
layout(constant_id = 19) const uint PASSES = 1;
layout(constant_id = 20) const bool ALL_TOKENS = false; // there are no more than TOKENS

const bool EVEN = BLOCKS % (UNROLL * LANES) == 0;
const uint TEAMS = THREADS / LANES, TILE = TEAMS * ROWS * PASSES, QUADS = TILE / ROWS_PER_QUAD, SUMS = ROWS * TOKENS;
const uint WIDTH = LANES < SUBGROUP ? LANES : SUBGROUP, PARTS = LANES / WIDTH;
const uint LONGEST_RUN = EMIT == FEED_NONE ? 1 : 8;
#include "reduce.glsl"
#include "emit.glsl"

BUFFER(6, readonly, vec4, norm_weights);

shared float tile_sums[PARTS * TOKENS * TILE];
shared float tile_squares[PARTS * TOKENS];

// Compilers save registers by moving each load down to its use, which leaves one in flight at a time. They cannot do
// that across a loop's edge, so a round's loads end the round before it, and the loop's bound is no constant.
const bool PRELOADS_INPUT = TOKENS * UNROLL <= 4 && USES_BYTES;
Block loaded[UNROLL * ROWS];
ByteBlock loaded_input[UNROLL * TOKENS];

float sums[SUMS], squares[TOKENS];
uint first_token;

uint token_at(uint t) {
    return TOKENS == 1 ? first_token : min(first_token + t, p.tokens - 1);
}

void load_round(uint first_row, uint start) {
    UNROLLED(u, UNROLL) {
        uint block = start + u * LANES + THREAD % LANES;
        block = EVEN ? block : min(block, BLOCKS - 1);
        UNROLLED(r, ROWS)
            loaded[u * ROWS + r] = load_block(row_at(first_row + r), block);
        if (PRELOADS_INPUT)
            UNROLLED(t, TOKENS)
                loaded_input[u * TOKENS + t] = load_byte_block(token_at(t), block);
    }
}

#ifdef INTEGER_DOT
void add_bytes(uint u, uint block) {
    UNROLLED(t, TOKENS) {
        ByteBlock x = PRELOADS_INPUT ? loaded_input[u * TOKENS + t] : load_byte_block(token_at(t), block);
        vec2 x_scales = input_scales(x);
        UNROLLED(r, ROWS) {
            Block b = loaded[u * ROWS + r];
            sums[t * ROWS + r] = block_product(uvec4(block_bytes(b, 0), block_bytes(b, 1)),
                                               uvec4(block_bytes(b, 2), block_bytes(b, 3)), block_scales(b), x.first,
                                               x.second, x_scales, sums[t * ROWS + r]);
        }
        if (OWES_NORM)
            squares[t] += uintBitsToFloat(x.header.z);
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
        if (OWES_NORM)
            squares[t] += uintBitsToFloat(input_header(token_at(t), block).z);
    }
}

// The first round is loaded already. Loads that of the next pass, unless this is the last.
void multiply(uint first_row, bool last_pass) {
    UNROLLED(i, SUMS)
        sums[i] = 0;
    UNROLLED(t, TOKENS)
        squares[t] = 0;
    [[dont_unroll]] for (uint start = 0; start < p.blocks;) {
        UNROLLED(u, UNROLL) {
            uint block = start + u * LANES + THREAD % LANES;
            if (EVEN || block < BLOCKS) {
#ifdef INTEGER_DOT
                if (USES_BYTES)
                    add_bytes(u, block);
#endif
                if (!USES_BYTES)
                    add_floats(u, block);
            }
        }
        start += UNROLL * LANES;
        if (start < p.blocks || !last_pass)
            load_round(start < p.blocks ? first_row : first_row + TEAMS * ROWS, start < p.blocks ? start : 0);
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
        }
    }
#endif
    if (lane < SUMS)
        UNROLLED(i, max(SUMS / WIDTH, 1))
            tile_sums[(part * TOKENS + (first + i) / ROWS) * TILE + tile_row + (first + i) % ROWS] = sums[i];
}

// Every team has them all, after any pass.
void share_squares() {
    UNROLLED(t, TOKENS) {
        float sum = reduce_over(WIDTH, vec4(squares[t]), false).x;
        if (THREAD < LANES && THREAD % WIDTH == 0)
            tile_squares[THREAD / WIDTH * TOKENS + t] = sum;
    }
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
    return OWES_NORM ? total * inversesqrt(mean_square / COLS + p.epsilon) : total;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = ALL_TOKENS ? 1 : div_up(p.tokens, TOKENS), first_row = GROUP / token_tiles * TILE;
    first_token = GROUP % token_tiles * TOKENS;
    if (BLOCKS > 0)
        load_round(first_row + THREAD / LANES * ROWS, 0);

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
        multiply(first_row + team_row, pass + 1 == PASSES);
        share_sums(team_row);
    }
    if (OWES_NORM)
        share_squares();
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
