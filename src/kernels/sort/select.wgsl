// Radix selection: finding where a running total crosses a target, one digit of the key at a time. Keys are counted
// with a weight: 1 to find the k-th largest, or a probability to find a top-p cut. Totals are 64-bit integers, so no
// result depends on the order in which threads add to them.
#let BINS = NIB_DIGIT_VALUES

var<workgroup> bin_low: array<atomic<u32>, BINS>;
var<workgroup> bin_high: array<atomic<u32>, BINS>;
var<workgroup> bin_runs: array<vec2u, 16>;

fn wide_add(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn wide_less(a: vec2u, b: vec2u) -> bool {
    return select(a.x < b.x, a.y < b.y, a.y != b.y);
}

fn set_bin(bin: u32, total: vec2u) {
    atomicStore(&bin_low[bin], total.x);
    atomicStore(&bin_high[bin], total.y);
}

// All threads call. Ends with a barrier.
fn clear_bins() {
    workgroupBarrier();
    for (var bin = thread; bin < BINS; bin += THREADS) {
        set_bin(bin, vec2u());
    }
    workgroupBarrier();
}

fn add_to_bin(bin: u32, weight: u32) {
    if atomicAdd(&bin_low[bin], weight) + weight < weight {
        atomicAdd(&bin_high[bin], 1u);
    }
}

fn bin_total(bin: u32) -> vec2u {
    return vec2u(atomicLoad(&bin_low[bin]), atomicLoad(&bin_high[bin]));
}

// All threads call once the bins are filled, and before find_cut. Returns the total of them all.
fn sum_bins() -> vec2u {
    workgroupBarrier();
    if thread < 16 {
        var sum = vec2u();
        #for i 16
            sum = wide_add(sum, bin_total(16 * thread + (i + thread) % 16));
        #end
        bin_runs[thread] = sum;
    }
    workgroupBarrier();
    var total = vec2u();
    #for i 16
        total = wide_add(total, bin_runs[i]);
    #end
    return total;
}

// The first bin at which `before` plus the bins so far reaches `goal`, or else the last. Adds the bins ahead of it to
// `before`.
fn find_cut(goal: vec2u, before: ptr<function, vec2u>) -> u32 {
    var first = 0u;
    #for level 2
        var running = *before;
        var passed = 0u;
        #for i 15
            #if level == 0
            running = wide_add(running, bin_runs[i]);
            #else
            running = wide_add(running, bin_total(16 * first + i));
            #end
            let is_short = wide_less(running, goal);
            *before = select(*before, running, is_short);
            passed = select(passed, i + 1, is_short);
        #end
        first = 16 * first + passed;
    #end
    return first;
}
