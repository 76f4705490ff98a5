// The numbers that suit a class of device. Any values give right results.
#ifndef NIB_GPU_TUNING_H
#define NIB_GPU_TUNING_H

#include "nibble/gpu.h"

enum {
    NIB_VENDOR_NVIDIA = 0x10DE,
    NIB_VENDOR_INTEL = 0x8086,
    NIB_VENDOR_AMD = 0x1002,
    NIB_VENDOR_APPLE = 0x106B,
    NIB_VENDOR_QUALCOMM = 0x5143,
};

// See matvec.comp.
typedef struct nib_matvec_tuning {
    uint32_t lanes;    // the most threads that share a row; a power of two
    uint32_t rows;     // the most that a thread works on at once; a power of two
    uint32_t tile;     // the rows of a workgroup, for a large matrix; a power of two
    uint32_t resident; // threads that the device runs at once, given the registers that this shape takes
    uint32_t threads;  // the fewest in a workgroup
} nib_matvec_tuning;

// What a tiled product multiplies: int8 or floats in matmul.comp, or f16 in matmul_matrix.comp.
typedef enum nib_tile_kind { NIB_TILE_BYTES, NIB_TILE_FLOATS, NIB_TILE_MATRICES, NIB_TILE_KINDS } nib_tile_kind;

// The largest workgroup of such a product; all are powers of two. Its parts are patches in matmul.comp, and subgroups
// in matmul_matrix.comp. A part's units are each thread's tokens in the first, and matrices in the second.
typedef struct nib_tile_tuning {
    uint32_t row_parts, token_parts;
    uint32_t row_units, token_units;
    uint32_t step_blocks;  // of 32 columns, between barriers
    uint32_t busy_threads; // a product that would have fewer shares its work among more; 0 if it never changes size
} nib_tile_tuning;

// The most that a thread keeps sums for at once, which its registers bound.
typedef struct nib_register_tuning {
    uint32_t integer_tokens, float_tokens; // in matvec.comp, by the type of the activations; powers of two
    uint32_t heads;                        // in attend.comp; at most 4
    uint32_t attention_sums;               // floats of the result, in a prompt's attention; 16, 32 or 64
    bool has_short_chunks;                 // delta_chunks.comp never takes its longer ones
} nib_register_tuning;

typedef struct nib_tuning {
    const char *name;
    uint32_t cores;        // 0 if unknown
    uint32_t busy_threads; // about how many keep the whole device busy
    uint32_t max_threads;  // in a workgroup

    nib_register_tuning registers;
    nib_tile_tuning tiles[NIB_TILE_KINDS];

    nib_matvec_tuning bytes;   // for one token whose activations are integers
    nib_matvec_tuning split;   // for one token of floats, which the shader splits into integers
    nib_matvec_tuning floats;  // for one token of floats that stay floats
    nib_matvec_tuning several; // for more than one token
    uint32_t matvec_tokens;    // more tokens than this go to a tiled product
    uint32_t fragment_tokens;  // so do this many, if it is matmul_fragments.comp; 0 where that is not to be tried
    uint32_t emitting_tokens;  // up to this many, that shader writes the next product's activations itself

    uint32_t attention_threads; // in a workgroup that takes several heads which share their keys
    uint32_t head_threads;      // in one that takes a single head with few keys
    uint32_t unsplit_keys;      // attention over more keys than this is split among workgroups
    uint32_t split_groups;      // ... up to this many workgroups in all

    uint32_t slow_features;    // nib_feature bits that measuring found to be a loss
    bool has_large_sort_tiles; // see sort/tuning.c

    float row_cost;      // of a further row's arithmetic, as a share of a decoding step. It decides how many drafts pay
    float tile_row_cost; // the same from the fifth row on, where a tile of known fragments takes the rows together

    double submission_work; // the most in one submission, in 10^9 of nib_dispatch_work: well under a second's worth
} nib_tuning;

// `cores` is 0 where the driver does not say.
nib_tuning nib_tuning_for(uint32_t vendor, uint32_t cores, const nib_gpu_info *info);

// For a name that has passed the check.
nib_tuning nib_tuning_named(const char *name, uint32_t cores);
nib_status nib_check_tuning_name(const char *name, nib_error *err);

#endif
