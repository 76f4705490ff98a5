// A context's memory: the KV cache, the steps' tables, and the back end's scratch.
#include "engine/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum {
    DEFAULT_TOKENS = 4096,
    DEFAULT_BATCH = 512,
    MAX_TOKENS = 1 << 26,
    MAX_SEQUENCES = 4096,
    MAX_BATCH = 16384,
    LOGIT_ROWS = 32, // at a time, for nib_sequence_logits
};

static bool scratch_fits(const nib_context *context, uint64_t *sizes) {
    const nib_model *model = context->model;
    uint64_t largest = (uint64_t)context->options.batch * NIB_MAX(model->dims.width, 8) * sizeof(float);
    nib_scratch_sizes(model->gpu, &model->dims, context->options.batch,
                      NIB_MIN(context->options.sequences, context->options.batch), sizes);
    for (size_t i = 0; i < NIB_SCRATCH_SPANS; i++)
        largest = NIB_MAX(largest, sizes[i]);
    return largest <= model->gpu->info.max_binding_bytes;
}

static nib_status allocate(nib_context *context, uint64_t size, const char *what, nib_span *span, nib_error *err) {
    nib_gpu *gpu = context->model->gpu;
    if (size > gpu->info.max_binding_bytes)
        return nib_fail(err, NIB_NO_MEMORY,
                        "a context of %u tokens needs %" PRIu64 " bytes for %s, and this GPU binds at most %" PRIu64,
                        context->options.tokens, size, what, gpu->info.max_binding_bytes);
    nib_status status = nib_buffers_add(&context->buffers, gpu, size, span, err);
    if (status)
        nib_error_prefix(err, "a context of %u tokens", context->options.tokens);
    return status;
}

static nib_status allocate_cache(nib_context *context, nib_error *err) {
    const nib_model_info *info = &context->model->info;
    nib_step_memory *memory = &context->memory;
    uint64_t sequences = context->options.sequences;
    memory->history_stride = context->options.sequence_tokens;
    memory->page_stride = NIB_DIV_UP(context->options.sequence_tokens, NIB_PAGE_TOKENS);
    // Each sequence may leave its last page part empty.
    uint32_t pages = NIB_DIV_UP(context->options.tokens, NIB_PAGE_TOKENS) + context->options.sequences - 1;
    context->unreserved_pages = pages;
    uint64_t layer_bytes = (uint64_t)pages * NIB_PAGE_TOKENS * (info->cache_bytes_per_token / info->layers);
    const nib_gpu_info *device = &context->model->gpu->info;
    if (info->weight_bytes + layer_bytes * info->layers > device->memory_bytes)
        return nib_fail(
            err, NIB_NO_MEMORY,
            "too little GPU memory: a context of %u tokens needs %.1f MB beside %.1f MB of weights, and %s has %.1f MB",
            context->options.tokens, (double)(layer_bytes * info->layers) / 1e6, (double)info->weight_bytes / 1e6,
            device->name, (double)device->memory_bytes / 1e6);
    context->caches = NIB_NEW(nib_span, info->layers);
    if (!context->caches || !nib_pages_create(&context->pages, pages))
        return nib_out_of_memory(err);
    for (uint32_t i = 0; i < info->layers; i++)
        NIB_TRY(allocate(context, layer_bytes, "one layer's cache", &context->caches[i], err));
    NIB_TRY(allocate(context, 4 * sequences * memory->history_stride, "its tokens", &memory->history, err));
    return allocate(context, 4 * sequences * memory->page_stride, "its page tables", &memory->pages, err);
}

