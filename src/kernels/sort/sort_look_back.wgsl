// How a tile of sort_pass learns how many keys of each digit the earlier tiles of its row have.
//
// A tile publishes its own count of a digit as soon as it has it, and later the running count that includes it. It sums
// the tiles before it, backwards, until it meets a running count. Nothing promises that those tiles are running, so it
// asks in vain only p.patience times; from then on the workgroup reads a late tile's keys and counts them itself.
//
// A state is one word, so it needs no fence: a count, and a kind in the top two bits. Kinds go up by 2 with each pass,
// which makes the last pass's running count this pass's "nothing yet", and the states are cleared only once.
#let OWN_COUNT = 1, RUNNING_COUNT = 2, COUNT_MASK = (1 << 30) - 1

struct Tile {
    row: u32, index: u32, // in this dispatch; in the row
    row_start: u32,
    is_last: bool, // has no state, since no tile would read it
}

struct Digit {
    count: u32,  // in this tile
    offset: u32, // what the digit's entry at OFFSETS would be if earlier tiles had none of it
    before: u32, // in the earlier tiles that have been summed
    left: u32,   // how many have not
}

var<private> tile: Tile;
var<private> digits: array<Digit, OWNED>;
var<private> seen: array<u32, LOOK_AHEAD>;

fn state_at(index: u32, digit: u32) -> u32 {
    return (tile.row * (p.tiles - 1) + index) * RADIX + digit;
}

fn publish(digit: u32, kind: u32, count: u32) {
    if !tile.is_last {
        atomicStore(&states[state_at(tile.index, digit)], ((2 * p.this_pass + kind) << 30) | count);
    }
}

// The states of the last tiles among the first `left`, backwards. The row's first tile may repeat.
fn ask(digit: u32, left: u32) {
    #for i LOOK_AHEAD
        seen[i] = atomicLoad(&states[state_at(max(left, i + 1) - 1 - i, digit)]);
    #end
}

// The loads are a turn of the loop ahead of their use, or a compiler would have them wait for each other.
fn look_back(digit: u32, known: Digit, patience: u32) -> Digit {
    var d = known;
    var tries = patience;
    if d.left != 0 {
        ask(digit, d.left);
        loop {
            var taken = 0u;
            var last = 0u;
            var going = true;
            #for i LOOK_AHEAD
                let state = seen[i] ^ (p.this_pass << 31);
                going &= state >= (OWN_COUNT << 30);
                d.before += select(0, state, going);
                last = select(last, state, going);
                taken += u32(going);
                going &= state < (RUNNING_COUNT << 30);
            #end
            d.before &= COUNT_MASK;
            d.left = select(d.left - taken, 0, last >= (RUNNING_COUNT << 30));
            tries -= u32(taken == 0);
            if d.left == 0 || tries == 0 {
                break;
            }
            ask(digit, d.left);
        }
    }
    return d;
}

// Counts the digits of an earlier tile, which is a whole one, into the counters at OFFSETS.
fn count_late_tile(index: u32) {
    if thread == 0 {
        set_counter(LATE_TILES, 0);
    }
    for (var digit = thread; digit < RADIX; digit += THREADS) {
        set_counter(OFFSETS + digit, 0);
    }
    workgroupBarrier();
    for (var at = thread; at < TILE; at += THREADS) {
        let key = to_ordered(widen_key(keys_in[tile.row_start + index * TILE + at]));
        atomicAdd(&counters[OFFSETS + digit_of(key)], 1u);
    }
    workgroupBarrier();
}

fn find_offset(digit: u32, known: Digit, late: u32) -> Digit {
    var d = known;
    if late > 0 && d.left == late {
        d.before += counter(OFFSETS + digit);
        d.left--;
    }
    d = look_back(digit, d, select(p.patience, 1, late > 0));
    if d.left == 0 {
        publish(digit, RUNNING_COUNT, d.before + d.count);
    } else {
        atomicMax(&counters[LATE_TILES], d.left);
    }
    set_counter(OFFSETS + digit, d.offset + d.before);
    return d;
}

// Fills the counters at OFFSETS. All threads call. Ends with a barrier. Each turn but the last gets past one late tile.
fn find_offsets() {
    var late = 0u;
    loop {
        if thread < OWNERS {
            #for j OWNED
                digits[j] = find_offset(thread * OWNED + j, digits[j], late);
            #end
        }
        workgroupBarrier();
        late = agree(counter(LATE_TILES));
        if late == 0 {
            break;
        }
        count_late_tile(late - 1);
    }
}
