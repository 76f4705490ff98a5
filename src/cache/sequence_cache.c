#include "cache/sequence_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"

// A chat template may write the last few tokens of a prompt differently once the reply follows them.
enum { UNSTABLE_PROMPT_TOKENS = 16 };

static uint32_t pages_for(uint32_t tokens) {
    return NIB_DIV_UP(tokens, NIB_PAGE_TOKENS);
}

static nib_pool *pool_of(const nib_sequence_cache *own, nib_attachment kind) {
    return &own->cache->pages.attachments[kind];
}

// `index` counts the sequence's own pages.
static uint32_t attached(const nib_sequence_cache *own, uint32_t index, nib_attachment kind) {
    return own->cache->pages.items[own->pages[index]].attached[kind];
}

static void release_window_before(nib_sequence_cache *own, uint32_t index) {
    for (; own->cache->window && own->window_start < index; own->window_start++)
        nib_pool_release(pool_of(own, NIB_WINDOW_PAGE), attached(own, own->window_start, NIB_WINDOW_PAGE));
}

// Holds the window before the sequence's end, and as much of the slack as is still there.
static void hold_window(nib_sequence_cache *own) {
    own->window_start = pages_for(own->length);
    while (own->cache->window && own->window_start > nib_first_in_window(own->cache, own->length, NIB_WINDOW_SLACK)) {
        uint32_t slot = attached(own, own->window_start - 1, NIB_WINDOW_PAGE);
        if (slot == NIB_NO_SLOT)
            break;
        nib_pool_hold(pool_of(own, NIB_WINDOW_PAGE), slot);
        own->window_start--;
    }
}

static void replace_state(nib_sequence_cache *own, nib_held_state *held, nib_held_state state) {
    if (state.position)
        nib_pool_hold(pool_of(own, NIB_END_STATE), state.slot);
    if (held->position)
        nib_pool_release(pool_of(own, NIB_END_STATE), held->slot);
    *held = state;
}

static size_t oldest_recent(const nib_sequence_cache *own) {
    return nib_recent_states(&own->cache->params) - 1;
}

// Holds the state at the sequence's end in place of the oldest recent one.
static void push_state(nib_sequence_cache *own, uint32_t slot) {
    nib_held_state *recent = own->recent_states, state = {.position = own->length, .slot = slot};
    replace_state(own, &recent[oldest_recent(own)], state);
    memmove(recent + 1, recent, oldest_recent(own) * sizeof *recent);
    recent[0] = state;
    if (own->length % NIB_PAGE_TOKENS == 0)
        replace_state(own, &own->page_state, state);
}

static void release_states_from(nib_sequence_cache *own, uint32_t position) {
    nib_held_state *recent = own->recent_states;
    while (recent[0].position && recent[0].position >= position) {
        replace_state(own, &recent[0], (nib_held_state){0});
        memmove(recent, recent + 1, oldest_recent(own) * sizeof *recent);
        recent[oldest_recent(own)] = (nib_held_state){0};
    }
    if (own->page_state.position >= position)
        replace_state(own, &own->page_state, (nib_held_state){0});
}

static uint32_t state_at(const nib_sequence_cache *own, uint32_t position) {
    if (position == 0)
        return NIB_NO_SLOT;
    for (size_t i = 0; i <= oldest_recent(own); i++)
        if (own->recent_states[i].position == position)
            return own->recent_states[i].slot;
    return position % NIB_PAGE_TOKENS ? NIB_NO_SLOT : attached(own, position / NIB_PAGE_TOKENS - 1, NIB_END_STATE);
}

static bool can_go_on_from(const nib_sequence_cache *own, uint32_t position) {
    if (position == 0)
        return true;
    // The rest of a page would be written again, under the eyes of any others that read it.
    if (position % NIB_PAGE_TOKENS && own->cache->pages.pool.slots[own->pages[position / NIB_PAGE_TOKENS]].holders > 1)
        return false;
    if (own->cache->has_states && state_at(own, position) == NIB_NO_SLOT)
        return false;
    for (uint32_t end = pages_for(position); own->cache->window && end > nib_first_in_window(own->cache, position, 0);
         end--)
        if (attached(own, end - 1, NIB_WINDOW_PAGE) == NIB_NO_SLOT)
            return false;
    return true;
}

// Ends the sequence at a position from which it can go on, and holds what it needs there.
static void move_end(nib_sequence_cache *own, uint32_t position) {
    nib_pages *pages = &own->cache->pages;
    uint32_t held = pages_for(own->length), state = state_at(own, position);
    release_window_before(own, held);
    release_states_from(own, position);
    for (; held < pages_for(position); held++)
        nib_pool_hold(&pages->pool, own->pages[held]);
    while (held > pages_for(position))
        nib_pages_release(pages, own->pages[--held]);
    own->length = position;
    hold_window(own);
    if (state != NIB_NO_SLOT)
        push_state(own, state);
}

