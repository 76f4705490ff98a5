// gpu_tuner MODEL: tuning a made-up GPU, on the back end that runs nothing, and keeping the result.
#include "gpu/null/null.h"
#include "kernels/plans.h"
#include "kernels/product/product.h"
#include "nibble/tune.h"
#include "unit.h"

enum { FEATURES = NIB_FEATURE_SUBGROUPS | NIB_FEATURE_INTEGER_DOT | NIB_FEATURE_MATRIX, USUAL_ROWS = 4 };

static const char *model_path;

// Its matrices are slow, and its matvec is quicker with fewer rows for a thread. But with one row it gets wrong
// answers. It gets hot, and three times slower, once the tuner has reported anything.
typedef struct machine {
    nib_gpu *gpu;
    nib_model *model;
    uint32_t warnings, wrong_answers;
    uint64_t seed;
    bool is_hot;
} machine;

static double slowness(void *user, const nib_dispatch *d) {
    const machine *m = user;
    const char *name = d->pipeline->key.shader->name;
    double cold = strcmp(name, "matmul_matrix") == 0 ? 10 : strcmp(name, "matvec") == 0 ? m->gpu->tuning.bytes.rows : 1;
    return m->is_hot ? 3 * cold : cold;
}

static void run(void *user, const nib_dispatch *d) {
    const machine *m = user;
    if (strcmp(d->pipeline->key.shader->name, "stream") != 0 || m->gpu->tuning.bytes.rows != 1)
        return;
    nib_dispatch copy = *d;
    nib_span results = *nib_stream_destination(&copy);
    for (size_t i = 0; i < results.size / sizeof(nib_logprob); i++)
        ((nib_logprob *)nib_null_bytes(results))[i].value = -1;
}

static bool has_progressed(void *user) {
    return random_below(&((machine *)user)->seed, 2);
}

static void count_message(void *user, nib_log_level level, const char *message) {
    machine *m = user;
    m->is_hot = true;
    m->warnings += level == NIB_LOG_WARNING;
    m->wrong_answers += strcmp(message, "rows for a thread = 1: its answer is wrong") == 0;
}

static void open_machine(machine *m, const char *tuning) {
    *m = (machine){0};
    nib_null_device device = {.features = FEATURES,
                              .limits = {.log = count_message, .log_user = m, .tuning = tuning},
                              .run = run,
                              .slowness = slowness,
                              .has_progressed = has_progressed,
                              .user = m};
    ASSERT_OK(nib_null_open(&device, &m->gpu, &err));
    ASSERT_OK(nib_model_open(m->gpu, model_path, NULL, &m->model, &err));
}

static void close_machine(machine *m) {
    nib_model_close(m->model);
    assert_int_equal(nib_gpu_memory_in_use(m->gpu), 0);
    nib_gpu_close(m->gpu);
}

static bool is_untuned(const machine *m) {
    return m->gpu->info.features == FEATURES && m->gpu->tuning.bytes.rows == USUAL_ROWS && !m->gpu->has_costly_marks;
}

static bool is_tuned(const machine *m) {
    return m->gpu->info.features == (FEATURES & ~NIB_FEATURE_MATRIX) && m->gpu->tuning.bytes.rows == 2;
}

// Stops early once `until` is done.
static void tune(machine *m, float until) {
    nib_tuner *tuner;
    float share = 0;
    ASSERT_OK(nib_tuner_create(m->model, &tuner, &err));
    while (share < until) {
        bool finished;
        float before = share;
        ASSERT_OK(nib_tuner_poll(tuner, 1, &share, &finished, &err));
        assert_true(share >= before && finished == (share == 1));
        assert_true(finished || is_untuned(m));
    }
    nib_tuner_destroy(tuner);
}

static void the_quickest_right_settings_are_kept_and_stored(void **state) {
    machine m, later;
    void *bytes;
    size_t size;
    bool is_used;
    (void)state;
    open_machine(&m, NULL);
    tune(&m, 1);
    assert_true(is_tuned(&m) && m.wrong_answers == 1 && m.warnings == 0);
    assert_int_equal(m.gpu->tuning.registers.heads, 4); // fewer gained nothing
    ASSERT_OK(nib_gpu_save_cache(m.gpu, &bytes, &size, &err));
    open_machine(&later, NULL);
    ASSERT_OK(nib_gpu_load_cache(later.gpu, bytes, size, &is_used, &err));
    assert_true(is_used && is_tuned(&later) && later.warnings == 0);
    nib_free(bytes);
    close_machine(&m);
    close_machine(&later);
}

static void cancelling_changes_nothing(void **state) {
    machine m;
    (void)state;
    open_machine(&m, NULL);
    tune(&m, 0.5F);
    assert_true(is_untuned(&m));
    close_machine(&m);
}

static void a_context_keeps_the_tuning_that_it_started_with(void **state) {
    machine m;
    nib_context *context;
    (void)state;
    open_machine(&m, NULL);
    ASSERT_OK(nib_context_create(m.model, NULL, &context, &err));
    tune(&m, 1);
    assert_true(is_untuned(&m));
    nib_context_destroy(context);
    assert_true(is_tuned(&m));
    close_machine(&m);
}

static void assert_ignored(machine *m, const void *bytes, size_t size) {
    bool is_used;
    uint32_t warnings = m->warnings;
    ASSERT_OK(nib_gpu_load_cache(m->gpu, bytes, size, &is_used, &err));
    assert_true(!is_used && m->warnings == warnings + 1 && is_untuned(m));
}

static void stale_or_damaged_bytes_are_ignored(void **state) {
    machine m, other;
    uint8_t *bytes;
    size_t size;
    (void)state;
    open_machine(&m, NULL);
    open_machine(&other, "amd");
    m.gpu->measured.choices[0] = 1;
    ASSERT_OK(nib_gpu_save_cache(m.gpu, (void **)&bytes, &size, &err));
    assert_ignored(&other, bytes, size);
    for (size_t i = 0; i < size; i++) {
        assert_ignored(&m, bytes, i);
        bytes[i] ^= 1;
        assert_ignored(&m, bytes, size);
        bytes[i] ^= 1;
    }
    nib_free(bytes);
    m.gpu->measured.choices[0] = 2; // which that knob lacks, under a right checksum
    ASSERT_OK(nib_gpu_save_cache(m.gpu, (void **)&bytes, &size, &err));
    assert_ignored(&m, bytes, size);
    nib_free(bytes);
    close_machine(&m);
    close_machine(&other);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quickest_right_settings_are_kept_and_stored),
        cmocka_unit_test(cancelling_changes_nothing),
        cmocka_unit_test(a_context_keeps_the_tuning_that_it_started_with),
        cmocka_unit_test(stale_or_damaged_bytes_are_ignored),
    };
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
