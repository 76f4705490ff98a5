// The Hadamard rotation of a cache in q8. It spreads a head's few large values over all its dimensions, so that one scale
// suits them all. Queries get it too, which leaves the scores as they were. It is its own inverse, so attention's
// result gets it once more.
const uint EVEN_PART = HEAD_SIZE & ~HEAD_SIZE + 1, ROTATED = EVEN_PART < NIB_LONGEST_ROTATION ? EVEN_PART : NIB_LONGEST_ROTATION;

shared vec4 exchanged[ROTATED / 4 > SUBGROUP && IS_Q8 ? THREADS : 1];

vec4 exchange(vec4 v, uint distance) {
#ifdef SUBGROUPS
    if (distance < SUBGROUP)
        return subgroupShuffleXor(v, distance);
#endif
    barrier();
    exchanged[THREAD] = v;
    barrier();
    return exchanged[THREAD ^ distance];
}

// Neighbouring threads hold a head, four values each. All threads call.
vec4 rotate(vec4 v) {
    v = v.xxzz + vec4(1, -1, 1, -1) * v.yyww;
    v = vec4(v.xy + v.zw, v.xy - v.zw);
    [[unroll]] for (uint distance = 1; distance < ROTATED / 4; distance *= 2)
        v = exchange(v, distance) + ((THREAD & distance) == 0 ? v : -v);
    return v * inversesqrt(float(ROTATED));
}
