#include "engine/draft_head.h"

#include "base/arith.h"
#include "ops/hidden/hidden.h"

// A hidden state is sure to have been kept only for a token that this generation has sampled from.
static uint32_t count_wanted(const nib_sequence *s) {
    const nib_generation *g = &s->generation;
    if (!nib_sequence_can_draft(s) || g->drafts.from_head || s->known == g->start)
        return 0;
    nib_draft_choice choice = nib_drafts_choose(&g->drafts, &s->context->draft_costs);
    return choice.uses_model ? nib_draft_length_within(NIB_MIN(choice.count, g->to_sample - 1)) : 0;
}

static void *table_in(const nib_slot *slot, nib_span span) {
    return (uint8_t *)slot->tables->host + span.offset;
}

// Returns the page that it has borrowed, or NIB_NO_SLOT.
static uint32_t write_tables(nib_sequence *s, const nib_slot *slot, uint32_t index) {
    uint32_t last = s->known - 1, drafts = slot->shape.head_drafts, held = NIB_DIV_UP(s->cache.length, NIB_PAGE_TOKENS);
    uint32_t borrowed = last + drafts > held * NIB_PAGE_TOKENS ? nib_cache_borrow_page(&s->cache) : NIB_NO_SLOT;
    for (uint32_t turn = 0; turn <= drafts; turn++) {
        nib_draft_spans spans = nib_draft_tables((nib_span){0}, slot->shape.rows, turn);
        uint32_t position = turn < drafts ? last + turn : last - 1;
        nib_step_output output = nib_sequence_sampler(s, last + turn + 1);
        nib_step_row row = {.token = turn ? NIB_SAMPLED_TOKEN : s->tokens[last],
                            .position = position,
                            .sequence = output.sequence,
                            .page = borrowed};
        if (position / NIB_PAGE_TOKENS < held)
            nib_cache_locate(&s->cache, position, &row, 1);
        output.row = index;
        ((nib_step_output *)table_in(slot, spans.outputs))[index] = output;
        ((nib_step_row *)table_in(slot, spans.rows))[index] = row;
    }
    return borrowed;
}

static void claim(nib_sequence *s, nib_slot *slot) {
    nib_step_shape *shape = &slot->shape;
    nib_drafts *drafts = &s->generation.drafts;
    drafts->from_head = NIB_MIN(count_wanted(s), shape->head_drafts);
    drafts->is_head_in_flight = true;
    slot->claims[shape->rows++] = (nib_claim){.sequence = s, .epoch = s->epoch, .position = s->known};
    shape->outputs = shape->rows;
    shape->keys = NIB_MAX(shape->keys, s->known + shape->head_drafts - 1);
    shape->sampling = nib_sampling_with(shape->sampling, s->generation.params.temperature);
}

// All get as many drafts as any wants. One that has no room for so many goes without.
bool nib_fill_head_step(nib_context *context, nib_slot *slot) {
    nib_sequence *end = context->sequences + context->options.sequences;
    nib_step_shape *shape = &slot->shape;
    for (const nib_sequence *s = context->sequences; context->memory.drafter && s < end; s++)
        shape->head_drafts = NIB_MAX(shape->head_drafts, count_wanted(s));
    for (nib_sequence *s = context->sequences; shape->head_drafts && s < end; s++)
        if (count_wanted(s) && nib_cache_reserve(&s->cache, s->known + shape->head_drafts + 1))
            claim(s, slot);
    uint32_t borrowed[NIB_MAX_HEAD_ROWS], rows = shape->rows; // since no more streams than that choose to draft
    for (uint32_t i = 0; i < rows; i++)
        borrowed[i] = write_tables(slot->claims[i].sequence, slot, i);
    for (uint32_t i = 0; i < rows; i++)
        if (borrowed[i] != NIB_NO_SLOT)
            nib_cache_return_page(&slot->claims[i].sequence->cache, borrowed[i]);
    if (rows == 0)
        shape->head_drafts = 0;
    return rows != 0;
}

// A constraint has to judge the drafts, and per-layer embeddings that stay in the file have to be fetched for them.
bool nib_awaits_head(const nib_sequence *s) {
    return s->generation.drafts.is_head_in_flight &&
           (s->generation.restriction.matcher || s->context->model->per_layer_table);
}

void nib_deliver_head_step(const nib_slot *slot) {
    for (uint32_t i = 0; i < slot->shape.rows; i++) {
        const nib_claim *claim = &slot->claims[i];
        if (claim->epoch != claim->sequence->epoch)
            continue;
        for (size_t turn = 0; turn < slot->shape.head_drafts; turn++) {
            const nib_token *drafts =
                (const void *)((const uint8_t *)slot->results->host + turn * NIB_DRAFT_RESULT_BYTES);
            nib_token draft = drafts[i] == NIB_BROKEN_TOKEN ? 0 : drafts[i]; // as in the history
            claim->sequence->tokens[claim->position + turn] = draft;
        }
        claim->sequence->generation.drafts.is_head_in_flight = false;
    }
}
