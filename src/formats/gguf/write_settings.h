// Describing a checkpoint in the keys of a GGUF file.
#ifndef NIB_FORMATS_GGUF_WRITE_SETTINGS_H
#define NIB_FORMATS_GGUF_WRITE_SETTINGS_H

#include "formats/families/family.h"
#include "formats/gguf/writer.h"

// The values of rope's tensors, which have to last until the file is written.
typedef struct nib_rope_divisors {
    float main[NIB_MAX_HEAD_SIZE / 2], long_context[NIB_MAX_HEAD_SIZE / 2];
} nib_rope_divisors;

// The family that a GGUF file of this checkpoint claims to be.
const nib_family *nib_gguf_family_of(const nib_checkpoint *checkpoint);

// Adds the keys that start with the architecture's name, and rope's tensors. Refuses, by name, a setting that a reader
// of the file would not get back. `path` is the checkpoint's, for the message.
nib_status nib_gguf_add_settings(nib_gguf_writer *writer, const nib_checkpoint *checkpoint, const char *path,
                                 nib_rope_divisors *divisors, nib_error *err);

#endif
