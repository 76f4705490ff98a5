#include "engine/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "model/loading.h"
#include "ops/hidden/hidden.h"

enum {
    DEFAULT_TOKENS = 4096,
    DEFAULT_BATCH = 512,
    FETCHING_BATCH = 128, // each step in flight holds tens of kilobytes for each row that the host fetches
    MAX_TOKENS = 1 << 26,
    MAX_SEQUENCES = 4096,
    MAX_BATCH = 16384,
    LONGEST_USUAL_TEXT = 8192,
    SHORT_TEXT = 16,                       // a step has room for as many texts as if each had so many tokens
    LOGIT_ROWS = 32,                       // at a time, for nib_sequence_logits
    DRAFTING_ROWS = 2 * NIB_MAX_HEAD_ROWS, // a step with more is bound by arithmetic, and gains little by drafts
};

// What a context would take with one batch size. The lists only count.
typedef struct context_sizes {
    nib_context_options options;
    nib_step_memory memory;
    nib_buffers cache, working;
} context_sizes;

static nib_status settle_embedding_options(const nib_model *model, nib_context_options *o, nib_error *err) {
    if (!model->info.embedding_size)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "the model does not embed: it has no pooling, in modules.json or in GGUF's pooling_type");
    uint32_t usual = NIB_MAX(DEFAULT_TOKENS, NIB_MIN(model->info.text_tokens, LONGEST_USUAL_TEXT));
    o->tokens = o->batch = NIB_MIN(o->tokens ? o->tokens : usual, MAX_BATCH);
    o->sequence_tokens = NIB_MIN(model->info.text_tokens, o->tokens);
    o->sequences = 1; // which is never used
    o->adapters = 0;
    o->draft = NIB_DRAFT_NONE;
    o->draft_model = NULL;
    o->kv = NIB_KV_F16;
    o->embeds = true;
    return NIB_OK;
}

static nib_status check_draft_model(const nib_model *model, const nib_context_options *o, nib_error *err) {
    if (o->draft == NIB_DRAFT_SELF)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a context cannot have both NIB_DRAFT_SELF and a draft model");
    if (model->gpu && o->draft_model->gpu != model->gpu)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the draft model is on another GPU");
    if (!o->draft_model->info.generates)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the draft model embeds texts, and does not generate");
    return nib_is_assistant(o->draft_model) ? nib_check_assistant(o->draft_model, model, err) : NIB_OK;
}

static nib_status settle_draft_options(const nib_model *model, nib_context_options *o, nib_error *err) {
    if ((uint32_t)o->draft > NIB_DRAFT_SELF)
        return nib_fail(err, NIB_BAD_ARGUMENT, "draft is %d, which is no nib_draft", (int)o->draft);
    if (o->draft_model) {
        NIB_TRY(check_draft_model(model, o, err));
        o->draft = NIB_DRAFT_LOOKUP;
    }
    if (o->draft == NIB_DRAFT_SELF && !model->settings->has_draft_head)
        return nib_fail(err, NIB_UNSUPPORTED, "the model has no draft head of its own, such as Qwen's MTP layer");
    // Where no draft could pay, nothing is spent on getting ready for one.
    if (model->gpu && model->gpu->tuning.row_cost >= 1) {
        o->draft = NIB_DRAFT_NONE;
        o->draft_model = NULL;
    }
    return NIB_OK;
}

// See nib_step_memory.
static const nib_model *find_drafter(const nib_model *model, const nib_context_options *o) {
    if (o->draft_model)
        return nib_is_assistant(o->draft_model) ? o->draft_model : NULL;
    return model->settings->has_draft_head && (o->draft == NIB_DRAFT_AUTO || o->draft == NIB_DRAFT_SELF) ? model : NULL;
}

bool nib_needs_draft_context(const nib_context_options *options) {
    return options->draft_model && !nib_is_assistant(options->draft_model);
}

