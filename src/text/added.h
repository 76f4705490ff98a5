// Finding added tokens in a text: leftmost first, then longest.
#ifndef NIB_TEXT_ADDED_H
#define NIB_TEXT_ADDED_H

#include "text/prefix_tree.h"

// A text, with a byte for each of its own that is not 0 where the text is untrusted. NULL marks trust all of it.
typedef struct nib_marked_text {
    nib_chars chars;
    const char *marks;
} nib_marked_text;

static inline nib_marked_text nib_marked_cut(nib_marked_text text, size_t start, size_t end) {
    return (nib_marked_text){nib_chars_cut(text.chars, start, end), text.marks ? text.marks + start : NULL};
}

// Starts from zeros; free `tree.edges.slots`.
typedef struct nib_added_set {
    nib_prefix_tree tree;
    bool first_bytes[256];
    unsigned flags; // of all its tokens together
} nib_added_set;

nib_status nib_added_insert(nib_added_set *set, nib_chars pattern, nib_token id, unsigned flags, nib_error *err);

typedef struct nib_added_match {
    nib_token id;      // NIB_NO_TOKEN if there is none: then start and end are the text's length
    size_t start, end; // with the white space that the token swallows
} nib_added_match;

// The first token from offset `from` on. One with any of the `guarded` flags counts only if all its bytes are trusted.
nib_added_match nib_added_find(const nib_added_set *set, const nib_vocabulary *vocabulary, nib_marked_text text,
                               size_t from, unsigned guarded);

#endif
