// cmocka with the headers that it needs before it, and a seeded random generator.
#ifndef NIB_TESTS_UNIT_H
#define NIB_TESTS_UNIT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "nibble/base.h"

// Ends the test. cmocka's failures jump out, which static analysis cannot see without the abort.
#define STOP(...) \
    do { \
        fail_msg(__VA_ARGS__); \
        abort(); \
    } while (0)

// These two give `call` a nib_error named err.
#define ASSERT_OK(call) \
    do { \
        nib_error err = {0}; \
        if ((call) != NIB_OK) \
            STOP("%s: %s", #call, err.message); \
    } while (0)

#define ASSERT_FAILS(call, expected, words) \
    do { \
        nib_error err = {0}; \
        nib_status got_ = (call); \
        if (got_ != (expected) || err.status != got_ || !strstr(err.message, words)) \
            STOP("%s gave status %d, \"%s\"; expected %d, \"%s\"", #call, got_, err.message, expected, words); \
    } while (0)

// Zeroed, and never NULL.
static inline void *must_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        STOP("%s", "out of memory");
    return memory;
}

// SplitMix64.
static inline uint64_t random_u64(uint64_t *state) {
    uint64_t z = *state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit) {
    return (uint32_t)((random_u64(state) >> 32) * limit >> 32);
}

// In (0, 1).
static inline double random_unit(uint64_t *state) {
    return ((double)(random_u64(state) >> 12) + 0.5) * 0x1p-52;
}

static inline float random_normal(uint64_t *state) {
    double radius = sqrt(-2 * log(random_unit(state)));
    return (float)(radius * cos(2 * M_PI * random_unit(state)));
}

#endif
