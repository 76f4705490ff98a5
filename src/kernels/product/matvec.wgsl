// matvec: a weight times the activations of a few tokens.
// Layout  layouts.wgsl for the weight, inputs.wgsl and outputs.wgsl for the rest.
// Work    A workgroup owns TILE rows for TOKENS tokens. A cluster of LANES threads takes ROWS rows at a time, PASSES times;
//         lane i takes blocks i, i + LANES, ..., one in each round. A cluster as wide as a row loads its input only once.
//         A tile of 32 outputs is a block of the next product's input, so the workgroup can write that too.
//         Other tiles interleave their rows, since memory is quickest when all workgroups read close together.
// Sync    Shuffles inside a subgroup, then one barrier, after which the first threads finish four outputs each.
// Bound   Memory: each weight is read once.
#include "gpu/common.wgsl"
#include "kernels/product/product.wgsl"

#let ROUNDS = max((BLOCKS + LANES - 1) / LANES, 1), EVEN = BLOCKS == ROUNDS * LANES, LAST_BLOCK = max(BLOCKS, 1) - 1
#let CLUSTERS = THREADS / LANES, TILE = CLUSTERS * ROWS * PASSES, QUADS = TILE / ROWS_PER_QUAD, SUMS = ROWS * TOKENS
#let WIDTH = min(LANES, SUBGROUP), PARTS = LANES / WIDTH, HOLDS_INPUT = TOKENS <= (USES_BYTES ? 2 : 1)
#let RUN = EMIT ? TILE : max(CLUSTERS * ROWS, ROWS_PER_QUAD), LONGEST_RUN = EMIT || SPLITS_INPUT ? max(8, WIDTH) : WIDTH
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/emit.wgsl"
#end

var<workgroup> tile_sums: array<f32, PARTS * TOKENS * TILE>;
var<workgroup> tile_squares: array<f32, PARTS * TOKENS>;

var<private> weights: array<Block, ROWS>;
var<private> input_squares: array<f32, TOKENS>;
var<private> sums: array<f32, SUMS>;
var<private> squares: array<f32, TOKENS>;
var<private> tile: u32;
var<private> tiles: u32;

fn row_of(tile_row: u32) -> u32 {
    #if RUN == TILE
    return tile * TILE + tile_row;
    #else
    return (tile_row / RUN * tiles + tile) * RUN + tile_row % RUN;
    #end
}

fn block_in(turn: u32) -> u32 {
    return turn % ROUNDS * LANES + thread % LANES;
}

fn loaded_block_in(turn: u32) -> u32 {
    return select(min(block_in(turn), LAST_BLOCK), block_in(turn), EVEN != 0);
}

fn cluster_row_in(index: u32) -> u32 {
    return (index * CLUSTERS + thread / LANES) * ROWS;
}

fn load_weights(turn: u32) {
    #for r ROWS
        weights[r] = load_block(row_start(row_of(cluster_row_in(turn / ROUNDS)) + r), loaded_block_in(turn));
    #end
}

#if USES_DOTS
var<private> input_digits: array<ByteBlock, TOKENS * DIGITS>; // the highest first
var<private> input_scales_of: array<vec3f, TOKENS>;
#if SPLITS_INPUT
#include "kernels/product/split.wgsl"
#end

fn load_input_block(t: u32, token: u32, block: u32) {
    var digit_sums = vec2f();
    #if SPLITS_INPUT
    let unit = split_input(token, block);
        #for d DIGITS
        digit_sums = add_digit_sums(input_digits[d], digit_sums);
        #end
    input_scales_of[t] = unit * vec3f(1, digit_sums);
    #else
        #for d DIGITS
        input_digits[t * DIGITS + d] = load_byte_block(token, block, d);
        digit_sums = add_digit_sums(input_digits[t * DIGITS + d], digit_sums);
        #end
    input_scales_of[t] = input_scales(input_header(token, block), digit_sums);
    #end
}

fn add_block(b: Block, t: u32, before: f32) -> f32 {
    let codes = ByteBlock(block_bytes(b, 0), block_bytes(b, 1));
    var dots = vec2i();
    var sum = before;
    #for d DIGITS
        dots = block_dots(codes, input_digits[t * DIGITS + d], 256 * dots);
        #if DIGITS == 3 && d == 0
        // A sum over three digits would overflow.
        sum = add_dots(dots, block_scales(b), 65536 * input_scales_of[t].x, sum);
        dots = vec2i();
        #end
    #end
    return add_offsets(block_scales(b), input_scales_of[t].yz, add_dots(dots, block_scales(b), input_scales_of[t].x, sum));
}
#else
var<private> input_floats: array<mat2x4f, 4>;
var<private> input_sums: vec2f; // of the block, and of its first half

fn load_input_block(t: u32, token: u32, block: u32) {
    var halves = vec2f();
    #for w 4
        input_floats[w] = input_values(token, block, w);
        halves[w / 2] += sum_of(input_floats[w][0] + input_floats[w][1]);
    #end
    input_sums = vec2f(halves.x + halves.y, halves.x);
}

fn add_block(b: Block, t: u32, sum: f32) -> f32 {
    let scales = block_scales(b);
    var halves = vec2f();
    #for w 4
        let codes = block_values(b, w);
        #for i 8
            halves[w / 2] += codes[i / 4][i % 4] * input_floats[w][i / 4][i % 4];
        #end
    #end
    return add_offsets(scales, input_sums, sum + dot(scales.xy, halves));
}
#end

