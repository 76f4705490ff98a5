#include "engine/schedule.h"

#include <string.h>

#include "base/arith.h"
#include "engine/draft_head.h"
#include "engine/draft_model.h"
#include "ops/sample/sample.h"

static uint32_t index_of(const nib_sequence *s) {
    return (uint32_t)(s - s->context->sequences);
}

static nib_slot *begin_step(nib_context *context) {
    for (nib_sequence *s = context->sequences; s < context->sequences + context->options.sequences; s++)
        if (s->context && !nib_is_restoring(&s->transfer))
            nib_cache_settle(&s->cache, s->tokens, s->known);
    nib_count_streams(context);
    nib_slot *slot = nib_slot_of_step(context, context->submitted);
    slot->shape = (nib_step_shape){0};
    slot->runs = slot->restricted = 0;
    slot->awaits_token = false;
    return slot;
}

// Returns the first of them. The cache has yet to say where they go.
static nib_step_row *add_rows(nib_sequence *s, nib_slot *slot, uint32_t count) {
    nib_step_row *first = slot->rows + slot->shape.rows;
    const nib_drafts *drafts = &s->generation.drafts;
    uint32_t written = s->known + (drafts->is_head_in_flight ? 0 : drafts->unchecked);
    for (uint32_t end = s->entered + count; s->entered < end; s->entered++)
        slot->rows[slot->shape.rows++] = (nib_step_row){
            .token = s->entered < written ? s->tokens[s->entered] : NIB_SAMPLED_TOKEN,
            .position = s->entered,
            .sequence = index_of(s),
            .adapter = s->adapter ? s->adapter->number : 0,
            .strength = s->strength,
        };
    return first;
}

// Where a sequence's adapter is in a step's list, or would go.
static nib_step_adapter *place_of_adapter(const nib_sequence *s, nib_step_shape *shape) {
    nib_step_adapter *place = shape->adapters, *last = place + s->context->options.adapters - 1;
    while (place < last && place->number && place->number < s->adapter->number)
        place++;
    return place;
}

// An adapter changes the pipelines for all of a step's rows.
static bool has_room_for_adapter(const nib_sequence *s, nib_step_shape *shape) {
    if (s->context->options.is_deterministic && shape->rows)
        return shape->adapters[0].number == (s->adapter ? s->adapter->number : 0);
    return !s->adapter || !shape->adapters[s->context->options.adapters - 1].number ||
           place_of_adapter(s, shape)->number == s->adapter->number;
}

static void add_adapter(const nib_sequence *s, nib_step_shape *shape) {
    nib_step_adapter *place = place_of_adapter(s, shape);
    if (place->number == s->adapter->number)
        return;
    memmove(place + 1, place, (size_t)(shape->adapters + NIB_MAX_STEP_ADAPTERS - 1 - place) * sizeof *place);
    *place = (nib_step_adapter){s->adapter->number, s->adapter->changes};
}

static void add_rows_to_run(nib_sequence *s, nib_slot *slot, uint32_t count) {
    if (s->adapter)
        add_adapter(s, &slot->shape);
    uint32_t first = slot->shape.rows;
    nib_step_row *rows = add_rows(s, slot, count);
    (s->generation.drafts.unchecked ? nib_cache_extend_with_drafts : nib_cache_extend)(&s->cache, rows, count);
    slot->rows[slot->runs++].run = first + count * NIB_RUN_COUNT_UNIT;
    slot->shape.keys = NIB_MAX(slot->shape.keys, s->entered);
    s->last_step = s->context->submitted + 1;
}

