#include "engine/toy.h"

#include "base/arith.h"
#include "gpu/null/null.h"
#include "kernels/plans.h"
#include "kernels/shaders.h"
#include "ops/hidden/hidden.h"
#include "ops/sample/sample.h"
#include "ops/shaders.h"

static uint64_t add_token(uint64_t hash, nib_token token) {
    hash ^= token;
    return random_u64(&hash);
}

static uint64_t hash_of(const nib_token *tokens, size_t count) {
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = add_token(hash, tokens[i]);
    return hash;
}

static float logit_of(uint64_t hash) {
    return (float)(hash >> 40);
}

static nib_token first_allowed(uint64_t hash, uint32_t mask) {
    nib_token token = hash % TOY_TOKENS;
    for (size_t tried = 0; tried < TOY_TOKENS && !(mask >> token & 1); tried++)
        token = (token + 1) % TOY_TOKENS;
    return token;
}

nib_token toy_next(const nib_token *tokens, size_t count) {
    return toy_next_among(tokens, count, UINT32_MAX);
}

nib_token toy_next_among(const nib_token *tokens, size_t count, uint32_t mask) {
    return first_allowed(hash_of(tokens, count), mask);
}

float toy_logit(const nib_token *tokens, size_t count) {
    return logit_of(hash_of(tokens, count));
}

static nib_token *history_of(const toy *t, uint32_t sequence) {
    const nib_step_memory *memory = &t->context->memory;
    return (nib_token *)nib_null_bytes(memory->history) + (size_t)sequence * memory->history_stride;
}

static uint32_t *page_table(const toy *t, uint32_t sequence, bool of_window) {
    const nib_step_memory *memory = &t->context->memory;
    return (uint32_t *)nib_null_bytes(of_window ? memory->window_pages : memory->pages) +
           (size_t)sequence * memory->page_stride;
}

static uint64_t *item_of(nib_span span, uint64_t index) {
    if (index >= span.size / sizeof(uint64_t))
        STOP("item %llu is outside its buffer", (unsigned long long)index);
    return (uint64_t *)nib_null_bytes(span) + index;
}

// A state takes 16 bytes, as a transfer needs.
static uint64_t *state_of(nib_span states, uint32_t slot) {
    return item_of(states, 2 * (uint64_t)slot);
}

// A page's values, which follow its keys, stay unused.
static uint64_t *key_at(const nib_layer_cache *cache, uint32_t page, uint32_t position) {
    return item_of(cache->keys_and_values, (uint64_t)page * 2 * NIB_PAGE_TOKENS + position % NIB_PAGE_TOKENS);
}

// What embed.comp does.
static void enter_rows(toy *t, const nib_step_row *rows, uint32_t count) {
    for (const nib_step_row *row = rows; row < rows + count; row++) {
        assert_true(row->position < t->context->memory.history_stride);
        if (row->token != NIB_SAMPLED_TOKEN)
            history_of(t, row->sequence)[row->position] = row->token;
        if (row->position % NIB_PAGE_TOKENS == 0) {
            page_table(t, row->sequence, false)[row->position / NIB_PAGE_TOKENS] = row->page;
            page_table(t, row->sequence, true)[row->position / NIB_PAGE_TOKENS] = row->window_page;
        }
        t->residual[row - rows] = 0;
    }
    t->entered_rows = count;
}

static bool starts_sequence(const nib_step_row *rows, uint32_t index) {
    return index == 0 || rows[index].sequence != rows[index - 1].sequence;
}

// Checks all the keys that the rows from `first` to `last`, which are of one sequence, attend to.
static void attend(const toy *t, uint32_t layer, const nib_step_row *first, const nib_step_row *last) {
    const nib_layer_cache *cache = &t->context->cache.layers[layer];
    const nib_token *history = history_of(t, first->sequence);
    const uint32_t *pages = page_table(t, first->sequence, cache->has_window_pages);
    uint32_t window = t->model->keeps[layer].window;
    uint64_t hash = 0;
    for (uint32_t position = 0; position <= last->position; position++) {
        hash = add_token(hash, history[position]);
        bool is_seen = !window || position + window > first->position;
        if (is_seen && *key_at(cache, pages[position / NIB_PAGE_TOKENS], position) != hash)
            STOP("layer %u has a wrong key at %u, for the row at %u", layer, position, last->position);
    }
}

