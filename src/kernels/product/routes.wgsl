// Which tokens a workgroup takes, and in a product that IS_ROUTED, with which expert's weights. See routes.glsl.
var<private> expert: u32;
var<private> first_token: u32;
var<private> end_token: u32;

#if IS_ROUTED
#read BINDING_ROUTES routes: array<u32>

// These two are false if the workgroup has nothing to do.
fn enter_tile(index: u32, size: u32) -> bool {
    let own = routes[NIB_TILE_WORDS * index];
    expert = own;
    first_token = routes[NIB_TILE_WORDS * index + 1];
    end_token = routes[NIB_TILE_WORDS * index + 2];
    return own - p.first_expert < p.experts;
}

fn enter_slot(slot: u32) -> bool {
    let own = routes[NIB_CHOICE_WORDS * slot];
    expert = own;
    return own - p.first_expert < p.experts;
}

// The row of y for one of a tile's tokens. One past the end counts as the last.
fn output_token(token: u32) -> u32 {
    return routes[min(token, end_token - 1)];
}

fn input_token(token: u32) -> u32 {
    return token / p.slots_per_input;
}
#else
fn enter_tile(index: u32, size: u32) -> bool {
    first_token = index * size;
    end_token = p.tokens;
    return true;
}

fn enter_slot(slot: u32) -> bool {
    return true;
}

fn output_token(token: u32) -> u32 {
    return min(token, end_token - 1);
}

fn input_token(token: u32) -> u32 {
    return token;
}
#end
