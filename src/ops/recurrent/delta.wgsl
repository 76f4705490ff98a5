// What Gated DeltaNet's shaders share. delta.glsl has the mathematics. It needs `source` and `weights`, as vec4f.
#let VALUES = VALUE_HEADS * VALUE_SIZE, KEY_QUADS = KEY_SIZE / 4, VALUE_QUADS = VALUE_SIZE / 4
#let NORM_AT = TAPS * CHANNELS, MATRICES_AT = (TAPS - 1) * CHANNELS

fn key_head_of(head: u32) -> u32 {
    return select(head / (VALUE_HEADS / KEY_HEADS), head % KEY_HEADS, ARE_HEADS_TILED != 0);
}

fn source_at(row: u32, column: u32) -> f32 {
    return source[row * (SOURCE_STRIDE / 4) + column / 4][column % 4];
}

// (decay, beta)
fn head_gates(row: u32, head: u32) -> vec2f {
    let rate_at = NORM_AT + VALUE_SIZE + head;
    let bias_at = rate_at + VALUE_HEADS;
    let alpha = source_at(row, CHANNELS + VALUES + VALUE_HEADS + head) + weights[bias_at / 4][bias_at % 4];
    // The logarithm would lose a small softplus, which the series keeps.
    let small = exp(-abs(alpha));
    let softplus = max(alpha, 0) + select(log(1 + small), small * (1 - small * (0.5 - small / 3)), small < 0.02);
    return vec2f(exp(weights[rate_at / 4][rate_at % 4] * softplus), sigmoid(vec4f(source_at(row, CHANNELS + VALUES + head))).x);
}

// All that multiplies four of a head's outputs, but for the norm's division.
fn output_gates(row: u32, head: u32, quad: u32) -> vec4f {
    let gate = source[row * (SOURCE_STRIDE / 4) + CHANNELS / 4 + head * VALUE_QUADS + quad];
    return gate * sigmoid(gate) * weights[NORM_AT / 4 + quad];
}
