// Whether a GGUF file can describe a model: whether a reader would make the same settings of what nibble writes.
#ifndef NIB_FORMATS_GGUF_DESCRIBABLE_H
#define NIB_FORMATS_GGUF_DESCRIBABLE_H

#include "formats/families/family.h"

// Names the first setting that a file of this family would lose, or returns NULL.
const char *nib_gguf_find_lost_setting(const nib_family *family, const nib_settings *settings, bool needs_rope_freqs);

// To the precision of the file's 32-bit floats.
bool nib_gguf_is_one(double ratio);

// The first layer with a window, or else the very first.
const nib_layer_settings *nib_gguf_windowed_layer(const nib_settings *settings);

#endif