// Samples from one of the rows that were added last, which has `later` others after it.
static void add_sample(nib_sequence *s, nib_slot *slot, uint32_t later) {
    nib_step_shape *shape = &slot->shape;
    nib_generation *g = &s->generation;
    const nib_generate_params *p = &g->params;
    uint32_t position = s->entered - later;
    nib_claim *claim = &slot->claims[shape->outputs];
    *claim = (nib_claim){.sequence = s, .epoch = s->epoch, .position = position};
    if (nib_restricts(&g->restriction)) {
        uint64_t row_bytes = nib_restriction_bytes(s->context->model->info.vocabulary);
        claim->restrictions = (uint8_t *)slot->restrictions->host + slot->restricted++ * row_bytes;
        shape->has_restrictions = true;
        slot->awaits_token |= g->restriction.matcher && s->ahead && !g->drafts.unchecked;
    }
    nib_step_output output = nib_sequence_sampler(s, position);
    output.row = shape->rows - 1 - later;
    output.logprobs = p->logprobs ? 1 + p->alternatives : 0;
    output.restriction = claim->restrictions ? slot->restricted : 0;
    output.biases = g->restriction.finite_count;
    slot->outputs[shape->outputs++] = output;
    shape->has_logprobs |= p->logprobs;
    shape->sampling = nib_sampling_with(shape->sampling, p->temperature);
    s->ahead++;
    g->to_sample--;
}

// Whether it has to sit steps out: for its tokens that are in flight, or for the draft model or head.
static bool awaits_drafts(const nib_sequence *s) {
    bool has_asked = s->generation.drafts.mirroring == NIB_MIRROR_DRAFTS;
    return nib_sequence_wants_drafts(s) && (s->ahead || nib_awaits_head(s) || (has_asked && !nib_has_model_drafts(s)));
}

// There may be more streams now than when the head was asked.
static uint32_t take_head_drafts(nib_sequence *s, uint32_t most) {
    nib_drafts *drafts = &s->generation.drafts;
    uint32_t count = NIB_MIN(NIB_MIN(drafts->from_head, most), nib_share_of_drafts(&s->context->draft_costs));
    drafts->is_drafting = drafts->are_models = true;
    drafts->promising = drafts->from_head = 0;
    return nib_sequence_place_drafts(s, s->tokens + s->known, count);
}

// Returns how many drafts now follow its tokens. After a rejection among more than NIB_STATEFUL_DRAFTS, a recurrent
// model goes back to the state before that step, and has none until it has run the accepted tokens again.
static uint32_t draft(nib_sequence *s, uint32_t most) {
    nib_drafts *drafts = &s->generation.drafts;
    if (drafts->from_head)
        return take_head_drafts(s, most);
    nib_draft_choice choice = nib_drafts_choose(drafts, &s->context->draft_costs);
    bool can_draft = nib_sequence_can_draft(s);
    drafts->is_drafting = choice.count != 0;
    drafts->are_models = choice.uses_model;
    drafts->promising = 0;
    if (choice.uses_model) {
        uint32_t taken = nib_has_model_drafts(s) ? nib_take_model_drafts(s, choice.tokens) : 0;
        choice.count = NIB_MIN(choice.count, taken);
    }
    if (drafts->mirroring == NIB_MIRROR_DRAFTS)
        drafts->mirroring = NIB_MIRROR_FOLLOWS;
    return can_draft ? nib_sequence_place_drafts(s, choice.tokens, NIB_MIN(choice.count, most)) : 0;
}

// Adds as many of a sequence's waiting rows as fit. False if it has to wait for another step.
static bool add_sequence(nib_sequence *s, nib_slot *slot) {
    const nib_context *context = s->context;
    uint32_t waiting = nib_sequence_waiting(s), count = NIB_MIN(waiting, context->options.batch - slot->shape.rows);
    // A prompt's pieces end with a page, where another sequence may have run the next.
    if (context->options.reuses_prefixes && count < waiting && count > NIB_PAGE_TOKENS)
        count -= (s->entered + count) % NIB_PAGE_TOKENS;
    count = nib_cache_step_limit(&s->cache, count);
    if (context->model->per_layer_table && s->entered + count > s->known) // the host cannot fetch for a token unseen
        return false;
    bool samples = s->generation.to_sample && count == waiting;
    if (count == 0 || !has_room_for_adapter(s, &slot->shape) ||
        (samples && slot->shape.outputs == context->memory.max_outputs))
        return false;
    if (samples && !nib_cache_reserve(&s->cache, s->entered + count + 1)) {
        s->generation.to_sample = 0;
        s->generation.ending = NIB_OUTCOME_FULL;
        return true;
    }
    bool is_drafting = samples && nib_sequence_wants_drafts(s);
    uint32_t drafts = is_drafting ? draft(s, context->options.batch - slot->shape.rows - count) : 0;
    if (samples && !s->generation.to_sample) // its constraint has failed
        return true;
    bool repeats_accepted = is_drafting && count > 1 && s->known > s->generation.start;
    slot->shape.has_drafts |= drafts || repeats_accepted;
    add_rows_to_run(s, slot, count + drafts);
    for (uint32_t later = samples ? 1 + drafts : 0; later-- > 0;)
        add_sample(s, slot, later);
    return true;
}