fn load_input(turn: u32, t: u32) {
    let token = input_token(min(first_token + t, p.tokens - 1));
    #if NORM_PENDING
    input_squares[t] = input_header(token, loaded_block_in(turn)).z;
    #end
    load_input_block(t, token, loaded_block_in(turn));
}

fn load_held_input(turn: u32) {
    #for t HOLDS_INPUT ? TOKENS : 0
        load_input(turn, t);
    #end
}

fn add_round(turn: u32) {
    if EVEN != 0 || block_in(turn) < BLOCKS {
        #for r HAS_INDICES || HAS_CODEBOOK ? ROWS : 0
            weights[r] = open_block(weights[r]);
        #end
        #for t TOKENS
            #if !HOLDS_INPUT
            load_input(turn, t);
            #end
            #for r ROWS
                sums[t * ROWS + r] = add_block(weights[r], t, sums[t * ROWS + r]);
            #end
            #if NORM_PENDING
            squares[t] += input_squares[t];
            #end
        #end
    }
}

// At each step a lane hands half of its sums to its partner, so n sums take about n shuffles, not n for each step.
fn share_sums(tile_row: u32) {
    let lane = thread % WIDTH;
    let part = thread % LANES / WIDTH;
    var first = 0u;
    #for s 5
        #let PARTNER = 1 << s, KEPT = SUMS >> s + 1
        #if PARTNER < WIDTH && KEPT
        let upper = (lane & PARTNER) != 0;
            #for i KEPT
            sums[i] = select(sums[i], sums[i + KEPT], upper) + subgroupShuffleXor(select(sums[i + KEPT], sums[i], upper), PARTNER);
            #end
        first += select(0, KEPT, upper);
        #elif PARTNER < WIDTH
        sums[0] += subgroupShuffleXor(sums[0], PARTNER);
        #end
    #end
    if lane < SUMS {
        #for i max(SUMS / WIDTH, 1)
            tile_sums[(part * TOKENS + (first + i) / ROWS) * TILE + tile_row + (first + i) % ROWS] = sums[i];
        #end
    }
}

// Every cluster has them all, after any pass.
fn share_squares() {
    #for t NORM_PENDING ? TOKENS : 0
        let sum = sum_over(WIDTH, squares[t]);
        if thread < LANES && thread % WIDTH == 0 {
            tile_squares[thread / WIDTH * TOKENS + t] = sum;
        }
    #end
}

// Compilers save registers by moving each load down to its use, which leaves one in flight at a time. They cannot do
// that across a loop's edge, so a round's loads end the round before it, and the loop's bound is no constant.
fn multiply() {
    var turn = 0u;
    loop {
        add_round(turn);
        turn++;
        if turn == PASSES * ROUNDS + p.zero {
            break;
        }
        load_weights(turn);
        #if ROUNDS > 1
        load_held_input(turn);
        #end
        #if PASSES > 1
        if turn % ROUNDS == 0 {
            share_sums(cluster_row_in(turn / ROUNDS - 1));
            sums = array<f32, SUMS>();
            squares = array<f32, TOKENS>();
        }
        #end
    }
    share_sums(cluster_row_in(PASSES - 1));
    share_squares();
}

fn quad_sums(t: u32, tile_row: u32) -> vec4f {
    var total = vec4f();
    var mean_square = 0.0;
    #for part PARTS
        let at = (part * TOKENS + t) * TILE + tile_row;
        total += vec4f(tile_sums[at], tile_sums[at + 1], tile_sums[at + 2], tile_sums[at + 3]);
        #if NORM_PENDING
        mean_square += tile_squares[part * TOKENS + t];
        #end
    #end
    #if NORM_PENDING
    total *= inverseSqrt(mean_square / f32(COLS) + p.epsilon);
    #end
    return total;
}

fn run(group: u32) {
    let token_tiles = select(div_up(p.tokens, TOKENS), 1, ALL_TOKENS != 0);
    tile = group / token_tiles;
    tiles = p.groups / token_tiles;
    first_token = group % token_tiles * TOKENS;
    if !enter_slot(group % token_tiles) {
        return;
    }
    start_weights();
    #if BLOCKS
    load_weights(0);
    load_held_input(0);
    #end

    let t = thread / QUADS;
    let token = first_token + t;
    let tile_row = thread % QUADS * ROWS_PER_QUAD;
    let row = row_of(tile_row);
    let has_token = t < TOKENS && token < p.tokens;
    let finishes = has_token && row < p.rows;
    var extras = Extras();
    var norm_weight = vec4f(1);
    if finishes {
        extras = load_extras(token, row);
        #if EMITS_NORM
        #read BINDING_NORM_WEIGHTS norm_weights: array<vec4f>
        norm_weight = norm_weights[output_column(row) / 4];
        #end
    }

    multiply();
    workgroupBarrier();
    #if LONGEST_RUN <= SUBGROUP
    if thread - thread % SUBGROUP >= QUADS * TOKENS {
        return;
    }
    #end

    var value = vec4f();
    if finishes {
        value = activate(quad_sums(t, tile_row), quad_sums(t, tile_row + ROWS_PER_QUAD - 4), extras);
        #if OUTPUT == NIB_Y_ADD || !EMIT
        store_quad(token, row, value, extras);
        #end
    }
    #if EMIT
    let emits = has_token && row - row % (8 * ROWS_PER_QUAD) < p.rows;
    emit(emits, div_up(p.y_stride, 32), token, output_column(row), value, norm_weight);
    #end
}
