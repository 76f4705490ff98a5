// The sum of `v` over the threads before this one, among the first SCANNED, which the includer defines. It also declares
// `staged`, a shared array of at least 3 * THREADS words. All threads call, and pass a barrier before anything else
// writes to that array.
#let SCAN_RUN = max(SUBGROUP, 8), RUN_SUMS = THREADS

fn scanned(at: u32) -> vec2u {
    return vec2u(staged[2 * at], staged[2 * at + 1]);
}

fn set_scanned(at: u32, v: vec2u) {
    staged[2 * at] = v.x;
    staged[2 * at + 1] = v.y;
}

fn sum_before(v: vec2u) -> vec2u {
    var sum = vec2u();
    #if SUBGROUP >= 8
        #for s 5
            #if 1 << s < SUBGROUP
        sum += select(vec2u(), subgroupShuffleUp(sum + v, 1u << s), thread % SUBGROUP >= (1u << s));
            #end
        #end
    #else
    set_scanned(thread, v);
    workgroupBarrier();
    for (var i = thread / SCAN_RUN * SCAN_RUN; i < thread; i++) {
        sum += scanned(i);
    }
    #end
    if thread % SCAN_RUN == SCAN_RUN - 1 {
        set_scanned(RUN_SUMS + thread / SCAN_RUN, sum + v);
    }
    workgroupBarrier();
    #for earlier (SCANNED - 1) / SCAN_RUN
        sum += select(vec2u(), scanned(RUN_SUMS + earlier), earlier < thread / SCAN_RUN);
    #end
    return sum;
}
