// Radix selection: finding where a running total crosses a target, one digit of the key at a time. Keys are counted
// with a weight: 1 to find the k-th largest, or a probability to find a top-p cut. Totals are 64-bit integers, so no
// result depends on the order in which threads add to them.
const uint BINS = NIB_DIGIT_VALUES;

shared uint bin_low[BINS], bin_high[BINS];
shared uvec2 bin_runs[16];

// Orders floats as unsigned integers: -NaN, -Inf, ..., -0, +0, ..., +Inf, +NaN.
uint ordered_bits(float value) {
    uint bits = floatBitsToUint(value);
    return bits ^ (uint(int(bits) >> 31) | 0x80000000u);
}

uvec2 wide_add(uvec2 a, uvec2 b) {
    uint low = a.x + b.x;
    return uvec2(low, a.y + b.y + uint(low < a.x));
}

bool wide_less(uvec2 a, uvec2 b) {
    return a.y < b.y || (a.y == b.y && a.x < b.x);
}

// All threads call. Ends with a barrier.
void clear_bins() {
    barrier();
    for (uint bin = THREAD; bin < BINS; bin += THREADS)
        bin_low[bin] = bin_high[bin] = 0;
    barrier();
}

void add_to_bin(uint bin, uint weight) {
    if (atomicAdd(bin_low[bin], weight) + weight < weight)
        atomicAdd(bin_high[bin], 1);
}

uvec2 bin_total(uint bin) {
    return uvec2(bin_low[bin], bin_high[bin]);
}

// All threads call once the bins are filled, and before find_cut. Returns the total of them all.
uvec2 sum_bins() {
    barrier();
    if (THREAD < 16) {
        uvec2 run = uvec2(0);
        UNROLLED(i, 16)
            run = wide_add(run, bin_total(16 * THREAD + (i + THREAD) % 16));
        bin_runs[THREAD] = run;
    }
    barrier();
    uvec2 total = uvec2(0);
    UNROLLED(i, 16)
        total = wide_add(total, bin_runs[i]);
    return total;
}

// The first bin at which `before` plus the bins so far reaches `target`, or else the last. Adds the bins ahead of it to
// `before`.
uint find_cut(uvec2 target, inout uvec2 before) {
    uint first = 0;
    UNROLLED(level, 2) {
        uvec2 running = before;
        uint passed = 0;
        UNROLLED(i, 15) {
            running = wide_add(running, level == 0 ? bin_runs[i] : bin_total(16 * first + i));
            if (wide_less(running, target)) {
                before = running;
                passed = i + 1;
            }
        }
        first = 16 * first + passed;
    }
    return first;
}
