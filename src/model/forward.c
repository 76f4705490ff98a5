// The forward pass, written once for every family, back end and batch.
#include "model/model.h"

static nib_reader layer_input(const nib_layer *layer) {
    return (nib_reader){&layer->qkv, layer->attention_norm};
}

static void forward_layer(const nib_layer *layer, nib_span rope, nib_span cache, nib_step *step, nib_reader next) {
    step->plan->stage = "qkv";
    nib_op_qkv(step, &layer->qkv, layer->head_norms, rope, cache);
    step->plan->stage = "attention";
    nib_op_attend(step, cache, layer->window, (nib_reader){&layer->attention_output});
    step->plan->stage = "attention output";
    nib_op_add_linear(step, &layer->attention_output, layer->attention_post_norm,
                      (nib_reader){&layer->gate, layer->ffn_norm});
    step->plan->stage = "gate and up";
    nib_op_glu(step, &layer->gate, &layer->up, (nib_reader){&layer->down});
    step->plan->stage = "down";
    nib_op_add_linear(step, &layer->down, layer->ffn_post_norm, next);
}

void nib_forward(const nib_model *model, const nib_span *caches, uint32_t context_tokens, nib_step *step) {
    nib_reader head = {model->output.rows ? &model->output : &model->embedding, model->output_norm};
    bool all_rows_out = step->shape.outputs == step->shape.rows;
    step->plan->stage = "embedding";
    if (step->shape.only_enters) {
        nib_op_embed(step, &model->embedding, (nib_reader){0});
    } else if (step->shape.rows) {
        nib_op_embed(step, &model->embedding, layer_input(model->layers));
        for (uint32_t i = 0; i < model->info.layers; i++) {
            nib_reader next = all_rows_out ? head : (nib_reader){0};
            if (i + 1 < model->info.layers)
                next = layer_input(&model->layers[i + 1]);
            const nib_layer *layer = &model->layers[i];
            forward_layer(layer, context_tokens > model->short_context ? layer->long_rope : layer->rope, caches[i],
                          step, next);
        }
    }
    if (step->shape.outputs) {
        step->plan->stage = "logits";
        if (!all_rows_out)
            nib_op_pick(step, head);
        nib_op_logits(step, head.matrix);
    }
    if (step->shape.sampling) {
        step->plan->stage = "sampling";
        nib_op_sample(step);
    }
}
