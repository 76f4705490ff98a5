// sort_pass: moves keys and values into the order of one digit, keeping the order of equal digits.
// Layout  Between passes keys are in their ordered form. A row is cut into tiles of THREADS * ITEMS keys.
// Work    A workgroup takes a tile, and a cluster of neighbouring threads takes a stretch of that. Clusters count their
//         digits; a scan of the counts gives each cluster its places in the sorted tile; the keys go to those places in
//         shared memory, and from there to the output in runs. Values follow by the same places.
// Sync    A run goes after the row's smaller digits, known from the histogram, and after the same digit in earlier
//         tiles, known from sort_look_back.glsl.
// Bound   Memory: each key and value is read once and written once. Each end of a run is a partial write, so the
//         larger the tile, the faster.
#version 460
#extension GL_KHR_memory_scope_semantics : require
#include "gpu/common.glsl"
#include "kernels/sort/radix.glsl"

WORDS_IN(BINDING_VALUES, load_value, VALUE_WORDS)
WORDS_OUT(BINDING_KEYS_OUT, store_key, KEY_WORDS)
WORDS_OUT(BINDING_VALUES_OUT, store_value, VALUE_WORDS)
BUFFER(BINDING_HISTOGRAM, readonly, uint, histogram);
BUFFER(BINDING_TICKETS, , uint, tickets);
BUFFER(BINDING_STATES, coherent, uint, states);

const uint CLUSTER = SUBGROUP > 1 ? SUBGROUP : 16, CLUSTERS = THREADS / CLUSTER;
const uint OFFSETS = CLUSTER < 32 ? 0 : CLUSTERS * RADIX; // small clusters leave no room: the first one's counters are reused
const uint TILE = THREADS * ITEMS, PLANES = KEY_WORDS == 2 || VALUE_WORDS == 2 ? 2 : 1;
const uint ROUND_ITEMS = (ITEMS + ROUNDS - 1) / ROUNDS, ROUND = THREADS * ROUND_ITEMS;
const uint OWNED = (RADIX + THREADS - 1) / THREADS, OWNERS = RADIX / OWNED; // a thread owns some values of the digit

const uint TICKET = OFFSETS == 0 ? CLUSTERS * RADIX : OFFSETS + RADIX, LATE_TILES = TICKET + 1;

// [cluster][digit], and at OFFSETS [digit]: how far a key's place in the output is from its place in the sorted tile.
shared uint counters[TICKET + 4];
shared uint staged[PLANES * ROUND_ITEMS < 3 ? 3 * THREADS : PLANES * ROUND];

uint digit_of(uvec2 key) {
    if (KEY_WORDS == 1)
        return key.x >> p.keys.first_bit & (1u << p.keys.bits) - 1;
    uint word = p.keys.first_bit < 32 ? key.x : key.y, straddle = p.keys.first_bit < 32 ? 2u << 31 - p.keys.first_bit : 0;
    return (word >> p.keys.first_bit % 32) + key.y * straddle & (1u << p.keys.bits) - 1;
}

// The same in a way that a compiler cannot recognize, or it would keep a register for each key's digit. The scales are
// the powers of two that bring the digit to the top of a word. One formula for straddling digits too makes 64-bit keys
// 20% slower on an H100, unless it uses umulExtended, which Metal gets as an unoptimized call.
uint digit_again(uvec2 key) {
    if (STRADDLES)
        return digit_of(key);
    return key.x * p.low_scale + (KEY_WORDS == 2 ? key.y * p.high_scale : 0) >> 32 - p.keys.bits;
}

#define SCAN_SPACE staged
#include "kernels/sort/radix_scan.glsl"
#include "kernels/sort/sort_look_back.glsl"

// Takes the cluster's next place for `digit`. Threads of a cluster that have the same digit get theirs in order.
uint take_place(uint digit) {
    uint counter = THREAD / CLUSTER * RADIX + digit;
#ifdef SUBGROUPS
    uvec4 ahead = gl_SubgroupLtMask;
    UNROLLED(bit, 8) {
        bool set = (digit & 1u << bit) != 0;
        uvec4 votes = subgroupBallot(set);
        if (!set) // ~votes, on the multiplier: the logic unit has all it can do here
            votes = votes * p.minus_one - 1;
        ahead &= votes;
    }
    uint place = counters[counter];
    UNROLLED(word, (SUBGROUP + 31) / 32)
        place += bitCount(ahead[word]);
    subgroupBarrier();
    atomicAdd(counters[counter], 1);
    subgroupBarrier();
    return place;
#else
    // The counter's high half has a bit for each thread that is asking.
    uint mine = 0x10000u << THREAD % CLUSTER;
    atomicAdd(counters[counter], mine);
    barrier();
    uint seen = counters[counter];
    barrier();
    atomicAdd(counters[counter], 1 - mine);
    return (seen & 0xFFFF) + bitCount((seen & mine - 1) >> 16);
#endif
}

void stage(uint place, uvec2 item, uint words) {
    staged[words * place] = item.x;
    if (words == 2)
        staged[2 * place + 1] = item.y;
}

uvec2 unstage(uint place, uint words) {
    return uvec2(staged[words * place], words == 2 ? staged[2 * place + 1] : 0);
}

// Which of all the rows' tiles this workgroup takes. Clears the counters meanwhile.
uint start_workgroup() {
    if (THREAD == 0) {
        counters[LATE_TILES] = 0;
        if (TICKETS)
            counters[TICKET] = p.tiles > 1 ? atomicAdd(tickets.v[p.this_pass], 1) : GROUP;
    }
    UNROLLED(i, RADIX / CLUSTER)
        counters[i * THREADS + THREAD] = 0;
    barrier();
    uint turn = TICKETS ? counters[TICKET] : GROUP;
    if (p.stall_every == 0)
        return turn;
    uint prompt = p.groups - div_up(p.groups, p.stall_every);
    return turn < prompt ? turn + turn / (p.stall_every - 1) + 1 : (p.groups - 1 - turn) * p.stall_every;
}

