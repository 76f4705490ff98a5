// nib_gpu_verify. It first tries the bare operations, in a shader that no wrong answer can lead astray, and only then
// real kernels.
#include "kernels/self_test.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/half.h"
#include "gpu/fallback.h"
#include "kernels/plans.h"
#include "kernels/shaders.h"
#include "kernels/sort/plans.h"

enum { BLOCKS = NIB_EXAM_COLS / 32, KEYS = 640, KEY_BITS = 16 };

// The GPU's copy is bound in parts, each a multiple of 256 bytes.
typedef struct sheet {
    uint32_t probe[64]; // the features that failed, how many threads were numbered, and a 1
    float x[NIB_EXAM_COLS];
    uint8_t weight[NIB_EXAM_WEIGHT_BYTES], bytes[1280];
    union {
        float floats[64];
        uint16_t halves[128];
    } y;
    uint32_t keys[KEYS];
    uint8_t scratch[16384];
} sheet;

#define PART(exam, member) nib_subspan((exam)->work->span, offsetof(sheet, member), sizeof((sheet *)0)->member)

typedef struct nib_self_test {
    nib_cmd *cmd;
    nib_buffer *questions, *work, *answers;
    uint32_t features; // as they were for the work that is running
    uint32_t threads;
    bool is_running, has_probed;
} nib_self_test;

static int code_at(uint32_t row, uint32_t column) {
    return (int)((row * 5 + column * 3 + column / 7 + row * column / 11) % 16) - 8;
}

static float scale_at(uint32_t row, uint32_t block) {
    return (row + block) % 3 ? 1.0F / 16 : -1.0F / 32;
}

void nib_exam_weight(uint8_t *prepared, nib_weight_format *format) {
    nib_weight_format_of(&(nib_weight_shape){0, NIB_LAYOUT_Q4_0, NIB_EXAM_ROWS, NIB_EXAM_COLS}, format, NULL);
    for (uint32_t row = 0; row < NIB_EXAM_ROWS; row++, prepared += format->row_bytes) {
        for (uint32_t i = 0; i < NIB_EXAM_COLS / 2; i++)
            prepared[i] =
                (uint8_t)((code_at(row, i / 4 * 8 + i % 4) & 15) | (code_at(row, i / 4 * 8 + i % 4 + 4) & 15) << 4);
        for (uint32_t block = 0; block < BLOCKS; block++)
            memcpy(prepared + NIB_EXAM_COLS / 2 + (size_t)2 * block, &(uint16_t){nib_to_f16(scale_at(row, block))}, 2);
    }
}

float nib_exam_input(uint32_t token, uint32_t column) {
    return column % 32 == (column / 32 + token) % 32 ? 127 : (float)((column * 37 + token * 11) % 201) - 100;
}

float nib_exam_answer(uint32_t token, uint32_t row) {
    float sum = 0;
    for (uint32_t column = 0; column < NIB_EXAM_COLS; column++)
        sum += scale_at(row, column / 32) * (float)code_at(row, column) * nib_exam_input(token, column);
    return sum;
}

// Stretches of equal digits, and the key's own index above them.
static uint32_t key_at(uint32_t index) {
    return index << KEY_BITS | index / 3 * 7 % 5 << 8 | index * index % 23;
}

// A software driver takes longer to compile the sort than a program may run.
static bool sorts(const nib_gpu *gpu, uint32_t features) {
    return features & NIB_FEATURE_SUBGROUPS && !gpu->info.is_software;
}

static nib_status plan_exam(nib_plan *plan, const void *job, nib_error *err) {
    nib_self_test *exam = (nib_self_test *)job;
    (void)err;
    exam->features = plan->gpu->info.features;
    if (!exam->has_probed) {
        exam->threads = nib_plan_threads(plan, 128);
        nib_probe_args args = {.bindings.verdict = PART(exam, probe)};
        nib_plan_call(plan, &(nib_call){NIB_SHADER(probe, &args), .threads = exam->threads, .groups = 1});
        return NIB_OK;
    }
    nib_weight_format format;
    nib_weight_shape shape = {0, NIB_LAYOUT_Q4_0, NIB_EXAM_ROWS, NIB_EXAM_COLS};
    nib_weight_format_of(&shape, &format, NULL);
    nib_plan_quantize(plan, &(nib_quantize_params){0, PART(exam, x), PART(exam, bytes), NIB_EXAM_COLS, NIB_TYPE_Q8_1});
    nib_plan_linear(plan, &format,
                    &(nib_linear_params){0, &shape, PART(exam, weight), PART(exam, bytes), PART(exam, y), NIB_TYPE_Q8_1,
                                         exam->features & NIB_FEATURE_F16 ? NIB_TYPE_F16 : NIB_TYPE_F32, 1, 1, 1});
    if (sorts(plan->gpu, exam->features))
        nib_plan_sort(
            plan, &(nib_sort_job){{PART(exam, keys), {0}, KEYS, 1, 1, 0, KEY_BITS}, .scratch = PART(exam, scratch)});
    return NIB_OK;
}

