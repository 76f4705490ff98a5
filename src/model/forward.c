// The forward pass, written once for every family, back end and batch. Each op is told what will read its result.
#include "model/model.h"
#include "ops/embed.h"
#include "ops/hidden/hidden.h"
#include "ops/narrow.h"
#include "ops/sample/sample.h"

static void begin_block(nib_step *step, const char *stage) {
    nib_scratch_next_block(&step->scratch);
    step->plan->stage = stage;
}

static nib_reader mixer_input(const nib_mixer *mixer) {
    bool attends = mixer->settings.kind == NIB_MIXER_ATTENTION;
    return (nib_reader){.matrix = attends ? &mixer->qkv.matrix : &mixer->recurrent.input, .norm = mixer->norm};
}

static nib_reader feed_forward_input(const nib_feed_forward *part) {
    return (nib_reader){.matrix = part->settings.dense.width ? &part->dense.gate : &part->mixture.experts.gate,
                        .norm = part->norm,
                        .is_routed = part->settings.experts.count != 0};
}

static nib_reader head_input(const nib_model *model) {
    return (nib_reader){.matrix = model->output.rows ? &model->output : &model->embedding, .norm = model->output_norm};
}

static nib_activations attention(nib_step *step, const nib_mixer *mixer, const nib_layer_cache *cache, bool is_long,
                                 nib_activations x) {
    const nib_attention_settings *settings = &mixer->settings.attention;
    nib_qkv qkv = mixer->qkv;
    if (is_long)
        qkv.rope = mixer->long_rope;
    begin_block(step, "qkv");
    nib_queries queries = nib_op_qkv(step, settings, &qkv, cache, x);
    step->plan->stage = "attention";
    nib_span own_rows = step->rows.table;
    if (step->rows_before.size)
        step->rows.table = step->rows_before;
    nib_activations mixed = nib_op_attend(step, settings, &qkv, cache, queries, (nib_reader){.matrix = &mixer->output});
    step->rows.table = own_rows;
    step->plan->stage = "attention output";
    return mixed;
}

static nib_activations recurrence(nib_step *step, const nib_mixer *mixer, const nib_layer_cache *cache,
                                  nib_activations x) {
    bool is_delta = mixer->settings.kind == NIB_MIXER_DELTA;
    begin_block(step, "recurrent input");
    nib_span projected = nib_op_linear(step, &mixer->recurrent.input, x);
    step->plan->stage = is_delta ? "delta rule" : "convolution";
    nib_activations mixed = (is_delta ? nib_op_delta : nib_op_convolve)(
        step, &mixer->settings, &mixer->recurrent, cache, projected, (nib_reader){.matrix = &mixer->output});
    step->plan->stage = "recurrent output";
    return mixed;
}

static nib_activations feed_forward(nib_step *step, const nib_feed_forward *part, nib_activations x, nib_reader next) {
    begin_block(step, "gate and up");
    if (part->settings.experts.count)
        return nib_op_mixture(step, &part->settings, &part->mixture, &part->dense, x, part->addition, next);
    nib_activations hidden = nib_op_glu(step, &part->dense, part->settings.activation, x);
    step->plan->stage = "down";
    return nib_op_add_linear(step, &part->dense.down, hidden, part->addition, next);
}

static nib_activations run_layer(const nib_model *model, uint32_t index, const nib_layer_cache *caches, nib_step *step,
                                 nib_activations x, nib_reader next) {
    const nib_layer *layer = &model->layers[index];
    const nib_mixer *mixer = &layer->mixer;
    const nib_attention_settings *settings = &mixer->settings.attention;
    const nib_layer_cache *cache =
        step->shape.pools ? &step->memory->texts : &caches[settings->shares_cache ? settings->cache_layer : index];
    bool is_long = step->memory->history_stride > model->short_context;
    x = mixer->settings.kind == NIB_MIXER_ATTENTION ? attention(step, mixer, cache, is_long, x)
                                                    : recurrence(step, mixer, cache, x);
    x = nib_op_add_linear(step, &mixer->output, x, mixer->addition, feed_forward_input(&layer->feed_forward));
    if (!model->per_layer.width)
        return feed_forward(step, &layer->feed_forward, x, next);

    const nib_per_layer_block *block = &layer->per_layer;
    x = feed_forward(step, &layer->feed_forward, x, (nib_reader){.matrix = &block->gate});
    begin_block(step, "per-layer embedding");
    x = nib_op_gate_per_layer(step, index, &block->gate, layer->feed_forward.settings.activation, x,
                              (nib_reader){.matrix = &block->output});
    return nib_op_add_linear(step, &block->output, x, block->addition, next);
}

