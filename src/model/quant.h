// What a nib_quant means, for loading a model, describing it and writing it.
#ifndef NIB_MODEL_QUANT_H
#define NIB_MODEL_QUANT_H

#include "formats/checkpoint.h"
#include "nibble/nibble.h"

// Opens the files, and gives the quant in force, which is never AUTO. `options` may be NULL.
nib_status nib_open_with_quant(const char *path, const nib_model_options *options, nib_checkpoint **checkpoint,
                               nib_quant *quant, nib_error *err);

// What the matrix in a role becomes.
nib_layout nib_quant_layout(nib_quant quant, nib_role role, const nib_tensor *matrix);

#endif
