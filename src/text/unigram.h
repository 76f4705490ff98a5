// SentencePiece's Unigram: a word is cut into the pieces whose scores have the largest sum, by Viterbi's method.
#ifndef NIB_TEXT_UNIGRAM_H
#define NIB_TEXT_UNIGRAM_H

#include "text/prefix_tree.h"

typedef struct nib_unigram {
    double *scores;     // for each id. Floats would break near ties otherwise than `tokenizers` does
    nib_token unknown;  // stands for a run of characters that are no pieces; if NIB_NO_TOKEN, those are dropped
    bool byte_fallback; // such a run becomes tokens <0xHH> instead
    double unknown_score;
    nib_prefix_tree pieces;
    nib_token of_byte[256];
} nib_unigram;

// Fills the members after `byte_fallback`, once the vocabulary is complete.
nib_status nib_unigram_finish(nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_error *err);
void nib_unigram_free(nib_unigram *unigram);

// Working memory that lasts from word to word. Starts from zeros; free `paths`.
typedef struct nib_unigram_scratch {
    struct nib_unigram_path *paths;
    size_t capacity;
} nib_unigram_scratch;

// Appends the tokens of a word of valid UTF-8. None has any of the `banned` flags, but for the unknown one.
nib_status nib_unigram_encode(const nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_chars word,
                              unsigned banned, nib_unigram_scratch *scratch, nib_token_list *out, nib_error *err);

#endif
