// Splitting one token's floats into DIGITS int8 each, for matvec.wgsl. Packed dot products then take half the
// instructions that floats would. Three digits move a value by at most 2^-22 of its block's largest, and two by 2^-14.
// The threads share out the row four values at a time, and each then takes one block's digits from shared memory.
#let SPLIT_QUADS = (8 * BLOCKS + THREADS - 1) / THREADS, BITS = 8 * DIGITS - 2

var<workgroup> split_digits: array<u32, 8 * BLOCKS>;
var<workgroup> split_units: array<f32, BLOCKS>;

// Leaves each value's integer, biased so that its lower digits can be signed.
fn to_fixed_point(quad: u32, values: vec4f) -> vec4i {
    let sizes = (bitcast<vec4u>(values) << vec4u(1)) >> vec4u(24); // as integers, so that a NaN is the largest
    let own = max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), BITS);
    let exponent = bitcast<u32>(max_over(8, bitcast<f32>(own | 0x3F800000))) & 255;
    if quad % 8 == 0 && quad < 8 * BLOCKS {
        split_units[quad / 8] = bitcast<f32>(select((exponent + 1 - BITS) << 23, 0x7FC00000u, exponent == 255));
    }
    // The sum leaves the integer in a float's low bits.
    let fixed_point = values * bitcast<f32>((253 + BITS - exponent) << 23) + 12582912.0;
    return bitcast<vec4i>(fixed_point) - (0x4B400000 - select(0x80, 0x8080, DIGITS == 3));
}

// Fills input_digits, and returns the unit of the block's integers. All threads must call.
fn split_input(token: u32, block: u32) -> f32 {
    var values: array<vec4f, SPLIT_QUADS>;
    var integers: array<vec4i, SPLIT_QUADS>;
    #for i SPLIT_QUADS
        let quad = min(i * THREADS + thread, 8 * BLOCKS - 1);
        values[i] = input_quad(token, quad / 8, quad % 8);
    #end
    #for i SPLIT_QUADS
        integers[i] = to_fixed_point(i * THREADS + thread, values[i]);
    #end
    #for d DIGITS
        #if d > 0
        workgroupBarrier();
        #end
        #for i SPLIT_QUADS
            if i * THREADS + thread < 8 * BLOCKS {
                split_digits[i * THREADS + thread] = pack_i8(integers[i] >> vec4u(8 * (DIGITS - 1 - d))) ^ (min(d, 1) * 0x80808080);
            }
        #end
        workgroupBarrier();
        #for q 4
            input_digits[d].first[q] = split_digits[8 * block + q];
            input_digits[d].second[q] = split_digits[8 * block + 4 + q];
        #end
    #end
    return split_units[block];
}