static bool is_sorted(const uint32_t *keys) {
    for (uint32_t i = 0, last = 0; i < KEYS; i++) {
        uint32_t index = keys[i] >> KEY_BITS, rank = keys[i] << KEY_BITS | index;
        if (index >= KEYS || keys[i] != key_at(index) || (i > 0 && rank <= last))
            return false;
        last = rank;
    }
    return true;
}

static uint32_t find_suspects(const nib_gpu *gpu, const nib_self_test *exam) {
    const sheet *s = exam->answers->host;
    if (!exam->has_probed)
        return (s->probe[NIB_PROBE_FAILED] |
                (s->probe[NIB_PROBE_THREADS] == exam->threads ? 0 : NIB_FEATURE_SUBGROUPS)) &
               exam->features;
    if (sorts(gpu, exam->features) && !is_sorted(s->keys))
        return NIB_FEATURE_SUBGROUPS;
    for (uint32_t row = 0; row < NIB_EXAM_ROWS; row++) {
        float answer = nib_exam_answer(0, row);
        if (exam->features & NIB_FEATURE_F16 ? s->y.halves[row] != nib_to_f16(answer) : s->y.floats[row] != answer)
            return exam->features & ~(uint32_t)NIB_FEATURE_MATRIX;
    }
    return 0;
}

static nib_status begin(nib_gpu *gpu, nib_error *err) {
    nib_self_test *exam = gpu->self_test = NIB_NEW(nib_self_test, 1);
    if (!exam)
        return nib_out_of_memory(err);
    NIB_TRY(nib_cmd_create(gpu, &exam->cmd, err));
    NIB_TRY(nib_buffer_create_in(gpu, sizeof(sheet), NIB_MEMORY_UPLOAD, &exam->questions, err));
    NIB_TRY(nib_buffer_create_in(gpu, sizeof(sheet), NIB_MEMORY_READBACK, &exam->answers, err));
    NIB_TRY(
        gpu->ops->buffer_create(gpu, sizeof(sheet), NIB_MEMORY_DEVICE, &exam->work, err)); // not the caller's to count
    sheet *s = memset(exam->questions->host, 0, sizeof *s);
    s->probe[NIB_PROBE_ONE] = 1;
    nib_weight_format format;
    nib_exam_weight(s->weight, &format);
    for (uint32_t i = 0; i < NIB_EXAM_COLS; i++)
        s->x[i] = nib_exam_input(0, i);
    for (uint32_t i = 0; i < KEYS; i++)
        s->keys[i] = key_at(i);
    return NIB_OK;
}

static nib_status submit(nib_self_test *exam, nib_error *err) {
    NIB_TRY(nib_cmd_reset(exam->cmd, err));
    NIB_TRY(nib_cmd_copy(exam->cmd, exam->questions->span, exam->work->span, err));
    NIB_TRY(nib_cmd_barrier(exam->cmd, err));
    NIB_TRY(nib_cmd_run_planner(exam->cmd, plan_exam, exam, err));
    NIB_TRY(nib_cmd_barrier(exam->cmd, err));
    NIB_TRY(nib_cmd_copy(exam->cmd, exam->work->span, exam->answers->span, err));
    exam->is_running = true;
    return nib_cmd_submit(exam->cmd, err);
}

static nib_status advance(nib_gpu *gpu, bool block, nib_error *err) {
    for (bool finished; !gpu->is_verified && nib_gpu_features(gpu);) {
        if (!gpu->self_test)
            NIB_TRY(begin(gpu, err));
        nib_self_test *exam = gpu->self_test;
        if (!exam->is_running)
            NIB_TRY(submit(exam, err));
        NIB_TRY(gpu->ops->cmd_poll(exam->cmd, block, &finished, err));
        if (!finished)
            return NIB_OK;
        exam->is_running = false;
        uint32_t suspects = find_suspects(gpu, exam);
        if (suspects)
            nib_gpu_give_up(gpu, suspects, "this driver got a known answer wrong");
        gpu->is_verified = !suspects && exam->has_probed;
        exam->has_probed |= !suspects;
    }
    gpu->is_verified = true;
    return NIB_OK;
}

void nib_self_test_abandon(nib_gpu *gpu) {
    nib_self_test *exam = gpu->self_test;
    if (!exam)
        return;
    nib_cmd_destroy(exam->cmd);
    nib_buffer_destroy(exam->questions);
    nib_buffer_destroy(exam->answers);
    if (exam->work)
        gpu->ops->buffer_destroy(exam->work);
    free(exam);
    gpu->self_test = NULL;
}

nib_status nib_gpu_verify(nib_gpu *gpu, bool *finished, nib_error *err) {
    nib_mutex_lock(gpu->self_testing);
    nib_status status = advance(gpu, !finished, err);
    if (finished)
        *finished = gpu->is_verified;
    if (status || gpu->is_verified)
        nib_self_test_abandon(gpu);
    nib_mutex_unlock(gpu->self_testing);
    return status;
}
