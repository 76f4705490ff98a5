// The sampling settings that a model's files recommend.
#ifndef NIB_TOKENIZER_RECOMMENDATION_H
#define NIB_TOKENIZER_RECOMMENDATION_H

#include "formats/gguf/gguf.h"
#include "tokenizer/tokenizer.h"

// A setting that is out of range counts as missing. The vocabulary has to have been read.
nib_status nib_recommendation_read_json(nib_tokenizer *tokenizer, const nib_json *generation_config, nib_error *err);
nib_status nib_recommendation_read_gguf(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err);
void nib_recommendation_write_gguf(const nib_tokenizer *tokenizer, nib_gguf_writer *writer);

#endif
