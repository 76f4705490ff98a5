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
#include "gpu/measured.h"
#include "ops/hidden/hidden.h"
#include "ops/sample/sample.h"

static nib_status create_slot(nib_context *context, nib_slot *slot, nib_error *err) {
    nib_gpu *gpu = context->model->gpu;
    const nib_step_memory *memory = &context->memory;
    NIB_TRY(nib_buffer_create_in(gpu, memory->tables.size, NIB_MEMORY_UPLOAD, &slot->tables, err));
    NIB_TRY(nib_buffer_create_in(gpu, memory->results.size, NIB_MEMORY_READBACK, &slot->results, err));
    NIB_TRY(nib_buffer_create_in(gpu, memory->logprobs.size, NIB_MEMORY_READBACK, &slot->logprobs, err));
    uint64_t row_bytes = context->options.embeds ? 0 : nib_restriction_bytes(context->model->info.vocabulary);
    NIB_TRY(nib_buffer_create_in(gpu, memory->max_samples * row_bytes, NIB_MEMORY_UPLOAD, &slot->restrictions, err));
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

static nib_status create(const nib_model *model, const nib_context_options *options, nib_context **context,
                         nib_error *err) {
    *context = NIB_NEW(nib_context, 1);
    if (!*context)
        return nib_out_of_memory(err);
    (*context)->model = model;
    (*context)->buffers.gpu = model->gpu;
    nib_gpu_hold_tuning(model->gpu);
    return set_up(*context, options, err);
}

static nib_status add_draft_context(nib_context *context, nib_error *err) {
    nib_context_options options = nib_draft_context_options(&context->options);
    nib_status status = create(context->options.draft_model, &options, &context->draft_context, err);
    for (uint32_t i = 0; i < options.sequences && !status; i++)
        status = nib_sequence_create(context->draft_context, &(nib_sequence *){NULL}, err);
    if (status)
        nib_error_prefix(err, "the draft model");
    return status;
}

// The times are the plans' and not the clock's, so that the same calls always give the same steps.
static void estimate_draft_costs(nib_context *context) {
    // The host answers a step in the time of so many dispatches, but a slice comes back only frames later. An MTP head
    // is trained for one draft, and its later ones soon get worse.
    static const double WAIT_DISPATCHES = 40, SLICED_WAIT_STEPS = 1;
    enum { MOST_MTP_DRAFTS = 3 };
    const nib_context *drafter = context->draft_context;
    const nib_gpu *gpu = context->model->gpu;
    double one_row = nib_estimate_step(context, (nib_step_shape){.rows = 1});
    double further_row = nib_estimate_step(context, (nib_step_shape){.rows = 2, .has_drafts = true}) / one_row - 1;
    nib_draft_costs *costs = &context->draft_costs;
    costs->row = (float)NIB_MAX(further_row, 0) + gpu->tuning.row_cost;
    costs->later_saving = gpu->knows_fragments ? NIB_MAX(gpu->tuning.row_cost - gpu->tuning.tile_row_cost, 0) : 0;
    costs->wait = (float)(context->options.is_sliced ? SLICED_WAIT_STEPS
                                                     : WAIT_DISPATCHES * nib_estimate_dispatch(gpu) / one_row);
    costs->lag = context->slot_count - 1;
    costs->rows = NIB_MIN(context->memory.max_samples, 2 * NIB_MAX_HEAD_ROWS);
    costs->looks_up = context->options.draft != NIB_DRAFT_SELF;
    if (drafter) {
        costs->model_step = (float)(nib_estimate_step(drafter, (nib_step_shape){.rows = 1}) / one_row);
        costs->model_most = drafter->cache.has_states ? NIB_RECENT_STATES : NIB_MAX_DRAFTS; // so that it can go back
    } else if (context->memory.drafter) {
        costs->model_step =
            (float)(nib_estimate_step(context, (nib_step_shape){.rows = 1, .head_drafts = 1}) / one_row);
        costs->model_most = context->memory.drafter == context->model ? MOST_MTP_DRAFTS : NIB_MAX_HEAD_DRAFTS;
    }
}

nib_status nib_context_create(const nib_model *model, const nib_context_options *options, nib_context **context,
                              nib_error *err) {
    nib_context *created;
    *context = NULL;
    nib_status status = create(model, options, &created, err);
    if (!status && nib_needs_draft_context(&created->options))
        status = add_draft_context(created, err);
    if (status) {
        nib_context_destroy(created);
        return status;
    }
    warn_of_untrained_length(created);
    if (created->options.draft && created->memory.max_samples > 1)
        estimate_draft_costs(created);
    *context = created;
    return NIB_OK;
}

void nib_context_destroy(nib_context *context) {
    if (!context)
        return;
    nib_context_destroy(context->draft_context);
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
    nib_gpu_release_tuning(context->buffers.gpu);
    free(context);
}

const nib_stage *nib_context_stage(const nib_context *context, size_t index) {
    return index < context->profile.count ? &context->profile.stages[index] : NULL;
}

void nib_context_clear_stages(nib_context *context) {
    context->profile.count = 0;
}
