// matmul: a weight times the activations of many tokens.
// Layout  layouts.wgsl for the weight, inputs.wgsl and outputs.wgsl for the rest.
// Work    A thread owns 8 rows for THREAD_TOKENS tokens. A patch of 32 threads is 8 along the rows by 4 along the tokens,
//         and a workgroup has ROW_PATCHES by TOKEN_PATCHES of those. For each step of STEP_BLOCKS blocks, it decodes its
//         weights and its tokens into shared memory. The next step's are loaded while this one multiplies.
// Sync    Two barriers a step.
// Bound   Arithmetic: packed int8 dot products where both sides are bytes, else f32.
#include "gpu/common.wgsl"
#let SPLITS_INPUT = 0
#include "kernels/product/product.wgsl"
#let ROW_THREADS = 8 * ROW_PATCHES, TOKEN_THREADS = 4 * TOKEN_PATCHES
#let TILE_ROWS = 8 * ROW_THREADS, TILE_TOKENS = THREAD_TOKENS * TOKEN_THREADS

// Bytes take two planes, and their scales a third. WebGPU clamps each index that is no constant, so these are nested for
// a thread to need only two. Threads that store neighbouring blocks meet different banks, thanks to the padding.
#let TILE_PLANES = USES_BYTES ? 3 : 8
struct SharedBlock {
    rows: array<array<array<vec4u, ROW_THREADS>, 8>, TILE_PLANES>,
    tokens: array<array<array<vec4u, TOKEN_THREADS>, THREAD_TOKENS>, TILE_PLANES>,
    #if STEP_BLOCKS > 1
    padding: array<vec4u, 8 / STEP_BLOCKS>,
    #end
}
var<workgroup> tile: array<SharedBlock, STEP_BLOCKS>;

// What the workgroup loads for a step, and a thread's share of it. A piece is a block of bytes, or 8 floats.
#let TILE_BLOCKS = TILE_ROWS * STEP_BLOCKS, DECODES = (TILE_BLOCKS + THREADS - 1) / THREADS
#let BLOCK_PIECES = USES_BYTES ? 1 : 4, TILE_PIECES = TILE_TOKENS * STEP_BLOCKS * BLOCK_PIECES
#let COPIES = (TILE_PIECES + THREADS - 1) / THREADS

// Dots that start from the bits of 1.5 * 2^23 end as those of a float that exceeds them by as much, which saves
// converting them. The excess, times the row's scale, takes the place of the first half's scale. This may round by a
// unit of the dots, far less than int8 activations do, but a caller's Q8_1 is not the engine's to round. The GLSL gains
// nothing by it.
#let BIASES_DOTS = INPUT == NIB_ACT_I8 && !HALF_SCALES
const DOT_BIAS = 12582912f;

struct Piece { first: vec4u, second: vec4u, header: vec4f }

var<private> sums: array<mat2x4f, THREAD_TOKENS>;
var<private> coming: array<Block, DECODES>;
var<private> coming_input: array<Piece, COPIES>;
var<private> weight_rows: array<u32, DECODES>; // where those come from
var<private> input_rows: array<u32, COPIES>;

// Neighbouring threads read neighbouring slots, which are on different banks, and yet a thread's own rows or tokens
// are neighbours. This gives the row or the token in a slot.
fn slot_owner(slot: u32, threads: u32, each: u32) -> u32 {
    return slot % threads * each + slot / threads;
}

fn find_rows(first_row: u32) {
    #for i DECODES
        weight_rows[i] = row_start(first_row + slot_owner(min((i * THREADS + thread) / STEP_BLOCKS, TILE_ROWS - 1), ROW_THREADS, 8));
    #end
    #for i COPIES
        let slot = (i * THREADS + thread) / STEP_BLOCKS % TILE_TOKENS;
        input_rows[i] = input_token(output_token(first_token + slot_owner(slot, TOKEN_THREADS, THREAD_TOKENS)));
    #end
}

// Which of its block's pieces a thread's i-th is.
fn own_piece(i: u32) -> u32 {
    return (i * THREADS + thread) / (STEP_BLOCKS * TILE_TOKENS) % BLOCK_PIECES;
}

fn share_row(plane: u32, slot: u32, quad: vec4u) {
    tile[thread % STEP_BLOCKS].rows[plane][slot / ROW_THREADS][slot % ROW_THREADS] = quad;
}

fn share_token(plane: u32, slot: u32, quad: vec4u) {
    tile[thread % STEP_BLOCKS].tokens[plane][slot / TOKEN_THREADS][slot % TOKEN_THREADS] = quad;
}

#if USES_BYTES
fn load_piece(token: u32, block: u32, piece: u32) -> Piece {
    let digits = load_byte_block(token, block, 0);
    return Piece(digits.first, digits.second, input_header(token, block));
}

fn share_weights(b: Block, slot: u32) {
    share_row(0, slot, block_bytes(b, 0));
    share_row(1, slot, block_bytes(b, 1));
    let scales = block_scales(b);
    share_row(2, slot, bitcast<vec4u>(vec4f(select(scales.x, -DOT_BIAS * scales.y, BIASES_DOTS != 0), scales.yzw)));
}

