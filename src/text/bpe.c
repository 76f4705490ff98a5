#include "text/bpe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/half.h"

#define NO_SYMBOL UINT32_MAX

// A doubly linked list. One more symbol after the last marks the word's end.
typedef struct nib_bpe_symbol {
    nib_token id;
    uint32_t start; // in the word
    uint32_t previous, next;
} symbol;

typedef struct nib_bpe_candidate {
    uint64_t order; // the rank, then the left symbol
    uint32_t after; // the symbol after the pair: if that has changed, so has the pair
    nib_token result;
} candidate;

typedef struct merger {
    const nib_bpe *bpe;
    const nib_vocabulary *vocabulary;
    nib_chars word;
    unsigned banned;
    symbol *symbols;
    candidate *heap;
    uint32_t count;
    size_t heap_count;
} merger;

nib_status nib_bpe_add_merge(nib_bpe *bpe, const nib_vocabulary *vocabulary, nib_chars left, nib_chars right,
                             uint32_t rank, nib_error *err) {
    nib_pair pair = {nib_vocabulary_find(vocabulary, left), nib_vocabulary_find(vocabulary, right)};
    nib_token result = NIB_NO_TOKEN;
    if (pair.first != NIB_NO_TOKEN && pair.second != NIB_NO_TOKEN) {
        char joined[2 * NIB_LONGEST_SPELLING];
        memcpy(joined, left.bytes, left.length);
        memcpy(joined + left.length, right.bytes, right.length);
        result = nib_vocabulary_find(vocabulary, (nib_chars){joined, left.length + right.length});
    }
    if (result == NIB_NO_TOKEN)
        return nib_fail(err, NIB_BAD_FILE, "merge %" PRIu32 ", of \"%.*s\" and \"%.*s\", needs a token that is missing",
                        rank, NIB_QUOTED(left), NIB_QUOTED(right));
    return nib_pair_map_put(&bpe->merges, pair, (nib_pair){rank, result}) ? NIB_OK : nib_out_of_memory(err);
}

nib_status nib_bpe_add_merge_line(nib_bpe *bpe, const nib_vocabulary *vocabulary, nib_chars line, uint32_t rank,
                                  nib_error *err) {
    const char *space = line.length ? memchr(line.bytes, ' ', line.length) : NULL;
    if (!space)
        return nib_fail(err, NIB_BAD_FILE, "merge %" PRIu32 " is not a pair of tokens", rank);
    size_t at = (size_t)(space - line.bytes);
    return nib_bpe_add_merge(bpe, vocabulary, nib_chars_cut(line, 0, at), nib_chars_cut(line, at + 1, line.length),
                             rank, err);
}

void nib_bpe_finish(nib_bpe *bpe, const nib_vocabulary *vocabulary) {
    char spelling[8];
    for (uint32_t point = 0; point < NIB_TABLED_POINTS; point++)
        bpe->of_point[point] = nib_vocabulary_find(vocabulary, (nib_chars){spelling, nib_utf8_put(point, spelling)});
    for (unsigned byte = 0; byte < 256; byte++) {
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        bpe->of_byte[byte] = nib_vocabulary_find(vocabulary, nib_chars_of(spelling));
    }
}

void nib_bpe_scratch_free(nib_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
}

static bool is_allowed(const merger *m, nib_token id) {
    return (nib_flags_of(m->vocabulary, id) & (NIB_TOKEN_PIECE | m->banned)) == NIB_TOKEN_PIECE;
}

