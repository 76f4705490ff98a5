// Sums and maxima over each run of `count` threads, a power of two up to LONGEST_RUN, which the includer defines. Every
// thread gets the result. A run that fits a subgroup uses shuffles; any other needs barriers, so all threads must call.
#if LONGEST_RUN > SUBGROUP
var<workgroup> run_parts: array<vec4f, THREADS / SUBGROUP>;
#end

fn combine(a: vec4f, b: vec4f, maximum: bool) -> vec4f {
    return select(a + b, max(a, b), maximum);
}

fn reduce_over(count: u32, own: vec4f, maximum: bool) -> vec4f {
    var v = own;
    #for s 5
        #if 1 << s < min(LONGEST_RUN, SUBGROUP)
        if (1u << s) < count {
            v = combine(v, subgroupShuffleXor(v, 1u << s), maximum);
        }
        #end
    #end
    // Each level joins up to 16 runs.
    #for level 3
        #let JOINED = SUBGROUP << 4 * level
        #if JOINED < LONGEST_RUN
        if JOINED < count {
            workgroupBarrier();
            if thread % JOINED == 0 {
                run_parts[thread / JOINED] = v;
            }
            workgroupBarrier();
            let runs = min(count / JOINED, 16u);
            let first = thread / JOINED / runs * runs;
            v = run_parts[first];
            for (var i = 1u; i < runs; i++) {
                v = combine(v, run_parts[first + i], maximum);
            }
        }
        #end
    #end
    return v;
}

fn sum_over(count: u32, own: f32) -> f32 {
    return reduce_over(count, vec4f(own), false).x;
}

fn max_over(count: u32, own: f32) -> f32 {
    return reduce_over(count, vec4f(own), true).x;
}
