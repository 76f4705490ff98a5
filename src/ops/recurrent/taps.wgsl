// A causal convolution over time, four channels at a time. The inputs before a run's first row are in its state.
#read BINDING_SOURCE source: array<vec4f>
#read BINDING_WEIGHTS weights: array<vec4f>
#read BINDING_ROWS rows: array<nib_step_row>
#write BINDING_STATES states: array<vec4f>
#let CHANNEL_QUADS = CHANNELS / 4

fn input_at(row: u32, quad: u32) -> vec4f {
    let at = row * (SOURCE_STRIDE / 4) + quad;
    #if IS_GATED
    return source[at] * source[at + 2 * CHANNEL_QUADS];
    #else
    return source[at];
    #end
}

// `earlier` rows of the run come before this one. If it `saves`, the state after the step gets its inputs.
fn convolve(row: u32, earlier: u32, quad: u32, slots: vec2u, saves: bool) -> vec4f {
    var sum = vec4f();
    #for back TAPS
        var value = vec4f();
        if back <= earlier {
            value = input_at(row - back, quad);
        } else if slots.x != NIB_NO_STATE {
            value = states[slots.x * (STATE_STRIDE / 4) + (back - earlier - 1) * CHANNEL_QUADS + quad];
        }
        sum += value * weights[(TAPS - 1 - back) * CHANNEL_QUADS + quad];
        #if back + 1 < TAPS
        if saves {
            states[slots.y * (STATE_STRIDE / 4) + back * CHANNEL_QUADS + quad] = value;
        }
        #end
    #end
    return sum;
}
