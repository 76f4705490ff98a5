// Reading a row from arrays of codes, scales and zeros, for prepare.wgsl. base/layouts.h has the arrangements.
#read BINDING_SCALES scales: array<u32>
#read BINDING_ZEROS zeros: array<u32>
#read BINDING_ORDER order: array<u32>

fn item_index(arrangement: u32, a: nib_bound_array, k: u32) -> u32 {
    let n = row - a.first_row;
    var index = n * a.columns + k;
    switch arrangement {
        case NIB_BY_ROW_SWAPPED { index = n * a.columns + (k ^ 1); }
        case NIB_EIGHT_ROWS { index = (n / 8 * a.columns + k) * 8 + n % 8; }
        case NIB_TILES {
            index = n / 8 * 8 * a.columns + k / 128 * 1024 + n % 8 * 128 + k % 8 / 2 * 32 + k % 128 / 32 * 8 + k % 2 * 4 + k % 32 / 8;
        }
        case NIB_BY_COLUMN { index = k * a.rows + n; }
        case NIB_BY_COLUMN_AWQ { index = k * a.rows + n / 8 * 8 + n % 2 * 4 + n % 8 / 2; }
        case NIB_EIGHT_COLUMNS { index = (k / 8 * a.rows + n) * 8 + k % 8; }
        case NIB_FOUR_COLUMNS { index = (k / 4 * a.rows + n) * 4 + k % 4; }
        default {}
    }
    return index;
}

// The word that holds byte `part` of the row's item k, and the bit at which it starts there.
fn item_place(arrangement: u32, bits: u32, a: nib_bound_array, k: u32, part: u32) -> vec2u {
    let nibble = 2 * (a.skip + part) + item_index(arrangement, a, k) * (bits / 4);
    return vec2u(nibble / 8, nibble % 8 * 4);
}

fn zero_bits(k: u32, part: u32) -> u32 {
    let at = item_place(ZEROS_ARRANGEMENT, ZEROS_BITS, p.zeros, k, part);
    // As a whole, since GPTQ's subtraction borrows between the nibbles.
    #let ONES = LAYOUT == NIB_LAYOUT_GPTQ_V1 ? 0x11111111 : LAYOUT == NIB_LAYOUT_GPTQ_V1_8 ? 0x01010101 : 0
    return (zeros[at.x] + ONES) >> at.y;
}

fn stored_codes(b: u32, q: u32) -> u32 {
    #let MIDDLE_CODE = 1 << STORED_BITS - 1
    var word = 0u;
    #for j 4
        var k = 32 * b + 4 * q + j;
        var code = MIDDLE_CODE;
        if k < p.cols {
            #if HAS_ORDER
            k = min(order[k], p.cols - 1);
            #end
            let at = item_place(DATA_ARRANGEMENT, DATA_BITS, p.data, k, 0);
            code = ((data[at.x] >> at.y) & (2 * MIDDLE_CODE - 1)) ^ (IS_SIGNED * MIDDLE_CODE);
        }
        word |= code << (8 * j);
    #end
    return word;
}

// 16 bits of a group's scale and float zero.
fn stored_scale(group: u32, part: u32) -> u32 {
    if part >= SCALES_BITS / 8 {
        return zero_bits(group, part - SCALES_BITS / 8) & 0xFFFF;
    }
    let at = item_place(SCALES_ARRANGEMENT, SCALES_BITS, p.scales, group, part);
    return (scales[at.x] >> at.y) & 0xFFFF;
}

fn stored_scale_byte(i: u32) -> u32 {
    return stored_scale(i, 0) & 255;
}

fn zero_byte(group: u32) -> u32 {
    if group * GROUP_SIZE >= p.cols {
        return 0;
    }
    let bits = zero_bits(group, 0);
    return select(select((bits & 15) - 8, bits - 128, ZEROS_BITS == 8), bits, IS_SIGNED != 0) & 255;
}