nib_context_options nib_draft_context_options(const nib_context_options *options) {
    return (nib_context_options){.struct_size = sizeof *options,
                                 .tokens = options->tokens,
                                 .sequences = options->sequences,
                                 .batch = options->batch,
                                 .sequence_tokens = options->sequence_tokens,
                                 .kv = options->kv,
                                 .reuses_prefixes = options->reuses_prefixes,
                                 .is_sliced = options->is_sliced};
}

nib_status nib_read_context_options(const nib_model *model, const nib_context_options *theirs,
                                    nib_context_options *ours, nib_error *err) {
    *ours = (nib_context_options){0};
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_context_options, ours, theirs, err));
    if (ours->tokens > MAX_TOKENS || ours->sequences > MAX_SEQUENCES)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a context of %u tokens and %u sequences is past the limits, %d and %d",
                        ours->tokens, ours->sequences, MAX_TOKENS, MAX_SEQUENCES);
    if (ours->is_sliced && ours->profile)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a context cannot have both is_sliced and profile");
    if (ours->adapters > NIB_MAX_STEP_ADAPTERS)
        return nib_fail(err, NIB_BAD_ARGUMENT, "adapters is %u, and a step can have at most %d", ours->adapters,
                        NIB_MAX_STEP_ADAPTERS);
    if (nib_is_assistant(model))
        return nib_fail(err, NIB_BAD_ARGUMENT, "the model is an assistant, which runs only as another's draft model");
    if ((uint32_t)ours->kv > NIB_KV_Q8)
        return nib_fail(err, NIB_BAD_ARGUMENT, "kv is %d, which is no nib_kv", (int)ours->kv);
    if (ours->embeds || !model->info.generates)
        return settle_embedding_options(model, ours, err);
    if (ours->tokens == 0)
        ours->tokens = NIB_MIN(DEFAULT_TOKENS, model->info.trained_context);
    ours->sequences = NIB_MAX(ours->sequences, 1);
    ours->sequence_tokens = NIB_MIN(ours->sequence_tokens ? ours->sequence_tokens : model->short_context, ours->tokens);
    uint32_t usual_batch = model->per_layer_table ? FETCHING_BATCH : DEFAULT_BATCH;
    ours->batch = NIB_MIN(ours->batch ? NIB_MIN(ours->batch, MAX_BATCH) : usual_batch, ours->tokens);
    return settle_draft_options(model, ours, err);
}

static nib_cache_params cache_params(const nib_model *model, const nib_context_options *options) {
    return (nib_cache_params){
        .layers = model->keeps,
        .layer_count = options->embeds ? 0 : model->info.layers + (find_drafter(model, options) == model),
        .tokens = options->tokens,
        .sequences = options->sequences,
        .sequence_tokens = options->sequence_tokens,
        .batch = options->batch,
        .is_q8 = options->kv == NIB_KV_Q8,
        .reuses_prefixes = options->reuses_prefixes,
        .ends_steps_at_checkpoints = options->is_deterministic,
        .has_drafts = options->draft != NIB_DRAFT_NONE,
    };
}

static uint64_t logit_row_bytes(const nib_model *model) {
    return (uint64_t)model->info.vocabulary * sizeof(float);
}

// How many rows the sequences may want sampled in one step.
static uint32_t count_wanted_samples(const nib_context_options *options) {
    uint32_t with_drafts = NIB_MIN(options->sequences * (1 + NIB_MAX_DRAFTS), DRAFTING_ROWS);
    return NIB_MAX(options->sequences, options->draft ? with_drafts : 0);
}

static uint32_t count_outputs(const nib_model *model, const nib_context_options *options) {
    if (options->embeds)
        return NIB_DIV_UP(options->batch, SHORT_TEXT);
    uint64_t fitting = NIB_MAX(model->gpu->info.max_binding_bytes / logit_row_bytes(model), 1);
    return (uint32_t)NIB_MIN(NIB_MAX(count_wanted_samples(options), LOGIT_ROWS), NIB_MIN(options->batch, fitting));
}

