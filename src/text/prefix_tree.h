// A trie of spellings, for finding the tokens with which a text starts.
#ifndef NIB_TEXT_PREFIX_TREE_H
#define NIB_TEXT_PREFIX_TREE_H

#include "text/pair_map.h"
#include "text/vocabulary.h"

// Starts from zeros; free `edges.slots`.
typedef struct nib_prefix_tree {
    nib_pair_map edges; // (node, byte) to (node, the token that ends there); the root is node 0
} nib_prefix_tree;

// Of two tokens with one spelling, the later stays. `kind`, such as "piece", names the token in a message.
nib_status nib_prefix_tree_insert(nib_prefix_tree *tree, nib_chars spelling, nib_token id, const char *kind,
                                  nib_error *err);

// Moves *node on by a byte, and sets *id to the token that ends there or to NIB_NO_TOKEN. False if no spelling goes on
// so.
static inline bool nib_prefix_tree_step(const nib_prefix_tree *tree, uint32_t *node, char byte, nib_token *id) {
    const nib_pair *edge = nib_pair_map_get(&tree->edges, (nib_pair){*node, (uint8_t)byte});
    if (!edge)
        return false;
    *node = edge->first;
    *id = edge->second;
    return true;
}

#endif
