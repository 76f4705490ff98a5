// A feed: activations as the product that takes them wants them. The layout is that of the Vulkan back end's feed.glsl.
#let FEED_NONE = 0, FEED_I8 = 5, FEED_F32 = 6, FEED_I16 = 8

fn feed_planes(format: u32) -> u32 {
    return select(select(8u, 4u, format == FEED_I16), 2u, format == FEED_I8);
}

// In vec4u.
fn feed_at(format: u32, blocks: u32, token: u32, plane: u32, block: u32) -> u32 {
    return (token * (feed_planes(format) + 1) + plane) * blocks + block;
}