// As on a GPU, all the rows are written before any attends.
static void run_attention(const toy *t, uint32_t layer, const nib_step_row *rows, uint32_t count) {
    const nib_layer_cache *cache = &t->context->cache.layers[layer];
    for (uint32_t i = 0; i < count; i++)
        *key_at(cache, cache->has_window_pages ? rows[i].window_page : rows[i].page, rows[i].position) = t->residual[i];
    for (uint32_t first = 0, end = 1; first < count; end++) {
        if (end == count || starts_sequence(rows, end)) {
            attend(t, layer, &rows[first], &rows[end - 1]);
            first = end;
        }
    }
}

// A GPU takes a step's sequences in any order, so no slot that one writes may be one that another reads.
static void run_recurrence(const toy *t, nib_span states, const nib_step_row *rows, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        *state_of(states, rows[i].state_after) = 0;
    uint64_t state = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (starts_sequence(rows, i))
            state = rows[i].state_before == NIB_NO_SLOT ? 0 : *state_of(states, rows[i].state_before);
        state = add_token(state, history_of(t, rows[i].sequence)[rows[i].position]);
        if (state != t->residual[i])
            STOP("the state after position %u is not the one that its tokens give", rows[i].position);
        *state_of(states, rows[i].state_after) = state;
    }
}

static void run_layers(toy *t) {
    const nib_step_row *rows = nib_null_bytes(t->context->memory.all.table);
    uint32_t count = t->entered_rows;
    for (uint32_t i = 0; i < count; i++) {
        const nib_token *history = history_of(t, rows[i].sequence);
        assert_true(starts_sequence(rows, i) || rows[i].position == rows[i - 1].position + 1);
        uint64_t before = starts_sequence(rows, i) ? hash_of(history, rows[i].position) : t->residual[i - 1];
        t->residual[i] = add_token(before, history[rows[i].position]);
    }
    for (uint32_t layer = 0; layer < t->model->info.layers; layer++) {
        if (t->model->keeps[layer].token_bytes)
            run_attention(t, layer, rows, count);
        if (t->model->keeps[layer].state_bytes)
            run_recurrence(t, t->context->cache.layers[layer].states, rows, count);
    }
    t->rows_run += count;
    t->steps_run++;
    t->entered_rows = 0;
}

static uint64_t *kept_at(const toy *t, uint32_t sequence, uint32_t position) {
    return &t->kept_hidden[sequence * NIB_KEPT_HIDDEN + position % NIB_KEPT_HIDDEN];
}

static void keep_hidden(const toy *t, uint32_t count) {
    const nib_step_row *rows = nib_null_bytes(t->context->memory.all.table);
    for (uint32_t i = 0; i < count; i++)
        *kept_at(t, rows[i].sequence, rows[i].position) = t->residual[i];
}

// Only the first draft's row has its token, and reads a hidden state that was kept.
static void run_head(toy *t, const nib_step_row *rows, uint32_t count) {
    if (t->is_head_running)
        enter_rows(t, rows, count);
    for (uint32_t i = 0; t->is_head_running && i < count; i++) {
        const nib_token *history = history_of(t, rows[i].sequence);
        t->residual[i] = hash_of(history, rows[i].position + 1);
        if (rows[i].token != NIB_SAMPLED_TOKEN &&
            *kept_at(t, rows[i].sequence, rows[i].position - 1) != hash_of(history, rows[i].position))
            STOP("the hidden state before position %u is not the one that its tokens give", rows[i].position);
    }
    run_attention(t, t->model->info.layers, rows, count);
    t->entered_rows = 0;
}

// The table's entries past the step's outputs are leftovers, whose logits nobody reads.
static void write_logits(const toy *t) {
    const nib_step_memory *memory = &t->context->memory;
    const nib_step_output *outputs = nib_null_bytes(memory->outputs);
    float *logits = nib_null_bytes(memory->logits);
    for (size_t i = 0; i < memory->max_outputs; i++)
        logits[i * t->model->info.vocabulary] = logit_of(t->residual[outputs[i].row % t->context->options.batch]);
}