static nib_activations run_layers(const nib_model *model, uint32_t first, uint32_t end, const nib_layer_cache *caches,
                                  nib_step *step, nib_reader last_reader) {
    nib_activations x =
        nib_convert_rows(step, step->rows.residual, step->shape.rows, mixer_input(&model->layers[first].mixer));
    for (uint32_t i = first; i < end; i++)
        x = run_layer(model, i, caches, step, x, i + 1 < end ? mixer_input(&model->layers[i + 1].mixer) : last_reader);
    return x;
}

// Returns the head's input if every row is an output.
static nib_activations run_rows(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    const nib_step_shape *shape = &step->shape;
    uint32_t layers = model->info.layers;
    nib_reader head = head_input(model), nothing = {0};
    if (model->per_layer.width)
        nib_op_embed_per_layer(step, &model->per_layer);
    if (step->plan->is_batch_invariant) // the other ways each round the head's input otherwise
        return run_layers(model, 0, layers, caches, step, nothing);
    if (shape->outputs == shape->rows)
        return run_layers(model, 0, layers, caches, step, head);
    // No later token looks at what a layer that keeps nothing made of an earlier one. But where plain logits are
    // wanted, the next steps may ask for those of more rows.
    if (model->keeping_layers == layers || (shape->outputs && !shape->sampling))
        return run_layers(model, 0, layers, caches, step, nothing);
    run_layers(model, 0, model->keeping_layers, caches, step, nothing);
    if (!shape->outputs)
        return (nib_activations){0};
    step->plan->stage = "transfers"; // in the same block, so that later layers find the scratch that they do otherwise
    nib_op_narrow(step, model->info.width, layers, model->per_layer.width);
    return run_layers(model, model->keeping_layers, layers, caches, step, head);
}

// Pools each text's rows, and takes the result through the head's matrices. The last of these ops writes the results.
static void pool(const nib_model *model, nib_step *step) {
    const nib_embedding_settings *settings = &model->settings->embedding;
    size_t end = NIB_HEAD_LAYERS;
    while (end > 0 && !model->head[end - 1].rows)
        end--;
    begin_block(step, "pooling");
    if (model->output_norm.size)
        nib_op_norm(step, model->info.width, &(nib_norm){.weights = model->output_norm});
    uint64_t column_bytes = step->shape.outputs * sizeof(float);
    nib_span x = end ? nib_step_take(step, model->info.width * column_bytes) : step->memory->results;
    nib_op_pool(step, model->info.width, settings->pooling == NIB_POOL_MAX, x);
    for (size_t i = 0; i < end; i++) {
        const nib_matrix *matrix = &model->head[i];
        if (!matrix->rows)
            continue;
        nib_activations input = nib_convert_rows(step, x, step->shape.outputs, (nib_reader){.matrix = matrix});
        x = i + 1 < end ? nib_step_take(step, matrix->rows * column_bytes) : step->memory->results;
        // A soft cap of 1 is tanh.
        nib_product product = {
            .output = NIB_Y_F32, .y.span = x, .y_stride = nib_result_stride(matrix), .cap = settings->head[i].has_tanh};
        nib_multiply(step, matrix, input, product, (nib_reader){0});
    }
}

// Writes a draft head's residual, from each row's token and a hidden state.
static void enter_draft_head(const nib_model *model, nib_step *step, nib_hidden_source hidden, nib_span residual) {
    const nib_draft_head *head = &step->memory->drafter->draft_head;
    begin_block(step, "draft head's input");
    nib_span embedded = nib_step_take_rows(step, model->info.width);
    nib_op_embed(step, &model->embedding, model->embedding_gain, embedded);
    nib_span joined = nib_op_join_hidden(step, model->info.width, embedded, hidden, head->input_norms);
    nib_activations x = nib_convert_rows(step, joined, step->shape.rows, (nib_reader){.matrix = &head->input});
    nib_product product = {.output = NIB_Y_F32, .y.span = residual, .y_stride = head->input.rows};
    nib_multiply(step, &head->input, x, product, (nib_reader){0});
}

// An MTP head is one layer, so a token needs no more of it than its keys and values.
static void fill_draft_cache(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    const nib_mixer *mixer = &model->layers[model->info.layers].mixer;
    nib_span residual = step->memory->draft_rows;
    enter_draft_head(model, step, (nib_hidden_source){.rows = step->rows.residual, .norm = model->output_norm},
                     residual);
    nib_activations x = nib_convert_rows(step, residual, step->shape.rows, mixer_input(mixer));
    begin_block(step, "draft head's input");
    nib_op_qkv(step, &mixer->settings.attention, &mixer->qkv, &caches[model->info.layers], x);
}

