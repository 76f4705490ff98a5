// Writing the next product's activations in the format EMIT, which has to be NIB_ACT_F32 if the shader SCATTERS the
// columns. It needs activations.wgsl, and reduce.wgsl for runs of 8. Where several threads write parts of one vector,
// WGSL needs an array of words.
#if EMIT == NIB_ACT_F32 && !SCATTERS
#write BINDING_EMITTED emitted: array<vec4f>
fn store_emitted_quad(at: u32, v: vec4f) {
    emitted[at] = v;
}
#else
#write BINDING_EMITTED emitted: array<u32>
fn store_emitted_quad(at: u32, v: vec4f) {
    #for i 4
        emitted[4 * at + i] = bitcast<u32>(v[i]);
    #end
}
#end

// Eight neighbouring threads hold a block, four values each from `column` on. Those that are not `live` write nothing.
fn emit(live: bool, blocks: u32, token: u32, column: u32, value: vec4f, norm_weight: vec4f) {
    #let TOP = EMIT == NIB_ACT_I16 ? 127 * 256 : 127
    let v = value * norm_weight;
    #if EMIT == NIB_ACT_F32
    let largest = 0.0f;
    #else
    let largest = max_over(8, max_of(abs(v)));
    #end
    let sums = reduce_over(8, vec4f(sum_of(v), dot(value, value), 0, 0), false).xy;
    let block = column / 32;
    let quad = column / 4 % 8;
    if live {
        #if SCATTERS
        #read BINDING_PLACES column_places: array<vec4u>
        let places = column_places[column / 4];
            #for i 4
            emitted[4 * plane_at(EMIT, blocks, token, places[i] / 4 % 8, places[i] / 32) + places[i] % 4] = bitcast<u32>(v[i]);
            #end
        #elif EMIT == NIB_ACT_F32
        store_emitted_quad(plane_at(EMIT, blocks, token, quad, block), v);
        #else
        let integers = vec4i(round(v * select(0, f32(TOP) / largest, largest > 1e-30)));
        let at = 4 * plane_at(EMIT, blocks, token, quad / 4, block) + quad % 4;
            #if EMIT == NIB_ACT_I16
        emitted[at] = pack_i8((integers + 128) >> vec4u(8));
        emitted[at + 8 * blocks] = pack_i8(integers);
            #else
        emitted[at] = pack_i8(integers);
            #end
        #end
        if quad == 0 {
            store_emitted_quad(plane_at(EMIT, blocks, token, value_planes(EMIT), block), vec4f(largest / f32(TOP), sums, 0));
        }
    }
}
