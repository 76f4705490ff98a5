// What the readers of tokenizer.json's parts share.
#ifndef NIB_TOKENIZER_JSON_PARTS_H
#define NIB_TOKENIZER_JSON_PARTS_H

#include "tokenizer/tokenizer.h"

// Empty for anything but a string.
static inline nib_chars nib_part_text(const nib_json *part, const char *key) {
    return nib_json_chars(nib_json_get(part, key));
}

static inline bool nib_part_sets(const nib_json *part, const char *key) {
    return nib_json_is_true(nib_json_get(part, key));
}

// `usual` if the key is missing or null.
static inline bool nib_part_flag(const nib_json *part, const char *key, bool usual) {
    return nib_json_kind_of(nib_json_get(part, key)) == NIB_JSON_NULL ? usual : nib_part_sets(part, key);
}

static inline bool nib_part_is(const nib_json *part, const char *type) {
    return nib_json_equals(nib_json_get(part, "type"), type);
}

// Always fails: `what` is not supported under this name, or has none.
nib_status nib_refuse_part(const char *what, nib_chars name, nib_error *err);

// Reads a part that may be absent, or a Sequence with its members under `list_key`.
typedef nib_status nib_read_part_fn(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err);
nib_status nib_read_parts(nib_tokenizer *tokenizer, const nib_json *part, const char *list_key, nib_read_part_fn *read,
                          nib_error *err);

// `spelling` is for the message.
nib_status nib_read_token_id(const nib_json *value, nib_chars spelling, size_t limit, nib_token *id, nib_error *err);

// json_steps.c: the normalizer, the splitter and the decoder.
nib_status nib_read_json_steps(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err);

// json_processor.c: the post-processor, once the vocabulary has been read.
nib_status nib_read_json_processor(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err);

#endif
