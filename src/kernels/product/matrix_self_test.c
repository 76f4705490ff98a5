// Known answers for the products on cooperative matrices. Sets gpu->knows_fragments.
#include <string.h>

#include "base/error.h"
#include "base/half.h"
#include "gpu/fallback.h"
#include "kernels/product/known_product.h"
#include "kernels/product/matrices.h"

enum {
    TOKENS = NIB_FRAGMENT_SIDE + 1, // a whole matrix, and the start of another
    ROW_HALVES = NIB_KNOWN_COLS + NIB_F16_TAIL_BYTES / sizeof(uint16_t),
};

typedef struct matrix_test {
    nib_cmd *cmd;
    nib_buffer *weight, *x, *results;
} matrix_test;

// Either planner plans nothing if the matrices have been given up because they did not compile.
static nib_status plan_probe(nib_plan *plan, const void *job, nib_error *err) {
    const matrix_test *test = job;
    (void)err;
    nib_fragment_probe_args args = {.bindings.verdict = test->results->span};
    if (nib_has_matrix_product(plan->gpu))
        nib_plan_call(plan, &(nib_call){NIB_SHADER(fragment_probe, &args), .threads = NIB_FRAGMENT_LANES, .groups = 1});
    return NIB_OK;
}

static nib_status plan_product(nib_plan *plan, const void *job, nib_error *err) {
    const matrix_test *test = job;
    (void)err;
    nib_weight_format format = nib_known_format();
    nib_product product = {.format = &format,
                           .weight.span = test->weight->span,
                           .x.span = test->x->span,
                           .y.span = test->results->span,
                           .rows = NIB_KNOWN_ROWS,
                           .tokens = TOKENS,
                           .input = NIB_ACT_F16,
                           .output = NIB_Y_F32,
                           .y_stride = NIB_KNOWN_ROWS,
                           .alpha = 1};
    if (nib_has_matrix_product(plan->gpu))
        nib_plan_matrix_product(plan, &product);
    return NIB_OK;
}

static nib_status run(matrix_test *test, nib_planner *planner, nib_error *err) {
    memset(test->results->host, 0, (size_t)test->results->span.size);
    NIB_TRY(nib_cmd_reset(test->cmd, err));
    NIB_TRY(nib_cmd_run_planner(test->cmd, planner, test, err));
    NIB_TRY(nib_cmd_submit(test->cmd, err));
    return nib_cmd_wait(test->cmd, err);
}

static nib_status try_product(matrix_test *test, nib_verdict *verdict, nib_error *err) {
    NIB_TRY(run(test, plan_product, err));
    *verdict = nib_judge_known_product(test->results->host, NIB_TYPE_F32, TOKENS, 1);
    return NIB_OK;
}

// As NIB_ACT_F16, which activations.glsl describes.
static void write_inputs(uint16_t *row) {
    static const uint32_t order[] = {0, 2, 1, 3};
    const float divisor = 1;
    for (uint32_t token = 0; token < TOKENS; token++, row += ROW_HALVES) {
        for (uint32_t i = 0; i < NIB_KNOWN_COLS; i++) {
            uint32_t block = i / NIB_BLOCK_VALUES, piece = block / 4 * 16 + i / 8 % 4 * 4 + block % 4;
            row[8 * piece + i % 8] = nib_to_f16(nib_known_input(token, i - i % 4 + order[i % 4]));
        }
        memcpy(row + NIB_KNOWN_COLS, &divisor, sizeof divisor);
    }
}

static nib_status begin(nib_gpu *gpu, matrix_test *test, nib_error *err) {
    uint32_t tokens_read = nib_may_know_fragments(gpu) ? NIB_MAX_TILE_TOKENS : TOKENS;
    size_t x_bytes = sizeof(uint16_t) * ROW_HALVES * tokens_read, y_bytes = sizeof(float) * TOKENS * NIB_KNOWN_ROWS;
    NIB_TRY(nib_cmd_create(gpu, &test->cmd, err));
    NIB_TRY(nib_buffer_create_in(gpu, NIB_KNOWN_WEIGHT_BYTES, NIB_MEMORY_UPLOAD, &test->weight, err));
    NIB_TRY(nib_buffer_create_in(gpu, x_bytes, NIB_MEMORY_UPLOAD, &test->x, err));
    NIB_TRY(nib_buffer_create_in(gpu, y_bytes, NIB_MEMORY_READBACK, &test->results, err));
    nib_known_weight(test->weight->host);
    write_inputs(memset(test->x->host, 0, x_bytes));
    return NIB_OK;
}

static void set_knows_fragments(nib_gpu *gpu, bool knows) {
    nib_mutex_lock(gpu->planning);
    gpu->knows_fragments = knows && nib_has_matrix_product(gpu);
    nib_mutex_unlock(gpu->planning);
}

// First it tries the shaders that build matrices in registers, and then those that go through shared memory.
static nib_status try_matrices(nib_gpu *gpu, matrix_test *test, nib_error *err) {
    nib_verdict verdict = NIB_WRONG;
    NIB_TRY(begin(gpu, test, err));
    if (nib_may_know_fragments(gpu)) {
        NIB_TRY(run(test, plan_probe, err));
        set_knows_fragments(gpu, *(const uint32_t *)test->results->host == 1);
        if (gpu->knows_fragments)
            NIB_TRY(try_product(test, &verdict, err));
        if (verdict == NIB_WRONG) {
            set_knows_fragments(gpu, false);
            nib_gpu_warn(gpu,
                         "nibble does not know how this driver keeps cooperative matrices: prompts will be slower");
        }
    }
    if (verdict == NIB_WRONG)
        NIB_TRY(try_product(test, &verdict, err));
    if (verdict == NIB_SUBNORMALS_WRONG)
        nib_gpu_give_up(gpu, NIB_FEATURE_MATRIX, "this driver's f16 arithmetic loses subnormal values");
    else if (verdict == NIB_WRONG)
        nib_gpu_give_up(gpu, NIB_FEATURE_MATRIX, "this driver got a known answer wrong");
    return NIB_OK;
}

nib_status nib_gpu_verify_matrices(nib_gpu *gpu, nib_error *err) {
    matrix_test test = {0};
    nib_mutex_lock(gpu->self_testing);
    bool is_due = !gpu->has_tried_matrices && nib_gpu_features(gpu) & NIB_FEATURE_MATRIX && nib_has_matrix_product(gpu);
    nib_status status = is_due ? try_matrices(gpu, &test, err) : NIB_OK;
    gpu->has_tried_matrices = !status;
    nib_mutex_unlock(gpu->self_testing);
    nib_cmd_destroy(test.cmd);
    nib_buffer_destroy(test.weight);
    nib_buffer_destroy(test.x);
    nib_buffer_destroy(test.results);
    return status;
}
