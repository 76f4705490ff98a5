// Keeping a file that is being written from replacing one of a model's own.
#ifndef NIB_FORMATS_MODEL_FILES_H
#define NIB_FORMATS_MODEL_FILES_H

#include "formats/checkpoint.h"
#include "nibble/file.h"

// `path` is the one that the checkpoint was opened with.
nib_status nib_checkpoint_check_output(const nib_checkpoint *checkpoint, const char *path, const nib_new_file *output,
                                       nib_error *err);

#endif
