// Which tokens a workgroup takes, and in a product that IS_ROUTED, with which expert's weights.
//
// Such a product's tokens are slots: each of a token's chosen experts has one, and so a row of y. A row of x serves
// p.slots_per_input of them. The weight is the experts' matrices, one below the other. matvec.comp takes one slot, and
// finds its expert in the router's choices: (expert, weight) for each slot. The other products take a tile of slots that
// have one expert, and find it in a list of (expert, first, end), where the last two point to the slots, further on in
// the same list.
BUFFER(BINDING_ROUTES, readonly, uint, routes);

uint expert = 0, first_token, end_token;

// These two are false if the workgroup has nothing to do.
bool enter_tile(uint tile, uint size) {
    first_token = IS_ROUTED ? routes.v[NIB_TILE_WORDS * tile + 1] : tile * size;
    end_token = IS_ROUTED ? routes.v[NIB_TILE_WORDS * tile + 2] : p.tokens;
    if (IS_ROUTED)
        expert = routes.v[NIB_TILE_WORDS * tile];
    return !IS_ROUTED || expert - p.first_expert < p.experts;
}

bool enter_slot(uint slot) {
    if (IS_ROUTED)
        expert = routes.v[NIB_CHOICE_WORDS * slot];
    return !IS_ROUTED || expert - p.first_expert < p.experts;
}

// The row of y for one of a tile's tokens. One past the end counts as the last.
uint output_token(uint token) {
    return IS_ROUTED ? routes.v[min(token, end_token - 1)] : min(token, end_token - 1);
}

uint input_token(uint output_token) {
    return IS_ROUTED ? output_token / p.slots_per_input : output_token;
}
