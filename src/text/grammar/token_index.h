// A vocabulary, arranged to find the tokens that a grammar allows.
//
// Most tokens are plain: short, and with no quote, backslash or control character. Inside a JSON string all of those
// are allowed, so they have ready masks, and only the rest are looked at one by one.
#ifndef NIB_TEXT_GRAMMAR_TOKEN_INDEX_H
#define NIB_TEXT_GRAMMAR_TOKEN_INDEX_H

#include "text/grammar/compiler.h"
#include "text/stream.h"

enum { NIB_LONGEST_PLAIN = 32, NIB_MASK_BITS = 32 };

static inline bool nib_is_plain(uint32_t symbol) {
    return symbol >= ' ' && symbol <= NIB_LAST_CHARACTER && symbol != '"' && symbol != '\\';
}

// A node's children follow it, in the order of their symbols.
typedef struct nib_trie_node {
    uint32_t symbol : 24;
    uint32_t missing : 8; // the bytes that the token's last character lacks; `symbol` is the first that it can become
    uint32_t end;         // the node after its last descendant
    nib_token token;      // that ends here, or NIB_NO_TOKEN
    uint16_t depth, deepest;
} nib_trie_node;

typedef struct nib_trie {
    nib_trie_node *nodes;
    size_t count, capacity;
} nib_trie;

typedef struct nib_token_index {
    const nib_vocabulary *vocabulary;
    size_t mask_words;
    nib_char_buffer bytes; // of every token
    uint32_t *offsets;     // in `bytes`, for each token and for the end
    nib_trie plain, rest;
    uint32_t *plain_masks;        // for each length from 0, the plain tokens that are no longer
    nib_token_list continuations; // the tokens that start inside a character
} nib_token_index;

nib_status nib_token_index_create(const nib_vocabulary *vocabulary, nib_decoding decoding, nib_token_index **index,
                                  nib_error *err);
void nib_token_index_destroy(nib_token_index *index);

static inline nib_chars nib_token_bytes(const nib_token_index *index, nib_token token) {
    return nib_chars_cut(nib_contents(&index->bytes), index->offsets[token], index->offsets[token + 1]);
}

// The characters that a cut one can become.
uint32_t nib_first_completion(nib_chars cut, uint32_t *missing);
uint32_t nib_last_completion(uint32_t first, uint32_t missing);

#endif
