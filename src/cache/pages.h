// The cache's pages. A page stands for 32 positions of a text, and holds their keys and values in every layer that
// keeps them all. It can be published under its text, so that a repeated prefix is found.
//
// Two other things may be attached to a page, each from a smaller pool of its own: the same positions' keys and values
// in the sliding-window layers, and the recurrent layers' state at the page's end. Unless a sequence holds such an
// attachment, its slot can be taken for another page at any time.
#ifndef NIB_CACHE_PAGES_H
#define NIB_CACHE_PAGES_H

#include "cache/pool.h"
#include "nibble/text.h"
#include "ops/step.h"

typedef enum nib_attachment { NIB_WINDOW_PAGE, NIB_END_STATE, NIB_ATTACHMENTS } nib_attachment;

typedef struct nib_page {
    uint32_t attached[NIB_ATTACHMENTS]; // slots, or NIB_NO_SLOT
    // Once it is published, `identity` stands for all the tokens up to its end, and `parent` for those before it.
    uint64_t identity, parent;
    nib_token tokens[NIB_PAGE_TOKENS];
    bool is_listed; // of the pages that were published with one text, only one is
    uint32_t next_listed;
} nib_page;

typedef struct nib_pages {
    nib_page *items;
    nib_pool pool;
    nib_pool attachments[NIB_ATTACHMENTS];
    uint32_t *owners[NIB_ATTACHMENTS]; // for each slot of an attachment, its page or NIB_NO_SLOT
    uint32_t *buckets;                 // a hash table of the listed pages
    uint64_t identities;               // how many have been given out
} nib_pages;

// Destroy it after a failure too.
bool nib_pages_create(nib_pages *pages, uint32_t count, uint32_t window_pages, uint32_t states);
void nib_pages_destroy(nib_pages *pages);

// There has to be a free page. Listed ones go last, the longest unused first.
uint32_t nib_pages_take(nib_pages *pages);
void nib_pages_release(nib_pages *pages, uint32_t page);

// Holds a slot of an attachment's pool, which its last page loses. There has to be a free one.
uint32_t nib_pages_take_slot(nib_pages *pages, nib_attachment kind);
void nib_pages_attach(nib_pages *pages, uint32_t page, nib_attachment kind, uint32_t slot);

// At the start of a text, `parent` is 0 or has its highest bit set, which no identity has.
void nib_pages_publish(nib_pages *pages, uint32_t page, uint64_t parent, const nib_token *tokens);

// The page that was published so, or NIB_NO_SLOT.
uint32_t nib_pages_find(nib_pages *pages, uint64_t parent, const nib_token *tokens);

// For a page whose last positions are about to be written again: it no longer holds its text, or leads to its state.
void nib_pages_reopen(nib_pages *pages, uint32_t page);

#endif
