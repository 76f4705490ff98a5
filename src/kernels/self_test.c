// The self-test has two stages. The probe tries the bare operations, in a shader that no wrong answer can lead astray.
// Then real kernels run. After a wrong answer the likeliest culprit is given up, and the stage runs again.
#include "kernels/self_test.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/fallback.h"
#include "kernels/plans.h"
#include "kernels/product/known_product.h"
#include "kernels/shaders.h"
#include "kernels/sort/plans.h"

enum { PROBE_THREADS = 128 };

// These are enough for a few tiles and two passes of the sort, and for its scratch on any device.
enum { KEYS = 640, KEY_BITS = 16, SORT_SCRATCH_BYTES = 16384 };

// It makes some of the answers subnormal, where they are f16.
static const float ALPHA = 0x1p-8F;

// All that the test reads and writes. Each member is bound by itself, so it starts on the largest span_alignment.
enum { ALIGNMENT = 256 };
#define PADDED(bytes) (((bytes) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT)
typedef struct test_data {
    uint32_t probe[ALIGNMENT / sizeof(uint32_t)];
    float x[NIB_KNOWN_COLS];
    uint8_t weight[PADDED(NIB_KNOWN_WEIGHT_BYTES)];
    uint8_t quantized_x[PADDED(NIB_KNOWN_COLS / NIB_BLOCK_VALUES * NIB_Q8_1_BLOCK_BYTES)];
    union {
        float floats[PADDED(NIB_KNOWN_ROWS * sizeof(float)) / sizeof(float)];
        uint16_t halves[NIB_KNOWN_ROWS];
    } y;
    uint32_t keys[PADDED(KEYS * sizeof(uint32_t)) / sizeof(uint32_t)];
    uint8_t scratch[SORT_SCRATCH_BYTES];
} test_data;

#define SPAN_OF(test, member) \
    nib_subspan((test)->device->span, offsetof(test_data, member), sizeof((test_data *)0)->member)

typedef enum test_stage { PROBE, KERNELS, PASSED } test_stage;

typedef struct nib_self_test {
    nib_cmd *cmd;
    nib_buffer *inputs, *device, *results; // each is a test_data
    test_stage stage;
    bool is_running;
    uint32_t features, probe_threads; // as they were for the work that is running
} nib_self_test;

