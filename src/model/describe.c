// Describing a model from its files' headers.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "model/layout.h"
#include "model/quant.h"

enum { MOST_TYPES = 64 };

// One allocation, so that nib_free frees it all.
typedef struct description {
    nib_description outside;
    nib_model_info info;
    nib_type_total totals[MOST_TYPES];
    const nib_type_total *types[MOST_TYPES];
} description;

static void count_tensor(description *d, const nib_tensor *tensor, uint32_t experts) {
    if (!tensor || tensor->is_repeat)
        return;
    const char *name = nib_layout_traits_of(tensor->layout)->name;
    uint32_t i = 0;
    while (i < d->outside.type_count && d->totals[i].name != name)
        i++;
    if (i == d->outside.type_count) {
        d->types[d->outside.type_count++] = &d->totals[i];
        d->totals[i].name = name;
    }
    d->totals[i].tensors++;
    d->totals[i].values += (uint64_t)NIB_MAX(experts, 1) * tensor->rows * tensor->cols;
}

static void note_largest_sizes(nib_description *d, const nib_layer_settings *layer) {
    const nib_attention_settings *attention = &layer->mixer.attention;
    d->ffn_width = NIB_MAX(d->ffn_width, layer->feed_forward.dense.width);
    if (layer->feed_forward.experts.count) {
        d->experts = layer->feed_forward.experts.count;
        d->used_experts = layer->feed_forward.experts.used;
        d->expert_width = layer->feed_forward.experts.width;
    }
    d->recurrent_layers += layer->mixer.kind != NIB_MIXER_ATTENTION;
    d->heads = NIB_MAX(d->heads, attention->heads);
    d->kv_heads = NIB_MAX(d->kv_heads, attention->kv_heads);
    d->head_size = NIB_MAX(d->head_size, attention->head_size);
}

static nib_status describe(const nib_checkpoint *checkpoint, const nib_model_options *options, description *d,
                           nib_error *err) {
    const nib_settings *settings = nib_checkpoint_settings(checkpoint);
    d->outside = (nib_description){.info = &d->info,
                                   .types = d->types,
                                   .quant = options->quant,
                                   .skipped_tensors = nib_checkpoint_skipped(checkpoint)};
    for (uint32_t layer = 0; layer < nib_stored_layers(settings); layer++) {
        note_largest_sizes(&d->outside, &settings->layer[layer]);
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
            uint32_t experts = nib_role_shape_of(settings, role, layer).experts;
            count_tensor(d, nib_checkpoint_weight(checkpoint, role, layer), experts);
            count_tensor(d, nib_checkpoint_bias(checkpoint, role, layer), experts);
        }
    }
    nib_model *model = NULL;
    nib_uploads uploads = {0};
    nib_status status = nib_model_lay_out_dry(NULL, checkpoint, options, &model, &uploads, err);
    if (!status)
        d->info = model->info;
    nib_uploads_free(&uploads);
    nib_model_close(model);
    return status;
}

nib_status nib_model_describe(const char *path, const nib_model_options *options, nib_description **result,
                              nib_error *err) {
    nib_model_options in_force;
    nib_checkpoint *checkpoint;
    *result = NULL;
    NIB_TRY(nib_open_with_options(path, options, &checkpoint, &in_force, err));
    description *d = NIB_NEW(description, 1);
    nib_status status = d ? describe(checkpoint, &in_force, d, err) : nib_out_of_memory(err);
    nib_checkpoint_close(checkpoint);
    if (status)
        free(d);
    else
        *result = &d->outside;
    return status;
}
