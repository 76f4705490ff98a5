// The KV cache's pages: who uses each, and which text it holds, so that a repeated prefix can be found.
#ifndef NIB_CACHE_PAGES_H
#define NIB_CACHE_PAGES_H

#include "nibble/text.h"
#include "ops/ops.h"

#define NIB_NO_PAGE UINT32_MAX

typedef struct nib_page {
    uint32_t users;
    uint32_t older, newer; // among those with no user
    // Once it is published, `identity` stands for all the tokens up to its end, and `parent` for those before it.
    uint64_t identity, parent;
    nib_token tokens[NIB_PAGE_TOKENS];
    bool is_listed;
    uint32_t next_listed;
} nib_page;

typedef struct nib_pages {
    nib_page *items; // one more than `count`: the last closes the ring of free ones
    uint32_t *buckets, count;
    uint64_t identities;
} nib_pages;

bool nib_pages_create(nib_pages *pages, uint32_t count);
void nib_pages_destroy(nib_pages *pages);

// There has to be a free one. Those that hold published text go last, the longest unused first.
uint32_t nib_pages_take(nib_pages *pages);
void nib_pages_release(nib_pages *pages, uint32_t page);

// `parent` is 0 at the start of a text.
void nib_pages_publish(nib_pages *pages, uint32_t page, uint64_t parent, const nib_token *tokens);
void nib_pages_withdraw(nib_pages *pages, uint32_t page);

// Takes a share in the page that was published so, or returns NIB_NO_PAGE.
uint32_t nib_pages_share(nib_pages *pages, uint64_t parent, const nib_token *tokens);

#endif
