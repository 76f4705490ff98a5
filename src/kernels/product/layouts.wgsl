// Where the parts of a prepared weight are. The layout is that of the Vulkan back end's layouts.glsl.
#let TABLE = 9, F32 = 10, F16 = 11, BF16 = 12
#let PLAIN = 1, INTEGER_ZERO = 2, MIDDLE = 3, MINIMUM = 4, FLOAT_ZERO = 5
#let STEPS = 6, MINIMA = 7, HALF_STEPS = 8, HALF_BYTES = 9, HALF_MINIMA = 10
#let SCALE_F32 = 0, SCALE_F16 = 1
#given 2 FORM GROUP_SIZE SCALE_TYPE

#let CODES = FORM % 16, SCALING = FORM / 16, IS_FLOAT = CODES >= F32
#let PLANES = CODES == F32 ? 8 : IS_FLOAT ? 4 : CODES == 8 ? 2 : CODES >= 4 ? 1 : 0
#let NIBBLE_BITS = CODES < 8 ? CODES & 4 : 0, PAIR_BITS = CODES < 8 ? CODES & 2 : 0, ODD_BITS = CODES < 8 ? CODES & 1 : 0
#let HEADER_WORDS = SCALING == MINIMA || SCALING == HALF_STEPS ? 4 : SCALING == STEPS ? 2 : 0
#let SCALES_PAIRED = SCALING >= MIDDLE && SCALING <= FLOAT_ZERO, HALF_SCALES = SCALING >= HALF_STEPS
#let SCALE_BYTES = (SCALE_TYPE == SCALE_F32 ? 4 : 2) * (SCALES_PAIRED ? 2 : 1)

// In words.
fn header_at(cols: u32) -> u32 {
    return 4 * PLANES * div_up(cols, 32);
}

fn pairs_at(cols: u32) -> u32 {
    return header_at(cols) + HEADER_WORDS * (cols / 256);
}

fn bits_at(cols: u32) -> u32 {
    return pairs_at(cols) + PAIR_BITS * div_up(cols, 32);
}

fn scales_at(cols: u32) -> u32 {
    return bits_at(cols) + ODD_BITS * div_up(cols, 32);
}

fn factors_at(cols: u32) -> u32 {
    return scales_at(cols) + div_up(div_up(cols, GROUP_SIZE) * SCALE_BYTES, 4);
}
