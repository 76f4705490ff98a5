// GGUF has no keys for most of what differs between layers: its readers go by the architecture. The reader follows
// these rules, and the writer refuses a model that they would describe wrongly.
#ifndef NIB_FORMATS_GGUF_LAYERS_H
#define NIB_FORMATS_GGUF_LAYERS_H

#include "formats/families/family.h"

// Gives attention layer `index` its rope, its window and its score gain. It has its sizes, the main rope and no window.
void nib_gguf_apply_layer_rules(const nib_family *family, const nib_settings *settings, uint32_t window, uint32_t index,
                                nib_layer_settings *layer);

#endif