// The step in which a draft head has the most to do, or one with no rows.
static nib_step_shape largest_head_step(const nib_step_memory *memory) {
    uint32_t rows = NIB_MIN(NIB_MIN(memory->sequences, memory->max_samples), NIB_MAX_HEAD_ROWS);
    nib_step_shape shape = {
        .rows = rows, .outputs = rows, .sampling = NIB_SAMPLE_RANDOM, .head_drafts = NIB_MAX_HEAD_DRAFTS};
    return memory->drafter ? shape : (nib_step_shape){0};
}

// Sets all of `memory` but its spans. Scratch grows to what the largest steps of each kind ask for as they are planned.
static nib_status plan_working_memory(const nib_model *model, const nib_context_options *options,
                                      nib_step_memory *memory, nib_error *err) {
    uint32_t outputs = count_outputs(model, options);
    *memory = (nib_step_memory){
        .sequences = options->embeds ? outputs : options->sequences,
        .max_outputs = outputs,
        .drafter = find_drafter(model, options),
        .is_deterministic = options->is_deterministic,
        .prefers_int8 = options->prefers_int8,
        .max_samples = NIB_MIN(count_wanted_samples(options), outputs),
        .history_stride = options->sequence_tokens,
        .page_stride = NIB_DIV_UP(options->sequence_tokens, NIB_PAGE_TOKENS),
    };
    nib_step_shape largest[] = {
        {.rows = options->batch, .outputs = memory->max_samples, .sampling = NIB_SAMPLE_RANDOM},
        {.rows = options->batch, .outputs = 1},
        {.rows = outputs, .outputs = outputs},
        {.outputs = outputs},
        {.rows = memory->drafter ? options->batch : 0}, // with no logits, the head has the other arena
        largest_head_step(memory),
    };
    if (options->embeds)
        largest[0] = (nib_step_shape){.rows = options->batch, .outputs = outputs, .pools = true};
    nib_layer_cache *no_caches = NIB_NEW(nib_layer_cache, model->info.layers + 1);
    if (!no_caches)
        return nib_out_of_memory(err);
    for (uint32_t i = 0; i <= model->info.layers; i++)
        no_caches[i].is_q8 = options->kv == NIB_KV_Q8;
    nib_plan plan = {.gpu = model->gpu};
    nib_mutex_lock(model->gpu->planning);
    for (size_t i = 0; i < (options->embeds ? 1 : NIB_COUNT(largest)); i++) {
        nib_step step = {.plan = &plan, .memory = memory, .shape = largest[i], .scratch.arenas = memory->scratch};
        step.shape.keys = options->sequence_tokens;
        step.scratch.grows = true;
        nib_forward(model, no_caches, &step);
        memory->scratch = step.scratch.arenas;
    }
    nib_mutex_unlock(model->gpu->planning);
    nib_plan_free(&plan);
    free(no_caches);
    return NIB_OK;
}

// All but the table.
static nib_status add_row_memory(const nib_model *model, uint64_t rows, uint32_t width, nib_row_memory *memory,
                                 nib_buffers *buffers, nib_error *err) {
    memory->layer_bytes = NIB_ROUND_UP(rows * model->per_layer.width * sizeof(float), NIB_ANY_SPAN_ALIGNMENT);
    if (memory->layer_bytes)
        NIB_TRY(nib_buffers_add(buffers, model->info.layers * memory->layer_bytes, &memory->per_layer, err));
    return nib_buffers_add(buffers, rows * width * sizeof(float), &memory->residual, err);
}

// Each text may leave its last page part empty.
static nib_status add_text_cache(const nib_model *model, uint64_t batch, nib_step_memory *memory, nib_buffers *buffers,
                                 nib_error *err) {
    uint32_t token_bytes = 0;
    for (uint32_t i = 0; i < model->info.layers; i++)
        token_bytes = NIB_MAX(token_bytes, model->keeps[i].token_bytes);
    uint64_t pages = batch / NIB_PAGE_TOKENS + memory->max_outputs;
    return nib_buffers_add(buffers, pages * NIB_PAGE_TOKENS * token_bytes, &memory->texts.keys_and_values, err);
}

