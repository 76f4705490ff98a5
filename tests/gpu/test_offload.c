// gpu_offload MODEL: where a mixture's weights go when the driver's budget is too small, on the back end that runs
// nothing.
#include "gpu/null/null.h"
#include "model/model.h"
#include "unit.h"

static const char *model_path;
static const nib_context_options CONTEXT = {.struct_size = sizeof CONTEXT, .tokens = 256};

typedef struct machine {
    uint64_t budget;
    nib_gpu *gpu;
    char warning[sizeof(nib_error)];
    uint64_t all, table; // bytes of the weights, and of the embedding
} machine;

static void keep_warning(void *user, nib_log_level level, const char *message) {
    (void)level;
    strncpy(((machine *)user)->warning, message, sizeof(nib_error) - 1);
}

static void open_machine(machine *m, bool forbids_host_memory) {
    nib_model *model;
    *m = (machine){.budget = 1 << 30};
    nib_null_device device = {
        .host_bytes = 1 << 30,
        .budget = &m->budget,
        .limits = {.log = keep_warning, .log_user = m, .forbids_host_memory = forbids_host_memory}};
    ASSERT_OK(nib_null_open(&device, &m->gpu, &err));
    assert_int_equal(m->gpu->info.memory_bytes, m->budget);
    ASSERT_OK(nib_model_open(m->gpu, model_path, NULL, &model, &err));
    assert_true(model->info.host_bytes == 0 && !*m->warning);
    m->all = model->info.weight_bytes;
    m->table = model->embedding.segments[0].span.size;
    nib_model_close(model);
}

static uint64_t host_bytes_with(machine *m, uint64_t budget, uint64_t spare_bytes) {
    nib_model *model;
    m->budget = budget;
    nib_model_options options = {.struct_size = sizeof options, .spare_bytes = spare_bytes};
    ASSERT_OK(nib_model_open(m->gpu, model_path, &options, &model, &err));
    uint64_t host_bytes = model->info.host_bytes;
    assert_int_equal(model->info.weight_bytes + host_bytes, m->all);
    assert_int_equal(nib_gpu_memory_in_use(m->gpu), model->info.weight_bytes);
    assert_true(model->info.weight_bytes + spare_bytes <= budget);
    nib_model_close(model);
    return host_bytes;
}

static void the_embedding_goes_first_and_then_experts(void **state) {
    machine m;
    (void)state;
    open_machine(&m, false);
    assert_int_equal(host_bytes_with(&m, m.all, 0), 0);
    assert_int_equal(host_bytes_with(&m, m.all, 1), m.table);
    assert_non_null(strstr(m.warning, "next to nothing"));
    assert_int_equal(host_bytes_with(&m, m.all, m.table), m.table);
    assert_true(host_bytes_with(&m, m.all, m.table + 1) > m.table);
    assert_non_null(strstr(m.warning, "MB of experts are in host memory. Each token reads"));
    assert_true(host_bytes_with(&m, m.all - 1, 0) >= m.all / 16);
    nib_gpu_close(m.gpu);
}

static void a_model_is_refused_if_that_is_forbidden_or_not_enough(void **state) {
    (void)state;
    for (int forbids = 0; forbids < 2; forbids++) {
        machine m;
        nib_model *model;
        open_machine(&m, forbids);
        m.budget = forbids ? m.all - 1 : 1000;
        ASSERT_FAILS(nib_model_open(m.gpu, model_path, NULL, &model, &err), NIB_NO_MEMORY, "the weights need");
        assert_true(nib_gpu_memory_in_use(m.gpu) == 0 && !*m.warning);
        nib_gpu_close(m.gpu);
    }
}

// Returns whether it fits.
static bool do_as_estimated(machine *m, uint64_t *host_bytes) {
    nib_memory_estimate *needs;
    nib_model *model;
    nib_context *context = NULL;
    ASSERT_OK(nib_estimate_memory(m->gpu, model_path, NULL, &CONTEXT, &needs, &err));
    assert_int_equal(needs->available_bytes, m->budget);
    nib_model_options options = {.struct_size = sizeof options, .spare_bytes = needs->spare_bytes};
    bool fits = !nib_model_open(m->gpu, model_path, &options, &model, NULL) &&
                !nib_context_create(model, &CONTEXT, &context, NULL);
    assert_int_equal(fits, needs->peak_bytes <= m->budget);
    if (fits) {
        assert_int_equal(model->info.host_bytes, needs->host_bytes);
        assert_int_equal(nib_gpu_memory_in_use(m->gpu),
                         needs->weight_bytes + needs->cache_bytes + needs->working_bytes);
    }
    *host_bytes = needs->host_bytes;
    nib_context_destroy(context);
    nib_model_close(model);
    nib_free(needs);
    return fits;
}

static void the_estimate_holds_for_any_budget(void **state) {
    machine m;
    (void)state;
    open_machine(&m, false);
    uint64_t host_bytes = 0, most_moved = 0;
    for (m.budget = 20 * m.all; do_as_estimated(&m, &host_bytes); m.budget -= m.budget / 16) {
        assert_true(host_bytes >= most_moved);
        most_moved = host_bytes;
    }
    assert_true(most_moved > m.table);
    nib_gpu_close(m.gpu);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_embedding_goes_first_and_then_experts),
        cmocka_unit_test(a_model_is_refused_if_that_is_forbidden_or_not_enough),
        cmocka_unit_test(the_estimate_holds_for_any_budget),
    };
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
