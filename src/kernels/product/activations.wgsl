// The engine's formats for activations, which activations.glsl describes. WebGPU has no use for NIB_ACT_F16.

fn value_planes(format: u32) -> u32 {
    return select(select(8u, 4u, format == NIB_ACT_I16), 2u, format == NIB_ACT_I8);
}

// Where a block's entry in one of a token's planes is, in vec4u.
fn plane_at(format: u32, blocks: u32, token: u32, plane: u32, block: u32) -> u32 {
    return (token * (value_planes(format) + 1) + plane) * blocks + block;
}
