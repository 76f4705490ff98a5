// The engine's products on cooperative matrices.
#include "base/arith.h"
#include "ops/feeds.h"

extern const nib_shader nib_shader_matmul_matrix, nib_shader_matmul_fragments;

enum {
    MATRIX_SHARED_BYTES = 26624,
    FRAGMENT_SHARED_BYTES = 34816,
    FRAGMENT_THREADS = 256,
    FRAGMENT_BINDING_BYTES = 64 << 20
};

bool nib_may_know_fragments(const nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    return gpu->tuning.fragments[0].token_tiles && gpu->matrix_size == 16 && info->subgroup_size == 32 &&
           info->max_shared_bytes >= FRAGMENT_SHARED_BYTES && info->max_invocations >= FRAGMENT_THREADS &&
           info->max_binding_bytes >= FRAGMENT_BINDING_BYTES;
}

bool nib_has_matrix_product(nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    return info->features & NIB_FEATURE_MATRIX && info->max_shared_bytes >= MATRIX_SHARED_BYTES &&
           info->max_invocations >= 4 * info->subgroup_size;
}

static uint64_t fragment_groups(const nib_product *p, const nib_fragment_tuning *t) {
    return (uint64_t)NIB_DIV_UP(p->rows, 32 * t->row_teams) * NIB_DIV_UP(p->tokens, 16 * t->token_tiles);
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

void nib_plan_matrix_product(nib_plan *plan, const nib_product *p) {
    const nib_gpu *gpu = plan->gpu;
    nib_call call = nib_product_call(p);
    uint32_t *constants = call.constants + NIB_PRODUCT_OWN_CONSTANTS;
    if (gpu->knows_fragments) {
        const nib_fragment_tuning *t = quickest_tiles(&gpu->tuning, p);
        call.shader = &nib_shader_matmul_fragments;
        call.threads = 32 * t->row_teams * t->column_teams;
        call.groups = fragment_groups(p, t);
        call.constants[NIB_PRODUCT_WHOLE_TILES] = p->rows % (32 * t->row_teams) == 0;
        constants[0] = t->token_tiles;
        constants[1] = t->row_teams;
        constants[2] = t->column_teams;
    } else {
        call.shader = &nib_shader_matmul_matrix;
        call.threads = 4 * plan->gpu->info.subgroup_size;
        call.groups = (uint64_t)NIB_DIV_UP(p->rows, 64) * NIB_DIV_UP(p->tokens, 64);
        constants[0] = gpu->matrix_size;
    }
    nib_plan_call(plan, &call);
}
