// What some families add to attention. Scores are in powers of two.
BUFFER(BINDING_GATES, readonly, float, gates);
BUFFER(BINDING_SINKS, readonly, float, sinks);

float query_scale(uint position) {
    return GROWS_QUERIES ? p.scale * (1 + p.query_growth * log(float(1 + position / p.growth_interval))) : p.scale;
}

vec4 capped(vec4 scores) {
    return HAS_CAP ? soft_cap(scores, p.cap) : scores;
}

// The softmax's total `weight`, which is relative to the score `largest`, with the head's sink.
float with_sink(float weight, uint head, float largest) {
    return HAS_SINKS ? weight + exp2(min(sinks.v[head] * 1.4426950408889634 - largest, 100)) : weight;
}

// Four of a head's results, from `place` on.
vec4 with_gates(vec4 values, uint row, uint head, uint place) {
    if (GATES_A_HEAD == 0)
        return values;
    uint at = p.first_gate + row * p.gate_row_stride + head * p.gate_head_stride;
    vec4 logits;
    UNROLLED(i, 4)
        logits[i] = gates.v[at + (GATES_A_HEAD == 1 ? 0 : place + i)];
    return values * sigmoid(logits);
}
