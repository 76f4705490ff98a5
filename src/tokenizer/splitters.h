// The rules that split a text into words before merging. tokenizer.json spells them out, and GGUF only names them.
#ifndef NIB_TOKENIZER_SPLITTERS_H
#define NIB_TOKENIZER_SPLITTERS_H

#include "tokenizer/tokenizer.h"

enum { NIB_MAX_SPLITTER_REGEXES = 6 };

typedef struct nib_named_splitter {
    const char *name;                              // tokenizer.ggml.pre
    const char *regexes[NIB_MAX_SPLITTER_REGEXES]; // each splits the words that those before it have left
    bool nfc;                                      // the text is normalized first
    bool whole_words;                              // a word that is a token skips merging
    bool adds_bos;                                 // unless the file says otherwise
} nib_named_splitter;

// NULL if nibble does not know the name.
const nib_named_splitter *nib_splitter_named(nib_chars name);

// The first that has just the tokenizer's normalizer and splitter, or NULL.
const nib_named_splitter *nib_splitter_of(const nib_tokenizer *tokenizer);

// Whether it is a known regex whose matches take in every character of any text.
bool nib_splitter_matches_all(nib_chars regex);

// Gives a tokenizer with no steps the splitter's.
nib_status nib_tokenizer_use_splitter(nib_tokenizer *tokenizer, const nib_named_splitter *splitter, nib_error *err);

// Adds a step that makes a word of each match, and of each stretch between two.
nib_status nib_tokenizer_isolate(nib_tokenizer *tokenizer, nib_chars regex, nib_error *err);

#endif