// As on a GPU, only the sampler's first pass reads them.
static void read_masks(const toy *t, const nib_step_output *outputs, nib_span restrictions, uint32_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t start = (outputs[i].restriction - 1ULL) * nib_restriction_bytes(t->model->info.vocabulary);
        t->masks[i] = outputs[i].restriction ? (uint32_t)*item_of(restrictions, start / sizeof(uint64_t)) : UINT32_MAX;
    }
}

static void sample(const toy *t, const nib_step_output *outputs, nib_token *results, uint32_t count) {
    const nib_step_memory *memory = &t->context->memory;
    uint32_t tokens_per_error = !memory->drafter || t->is_head_running ? t->tokens_per_error : 0;
    for (size_t i = 0; i < count; i++) {
        assert_true(outputs[i].position + 1 < memory->history_stride);
        uint64_t hash = t->residual[outputs[i].row];
        bool errs = tokens_per_error && hash / TOY_TOKENS % tokens_per_error == 0;
        results[i] = first_allowed(hash + errs, t->masks[i]);
        history_of(t, outputs[i].sequence)[outputs[i].position + 1] = results[i];
    }
}

static void write_logprobs(const toy *t, uint32_t count) {
    const nib_step_memory *memory = &t->context->memory;
    const nib_step_output *outputs = nib_null_bytes(memory->outputs);
    const nib_token *results = nib_null_bytes(memory->results);
    nib_logprob *logprobs = nib_null_bytes(memory->logprobs);
    for (size_t i = 0; i < count; i++)
        logprobs[i * NIB_LOGPROB_ENTRIES] =
            (nib_logprob){outputs[i].given ? outputs[i].given - 1 : results[i], logit_of(t->residual[outputs[i].row])};
}

static bool is_sampling_pass(const nib_dispatch *d, nib_sample_pass pass) {
    nib_sample_args args;
    memcpy(&args.constants, d->pipeline->key.own, sizeof args.constants);
    return d->pipeline->key.shader == &nib_shader_sample && args.constants.pass == pass;
}

static void copy(nib_dispatch *stream) {
    nib_stream_args args;
    memcpy(&args.params, stream->params.own, sizeof args.params);
    memcpy((uint8_t *)nib_null_bytes(*nib_stream_destination(stream)) + 16 * (size_t)args.params.to_skip,
           (uint8_t *)nib_null_bytes(*nib_stream_source(stream)) + 16 * (size_t)args.params.from_skip,
           16 * (size_t)args.params.copied);
}

// A step starts by filling its context's tables, and the sampler, which may come later, reads them.
static toy *find_running(toy *t, const nib_dispatch *d) {
    for (size_t i = 0; t->drafter && i < NIB_MAX_BINDINGS; i++) {
        if (d->spans[i].buffer == t->context->memory.tables.buffer)
            t->running = t;
        else if (d->spans[i].buffer == t->drafter->context->memory.tables.buffer)
            t->running = t->drafter;
    }
    return t->running;
}

#define BOUND(dispatch, shader, binding) nib_null_bytes((dispatch).spans[NIB_BINDING_OF(shader, binding)])

static void run_dispatch(void *user, const nib_dispatch *dispatch) {
    toy *t = user;
    nib_dispatch d = *dispatch;
    if (!t->context) // the model is loading
        return;
    t = find_running(t, dispatch);
    if (strcmp(d.stage, "transfers") == 0) {
        copy(&d);
        t->is_head_running = true; // unless the model's own embedding follows
    } else if (strcmp(d.stage, "embedding") == 0 && d.pipeline->key.shader == &nib_shader_embed) {
        t->is_head_running = false;
        enter_rows(t, BOUND(d, embed, rows), nib_dispatch_groups(&d));
    } else if (d.pipeline->key.shader == &nib_shader_embed) {
        run_head(t, BOUND(d, embed, rows), nib_dispatch_groups(&d));
    } else if (d.pipeline->key.shader == &nib_shader_keep_hidden) {
        keep_hidden(t, nib_dispatch_groups(&d));
    } else if (strcmp(d.stage, "qkv") == 0 && t->entered_rows) {
        run_layers(t);
    } else if (strcmp(d.stage, "logits") == 0) {
        write_logits(t);
    } else if (d.pipeline->key.shader == &nib_shader_logprobs) {
        write_logprobs(t, nib_dispatch_groups(&d));
    } else if (is_sampling_pass(&d, NIB_PASS_SCORE)) {
        read_masks(t, BOUND(d, sample, outputs), *nib_sampler_restrictions(&d), nib_dispatch_groups(&d));
    } else if (is_sampling_pass(&d, NIB_PASS_PICK)) {
        sample(t, BOUND(d, sample, outputs), BOUND(d, sample, results), nib_dispatch_groups(&d));
    }
}