// Goes once round the sequences of a queue. The first that has to wait is first in line for the next step, so none
// waits for ever. Returns false if some had to wait and none got in.
static bool serve_queue(nib_context *context, nib_queue queue, bool may_hold, nib_slot *slot) {
    uint32_t count = context->options.sequences, first = context->first_in_line[queue], rows_before = slot->shape.rows;
    bool is_anyone_left = false;
    for (uint32_t i = 0; i < count; i++) {
        nib_sequence *s = &context->sequences[(first + i) % count];
        uint32_t waiting = nib_sequence_waiting(s);
        if ((queue == NIB_DECODING ? waiting != 1 : waiting <= 1) || s->last_step == context->submitted + 1)
            continue;
        if (nib_sequence_is_scoring(s) || awaits_drafts(s) ||
            (s->generation.restriction.matcher && s->ahead && !may_hold))
            continue;
        if (!add_sequence(s, slot) && !is_anyone_left) {
            is_anyone_left = true;
            context->first_in_line[queue] = index_of(s);
        }
    }
    return !is_anyone_left || slot->shape.rows > rows_before;
}

static void find_prefix(nib_sequence *s) {
    uint32_t stored = s->cache.length, end = NIB_MIN(s->entered + nib_sequence_waiting(s), s->known);
    if (end == 0 || s->generation.unscored || s->transfer.layers)
        return;
    nib_cache_share(&s->cache, s->tokens, end - 1); // the last token has to run, for its logits
    s->reused += s->cache.length - stored;
}

// Tokens that were found in the cache are not run, but the sampler's history and the page tables need them. They have
// a step of their own, whose last row is repeated, so that it has one shape.
static bool enter_prefixes(nib_context *context, nib_slot *slot) {
    nib_step_shape *shape = &slot->shape;
    for (nib_sequence *s = context->sequences; s < context->sequences + context->options.sequences; s++) {
        if (!s->context || nib_is_restoring(&s->transfer))
            continue;
        find_prefix(s);
        uint32_t first = s->entered, count = NIB_MIN(s->cache.length - first, context->options.batch - shape->rows);
        nib_cache_locate(&s->cache, first, add_rows(s, slot, count), count);
    }
    if (shape->rows == 0)
        return false;
    for (nib_step_row last = slot->rows[shape->rows - 1]; shape->rows < context->options.batch;)
        slot->rows[shape->rows++] = last;
    shape->only_enters = true;
    return true;
}

// The logprobs of a prompt's tokens come from steps of their own, in which every row is an output.
static bool score_prompt(nib_context *context, nib_slot *slot) {
    nib_sequence *s = context->sequences, *end = s + context->options.sequences;
    while (s < end && !nib_sequence_is_scoring(s))
        s++;
    if (s == end)
        return false;
    const nib_generation *g = &s->generation;
    uint32_t first = s->entered;
    uint32_t count = nib_cache_step_limit(&s->cache, NIB_MIN(g->start - 1 - first, context->memory.max_outputs));
    add_rows_to_run(s, slot, count);
    for (uint32_t i = 0; i < count; i++) {
        slot->claims[i] = (nib_claim){.sequence = s, .epoch = s->epoch};
        slot->outputs[i] =
            (nib_step_output){.row = i, .logprobs = 1 + g->params.alternatives, .given = 1 + s->tokens[first + i + 1]};
    }
    slot->shape.outputs = count;
    slot->shape.has_logprobs = true;
    return true;
}

// Sequences that are decoding go first, so that a long prompt does not stall them. But if they leave no room for any
// prompt, the prompts go first in the next step.
static bool serve_queues(nib_context *context, bool may_hold, nib_slot *slot) {
    if (context->prefills_first) {
        serve_queue(context, NIB_PREFILLING, may_hold, slot);
        serve_queue(context, NIB_DECODING, may_hold, slot);
        context->prefills_first = false;
    } else {
        serve_queue(context, NIB_DECODING, may_hold, slot);
        context->prefills_first = !serve_queue(context, NIB_PREFILLING, may_hold, slot);
    }
    return slot->shape.rows > 0;
}