static nib_status add_adapter_memory(const nib_model *model, const nib_context_options *options,
                                     nib_step_memory *memory, nib_buffers *buffers, nib_error *err) {
    uint64_t column_bytes = options->batch * sizeof(float);
    memory->low_rank_bytes = NIB_MAX_JOINED_RANK * column_bytes;
    NIB_TRY(nib_buffers_add(buffers, nib_most_adapted_rows(model) * column_bytes, &memory->unadapted, err));
    return nib_buffers_add(buffers, options->adapters * memory->low_rank_bytes, &memory->low_rank, err);
}

static nib_status add_draft_memory(const nib_model *model, uint64_t batch, nib_step_memory *memory,
                                   nib_buffers *buffers, nib_error *err) {
    uint64_t row_bytes = model->info.width * sizeof(float);
    NIB_TRY(nib_buffers_add(buffers, row_bytes * NIB_KEPT_HIDDEN * memory->sequences, &memory->kept_hidden, err));
    return nib_buffers_add(buffers, row_bytes * batch, &memory->draft_rows, err);
}

static nib_status add_working_buffers(const nib_model *model, const nib_context_options *options,
                                      nib_step_memory *memory, nib_buffers *buffers, nib_error *err) {
    uint64_t sequences = memory->sequences, batch = options->batch, outputs = memory->max_outputs;
    uint64_t sampled = options->embeds ? 0 : outputs, result_words = options->embeds ? nib_embedding_stride(model) : 1;
    uint64_t output_table_bytes = NIB_ROUND_UP(outputs * sizeof(nib_step_output), NIB_ANY_SPAN_ALIGNMENT);
    nib_step_shape head = largest_head_step(memory);
    const struct {
        nib_span *span;
        uint64_t size;
    } parts[] = {
        {&memory->tables, NIB_MAX(output_table_bytes + batch * sizeof(nib_step_row),
                                  nib_draft_table_bytes(head.rows, head.head_drafts))},
        {&memory->history, (uint64_t)options->sequences * memory->history_stride * sizeof(nib_token)},
        {&memory->pages, sequences * memory->page_stride * sizeof(uint32_t)},
        {&memory->window_pages, sequences * memory->page_stride * sizeof(uint32_t)},
        {&memory->logits, sampled * logit_row_bytes(model)},
        {&memory->results,
         NIB_MAX(outputs * result_words * sizeof(nib_token), (uint64_t)head.head_drafts * NIB_DRAFT_RESULT_BYTES)},
        {&memory->logprobs, sampled * NIB_LOGPROB_ENTRIES * sizeof(nib_logprob)},
    };
    for (size_t i = 0; i < NIB_COUNT(parts); i++)
        NIB_TRY(nib_buffers_add(buffers, parts[i].size, parts[i].span, err));
    memory->outputs = nib_subspan(memory->tables, 0, output_table_bytes);
    memory->all.table = nib_subspan(memory->tables, output_table_bytes, memory->tables.size - output_table_bytes);
    if (model->per_layer_table)
        NIB_TRY(nib_buffers_add(buffers, batch * nib_fetched_row_bytes(model), &memory->fetched, err));
    uint32_t width = NIB_MAX(model->info.width, memory->drafter ? memory->drafter->info.width : 0);
    NIB_TRY(add_row_memory(model, batch, width, &memory->all, buffers, err));
    if (model->keeping_layers < model->info.layers) {
        NIB_TRY(nib_buffers_add(buffers, outputs * sizeof(nib_step_row), &memory->picked.table, err));
        NIB_TRY(add_row_memory(model, outputs, width, &memory->picked, buffers, err));
    }
    if (options->embeds)
        NIB_TRY(add_text_cache(model, batch, memory, buffers, err));
    if (memory->drafter)
        NIB_TRY(add_draft_memory(model, batch, memory, buffers, err));
    if (options->adapters)
        NIB_TRY(add_adapter_memory(model, options, memory, buffers, err));
    return nib_arenas_allocate(&memory->scratch, buffers, err);
}

