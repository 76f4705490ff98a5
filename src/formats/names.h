// The names under which a model's files hold each role.
#ifndef NIB_FORMATS_NAMES_H
#define NIB_FORMATS_NAMES_H

#include "formats/reader.h"

// Leaves room for the longest suffix of any scheme.
typedef struct nib_module_name {
    char text[NIB_MAX_NAME - sizeof ".weight.quant_state.bitsandbytes__nf4"];
} nib_module_name;

typedef struct nib_naming {
    const nib_family *family;
    nib_container container;
    // In a folder: what stands before each name, and in place of its "model.".
    const char *outer, *inner;
    uint32_t draft_layer; // the number that a folder's draft head has among the layers; 0 if it does not matter
} nib_naming;

// How a checkpoint whose list of tensors is sorted names them.
nib_naming nib_naming_of(const nib_checkpoint *checkpoint);

// A form's name in full, such as "blk.3.attn_q", without ".weight" or ".bias".
nib_module_name nib_name_module(const nib_naming *naming, const nib_form *form, uint32_t layer, uint32_t expert);

bool nib_has_module(const nib_checkpoint *checkpoint, nib_module_name name);

// The first of a role's forms that the files have, or else the usual one.
nib_form nib_find_form(const nib_checkpoint *checkpoint, const nib_naming *naming, nib_role role, uint32_t layer);

#endif
