#include "cache/pages.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static uint32_t *new_slot_list(uint32_t count) {
    uint32_t *list = NIB_NEW(uint32_t, count);
    for (uint32_t i = 0; list && i < count; i++)
        list[i] = NIB_NO_SLOT;
    return list;
}

bool nib_pages_create(nib_pages *pages, uint32_t count, uint32_t window_pages, uint32_t states) {
    const uint32_t slots[NIB_ATTACHMENTS] = {[NIB_WINDOW_PAGE] = window_pages, [NIB_END_STATE] = states};
    *pages = (nib_pages){.items = NIB_NEW(nib_page, count), .buckets = new_slot_list(count)};
    if (!pages->items || !pages->buckets || !nib_pool_create(&pages->pool, count))
        return false;
    for (size_t kind = 0; kind < NIB_ATTACHMENTS; kind++) {
        pages->owners[kind] = new_slot_list(slots[kind]);
        if (!pages->owners[kind] || !nib_pool_create(&pages->attachments[kind], slots[kind]))
            return false;
        for (uint32_t page = 0; page < count; page++)
            pages->items[page].attached[kind] = NIB_NO_SLOT;
    }
    return true;
}

void nib_pages_destroy(nib_pages *pages) {
    for (size_t kind = 0; kind < NIB_ATTACHMENTS; kind++) {
        nib_pool_destroy(&pages->attachments[kind]);
        free(pages->owners[kind]);
    }
    nib_pool_destroy(&pages->pool);
    free(pages->items);
    free(pages->buckets);
}

// The link that leads to the listed page with this text, or else the end of its bucket. Texts are compared whole, so a
// collision cannot hand one sequence another's keys.
static uint32_t *find_link(nib_pages *pages, uint64_t parent, const nib_token *tokens) {
    static const uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15U;
    uint64_t hash = parent;
    for (size_t i = 0; i < NIB_PAGE_TOKENS; i++)
        hash = (hash ^ hash >> 29 ^ tokens[i]) * GOLDEN_RATIO;
    uint32_t *link = &pages->buckets[(hash >> 32) % pages->pool.count];
    for (; *link != NIB_NO_SLOT; link = &pages->items[*link].next_listed) {
        const nib_page *page = &pages->items[*link];
        if (page->parent == parent && memcmp(page->tokens, tokens, sizeof page->tokens) == 0)
            break;
    }
    return link;
}

static void unlist(nib_pages *pages, uint32_t page) {
    nib_page *own = &pages->items[page];
    if (own->is_listed)
        *find_link(pages, own->parent, own->tokens) = own->next_listed;
    own->is_listed = false;
    nib_pool_set_rank(&pages->pool, page, NIB_RANK_EMPTY);
}

static void detach(nib_pages *pages, uint32_t page, nib_attachment kind) {
    uint32_t slot = pages->items[page].attached[kind];
    if (slot == NIB_NO_SLOT)
        return;
    pages->items[page].attached[kind] = pages->owners[kind][slot] = NIB_NO_SLOT;
    nib_pool_set_rank(&pages->attachments[kind], slot, NIB_RANK_EMPTY);
}

// The attachments of a page that nobody holds or can find are of no more use.
static void detach_if_lost(nib_pages *pages, uint32_t page) {
    if (pages->pool.slots[page].holders || pages->items[page].is_listed)
        return;
    detach(pages, page, NIB_WINDOW_PAGE);
    detach(pages, page, NIB_END_STATE);
}

uint32_t nib_pages_take(nib_pages *pages) {
    uint32_t page = nib_pool_take(&pages->pool);
    nib_pages_reopen(pages, page);
    detach(pages, page, NIB_WINDOW_PAGE);
    return page;
}

void nib_pages_release(nib_pages *pages, uint32_t page) {
    nib_pool_release(&pages->pool, page);
    detach_if_lost(pages, page);
}

uint32_t nib_pages_take_slot(nib_pages *pages, nib_attachment kind) {
    uint32_t slot = nib_pool_take(&pages->attachments[kind]);
    if (pages->owners[kind][slot] != NIB_NO_SLOT)
        detach(pages, pages->owners[kind][slot], kind);
    return slot;
}

void nib_pages_attach(nib_pages *pages, uint32_t page, nib_attachment kind, uint32_t slot) {
    pages->items[page].attached[kind] = slot;
    pages->owners[kind][slot] = page;
    nib_pool_set_rank(&pages->attachments[kind], slot, NIB_RANK_CACHED);
}

static uint32_t worth_of_attachments(const nib_pages *pages, uint32_t page) {
    uint32_t worth = 0;
    for (size_t kind = 0; kind < NIB_ATTACHMENTS; kind++) {
        uint32_t slot = pages->items[page].attached[kind];
        worth += slot == NIB_NO_SLOT ? NIB_RANK_EMPTY : pages->attachments[kind].slots[slot].rank;
    }
    return worth;
}

void nib_pages_publish(nib_pages *pages, uint32_t page, uint64_t parent, const nib_token *tokens) {
    nib_page *own = &pages->items[page];
    uint32_t listed = nib_pages_find(pages, parent, tokens);
    own->identity = listed == NIB_NO_SLOT ? ++pages->identities : pages->items[listed].identity;
    if (listed != NIB_NO_SLOT) {
        // A text that was run again for want of its attachments has them in the new page, which takes the old's place.
        if (worth_of_attachments(pages, page) <= worth_of_attachments(pages, listed))
            return;
        unlist(pages, listed);
        detach_if_lost(pages, listed);
    }
    *find_link(pages, parent, tokens) = page;
    own->parent = parent;
    memcpy(own->tokens, tokens, sizeof own->tokens);
    own->is_listed = true;
    own->next_listed = NIB_NO_SLOT;
    nib_pool_set_rank(&pages->pool, page, NIB_RANK_CACHED);
}

uint32_t nib_pages_find(nib_pages *pages, uint64_t parent, const nib_token *tokens) {
    return *find_link(pages, parent, tokens);
}

void nib_pages_reopen(nib_pages *pages, uint32_t page) {
    unlist(pages, page);
    detach(pages, page, NIB_END_STATE);
}