// Turns the clusters' counts into their first places, and publishes the tile's counts.
void scan_counts(Tile tile, out Digit digits[OWNED]) {
    uvec2 counts[OWNED], sum = uvec2(0); // in the tile, and in the row
    if (THREAD < OWNERS) {
        UNROLLED(j, OWNED) {
            uint digit = THREAD * OWNED + j, count = 0;
            uint in_row = p.tiles > 1 ? histogram.v[(tile.row * p.passes + p.this_pass) * RADIX + digit] : 0;
            UNROLLED(cluster, CLUSTERS)
                count += counters[cluster * RADIX + digit];
            publish(tile, digit, tile.index == 0 ? RUNNING_COUNT : OWN_COUNT, count);
            counts[j] = uvec2(count, p.tiles > 1 ? in_row : count);
            sum += counts[j];
        }
    }
    uvec2 start = sum_before(sum, OWNERS);
    if (THREAD < OWNERS) {
        UNROLLED(j, OWNED) {
            digits[j] = Digit(counts[j].x, tile.row_start + start.y - start.x, 0, tile.index);
            uint place = start.x;
            UNROLLED(cluster, CLUSTERS) {
                uint counter = cluster * RADIX + THREAD * OWNED + j, count = counters[counter];
                counters[counter] = place;
                place += count;
            }
            start += counts[j];
        }
    }
    barrier();
}

// A thread's items are CLUSTER apart, from `mine` on. Those past the tile's end repeat its last.
void load_values(Tile tile, uint mine, uint size, out uvec2 values[ITEMS]) {
    uint first = tile.index * TILE, start = tile.row_start + first;
    if (p.numbers_values != 0) {
        UNROLLED(i, ITEMS)
            values[i] = uvec2(first + mine + i * CLUSTER, 0);
    } else {
        UNROLLED(i, ITEMS)
            values[i] = load_value(min(start + mine + i * CLUSTER, start + size - 1));
    }
}

void stage_round(uint r, uvec2 keys[ITEMS], uint places[ITEMS]) {
    barrier();
    UNROLLED(i, ITEMS) {
        uint place = (places[i] & 0xFFFF) - r * ROUND;
        if (place < ROUND)
            stage(place, keys[i], KEY_WORDS);
    }
    barrier();
}

void store_round(uint r, uint last, inout uint places[ITEMS]) {
    UNROLLED(j, ROUND_ITEMS) {
        uint i = r * ROUND_ITEMS + j;
        if (i < ITEMS) {
            uint place = min(i * THREADS + THREAD, last);
            uvec2 key = unstage(place - r * ROUND, KEY_WORDS);
            uint digit = digit_again(key);
            if (VALUE_WORDS > 0)
                places[i] |= digit << 16;
            if (KEEPS_KEYS)
                store_key(counters[OFFSETS + digit] + place, from_ordered(key, p.restore));
        }
    }
}

void store_values(uint size, uint last, uvec2 values[ITEMS], uint places[ITEMS]) {
    barrier();
    UNROLLED(i, ITEMS)
        stage(places[i] & 0xFFFF, values[i], VALUE_WORDS);
    barrier();
    if (THREAD < size) {
        UNROLLED(i, ITEMS) {
            uint place = min(i * THREADS + THREAD, last);
            store_value(counters[OFFSETS + (places[i] >> 16)] + place, unstage(place, VALUE_WORDS));
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint turn = start_workgroup(), row = turn / p.tiles, first = turn % p.tiles * TILE, count = keys_in_row();
    if (first >= count)
        return;
    Tile tile = Tile(row, turn % p.tiles, (p.first_row + row) * p.keys.count, first + TILE >= count);
    uint size = min(count - first, TILE), mine = THREAD / CLUSTER * CLUSTER * ITEMS + THREAD % CLUSTER;

    // A short tile is filled with keys that sort last.
    uvec2 keys[ITEMS], values[ITEMS];
    UNROLLED(i, ITEMS)
        keys[i] = load_key(min(tile.row_start + first + mine + i * CLUSTER, tile.row_start + count - 1));
    if (size < TILE || p.order != nib_key_order(0, 0, 0, 0)) {
        UNROLLED(i, ITEMS)
            keys[i] = mine + i * CLUSTER < size ? to_ordered(keys[i], p.order) : uvec2(~0u);
    }
    UNROLLED(i, ITEMS)
        atomicAdd(counters[THREAD / CLUSTER * RADIX + digit_of(keys[i])], 1);
    barrier();
    Digit digits[OWNED];
    scan_counts(tile, digits);

    uint places[ITEMS]; // low half: where item i went; high half: the digit of the i-th key that this thread stores
    UNROLLED(i, ITEMS) {
        places[i] = take_place(digit_again(keys[i]));
        if (ROUNDS == 1 || places[i] < ROUND)
            stage(places[i], keys[i], KEY_WORDS);
    }
    if (OFFSETS == 0)
        barrier();
    find_offsets(tile, digits);
    // No earlier, or the look-back's loads would queue behind these.
    if (VALUE_WORDS > 0)
        load_values(tile, mine, size, values);

    // In a short tile a thread stores its last item again, which costs less than a branch for each.
    uint last = THREAD + (max(size - 1, THREAD) - THREAD) / THREADS * THREADS;
    UNROLLED(r, ROUNDS) {
        if (r > 0)
            stage_round(r, keys, places);
        if (r * ROUND + THREAD < size)
            store_round(r, last, places);
    }
    if (VALUE_WORDS > 0)
        store_values(size, last, values, places);
}
