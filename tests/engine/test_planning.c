// engine_planning MODEL: a context's memory and plans, for several kinds of GPU, on the back end that runs nothing.
#include "base/arith.h"
#include "gpu/fallback.h"
#include "gpu/null/null.h"
#include "kernels/product/shaders.h"
#include "nibble/embed.h"
#include "ops/sample/shaders.h"
#include "unit.h"

enum { EVERY_FEATURE = NIB_FEATURE_SUBGROUPS | NIB_FEATURE_INTEGER_DOT | NIB_FEATURE_MATRIX | NIB_FEATURE_F16 };

static const char *model_path;
static const nib_null_device DEVICES[] = {
    {.vendor = NIB_VENDOR_NVIDIA, .features = EVERY_FEATURE},
    {.vendor = NIB_VENDOR_AMD, .features = EVERY_FEATURE},
    {.limits = {.max_binding_bytes = 2 << 20, .max_invocations = 128, .max_shared_bytes = 16 << 10}},
};

static void run_steps_of_every_shape(nib_context *context, uint32_t vocabulary) {
    enum { TOKENS = 75 };
    nib_sequence *s;
    float *logits = must_alloc((size_t)TOKENS * vocabulary, sizeof *logits);
    ASSERT_OK(nib_context_compile(context, &err));
    ASSERT_OK(nib_sequence_create(context, &s, &err));
    ASSERT_OK(nib_sequence_append(s, (nib_token[TOKENS]){0}, TOKENS, &err));
    for (uint32_t first = 0; first < TOKENS; first++)
        ASSERT_OK(nib_sequence_logits(s, first, TOKENS - first, logits, &err));
    nib_sequence_destroy(s);
    free(logits);
}

static void embed_texts_of_every_shape(nib_context *context, uint32_t tokens) {
    ASSERT_OK(nib_context_compile(context, &err));
    for (uint32_t count = 1; count <= NIB_MIN(tokens, 90); count++) {
        nib_embed_input input = {sizeof input, .tokens = (nib_token[90]){0}, .token_count = count % 2 ? count : 1};
        for (uint32_t i = 0; i < count; i++)
            ASSERT_OK(nib_embed_add(context, NULL, &input, NULL, &err));
        for (bool busy = true; busy;)
            ASSERT_OK(nib_context_wait(context, &busy, &err));
        nib_embed_clear(context);
    }
}

// Scratch is sized once, and planning fails if an op finds none.
static void scratch_suits_every_step_as_features_are_given_up(void **state) {
    static const nib_context_options OPTIONS[] = {{.tokens = 600, .sequences = 1, .batch = 70, .draft = NIB_DRAFT_AUTO},
                                                  {.tokens = 600, .sequences = 40, .batch = 40},
                                                  {.tokens = 100, .sequences = 3, .batch = 1}};
    (void)state;
    for (size_t i = 0; i < NIB_COUNT(DEVICES) * NIB_COUNT(OPTIONS); i++) {
        nib_gpu *gpu;
        nib_model *model;
        nib_context *context;
        nib_context_options options = OPTIONS[i % NIB_COUNT(OPTIONS)];
        options.struct_size = sizeof options;
        options.kv = i % 2 ? NIB_KV_Q8 : NIB_KV_F16;
        ASSERT_OK(nib_null_open(&DEVICES[i / NIB_COUNT(OPTIONS)], &gpu, &err));
        ASSERT_OK(nib_model_open(gpu, model_path, NULL, &model, &err));
        ASSERT_OK(nib_context_create(model, &options, &context, &err));
        for (bool is_bare = false; !is_bare; nib_gpu_give_up(gpu, gpu->info.features, "this is a test")) {
            is_bare = gpu->info.features == 0;
            if (nib_model_get_info(model)->generates)
                run_steps_of_every_shape(context, nib_model_get_info(model)->vocabulary);
            else
                embed_texts_of_every_shape(context, options.tokens);
        }
        nib_context_destroy(context);
        nib_model_close(model);
        nib_gpu_close(gpu);
    }
}

// Of a workgroup of matmul_fragments.comp, only the number of chains that make a sum may change its bits.
static nib_pipeline_key what_decides_bits(nib_pipeline_key key) {
    nib_matmul_fragments_args args;
    if (key.shader != &nib_shader_matmul_fragments)
        return key;
    memcpy(&args.constants, key.own, sizeof args.constants);
    args.constants.chains *= args.constants.column_splits;
    args.constants.tokens = args.constants.runs = args.constants.row_subgroups = args.constants.column_splits = 0;
    args.constants.shares_input = args.constants.product.whole_tiles = key.common.threads = 0;
    args.constants.lookahead = NIB_AHEAD_NONE;
    args.constants.product.input = NIB_ACT_F16; // as rescale.comp leaves it
    args.constants.norm_pending = false;
    memcpy(key.own, &args.constants, sizeof args.constants);
    return key;
}

static size_t count_pipelines(const nib_gpu *gpu) {
    size_t count = 0;
    for (const nib_pipeline *p = gpu->pipelines.first; p; p = p->next) {
        nib_pipeline_key key = what_decides_bits(p->key);
        bool counts =
            key.shader != &nib_shader_sample && key.shader != &nib_shader_logprobs && key.shader != &nib_shader_rescale;
        for (const nib_pipeline *later = p->next; later && counts; later = later->next) {
            nib_pipeline_key other = what_decides_bits(later->key);
            counts = other.shader != key.shader || memcmp(other.constants, key.constants, sizeof key.constants) != 0;
        }
        count += counts;
    }
    return count;
}

