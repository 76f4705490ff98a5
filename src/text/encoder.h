// Text to tokens: cut out the added tokens, normalize the rest, cut out those added tokens that are sought in
// normalized text, split what is left into words, and merge within each word.
#ifndef NIB_TEXT_ENCODER_H
#define NIB_TEXT_ENCODER_H

#include "text/added.h"
#include "text/bpe.h"
#include "text/steps.h"

// A reader starts from zeros, fills the members before the sets of added tokens, and calls nib_encoder_finish.
typedef struct nib_encoder {
    nib_vocabulary vocabulary;
    nib_bpe bpe;
    nib_steps normalizer, splitter;
    // After an added token, a trusted space stands for the one that the normalizer would put before the text.
    bool trusted_space_is_prefix;
    nib_added_set raw_added, normalized_added;
} nib_encoder;

nib_status nib_encoder_finish(nib_encoder *encoder, nib_error *err);
void nib_encoder_free(nib_encoder *encoder);

// Appends the tokens of valid UTF-8. No token with any of the `guarded` flags takes in an untrusted byte.
nib_status nib_encoder_run(const nib_encoder *encoder, nib_marked_text text, unsigned guarded, nib_token_list *out,
                           nib_error *err);

#endif
