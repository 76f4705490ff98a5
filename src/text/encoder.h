// Text to tokens: cut out the added tokens, normalize the rest, cut out those added tokens that are sought in
// normalized text, split what is left into words, and cut each word into tokens.
#ifndef NIB_TEXT_ENCODER_H
#define NIB_TEXT_ENCODER_H

#include "text/added.h"
#include "text/bpe.h"
#include "text/steps.h"
#include "text/unigram.h"
#include "text/wordpiece.h"

// How a word is cut.
typedef enum nib_word_model { NIB_BPE, NIB_WORDPIECE, NIB_UNIGRAM } nib_word_model;

// A reader starts from zeros, fills the members before the sets of added tokens, and calls nib_encoder_finish.
typedef struct nib_encoder {
    nib_vocabulary vocabulary;
    nib_word_model model; // says which of the next three is in use
    nib_bpe bpe;
    nib_wordpiece wordpiece;
    nib_unigram unigram;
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
