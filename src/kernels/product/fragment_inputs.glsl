// How matmul_fragments.comp reads its activations: NIB_ACT_F16, NIB_ACT_F16_BLOCKS, or a caller's aligned array.
//
// A piece is the 8 values that meet one word of a block of weights. A lane loads those of a whole step that it will
// multiply; or, if the subgroups share the input, the threads of a split load a half step between them, and pass it
// through shared memory.
const bool HAS_BLOCKS = INPUT == NIB_ACT_F16_BLOCKS;
const uint OWN_TOKENS = SHARES_INPUT ? 8 * TOKENS / SPLIT_THREADS : (TOKENS + 7) / 8, TOKEN_GAP = SHARES_INPUT ? SPLIT_THREADS / 8 : 8;
const uint PIECES = OWN_TOKENS * (SHARES_INPUT ? 1 : 4);
const uint SETS = LOOKAHEAD == NIB_AHEAD_STEP ? HALVES : 1; // of pieces that are on their way
// Otherwise the input has room for whole tiles of tokens, whose rows are then at fixed distances.
const bool LOOKS_UP_TOKENS = IS_ROUTED || INPUT_IS_ARRAY || TOKENS <= 16;

uint own_rows[OWN_TOKENS], coming_headers[OWN_TOKENS];
f16vec2 block_factors[OWN_TOKENS];
uvec4 coming_input[SETS * PIECES], coming_floats[SETS * PIECES], opened_input[PIECES];

// In the tile.
uint own_token(uint n) {
    return n * TOKEN_GAP + (SHARES_INPUT ? member / 8 : LANE_G % TILE_TOKENS);
}

// Where a token's row starts, in uvec4.
uint input_row_at(uint token) {
    if (INPUT_IS_ARRAY)
        return p.x_skip / 16 + token * BLOCKS * (INPUT == NIB_ACT_ARRAY_F32 ? 8 : 4);
    return HAS_BLOCKS ? block_row_at(BLOCKS, token) : f16_row_at(COLS, token);
}

uint tile_input(uint tile_token) {
    return input_token(output_token(first_token + tile_token));
}

#include "kernels/product/block_scan.glsl"

void load_input(uint start, uint h) {
    uint block = loaded_block(start + input_split, SHARES_INPUT ? member % 8 / 2 : LANE_T);
    UNROLLED(i, PIECES) {
        uint n = i % OWN_TOKENS, word = SHARES_INPUT ? 2 * h + member % 2 : i / OWN_TOKENS;
        uint row = LOOKS_UP_TOKENS ? own_rows[n] : own_rows[0] + input_row_at(n * TOKEN_GAP);
        uint at = row + (INPUT_IS_ARRAY ? (4 * block + word) * (INPUT == NIB_ACT_ARRAY_F32 ? 2 : 1) : piece_at(block, word));
        coming_input[h % SETS * PIECES + i] = x_quads.v[at];
        if (INPUT == NIB_ACT_ARRAY_F32)
            coming_floats[h % SETS * PIECES + i] = x_quads.v[at + 1];
        if (HAS_BLOCKS && h == 0 && i < OWN_TOKENS)
            coming_headers[n] = x_words.v[4 * (row + block_headers_at(BLOCKS)) + block];
    }
}

void start_input(uint start) {
    UNROLLED(n, LOOKS_UP_TOKENS ? OWN_TOKENS : 1)
        own_rows[n] = input_row_at(LOOKS_UP_TOKENS ? tile_input(own_token(n)) : first_token + own_token(n));
    UNROLLED(h, SETS)
        load_input(start, h);
}

// All threads call this after their first loads, and before they open any input.
void find_token_factors() {
    if (HAS_BLOCKS)
        end_scan();
    else if (THREAD < TOKENS)
        token_factors[THREAD] = INPUT_IS_ARRAY ? 1 : input_divisor(tile_input(THREAD));
}

uvec4 as_operand(uint i) {
    uvec4 v = coming_input[i];
    if (INPUT == NIB_ACT_ARRAY_F32)
        return uvec4(pack_f16_operand(uintBitsToFloat(v)), pack_f16_operand(uintBitsToFloat(coming_floats[i])));
    if (INPUT == NIB_ACT_ARRAY_F16)
        return uvec4(v.x & 0xFFFF | v.y << 16, v.x >> 16 | v.y & 0xFFFF0000u, v.z & 0xFFFF | v.w << 16, v.z >> 16 | v.w & 0xFFFF0000u);
    return HAS_BLOCKS ? rescaled(v, block_factors[i % OWN_TOKENS]) : v;
}

// Frees the registers for the next loads. In shared memory odd tokens swap neighbouring quads, so that the eight lanes
// that load together meet eight different banks.
void open_input(uint h) {
    if (HAS_BLOCKS && h == 0)
        UNROLLED(n, OWN_TOKENS)
            block_factors[n] = block_factor(own_token(n), coming_headers[n]);
    UNROLLED(i, PIECES) {
        if (SHARES_INPUT)
            buffered[(2 * split + h) * HALF_QUADS + i * SPLIT_THREADS + (member ^ member / 8 % 2)] = as_operand(h % SETS * PIECES + i);
        else
            opened_input[i] = as_operand(h % SETS * PIECES + i);
    }
}

// The piece of token 8 * line + g for word w of block t.
uvec4 input_word(uint line, uint w) {
    if (SHARES_INPUT)
        return buffered[(2 * split + w / 2) * HALF_QUADS + (8 * line + LANE_G) * 8 + ((2 * LANE_T + w % 2) ^ LANE_G % 2)];
    return opened_input[(w * OWN_TOKENS + line) % PIECES];
}