static nib_status allocate_working_memory(nib_context *context, nib_error *err) {
    const nib_model *model = context->model;
    nib_context_options *options = &context->options;
    nib_step_memory *memory = &context->memory;
    uint64_t sizes[NIB_SCRATCH_SPANS], logit_row = 4 * (uint64_t)model->dims.vocabulary;
    while (!scratch_fits(context, sizes) && options->batch > 1)
        options->batch /= 2;
    uint64_t fitting = NIB_MAX(model->gpu->info.max_binding_bytes / logit_row, 1);
    context->max_outputs = (uint32_t)NIB_MIN(NIB_MAX(options->sequences, LOGIT_ROWS), NIB_MIN(options->batch, fitting));

    for (size_t i = 0; i < NIB_SCRATCH_SPANS; i++)
        NIB_TRY(allocate(context, sizes[i], "working memory", &memory->scratch[i], err));
    NIB_TRY(allocate(context, 4 * (uint64_t)options->batch * model->dims.width, "activations", &memory->residual, err));
    NIB_TRY(allocate(context, context->max_outputs * logit_row, "logits", &memory->logits, err));
    NIB_TRY(allocate(context, 4 * (uint64_t)context->max_outputs, "results", &memory->results, err));
    NIB_TRY(allocate(context, sizeof(nib_logprob) * NIB_LOGPROB_ENTRIES * context->max_outputs, "results",
                     &memory->logprobs, err));
    uint64_t rows_at = NIB_ROUND_UP(context->max_outputs * sizeof(nib_step_output), 256);
    NIB_TRY(allocate(context, rows_at + options->batch * sizeof(nib_step_row), "tables", &context->tables, err));
    memory->outputs = nib_subspan(context->tables, 0, rows_at);
    memory->rows = nib_subspan(context->tables, rows_at, context->tables.size - rows_at);

    for (nib_slot *slot = context->slots; slot < context->slots + context->slot_count; slot++) {
        NIB_TRY(nib_buffer_create_in(model->gpu, context->tables.size, NIB_MEMORY_UPLOAD, &slot->tables, err));
        NIB_TRY(nib_buffer_create_in(model->gpu, memory->results.size, NIB_MEMORY_READBACK, &slot->results, err));
        NIB_TRY(nib_buffer_create_in(model->gpu, memory->logprobs.size, NIB_MEMORY_READBACK, &slot->logprobs, err));
        slot->outputs = slot->tables->host;
        slot->rows = (void *)((uint8_t *)slot->tables->host + rows_at);
        slot->claims = NIB_NEW(nib_claim, context->max_outputs);
        if (!slot->claims)
            return nib_out_of_memory(err);
    }
    return NIB_OK;
}

static nib_status read_options(const nib_model *model, const nib_context_options *theirs, nib_context_options *ours,
                               nib_error *err) {
    *ours = (nib_context_options){0};
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_context_options, ours, theirs, err));
    if (ours->tokens > MAX_TOKENS || ours->sequences > MAX_SEQUENCES)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a context of %u tokens and %u sequences is past the limits, %d and %d",
                        ours->tokens, ours->sequences, MAX_TOKENS, MAX_SEQUENCES);
    if (ours->tokens == 0)
        ours->tokens = NIB_MIN(DEFAULT_TOKENS, model->info.trained_context);
    if (ours->is_sliced && ours->profile)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a context cannot have both is_sliced and profile");
    ours->sequences = NIB_MAX(ours->sequences, 1);
    ours->sequence_tokens = NIB_MIN(ours->sequence_tokens ? ours->sequence_tokens : model->short_context, ours->tokens);
    if (NIB_MIN(ours->tokens / ours->sequences, ours->sequence_tokens) > model->info.trained_context) {
        char message[128];
        snprintf(message, sizeof message, "the model was trained on %u tokens, and may go astray in a context of %u",
                 model->info.trained_context, ours->tokens);
        nib_gpu_warn(model->gpu, message);
    }
    ours->batch = NIB_MIN(ours->batch ? NIB_MIN(ours->batch, MAX_BATCH) : DEFAULT_BATCH, ours->tokens);
    return NIB_OK;
}

nib_status nib_context_create(const nib_model *model, const nib_context_options *options, nib_context **context,
                              nib_error *err) {
    nib_context_options ours;
    *context = NULL;
    NIB_TRY(read_options(model, options, &ours, err));
    nib_context *created = NIB_NEW(nib_context, 1);
    if (!created)
        return nib_out_of_memory(err);
    created->model = model;
    created->options = ours;
    created->slot_count = ours.is_sliced ? NIB_SLICED_STEPS_IN_FLIGHT : NIB_STEPS_IN_FLIGHT;
    created->sequences = NIB_NEW(nib_sequence, ours.sequences);
    nib_status status = created->sequences ? allocate_cache(created, err) : nib_out_of_memory(err);
    if (!status)
        status = allocate_working_memory(created, err);
    if (!status && ours.is_sliced)
        status = nib_slicer_create(created, err);
    if (status)
        nib_context_destroy(created);
    else
        *context = created;
    return status;
}

void nib_context_destroy(nib_context *context) {
    if (!context)
        return;
    for (nib_slot *slot = context->slots; slot < context->slots + context->slot_count; slot++) {
        for (size_t i = 0; i < NIB_RECORDINGS; i++) {
            for (size_t j = 0; j < slot->recordings[i].cmd_capacity; j++)
                nib_cmd_destroy(slot->recordings[i].cmds[j]);
            free((void *)slot->recordings[i].cmds);
            nib_plan_free(&slot->recordings[i].plan);
        }
        nib_buffer_destroy(slot->tables);
        nib_buffer_destroy(slot->results);
        nib_buffer_destroy(slot->logprobs);
        free(slot->claims);
    }
    for (uint32_t i = 0; context->sequences && i < context->options.sequences; i++)
        if (context->sequences[i].in_use)
            nib_sequence_destroy(&context->sequences[i]);
    nib_buffers_free(&context->buffers);
    free(context->sequences);
    free(context->caches);
    nib_slicer_destroy(context->slicer);
    nib_pages_destroy(&context->pages);
    free(context);
}
