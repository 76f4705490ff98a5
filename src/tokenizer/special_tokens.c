#include "tokenizer/special_tokens.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/error.h"

enum { MOST_END_TOKENS = 256 };

#define WIDE_BAR "\uFF5C"

// Many files name only the token that ends a document, or only the one that ends a turn.
static const char *const known_ends[] = {
    "<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>", "<|im_end|>", "<|end|>", "<|endoftext|>",
    "<eos>",      "<end_of_turn>", "<|EOT|>",         "</s>",       "<turn|>", "<|tool_response>",
    "<|return|>", "<|call|>",
};

// Turn markers are known by how they start, or else by name.
static const char *const marker_openings[] = {"<|", ("<" WIDE_BAR), "<start_of_"};
static const char *const other_markers[] = {"<bos>", "[INST]", "[/INST]"};

static bool is_one_of(nib_chars spelling, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (nib_chars_are(spelling, words[i]))
            return true;
    return false;
}

static bool opens_as_marker(nib_chars spelling) {
    for (size_t i = 0; i < NIB_COUNT(marker_openings); i++)
        if (nib_chars_at(spelling, 0, nib_chars_of(marker_openings[i])))
            return true;
    return false;
}

// Some vocabularies have </s> as an ordinary piece, since it is also HTML.
static bool is_html(nib_chars spelling) {
    return nib_chars_are(spelling, "</s>");
}

static bool is_end(const nib_tokenizer *tokenizer, nib_token id) {
    for (size_t i = 0; i < tokenizer->end_tokens.count; i++)
        if (tokenizer->end_tokens.ids[i] == id)
            return true;
    return false;
}

nib_status nib_tokenizer_add_end(nib_tokenizer *tokenizer, int64_t id, nib_error *err) {
    if (id < 0 || (uint64_t)id >= tokenizer->encoder.vocabulary.count || is_end(tokenizer, (nib_token)id))
        return NIB_OK;
    if (tokenizer->end_tokens.count == MOST_END_TOKENS)
        return nib_fail(err, NIB_UNSUPPORTED, "the model has more than %d end tokens", MOST_END_TOKENS);
    return nib_token_list_add(&tokenizer->end_tokens, (nib_token)id, err);
}

bool nib_is_known_end(const nib_vocabulary *vocabulary, nib_token id) {
    nib_chars spelling = nib_spelling_of(vocabulary, id);
    // In gpt-oss it ends one message, such as the reasoning, and the reply goes on.
    if (nib_chars_are(spelling, "<|end|>") &&
        nib_vocabulary_find(vocabulary, nib_chars_of("<|return|>")) != NIB_NO_TOKEN)
        return false;
    return is_one_of(spelling, known_ends, NIB_COUNT(known_ends)) &&
           nib_flags_of(vocabulary, id) & (is_html(spelling) ? NIB_TOKEN_CONTROL : NIB_TOKEN_ADDED);
}

// The letter tells a marker from an operator such as <|>.
static bool is_word_in_brackets(nib_chars spelling) {
    if (spelling.length == 0)
        return false;
    char first = spelling.bytes[0], last = spelling.bytes[spelling.length - 1];
    if (!(first == '<' && last == '>') && !(first == '[' && last == ']'))
        return false;
    for (const char *c = spelling.bytes; c < spelling.bytes + spelling.length; c++)
        if ((*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z'))
            return true;
    return false;
}

static bool should_be_control(const nib_tokenizer *tokenizer, nib_token id) {
    nib_chars spelling = nib_spelling_of(&tokenizer->encoder.vocabulary, id);
    if (!is_word_in_brackets(spelling))
        return false;
    if (id == tokenizer->named[NIB_BOS] || id == tokenizer->named[NIB_EOS] || is_end(tokenizer, id))
        return true;
    return opens_as_marker(spelling) || is_one_of(spelling, other_markers, NIB_COUNT(other_markers)) ||
           (is_one_of(spelling, known_ends, NIB_COUNT(known_ends)) && !is_html(spelling));
}

// Left as a piece, a marker would be cut into parts in the prompt, printed in the reply, and end nothing.
void nib_tokenizer_repair_markers(nib_tokenizer *tokenizer) {
    nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    for (nib_token id = 0; id < vocabulary->count; id++) {
        // An id that is marked as unused stays so, unless a reply has to end at it.
        unsigned flags = nib_flags_of(vocabulary, id);
        bool is_candidate = flags == NIB_TOKEN_PIECE || (flags == 0 && is_one_of(nib_spelling_of(vocabulary, id),
                                                                                 known_ends, NIB_COUNT(known_ends)));
        if (!is_candidate || !should_be_control(tokenizer, id))
            continue;
        vocabulary->entries[id].flags |= NIB_TOKEN_ADDED | NIB_TOKEN_CONTROL;
        nib_warn(&tokenizer->warnings,
                 "the model lists %.*s (token %" PRIu32 ") as ordinary text; it is taken as a control token",
                 NIB_QUOTED(nib_spelling_of(vocabulary, id)), id);
    }
}

static nib_status add_known_ends(nib_tokenizer *tokenizer, nib_error *err) {
    const nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    NIB_TRY(nib_tokenizer_add_end(tokenizer, tokenizer->named[NIB_EOS], err));
    for (size_t i = 0; i < NIB_COUNT(known_ends); i++) {
        nib_token id = nib_vocabulary_find(vocabulary, nib_chars_of(known_ends[i]));
        if (nib_is_known_end(vocabulary, id))
            NIB_TRY(nib_tokenizer_add_end(tokenizer, id, err));
    }
    return NIB_OK;
}

// Some models have the tokens that open and close a turn as added tokens, but do not declare them special.
static void flag_markers(nib_tokenizer *tokenizer) {
    nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    static const char *const tool_tags[] = {"<tool_call>",      "</tool_call>",     "<tool_response>",
                                            "</tool_response>", "<tools>",          "</tools>",
                                            "<tool_call|>",     "<tool_response|>", "<tool|>"};
    for (nib_token id = 0; id < vocabulary->count; id++) {
        if (!(nib_flags_of(vocabulary, id) & NIB_TOKEN_ADDED))
            continue;
        nib_chars spelling = nib_spelling_of(vocabulary, id);
        if (opens_as_marker(spelling) || id == tokenizer->named[NIB_BOS] || is_end(tokenizer, id))
            vocabulary->entries[id].flags |= NIB_TOKEN_MARKER;
        if (is_one_of(spelling, tool_tags, NIB_COUNT(tool_tags)))
            vocabulary->entries[id].flags |= NIB_TOKEN_TOOL_TAG;
    }
}

nib_status nib_tokenizer_finish_special_tokens(nib_tokenizer *tokenizer, nib_error *err) {
    NIB_TRY(add_known_ends(tokenizer, err));
    flag_markers(tokenizer);
    return NIB_OK;
}