// These two run the drafter's layers on the residual, and give its logits and the hidden state for the next draft.
static nib_hidden_source run_mtp_head(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    nib_reader output = {.matrix = head_input(model).matrix, .norm = model->draft_head.output_norm};
    nib_activations x = run_layers(model, model->info.layers, model->info.layers + 1, caches, step, output);
    begin_block(step, "draft's logits");
    nib_op_logits(step, output.matrix, x, model->logit_divisor, model->logit_cap);
    return (nib_hidden_source){.rows = step->rows.residual, .norm = output.norm, .is_rows_own = true};
}

// An assistant makes all its drafts at the first one's position, and sees the keys before that.
static nib_hidden_source run_assistant(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    const nib_model *assistant = step->memory->drafter;
    const nib_matrix *projection = &assistant->draft_head.output;
    nib_layer_cache shared[NIB_BACKBONE_CACHES];
    for (uint32_t kind = 0; kind < NIB_BACKBONE_CACHES; kind++)
        shared[kind] = caches[nib_find_backbone_cache(model, kind) % model->info.layers]; // any, if it reads none
    step->rows.table = nib_draft_tables(step->memory->tables, step->shape.rows, 0).rows;
    step->rows_before = nib_draft_tables(step->memory->tables, step->shape.rows, step->shape.head_drafts).rows;
    step->norm_epsilon = assistant->norm_epsilon;
    nib_activations x = run_layers(assistant, 0, assistant->info.layers, shared, step, head_input(assistant));
    begin_block(step, "draft's logits");
    nib_op_logits(step, head_input(assistant).matrix, x, 1, 0);
    x = nib_convert_rows(step, step->rows.residual, step->shape.rows,
                         (nib_reader){.matrix = projection, .norm = assistant->output_norm});
    nib_product product = {.output = NIB_Y_F32, .y.span = step->memory->draft_rows, .y_stride = projection->rows};
    nib_multiply(step, projection, x, product, (nib_reader){0});
    step->norm_epsilon = model->norm_epsilon;
    return (nib_hidden_source){.rows = product.y.span, .is_rows_own = true};
}

// Each draft goes into the history, where the next one's embedding finds it, and so does the step that checks them.
static void draft(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    const nib_step_memory *whole = step->memory;
    nib_step_memory memory = *whole;
    nib_hidden_source hidden = {.rows = step->rows.residual, .norm = model->output_norm};
    step->memory = &memory;
    for (uint32_t i = 0; i < step->shape.head_drafts; i++) {
        nib_draft_spans tables = nib_draft_tables(whole->tables, step->shape.rows, i);
        step->rows.table = tables.rows;
        memory.outputs = tables.outputs;
        memory.results = nib_subspan(whole->results, (uint64_t)i * NIB_DRAFT_RESULT_BYTES, NIB_DRAFT_RESULT_BYTES);
        enter_draft_head(model, step, hidden, step->rows.residual);
        hidden = (memory.drafter == model ? run_mtp_head : run_assistant)(model, caches, step);
        begin_block(step, "sampling");
        nib_op_sample(step, model->info.vocabulary);
    }
    step->memory = whole;
}

// It has to come before the sampler, which may overwrite drafts in the history.
static void prepare_to_draft(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    if (step->memory->drafter == model && !step->shape.only_enters)
        fill_draft_cache(model, caches, step);
    step->plan->stage = "draft head's input";
    nib_op_keep_hidden(step, model->info.width);
}

void nib_forward(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    const nib_step_shape *shape = &step->shape;
    nib_reader head = head_input(model);
    nib_activations x = {0};
    step->rows = step->memory->all;
    step->plan->is_batch_invariant = step->memory->is_deterministic;
    step->norm_epsilon = model->norm_epsilon;
    if (shape->head_drafts) {
        draft(model, caches, step);
        return;
    }
    begin_block(step, "embedding");
    nib_op_embed(step, &model->embedding, model->embedding_gain, step->rows.residual);
    if (model->embedding_norm.weights.size)
        nib_op_norm(step, model->info.width, &model->embedding_norm);
    if (shape->pools) {
        run_layers(model, 0, model->info.layers, caches, step, (nib_reader){0});
        pool(model, step);
        return;
    }
    if (shape->rows && !shape->only_enters)
        x = run_rows(model, caches, step);
    if (shape->outputs) {
        begin_block(step, "logits");
        nib_op_logits(step, head.matrix, x.format ? x : nib_op_pick_outputs(step, head), model->logit_divisor,
                      model->logit_cap);
    }
    if (step->memory->drafter && shape->rows)
        prepare_to_draft(model, caches, step);
    if (shape->sampling || shape->has_logprobs)
        begin_block(step, "sampling");
    if (shape->sampling)
        nib_op_sample(step, model->info.vocabulary);
    if (shape->has_logprobs)
        nib_op_logprobs(step, model->info.vocabulary);
}
