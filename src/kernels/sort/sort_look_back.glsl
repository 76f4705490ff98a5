// How a tile of sort_pass learns how many keys of each digit the earlier tiles of its row have.
//
// A tile publishes its own count of a digit as soon as it has it, and later the running count that includes it. It sums
// the tiles before it, backwards, until it meets a running count. Nothing promises that those tiles are running, so it
// asks in vain only p.patience times; from then on the workgroup reads a late tile's keys and counts them itself.
//
// A state is one word, so it needs no fence: a count, and a kind in the top two bits. Kinds go up by 2 with each pass,
// which makes the last pass's running count this pass's NOTHING_YET, and the states are cleared only once.
const uint NOTHING_YET = 0, OWN_COUNT = 1, RUNNING_COUNT = 2, COUNT_MASK = (1u << 30) - 1;

struct Tile {
    uint row, index; // in this dispatch; in the row
    uint row_start;
    bool is_last; // has no state, since no tile would read it
};

struct Digit {
    uint count;  // in this tile
    uint offset; // what the digit's entry at OFFSETS would be if earlier tiles had none of it
    uint before; // in the earlier tiles that have been summed
    uint left;   // how many have not
};

uint state_at(Tile tile, uint index, uint digit) {
    return (tile.row * (p.tiles - 1) + index) * RADIX + digit;
}

void publish(Tile tile, uint digit, uint kind, uint count) {
    uint state = (2 * p.this_pass + kind) << 30 | count;
    if (!tile.is_last)
        atomicStore(states.v[state_at(tile, tile.index, digit)], state, gl_ScopeDevice, 0, 0);
}

// The states of the last tiles among the first `left`, backwards. The row's first tile may repeat.
void ask(Tile tile, uint digit, uint left, out uint seen[LOOK_AHEAD]) {
    int first = int(state_at(tile, 0, digit)), last = int(state_at(tile, left - 1, digit));
    UNROLLED(i, LOOK_AHEAD)
        seen[i] = atomicLoad(states.v[max(last - int(i * RADIX), first)], gl_ScopeDevice, 0, 0);
}

// The loads are a turn of the loop ahead of their use, or a compiler would have them wait for each other.
void look_back(Tile tile, uint digit, inout Digit d, uint patience) {
    if (d.left == 0)
        return;
    uint seen[LOOK_AHEAD];
    ask(tile, digit, d.left, seen);
    [[dont_unroll]] for (;;) {
        uint taken = 0, last = 0;
        bool going = true;
        UNROLLED(i, LOOK_AHEAD) {
            uint state = seen[i] ^ p.this_pass << 31;
            going = going && state >= OWN_COUNT << 30;
            if (going) {
                d.before += state;
                last = state;
                taken = i + 1;
            }
            going = going && state < RUNNING_COUNT << 30;
        }
        d.before &= COUNT_MASK;
        d.left = last >= RUNNING_COUNT << 30 ? 0 : d.left - taken;
        patience -= uint(taken == 0);
        if (d.left == 0 || patience == 0)
            return;
        ask(tile, digit, d.left, seen);
    }
}

// Counts the digits of an earlier tile, which is a whole one, into the counters at OFFSETS.
void count_late_tile(Tile tile, uint index) {
    barrier();
    if (THREAD == 0)
        counters[LATE_TILES] = 0;
    for (uint digit = THREAD; digit < RADIX; digit += THREADS)
        counters[OFFSETS + digit] = 0;
    barrier();
    [[dont_unroll]] for (uint at = THREAD; at < TILE; at += THREADS) {
        uvec2 key = to_ordered(load_key(tile.row_start + index * TILE + at), p.order);
        atomicAdd(counters[OFFSETS + digit_of(key)], 1);
    }
    barrier();
}

// Fills the counters at OFFSETS. All threads call. Ends with a barrier.
void find_offsets(Tile tile, Digit digits[OWNED]) {
    // Each turn but the last gets past one late tile.
    for (uint late = 0;;) {
        if (THREAD < OWNERS) {
            UNROLLED(j, OWNED) {
                uint digit = THREAD * OWNED + j;
                if (late > 0 && digits[j].left == late) {
                    digits[j].before += counters[OFFSETS + digit];
                    digits[j].left--;
                }
                look_back(tile, digit, digits[j], late > 0 ? 1 : p.patience);
                if (digits[j].left == 0)
                    publish(tile, digit, RUNNING_COUNT, digits[j].before + digits[j].count);
                else
                    atomicMax(counters[LATE_TILES], digits[j].left);
                counters[OFFSETS + digit] = digits[j].offset + digits[j].before;
            }
        }
        barrier();
        late = counters[LATE_TILES];
        if (late == 0)
            return;
        count_late_tile(tile, late - 1);
    }
}
