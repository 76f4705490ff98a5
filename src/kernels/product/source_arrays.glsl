// Reading a row from arrays of codes, scales and zeros, for prepare.comp. base/layouts.h has the arrangements.
const uint BY_ROW = 1, BY_ROW_SWAPPED = 2, EIGHT_ROWS = 3, TILES = 4, BY_COLUMN = 5, BY_COLUMN_AWQ = 6, EIGHT_COLUMNS = 7;
const uint GPTQ_V1 = 20;

uint item_index(uint arrangement, Array a, uint k) {
    uint n = row - a.first_row;
    switch (arrangement) {
    case BY_ROW_SWAPPED:
        return n * a.columns + (k ^ 1);
    case EIGHT_ROWS:
        return (n / 8 * a.columns + k) * 8 + n % 8;
    case TILES:
        return n / 8 * 8 * a.columns + k / 128 * 1024 + n % 8 * 128 + k % 8 / 2 * 32 + k % 128 / 32 * 8 + k % 2 * 4 + k % 32 / 8;
    case BY_COLUMN:
        return k * a.rows + n;
    case BY_COLUMN_AWQ:
        return k * a.rows + n / 8 * 8 + n % 2 * 4 + n % 8 / 2;
    case EIGHT_COLUMNS:
        return (k / 8 * a.rows + n) * 8 + k % 8;
    default:
        return n * a.columns + k;
    }
}

// The word that holds byte `part` of the row's item k, shifted so that it starts there.
uint item_bits(uint array, uint k, uint part) {
    uint kind = array == DATA ? DATA_KIND : array == SCALES ? SCALES_KIND : ZEROS_KIND, bits = kind / 16;
    uint index = item_index(kind % 16, p.arrays[array], k);
    uint at = p.arrays[array].skip + (bits == 4 ? index / 2 : index * (bits / 8)) + part;
    uint word = array == DATA ? data.v[at / 4] : array == SCALES ? scales.v[at / 4] : zeros.v[at / 4];
    if (LAYOUT == GPTQ_V1 && array == ZEROS)
        word += 0x11111111; // as a whole, since its writer's subtraction borrows between the nibbles
    return word >> at % 4 * 8 + (bits == 4 ? index % 2 * 4 : 0);
}

uint grouped_codes(uint b, uint q) {
    uint word = 0, middle = 1u << STORED_BITS - 1;
    UNROLLED(j, 4) {
        uint k = 32 * b + 4 * q + j, code = middle;
        if (k < p.cols)
            code = item_bits(DATA, HAS_ORDER ? min(order.v[k], p.cols - 1) : k, 0) & 2 * middle - 1 ^ (IS_SIGNED ? middle : 0);
        word |= code << 8 * j;
    }
    return word;
}

// 16 bits of a group's scale and float zero.
uint grouped_scale(uint group, uint part) {
    uint own = SCALES_KIND / 16 / 8;
    return (part < own ? item_bits(SCALES, group, part) : item_bits(ZEROS, group, part - own)) & 0xFFFF;
}

uint zero_byte(uint group) {
    if (group * GROUP_SIZE >= p.cols)
        return 0;
    uint bits = item_bits(ZEROS, group, 0);
    return (IS_SIGNED ? bits : (bits & 15) - 8) & 255;
}
