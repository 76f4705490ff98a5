#include "kernels/product/matmul_matrix.h"

enum { SUBGROUPS = 4, SHARED_BYTES = 26624 };

bool nib_has_matrix_product(const nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    return info->features & NIB_FEATURE_MATRIX && info->max_shared_bytes >= SHARED_BYTES &&
           info->max_invocations >= SUBGROUPS * info->subgroup_size;
}

void nib_plan_matmul_matrix(nib_plan *plan, const nib_product *p) {
    nib_matrix_shape matrix = plan->gpu->matrix;
    nib_matmul_args common = nib_product_args(p);
    nib_matmul_matrix_args args = {
        .constants = {.product = common.constants, .matrix_m = matrix.m, .matrix_n = matrix.n, .matrix_k = matrix.k},
        .params = common.params,
        .bindings = common.bindings,
    };
    uint32_t threads = SUBGROUPS * plan->gpu->info.subgroup_size;
    uint64_t tiles = (uint64_t)NIB_DIV_UP(p->rows, NIB_MATMUL_TILE) * nib_count_token_tiles(p, NIB_MATMUL_TILE);
    nib_plan_product_call(plan, p, (nib_call){NIB_SHADER(matmul_matrix, &args), .threads = threads, .groups = tiles});
}
