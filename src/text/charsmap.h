// SentencePiece's "precompiled charsmap": a model's own table of what characters become, most often a variant of NFKC.
#ifndef NIB_TEXT_CHARSMAP_H
#define NIB_TEXT_CHARSMAP_H

#include "text/chars.h"

typedef struct nib_charsmap nib_charsmap;

// Checks and copies the table's bytes. Free *map with free().
nib_status nib_charsmap_create(nib_chars table, nib_charsmap **map, nib_error *err);

// Appends what valid UTF-8 becomes, but stops once `out` is longer than `limit`. False if out of memory.
bool nib_charsmap_apply(const nib_charsmap *map, nib_chars text, size_t limit, nib_char_buffer *out);

#endif
