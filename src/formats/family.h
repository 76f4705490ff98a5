// The model families that nibble knows, and what each container calls their tensors.
#ifndef NIB_FORMATS_FAMILY_H
#define NIB_FORMATS_FAMILY_H

#include "formats/checkpoint.h"
#include "formats/container.h"

enum { NIB_CONTAINER_COUNT = NIB_CONTAINER_FOLDER + 1 };

// How one container holds one family.
typedef struct nib_dialect {
    const char *architecture;          // GGUF's general.architecture, or config.json's model_type
    const char *layer_prefix;          // before the layer's number
    const char *names[NIB_ROLE_COUNT]; // before ".weight" or ".bias"
    bool rope_halves;                  // a head's rows of Q and K are two halves, not pairs
} nib_dialect;

typedef struct nib_family {
    const char *name;
    const char *activation; // as config.json spells it
    nib_dialect dialects[NIB_CONTAINER_COUNT];
} nib_family;

// `path` is for the message.
nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err);

#endif
