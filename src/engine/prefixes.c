// Which pages hold a sequence's keys and values. With reuses_prefixes it publishes those that it has filled, and takes
// others' where they hold its own next tokens. Steps run in order, so a page is ready as soon as its step is submitted.
#include "base/arith.h"
#include "engine/context.h"

static uint64_t published_identity(const nib_sequence *s) {
    return s->published ? s->context->pages.items[s->pages[s->published - 1]].identity : 0;
}

static const nib_token *unpublished_tokens(const nib_sequence *s) {
    return s->tokens + (size_t)s->published * NIB_PAGE_TOKENS;
}

static void publish(nib_sequence *s) {
    uint32_t full = s->context->options.reuses_prefixes ? NIB_MIN(s->fed, s->known) / NIB_PAGE_TOKENS : 0;
    for (; s->published < full; s->published++)
        nib_pages_publish(&s->context->pages, s->pages[s->published], published_identity(s), unpublished_tokens(s));
}

void nib_sequence_find_prefix(nib_sequence *s, uint32_t end) {
    publish(s);
    // The last token has to run, for its logits.
    while (s->context->options.reuses_prefixes && s->published == s->held && (s->held + 1) * NIB_PAGE_TOKENS < end) {
        uint32_t page = nib_pages_share(&s->context->pages, published_identity(s), unpublished_tokens(s));
        if (page == NIB_NO_PAGE)
            return;
        s->pages[s->held++] = page;
        s->published++;
        s->found = s->held * NIB_PAGE_TOKENS;
        s->reused += NIB_PAGE_TOKENS;
    }
}

uint32_t nib_sequence_next_page(nib_sequence *s) {
    if (s->fed / NIB_PAGE_TOKENS == s->held)
        s->pages[s->held++] = nib_pages_take(&s->context->pages);
    return s->pages[s->fed / NIB_PAGE_TOKENS];
}

void nib_sequence_rewind(nib_sequence *s, uint32_t position) {
    nib_pages *pages = &s->context->pages;
    publish(s);
    if (position >= NIB_MAX(s->fed, s->found))
        return;
    // The page that it is in will be written again. If others read it, the sequence fills one of its own.
    uint32_t last = s->pages[position / NIB_PAGE_TOKENS];
    if (pages->items[last].users > 1)
        position -= position % NIB_PAGE_TOKENS;
    if (position % NIB_PAGE_TOKENS)
        nib_pages_withdraw(pages, last);
    while (s->held > NIB_DIV_UP(position, NIB_PAGE_TOKENS))
        nib_pages_release(pages, s->pages[--s->held]);
    s->published = NIB_MIN(s->published, position / NIB_PAGE_TOKENS);
    s->fed = NIB_MIN(s->fed, position);
    s->found = NIB_MIN(s->found, position);
}
