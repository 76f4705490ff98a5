// The parts of reading config.json that have a file of their own. config.c calls them in this order, once the layers
// have their sizes.
#ifndef NIB_FORMATS_SAFETENSORS_CONFIG_H
#define NIB_FORMATS_SAFETENSORS_CONFIG_H

#include "formats/safetensors/keys.h"

// Gives each layer its choice of rope and its window.
nib_status nib_read_config_layers(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                  nib_error *err);

// Fills rope's tables.
nib_status nib_read_config_rope(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                nib_error *err);

#endif
