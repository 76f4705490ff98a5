// How a model wants two texts joined, as a question and a passage are for a cross-encoder.
#ifndef NIB_TOKENIZER_PAIR_H
#define NIB_TOKENIZER_PAIR_H

#include "text/vocabulary.h"

// Stand for the texts among a template's ids.
#define NIB_FIRST_TEXT (NIB_NO_TOKEN - 2)
#define NIB_SECOND_TEXT (NIB_NO_TOKEN - 1)

// Starts from zeros; free `items.ids`.
typedef struct nib_pair_template {
    nib_token_list items; // with each text once; none if nibble cannot follow the model's template
    size_t first_count;   // so many items have token type 0, and the rest type 1
} nib_pair_template;

// Makes it: prefix, first text, suffix, separator, second text, suffix. Without a separator, the prefix comes again in
// its place if `repeats_prefix`. With `has_types`, token type 1 starts after the first suffix.
typedef struct nib_pair_style {
    nib_token separator; // or NIB_NO_TOKEN
    bool repeats_prefix, has_types;
} nib_pair_style;

nib_status nib_pair_template_make(nib_pair_template *pair, const nib_token_list *prefix, const nib_token_list *suffix,
                                  nib_pair_style style, nib_error *err);

#endif
