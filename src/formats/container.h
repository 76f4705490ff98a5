// Telling what kind of model a path holds.
#ifndef NIB_FORMATS_CONTAINER_H
#define NIB_FORMATS_CONTAINER_H

#include "nibble/source.h"

typedef enum nib_container {
    NIB_CONTAINER_GGUF,
    NIB_CONTAINER_FOLDER, // Hugging Face's: it has config.json or tokenizer.json, but perhaps no weights
} nib_container;

// For anything else, the message says what the path is instead.
nib_status nib_container_of(const nib_source *source, const char *path, nib_container *container, nib_error *err);

// Fails, with a message that says what the file is instead, if it is empty or a well-known kind of file that holds no
// weights that nibble reads: a Git LFS pointer, a pickle, a web page.
nib_status nib_refuse_lookalike(const nib_source *source, const char *path, nib_error *err);

#endif
