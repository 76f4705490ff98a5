#include "kernels/product/matrices.h"

#include <math.h>

#include "base/arith.h"
#include "kernels/product/matmul_fragments.h"
#include "kernels/product/tiles.h"

// The most that any shape of the shaders with fragments needs. The binding is for activations
// with their NIB_MAX_TILE_TOKENS spare rows.
enum { FRAGMENT_THREADS = 512, FRAGMENT_SHARED_BYTES = 40960, FRAGMENT_BINDING_BYTES = 64 << 20 };

bool nib_may_know_fragments(const nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    bool is_square =
        gpu->matrix.m == NIB_FRAGMENT_SIDE && gpu->matrix.n == NIB_FRAGMENT_SIDE && gpu->matrix.k == NIB_FRAGMENT_SIDE;
    return gpu->tuning.fragment_tokens && is_square && info->subgroup_size == NIB_FRAGMENT_LANES &&
           info->max_shared_bytes >= FRAGMENT_SHARED_BYTES && info->max_invocations >= FRAGMENT_THREADS &&
           info->max_binding_bytes >= FRAGMENT_BINDING_BYTES;
}

// An expert with one slot more than a tile holds has its weights decoded twice, so a tile has room above the mean.
uint32_t nib_routed_tile(const nib_gpu *gpu, nib_activation_format input, uint32_t slots, uint32_t experts) {
    static const uint32_t sizes[] = {16, 32, 48, 64, 96};
    double mean = (double)slots / experts, room = mean + 2 * sqrt(mean);
    if (!nib_is_f16(input) || !gpu->knows_fragments)
        return nib_tile_for_slots(gpu, input == NIB_ACT_F16, room);
    for (size_t i = 0; i < NIB_COUNT(sizes); i++)
        if (sizes[i] >= room)
            return sizes[i];
    return NIB_MAX_TILE_TOKENS;
}

void nib_plan_matrix_product(nib_plan *plan, const nib_product *p) {
    if (plan->gpu->knows_fragments)
        nib_plan_matmul_fragments(plan, p);
    else
        nib_plan_matmul_matrix(plan, p);
}
