#include "model/model.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"

void nib_model_close(nib_model *model) {
    if (!model)
        return;
    for (size_t i = 0; i < model->matrix_count; i++)
        free(model->matrices[i].matrix->segments);
    free(model->matrices);
    free(model->settings);
    free(model->layers);
    free(model->keeps);
    nib_buffers_free(&model->buffers);
    nib_checkpoint_close(model->checkpoint);
    free(model);
}

nib_status nib_fetch_rows(const nib_model *model, const nib_step_row *rows, uint32_t count, float *values,
                          nib_error *err) {
    const nib_tensor *table = model->per_layer_table;
    float *row = NIB_NEW(float, table->cols); // `values` may be slow to read
    nib_status status = row ? NIB_OK : nib_out_of_memory(err);
    float gain = nib_per_layer_gain(&model->per_layer);
    for (uint32_t i = 0; i < count && !status; i++) {
        status = nib_tensor_read(table, rows[i].token, 1, NIB_LAYOUT_F32, row, err);
        for (uint32_t k = 0; k < table->cols; k++)
            *values++ = gain * row[k];
    }
    free(row);
    return status;
}

uint32_t nib_find_backbone_cache(const nib_model *model, uint32_t kind) {
    for (uint32_t i = model->info.layers; i-- > 0;)
        if (model->keeps[i].token_bytes && (model->keeps[i].window != 0) == (kind == NIB_BACKBONE_WINDOWED))
            return i;
    return model->info.layers;
}

nib_status nib_check_assistant(const nib_model *assistant, const nib_model *model, nib_error *err) {
    uint32_t width = assistant->settings->backbone_width, vocabulary = assistant->info.vocabulary;
    if (width != model->info.width || vocabulary != model->info.vocabulary)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "the assistant is for a model of width %u with %u tokens, and this one has %u and %u", width,
                        vocabulary, model->info.width, model->info.vocabulary);
    for (uint32_t i = 0; i < assistant->info.layers; i++) {
        const nib_attention_settings *own = &assistant->layers[i].mixer.settings.attention;
        uint32_t layer = nib_find_backbone_cache(model, own->cache_layer);
        const nib_attention_settings *read = &model->layers[layer].mixer.settings.attention;
        if (layer == model->info.layers || read->kv_heads != own->kv_heads || read->head_size != own->head_size ||
            read->window < own->window)
            return nib_fail(
                err, NIB_BAD_ARGUMENT,
                "the assistant's layer %u reads %u KV heads of %u in a window of %u, and the model keeps no such cache",
                i, own->kv_heads, own->head_size, own->window);
    }
    return NIB_OK;
}

const nib_model_info *nib_model_get_info(const nib_model *model) {
    return &model->info;
}
