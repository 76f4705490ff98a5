// GGUF has no keys for most of what differs between layers: its readers go by the architecture. The reader follows
// these rules, and the writer refuses a model that they would describe wrongly.
#ifndef NIB_FORMATS_GGUF_LAYERS_H
#define NIB_FORMATS_GGUF_LAYERS_H

#include "formats/families/family.h"

typedef struct nib_gguf_windows {
    uint32_t tokens;  // attention.sliding_window; 0 for none
    uint32_t pattern; // if not 0, the last layer of each so many has no window
} nib_gguf_windows;

// Gives layer `index` its rope, its window and its score gain. It has its sizes, the main rope and no window.
void nib_gguf_apply_layer_rules(const nib_family *family, const nib_settings *settings, nib_gguf_windows windows,
                                uint32_t index, nib_layer_settings *layer);

#endif