// Without a GPU, only the cache can be known.
static nib_status measure(const nib_model *model, const nib_context_options *options, context_sizes *sizes,
                          nib_error *err) {
    *sizes = (context_sizes){.options = *options};
    nib_cache_params params = cache_params(model, options);
    nib_cache_measure(&params, &sizes->cache);
    if (!model->gpu)
        return NIB_OK;
    NIB_TRY(plan_working_memory(model, options, &sizes->memory, err));
    return add_working_buffers(model, options, &sizes->memory, &sizes->working, err);
}

static uint64_t total_bytes(const context_sizes *sizes) {
    return nib_sat_add(sizes->cache.bytes, sizes->working.bytes);
}

static uint64_t largest_buffer(const context_sizes *sizes) {
    return NIB_MAX(sizes->cache.largest, sizes->working.largest);
}

// Halves the batch until each buffer fits a binding and all of them fit in `room` bytes, or as near as it can come.
static nib_status choose_batch(const nib_model *model, nib_context_options options, uint64_t room, context_sizes *sizes,
                               nib_error *err) {
    for (;; options.batch /= 2) {
        NIB_TRY(measure(model, &options, sizes, err));
        if (!model->gpu || options.batch == 1)
            return NIB_OK;
        if (largest_buffer(sizes) <= model->gpu->info.max_binding_bytes && total_bytes(sizes) <= room)
            return NIB_OK;
    }
}

static uint64_t room_beside(const nib_gpu *gpu, uint64_t used) {
    uint64_t capacity = gpu ? nib_gpu_capacity(gpu) : UINT64_MAX;
    return gpu ? capacity - NIB_MIN(used, capacity) : capacity;
}

static nib_status check_fit(const nib_model *model, const context_sizes *sizes, nib_error *err) {
    const nib_gpu_info *device = &model->gpu->info;
    uint32_t tokens = sizes->options.tokens;
    if (total_bytes(sizes) > room_beside(model->gpu, model->info.weight_bytes))
        return nib_fail(
            err, NIB_NO_MEMORY,
            "too little GPU memory: a context of %u tokens needs %.1f MB beside %.1f MB of weights, and %s has %.1f MB",
            tokens, (double)total_bytes(sizes) / 1e6, (double)model->info.weight_bytes / 1e6, device->name,
            (double)nib_gpu_capacity(model->gpu) / 1e6);
    uint64_t largest = largest_buffer(sizes);
    if (largest > device->max_binding_bytes)
        return nib_fail(err, NIB_NO_MEMORY,
                        "a context of %u tokens needs %" PRIu64 " bytes for %s, and this GPU binds at most %" PRIu64,
                        tokens, largest, largest == sizes->cache.largest ? "one layer's cache" : "working memory",
                        device->max_binding_bytes);
    return NIB_OK;
}

nib_status nib_allocate_context(nib_context *context, nib_error *err) {
    const nib_model *model = context->model;
    context_sizes sizes;
    uint64_t room = room_beside(model->gpu, model->gpu->allocated);
    NIB_TRY(choose_batch(model, context->options, room, &sizes, err));
    // If other models and contexts leave no room for any batch, the driver may yet find some.
    if (total_bytes(&sizes) > room)
        NIB_TRY(choose_batch(model, context->options, room_beside(model->gpu, model->info.weight_bytes), &sizes, err));
    NIB_TRY(check_fit(model, &sizes, err));

    context->options = sizes.options;
    context->memory = sizes.memory;
    nib_cache_params params = cache_params(model, &context->options);
    nib_status status = nib_cache_create(&context->cache, &params, &context->buffers, err);
    if (!status)
        status = add_working_buffers(model, &context->options, &context->memory, &context->buffers, err);
    if (status)
        nib_error_prefix(err, "a context of %u tokens", context->options.tokens);
    return status;
}

