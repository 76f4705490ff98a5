// matmul: a weight times the activations of many tokens.
// Layout  layouts.wgsl for the weight, inputs.wgsl and outputs.wgsl for the rest.
// Work    A workgroup of 128 owns 64 rows for 64 tokens, and a thread 8 rows for 4 tokens. For each block of 32
//         columns, half of the threads decode a row each into shared memory, and the other half a token each.
// Sync    Two barriers a block.
// Bound   Arithmetic: packed int8 dot products where both sides are bytes, else f32.
#include "gpu/common.wgsl"
#let SPLITS_INPUT = 0
#include "kernels/product/product.wgsl"
#let TILE = NIB_MATMUL_TILE, TILE_PLANES = USES_BYTES ? 3 : 8

// [plane][slot]: weights in the first TILE slots, then tokens. Bytes take two planes, and their scales a third.
var<workgroup> tile: array<vec4u, TILE_PLANES * 2 * TILE>;
var<private> sums: array<mat2x4f, 4>;

fn slot_at(plane: u32, slot: u32) -> u32 {
    return plane * 2 * TILE + slot;
}

// Neighbouring threads get neighbouring slots, which keeps them on different banks.
fn weight_slot(r: u32) -> u32 {
    return r * 8 + thread % 8;
}

fn token_slot(t: u32) -> u32 {
    return TILE + thread / 8 * 4 + t;
}

#if USES_BYTES
fn stage_bytes(bytes: ByteBlock, scales: vec4f) {
    tile[slot_at(0, thread)] = bytes.first;
    tile[slot_at(1, thread)] = bytes.second;
    tile[slot_at(2, thread)] = bitcast<vec4u>(scales);
}

fn staged_bytes(slot: u32) -> ByteBlock {
    return ByteBlock(tile[slot_at(0, slot)], tile[slot_at(1, slot)]);
}

fn stage_weights(b: Block) {
    stage_bytes(ByteBlock(block_bytes(b, 0), block_bytes(b, 1)), block_scales(b));
}

fn stage_token(token: u32, block: u32) {
    let digits = load_byte_block(token, block, 0);
    stage_bytes(digits, vec4f(input_scales(input_header(token, block), add_digit_sums(digits, vec2f())), 0));
}

fn multiply() {
    var digits: array<ByteBlock, 4>;
    var x_scales: array<vec3f, 4>;
    #for t 4
        digits[t] = staged_bytes(token_slot(t));
        x_scales[t] = bitcast<vec4f>(tile[slot_at(2, token_slot(t))]).xyz;
    #end
    #for r 8
        let codes = staged_bytes(weight_slot(r));
        let scales = bitcast<vec4f>(tile[slot_at(2, weight_slot(r))]);
        #for t 4
            let sum = add_dots(block_dots(codes, digits[t], vec2i()), scales, x_scales[t].x, sums[t][r / 4][r % 4]);
            sums[t][r / 4][r % 4] = add_offsets(scales, x_scales[t].yz, sum);
        #end
    #end
}
#else
fn stage_weights(b: Block) {
    let scales = block_scales(b);
    #for w 4
        let codes = block_values(b, w);
        #for h 2
            tile[slot_at(2 * w + h, thread)] = bitcast<vec4u>(codes[h] * scales[w / 2] + scales[2 + w / 2]);
        #end
    #end
}

fn stage_token(token: u32, block: u32) {
    #for w 4
        let values = input_values(token, block, w);
        #for h 2
            tile[slot_at(2 * w + h, thread)] = bitcast<vec4u>(values[h]);
        #end
    #end
}

fn multiply() {
    for (var plane = 0u; plane < 8; plane++) {
        var values: array<vec4f, 4>;
        #for t 4
            values[t] = bitcast<vec4f>(tile[slot_at(plane, token_slot(t))]);
        #end
        #for r 8
            let weights = bitcast<vec4f>(tile[slot_at(plane, weight_slot(r))]);
            #for t 4
                sums[t][r / 4][r % 4] += dot(weights, values[t]);
            #end
        #end
    }
}
#end

fn finish(token: u32, row: u32, sum: vec4f, up: vec4f) {
    if token < end_token && row < p.rows {
        let extras = load_extras(output_token(token), row);
        store_quad(output_token(token), row, activate(sum, up, extras), extras);
    }
}

fn run(group: u32) {
    let token_tiles = div_up(p.tokens, TILE);
    let first_row = group / token_tiles * TILE;
    if !enter_tile(group % token_tiles, TILE) {
        return;
    }
    start_weights();
    let loaded_token = input_token(output_token(first_token + thread % TILE));
    for (var block = 0u; block < p.blocks; block++) {
        if thread < TILE {
            stage_weights(open_block(load_block(row_start(first_row + thread % 8 * 8 + thread / 8), block)));
        } else {
            stage_token(loaded_token, block);
        }
        workgroupBarrier();
        if first_token + token_slot(0) - TILE < end_token {
            multiply();
        }
        workgroupBarrier();
    }
    #for t 4
        #for h 8 / ROWS_PER_QUAD
            finish(first_token + token_slot(t) - TILE, first_row + thread % 8 * 8 + 4 * h, sums[t][h], sums[t][1]);
        #end
    #end
}
