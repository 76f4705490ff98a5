// Known-answer tests of cooperative matrices, which only the engine uses.
#include "kernels/product/matrix_self_test.h"

#include <string.h>

#include "base/error.h"
#include "base/half.h"
#include "gpu/fallback.h"
#include "kernels/product/matrices.h"
#include "kernels/self_test.h"

enum { EXAM_TOKENS = 17, FEED_ROW_HALVES = NIB_EXAM_COLS + 64 };

typedef struct matrix_exam {
    nib_cmd *cmd;
    nib_buffer *weight, *feed, *answers;
    nib_weight_format format;
} matrix_exam;

static nib_status plan_probe(nib_plan *plan, const void *exam, nib_error *err) {
    (void)err;
    nib_fragment_probe_args args = {.bindings.verdict = ((const matrix_exam *)exam)->answers->span};
    if (nib_has_matrix_product(plan->gpu))
        nib_plan_call(plan, &(nib_call){NIB_SHADER(fragment_probe, &args), .threads = NIB_FRAGMENT_LANES, .groups = 1});
    return NIB_OK;
}

static nib_status plan_exam(nib_plan *plan, const void *job, nib_error *err) {
    const matrix_exam *exam = job;
    (void)err;
    if (nib_has_matrix_product(plan->gpu))
        nib_plan_matrix_product(plan, &(nib_product){&exam->format,
                                                     {exam->weight->span},
                                                     {exam->feed->span},
                                                     {exam->answers->span},
                                                     NIB_EXAM_ROWS,
                                                     EXAM_TOKENS,
                                                     .input = NIB_ACT_F16,
                                                     .output = NIB_Y_F32,
                                                     .y_stride = NIB_EXAM_ROWS,
                                                     .alpha = 1});
    return NIB_OK;
}

static nib_status sit(matrix_exam *exam, nib_planner *planner, nib_error *err) {
    memset(exam->answers->host, 0, (size_t)exam->answers->span.size);
    NIB_TRY(nib_cmd_reset(exam->cmd, err));
    NIB_TRY(nib_cmd_run_planner(exam->cmd, planner, exam, err));
    NIB_TRY(nib_cmd_submit(exam->cmd, err));
    return nib_cmd_wait(exam->cmd, err);
}

static bool has_passed(const matrix_exam *exam) {
    for (uint32_t i = 0; i < EXAM_TOKENS * NIB_EXAM_ROWS; i++)
        if (((const float *)exam->answers->host)[i] != nib_exam_answer(i / NIB_EXAM_ROWS, i % NIB_EXAM_ROWS))
            return false;
    return true;
}

// The feed's layout is feed.glsl's.
static nib_status set_questions(nib_gpu *gpu, matrix_exam *exam, nib_error *err) {
    uint32_t tokens = nib_may_know_fragments(gpu) ? NIB_MAX_TILE_TOKENS : EXAM_TOKENS;
    NIB_TRY(nib_cmd_create(gpu, &exam->cmd, err));
    NIB_TRY(nib_buffer_create_in(gpu, NIB_EXAM_WEIGHT_BYTES, NIB_MEMORY_UPLOAD, &exam->weight, err));
    NIB_TRY(
        nib_buffer_create_in(gpu, sizeof(uint16_t) * FEED_ROW_HALVES * tokens, NIB_MEMORY_UPLOAD, &exam->feed, err));
    NIB_TRY(nib_buffer_create_in(gpu, sizeof(float) * EXAM_TOKENS * NIB_EXAM_ROWS, NIB_MEMORY_READBACK, &exam->answers,
                                 err));
    nib_exam_weight(exam->weight->host, &exam->format);
    uint16_t *row = memset(exam->feed->host, 0, (size_t)exam->feed->span.size);
    for (uint32_t token = 0; token < EXAM_TOKENS; token++, row += FEED_ROW_HALVES) {
        for (uint32_t i = 0; i < NIB_EXAM_COLS; i++)
            row[i] = nib_to_f16(nib_exam_input(token, i % 4 == 1 ? i + 1 : i % 4 == 2 ? i - 1 : i));
        memcpy(row + NIB_EXAM_COLS, &(float){1}, sizeof(float));
    }
    return NIB_OK;
}

static void set_knows_fragments(nib_gpu *gpu, bool knows) {
    nib_mutex_lock(gpu->planning);
    gpu->knows_fragments = knows && nib_has_matrix_product(gpu);
    nib_mutex_unlock(gpu->planning);
}

static nib_status try_matrices(nib_gpu *gpu, matrix_exam *exam, nib_error *err) {
    NIB_TRY(set_questions(gpu, exam, err));
    if (nib_may_know_fragments(gpu)) {
        NIB_TRY(sit(exam, plan_probe, err));
        set_knows_fragments(gpu, *(const uint32_t *)exam->answers->host == 1);
        NIB_TRY(sit(exam, plan_exam, err));
        if (gpu->knows_fragments && has_passed(exam))
            return NIB_OK;
        set_knows_fragments(gpu, false);
        nib_gpu_warn(gpu, "nibble does not know how this driver keeps cooperative matrices: prompts will be slower");
    }
    NIB_TRY(sit(exam, plan_exam, err));
    if (!has_passed(exam))
        nib_gpu_give_up(gpu, NIB_FEATURE_MATRIX, "this driver got a known answer wrong");
    return NIB_OK;
}

nib_status nib_verify_matrices(nib_gpu *gpu, nib_error *err) {
    matrix_exam exam = {0};
    nib_mutex_lock(gpu->self_testing);
    bool is_due = !gpu->has_tried_matrices && nib_gpu_features(gpu) & NIB_FEATURE_MATRIX && nib_has_matrix_product(gpu);
    nib_status status = is_due ? try_matrices(gpu, &exam, err) : NIB_OK;
    gpu->has_tried_matrices = !status;
    nib_mutex_unlock(gpu->self_testing);
    nib_cmd_destroy(exam.cmd);
    nib_buffer_destroy(exam.weight);
    nib_buffer_destroy(exam.feed);
    nib_buffer_destroy(exam.answers);
    return status;
}
