// The sum of `v` over the threads before this one, among the first `count`. The includer names SCAN_SPACE, a shared
// array of 3 * THREADS words. All threads call, and pass a barrier before anything else writes to that array.
uvec2 scanned(uint at) {
    return uvec2(SCAN_SPACE[2 * at], SCAN_SPACE[2 * at + 1]);
}

void set_scanned(uint at, uvec2 v) {
    SCAN_SPACE[2 * at] = v.x;
    SCAN_SPACE[2 * at + 1] = v.y;
}

uvec2 sum_before(uvec2 v, uint count) {
    uvec2 sum = uvec2(0);
#ifdef SUBGROUPS
    const uint RUN = SUBGROUP, RUN_SUMS = 0;
    if (gl_SubgroupID * SUBGROUP < count)
        sum = subgroupExclusiveAdd(v);
#else
    const uint RUN = 8, RUN_SUMS = THREADS;
    set_scanned(THREAD, v);
    barrier();
    for (uint i = THREAD / RUN * RUN; i < THREAD; i++)
        sum += scanned(i);
#endif
    if (THREAD % RUN == RUN - 1)
        set_scanned(RUN_SUMS + THREAD / RUN, sum + v);
    barrier();
#ifdef SUBGROUPS
    UNROLLED(i, (count / RUN + RUN - 1) / RUN) {
        uint run = i * RUN + gl_SubgroupInvocationID;
        sum += subgroupAdd(run < gl_SubgroupID ? scanned(run) : uvec2(0));
    }
#else
    if (THREAD < count)
        UNROLLED(run, (count - 1) / RUN)
            sum += run < THREAD / RUN ? scanned(RUN_SUMS + run) : uvec2(0);
#endif
    return sum;
}