// The digits come in stretches of equal ones. Above them is the key's own index, which shows whether a sort is stable.
static uint32_t key_at(uint32_t index) {
    return index << KEY_BITS | index / 3 * 7 % 5 << NIB_DIGIT_BITS | index * index % 23;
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

// A software driver takes longer to compile the sort than a program may run.
static bool sorts(const nib_gpu *gpu, const nib_self_test *test) {
    return test->features & NIB_FEATURE_SUBGROUPS && !gpu->info.is_software;
}

static nib_type y_type_of(const nib_self_test *test) {
    return test->features & NIB_FEATURE_F16 ? NIB_TYPE_F16 : NIB_TYPE_F32;
}

static void plan_probe(nib_plan *plan, nib_self_test *test) {
    test->probe_threads = nib_plan_threads(plan, PROBE_THREADS);
    nib_probe_args args = {.bindings.verdict = SPAN_OF(test, probe)};
    nib_plan_call(plan, &(nib_call){NIB_SHADER(probe, &args), .threads = test->probe_threads, .groups = 1});
}

static void plan_kernels(nib_plan *plan, const nib_self_test *test) {
    nib_quantize_params quantize = {
        .x = SPAN_OF(test, x), .y = SPAN_OF(test, quantized_x), .count = NIB_KNOWN_COLS, .y_type = NIB_TYPE_Q8_1};
    nib_plan_quantize(plan, &quantize);

    nib_weight_format format = nib_known_format();
    nib_linear_params linear = {.shape = &(nib_weight_shape){.rows = NIB_KNOWN_ROWS},
                                .prepared = SPAN_OF(test, weight),
                                .x = quantize.y,
                                .y = SPAN_OF(test, y),
                                .x_type = quantize.y_type,
                                .y_type = y_type_of(test),
                                .m = 1,
                                .batch = 1,
                                .alpha = ALPHA};
    nib_plan_linear(plan, &format, &linear);

    nib_sort_job sort = {.keys = {.span = SPAN_OF(test, keys), .count = KEYS, .rows = 1, .words = 1, .bits = KEY_BITS},
                         .scratch = SPAN_OF(test, scratch)};
    if (sorts(plan->gpu, test))
        nib_plan_sort(plan, &sort);
}

static nib_status plan_stage(nib_plan *plan, const void *job, nib_error *err) {
    nib_self_test *test = (nib_self_test *)job;
    (void)err;
    test->features = plan->gpu->info.features;
    if (test->stage == PROBE)
        plan_probe(plan, test);
    else
        plan_kernels(plan, test);
    return NIB_OK;
}

static void set_keeps_subnormals(nib_gpu *gpu, bool keeps) {
    nib_mutex_lock(gpu->planning);
    gpu->keeps_f16_subnormals = keeps;
    nib_mutex_unlock(gpu->planning);
}

// Returns whether there was anything to give up.
static bool give_up(nib_gpu *gpu, uint32_t suspects) {
    if (suspects)
        nib_gpu_give_up(gpu, suspects, "this driver got a known answer wrong");
    return suspects != 0;
}

// These two return the stage that runs next.
static test_stage judge_probe(nib_gpu *gpu, const nib_self_test *test) {
    const uint32_t *verdict = ((const test_data *)test->results->host)->probe;
    uint32_t failed = verdict[NIB_PROBE_FAILED];
    if (verdict[NIB_PROBE_THREADS] != test->probe_threads)
        failed |= NIB_FEATURE_SUBGROUPS;
    if (give_up(gpu, failed & test->features))
        return PROBE;
    set_keeps_subnormals(gpu, verdict[NIB_PROBE_KEPT] == test->probe_threads);
    return KERNELS;
}

static test_stage judge_kernels(nib_gpu *gpu, const nib_self_test *test) {
    const test_data *results = test->results->host;
    if (sorts(gpu, test) && !is_sorted(results->keys)) {
        give_up(gpu, NIB_FEATURE_SUBGROUPS);
        return KERNELS;
    }
    nib_verdict verdict = nib_judge_known_product(&results->y, y_type_of(test), 1, ALPHA);
    // A driver's compiler may keep subnormals in one shader and flush them in another.
    if (verdict == NIB_SUBNORMALS_WRONG && gpu->keeps_f16_subnormals) {
        set_keeps_subnormals(gpu, false);
        return KERNELS;
    }
    uint32_t suspects = verdict == NIB_ALL_RIGHT ? 0 : test->features & ~(uint32_t)NIB_FEATURE_MATRIX;
    return give_up(gpu, suspects) ? KERNELS : PASSED;
}

static nib_status begin(nib_gpu *gpu, nib_error *err) {
    nib_self_test *test = gpu->self_test = NIB_NEW(nib_self_test, 1);
    if (!test)
        return nib_out_of_memory(err);
    NIB_TRY(nib_cmd_create(gpu, &test->cmd, err));
    NIB_TRY(nib_buffer_create_in(gpu, sizeof(test_data), NIB_MEMORY_UPLOAD, &test->inputs, err));
    NIB_TRY(nib_buffer_create_in(gpu, sizeof(test_data), NIB_MEMORY_READBACK, &test->results, err));
    // This goes straight to the back end, so that it does not count against the caller's limit on memory.
    NIB_TRY(gpu->ops->buffer_create(gpu, sizeof(test_data), NIB_MEMORY_DEVICE, &test->device, err));
    test_data *inputs = memset(test->inputs->host, 0, sizeof *inputs);
    inputs->probe[NIB_PROBE_ONE] = 1;
    nib_known_weight(inputs->weight);
    for (uint32_t i = 0; i < NIB_KNOWN_COLS; i++)
        inputs->x[i] = nib_known_input(0, i);
    for (uint32_t i = 0; i < KEYS; i++)
        inputs->keys[i] = key_at(i);
    return NIB_OK;
}

static nib_status submit(nib_self_test *test, nib_error *err) {
    NIB_TRY(nib_cmd_reset(test->cmd, err));
    NIB_TRY(nib_cmd_copy(test->cmd, test->inputs->span, test->device->span, err));
    NIB_TRY(nib_cmd_barrier(test->cmd, err));
    NIB_TRY(nib_cmd_run_planner(test->cmd, plan_stage, test, err));
    NIB_TRY(nib_cmd_barrier(test->cmd, err));
    NIB_TRY(nib_cmd_copy(test->cmd, test->device->span, test->results->span, err));
    test->is_running = true;
    return nib_cmd_submit(test->cmd, err);
}

static nib_status advance(nib_gpu *gpu, bool block, nib_error *err) {
    while (!gpu->is_verified) {
        if (!gpu->self_test)
            NIB_TRY(begin(gpu, err));
        nib_self_test *test = gpu->self_test;
        if (!test->is_running)
            NIB_TRY(submit(test, err));
        bool finished;
        NIB_TRY(gpu->ops->cmd_poll(test->cmd, block, &finished, err));
        if (!finished)
            return NIB_OK;
        test->is_running = false;
        test->stage = test->stage == PROBE ? judge_probe(gpu, test) : judge_kernels(gpu, test);
        // The kernels need not run where there is neither a feature to give up nor trust in subnormals to withdraw.
        bool is_baseline = !nib_gpu_features(gpu) && !gpu->keeps_f16_subnormals;
        gpu->is_verified = test->stage == PASSED || (test->stage == KERNELS && is_baseline);
    }
    return NIB_OK;
}

void nib_self_test_abandon(nib_gpu *gpu) {
    nib_self_test *test = gpu->self_test;
    if (!test)
        return;
    nib_cmd_destroy(test->cmd);
    nib_buffer_destroy(test->inputs);
    nib_buffer_destroy(test->results);
    if (test->device)
        gpu->ops->buffer_destroy(test->device);
    free(test);
    gpu->self_test = NULL;
}

nib_status nib_gpu_verify(nib_gpu *gpu, bool *finished, nib_error *err) {
    nib_mutex_lock(gpu->self_testing);
    nib_status status = advance(gpu, !finished, err);
    if (status) // what the probe saw has not been confirmed
        set_keeps_subnormals(gpu, false);
    if (finished)
        *finished = gpu->is_verified;
    if (status || gpu->is_verified)
        nib_self_test_abandon(gpu);
    nib_mutex_unlock(gpu->self_testing);
    return status;
}
