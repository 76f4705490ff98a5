// How GGUF holds a tokenizer: what its reader and its writer share.
#ifndef NIB_TOKENIZER_GGUF_KEYS_H
#define NIB_TOKENIZER_GGUF_KEYS_H

#include "tokenizer/tokenizer.h"

#define KEY(name) "tokenizer.ggml." name

enum { TYPE_NORMAL = 1, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

extern const char *const nib_gguf_named_keys[NIB_NAMED_TOKEN_COUNT];

// The end tokens beside eos_token_id.
extern const char *const nib_gguf_end_keys[2];

#endif
