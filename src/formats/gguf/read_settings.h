// A model's settings from the keys of a GGUF file. read.c calls these in this order.
#ifndef NIB_FORMATS_GGUF_READ_SETTINGS_H
#define NIB_FORMATS_GGUF_READ_SETTINGS_H

#include "formats/gguf/keys.h"

#define NIB_GGUF_ORIGINAL_CONTEXT "rope.scaling.original_context_length"

// All but the vocabulary and rope.
nib_status nib_read_gguf_layers(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                                nib_error *err);

nib_status nib_read_gguf_rope(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                              nib_error *err);

// If the tensor is one of those that scale rope, applies it and marks it as used.
nib_status nib_read_gguf_rope_tensor(const nib_gguf_keys *from, nib_stored *stored, nib_settings *settings,
                                     nib_error *err);

// Whether and how it embeds, once the tensors have been listed.
nib_status nib_read_gguf_embedding(const nib_gguf_keys *from, nib_checkpoint *checkpoint, nib_error *err);

#endif
