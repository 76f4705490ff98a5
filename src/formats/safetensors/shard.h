// One safetensors file of a folder.
#ifndef NIB_FORMATS_SAFETENSORS_SHARD_H
#define NIB_FORMATS_SAFETENSORS_SHARD_H

#include "formats/reader.h"

// Opens the file and adds its tensors to the checkpoint's list. Does nothing for a file that is open already.
nib_status nib_read_shard(nib_checkpoint *checkpoint, const char *path, nib_error *err);

#endif
