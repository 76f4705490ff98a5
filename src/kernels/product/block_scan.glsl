// Reading NIB_ACT_F16_BLOCKS, for a workgroup that takes TOKENS tokens. It needs x_quads, and tile_input(), which gives
// the input's row for each of those.
const uint STEP_COUNT = (BLOCKS + 3) / 4;

shared float token_factors[TOKENS]; // by which a token's sums have to be multiplied
shared uint token_exponents[TOKENS];

// Some lanes read all of a token's headers, for its largest exponent and its norm. However many they are, they add the
// squares in the order of 32 lanes.
const uint SCAN_LANES = THREADS >= 32 * TOKENS ? 32 : THREADS >= 16 * TOKENS ? 16 : 8, SCAN_SUMS = 32 / SCAN_LANES;
const uint SCAN_TURNS = (TOKENS * SCAN_LANES + THREADS - 1) / THREADS, SCAN_LOADS = (STEP_COUNT + SCAN_LANES - 1) / SCAN_LANES;

const uint BATCH_TURNS = SCAN_LOADS > 16 ? 1 : 16 / SCAN_LOADS < SCAN_TURNS ? 16 / SCAN_LOADS : SCAN_TURNS; // in 64 registers

uvec4 scanned[BATCH_TURNS * SCAN_LOADS];

void load_headers(uint first_turn) {
    UNROLLED(i, BATCH_TURNS * SCAN_LOADS) {
        uint token = ((first_turn + i / SCAN_LOADS) * THREADS + THREAD) / SCAN_LANES;
        uint step = min(i % SCAN_LOADS * SCAN_LANES + THREAD % SCAN_LANES, STEP_COUNT - 1);
        scanned[i] = x_quads.v[block_row_at(BLOCKS, tile_input(token)) + block_headers_at(BLOCKS) + step];
    }
}

void add_headers(uint first_turn, uint n) {
    uint token = ((first_turn + n) * THREADS + THREAD) / SCAN_LANES, exponent = LEAST_BLOCK_EXPONENT;
    precise vec4 squares = vec4(0);
    UNROLLED(i, SCAN_LOADS) {
        uvec4 blocks = 4 * (i * SCAN_LANES + THREAD % SCAN_LANES) + uvec4(0, 1, 2, 3);
        uvec4 headers = mix(uvec4(0), scanned[n * SCAN_LOADS + i], lessThan(blocks, uvec4(BLOCKS))), exponents = headers & 255;
        exponent = max(max(exponent, max(exponents.x, exponents.y)), max(exponents.z, exponents.w));
        squares[i % SCAN_SUMS] += sum_of(uintBitsToFloat(headers & ~255u));
    }
    precise float sum = (squares.x + squares.z) + (squares.y + squares.w);
    UNROLLED(s, 5) {
        if (16u >> s < SCAN_LANES) {
            exponent = max(exponent, subgroupShuffleXor(exponent, 16u >> s));
            if (NORM_PENDING)
                sum += subgroupShuffleXor(sum, 16u >> s);
        }
    }
    if (token < TOKENS && THREAD % SCAN_LANES == 0) {
        token_exponents[token] = exponent;
        token_factors[token] = block_unit(exponent) * (NORM_PENDING ? inversesqrt(fma(sum, 1.0 / COLS, p.epsilon)) : 1);
    }
}

// All threads call these two with their other first loads between them. A core's loads
// return in order, so every subgroup's headers have to be on their way before any weights are.
void start_scan() {
    if (THREAD < TOKENS * SCAN_LANES + p.zero)
        load_headers(0);
    barrier();
}

void end_scan() {
    [[dont_unroll]] for (uint turn = 0; THREAD < TOKENS * SCAN_LANES;) {
        UNROLLED(n, BATCH_TURNS)
            add_headers(turn, n);
        turn += BATCH_TURNS;
        if (turn >= SCAN_TURNS + p.zero)
            break;
        load_headers(turn);
    }
    barrier();
}

// What brings a block to its token's largest exponent.
f16vec2 block_factor(uint tile_token, uint header) {
    int below = int(token_exponents[tile_token]) - int(header & 255);
    return f16vec2(uintBitsToFloat(127 - clamp(below, 0, 127) << 23));
}

uvec4 rescaled(uvec4 piece, f16vec2 factor) {
    UNROLLED(i, 4)
        piece[i] = packFloat2x16(unpackFloat2x16(piece[i]) * factor);
    return piece;
}