fn multiply_block(b: u32, row_thread: u32, token_thread: u32) {
    var digits: array<ByteBlock, THREAD_TOKENS>;
    var x_scales: array<vec3f, THREAD_TOKENS>;
    #for t THREAD_TOKENS
        digits[t] = ByteBlock(tile[b].tokens[0][t][token_thread], tile[b].tokens[1][t][token_thread]);
        x_scales[t] = bitcast<vec4f>(tile[b].tokens[2][t][token_thread]).xyz;
    #end
    #for r 8
        let codes = ByteBlock(tile[b].rows[0][r][row_thread], tile[b].rows[1][r][row_thread]);
        let scales = bitcast<vec4f>(tile[b].rows[2][r][row_thread]);
        #for t THREAD_TOKENS
            #if BIASES_DOTS
            let dots = block_dots(codes, digits[t], vec2i(bitcast<i32>(DOT_BIAS) + i32(p.zero)));
            let sum = sums[t][r / 4][r % 4] + fma(bitcast<f32>(dots.y), scales.y, scales.x) * (x_scales[t].x * BYTE_UNIT);
            #else
            let sum = add_dots(block_dots(codes, digits[t], vec2i()), scales, x_scales[t].x, sums[t][r / 4][r % 4]);
            #end
            sums[t][r / 4][r % 4] = add_offsets(scales, x_scales[t].yz, sum);
        #end
    #end
}
#else
fn load_piece(token: u32, block: u32, piece: u32) -> Piece {
    let values = input_values(token, block, piece);
    return Piece(bitcast<vec4u>(values[0]), bitcast<vec4u>(values[1]), vec4f());
}

fn share_weights(b: Block, slot: u32) {
    let scales = block_scales(b);
    #for w 4
        let codes = block_values(b, w);
        #for h 2
            share_row(2 * w + h, slot, bitcast<vec4u>(codes[h] * scales[w / 2] + scales[2 + w / 2]));
        #end
    #end
}

fn multiply_block(b: u32, row_thread: u32, token_thread: u32) {
    for (var plane = 0u; plane < 8; plane++) {
        var values: array<vec4f, THREAD_TOKENS>;
        #for t THREAD_TOKENS
            values[t] = bitcast<vec4f>(tile[b].tokens[plane][t][token_thread]);
        #end
        #for r 8
            let w = bitcast<vec4f>(tile[b].rows[plane][r][row_thread]);
            #for t THREAD_TOKENS
                sums[t][r / 4][r % 4] = sums[t][r / 4][r % 4] + w.x * values[t].x + w.y * values[t].y + w.z * values[t].z + w.w * values[t].w;
            #end
        #end
    }
}
#end

fn load_step(first_block: u32) {
    let block = min(first_block + thread % STEP_BLOCKS + 1, BLOCKS) - 1;
    #for i DECODES
        coming[i] = load_block(weight_rows[i], block);
    #end
    #for i COPIES
        coming_input[i] = load_piece(input_rows[i], block, own_piece(i));
    #end
}

fn share_piece(piece: Piece, first_plane: u32, slot: u32) {
    share_token(first_plane, slot, piece.first);
    share_token(first_plane + 1, slot, piece.second);
    #if USES_BYTES
    let digit_sums = add_digit_sums(ByteBlock(piece.first, piece.second), vec2f());
    share_token(2, slot, bitcast<vec4u>(vec4f(input_scales(piece.header, digit_sums), 0)));
    #end
}

fn share_step() {
    #for i DECODES
        if TILE_BLOCKS % THREADS == 0 || i * THREADS + thread < TILE_BLOCKS {
            share_weights(open_block(coming[i]), (i * THREADS + thread) / STEP_BLOCKS);
        }
    #end
    #for i COPIES
        if TILE_PIECES % THREADS == 0 || i * THREADS + thread < TILE_PIECES {
            share_piece(coming_input[i], 2 * own_piece(i), (i * THREADS + thread) / STEP_BLOCKS % TILE_TOKENS);
        }
    #end
}

fn finish(token: u32, row: u32, sum: vec4f, up: vec4f) {
    if token < end_token && row < p.rows {
        let extras = load_extras(output_token(token), row);
        store_quad(output_token(token), row, activate(sum, up, extras), extras);
    }
}

fn run(group: u32) {
    let token_tiles = div_up(p.tokens, TILE_TOKENS);
    let first_row = group / token_tiles * TILE_ROWS;
    if !enter_tile(group % token_tiles, TILE_TOKENS) {
        return;
    }
    start_weights();
    find_rows(first_row);
    // Four neighbouring threads are a square, so pairs of them read the same slot, which some GPUs serve twice as fast.
    let row_thread = thread / 32 % ROW_PATCHES * 8 + thread / 4 % 4 * 2 + thread % 2;
    let token_thread = thread / 32 / ROW_PATCHES * 4 + thread / 16 % 2 * 2 + thread / 2 % 2;
    let own_token = first_token + token_thread * THREAD_TOKENS;
    #if BLOCKS > 0
    load_step(0);
    #end
    for (var block = 0u; block < p.blocks; block += STEP_BLOCKS) {
        share_step();
        load_step(block + STEP_BLOCKS);
        workgroupBarrier();
        let blocks = select(0, min(p.blocks - block, STEP_BLOCKS), own_token < end_token);
        for (var b = 0u; b < blocks; b++) {
            multiply_block(b, row_thread, token_thread);
        }
        workgroupBarrier();
    }
    #for t THREAD_TOKENS
        #for h 8 / ROWS_PER_QUAD
            finish(own_token + t, first_row + 8 * row_thread + 4 * h, sums[t][h], sums[t][1]);
        #end
    #end
}
