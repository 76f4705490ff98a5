#include "kernels/product/matmul_matrix.h"

#include "kernels/product/tiles.h"

// Every device has these, unless the caller has lowered its limits. The smallest tile needs less.
enum { LEAST_SHARED_BYTES = 16384, LEAST_SUBGROUPS = 4 };

bool nib_has_matrix_product(const nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    return info->features & NIB_FEATURE_MATRIX && info->max_shared_bytes >= LEAST_SHARED_BYTES &&
           info->max_invocations >= LEAST_SUBGROUPS * info->subgroup_size;
}

void nib_plan_matmul_matrix(nib_plan *plan, const nib_product *p) {
    nib_matrix_shape matrix = plan->gpu->matrix;
    nib_tile tile = nib_shape_tile(plan->gpu, NIB_TILE_MATRICES, p->rows, p->tokens, p->routes.tile);
    nib_product_common common = nib_product_args(p);
    nib_matmul_matrix_args args = {
        .constants = {.product = common.constants,
                      .matrix_m = matrix.m,
                      .matrix_n = matrix.n,
                      .matrix_k = matrix.k,
                      .row_matrices = tile.shape.row_units,
                      .token_matrices = tile.shape.token_units,
                      .row_subgroups = tile.shape.row_parts,
                      .token_subgroups = tile.shape.token_parts,
                      .step_blocks = tile.shape.step_blocks},
        .params = common.params,
        .bindings = common.bindings,
    };
    uint64_t groups = (uint64_t)NIB_DIV_UP(p->rows, tile.rows) * nib_count_token_tiles(p, tile.tokens);
    nib_plan_product_call(plan, p,
                          (nib_call){NIB_SHADER(matmul_matrix, &args), .threads = tile.threads, .groups = groups});
}
