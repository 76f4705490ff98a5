// How some SentencePiece models treat white space beside their control tokens. GGUF has no keys for it, so a reader has
// to recognize the model.
#ifndef NIB_TOKENIZER_GGUF_QUIRKS_H
#define NIB_TOKENIZER_GGUF_QUIRKS_H

#include "tokenizer/tokenizer.h"

// `architecture` and `name` are GGUF's general.architecture and general.name.
bool nib_gguf_is_phi3(const nib_vocabulary *vocabulary, nib_chars architecture, nib_chars name);

// Whether, in Phi-3, this token swallows the white space after it.
bool nib_phi3_strips_after(const nib_vocabulary *vocabulary, nib_token id);

// Gives a SentencePiece tokenizer, read in full, what its model's own has and its file cannot say.
void nib_gguf_restore_quirks(nib_tokenizer *tokenizer, nib_chars architecture, nib_chars name);

#endif
