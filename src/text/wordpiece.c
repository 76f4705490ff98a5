#include "text/wordpiece.h"

#include <stdlib.h>

#include "base/error.h"

nib_status nib_wordpiece_finish(nib_wordpiece *wordpiece, const nib_vocabulary *vocabulary, nib_error *err) {
    nib_chars prefix = nib_chars_of(NIB_CONTINUATION);
    for (nib_token id = 0; id < vocabulary->count; id++) {
        if (!(nib_flags_of(vocabulary, id) & NIB_TOKEN_PIECE))
            continue;
        // A continuation can also start a word that has the prefix in its text.
        nib_chars spelling = nib_spelling_of(vocabulary, id);
        NIB_TRY(nib_prefix_tree_insert(&wordpiece->starts, spelling, id, "piece", err));
        if (nib_chars_at(spelling, 0, prefix))
            NIB_TRY(nib_prefix_tree_insert(&wordpiece->continuations,
                                           nib_chars_cut(spelling, prefix.length, spelling.length), id, "piece", err));
    }
    return NIB_OK;
}

void nib_wordpiece_free(nib_wordpiece *wordpiece) {
    free(wordpiece->starts.edges.slots);
    free(wordpiece->continuations.edges.slots);
}

static bool is_too_long(nib_chars word, size_t most_characters) {
    if (word.length <= most_characters)
        return false;
    size_t at = 0;
    for (size_t count = 0; count < most_characters && at < word.length; count++)
        nib_utf8_next(word.bytes, &at);
    return at < word.length;
}

// The longest piece at *at, which it moves past the piece, or NIB_NO_TOKEN.
static nib_token take_piece(const nib_wordpiece *wordpiece, const nib_vocabulary *vocabulary, nib_chars word,
                            unsigned banned, size_t *at) {
    const nib_prefix_tree *tree = *at == 0 ? &wordpiece->starts : &wordpiece->continuations;
    nib_token longest = NIB_NO_TOKEN, id;
    uint32_t node = 0;
    for (size_t end = *at; end < word.length && nib_prefix_tree_step(tree, &node, word.bytes[end], &id); end++) {
        if (id != NIB_NO_TOKEN && !(nib_flags_of(vocabulary, id) & banned)) {
            longest = id;
            *at = end + 1;
        }
    }
    return longest;
}

nib_status nib_wordpiece_encode(const nib_wordpiece *wordpiece, const nib_vocabulary *vocabulary, nib_chars word,
                                unsigned banned, nib_token_list *out, nib_error *err) {
    if (is_too_long(word, wordpiece->longest_word))
        return nib_token_list_add(out, wordpiece->unknown, err);
    // Most words are one piece, which one look-up finds sooner than a walk through the tree.
    nib_token whole = nib_vocabulary_find(vocabulary, word);
    if ((nib_flags_of(vocabulary, whole) & (NIB_TOKEN_PIECE | banned)) == NIB_TOKEN_PIECE)
        return nib_token_list_add(out, whole, err);
    size_t count_before = out->count;
    nib_status status = NIB_OK;
    for (size_t at = 0; at < word.length;) {
        nib_token id = take_piece(wordpiece, vocabulary, word, banned, &at);
        if (id == NIB_NO_TOKEN) {
            out->count = count_before;
            return nib_token_list_add(out, wordpiece->unknown, err);
        }
        // A full list is no failure yet: the word may still turn out to be one unknown token.
        if (status == NIB_OK)
            status = nib_token_list_add(out, id, err);
    }
    return status;
}
