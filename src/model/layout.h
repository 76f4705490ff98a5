// Making a model's layers from a checkpoint's settings and tensors.
#ifndef NIB_MODEL_LAYOUT_H
#define NIB_MODEL_LAYOUT_H

#include "model/model.h"
#include "model/upload.h"

// In both, the options are those in force, and the caller frees the model and the uploads after a failure too.

// A model whose spans have sizes but no buffers, so that it can be measured and planned for. `gpu` may be NULL.
nib_status nib_model_lay_out_dry(nib_gpu *gpu, const nib_checkpoint *checkpoint, const nib_model_options *options,
                                 nib_model **model, nib_uploads *uploads, nib_error *err);

// Allocates a model's memory, and lists what is to fill it. One that is too large is refused before anything is read.
nib_status nib_model_lay_out(nib_gpu *gpu, const nib_checkpoint *checkpoint, const nib_model_options *options,
                             nib_model **model, nib_uploads *uploads, nib_error *err);

#endif
