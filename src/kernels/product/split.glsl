// Splitting one token's floats into DIGITS int8 each, for matvec.comp. Packed dot products then take half the
// instructions that floats would. Three digits move a value by at most 2^-22 of its block's largest, and two by 2^-14.
// The threads share out the row four values at a time, and each then takes one block's digits from shared memory.
const uint SPLIT_QUADS = SPLITS_INPUT ? (8 * BLOCKS + THREADS - 1) / THREADS : 1, SPLIT_BLOCKS = SPLITS_INPUT ? BLOCKS : 1;

shared uint split_digits[8 * SPLIT_BLOCKS];
shared float split_units[SPLIT_BLOCKS];

// Leaves each value's integer, biased so that its lower digits can be signed.
ivec4 to_fixed_point(uint quad, vec4 values) {
    const uint BITS = 8 * DIGITS - 2;
    uvec4 sizes = floatBitsToUint(values) << 1 >> 24; // as integers, so that a NaN is the largest
    uint own = max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), BITS);
    uint exponent = floatBitsToUint(reduce_over(8, vec4(uintBitsToFloat(own | 0x3F800000)), true).x) & 255;
    if (quad % 8 == 0 && quad < 8 * BLOCKS)
        split_units[quad / 8] = uintBitsToFloat(exponent == 255 ? 0x7FC00000 : exponent + 1 - BITS << 23);
    // The sum leaves the integer in a float's low bits.
    vec4 fixed_point = values * uintBitsToFloat(253 + BITS - exponent << 23) + 12582912.0;
    return floatBitsToInt(fixed_point) - (0x4B400000 - (DIGITS == 3 ? 0x8080 : 0x80));
}

// Returns the unit of the block's integers. All threads must call.
float split_input(uint token, uint block) {
    vec4 values[SPLIT_QUADS];
    ivec4 integers[SPLIT_QUADS];
    UNROLLED(i, SPLIT_QUADS) {
        uint quad = min(i * THREADS + THREAD, 8 * BLOCKS - 1);
        values[i] = input_quad(token, quad / 8, quad % 8);
    }
    UNROLLED(i, SPLIT_QUADS)
        integers[i] = to_fixed_point(i * THREADS + THREAD, values[i]);
    UNROLLED(d, DIGITS) {
        if (d > 0)
            barrier();
        UNROLLED(i, SPLIT_QUADS)
            if (i * THREADS + THREAD < 8 * BLOCKS)
                split_digits[i * THREADS + THREAD] = pack_i8(integers[i] >> 8 * (DIGITS - 1 - d)) ^ (d > 0 ? 0x80808080u : 0);
        barrier();
        UNROLLED(q, 4) {
            input_digits[d].first[q] = split_digits[8 * block + q];
            input_digits[d].second[q] = split_digits[8 * block + 4 + q];
        }
    }
    return split_units[block];
}
