// What a nib_quant means, for loading a model, describing it and writing it.
#ifndef NIB_MODEL_QUANT_H
#define NIB_MODEL_QUANT_H

#include "formats/checkpoint.h"
#include "nibble/nibble.h"

// Opens the files, and gives the options in force, whose quant is never AUTO. `theirs` may be NULL.
nib_status nib_open_with_options(const char *path, const nib_model_options *theirs, nib_checkpoint **checkpoint,
                                 nib_model_options *ours, nib_error *err);

// What the matrix in a role becomes.
nib_layout nib_quant_layout(nib_quant quant, nib_role role, const nib_tensor *matrix);

#endif
