// Planning sorts, histograms and top-k. No count, and no k, is 0.
#ifndef NIB_KERNELS_SORT_PLANS_H
#define NIB_KERNELS_SORT_PLANS_H

#include "gpu/call.h"
#include "kernels/sort/sort.h"

uint64_t nib_sort_scratch(const nib_gpu *gpu, const nib_sort_job *job);
void nib_plan_sort(nib_plan *plan, const nib_sort_job *job);
void nib_plan_histogram(nib_plan *plan, const nib_key_rows *keys, nib_span counts);
uint64_t nib_top_k_scratch(const nib_gpu *gpu, const nib_top_k_job *job);
void nib_plan_top_k(nib_plan *plan, const nib_top_k_job *job);

// tuning.c: the numbers that suit a device. See the shaders for their meaning.

// A sort with fewer than NIB_SORT_FEW_TILES tiles may get smaller ones, down to NIB_SORT_LEAST_TILE keys.
enum { NIB_SORT_FEW_TILES = 512, NIB_SORT_LEAST_TILE = 256 };

typedef struct nib_pass_shape {
    uint32_t threads, items, look_ahead, patience;
    bool tickets;
    uint32_t rounds;
    bool checks_bounds; // see nib_call
} nib_pass_shape;

// The keys in a large sort's tile, even if the device later has to give up its subgroups. Scratch is sized for this.
uint32_t nib_assured_tile(const nib_gpu *gpu, const nib_sort_job *job);

nib_pass_shape nib_pass_shape_for(const nib_gpu *gpu, const nib_sort_job *job);

// For the shaders that read keys in a loop.
typedef struct nib_read_shape {
    uint32_t threads, items;
    uint32_t parts; // workgroups for each row
} nib_read_shape;

nib_read_shape nib_histogram_shape(const nib_gpu *gpu, const nib_key_rows *keys);
nib_read_shape nib_top_k_shape(const nib_gpu *gpu, const nib_key_rows *keys);

#endif
