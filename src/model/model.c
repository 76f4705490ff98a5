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

const nib_model_info *nib_model_get_info(const nib_model *model) {
    return &model->info;
}
