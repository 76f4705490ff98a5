// Integer helpers, and arithmetic that notices overflow.
#ifndef NIB_BASE_ARITH_H
#define NIB_BASE_ARITH_H

#include <stdint.h>

// M_PI and M_LOG2E are POSIX, not standard C.
#define NIB_PI 3.14159265358979323846
#define NIB_LOG2E 1.44269504088896340736

#define NIB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NIB_MAX(a, b) ((a) > (b) ? (a) : (b))
#define NIB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NIB_DIV_UP(a, b) ((a) / (b) + ((a) % (b) != 0))
#define NIB_ROUND_UP(a, b) (NIB_DIV_UP(a, b) * (b))

// These stick at UINT64_MAX, which no file or buffer holds, so one comparison checks a whole expression.
static inline uint64_t nib_sat_add(uint64_t a, uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t nib_sat_mul(uint64_t a, uint64_t b) {
    return b != 0 && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

// The largest power of two that is at most n, or 1.
static inline uint32_t nib_pow2_floor(uint32_t n) {
    uint32_t power = 1;
    while (power <= n / 2)
        power *= 2;
    return power;
}

// The smallest power of two that is at least n, for n up to 2^31.
static inline uint32_t nib_pow2_ceil(uint32_t n) {
    return n <= 1 ? 1 : nib_pow2_floor(n - 1) * 2;
}

// Unlike tolower, it does not depend on the host program's locale.
static inline int nib_ascii_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

#endif
