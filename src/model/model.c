#include "model/model.h"

#include <stdlib.h>

void nib_model_close(nib_model *model) {
    if (!model)
        return;
    for (size_t i = 0; i < model->matrix_count; i++)
        free(model->matrices[i]->segments);
    free((void *)model->matrices);
    free(model->layers);
    free(model->keeps);
    nib_buffers_free(&model->buffers);
    free(model);
}

const nib_model_info *nib_model_get_info(const nib_model *model) {
    return &model->info;
}
