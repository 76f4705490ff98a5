#include "engine/lookup.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"

enum {
    SHORTEST_MATCH = 3,
    LONG_MATCH = 16,      // from which on no longer one is looked for
    PREDICTION_MATCH = 9, // what the start of a prediction counts as
    MOST_CANDIDATES = 32, // that one search compares, so that its time is bounded in any text
    FEWEST_CHAINS = 4096,
    MOST_CHAINS = 1 << 18,
};
static const nib_token SEPARATOR = UINT32_MAX;
static const float LEARNING_RATE = 0.1F;

// Each class is the lengths from its own up to the next's. The hit rates are first guesses, which a text soon corrects.
static const struct {
    uint32_t shortest;
    float hit_rate;
} CLASSES[NIB_MATCH_CLASSES] = {{SHORTEST_MATCH, 0.4F}, {4, 0.55F}, {6, 0.7F}, {9, 0.85F}, {LONG_MATCH, 0.93F}};

static size_t class_of(uint32_t matched) {
    size_t index = NIB_MATCH_CLASSES - 1;
    while (index && matched < CLASSES[index].shortest)
        index--;
    return index;
}

static void append(nib_lookup *l, nib_token token) {
    static const uint32_t GOLDEN_RATIO = 0x9E3779B9U;
    l->text[l->length++] = token;
    if (l->length < SHORTEST_MATCH)
        return;
    uint32_t hash = 0;
    for (uint32_t back = 1; back <= SHORTEST_MATCH; back++)
        hash = (hash + l->text[l->length - back]) * GOLDEN_RATIO;
    uint32_t *chain = &l->latest[(hash ^ hash >> 16) & l->hash_mask];
    l->earlier[l->length] = *chain;
    *chain = l->length;
}

// Of matches that are equally long, the one in use stays, and otherwise the latest wins.
static void find_longer_match(nib_lookup *l) {
    uint32_t candidate = l->earlier[l->length];
    for (size_t tried = 0; candidate && tried < MOST_CANDIDATES && l->matched < LONG_MATCH; tried++) {
        uint32_t matched = 0, most = NIB_MIN(candidate, LONG_MATCH);
        while (matched < most && l->text[candidate - 1 - matched] == l->text[l->length - 1 - matched])
            matched++;
        if (matched >= SHORTEST_MATCH && matched > l->matched && l->text[candidate] != SEPARATOR) {
            l->next = candidate;
            l->matched = matched;
        }
        candidate = l->earlier[candidate];
    }
}

bool nib_lookup_create(nib_lookup *l, const nib_lookup_texts *texts) {
    uint32_t length = texts->prediction_count + 1 + texts->count;
    uint32_t chains = nib_pow2_ceil(NIB_MIN(length + FEWEST_CHAINS, MOST_CHAINS));
    *l = (nib_lookup){.text = NIB_NEW(nib_token, (uint64_t)length + texts->room),
                      .latest = NIB_NEW(uint32_t, chains),
                      .earlier = NIB_NEW(uint32_t, (uint64_t)length + texts->room + 1),
                      .hash_mask = chains - 1};
    if (!l->text || !l->latest || !l->earlier)
        return false;
    for (size_t i = 0; i < NIB_MATCH_CLASSES; i++)
        l->hit_rates[i] = CLASSES[i].hit_rate;
    for (uint32_t i = 0; i < texts->prediction_count; i++)
        append(l, texts->prediction[i]);
    append(l, SEPARATOR);
    for (uint32_t i = 0; i < texts->count; i++)
        append(l, texts->tokens[i]);
    if (texts->prediction_count && texts->starts_reply)
        l->matched = PREDICTION_MATCH;
    else
        find_longer_match(l);
    return true;
}

void nib_lookup_free(nib_lookup *l) {
    free(l->text);
    free(l->latest);
    free(l->earlier);
    *l = (nib_lookup){0};
}

void nib_lookup_add(nib_lookup *l, nib_token token) {
    if (l->matched) {
        bool is_hit = l->text[l->next++] == token;
        float *rate = &l->hit_rates[class_of(l->matched)];
        *rate += LEARNING_RATE * ((float)is_hit - *rate);
        l->matched = is_hit && l->text[l->next] != SEPARATOR ? l->matched + 1 : 0;
    }
    append(l, token);
    find_longer_match(l);
}

uint32_t nib_lookup_guess(const nib_lookup *l, uint32_t most, nib_token *tokens, float *chances) {
    uint32_t count = 0;
    for (uint32_t at = l->next; l->matched && count < most; at++, count++) {
        // A match that runs into the text's end goes on in its own guesses, as a loop does.
        tokens[count] = at < l->length ? l->text[at] : tokens[at - l->length];
        if (tokens[count] == SEPARATOR)
            break;
        chances[count] = l->hit_rates[class_of(l->matched + count)];
    }
    return count;
}