static bool has_progressed(void *user) {
    return random_below(&((toy *)user)->seed, 2);
}

static void open_model(toy *t, nib_gpu *gpu, const char *path, toy_layers layers) {
    ASSERT_OK(nib_model_open(gpu, path, NULL, &t->model, &err));
    assert_int_equal(t->model->info.layers, 3);
    t->model->keeps[0] = (nib_layer_keeps){.token_bytes = 2 * sizeof(uint64_t), .head_bytes = sizeof(uint64_t)};
    t->model->keeps[1] =
        (nib_layer_keeps){.token_bytes = 2 * sizeof(uint64_t), .head_bytes = sizeof(uint64_t), .window = layers.window};
    t->model->keeps[2] = (nib_layer_keeps){
        .token_bytes = 2 * sizeof(uint64_t), .head_bytes = sizeof(uint64_t), .window = layers.window / 2};
    if (layers.has_state)
        t->model->keeps[2] = (nib_layer_keeps){.state_bytes = 2 * sizeof(uint64_t)};
}

// Nothing runs, so any weights will do.
static void add_head(nib_model *model) {
    model->settings->has_draft_head = true;
    model->layers[model->info.layers] = model->layers[0];
    model->keeps[model->info.layers] = model->keeps[0];
    model->draft_head.input = model->layers[0].mixer.output;
}

static void attach(toy *t, nib_context *context) {
    t->context = context;
    t->residual = must_alloc(context->options.batch, sizeof *t->residual);
    t->masks = must_alloc(context->options.batch, sizeof *t->masks);
    t->kept_hidden = must_alloc((size_t)context->options.sequences * NIB_KEPT_HIDDEN, sizeof *t->kept_hidden);
}

toy *toy_open(const char *path, toy_layers layers, nib_context_options options, uint64_t seed) {
    toy *t = must_alloc(1, sizeof *t);
    *t = (toy){.seed = seed, .running = t};
    ASSERT_OK(nib_null_open(&(nib_null_device){.run = run_dispatch, .has_progressed = has_progressed, .user = t},
                            &t->gpu, &err));
    open_model(t, t->gpu, path, layers);
    if (layers.has_head) {
        add_head(t->model);
        t->tokens_per_error = layers.drafts_per_error;
        options.draft = options.draft ? NIB_DRAFT_AUTO : NIB_DRAFT_SELF;
    } else if (layers.drafts_per_error) {
        t->drafter = must_alloc(1, sizeof *t->drafter);
        t->drafter->tokens_per_error = layers.drafts_per_error;
        open_model(t->drafter, t->gpu, path, layers);
        options.draft_model = t->drafter->model;
    }
    nib_context *context;
    options.struct_size = sizeof options;
    ASSERT_OK(nib_context_create(t->model, &options, &context, &err));
    attach(t, context);
    context->draft_costs.row = 0.05F; // as for a large model, and a much smaller draft model
    context->draft_costs.model_step = 0.05F;
    context->draft_costs.wait = options.is_sliced ? context->draft_costs.wait : 0.05F;
    if (t->drafter)
        attach(t->drafter, context->draft_context);
    return t;
}

static nib_place alternate(nib_compiler *c, void *user) {
    (void)user;
    nib_language *texts = nib_language_end(c);
    for (size_t i = 0; i < TOY_CONSTRAINED_TOKENS; i++)
        texts = nib_language_range(c, i % 2 ? 'a' : 'i', i % 2 ? 'h' : 'p', texts);
    return nib_then_language(c, texts, NIB_LAST_CHARACTER, NIB_RETURN);
}

const nib_constraint *toy_constraint(void) {
    static nib_vocabulary letters;
    static nib_token_index *index;
    static nib_constraint constraint = {.holders = 1};
    if (index)
        return &constraint;
    ASSERT_OK(nib_vocabulary_create(&letters, TOY_TOKENS, &err));
    for (nib_token token = 0; token < TOY_TOKENS; token++)
        ASSERT_OK(nib_vocabulary_define(&letters, token, (nib_chars){&(char){(char)('a' + token)}, 1}, NIB_TOKEN_PIECE,
                                        &err));
    ASSERT_OK(nib_token_index_create(&letters, (nib_decoding){0}, &index, &err));
    ASSERT_OK(nib_grammar_compile(&constraint.grammar, &letters, "it", alternate, NULL, &err));
    constraint.index = index;
    return &constraint;
}

