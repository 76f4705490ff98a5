// What opening a model would take, without opening it.
#ifndef NIB_MODEL_LOADING_H
#define NIB_MODEL_LOADING_H

#include "model/model.h"

// Checks the files, and gives a model whose spans have sizes but no buffers. *loading_bytes is the least GPU memory
// that loading needs for a while beside the weights. `gpu` may be NULL, and that is then 0.
nib_status nib_model_open_dry(nib_gpu *gpu, const char *path, const nib_model_options *options, nib_model **model,
                              uint64_t *loading_bytes, nib_error *err);

#endif
