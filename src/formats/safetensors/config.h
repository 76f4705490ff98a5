// The parts of reading config.json that have a file of their own. config.c calls them in this order.
#ifndef NIB_FORMATS_SAFETENSORS_CONFIG_H
#define NIB_FORMATS_SAFETENSORS_CONFIG_H

#include "formats/safetensors/keys.h"

// Gives each layer its kind of mixer, its choice of rope, its window, and any sizes of its own.
nib_status nib_read_config_layers(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                  nib_error *err);

// Gives each layer its dense block and its experts.
nib_status nib_read_config_feed_forward(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                        nib_error *err);

// Fills rope's tables.
nib_status nib_read_config_rope(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                nib_error *err);

// What only models have whose attention goes both ways.
nib_status nib_read_config_encoder(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                   nib_error *err);

#endif