static void rank_as_checkpoint(nib_sequence_cache *own, uint32_t first, uint32_t end, nib_attachment kind) {
    for (uint32_t index = first; index < NIB_MIN(end, pages_for(own->length)); index++)
        if (attached(own, index, kind) != NIB_NO_SLOT)
            nib_pool_set_rank(pool_of(own, kind), attached(own, index, kind), NIB_RANK_CHECKPOINT);
}

// Protects as much of a checkpoint as has been written.
static void protect_checkpoint(nib_sequence_cache *own, uint32_t position) {
    uint32_t end = position / NIB_PAGE_TOKENS;
    if (own->cache->window)
        rank_as_checkpoint(own, nib_first_in_window(own->cache, position, 0), end, NIB_WINDOW_PAGE);
    if (end)
        rank_as_checkpoint(own, end - 1, end, NIB_END_STATE);
}

// The pages that a cut drops stay published, and the next turn of a conversation goes on from near their end.
static void protect_dropped_end(nib_sequence_cache *own, uint32_t position) {
    uint32_t first = pages_for(position), state_end = own->page_state.position / NIB_PAGE_TOKENS;
    if (own->cache->window)
        rank_as_checkpoint(own, NIB_MAX(first, own->window_start), own->published, NIB_WINDOW_PAGE);
    if (state_end > first)
        rank_as_checkpoint(own, state_end - 1, state_end, NIB_END_STATE);
}

bool nib_cache_open(nib_cache *cache, nib_sequence_cache *own) {
    *own = (nib_sequence_cache){.cache = cache, .pages = NIB_NEW(uint32_t, pages_for(cache->params.sequence_tokens))};
    return own->pages != NULL;
}

void nib_cache_close(nib_sequence_cache *own) {
    nib_cache_cut(own, 0);
    nib_cache_reserve(own, 0);
    free(own->pages);
}

uint32_t nib_cache_room(const nib_sequence_cache *own) {
    const nib_cache *cache = own->cache;
    return NIB_MIN((own->reserved + cache->unreserved_pages) * NIB_PAGE_TOKENS, cache->params.sequence_tokens);
}

bool nib_cache_reserve(nib_sequence_cache *own, uint32_t tokens) {
    if (tokens > nib_cache_room(own))
        return false;
    own->cache->unreserved_pages = own->cache->unreserved_pages + own->reserved - pages_for(tokens);
    own->reserved = pages_for(tokens);
    return true;
}

void nib_cache_checkpoint(nib_sequence_cache *own, uint32_t prompt_length) {
    uint32_t stable = prompt_length - NIB_MIN(prompt_length, UNSTABLE_PROMPT_TOKENS);
    own->checkpoints[NIB_AT_PROMPT_END] = stable / NIB_PAGE_TOKENS * NIB_PAGE_TOKENS;
    protect_checkpoint(own, own->checkpoints[NIB_AT_PROMPT_END]);
}

void nib_cache_cut(nib_sequence_cache *own, uint32_t position) {
    for (size_t i = 0; i < NIB_CHECKPOINT_REASONS; i++)
        if (own->checkpoints[i] > position)
            own->checkpoints[i] = 0;
    if (position >= own->length)
        return;
    while (!can_go_on_from(own, position))
        position--;
    protect_dropped_end(own, position);
    if (position % NIB_PAGE_TOKENS)
        nib_pages_reopen(&own->cache->pages, own->pages[position / NIB_PAGE_TOKENS]);
    move_end(own, position);
    own->published = NIB_MIN(own->published, position / NIB_PAGE_TOKENS);
}

// The identity of the text before one of its pages.
static uint64_t parent_of(const nib_sequence_cache *own, uint32_t index) {
    return index ? own->cache->pages.items[own->pages[index - 1]].identity : own->root;
}

void nib_cache_settle(nib_sequence_cache *own, const nib_token *tokens, uint32_t count) {
    uint32_t full = own->cache->params.reuses_prefixes ? NIB_MIN(own->length, count) / NIB_PAGE_TOKENS : 0;
    for (; own->published < full; own->published++)
        nib_pages_publish(&own->cache->pages, own->pages[own->published], parent_of(own, own->published),
                          tokens + (size_t)own->published * NIB_PAGE_TOKENS);
    release_window_before(own, nib_first_in_window(own->cache, own->length, NIB_WINDOW_SLACK));
}

void nib_cache_share(nib_sequence_cache *own, const nib_token *tokens, uint32_t count) {
    if (!own->cache->params.reuses_prefixes || own->length != own->published * NIB_PAGE_TOKENS)
        return;
    // Those that match are listed after the sequence's own, and are held only once it is known how many are of use.
    uint32_t matched = own->published;
    for (; matched < count / NIB_PAGE_TOKENS; matched++) {
        own->pages[matched] =
            nib_pages_find(&own->cache->pages, parent_of(own, matched), tokens + (size_t)matched * NIB_PAGE_TOKENS);
        if (own->pages[matched] == NIB_NO_SLOT)
            break;
    }
    uint32_t usable = matched;
    while (usable > own->published && !can_go_on_from(own, usable * NIB_PAGE_TOKENS))
        usable--;
    if (usable < matched)
        own->checkpoints[NIB_AT_BRANCH] = NIB_MAX(own->checkpoints[NIB_AT_BRANCH], matched * NIB_PAGE_TOKENS);
    if (usable == own->published)
        return;
    move_end(own, usable * NIB_PAGE_TOKENS);
    own->published = usable;
    protect_checkpoint(own, own->length); // what was wanted twice is likely to be wanted again
    protect_checkpoint(own, own->checkpoints[NIB_AT_PROMPT_END]);
}

