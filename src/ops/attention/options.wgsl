// What some families add to attention. Scores are in powers of two.

fn query_scale(position: u32) -> f32 {
    #if GROWS_QUERIES
    return p.scale * (1 + p.query_growth * log(f32(1 + position / p.growth_interval)));
    #else
    return p.scale;
    #end
}

fn capped(scores: vec4f) -> vec4f {
    #if HAS_CAP
    return soft_cap(scores, p.cap);
    #else
    return scores;
    #end
}

// The softmax's total `weight`, which is relative to the score `base`, with the head's sink.
fn with_sink(weight: f32, head: u32, base: f32) -> f32 {
    #if HAS_SINKS
    #read BINDING_SINKS sinks: array<f32>
    return weight + exp2(min(sinks[head] * 1.4426950408889634 - base, 100));
    #else
    return weight;
    #end
}

// Four of a head's results, from `place` on.
fn with_gates(results: vec4f, row: u32, head: u32, place: u32) -> vec4f {
    #if GATES_A_HEAD
    #read BINDING_GATES gates: array<f32>
    let at = p.first_gate + row * p.gate_row_stride + head * p.gate_head_stride + (place + vec4u(0, 1, 2, 3)) * u32(GATES_A_HEAD > 1);
    return results * sigmoid(vec4f(gates[at.x], gates[at.y], gates[at.z], gates[at.w]));
    #else
    return results;
    #end
}
