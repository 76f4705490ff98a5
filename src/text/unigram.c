#include "text/unigram.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"

// SentencePiece's: an unknown character scores so much less than the worst piece.
static const double UNKNOWN_PENALTY = 10;

// The best way to cut the word up to some byte.
typedef struct nib_unigram_path {
    double score;
    nib_token last;       // its last token
    uint16_t length;      // of that token, in bytes; 0 until a path ends here
    uint16_t next_length; // of the token that follows, once the best path through the whole word is known
} path;

nib_status nib_unigram_finish(nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_error *err) {
    double worst = INFINITY;
    for (nib_token id = 0; id < vocabulary->count; id++) {
        if (!(nib_flags_of(vocabulary, id) & NIB_TOKEN_PIECE))
            continue;
        worst = fmin(worst, unigram->scores[id]);
        NIB_TRY(nib_prefix_tree_insert(&unigram->pieces, nib_spelling_of(vocabulary, id), id, "piece", err));
    }
    unigram->unknown_score = worst - UNKNOWN_PENALTY;
    for (unsigned byte = 0; byte < 256; byte++) {
        char spelling[sizeof "<0xHH>"];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        unigram->of_byte[byte] = nib_vocabulary_find(vocabulary, nib_chars_of(spelling));
    }
    return NIB_OK;
}

void nib_unigram_free(nib_unigram *unigram) {
    free(unigram->scores);
    free(unigram->pieces.edges.slots);
}

// On a tie the path that came first stays, which is the one with the longer last token.
static void offer(path *paths, size_t start, size_t end, nib_token id, double score) {
    score += paths[start].score;
    if (paths[end].length == 0 || score > paths[end].score)
        paths[end] = (path){.score = score, .last = id, .length = (uint16_t)(end - start)};
}

static void find_paths(const nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_chars word, unsigned banned,
                       path *paths) {
    for (size_t start = 0, next = 0; start < word.length; start = next) {
        nib_utf8_next(word.bytes, &next);
        bool is_piece = false; // the character by itself
        uint32_t node = 0;
        nib_token id;
        for (size_t end = start + 1;
             end <= word.length && nib_prefix_tree_step(&unigram->pieces, &node, word.bytes[end - 1], &id); end++) {
            if (id == NIB_NO_TOKEN || nib_flags_of(vocabulary, id) & banned)
                continue;
            offer(paths, start, end, id, unigram->scores[id]);
            is_piece |= end == next;
        }
        if (!is_piece)
            offer(paths, start, next, unigram->unknown, unigram->unknown_score);
    }
}

static bool has_byte_tokens(const nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_chars run,
                            unsigned banned) {
    for (size_t i = 0; i < run.length; i++) {
        nib_token id = unigram->of_byte[(uint8_t)run.bytes[i]];
        if (id == NIB_NO_TOKEN || nib_flags_of(vocabulary, id) & banned)
            return false;
    }
    return true;
}

static nib_status add_unknown_run(const nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_chars run,
                                  unsigned banned, nib_token_list *out, nib_error *err) {
    bool spells_unknown = nib_chars_equal(run, nib_spelling_of(vocabulary, unigram->unknown));
    if (unigram->byte_fallback && !spells_unknown && has_byte_tokens(unigram, vocabulary, run, banned)) {
        for (size_t i = 0; i < run.length; i++)
            NIB_TRY(nib_token_list_add(out, unigram->of_byte[(uint8_t)run.bytes[i]], err));
        return NIB_OK;
    }
    return unigram->unknown == NIB_NO_TOKEN ? NIB_OK : nib_token_list_add(out, unigram->unknown, err);
}

nib_status nib_unigram_encode(const nib_unigram *unigram, const nib_vocabulary *vocabulary, nib_chars word,
                              unsigned banned, nib_unigram_scratch *scratch, nib_token_list *out, nib_error *err) {
    if (vocabulary->longest)
        NIB_TRY(nib_token_list_check_room(out, word.length / vocabulary->longest, err));
    if (!NIB_RESERVE(scratch->paths, scratch->capacity, word.length + 1))
        return nib_out_of_memory(err);
    path *paths = memset(scratch->paths, 0, (word.length + 1) * sizeof *paths);
    find_paths(unigram, vocabulary, word, banned, paths);
    for (size_t end = word.length; end > 0; end -= paths[end].length)
        paths[end - paths[end].length].next_length = paths[end].length;

    for (size_t start = 0, end; start < word.length; start = end) {
        end = start + paths[start].next_length;
        if (paths[end].last != unigram->unknown) {
            NIB_TRY(nib_token_list_add(out, paths[end].last, err));
            continue;
        }
        while (end < word.length && paths[end + paths[end].next_length].last == unigram->unknown)
            end += paths[end].next_length;
        NIB_TRY(add_unknown_run(unigram, vocabulary, nib_chars_cut(word, start, end), banned, out, err));
    }
    return NIB_OK;
}
