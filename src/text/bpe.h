// Byte-pair encoding: a word's characters are merged, best pair first and leftmost on ties, in n log n time.
#ifndef NIB_TEXT_BPE_H
#define NIB_TEXT_BPE_H

#include "text/pair_map.h"
#include "text/vocabulary.h"

enum { NIB_TABLED_POINTS = 512 };

typedef struct nib_bpe {
    bool by_score;       // any two neighbours merge into the token that they spell; else only those in `merges`
    bool whole_words;    // a word that is a token skips merging
    bool byte_fallback;  // a character that is no token becomes tokens <0xHH>
    bool fuse_unknown;   // a run of characters that are left over becomes one unknown token
    nib_token unknown;   // if NIB_NO_TOKEN, such characters are dropped
    nib_pair_map merges; // (left, right) to (rank, result)
    nib_token of_point[NIB_TABLED_POINTS], of_byte[256];
} nib_bpe;

// Adds the merge that the two spellings make. `rank` is its place in the file's list.
nib_status nib_bpe_add_merge(nib_bpe *bpe, const nib_vocabulary *vocabulary, nib_chars left, nib_chars right,
                             uint32_t rank, nib_error *err);

// The same for "left right".
nib_status nib_bpe_add_merge_line(nib_bpe *bpe, const nib_vocabulary *vocabulary, nib_chars line, uint32_t rank,
                                  nib_error *err);

// Fills the tables, once the vocabulary is complete.
void nib_bpe_finish(nib_bpe *bpe, const nib_vocabulary *vocabulary);

// Working memory that lasts from word to word. Starts from zeros.
typedef struct nib_bpe_scratch {
    struct nib_bpe_symbol *symbols;
    struct nib_bpe_candidate *heap;
    size_t symbol_capacity, heap_capacity;
} nib_bpe_scratch;

void nib_bpe_scratch_free(nib_bpe_scratch *scratch);

// Appends the tokens of a word of valid UTF-8, under 4 GiB. None has any of the `banned` flags, but for the unknown
// one.
nib_status nib_bpe_encode(const nib_bpe *bpe, const nib_vocabulary *vocabulary, nib_chars word, unsigned banned,
                          nib_bpe_scratch *scratch, nib_token_list *out, nib_error *err);

#endif