static nib_status size_context(const nib_model *model, const nib_context_options *theirs, uint64_t used_bytes,
                               context_sizes *sizes, nib_error *err) {
    nib_context_options options;
    NIB_TRY(nib_read_context_options(model, theirs, &options, err));
    return choose_batch(model, options, room_beside(model->gpu, used_bytes), sizes, err);
}

static nib_status estimate_for(const nib_model *model, uint64_t loading_bytes, const nib_context_options *theirs,
                               nib_memory_estimate *estimate, nib_error *err) {
    context_sizes own, drafts = {0};
    NIB_TRY(size_context(model, theirs, model->info.weight_bytes, &own, err));
    if (nib_needs_draft_context(&own.options)) {
        nib_context_options options = nib_draft_context_options(&own.options);
        uint64_t used_bytes = nib_sat_add(model->info.weight_bytes, total_bytes(&own));
        NIB_TRY(size_context(own.options.draft_model, &options, used_bytes, &drafts, err));
    }
    uint64_t context_bytes = nib_sat_add(total_bytes(&own), total_bytes(&drafts));
    *estimate = (nib_memory_estimate){
        .weight_bytes = model->info.weight_bytes,
        .cache_bytes = nib_sat_add(own.cache.bytes, drafts.cache.bytes),
        .working_bytes = nib_sat_add(own.working.bytes, drafts.working.bytes),
        .peak_bytes = nib_sat_add(model->info.weight_bytes, NIB_MAX(context_bytes, loading_bytes)),
        .binding_bytes = NIB_MAX(largest_buffer(&own), largest_buffer(&drafts)),
        .batch = own.options.batch,
        .available_bytes = room_beside(model->gpu, 0),
        .host_bytes = model->info.host_bytes,
    };
    return NIB_OK;
}

static nib_status estimate_once(nib_gpu *gpu, const char *path, const nib_model_options *model_options,
                                const nib_context_options *context_options, nib_memory_estimate *estimate,
                                nib_error *err) {
    nib_model *model;
    uint64_t loading_bytes;
    NIB_TRY(nib_model_open_dry(gpu, path, model_options, &model, &loading_bytes, err));
    nib_status status = estimate_for(model, loading_bytes, context_options, estimate, err);
    estimate->spare_bytes = model_options->spare_bytes;
    nib_model_close(model);
    return status;
}

// Where weights have to move, the context is first sized with all of them gone that can go. Then only so many go as it
// needs.
static nib_status estimate_with_offload(nib_gpu *gpu, const char *path, const nib_model_options *theirs,
                                        const nib_context_options *context_options, nib_memory_estimate *estimate,
                                        nib_error *err) {
    nib_model_options options = {.struct_size = sizeof options};
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_model_options, &options, theirs, err));
    NIB_TRY(estimate_once(gpu, path, &options, context_options, estimate, err));
    bool all_fits = !estimate->host_bytes && estimate->peak_bytes <= estimate->available_bytes;
    if (all_fits || options.spare_bytes || !gpu || !gpu->host_bytes)
        return NIB_OK;
    options.log = NULL; // it has had the warnings
    options.spare_bytes = UINT64_MAX;
    NIB_TRY(estimate_once(gpu, path, &options, context_options, estimate, err));
    options.spare_bytes = estimate->peak_bytes - estimate->weight_bytes;
    return estimate_once(gpu, path, &options, context_options, estimate, err);
}

nib_status nib_estimate_memory(nib_gpu *gpu, const char *path, const nib_model_options *model_options,
                               const nib_context_options *context_options, nib_memory_estimate **estimate,
                               nib_error *err) {
    nib_memory_estimate *made = NIB_NEW(nib_memory_estimate, 1);
    nib_status status =
        made ? estimate_with_offload(gpu, path, model_options, context_options, made, err) : nib_out_of_memory(err);
    if (status)
        free(made);
    *estimate = status ? NULL : made;
    return status;
}
