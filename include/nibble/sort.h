// A stable radix sort, the digit histogram that it is built on, and top-k. docs/sort.md is the manual.
//
// Recording  These only record, like the kernels of kernels.h. No workgroup waits without a bound for another.
// Barriers   All spans are read and written in compute shaders alone, and each call orders its own dispatches. Yours
//            are the barrier before, from whatever last used any of the spans (scratch and gpu_count too) to compute
//            shader reads and writes, and the barrier after, from compute shader writes to whatever comes next.
// Order      Integers by value. Floats in IEEE total order: -NaN, -Inf, ..., -0, +0, ..., +Inf, +NaN. No key's bits
//            change, and equal keys keep their order, also when descending.
// Bits       Bit ranges and digits are those of a key's ordered form: an unsigned key as it is, a signed key or a
//            positive float with its top bit inverted, and a negative float with every bit inverted.
// Limits     rows * count is under 2^30, and the keys, like the values, fit in max_binding_bytes.
#ifndef NIBBLE_SORT_H
#define NIBBLE_SORT_H

#include "gpu.h"

typedef enum nib_key_type {
    NIB_KEY_U32 = 0,
    NIB_KEY_I32 = 1,
    NIB_KEY_F32 = 2,
    NIB_KEY_U64 = 3,
    NIB_KEY_I64 = 4,
    NIB_KEY_F64 = 5,
} nib_key_type;

typedef enum nib_sort_values {
    NIB_VALUES_NONE = 0,
    NIB_VALUES_32 = 1, // values of 32 bits move with their keys
    NIB_VALUES_64 = 2,
    NIB_VALUES_ARGSORT = 3, // the keys are only read; `values` receives their u32 indices in the row, in sorted order
} nib_sort_values;

// Sorts each row in place.
typedef struct nib_sort_params {
    size_t struct_size;
    nib_span keys;    // [rows][count]
    nib_span values;  // [rows][count]
    nib_span scratch; // nib_sort_scratch_size bytes, whose contents matter neither before nor after
    // Optional: a u32, at any multiple of 4 bytes, that is read when the work runs. Only that many keys of each row,
    // and at most `count`, are sorted; the rest of the row is not written.
    nib_span gpu_count;
    uint64_t count; // in a row
    uint32_t rows;  // 0 means 1
    nib_key_type key_type;
    nib_sort_values value_type;
    // Orders by bits first_bit to end_bit - 1, at one pass for each 8; the other bits are carried along. An end_bit
    // of 0 means the key's width.
    uint32_t first_bit, end_bit;
    bool descending;
} nib_sort_params;

// Looks at none of the spans. The size may be 0, and is enough for any smaller count too.
NIB_API nib_status nib_sort_scratch_size(const nib_gpu *gpu, const nib_sort_params *params, uint64_t *size,
                                         nib_error *err);
NIB_API nib_status nib_cmd_sort(nib_cmd *cmd, const nib_sort_params *params, nib_error *err);

// Counts every 8-bit digit in one read of the keys. Digit d starts at bit first_bit + 8 * d, and the last one ends at
// end_bit. The other members are as for a sort.
typedef struct nib_histogram_params {
    size_t struct_size;
    nib_span keys;   // [rows][count]
    nib_span counts; // u32 [rows][ceil((end_bit - first_bit) / 8)][256]; all are written
    nib_span gpu_count;
    uint64_t count;
    uint32_t rows;
    nib_key_type key_type;
    uint32_t first_bit, end_bit;
} nib_histogram_params;

NIB_API nib_status nib_cmd_histogram(nib_cmd *cmd, const nib_histogram_params *params, nib_error *err);

// The first k of a stable descending sort of each row, found by radix selection: only those k are sorted.
typedef struct nib_top_k_params {
    size_t struct_size;
    nib_span keys;        // [rows][count], only read
    nib_span top_keys;    // [rows][k]
    nib_span top_indices; // u32 [rows][k], in the row
    nib_span scratch;     // nib_top_k_scratch_size bytes
    uint64_t count;
    uint32_t rows; // 0 means 1
    uint32_t k;    // at most count
    nib_key_type key_type;
    bool smallest; // the first k of an ascending sort
} nib_top_k_params;

NIB_API nib_status nib_top_k_scratch_size(const nib_gpu *gpu, const nib_top_k_params *params, uint64_t *size,
                                          nib_error *err);
NIB_API nib_status nib_cmd_top_k(nib_cmd *cmd, const nib_top_k_params *params, nib_error *err);

#endif
