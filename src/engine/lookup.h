// Guessing the next tokens from where the last few stood before: in the caller's prediction, or in the sequence itself.
#ifndef NIB_ENGINE_LOOKUP_H
#define NIB_ENGINE_LOOKUP_H

#include "nibble/text.h"

enum { NIB_MATCH_CLASSES = 5 };

typedef struct nib_lookup {
    nib_token *text; // the prediction, a separator, and the sequence's tokens
    uint32_t length;
    // Hash chains over the three tokens before each position. 0 ends a chain.
    uint32_t *latest, *earlier;
    uint32_t hash_mask;
    uint32_t next, matched;             // the `matched` tokens before `next` are the text's last; 0 for no match
    float hit_rates[NIB_MATCH_CLASSES]; // how often a match went on, by its length
} nib_lookup;

typedef struct nib_lookup_texts {
    const nib_token *prediction, *tokens;
    uint32_t prediction_count, count;
    uint32_t room;     // for tokens that are added later
    bool starts_reply; // so the prediction's first token is expected next
} nib_lookup_texts;

// False if memory ran out. Free it then too.
bool nib_lookup_create(nib_lookup *lookup, const nib_lookup_texts *texts);
void nib_lookup_free(nib_lookup *lookup);

// Adds a token that was generated. It learns from each whether it would have guessed right, drafted or not.
void nib_lookup_add(nib_lookup *lookup, nib_token token);

// Writes up to `most` guesses, with the chance of each if those before it are right, and returns how many.
uint32_t nib_lookup_guess(const nib_lookup *lookup, uint32_t most, nib_token *tokens, float *chances);

#endif
