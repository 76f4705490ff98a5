// Reading a row from arrays of codes, scales and zeros, for prepare.comp. base/layouts.h has the arrangements.

uint item_index(uint arrangement, nib_bound_array a, uint k) {
    uint n = row - a.first_row;
    switch (arrangement) {
    case NIB_BY_ROW_SWAPPED:
        return n * a.columns + (k ^ 1);
    case NIB_EIGHT_ROWS:
        return (n / 8 * a.columns + k) * 8 + n % 8;
    case NIB_TILES:
        return n / 8 * 8 * a.columns + k / 128 * 1024 + n % 8 * 128 + k % 8 / 2 * 32 + k % 128 / 32 * 8 + k % 2 * 4 + k % 32 / 8;
    case NIB_BY_COLUMN:
        return k * a.rows + n;
    case NIB_BY_COLUMN_AWQ:
        return k * a.rows + n / 8 * 8 + n % 2 * 4 + n % 8 / 2;
    case NIB_EIGHT_COLUMNS:
        return (k / 8 * a.rows + n) * 8 + k % 8;
    case NIB_FOUR_COLUMNS:
        return (k / 4 * a.rows + n) * 4 + k % 4;
    default:
        return n * a.columns + k;
    }
}

// The word that holds byte `part` of the row's item k, and the bit at which it starts there.
uvec2 item_place(uint arrangement, uint bits, nib_bound_array a, uint k, uint part) {
    uint nibble = 2 * (a.skip + part) + item_index(arrangement, a, k) * (bits / 4);
    return uvec2(nibble / 8, nibble % 8 * 4);
}

// These three return an item in the low bits of a word, and leave it to the caller to clear the others.
uint code_bits(uint k) {
    uvec2 at = item_place(DATA_ARRANGEMENT, DATA_BITS, p.data, k, 0);
    return data.v[at.x] >> at.y;
}

uint scale_bits(uint k, uint part) {
    uvec2 at = item_place(SCALES_ARRANGEMENT, SCALES_BITS, p.scales, k, part);
    return scales.v[at.x] >> at.y;
}

// GPTQ's writer subtracts 1 from each zero, a word at a time, which borrows between the nibbles. So the same is added.
uint zero_bits(uint k, uint part) {
    uvec2 at = item_place(ZEROS_ARRANGEMENT, ZEROS_BITS, p.zeros, k, part);
    return zeros.v[at.x] + (LAYOUT == NIB_LAYOUT_GPTQ_V1 ? 0x11111111 : LAYOUT == NIB_LAYOUT_GPTQ_V1_8 ? 0x01010101 : 0) >> at.y;
}

uint grouped_codes(uint b, uint q) {
    uint word = 0, middle = 1u << STORED_BITS - 1;
    UNROLLED(j, 4) {
        uint k = 32 * b + 4 * q + j, code = middle;
        if (k < p.cols)
            code = code_bits(HAS_ORDER ? min(order.v[k], p.cols - 1) : k) & 2 * middle - 1 ^ (IS_SIGNED ? middle : 0);
        word |= code << 8 * j;
    }
    return word;
}

// 16 bits of a group's scale and float zero.
uint grouped_scale(uint group, uint part) {
    uint own = SCALES_BITS / 8;
    return (part < own ? scale_bits(group, part) : zero_bits(group, part - own)) & 0xFFFF;
}

uint zero_byte(uint group) {
    if (group * GROUP_SIZE >= p.cols)
        return 0;
    uint bits = zero_bits(group, 0);
    return (IS_SIGNED ? bits : ZEROS_BITS == 8 ? bits - 128 : (bits & 15) - 8) & 255;
}
