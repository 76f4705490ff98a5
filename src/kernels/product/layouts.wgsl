// Where the parts of a prepared weight are. layouts.glsl describes them.
#let IS_FLOAT = CODES == NIB_CODES_F32 || CODES == NIB_CODES_F16 || CODES == NIB_CODES_BF16
#let INTEGER_BITS = CODES == NIB_CODES_INTEGER ? STORED_BITS : 0, PLANES = STORED_BITS / 4
#let NIBBLE_BITS = INTEGER_BITS & 4, PAIR_BITS = INTEGER_BITS & 2, ODD_BITS = INTEGER_BITS & 1
#let HEADER_WORDS = SCALING == NIB_SCALING_MINIMA || SCALING == NIB_SCALING_HALF_STEPS ? 4 : SCALING == NIB_SCALING_STEPS ? 2 : 0
#let SCALES_PAIRED = SCALING == NIB_SCALING_MIDDLE || SCALING == NIB_SCALING_MINIMUM || SCALING == NIB_SCALING_FLOAT_ZERO
#let HALF_SCALES = SCALING == NIB_SCALING_HALF_STEPS || SCALING == NIB_SCALING_HALF_BYTES || SCALING == NIB_SCALING_HALF_MINIMA
#let HAS_SUPER_BLOCKS = HALF_SCALES || SCALING == NIB_SCALING_STEPS || SCALING == NIB_SCALING_MINIMA
#let SCALE_BYTES = (SCALE_TYPE == NIB_TYPE_F32 ? 4 : 2) * (SCALES_PAIRED ? 2 : 1)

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
