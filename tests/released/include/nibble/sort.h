// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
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
    NIB_VALUES_32 = 1,
    NIB_VALUES_64 = 2,
    NIB_VALUES_ARGSORT = 3,
} nib_sort_values;

typedef struct nib_sort_params {
    size_t struct_size;
    nib_span keys;
    nib_span values;
    nib_span scratch;
    nib_span gpu_count;
    uint64_t count;
    uint32_t rows;
    nib_key_type key_type;
    nib_sort_values value_type;
    uint32_t first_bit, end_bit;
    bool descending;
} nib_sort_params;
NIB_API nib_status nib_sort_scratch_size(const nib_gpu *gpu, const nib_sort_params *params, uint64_t *size,
                                         nib_error *err);
NIB_API nib_status nib_cmd_sort(nib_cmd *cmd, const nib_sort_params *params, nib_error *err);

typedef struct nib_histogram_params {
    size_t struct_size;
    nib_span keys;
    nib_span counts;
    nib_span gpu_count;
    uint64_t count;
    uint32_t rows;
    nib_key_type key_type;
    uint32_t first_bit, end_bit;
} nib_histogram_params;
NIB_API nib_status nib_cmd_histogram(nib_cmd *cmd, const nib_histogram_params *params, nib_error *err);

typedef struct nib_top_k_params {
    size_t struct_size;
    nib_span keys;
    nib_span top_keys;
    nib_span top_indices;
    nib_span scratch;
    uint64_t count;
    uint32_t rows;
    uint32_t k;
    nib_key_type key_type;
    bool smallest;
} nib_top_k_params;
NIB_API nib_status nib_top_k_scratch_size(const nib_gpu *gpu, const nib_top_k_params *params, uint64_t *size,
                                          nib_error *err);
NIB_API nib_status nib_cmd_top_k(nib_cmd *cmd, const nib_top_k_params *params, nib_error *err);

#endif
