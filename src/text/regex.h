// Regular expressions, behind an interface small enough for another host's to stand in.
#ifndef NIB_TEXT_REGEX_H
#define NIB_TEXT_REGEX_H

#include "text/chars.h"

typedef struct nib_regex nib_regex;     // shared between threads
typedef struct nib_matcher nib_matcher; // one thread's working memory, for any regex

// `pattern` is in the dialect of tokenizer.json, which is Oniguruma's, or is `literal` text. What the host's dialect
// would read in another way is translated or refused.
nib_status nib_regex_compile(nib_chars pattern, bool literal, nib_regex **regex, nib_error *err);
void nib_regex_free(nib_regex *regex);

// NULL if out of memory. The effort that a search may spend grows with `text_length`.
nib_matcher *nib_matcher_create(size_t text_length);
void nib_matcher_destroy(nib_matcher *matcher);

typedef struct nib_match {
    bool found;
    size_t start, end;
} nib_match;

// The first match from offset `from` on. `text` is valid UTF-8, and not empty.
nib_status nib_regex_find(const nib_regex *regex, nib_matcher *matcher, nib_chars text, size_t from, nib_match *match,
                          nib_error *err);

#endif
