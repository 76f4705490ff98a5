// What Gated DeltaNet's shaders share. For each token, with S a value head's matrix, q and k of length 1, and q also
// divided by the root of its size:
//
//   S = decay * S;  d = beta * (v - S'k);  S = S + k d';  o = S'q;  result = norm(o) * silu(gate)
//
// It needs `source` and `weights`, as vec4.
const uint VALUES = VALUE_HEADS * VALUE_SIZE, KEY_QUADS = KEY_SIZE / 4, VALUE_QUADS = VALUE_SIZE / 4;
const uint NORM_AT = TAPS * CHANNELS, MATRICES_AT = (TAPS - 1) * CHANNELS; // in the weights, and in a state

uint key_head_of(uint head) {
    return ARE_HEADS_TILED ? head % KEY_HEADS : head / (VALUE_HEADS / KEY_HEADS);
}

float source_at(uint row, uint column) {
    return source.v[row * (SOURCE_STRIDE / 4) + column / 4][column % 4];
}

// (decay, beta)
vec2 head_gates(uint row, uint head) {
    uint rate_at = NORM_AT + VALUE_SIZE + head, bias_at = rate_at + VALUE_HEADS;
    float alpha = source_at(row, CHANNELS + VALUES + VALUE_HEADS + head) + weights.v[bias_at / 4][bias_at % 4];
    // The logarithm would lose a small softplus, which the series keeps.
    float small = exp(-abs(alpha)), softplus = max(alpha, 0) + (small < 0.02 ? small * (1 - small * (0.5 - small / 3)) : log(1 + small));
    return vec2(exp(weights.v[rate_at / 4][rate_at % 4] * softplus), sigmoid(vec4(source_at(row, CHANNELS + VALUES + head))).x);
}

// All that multiplies four of a head's outputs, but for the norm's division.
vec4 output_gates(uint row, uint head, uint quad) {
    vec4 gate = source.v[row * (SOURCE_STRIDE / 4) + CHANNELS / 4 + head * VALUE_QUADS + quad];
    return gate * sigmoid(gate) * weights.v[NORM_AT / 4 + quad];
}
