#include "text/grammar/token_index.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"

enum { BITS_PER_BYTE = 6, BEFORE_SURROGATES = 0xD7FF };

uint32_t nib_first_completion(nib_chars cut, uint32_t *missing) {
    static const uint32_t smallest[] = {[1] = 0, [2] = 0x80, [3] = 0x800, [4] = 0x10000};
    char whole[] = "\x80\x80\x80\x80";
    memcpy(whole, cut.bytes, cut.length);
    size_t length = 0;
    uint32_t point = nib_utf8_next(whole, &length);
    *missing = (uint32_t)(length - cut.length);
    return NIB_MAX(point, smallest[length]);
}

uint32_t nib_last_completion(uint32_t first, uint32_t missing) {
    uint32_t last = first | ((1u << BITS_PER_BYTE * missing) - 1);
    return NIB_MIN(last, first <= BEFORE_SURROGATES ? BEFORE_SURROGATES : NIB_LAST_CHARACTER);
}

typedef struct entry {
    nib_chars bytes; // none for a control token
    nib_token token;
} entry;

// Control tokens come last, as their symbols do.
static int compare_entries(const void *a, const void *b) {
    const entry *x = a, *y = b;
    if (!x->bytes.length != !y->bytes.length)
        return x->bytes.length ? -1 : 1;
    int order = x->bytes.length ? memcmp(x->bytes.bytes, y->bytes.bytes, NIB_MIN(x->bytes.length, y->bytes.length)) : 0;
    return order                                ? order
           : x->bytes.length != y->bytes.length ? (x->bytes.length < y->bytes.length ? -1 : 1)
                                                : (x->token > y->token) - (x->token < y->token);
}

// A token's symbols, and each trie's way from its root to the token that was added last.
typedef struct builder {
    nib_trie_node symbols[NIB_LONGEST_SPELLING];
    struct path {
        uint32_t nodes[NIB_LONGEST_SPELLING];
        size_t length;
    } plain, rest;
} builder;

// 0 for bytes that start no text.
static size_t read_symbols(entry e, nib_trie_node *symbols) {
    if (e.bytes.length == 0) {
        symbols[0] = (nib_trie_node){.symbol = (NIB_FIRST_CONTROL + e.token) & 0xFFFFFF};
        return 1;
    }
    size_t count = 0;
    for (size_t at = 0, size; at < e.bytes.length; at += size) {
        nib_chars rest = nib_chars_cut(e.bytes, at, e.bytes.length);
        if (nib_utf8_scan(rest, &size) == NIB_UTF8_INVALID)
            return 0;
        uint32_t missing, symbol = nib_first_completion(nib_chars_cut(rest, 0, size), &missing);
        symbols[count++] = (nib_trie_node){.symbol = symbol & 0xFFFFFF, .missing = missing & 0xFF};
    }
    return count;
}

// The last symbol always gets a node, so two tokens with the same bytes are siblings.
static bool add_to_trie(nib_trie *trie, struct path *path, const nib_trie_node *symbols, size_t count,
                        nib_token token) {
    size_t shared = 0;
    while (shared < path->length && shared + 1 < count && trie->nodes[path->nodes[shared]].missing == 0 &&
           trie->nodes[path->nodes[shared]].symbol == symbols[shared].symbol)
        shared++;
    if (!NIB_RESERVE(trie->nodes, trie->capacity, trie->count + count - shared))
        return false;
    for (path->length = shared; path->length < count; path->length++) {
        nib_trie_node *node = &trie->nodes[path->nodes[path->length] = (uint32_t)trie->count++];
        *node = symbols[path->length];
        node->depth = (uint16_t)(path->length + 1);
        node->token = node->depth == count ? token : NIB_NO_TOKEN;
    }
    for (size_t i = 0; i < count; i++) {
        nib_trie_node *node = &trie->nodes[path->nodes[i]];
        node->end = (uint32_t)trie->count;
        node->deepest = (uint16_t)NIB_MAX(node->deepest, count);
    }
    return true;
}

static nib_status add_entries(nib_token_index *index, const entry *entries, size_t entry_count, builder *b,
                              nib_error *err) {
    for (const entry *e = entries; e < entries + entry_count; e++) {
        if (e->bytes.length && (e->bytes.bytes[0] & 0xC0) == 0x80)
            NIB_TRY(nib_token_list_add(&index->continuations, e->token, err));
        size_t count = read_symbols(*e, b->symbols);
        bool is_plain = count <= NIB_LONGEST_PLAIN;
        for (size_t i = 0; i < count; i++)
            is_plain &= nib_is_plain(b->symbols[i].symbol);
        if (count && is_plain)
            index->plain_masks[count * index->mask_words + e->token / NIB_MASK_BITS] |= 1u << e->token % NIB_MASK_BITS;
        if (count && !add_to_trie(is_plain ? &index->plain : &index->rest, is_plain ? &b->plain : &b->rest, b->symbols,
                                  count, e->token))
            return nib_out_of_memory(err);
    }
    for (size_t i = index->mask_words; i < (NIB_LONGEST_PLAIN + 1) * index->mask_words; i++)
        index->plain_masks[i] |= index->plain_masks[i - index->mask_words];
    return NIB_OK;
}

static nib_status fill(nib_token_index *index, nib_text_stream *stream, entry *entries, builder *b, nib_error *err) {
    const nib_vocabulary *vocabulary = index->vocabulary;
    for (nib_token token = 0; token < vocabulary->count; token++) {
        if (!nib_append(&index->bytes, nib_text_stream_bytes(stream, token)))
            return nib_out_of_memory(err);
        index->offsets[token + 1] = (uint32_t)index->bytes.length;
    }
    size_t count = 0;
    for (nib_token token = 0; token < vocabulary->count; token++)
        if (nib_token_bytes(index, token).length || nib_flags_of(vocabulary, token) & NIB_TOKEN_CONTROL)
            entries[count++] = (entry){nib_token_bytes(index, token), token};
    qsort(entries, count, sizeof *entries, compare_entries);
    return add_entries(index, entries, count, b, err);
}

nib_status nib_token_index_create(const nib_vocabulary *vocabulary, nib_decoding decoding, nib_token_index **index,
                                  nib_error *err) {
    nib_token_index *made = NIB_NEW(nib_token_index, 1);
    if (!made)
        return nib_out_of_memory(err);
    made->vocabulary = vocabulary;
    made->mask_words = NIB_DIV_UP(vocabulary->count, NIB_MASK_BITS);
    made->offsets = NIB_NEW(uint32_t, vocabulary->count + 1);
    made->plain_masks = NIB_NEW(uint32_t, (NIB_LONGEST_PLAIN + 1) * made->mask_words);
    nib_text_stream *stream = NIB_NEW(nib_text_stream, 1);
    entry *entries = NIB_NEW(entry, vocabulary->count);
    builder *b = NIB_NEW(builder, 1);
    if (stream) {
        stream->vocabulary = vocabulary;
        stream->decoding = decoding;
    }
    nib_status status = made->offsets && made->plain_masks && stream && entries && b
                            ? fill(made, stream, entries, b, err)
                            : nib_out_of_memory(err);
    free(stream);
    free(entries);
    free(b);
    if (status == NIB_OK)
        *index = made;
    else
        nib_token_index_destroy(made);
    return status;
}

void nib_token_index_destroy(nib_token_index *index) {
    if (!index)
        return;
    free(index->bytes.bytes);
    free(index->offsets);
    free(index->plain.nodes);
    free(index->rest.nodes);
    free(index->plain_masks);
    free(index->continuations.ids);
    free(index);
}
