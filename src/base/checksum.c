#include "base/checksum.h"

#include <stdatomic.h>
#include <string.h>

#include "base/arith.h"
#include "base/system.h"

enum { LANES = 4, STRIPE_BYTES = LANES * 8, PART_BYTES = 1 << 20, THREADS = 8 };

static const uint64_t P1 = 0x9E3779B185EBCA87U, P2 = 0xC2B2AE3D27D4EB4FU, P3 = 0x165667B19E3779F9U,
                      P4 = 0x85EBCA77C2B2AE63U, P5 = 0x27D4EB2F165667C5U;

static uint64_t rotate(uint64_t value, unsigned bits) {
    return value << bits | value >> (64 - bits);
}

static uint64_t load(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static uint64_t absorb(uint64_t lane, uint64_t value) {
    return rotate(lane + value * P2, 31) * P1;
}

static uint64_t hash_stripes(const uint8_t *at, size_t count, uint64_t seed) {
    uint64_t a = seed + P1 + P2, b = seed + P2, c = seed, d = seed - P1;
    for (; count; count--, at += STRIPE_BYTES) {
        a = absorb(a, load(at, 8));
        b = absorb(b, load(at + 8, 8));
        c = absorb(c, load(at + 16, 8));
        d = absorb(d, load(at + 24, 8));
    }
    const uint64_t lanes[LANES] = {a, b, c, d};
    uint64_t hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    for (size_t i = 0; i < LANES; i++)
        hash = (hash ^ absorb(0, lanes[i])) * P1 + P4;
    return hash;
}

uint64_t nib_xxh64(const void *bytes, size_t size, uint64_t seed) {
    const uint8_t *data = bytes;
    size_t at = size - size % STRIPE_BYTES;
    uint64_t hash = (at ? hash_stripes(data, at / STRIPE_BYTES, seed) : seed + P5) + size;
    for (; size - at >= 8; at += 8)
        hash = rotate(hash ^ absorb(0, load(data + at, 8)), 27) * P1 + P4;
    for (; size - at >= 4; at += 4)
        hash = rotate(hash ^ load(data + at, 4) * P1, 23) * P2 + P3;
    for (; at < size; at++)
        hash = rotate(hash ^ data[at] * P5, 11) * P1;
    hash = (hash ^ hash >> 33) * P2;
    hash = (hash ^ hash >> 29) * P3;
    return hash ^ hash >> 32;
}

typedef struct summing {
    const uint8_t *bytes;
    size_t size;
    _Atomic uint64_t sum;
} summing;

static void add_part(void *user, size_t index) {
    summing *s = user;
    size_t start = index * PART_BYTES;
    s->sum += nib_xxh64(s->bytes + start, NIB_MIN(s->size - start, PART_BYTES), index);
}

uint64_t nib_checksum_in_parts(const void *bytes, size_t size) {
    summing s = {.bytes = bytes, .size = size};
    nib_parallel_for(NIB_DIV_UP(size, PART_BYTES), THREADS, add_part, &s);
    return s.sum;
}
