// Embeddings and reranking. A context that embeds is a queue: add texts, run it by polling or in slices, and take each
// text's floats in the same order. The texts that are waiting run in one batch, without padding.
//
// nib_model_info says whether a model embeds, and how many floats it gives.
#ifndef NIBBLE_EMBED_H
#define NIBBLE_EMBED_H

#include "nibble.h"

// Its texts are UTF-8, and never become control tokens. What it points to need not outlast the call.
typedef struct nib_embed_input {
    size_t struct_size;
    const char *text;
    size_t length;      // in bytes; 0 means up to its first NUL
    const char *second; // for a cross-encoder: the document, if `text` is the query
    size_t second_length;
    const char *prompt;      // the name of one of the model's prompts, such as "query"; NULL means its default, if any
    const nib_token *tokens; // in place of all the above, with any special ones
    size_t token_count;
    bool cuts; // a text that is too long is cut at its end, and not refused
} nib_embed_input;

// *tokens, which may be NULL, gets how many it has. NIB_CONTEXT_FULL, with both counts, if that is more than the
// model's text_tokens or one step of the context. The tokenizer may be NULL for an input of tokens.
NIB_API nib_status nib_embed_add(nib_context *context, const nib_tokenizer *tokenizer, const nib_embed_input *input,
                                 size_t *tokens, nib_error *err);

// Takes the oldest text's result, if it is ready: its first `count` floats, from 1 to embedding_size. An embedding is
// then scaled to a length of 1. Scores are logits.
NIB_API nib_status nib_embed_take(nib_context *context, float *values, size_t count, bool *is_ready, nib_error *err);

// The same, but runs the context and blocks.
NIB_API nib_status nib_embed_next(nib_context *context, float *values, size_t count, nib_error *err);

// Drops every text that has not been taken.
NIB_API void nib_embed_clear(nib_context *context);

// The text of a prompt that the model's folder names, or NULL. "" names the default one.
NIB_API const char *nib_model_prompt(const nib_model *model, const char *name);

#endif
