// matmul_fragments: a weight times an f16 feed, with the weights decoded straight into the tensor cores' registers.
// Layout  layouts.glsl for the weight, feed.glsl for the input, outputs.glsl for the result.
// Work    A subgroup owns 16 * ROW_TILES rows for 16 * TOKEN_TILES tokens. In a step of 64 columns, lane (g, t) takes
//         half block t of 2 * ROW_TILES neighbouring rows, which are also the sums that it ends up with. ROW_TEAMS
//         subgroups share the tokens through shared memory. Where rows are too few to fill the device, COLUMN_TEAMS
//         such teams take turns at the steps and add their sums at the end.
// Sync    One barrier a step: the next step is loaded while this one is multiplied.
// Bound   Arithmetic for many tokens, memory for few.
#version 460
#include "common.glsl"
#include "product.glsl"
#include "halves.glsl"
#include "fragments.glsl"

layout(constant_id = 9) const uint ROW_TILES = 2;
layout(constant_id = 10) const uint TOKEN_TILES = 1;
layout(constant_id = 11) const uint ROW_TEAMS = 1;
layout(constant_id = 12) const uint COLUMN_TEAMS = 1;

const uint LANE_ROWS = 2 * ROW_TILES, TOKENS = 16 * TOKEN_TILES, TEAM_THREADS = 32 * ROW_TEAMS;
const uint STEP_QUADS = 8 * TOKENS, COPIES = STEP_QUADS / TEAM_THREADS;
const uint FEED_QUADS = 2 * COLUMN_TEAMS * STEP_QUADS, SUM_QUADS = COLUMN_TEAMS > 1 ? THREADS * LANE_ROWS : 0;

// Two steps of the feed for each team; at the end, one token tile of every thread's sums.
shared uvec4 buffered[FEED_QUADS > SUM_QUADS ? FEED_QUADS : SUM_QUADS];

Sums sums[TOKEN_TILES * ROW_TILES];
HalfBlock coming[LANE_ROWS];
uvec4 coming_feed[COPIES];
uint first_row, first_token, steps, team, member;

void load_step(uint step) {
    UNROLLED(i, COPIES) {
        uint token = min(first_token + (i * TEAM_THREADS + member) / 8, p.tokens - 1);
        coming_feed[i] = x_quads.v[half_feed_at(steps, token, min(step, steps - 1)) + member % 8];
    }
    UNROLLED(r, LANE_ROWS)
        coming[r] = load_half_block(row_at(first_row + r), 2 * step + LANE_T / 2, LANE_T % 2);
}

// Odd tokens swap neighbouring quads, so that the eight lanes that load together meet eight different banks.
void share_step(uint at) {
    UNROLLED(i, COPIES)
        buffered[at + i * TEAM_THREADS + (member ^ member / 8 % 2)] = coming_feed[i];
}

void multiply_steps() {
    uint at = team * 2 * STEP_QUADS;
    load_step(team);
    [[dont_unroll]] for (uint start = 0; start < steps; start += COLUMN_TEAMS, at ^= STEP_QUADS) {
        HalfBlock weights[LANE_ROWS];
        f16vec2 scales[LANE_ROWS];
        UNROLLED(r, LANE_ROWS) {
            weights[r] = coming[r];
            scales[r] = half_block_scales(coming[r]);
        }
        share_step(at);
        load_step(start + team + COLUMN_TEAMS);
        barrier();
        if (COLUMN_TEAMS > 1 && start + team >= steps)
            continue;
        UNROLLED(w, 2) {
            MatrixA a[2 * ROW_TILES];
            UNROLLED(i, 2 * ROW_TILES)
                a[i] = matrix_a(half_block_quad(weights[i / 2 * 2], scales[i / 2 * 2], 2 * w + i % 2),
                                half_block_quad(weights[i / 2 * 2 + 1], scales[i / 2 * 2 + 1], 2 * w + i % 2));
            UNROLLED(t, TOKEN_TILES) {
                uint quad = at + (16 * t + LANE_G) * 8 + ((2 * LANE_T + w) ^ LANE_G % 2);
                uvec4 first = buffered[quad], second = buffered[quad + 64];
                UNROLLED(h, 2) {
                    MatrixB b = h == 0 ? matrix_b(first.xy, second.xy) : matrix_b(first.zw, second.zw);
                    UNROLLED(r, ROW_TILES)
                        sums[t * ROW_TILES + r] = coopMatMulAdd(a[2 * r + h], b, sums[t * ROW_TILES + r]);
                }
            }
        }
    }
}

// Four of the lane's rows, for its c-th token of tile t.
vec4 own_quad(uint t, uint c, uint q) {
    vec4 v;
    UNROLLED(i, 4)
        v[i] = sums[t * ROW_TILES + 2 * q + i / 2][sum_index(i % 2, c)];
    return v;
}

vec4 total_quad(uint t, uint c, uint q) {
    if (COLUMN_TEAMS == 1)
        return own_quad(t, c, q);
    vec4 total = vec4(0);
    UNROLLED(other, COLUMN_TEAMS)
        total += uintBitsToFloat(buffered[(4 * q + c) * THREADS + other * TEAM_THREADS + member]);
    return total;
}

// The teams share out a lane's four tokens.
void finish_tile(uint t) {
    const uint QUADS = LANE_ROWS / 4, OWN = COLUMN_TEAMS < 4 ? 4 / COLUMN_TEAMS : 1;
    Extras extras[OWN * QUADS];
    float divisors[OWN];
    UNROLLED(i, OWN * QUADS) {
        uint token = min(first_token + 16 * t + sum_column(i / QUADS * COLUMN_TEAMS + team), p.tokens - 1);
        extras[i] = load_extras(token, min(first_row + i % QUADS * 4, p.rows - 1) / ROWS_PER_QUAD * ROWS_PER_QUAD);
        divisors[i / QUADS] = feed_divisor(token);
    }
    if (COLUMN_TEAMS > 1) {
        barrier();
        UNROLLED(i, LANE_ROWS)
            buffered[i * THREADS + THREAD] = floatBitsToUint(own_quad(t, i % 4, i / 4));
        barrier();
    }
    UNROLLED(i, OWN * QUADS) {
        uint c = i / QUADS * COLUMN_TEAMS + team, q = i % QUADS;
        uint token = first_token + 16 * t + sum_column(c), row = first_row + 4 * q;
        vec4 sum = total_quad(t, c % 4, q) * divisors[i / QUADS], up = sum;
        // A gate's four rows are followed by the up's, which with only four rows to a lane are in lane g + 1.
        if (OUTPUT == Y_GLU)
            up = QUADS > 1 ? total_quad(t, c % 4, QUADS - 1) * divisors[i / QUADS] : subgroupShuffleXor(sum, 4);
        if (c < 4 && token < p.tokens && row < p.rows && (QUADS > 1 ? 4 * q : row) % ROWS_PER_QUAD == 0)
            store_quad(token, row, activate(sum, up, extras[i]), extras[i]);
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_groups = div_up(p.tokens, TOKENS);
    steps = div_up(p.cols, 64);
    team = COLUMN_TEAMS > 1 ? THREAD / TEAM_THREADS : 0;
    member = THREAD % TEAM_THREADS;
    first_token = GROUP % token_groups * TOKENS;
    first_row = (GROUP / token_groups * TEAM_THREADS + member) / 4 * LANE_ROWS;
    UNROLLED(i, TOKEN_TILES * ROW_TILES)
        sums[i] = Sums(0);
    multiply_steps();
    UNROLLED(t, TOKEN_TILES)
        finish_tile(t);
}
