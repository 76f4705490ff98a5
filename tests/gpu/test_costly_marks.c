// gpu_costly_marks MODEL: slices on a device whose marks are too costly to put before each dispatch.
#include "base/arith.h"
#include "gpu/null/null.h"
#include "nibble/nibble.h"
#include "unit.h"

static const char *model_path;

// Generates a frame at a time. Returns the mean time of the later slices, when the costs have been learned.
static double settled_seconds(nib_context *context, nib_cmd *cmd, double budget) {
    enum { FRAMES = 400, SETTLED = 100 };
    nib_sequence *s;
    ASSERT_OK(nib_sequence_create(context, &s, &err));
    ASSERT_OK(nib_sequence_append(s, (nib_token[]){1}, 1, &err));
    ASSERT_OK(nib_sequence_generate(s, &(nib_generate_params){.struct_size = sizeof(nib_generate_params)}, &err));
    double sum = 0, seconds;
    for (int frame = 0; frame < FRAMES; frame++) {
        bool busy;
        ASSERT_OK(nib_cmd_reset(cmd, &err));
        ASSERT_OK(nib_context_record(context, cmd, budget, &busy, &err));
        assert_true(busy);
        assert_true(cmd->mark_count == 2 || !cmd->gpu->has_costly_marks);
        ASSERT_OK(nib_cmd_submit(cmd, &err));
        ASSERT_OK(nib_context_retire(context, cmd, &seconds, &err));
        sum += frame >= FRAMES - SETTLED ? seconds : 0;
    }
    return sum / (double)SETTLED;
}

static double run_on_device(bool has_costly_marks, double budget) {
    nib_gpu *gpu;
    nib_model *model;
    nib_context *context;
    nib_cmd *cmd;
    // That tuning lets a dispatch be cut into parts as small as this model needs.
    ASSERT_OK(nib_null_open(&(nib_null_device){.limits.tuning = "software"}, &gpu, &err));
    gpu->has_costly_marks = has_costly_marks;
    ASSERT_OK(nib_model_open(gpu, model_path, NULL, &model, &err));
    nib_context_options options = {.struct_size = sizeof options, .tokens = 4096, .is_sliced = true};
    ASSERT_OK(nib_context_create(model, &options, &context, &err));
    ASSERT_OK(nib_cmd_create(gpu, &cmd, &err));
    double seconds = settled_seconds(context, cmd, budget);
    nib_cmd_destroy(cmd);
    nib_context_destroy(context);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return seconds;
}

static void two_marks_a_slice_keep_it_near_its_budget(void **state) {
    static const double budgets[] = {1e-7, 2e-7, 3e-7}; // a step takes 1.8e-7 on the null device's clock
    (void)state;
    for (size_t i = 0; i < NIB_COUNT(budgets); i++) {
        double seconds = run_on_device(true, budgets[i]), with_all_marks = run_on_device(false, budgets[i]);
        if (seconds > budgets[i] || seconds < 0.8 * with_all_marks)
            STOP("slices take %g seconds of %g, and %g with all marks", seconds, budgets[i], with_all_marks);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_marks_a_slice_keep_it_near_its_budget)};
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
