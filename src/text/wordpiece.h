// BERT's WordPiece: a word is cut from its start, always into the longest piece that fits.
#ifndef NIB_TEXT_WORDPIECE_H
#define NIB_TEXT_WORDPIECE_H

#include "text/prefix_tree.h"

// Comes before the spelling of a piece that does not start a word.
#define NIB_CONTINUATION "##"

enum { NIB_USUAL_LONGEST_WORD = 100 };

typedef struct nib_wordpiece {
    nib_token unknown;   // stands for a whole word that cannot be cut, or is too long
    size_t longest_word; // in characters
    nib_prefix_tree starts, continuations;
} nib_wordpiece;

// Fills the trees, once the vocabulary is complete.
nib_status nib_wordpiece_finish(nib_wordpiece *wordpiece, const nib_vocabulary *vocabulary, nib_error *err);
void nib_wordpiece_free(nib_wordpiece *wordpiece);

// Appends the tokens of a word of valid UTF-8. None has any of the `banned` flags, but for the unknown one.
nib_status nib_wordpiece_encode(const nib_wordpiece *wordpiece, const nib_vocabulary *vocabulary, nib_chars word,
                                unsigned banned, nib_token_list *out, nib_error *err);

#endif