// How many of the `count` tokens from `position` on come before a checkpoint that needs a state.
static uint32_t up_to_checkpoint(const nib_sequence_cache *own, uint32_t position, uint32_t count) {
    for (size_t i = 0; own->cache->has_states && i < NIB_CHECKPOINT_REASONS; i++)
        if (own->checkpoints[i] > position)
            count = NIB_MIN(count, own->checkpoints[i] - position);
    return count;
}

uint32_t nib_cache_step_limit(const nib_sequence_cache *own, uint32_t count) {
    uint32_t first = up_to_checkpoint(own, own->length, count);
    uint32_t both = first + up_to_checkpoint(own, own->length + first, count - first);
    return both >= NIB_SHORTEST_LONG_RUN && !own->cache->params.ends_steps_at_checkpoints ? both : first;
}

static void add_page(nib_sequence_cache *own, uint32_t index) {
    nib_pages *pages = &own->cache->pages;
    own->pages[index] = nib_pages_take(pages);
    if (own->cache->window && index >= own->window_start)
        nib_pages_attach(pages, own->pages[index], NIB_WINDOW_PAGE, nib_pages_take_slot(pages, NIB_WINDOW_PAGE));
}

// A step reads one state and writes another, so going back a step or two only means picking an earlier slot.
static uint32_t add_state(nib_sequence_cache *own) {
    nib_pages *pages = &own->cache->pages;
    replace_state(own, &own->recent_states[oldest_recent(own)], (nib_held_state){0});
    uint32_t slot = nib_pages_take_slot(pages, NIB_END_STATE);
    push_state(own, slot);
    nib_pool_release(pool_of(own, NIB_END_STATE), slot);
    if (own->length % NIB_PAGE_TOKENS == 0)
        nib_pages_attach(pages, own->pages[own->length / NIB_PAGE_TOKENS - 1], NIB_END_STATE, slot);
    return slot;
}

static void extend_to_state(nib_sequence_cache *own, uint32_t state_before, nib_step_row *rows, uint32_t count) {
    uint32_t start = own->length;
    own->length += count;
    for (uint32_t index = pages_for(start); index < pages_for(own->length); index++)
        add_page(own, index);
    uint32_t state_after = own->cache->has_states ? add_state(own) : NIB_NO_SLOT;
    nib_cache_locate(own, start, rows, count);
    for (nib_step_row *row = rows; row < rows + count; row++) {
        row->state_before = state_before;
        row->state_after = state_after;
    }
    for (size_t i = 0; i < NIB_CHECKPOINT_REASONS; i++)
        if (own->checkpoints[i] > start)
            protect_checkpoint(own, own->checkpoints[i]);
}

void nib_cache_extend(nib_sequence_cache *own, nib_step_row *rows, uint32_t count) {
    _Static_assert(NIB_RECENT_STATES >= 3,
                   "the state that the step reads has to stay held beside the two that it writes");
    uint32_t state_before = state_at(own, own->length), first = up_to_checkpoint(own, own->length, count);
    extend_to_state(own, state_before, rows, first);
    if (first < count)
        extend_to_state(own, state_before, rows + first, count - first);
}

void nib_cache_extend_with_drafts(nib_sequence_cache *own, nib_step_row *rows, uint32_t count) {
    if (count > 1 + NIB_STATEFUL_DRAFTS) {
        nib_cache_extend(own, rows, count);
        return;
    }
    uint32_t state_before = state_at(own, own->length);
    for (uint32_t i = 0; i < count; i++)
        extend_to_state(own, state_before, rows + i, 1);
}

uint32_t nib_cache_borrow_page(nib_sequence_cache *own) {
    return nib_pages_take(&own->cache->pages);
}

void nib_cache_return_page(nib_sequence_cache *own, uint32_t page) {
    nib_pages_release(&own->cache->pages, page);
}

void nib_cache_jump(nib_sequence_cache *own, uint32_t length, uint32_t window_start) {
    own->length = length;
    own->window_start = own->cache->window ? window_start : 0;
    for (uint32_t index = 0; index < pages_for(length); index++)
        add_page(own, index);
    if (own->cache->has_states && length)
        add_state(own);
}

void nib_cache_locate(const nib_sequence_cache *own, uint32_t position, nib_step_row *rows, uint32_t count) {
    for (nib_step_row *row = rows; row < rows + count; row++, position++) {
        row->page = own->pages[position / NIB_PAGE_TOKENS];
        row->window_page = attached(own, position / NIB_PAGE_TOKENS, NIB_WINDOW_PAGE);
    }
}
