// The forward pass, written once for every family, back end and batch. Each op is told what will read its result.
#include "model/model.h"
#include "ops/embed.h"
#include "ops/linear.h"
#include "ops/sample/sample.h"

static void begin_block(nib_step *step, const char *stage) {
    nib_scratch_next_block(&step->scratch);
    step->plan->stage = stage;
}

static nib_reader mixer_input(const nib_mixer *mixer) {
    return (nib_reader){.matrix = &mixer->attention.qkv.matrix, .norm = mixer->norm};
}

static nib_reader feed_forward_input(const nib_feed_forward *part) {
    return (nib_reader){.matrix = &part->dense.gate, .norm = part->norm};
}

static nib_reader head_input(const nib_model *model) {
    return (nib_reader){.matrix = model->output.rows ? &model->output : &model->embedding, .norm = model->output_norm};
}

static nib_activations attention(nib_step *step, const nib_mixer *mixer, const nib_layer_cache *cache, bool is_long,
                                 nib_activations x, nib_reader next) {
    const nib_attention_settings *settings = &mixer->settings.attention;
    const nib_attention_weights *weights = &mixer->attention;
    nib_qkv qkv = weights->qkv;
    if (is_long)
        qkv.rope = weights->long_rope;
    begin_block(step, "qkv");
    nib_span queries = nib_op_qkv(step, settings, &qkv, cache, x);
    step->plan->stage = "attention";
    nib_activations mixed = nib_op_attend(step, settings, cache, queries, (nib_reader){.matrix = &weights->output});
    step->plan->stage = "attention output";
    return nib_op_add_linear(step, &weights->output, mixed, mixer->post_norm, next);
}

static nib_activations dense(nib_step *step, const nib_feed_forward *part, nib_activations x, nib_reader next) {
    const nib_dense_weights *weights = &part->dense;
    begin_block(step, "gate and up");
    nib_activations hidden = nib_op_glu(step, &weights->gate, &weights->up, part->settings.dense.activation, x,
                                        (nib_reader){.matrix = &weights->down});
    step->plan->stage = "down";
    return nib_op_add_linear(step, &weights->down, hidden, part->post_norm, next);
}

static nib_activations run_layers(const nib_model *model, const nib_layer_cache *caches, nib_step *step,
                                  nib_reader last_reader) {
    bool is_long = step->memory->history_stride > model->short_context;
    nib_activations x =
        nib_op_embed(step, &model->embedding, model->embedding_gain, mixer_input(&model->layers->mixer));
    for (uint32_t i = 0; i < model->info.layers; i++) {
        const nib_layer *layer = &model->layers[i];
        nib_reader next = i + 1 < model->info.layers ? mixer_input(&layer[1].mixer) : last_reader;
        x = attention(step, &layer->mixer, &caches[i], is_long, x, feed_forward_input(&layer->feed_forward));
        x = dense(step, &layer->feed_forward, x, next);
    }
    return x;
}

void nib_forward(const nib_model *model, const nib_layer_cache *caches, nib_step *step) {
    const nib_step_shape *shape = &step->shape;
    nib_reader head = head_input(model), nothing = {0};
    bool are_all_rows_outputs = shape->outputs == shape->rows;
    nib_activations x = {0};
    step->norm_epsilon = model->norm_epsilon;
    begin_block(step, "embedding");
    if (shape->only_enters)
        nib_op_embed(step, &model->embedding, model->embedding_gain, nothing);
    else if (shape->rows)
        x = run_layers(model, caches, step, are_all_rows_outputs ? head : nothing);
    if (shape->outputs) {
        begin_block(step, "logits");
        nib_op_logits(step, head.matrix, are_all_rows_outputs ? x : nib_op_pick_outputs(step, head));
    }
    if (shape->sampling) {
        begin_block(step, "sampling");
        nib_op_sample(step, model->info.vocabulary);
    }
}