static void check_counters(const nib_sequence *s) {
    assert_true(s->length <= s->known && s->appended <= s->length);
    uint32_t drafts = s->generation.drafts.unchecked;
    assert_true(drafts ? s->ahead == 1 + drafts : s->ahead <= s->context->slot_count);
    assert_true(s->entered <= s->cache.length && s->cache.length <= s->known + s->ahead);
    assert_true(s->known + s->ahead <= s->context->options.sequence_tokens);
    assert_true(s->known + s->ahead <= s->cache.reserved * NIB_PAGE_TOKENS);
    assert_true(s->cache.published * NIB_PAGE_TOKENS <= NIB_MIN(s->cache.length, s->known));
}

static void count_holds(const nib_sequence_cache *own, uint32_t *pages, uint32_t *window_pages, uint32_t *states) {
    for (uint32_t i = 0; i < NIB_DIV_UP(own->length, NIB_PAGE_TOKENS); i++) {
        pages[own->pages[i]]++;
        if (own->cache->window && i >= own->window_start)
            window_pages[own->cache->pages.items[own->pages[i]].attached[NIB_WINDOW_PAGE]]++;
    }
    for (size_t i = 0; i <= NIB_MOST_RECENT_STATES; i++) {
        nib_held_state held = i < NIB_MOST_RECENT_STATES ? own->recent_states[i] : own->page_state;
        if (held.position)
            states[held.slot]++;
    }
}

// Frees `holders`. Each slot that has none has to be in one ring of free slots.
static void check_pool(const nib_pool *pool, uint32_t *holders) {
    uint32_t unheld = 0, in_rings = 0;
    for (uint32_t slot = 0; slot < pool->count; slot++) {
        assert_int_equal(pool->slots[slot].holders, holders[slot]);
        unheld += holders[slot] == 0;
    }
    for (uint32_t ring = pool->count; ring < pool->count + NIB_RANKS; ring++)
        for (uint32_t slot = pool->slots[ring].newer; slot != ring; slot = pool->slots[slot].newer, in_rings++)
            assert_true(slot < pool->count && holders[slot] == 0);
    assert_int_equal(in_rings, unheld);
    free(holders);
}

static void check_context(const nib_context *context) {
    const nib_pool *pool = &context->cache.pages.pool, *attachments = context->cache.pages.attachments;
    uint32_t *pages = must_alloc(pool->count, sizeof *pages), reserved = 0;
    uint32_t *window_pages = must_alloc(attachments[NIB_WINDOW_PAGE].count, sizeof *window_pages);
    uint32_t *states = must_alloc(attachments[NIB_END_STATE].count, sizeof *states);
    for (const nib_sequence *s = context->sequences; s < context->sequences + context->options.sequences; s++) {
        if (!s->context)
            continue;
        check_counters(s);
        count_holds(&s->cache, pages, window_pages, states);
        reserved += s->cache.reserved;
    }
    assert_int_equal(reserved + context->cache.unreserved_pages, pool->count);
    check_pool(pool, pages);
    check_pool(&attachments[NIB_WINDOW_PAGE], window_pages);
    check_pool(&attachments[NIB_END_STATE], states);
}

void toy_check(const toy *t) {
    check_context(t->context);
    if (t->drafter)
        check_context(t->drafter->context);
}

static void close_model(toy *t) {
    nib_model_close(t->model);
    free(t->residual);
    free(t->masks);
    free(t->kept_hidden);
}

void toy_close(toy *t) {
    for (uint32_t i = 0; i < t->context->options.sequences; i++)
        if (t->context->sequences[i].context)
            nib_sequence_destroy(&t->context->sequences[i]);
    toy_check(t);
    nib_context_destroy(t->context);
    close_model(t);
    if (t->drafter)
        close_model(t->drafter);
    assert_int_equal(t->gpu->allocated, 0);
    nib_gpu_close(t->gpu);
    free(t->drafter);
    free(t);
}
