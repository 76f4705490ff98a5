// Checking a scheme's settings: what the schemes' files share.
#ifndef NIB_FORMATS_SCHEMES_CHECKS_H
#define NIB_FORMATS_SCHEMES_CHECKS_H

#include "formats/schemes/scheme.h"

// Whether two names are the same but for case, in which writers differ.
bool nib_spells(const char *given, const char *text);

// These refuse, by name, a setting that is there and does not have those bits, or is not `text`.
nib_status nib_need_four_bits(const nib_keys *settings, const char *key, nib_error *err);
nib_status nib_need_four_or_eight_bits(const nib_keys *settings, const char *key, nib_error *err);
nib_status nib_need_text(const nib_keys *settings, const char *key, const char *text, nib_error *err);

// Notes a group size, which may be missing, or -1 for whole rows.
nib_status nib_take_group_size(nib_checkpoint *checkpoint, const nib_keys *settings, const char *key, nib_error *err);

// The same for FP8's blocks, which are a list of their rows and their columns.
nib_status nib_take_block_size(nib_checkpoint *checkpoint, const nib_keys *settings, const char *key, nib_error *err);

#endif