static void one_row_has_all_the_pipelines_of_a_deterministic_context(void **state) {
    (void)state;
    for (size_t i = 0; i < NIB_COUNT(DEVICES); i++) {
        nib_gpu *gpu;
        nib_model *model;
        nib_context *one_row, *context;
        nib_context_options options = {sizeof options, .tokens = 2000, .batch = 1, .is_deterministic = true};
        ASSERT_OK(nib_null_open(&DEVICES[i], &gpu, &err));
        nib_model_options headless = {sizeof headless, .skips_draft_head = true}; // a head has no say in the logits
        ASSERT_OK(nib_model_open(gpu, model_path, &headless, &model, &err));
        ASSERT_OK(nib_context_create(model, &options, &one_row, &err));
        ASSERT_OK(nib_context_compile(one_row, &err));
        size_t pipelines = count_pipelines(gpu);
        options = (nib_context_options){sizeof options, .tokens = 2000,          .sequences = 20,
                                        .batch = 40,    .draft = NIB_DRAFT_AUTO, .is_deterministic = true};
        ASSERT_OK(nib_context_create(model, &options, &context, &err));
        if (nib_model_get_info(model)->generates)
            run_steps_of_every_shape(context, nib_model_get_info(model)->vocabulary);
        else
            embed_texts_of_every_shape(context, options.tokens);
        assert_int_equal(count_pipelines(gpu), pipelines);
        nib_context_destroy(one_row);
        nib_context_destroy(context);
        nib_model_close(model);
        nib_gpu_close(gpu);
    }
}

// Attention takes the rows that are decoding one at a time, and the prompt's in tiles.
static void steps_that_mix_replies_and_a_prompt_are_compiled_ahead(void **state) {
    enum { REPLIES = 5, LONGEST = 1100 };
    static const nib_token zeros[LONGEST];
    (void)state;
    for (size_t i = 0; i < NIB_COUNT(DEVICES); i++) {
        nib_gpu *gpu;
        nib_model *model;
        nib_context *context;
        nib_sequence *s;
        nib_context_options options = {sizeof options, .tokens = 3000, .sequences = REPLIES + 1, .batch = 70};
        ASSERT_OK(nib_null_open(&DEVICES[i], &gpu, &err));
        ASSERT_OK(nib_model_open(gpu, model_path, NULL, &model, &err));
        ASSERT_OK(nib_context_create(model, &options, &context, &err));
        ASSERT_OK(nib_context_compile(context, &err));
        size_t pipelines = count_pipelines(gpu);
        for (uint32_t j = 0; j <= REPLIES && nib_model_get_info(model)->generates; j++) {
            nib_generate_params params = {sizeof params, .max_tokens = 20};
            ASSERT_OK(nib_sequence_create(context, &s, &err));
            ASSERT_OK(nib_sequence_append(s, zeros, j < REPLIES ? 1 : LONGEST, &err));
            ASSERT_OK(nib_sequence_generate(s, &params, &err));
        }
        for (bool busy = true; busy;)
            ASSERT_OK(nib_context_wait(context, &busy, &err));
        assert_int_equal(count_pipelines(gpu), pipelines);
        nib_context_destroy(context);
        nib_model_close(model);
        nib_gpu_close(gpu);
    }
}

// Returns the estimate, after checking it against what opening the model and creating the context really do.
static nib_memory_estimate compare_with_estimate(nib_null_device device, uint64_t memory_bytes) {
    nib_gpu *gpu;
    nib_model *model;
    nib_context *context = NULL;
    nib_memory_estimate *made;
    nib_context_options options = {.struct_size = sizeof options, .tokens = 512, .sequences = 2, .adapters = 1};
    device.limits.max_memory_bytes = memory_bytes;
    ASSERT_OK(nib_null_open(&device, &gpu, &err));
    ASSERT_OK(nib_estimate_memory(gpu, model_path, NULL, &options, &made, &err));
    nib_memory_estimate estimate = *made;
    nib_free(made);
    nib_status status = nib_model_open(gpu, model_path, NULL, &model, NULL);
    if (!status)
        status = nib_context_create(model, &options, &context, NULL);
    assert_int_equal(status, estimate.peak_bytes <= gpu->info.memory_bytes ? NIB_OK : NIB_NO_MEMORY);
    if (!status)
        assert_int_equal(nib_gpu_memory_in_use(gpu),
                         estimate.weight_bytes + estimate.cache_bytes + estimate.working_bytes);
    nib_context_destroy(context);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return estimate;
}

static void the_estimate_is_exact_and_the_batch_shrinks_to_fit(void **state) {
    (void)state;
    for (size_t i = 0; i < NIB_COUNT(DEVICES); i++) {
        nib_memory_estimate last = compare_with_estimate(DEVICES[i], 0);
        assert_true(last.batch > 1);
        while (last.batch > 1) {
            uint64_t used = last.weight_bytes + last.cache_bytes + last.working_bytes;
            assert_int_equal(compare_with_estimate(DEVICES[i], used).batch, last.batch);
            nib_memory_estimate tighter = compare_with_estimate(DEVICES[i], used - 1);
            assert_true(tighter.batch < last.batch);
            last = tighter;
        }
        compare_with_estimate(DEVICES[i], last.peak_bytes);
        compare_with_estimate(DEVICES[i], last.peak_bytes - 1);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scratch_suits_every_step_as_features_are_given_up),
        cmocka_unit_test(steps_that_mix_replies_and_a_prompt_are_compiled_ahead),
        cmocka_unit_test(one_row_has_all_the_pipelines_of_a_deterministic_context),
        cmocka_unit_test(the_estimate_is_exact_and_the_batch_shrinks_to_fit),
    };
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
