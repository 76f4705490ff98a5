// Creating and destroying a context.
#include "engine/context.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "engine/memory.h"
#include "engine/slices.h"
#include "engine/steps.h"
#include "ops/sample/sample.h"

static nib_status create_slot(nib_context *context, nib_slot *slot, nib_error *err) {
    nib_gpu *gpu = context->model->gpu;
    const nib_step_memory *memory = &context->memory;
    NIB_TRY(nib_buffer_create_in(gpu, memory->tables.size, NIB_MEMORY_UPLOAD, &slot->tables, err));
    NIB_TRY(nib_buffer_create_in(gpu, memory->results.size, NIB_MEMORY_READBACK, &slot->results, err));
    NIB_TRY(nib_buffer_create_in(gpu, memory->logprobs.size, NIB_MEMORY_READBACK, &slot->logprobs, err));
    uint64_t row_bytes = context->options.embeds ? 0 : nib_restriction_bytes(context->model->info.vocabulary);
    NIB_TRY(nib_buffer_create_in(gpu, NIB_MIN(memory->sequences, memory->max_outputs) * row_bytes, NIB_MEMORY_UPLOAD,
                                 &slot->restrictions, err));
    if (memory->fetched.size)
        NIB_TRY(nib_buffer_create_in(gpu, memory->fetched.size, NIB_MEMORY_UPLOAD, &slot->fetched, err));
    slot->outputs = slot->tables->host;
    slot->rows = (void *)((uint8_t *)slot->tables->host + memory->outputs.size);
    slot->claims = NIB_NEW(nib_claim, memory->max_outputs);
    return slot->claims ? NIB_OK : nib_out_of_memory(err);
}

static void destroy_slot(nib_slot *slot) {
    nib_buffer_destroy(slot->tables);
    nib_buffer_destroy(slot->restrictions);
    nib_buffer_destroy(slot->results);
    nib_buffer_destroy(slot->logprobs);
    nib_buffer_destroy(slot->fetched);
    free(slot->claims);
}

static void warn_of_untrained_length(const nib_context *context) {
    const nib_context_options *options = &context->options;
    uint32_t trained = context->model->info.trained_context;
    if (NIB_MIN(options->tokens / options->sequences, options->sequence_tokens) <= trained)
        return;
    char message[128];
    snprintf(message, sizeof message, "the model was trained on %u tokens, and may go astray in a context of %u",
             trained, options->tokens);
    nib_gpu_warn(context->model->gpu, message);
}

static nib_status set_up(nib_context *context, const nib_context_options *options, nib_error *err) {
    NIB_TRY(nib_read_context_options(context->model, options, &context->options, err));
    warn_of_untrained_length(context);
    NIB_TRY(nib_allocate_context(context, err));
    context->sequences = NIB_NEW(nib_sequence, context->options.sequences);
    context->mask = NIB_NEW(uint32_t, nib_mask_words(context->model->info.vocabulary));
    if (!context->sequences || !context->mask)
        return nib_out_of_memory(err);
    context->slot_count = context->options.is_sliced ? NIB_SLICED_STEPS_IN_FLIGHT : NIB_STEPS_IN_FLIGHT;
    for (uint32_t i = 0; i < context->slot_count; i++)
        NIB_TRY(create_slot(context, &context->slots[i], err));
    context->memory.restrictions = context->slots[0].restrictions->span;
    return context->options.is_sliced ? nib_slicer_create(context, err) : NIB_OK;
}

nib_status nib_context_create(const nib_model *model, const nib_context_options *options, nib_context **context,
                              nib_error *err) {
    *context = NULL;
    nib_context *created = NIB_NEW(nib_context, 1);
    if (!created)
        return nib_out_of_memory(err);
    created->model = model;
    nib_status status = set_up(created, options, err);
    if (status)
        nib_context_destroy(created);
    else
        *context = created;
    return status;
}

void nib_context_destroy(nib_context *context) {
    if (!context)
        return;
    nib_free_step_plans(context); // which waits for the steps in flight
    for (uint32_t i = 0; i < context->slot_count; i++)
        destroy_slot(&context->slots[i]);
    for (uint32_t i = 0; context->sequences && i < context->options.sequences; i++)
        if (context->sequences[i].context)
            nib_sequence_destroy(&context->sequences[i]);
    free(context->sequences);
    free(context->mask);
    nib_staging_free(&context->staging);
    nib_texts_clear(&context->texts);
    nib_cache_destroy(&context->cache);
    nib_buffers_free(&context->buffers);
    nib_slicer_destroy(context->slicer);
    free(context);
}

const nib_stage *nib_context_stage(const nib_context *context, size_t index) {
    return index < context->profile.count ? &context->profile.stages[index] : NULL;
}

void nib_context_clear_stages(nib_context *context) {
    context->profile.count = 0;
}
