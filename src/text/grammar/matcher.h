// Following a reply through a grammar, a token at a time, and finding the tokens that may come next.
#ifndef NIB_TEXT_GRAMMAR_MATCHER_H
#define NIB_TEXT_GRAMMAR_MATCHER_H

#include "text/grammar/grammar.h"
#include "text/grammar/token_index.h"

typedef struct nib_token_matcher nib_token_matcher;

// Both have to outlive it. After any failure below, it can only be destroyed.
nib_status nib_token_matcher_create(const nib_grammar *grammar, const nib_token_index *index,
                                    nib_token_matcher **matcher, nib_error *err);
void nib_token_matcher_destroy(nib_token_matcher *matcher);

// NIB_BAD_ARGUMENT if the grammar does not allow the token here.
nib_status nib_token_matcher_take(nib_token_matcher *matcher, nib_token token, nib_error *err);

// A bit for each token, in index->mask_words words, which last until the next call.
nib_status nib_token_matcher_mask(nib_token_matcher *matcher, const uint32_t **mask, nib_error *err);

// These two look ahead, for drafts, and leave it where it is. The first says how many of the tokens it could take and
// still go on. The second gives the mask after so many, and whether the reply may end there.
nib_status nib_token_matcher_count_allowed(nib_token_matcher *matcher, const nib_token *tokens, uint32_t count,
                                           uint32_t *allowed, nib_error *err);
nib_status nib_token_matcher_mask_after(nib_token_matcher *matcher, const nib_token *tokens, uint32_t count,
                                        const uint32_t **mask, bool *accepts, nib_error *err);

// Whether the reply may end here, and whether it may go on.
bool nib_token_matcher_accepts(const nib_token_matcher *matcher);
bool nib_token_matcher_goes_on(const nib_token_matcher *matcher);

#endif
