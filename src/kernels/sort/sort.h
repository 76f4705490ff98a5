// Sorts, histograms and top-k as their planners get them: checked, with their defaults filled in.
#ifndef NIB_KERNELS_SORT_SORT_H
#define NIB_KERNELS_SORT_SORT_H

#include "kernels/sort/shaders.h"
#include "nibble/sort.h"

typedef struct nib_key_rows {
    nib_span span;
    nib_span gpu_count; // empty, or aligned and ending with the count
    uint32_t count, rows;
    uint32_t words; // of 32 bits in a key
    uint32_t first_bit, bits;
    bool is_signed, is_float; // a float is also signed
    bool descending;
} nib_key_rows;

typedef struct nib_sort_job {
    nib_key_rows keys;
    nib_span values, scratch;
    uint32_t value_words;
    bool argsort;
    // For tests. If n is not 0, every n-th tile starts only after all the others, and those tiles go backwards.
    uint32_t stall_every;
} nib_sort_job;

typedef struct nib_top_k_job {
    nib_key_rows keys;
    nib_span top_keys, top_indices, scratch;
    uint32_t k;
} nib_top_k_job;

static inline uint32_t nib_digit_count(const nib_key_rows *keys) {
    return (keys->bits + NIB_DIGIT_BITS - 1) / NIB_DIGIT_BITS;
}

// The size of an array that has `words` words for each key.
static inline uint64_t nib_bytes_for_keys(const nib_key_rows *keys, uint32_t words) {
    return 4 * (uint64_t)words * keys->rows * keys->count;
}

// All the checks of nib_cmd_sort.
nib_status nib_read_sort_job(const nib_gpu *gpu, const nib_sort_params *params, nib_sort_job *job, nib_error *err);

#endif
