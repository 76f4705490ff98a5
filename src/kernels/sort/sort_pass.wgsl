// sort_pass: moves keys and values into the order of one digit, keeping the order of equal digits.
// Layout  Between passes keys are in their ordered form. A row is cut into tiles of THREADS * ITEMS keys.
// Work    A workgroup takes a tile, and a cluster of neighbouring threads takes a stretch of that. Clusters count their
//         digits; a scan of the counts gives each cluster its places in the sorted tile; the keys go to those places in
//         shared memory, and from there to the output in runs. Values follow by the same places.
// Sync    A run goes after the row's smaller digits, known from the histogram, and after the same digit in earlier
//         tiles, known from sort_look_back.wgsl.
// Bound   Memory: each key and value is read once and written once.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"
#include "kernels/sort/radix_values.wgsl"

#write BINDING_KEYS_OUT keys_out: array<Key>
#write BINDING_TICKETS tickets: array<atomic<u32>>
#write BINDING_STATES states: array<atomic<u32>>
#read BINDING_KEYS keys_in: array<Key>
#read BINDING_HISTOGRAM histogram: array<u32>

#let CLUSTER = SUBGROUP > 1 ? SUBGROUP : 16, CLUSTERS = THREADS / CLUSTER
// Small clusters leave no room: the first one's counters are reused.
#let OFFSETS = CLUSTER < 32 ? 0 : CLUSTERS * RADIX, LATE_TILES = OFFSETS ? OFFSETS + RADIX : CLUSTERS * RADIX
#let TILE = THREADS * ITEMS, PLANES = max(KEY_WORDS, VALUE_WORDS)
#let ROUND_ITEMS = (ITEMS + ROUNDS - 1) / ROUNDS, ROUND = THREADS * ROUND_ITEMS
// A thread owns some values of the digit.
#let OWNED = (RADIX + THREADS - 1) / THREADS, OWNERS = RADIX / OWNED, SCANNED = OWNERS
#let STAGED_WORDS = max(PLANES * ROUND, 3 * THREADS)

// [cluster][digit], and at OFFSETS [digit]: how far a key's place in the output is from its place in the sorted tile.
var<workgroup> counters: array<atomic<u32>, LATE_TILES + 1>;
var<workgroup> staged: array<u32, STAGED_WORDS>;

var<private> keys: array<vec2u, ITEMS>;
var<private> places: array<u32, ITEMS>; // low half: where item i went; high half: the digit of the i-th key stored

fn counter(at: u32) -> u32 {
    return atomicLoad(&counters[at]);
}

fn set_counter(at: u32, value: u32) {
    atomicStore(&counters[at], value);
}

fn digit_of(key: vec2u) -> u32 {
    return bit_range(key, p.keys.first_bit, p.keys.bits).x;
}

#include "kernels/sort/radix_scan.wgsl"
#include "kernels/sort/sort_look_back.wgsl"

// Takes the cluster's next place for `digit`. Threads of a cluster that have the same digit get theirs in order.
fn take_place(digit: u32) -> u32 {
    let at = thread / CLUSTER * RADIX + digit;
    #if SUBGROUP > 1
    // A bit for each lane, of the word of the ballots that has this cluster.
    let lane = subgroup_lane % 32;
    var alike = (0xFFFFFFFFu >> (32 - CLUSTER)) << (lane / CLUSTER * CLUSTER);
        #for bit 8
        let is_set = (digit & (1u << bit)) != 0;
        let votes = subgroupBallot(is_set)[subgroup_lane / 32];
        alike &= select(~votes, votes, is_set);
        #end
    let first = firstTrailingBit(alike);
    var place = 0u;
    if lane == first {
        place = atomicAdd(&counters[at], countOneBits(alike));
    }
    return subgroupShuffle(place, subgroup_lane - lane + first) + countOneBits(alike & ((1u << lane) - 1));
    #else
    // The counter's high half has a bit for each thread that is asking.
    let mine = 0x10000u << (thread % CLUSTER);
    atomicAdd(&counters[at], mine);
    workgroupBarrier();
    let asking = counter(at);
    workgroupBarrier();
    atomicAdd(&counters[at], 1 - mine);
    return (asking & 0xFFFF) + countOneBits((asking & (mine - 1)) >> 16);
    #end
}

fn stage(place: u32, item: vec2u, words: u32) {
    staged[words * place] = item.x;
    if words == 2 {
        staged[2 * place + 1] = item.y;
    }
}

fn unstage(place: u32, words: u32) -> vec2u {
    return vec2u(staged[words * place], select(0, staged[words * place + words - 1], words == 2));
}

// Which of all the rows' tiles this workgroup takes. Clears the counters meanwhile.
fn take_turn(group: u32) -> u32 {
    #for i RADIX / CLUSTER
        set_counter(i * THREADS + thread, 0);
    #end
    if thread == 0 {
        set_counter(LATE_TILES, 0);
    }
    var turn = group;
    #if TICKETS
    if thread == 0 && p.tiles > 1 {
        turn = atomicAdd(&tickets[p.this_pass], 1u);
    }
    turn = agree(turn);
    #else
    workgroupBarrier();
    #end
    if p.stall_every == 0 {
        return turn;
    }
    let prompt = p.groups - div_up(p.groups, p.stall_every);
    return select((p.groups - 1 - turn) * p.stall_every, turn + turn / (p.stall_every - 1) + 1, turn < prompt);
}