static void heap_push(merger *m, candidate item) {
    size_t at = m->heap_count++;
    for (; at > 0 && m->heap[(at - 1) / 2].order > item.order; at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = item;
}

static candidate heap_pop(merger *m) {
    candidate best = m->heap[0], last = m->heap[--m->heap_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < m->heap_count; at = child) {
        child += child + 1 < m->heap_count && m->heap[child + 1].order < m->heap[child].order;
        if (last.order <= m->heap[child].order)
            break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return best;
}

// The higher the score, the lower the rank. A float's bits rise with its magnitude, so those of a negative score are in
// order already, and those of a positive one are turned round. Adding 0 makes -0 equal to 0.
static uint32_t rank_of_score(float score) {
    uint32_t bits = nib_float_bits(score + 0.0F);
    return bits >> 31 ? bits : 0x7FFFFFFF - bits;
}

static void consider_pair(merger *m, uint32_t left) {
    if (left == NO_SYMBOL || m->symbols[left].next == m->count)
        return;
    const symbol *first = &m->symbols[left], *second = &m->symbols[first->next];
    nib_pair merge = {0, NIB_NO_TOKEN};
    if (m->bpe->by_score) {
        merge.second =
            nib_vocabulary_find(m->vocabulary, nib_chars_cut(m->word, first->start, m->symbols[second->next].start));
        if (merge.second != NIB_NO_TOKEN)
            merge.first = rank_of_score(m->vocabulary->entries[merge.second].score);
    } else if (first->id != NIB_NO_TOKEN && second->id != NIB_NO_TOKEN) {
        const nib_pair *listed = nib_pair_map_get(&m->bpe->merges, (nib_pair){first->id, second->id});
        merge = listed ? *listed : merge;
    }
    if (is_allowed(m, merge.second))
        heap_push(
            m, (candidate){.order = (uint64_t)merge.first << 32 | left, .after = second->next, .result = merge.second});
}

static void make_symbols(merger *m) {
    const nib_bpe *bpe = m->bpe;
    // The neighbours of a dropped character may merge.
    bool drops = !bpe->by_score && !bpe->byte_fallback && bpe->unknown == NIB_NO_TOKEN;
    for (size_t at = 0; at < m->word.length;) {
        size_t start = at;
        uint32_t point = nib_utf8_next(m->word.bytes, &at);
        nib_token id = point < NIB_TABLED_POINTS
                           ? bpe->of_point[point]
                           : nib_vocabulary_find(m->vocabulary, nib_chars_cut(m->word, start, at));
        if (!is_allowed(m, id))
            id = NIB_NO_TOKEN;
        if (id == NIB_NO_TOKEN && drops)
            continue;
        m->symbols[m->count] =
            (symbol){.id = id, .start = (uint32_t)start, .previous = m->count - 1, .next = m->count + 1};
        m->count++;
    }
    m->symbols[m->count] =
        (symbol){.id = NIB_NO_TOKEN, .start = (uint32_t)m->word.length, .previous = m->count - 1, .next = NO_SYMBOL};
}

static void merge_all(merger *m) {
    for (uint32_t i = 0; i < m->count; i++)
        consider_pair(m, i);
    while (m->heap_count > 0) {
        candidate best = heap_pop(m);
        uint32_t left = (uint32_t)best.order;
        symbol *first = &m->symbols[left];
        if (first->next == NO_SYMBOL || m->symbols[first->next].next != best.after)
            continue;
        m->symbols[first->next].next = NO_SYMBOL;
        first->id = best.result;
        first->next = best.after;
        m->symbols[best.after].previous = left;
        consider_pair(m, first->previous);
        consider_pair(m, left);
    }
}

static bool has_byte_tokens(const merger *m, nib_chars character) {
    for (size_t i = 0; i < character.length; i++) {
        unsigned flags = nib_flags_of(m->vocabulary, m->bpe->of_byte[(uint8_t)character.bytes[i]]);
        if (!(flags & (NIB_TOKEN_PIECE | NIB_TOKEN_BYTE)) || flags & m->banned)
            return false;
    }
    return true;
}

static nib_status emit(const merger *m, nib_token_list *out, nib_error *err) {
    const nib_bpe *bpe = m->bpe;
    bool after_unknown = false;
    for (uint32_t i = 0; i != m->count; i = m->symbols[i].next) {
        const symbol *s = &m->symbols[i];
        nib_chars text = nib_chars_cut(m->word, s->start, m->symbols[s->next].start);
        bool unknown = false;
        if (s->id != NIB_NO_TOKEN) {
            NIB_TRY(nib_token_list_add(out, s->id, err));
        } else if (bpe->byte_fallback && has_byte_tokens(m, text)) {
            for (size_t j = 0; j < text.length; j++)
                NIB_TRY(nib_token_list_add(out, bpe->of_byte[(uint8_t)text.bytes[j]], err));
        } else {
            unknown = true;
            if (bpe->unknown != NIB_NO_TOKEN && !(after_unknown && bpe->fuse_unknown))
                NIB_TRY(nib_token_list_add(out, bpe->unknown, err));
        }
        after_unknown = unknown;
    }
    return NIB_OK;
}

nib_status nib_bpe_encode(const nib_bpe *bpe, const nib_vocabulary *vocabulary, nib_chars word, unsigned banned,
                          nib_bpe_scratch *scratch, nib_token_list *out, nib_error *err) {
    merger m = {.bpe = bpe, .vocabulary = vocabulary, .word = word, .banned = banned};
    nib_token whole = bpe->whole_words ? nib_vocabulary_find(vocabulary, word) : NIB_NO_TOKEN;
    if (is_allowed(&m, whole))
        return nib_token_list_add(out, whole, err);
    // Merging takes 48 bytes a character, so a word that even the longest tokens could not fit is refused first.
    if (out->limit && vocabulary->longest && word.length > vocabulary->longest)
        NIB_TRY(nib_token_list_check_room(out, word.length / vocabulary->longest, err));
    if (!NIB_RESERVE(scratch->symbols, scratch->symbol_capacity, word.length + 1))
        return nib_out_of_memory(err);
    m.symbols = scratch->symbols;
    make_symbols(&m);
    // Each merge takes one candidate off the heap and puts at most two on.
    if (!NIB_RESERVE(scratch->heap, scratch->heap_capacity, 2 * (size_t)m.count + 1))
        return nib_out_of_memory(err);
    m.heap = scratch->heap;
    merge_all(&m);
    return emit(&m, out, err);
}
