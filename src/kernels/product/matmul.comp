// matmul: a weight times the activations of many tokens, on devices without cooperative matrices.
// Layout  layouts.glsl for the weight, inputs.glsl and outputs.glsl for the rest.
// Work    A thread owns 8 rows for THREAD_TOKENS tokens. A patch of 32 threads is 8 along the rows by 4 along the tokens,
//         and a workgroup has ROW_PATCHES by TOKEN_PATCHES of those. For each step of STEP_BLOCKS blocks, it decodes its
//         weights and its tokens into shared memory. The next step's are loaded while this one multiplies.
// Sync    Two barriers a step.
// Bound   Arithmetic: packed int8 dot products where both sides are bytes, else f32.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"

const uint ROW_THREADS = 8 * ROW_PATCHES, TOKEN_THREADS = 4 * TOKEN_PATCHES;
const uint TILE_ROWS = 8 * ROW_THREADS, TILE_TOKENS = THREAD_TOKENS * TOKEN_THREADS, SLOTS = TILE_ROWS + TILE_TOKENS;

// [block][plane][slot]: rows in the first slots, then tokens. Bytes take two planes, and their scales a third. Threads
// that store neighbouring blocks meet different banks, thanks to the padding.
const uint BLOCK_QUADS = (USES_BYTES ? 3 : 8) * SLOTS + 8 / STEP_BLOCKS % 8;
shared uvec4 tile[STEP_BLOCKS * BLOCK_QUADS];

// What the workgroup loads for a step, and a thread's share of it. A piece is a block of bytes, or 8 floats.
const uint TILE_BLOCKS = TILE_ROWS * STEP_BLOCKS, DECODES = (TILE_BLOCKS + THREADS - 1) / THREADS;
const uint BLOCK_PIECES = USES_BYTES ? 1 : 4, TILE_PIECES = TILE_TOKENS * STEP_BLOCKS * BLOCK_PIECES;
const uint COPIES = (TILE_PIECES + THREADS - 1) / THREADS;

struct Piece {
    uvec4 first, second, header;
};

vec4 sums[2 * THREAD_TOKENS];
Block coming[DECODES];
Piece coming_input[COPIES];
uint weight_rows[DECODES], input_rows[COPIES]; // where those come from

// Neighbouring threads read neighbouring slots, which are on different banks, and yet a thread's own rows or tokens
// are neighbours. This gives the row or the token in a slot.
uint slot_owner(uint slot, uint threads, uint each) {
    return slot % threads * each + slot / threads;
}

void find_rows(uint first_row) {
    UNROLLED(i, DECODES)
        weight_rows[i] = row_at(first_row + slot_owner(min((i * THREADS + THREAD) / STEP_BLOCKS, TILE_ROWS - 1), ROW_THREADS, 8));
    UNROLLED(i, COPIES) {
        uint slot = (i * THREADS + THREAD) / STEP_BLOCKS % TILE_TOKENS;
        input_rows[i] = input_token(output_token(first_token + slot_owner(slot, TOKEN_THREADS, THREAD_TOKENS)));
    }
}

// Which of its block's pieces a thread's i-th is.
uint own_piece(uint i) {
    return (i * THREADS + THREAD) / (STEP_BLOCKS * TILE_TOKENS) % BLOCK_PIECES;
}

void load_step(uint first_block) {
    uint block = min(first_block + THREAD % STEP_BLOCKS, BLOCKS - 1);
    UNROLLED(i, DECODES)
        coming[i] = load_block(weight_rows[i], block);
    UNROLLED(i, COPIES) {
        if (USES_BYTES) {
            ByteBlock x = load_byte_block(input_rows[i], block, 0);
            coming_input[i] = Piece(x.first, x.second, input_header(input_rows[i], block));
        } else {
            mat2x4 x = input_values(input_rows[i], block, own_piece(i));
            coming_input[i] = Piece(floatBitsToUint(x[0]), floatBitsToUint(x[1]), uvec4(0));
        }
    }
}

void share_weights(Block b, uint at) {
    vec4 scales = block_scales(b);
    if (USES_BYTES) {
        UNROLLED(h, 2)
            tile[at + h * SLOTS] = block_bytes(b, h);
        tile[at + 2 * SLOTS] = floatBitsToUint(scales);
        return;
    }
    UNROLLED(w, 4) {
        mat2x4 codes = block_values(b, w);
        UNROLLED(h, 2)
            tile[at + (2 * w + h) * SLOTS] = floatBitsToUint(codes[h] * scales[w / 2] + scales[2 + w / 2]);
    }
}

