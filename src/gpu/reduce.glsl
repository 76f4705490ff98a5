// Sums and maxima over each run of `count` threads, a power of two up to LONGEST_RUN, which the includer defines. Every
// thread gets the result. A run that fits a subgroup uses shuffles; any other needs barriers, so all threads must call.
shared vec4 run_parts[LONGEST_RUN > SUBGROUP ? THREADS / SUBGROUP : 1];

vec4 reduce_over(uint count, vec4 v, bool maximum) {
#ifdef SUBGROUPS
    UNROLLED(s, 7) {
        if (1u << s < min(count, SUBGROUP)) {
            vec4 other = subgroupShuffleXor(v, 1u << s);
            v = maximum ? max(v, other) : v + other;
        }
    }
#endif
    if (count > SUBGROUP) {
        barrier();
        if (THREAD % SUBGROUP == 0)
            run_parts[THREAD / SUBGROUP] = v;
        barrier();
        uint first = THREAD / count * (count / SUBGROUP);
        v = run_parts[first];
        for (uint i = 1; i < count / SUBGROUP; i++)
            v = maximum ? max(v, run_parts[first + i]) : v + run_parts[first + i];
    }
    return v;
}
