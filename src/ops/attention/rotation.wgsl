// The Hadamard rotation of a cache in q8. It spreads a head's few large values over all its dimensions, so that one scale
// suits them all. Queries get it too, which leaves the scores as they were. It is its own inverse, so attention's
// result gets it once more.
#let ROTATED = min(HEAD_SIZE - (HEAD_SIZE & (HEAD_SIZE - 1)), NIB_LONGEST_ROTATION)
#if ROTATED / 4 > SUBGROUP
var<workgroup> exchanged: array<vec4f, THREADS>;
#end

// Neighbouring threads hold a head, four values each. All threads call.
fn rotate(own: vec4f) -> vec4f {
    var v = own.xxzz + vec4f(1, -1, 1, -1) * own.yyww;
    v = vec4f(v.xy + v.zw, v.xy - v.zw);
    #for s 5
        #let DISTANCE = 1 << s
        #if DISTANCE < ROTATED / 4
            #if DISTANCE < SUBGROUP
            let other = subgroupShuffleXor(v, DISTANCE);
            #else
            workgroupBarrier();
            exchanged[thread] = v;
            workgroupBarrier();
            let other = exchanged[thread ^ DISTANCE];
            #end
        v = other + select(-v, v, (thread & DISTANCE) == 0);
        #end
    #end
    return v * inverseSqrt(f32(ROTATED));
}
