#include "kernels/product/matrices.h"

#include <math.h>

#include "base/arith.h"
#include "kernels/product/tiles.h"

// The most that any shape of matmul_fragments.comp or attend_fragments.comp needs. The binding is for activations
// with their NIB_MAX_TILE_TOKENS spare rows.
enum { FRAGMENT_THREADS = 256, FRAGMENT_SHARED_BYTES = 34816, FRAGMENT_BINDING_BYTES = 64 << 20 };

enum { SUBGROUP_ROWS = 2 * NIB_FRAGMENT_SIDE, ROUTED_ROW_SUBGROUPS = 4 }; // in matmul_fragments.comp

bool nib_may_know_fragments(const nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    bool is_square =
        gpu->matrix.m == NIB_FRAGMENT_SIDE && gpu->matrix.n == NIB_FRAGMENT_SIDE && gpu->matrix.k == NIB_FRAGMENT_SIDE;
    return gpu->tuning.fragments[0].token_tiles && is_square && info->subgroup_size == NIB_FRAGMENT_LANES &&
           info->max_shared_bytes >= FRAGMENT_SHARED_BYTES && info->max_invocations >= FRAGMENT_THREADS &&
           info->max_binding_bytes >= FRAGMENT_BINDING_BYTES;
}

// An expert with one slot more than a tile holds has its weights decoded twice, so a tile has room above the mean.
uint32_t nib_routed_tile(const nib_gpu *gpu, nib_activation_format input, uint32_t slots, uint32_t experts) {
    static const uint32_t sizes[] = {16, 32, 48, 64, 96};
    if (input != NIB_ACT_F16 || !gpu->knows_fragments)
        return nib_tile_for_slots(gpu, input == NIB_ACT_F16, (double)slots / experts);
    double mean = (double)slots / experts;
    for (size_t i = 0; i < NIB_COUNT(sizes); i++)
        if (sizes[i] >= mean + 2 * sqrt(mean))
            return sizes[i];
    return NIB_MAX_TILE_TOKENS;
}

static uint64_t fragment_groups(const nib_product *p, const nib_fragment_tuning *t) {
    return (uint64_t)NIB_DIV_UP(p->rows, SUBGROUP_ROWS * t->row_subgroups) *
           nib_count_token_tiles(p, NIB_FRAGMENT_SIDE * t->token_tiles);
}

static const nib_fragment_tuning *quickest_tiles(const nib_tuning *tuning, const nib_product *p) {
    const nib_fragment_tuning *quickest = tuning->fragments;
    uint64_t least = UINT64_MAX;
    for (const nib_fragment_tuning *t = quickest; t < tuning->fragments + NIB_COUNT(tuning->fragments); t++) {
        uint64_t time = NIB_MAX(t->alone, t->shared * NIB_DIV_UP(fragment_groups(p, t), tuning->cores));
        if (time < least) {
            least = time;
            quickest = t;
        }
    }
    return quickest;
}

static void plan_with_fragments(nib_plan *plan, const nib_product *p) {
    // There are always enough experts to fill the device.
    nib_fragment_tuning routed = {
        .token_tiles = p->routes.tile / NIB_FRAGMENT_SIDE, .row_subgroups = ROUTED_ROW_SUBGROUPS, .column_splits = 1};
    const nib_fragment_tuning *t = p->routes.tile ? &routed : quickest_tiles(&plan->gpu->tuning, p);
    nib_product_common common = nib_product_args(p);
    common.constants.whole_tiles = p->rows % (SUBGROUP_ROWS * t->row_subgroups) == 0;
    nib_matmul_fragments_args args = {
        .constants = {.product = common.constants,
                      .token_tiles = t->token_tiles,
                      .row_subgroups = t->row_subgroups,
                      .column_splits = t->column_splits},
        .params = common.params,
        .bindings = common.bindings,
    };
    uint32_t threads = NIB_FRAGMENT_LANES * t->row_subgroups * t->column_splits;
    nib_plan_product_call(
        plan, p, (nib_call){NIB_SHADER(matmul_fragments, &args), .threads = threads, .groups = fragment_groups(p, t)});
}

void nib_plan_matrix_product(nib_plan *plan, const nib_product *p) {
    if (plan->gpu->knows_fragments)
        plan_with_fragments(plan, p);
    else
        nib_plan_matmul_matrix(plan, p);
}
