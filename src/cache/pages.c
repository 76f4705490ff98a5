#include "cache/pages.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static void link_after(nib_pages *pages, uint32_t page, uint32_t older) {
    nib_page *items = pages->items;
    items[page].older = older;
    items[page].newer = items[older].newer;
    items[items[older].newer].older = page;
    items[older].newer = page;
}

static uint32_t add_user(nib_pages *pages, uint32_t page) {
    nib_page *items = pages->items;
    if (items[page].users++ == 0) {
        items[items[page].older].newer = items[page].newer;
        items[items[page].newer].older = items[page].older;
    }
    return page;
}

bool nib_pages_create(nib_pages *pages, uint32_t count) {
    *pages = (nib_pages){NIB_NEW(nib_page, (uint64_t)count + 1), NIB_NEW(uint32_t, count), count};
    if (!pages->items || !pages->buckets)
        return false;
    pages->items[count].older = pages->items[count].newer = count;
    for (uint32_t page = 0; page < count; page++) {
        pages->buckets[page] = NIB_NO_PAGE;
        link_after(pages, page, pages->items[count].older);
    }
    return true;
}

void nib_pages_destroy(nib_pages *pages) {
    free(pages->items);
    free(pages->buckets);
}

// The link that leads to the listed page with this text, or else the end of its bucket. Texts are compared whole, so a
// collision cannot hand one sequence another's keys.
static uint32_t *find(nib_pages *pages, uint64_t parent, const nib_token *tokens) {
    uint64_t hash = parent;
    for (size_t i = 0; i < NIB_PAGE_TOKENS; i++)
        hash = (hash ^ hash >> 29 ^ tokens[i]) * 0x9E3779B97F4A7C15U;
    uint32_t *link = &pages->buckets[(hash >> 32) % pages->count];
    for (; *link != NIB_NO_PAGE; link = &pages->items[*link].next_listed) {
        const nib_page *page = &pages->items[*link];
        if (page->parent == parent && memcmp(page->tokens, tokens, sizeof page->tokens) == 0)
            break;
    }
    return link;
}

uint32_t nib_pages_take(nib_pages *pages) {
    uint32_t page = pages->items[pages->count].newer;
    nib_pages_withdraw(pages, page);
    return add_user(pages, page);
}

void nib_pages_release(nib_pages *pages, uint32_t page) {
    if (--pages->items[page].users == 0)
        link_after(pages, page, pages->items[page].is_listed ? pages->items[pages->count].older : pages->count);
}

void nib_pages_publish(nib_pages *pages, uint32_t page, uint64_t parent, const nib_token *tokens) {
    nib_page *own = &pages->items[page];
    uint32_t *link = find(pages, parent, tokens);
    if (*link != NIB_NO_PAGE) {
        own->identity = pages->items[*link].identity;
        return;
    }
    *own = (nib_page){own->users, .identity = ++pages->identities, parent, .is_listed = true, NIB_NO_PAGE};
    memcpy(own->tokens, tokens, sizeof own->tokens);
    *link = page;
}

void nib_pages_withdraw(nib_pages *pages, uint32_t page) {
    nib_page *own = &pages->items[page];
    if (own->is_listed)
        *find(pages, own->parent, own->tokens) = own->next_listed;
    own->is_listed = false;
}

uint32_t nib_pages_share(nib_pages *pages, uint64_t parent, const nib_token *tokens) {
    uint32_t page = *find(pages, parent, tokens);
    return page == NIB_NO_PAGE ? page : add_user(pages, page);
}