static bool does_any_await_drafts(const nib_context *context) {
    for (uint32_t i = 0; context->options.draft && i < context->options.sequences; i++)
        if (awaits_drafts(&context->sequences[i]))
            return true;
    return false;
}

static bool run_tokens(nib_context *context, bool may_hold, nib_slot *slot) {
    if (may_hold && does_any_await_drafts(context))
        return false;
    if (enter_prefixes(context, slot) || nib_fill_head_step(context, slot))
        return true;
    bool had_just_scored = context->has_just_scored;
    context->has_just_scored = false;
    if (had_just_scored && serve_queues(context, may_hold, slot))
        return true;
    context->has_just_scored = score_prompt(context, slot);
    return context->has_just_scored || serve_queues(context, may_hold, slot);
}

static bool move_piece(nib_context *context, nib_slot *slot) {
    for (nib_sequence *s = context->sequences; s < context->sequences + context->options.sequences; s++) {
        slot->piece = nib_transfer_fill(&s->transfer, &s->cache, &context->staging);
        if (slot->piece) {
            slot->claims[0] = (nib_claim){.sequence = s, .epoch = s->epoch};
            slot->shape.piece = 1 + (uint32_t)(slot->piece - context->staging.pieces);
            return true;
        }
    }
    return false;
}

static bool run_texts(nib_context *context, nib_slot *slot) {
    slot->shape = nib_texts_fill(&context->texts, context->model, context->options.batch, context->memory.max_outputs,
                                 slot->rows, slot->outputs);
    slot->claims[0] = (nib_claim){.epoch = context->texts.epoch};
    return slot->shape.rows > 0;
}

// Transfers and tokens take turns.
nib_slot *nib_fill_step(nib_context *context, bool may_hold) {
    if (context->is_holding || context->submitted - context->finished == context->slot_count)
        return NULL;
    nib_slot *slot = begin_step(context);
    if (context->options.embeds)
        return run_texts(context, slot) ? slot : NULL;
    bool is_filled = (!context->has_just_transferred && move_piece(context, slot)) ||
                     run_tokens(context, may_hold, slot) || move_piece(context, slot);
    if (is_filled)
        context->has_just_transferred = slot->shape.piece != 0;
    return is_filled ? slot : NULL;
}

nib_slot *nib_fill_step_from(nib_sequence *s, uint32_t count) {
    nib_slot *slot = begin_step(s->context);
    if (count)
        add_rows_to_run(s, slot, nib_cache_step_limit(&s->cache, NIB_MIN(count, s->context->options.batch)));
    return slot;
}

static void deliver_tokens(const nib_slot *slot) {
    const nib_token *tokens = slot->results->host;
    const nib_logprob *logprobs = slot->logprobs->host;
    for (uint32_t i = 0; (slot->shape.sampling || slot->shape.has_logprobs) && i < slot->shape.outputs; i++) {
        nib_sequence *s = slot->claims[i].sequence;
        if (slot->claims[i].epoch != s->epoch)
            continue;
        if (slot->shape.sampling)
            nib_sequence_receive(s, tokens[i], logprobs + (size_t)i * NIB_LOGPROB_ENTRIES);
        else
            nib_sequence_receive_score(s, logprobs + (size_t)i * NIB_LOGPROB_ENTRIES);
    }
}

void nib_deliver_step(nib_context *context, const nib_slot *slot) {
    const nib_claim *claim = slot->claims;
    if (slot->shape.pools) {
        if (claim->epoch == context->texts.epoch)
            nib_texts_receive(&context->texts, context->model, slot->results->host, slot->shape.outputs);
    } else if (slot->shape.piece) {
        context->staging.finished++;
        if (claim->epoch == claim->sequence->epoch && slot->piece->direction == NIB_SAVING)
            nib_transfer_receive(&claim->sequence->transfer, &claim->sequence->cache, slot->piece);
    } else if (slot->shape.head_drafts) {
        nib_deliver_head_step(slot);
    } else {
        deliver_tokens(slot);
    }
}
