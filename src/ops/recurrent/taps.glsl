// A causal convolution over time, four channels at a time. The inputs before a run's first row are in its state.
BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_WEIGHTS, readonly, vec4, weights);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_STATES, , vec4, states);

const uint CHANNEL_QUADS = CHANNELS / 4;

vec4 input_at(uint row, uint quad) {
    uint at = row * (SOURCE_STRIDE / 4) + quad;
    return IS_GATED ? source.v[at] * source.v[at + 2 * CHANNEL_QUADS] : source.v[at];
}

// `earlier` rows of the run come before this one. If it `saves`, the state after the step gets its inputs.
vec4 convolve(uint row, uint earlier, uint quad, uvec2 slots, bool saves) {
    vec4 inputs[TAPS], sum = vec4(0);
    UNROLLED(back, TAPS) {
        if (back <= earlier)
            inputs[back] = input_at(row - back, quad);
        else
            inputs[back] = slots.x == NIB_NO_STATE ? vec4(0) : states.v[slots.x * (STATE_STRIDE / 4) + (back - earlier - 1) * CHANNEL_QUADS + quad];
    }
    UNROLLED(back, TAPS)
        sum += inputs[back] * weights.v[(TAPS - 1 - back) * CHANNEL_QUADS + quad];
    if (saves)
        UNROLLED(back, TAPS - 1)
            states.v[slots.y * (STATE_STRIDE / 4) + back * CHANNEL_QUADS + quad] = inputs[back];
    return sum;
}