void share_piece(Piece x, uint at) {
    tile[at] = x.first;
    tile[at + SLOTS] = x.second;
#ifdef INTEGER_DOT
    if (USES_BYTES)
        tile[at + 2 * SLOTS] = floatBitsToUint(vec4(input_scales(x.header, add_digit_sums(ByteBlock(x.first, x.second), vec2(0))), 0));
#endif
}

void share_step() {
    uint at = THREAD % STEP_BLOCKS * BLOCK_QUADS;
    UNROLLED(i, DECODES)
        if (TILE_BLOCKS % THREADS == 0 || i * THREADS + THREAD < TILE_BLOCKS)
            share_weights(open_block(coming[i]), at + (i * THREADS + THREAD) / STEP_BLOCKS);
    UNROLLED(i, COPIES)
        if (TILE_PIECES % THREADS == 0 || i * THREADS + THREAD < TILE_PIECES)
            share_piece(coming_input[i], at + 2 * own_piece(i) * SLOTS + TILE_ROWS + (i * THREADS + THREAD) / STEP_BLOCKS % TILE_TOKENS);
}

void multiply_block(uint rows_at, uint tokens_at) {
#ifdef INTEGER_DOT
    if (USES_BYTES) {
        ByteBlock x[THREAD_TOKENS];
        vec3 x_scales[THREAD_TOKENS];
        UNROLLED(t, THREAD_TOKENS) {
            uint at = tokens_at + t * TOKEN_THREADS;
            x[t] = ByteBlock(tile[at], tile[at + SLOTS]);
            x_scales[t] = uintBitsToFloat(tile[at + 2 * SLOTS].xyz);
        }
        UNROLLED(r, 8) {
            uint at = rows_at + r * ROW_THREADS;
            uvec4 first = tile[at], second = tile[at + SLOTS];
            vec4 scales = uintBitsToFloat(tile[at + 2 * SLOTS]);
            UNROLLED(t, THREAD_TOKENS) {
                float sum = add_dots(block_dots(first, second, x[t], ivec2(0)), scales, x_scales[t].x, sums[2 * t + r / 4][r % 4]);
                sums[2 * t + r / 4][r % 4] = add_offsets(scales, x_scales[t].yz, sum);
            }
        }
        return;
    }
#endif
    for (uint plane = 0; plane < 8; plane++) {
        vec4 x[THREAD_TOKENS];
        UNROLLED(t, THREAD_TOKENS)
            x[t] = uintBitsToFloat(tile[tokens_at + plane * SLOTS + t * TOKEN_THREADS]);
        UNROLLED(r, 8) {
            vec4 w = uintBitsToFloat(tile[rows_at + plane * SLOTS + r * ROW_THREADS]);
            UNROLLED(t, THREAD_TOKENS)
                sums[2 * t + r / 4][r % 4] = sums[2 * t + r / 4][r % 4] + w.x * x[t].x + w.y * x[t].y + w.z * x[t].z + w.w * x[t].w;
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = div_up(p.tokens, TILE_TOKENS), first_row = GROUP / token_tiles * TILE_ROWS;
    if (!enter_tile(GROUP % token_tiles, TILE_TOKENS))
        return;
    start_weights();
    find_rows(first_row);
    // Four neighbouring threads are a square, so pairs of them read the same slot, which some GPUs serve twice as fast.
    uint row_thread = THREAD / 32 % ROW_PATCHES * 8 + THREAD / 4 % 4 * 2 + THREAD % 2;
    uint token_thread = THREAD / 32 / ROW_PATCHES * 4 + THREAD / 16 % 2 * 2 + THREAD / 2 % 2;
    uint own_token = first_token + token_thread * THREAD_TOKENS;
    UNROLLED(i, 2 * THREAD_TOKENS)
        sums[i] = vec4(0);

    if (BLOCKS > 0)
        load_step(0);
    [[dont_unroll]] for (uint block = 0; block < p.blocks; block += STEP_BLOCKS) {
        share_step();
        load_step(block + STEP_BLOCKS);
        barrier();
        uint blocks = own_token < end_token ? min(p.blocks - block, STEP_BLOCKS) : 0;
        [[dont_unroll]] for (uint b = 0; b < blocks; b++)
            multiply_block(b * BLOCK_QUADS + row_thread, b * BLOCK_QUADS + TILE_ROWS + token_thread);
        barrier();
    }

    UNROLLED(t, THREAD_TOKENS) {
        UNROLLED(h, 8 / ROWS_PER_QUAD) {
            uint row = first_row + 8 * row_thread + 4 * h;
            if (own_token + t < end_token && row < p.rows) {
                uint token = output_token(own_token + t);
                Extras extras = load_extras(token, row);
                store_quad(token, row, activate(sums[2 * t + h], sums[2 * t + 1], extras), extras);
            }
        }
    }
}
