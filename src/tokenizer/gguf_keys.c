#include "tokenizer/gguf_keys.h"

const char *const nib_gguf_named_keys[] = {
    [NIB_BOS] = KEY("bos_token_id"),
    [NIB_EOS] = KEY("eos_token_id"),
    [NIB_UNK] = KEY("unknown_token_id"),
    [NIB_PAD] = KEY("padding_token_id"),
};

const char *const nib_gguf_end_keys[] = {KEY("eot_token_id"), KEY("eom_token_id")};
