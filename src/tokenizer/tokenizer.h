// What a nib_tokenizer holds, and the readers that fill one.
#ifndef NIB_TOKENIZER_TOKENIZER_H
#define NIB_TOKENIZER_TOKENIZER_H

#include "base/json.h"
#include "base/warnings.h"
#include "formats/gguf/writer.h"
#include "text/encoder.h"
#include "text/grammar/token_index.h"
#include "text/template.h"
#include "tokenizer/pair.h"

struct nib_tokenizer {
    nib_encoder encoder;
    nib_decoding decoding;
    nib_token_list prefix, suffix; // around a plain text
    nib_pair_template pair;
    nib_token_list end_tokens;
    nib_token named[NIB_NAMED_TOKEN_COUNT]; // NIB_NO_TOKEN where the model has none
    nib_char_buffer chat_template;          // empty if the model has none
    nib_char_buffer tool_template;          // for chats with tools, if those have one of their own
    bool chat_needs_prefix;                 // the template may leave the beginning token out
    char *isolated[NIB_MAX_STEPS];          // the regex of each of the splitter's steps that isolates its matches
    nib_recommendation recommendation;
    nib_token_list suppressed;
    nib_warnings warnings;
    struct nib_lazy_index *index;
};

// Made at the first call, on whichever thread.
nib_status nib_tokenizer_index(const nib_tokenizer *tokenizer, const nib_token_index **index, nib_error *err);

// Appends the tokens of a caller's text, which it checks. `name` says in a message what the text is.
nib_status nib_tokenizer_encode(const nib_tokenizer *tokenizer, nib_chars text, const char *name, uint32_t flags,
                                nib_token_list *list, nib_error *err);

nib_status nib_refuse_flags(uint32_t unknown_flags, nib_error *err);

// The checks of every function that encodes. It clears the results.
nib_status nib_check_encoding(const nib_tokenizer *tokenizer, uint32_t unknown_flags, nib_token **tokens, size_t *count,
                              nib_error *err);

nib_status nib_tokenizer_read_folder(nib_tokenizer *tokenizer, const nib_source *source, const char *path,
                                     nib_error *err);
nib_status nib_tokenizer_read_gguf(nib_tokenizer *tokenizer, const nib_source *source, const char *path,
                                   nib_error *err);

// What tokenizer.json holds.
nib_status nib_tokenizer_read_json(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err);

// Adds the tokenizer's keys, for a model of GGUF's `architecture` with `count` ids.
nib_status nib_tokenizer_write_gguf(const nib_tokenizer *tokenizer, const char *architecture, uint32_t count,
                                    nib_gguf_writer *writer, nib_error *err);

#endif
