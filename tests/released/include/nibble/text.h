// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_TEXT_H
#define NIBBLE_TEXT_H

#include "base.h"

typedef struct nib_tokenizer nib_tokenizer;
typedef struct nib_decoder nib_decoder;

typedef uint32_t nib_token;
NIB_API nib_status nib_tokenizer_open(const char *path, nib_tokenizer **tokenizer, nib_error *err);
NIB_API void nib_tokenizer_close(nib_tokenizer *tokenizer);

typedef enum nib_encode_flags {
    NIB_ENCODE_ADD_SPECIAL = 1,
    NIB_ENCODE_PARSE_SPECIAL = 2,
} nib_encode_flags;
NIB_API nib_status nib_encode(const nib_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                              nib_token **tokens, size_t *count, nib_error *err);

typedef struct nib_message {
    size_t struct_size;
    const char *role;
    const char *content;
} nib_message;

typedef enum nib_chat_flags {
    NIB_CHAT_NO_REPLY = 1,
} nib_chat_flags;
NIB_API nib_status nib_encode_chat(const nib_tokenizer *tokenizer, const nib_message *messages, size_t message_count,
                                   uint32_t flags, nib_token **tokens, size_t *count, nib_error *err);
NIB_API const nib_token *nib_tokenizer_end_tokens(const nib_tokenizer *tokenizer, size_t *count);
NIB_API nib_status nib_decoder_create(const nib_tokenizer *tokenizer, nib_decoder **decoder, nib_error *err);
NIB_API void nib_decoder_destroy(nib_decoder *decoder);
NIB_API const char *nib_decoder_push(nib_decoder *decoder, nib_token token, size_t *length);
NIB_API const char *nib_decoder_flush(nib_decoder *decoder, size_t *length);
NIB_API const char *nib_decoder_bytes(nib_decoder *decoder, nib_token token, size_t *length);

#endif
