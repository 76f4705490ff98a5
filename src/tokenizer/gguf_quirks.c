#include "tokenizer/gguf_quirks.h"

#include "base/arith.h"
static bool has_token(const nib_vocabulary *vocabulary, const char *spelling, unsigned flags) {
    return nib_flags_of(vocabulary, nib_vocabulary_find(vocabulary, nib_chars_of(spelling))) & flags;
}

static bool mentions(nib_chars text, const char *word) {
    size_t length = strlen(word);
    for (size_t start = 0; start + length <= text.length; start++) {
        size_t same = 0;
        while (same < length && nib_ascii_lower(text.bytes[start + same]) == nib_ascii_lower(word[same]))
            same++;
        if (same == length)
            return true;
    }
    return false;
}

// llama.cpp goes by the name alone. A fine-tuned model may have any name, and some are converted to Llama's
// architecture, so the vocabulary counts as well.
bool nib_gguf_is_phi3(const nib_vocabulary *vocabulary, nib_chars architecture, nib_chars name) {
    if (mentions(name, "phi-3") || mentions(name, "phi3"))
        return true;
    return has_token(vocabulary, "<|assistant|>", NIB_TOKEN_ADDED) &&
           (nib_chars_are(architecture, "phi3") || has_token(vocabulary, "<|placeholder1|>", NIB_TOKEN_ADDED));
}

bool nib_phi3_strips_after(const nib_vocabulary *vocabulary, nib_token id) {
    nib_chars spelling = nib_spelling_of(vocabulary, id);
    return nib_flags_of(vocabulary, id) & NIB_TOKEN_ADDED && !nib_chars_are(spelling, "<unk>") &&
           !nib_chars_are(spelling, "<s>") && !nib_chars_are(spelling, "<|endoftext|>");
}

// Mistral's own tokenizer encodes each text between two control tokens alone, which puts one space before it. Its
// templates write that space themselves. From v0.3 on, [INST] and [/INST] are control tokens, and the space follows
// them. Before that they are plain text, and the space comes between <s> and [INST].
static bool is_mistral(const nib_tokenizer *tokenizer) {
    const nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    if (has_token(vocabulary, "[INST]", NIB_TOKEN_ADDED) && has_token(vocabulary, "[/INST]", NIB_TOKEN_ADDED))
        return true;
    return mentions(nib_contents(&tokenizer->chat_template), " [INST]");
}

void nib_gguf_restore_quirks(nib_tokenizer *tokenizer, nib_chars architecture, nib_chars name) {
    nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    tokenizer->encoder.trusted_space_is_prefix = is_mistral(tokenizer);
    if (!nib_gguf_is_phi3(vocabulary, architecture, name))
        return;
    for (nib_token id = 0; id < vocabulary->count; id++)
        if (nib_phi3_strips_after(vocabulary, id))
            vocabulary->entries[id].flags |= NIB_TOKEN_STRIP_RIGHT;
}
