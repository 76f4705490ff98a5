// gpu_submissions MODEL: how steps are cut into submissions, on made-up GPUs of different speeds.
#include "engine/context.h"
#include "gpu/null/null.h"
#include "unit.h"

static const char *model_path;

static double slowness(void *user, const nib_dispatch *dispatch) {
    (void)dispatch;
    return *(const double *)user;
}

// In the last of some decoding steps, where the class's limit is a small part of one.
static size_t count_submissions(double times_slower) {
    nib_gpu *gpu;
    nib_model *model;
    nib_context *context;
    nib_sequence *s;
    ASSERT_OK(nib_null_open(&(nib_null_device){.slowness = slowness, .user = &times_slower}, &gpu, &err));
    gpu->tuning.submission_work = 1e-4;
    ASSERT_OK(nib_model_open(gpu, model_path, NULL, &model, &err));
    ASSERT_OK(
        nib_context_create(model, &(nib_context_options){sizeof(nib_context_options), .tokens = 64}, &context, &err));
    ASSERT_OK(nib_sequence_create(context, &s, &err));
    ASSERT_OK(nib_sequence_append(s, (nib_token[]){1}, 1, &err));
    ASSERT_OK(nib_sequence_generate(s, &(nib_generate_params){.struct_size = sizeof(nib_generate_params)}, &err));
    for (int i = 0; i < 10; i++)
        ASSERT_OK(nib_sequence_next(s, &(nib_outcome){0}, &(nib_token){0}, &err));
    size_t count = context->slots[0].plan->recordings[0].count;
    nib_context_destroy(context);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return count;
}

static void only_a_quick_gpu_gets_longer_submissions(void **state) {
    (void)state;
    assert_int_equal(count_submissions(1), 1);
    assert_true(count_submissions(1e6) > 2);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_quick_gpu_gets_longer_submissions)};
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
