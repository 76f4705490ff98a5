// The tokens that give a conversation its shape: those that end a reply, and those that mark a turn.
#ifndef NIB_TOKENIZER_SPECIAL_TOKENS_H
#define NIB_TOKENIZER_SPECIAL_TOKENS_H

#include "tokenizer/tokenizer.h"

// Passes over an id that is outside the vocabulary or is listed already.
nib_status nib_tokenizer_add_end(nib_tokenizer *tokenizer, int64_t id, nib_error *err);

// Whether its spelling alone makes a token an end token.
bool nib_is_known_end(const nib_vocabulary *vocabulary, nib_token id);

// Makes a control token of each turn marker that the files list as an ordinary piece, with a warning. A reader calls it
// once it has the named tokens and the end tokens.
void nib_tokenizer_repair_markers(nib_tokenizer *tokenizer);

// Once the files are read: adds the end tokens that are known by their spelling, and flags the markers.
nib_status nib_tokenizer_finish_special_tokens(nib_tokenizer *tokenizer, nib_error *err);

#endif