// Turns the clusters' counts into their first places, and publishes the tile's counts.
fn scan_counts() {
    var counts: array<vec2u, OWNED>; // in the tile, and in the row
    var sum = vec2u();
    if thread < OWNERS {
        #for j OWNED
            let digit = thread * OWNED + j;
            let in_row = histogram[(tile.row * p.passes + p.this_pass) * RADIX + digit];
            var count = 0u;
            #for cluster CLUSTERS
                count += counter(cluster * RADIX + digit);
            #end
            publish(digit, select(OWN_COUNT, RUNNING_COUNT, tile.index == 0), count);
            counts[j] = vec2u(count, select(count, in_row, p.tiles > 1));
            sum += counts[j];
        #end
    }
    var start = sum_before(sum);
    if thread < OWNERS {
        #for j OWNED
            digits[j] = Digit(counts[j].x, tile.row_start + start.y - start.x, 0, tile.index);
            var place = start.x;
            #for cluster CLUSTERS
                place += atomicExchange(&counters[cluster * RADIX + thread * OWNED + j], place);
            #end
            start += counts[j];
        #end
    }
    workgroupBarrier();
}

#if VALUE_WORDS
#write BINDING_VALUES_OUT values_out: array<Value>
#read BINDING_VALUES values_in: array<Value>

// A thread's items are CLUSTER apart, from `mine` on. Those past the tile's end repeat its last.
fn move_values(mine: u32, size: u32, last: u32) {
    let first = tile.index * TILE;
    var values: array<vec2u, ITEMS>;
    if p.numbers_values != 0 {
        #for i ITEMS
            values[i] = vec2u(first + mine + i * CLUSTER, 0);
        #end
    } else {
        #for i ITEMS
            values[i] = widen_value(values_in[tile.row_start + first + min(mine + i * CLUSTER, size - 1)]);
        #end
    }
    workgroupBarrier();
    #for i ITEMS
        stage(places[i] & 0xFFFF, values[i], VALUE_WORDS);
    #end
    workgroupBarrier();
    if thread < size {
        #for i ITEMS
            let place = min(i * THREADS + thread, last);
            values_out[counter(OFFSETS + (places[i] >> 16)) + place] = narrow_value(unstage(place, VALUE_WORDS));
        #end
    }
}
#end

fn stage_key(i: u32, first: u32) {
    let place = (places[i] & 0xFFFF) - first;
    if ROUNDS == 1 || place < ROUND {
        stage(place, keys[i], KEY_WORDS);
    }
}

// Returns its digit.
fn store_key(place: u32, first: u32) -> u32 {
    let key = unstage(place - first, KEY_WORDS);
    #if KEEPS_KEYS
    keys_out[counter(OFFSETS + digit_of(key)) + place] = narrow_key(from_ordered(key, p.restore));
    #end
    return digit_of(key);
}

fn run(group: u32) {
    let turn = take_turn(group);
    let first = turn % p.tiles * TILE;
    var count = p.keys.count;
    if p.keys.count_at != NIB_NO_GPU_COUNT {
        count = agree(keys_in_row());
    }
    if first >= count {
        return;
    }
    tile = Tile(turn / p.tiles, turn % p.tiles, (p.first_row + turn / p.tiles) * p.keys.count, first + TILE >= count);
    let size = min(count - first, TILE);
    let mine = thread / CLUSTER * CLUSTER * ITEMS + thread % CLUSTER;

    #for i ITEMS
        keys[i] = widen_key(keys_in[tile.row_start + first + min(mine + i * CLUSTER, size - 1)]);
    #end
    // A short tile is filled with keys that sort last.
    if size < TILE || (p.order.negative | p.order.low | p.order.high) != 0 {
        #for i ITEMS
            keys[i] = select(vec2u(0xFFFFFFFF), to_ordered(keys[i]), mine + i * CLUSTER < size);
        #end
    }
    #for i ITEMS
        atomicAdd(&counters[thread / CLUSTER * RADIX + digit_of(keys[i])], 1u);
    #end
    workgroupBarrier();
    scan_counts();
    #for i ITEMS
        places[i] = take_place(digit_of(keys[i]));
        stage_key(i, 0);
    #end
    #if !OFFSETS
    workgroupBarrier();
    #end
    find_offsets();

    // In a short tile a thread stores its last item again, which costs less than a branch for each.
    let last = thread + (max(size - 1, thread) - thread) / THREADS * THREADS;
    #for r ROUNDS
        #if r > 0
        workgroupBarrier();
            #for i ITEMS
            stage_key(i, r * ROUND);
            #end
        workgroupBarrier();
        #end
        if r * ROUND + thread < size {
            #for j min(ROUND_ITEMS, ITEMS - r * ROUND_ITEMS)
                places[r * ROUND_ITEMS + j] |= store_key(min(r * ROUND + j * THREADS + thread, last), r * ROUND) << 16;
            #end
        }
    #end
    #if VALUE_WORDS
    move_values(mine, size, last);
    #end
}
