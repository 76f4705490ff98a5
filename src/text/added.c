#include "text/added.h"

#include <inttypes.h>

#include "base/error.h"

// A search may walk this far from every byte of a text.
enum { LONGEST_PATTERN = 512, MOST_NODES = 1 << 21 };

nib_status nib_added_insert(nib_added_set *set, nib_chars pattern, nib_token id, unsigned flags, nib_error *err) {
    if (pattern.length > LONGEST_PATTERN)
        return nib_fail(err, NIB_UNSUPPORTED, "added token %" PRIu32 " has %zu bytes, and the limit is %d", id,
                        pattern.length, LONGEST_PATTERN);
    if (set->edges.count > MOST_NODES)
        return nib_fail(err, NIB_UNSUPPORTED, "the added tokens have more than %d bytes in all", MOST_NODES);
    uint32_t node = 0;
    for (size_t i = 0; i < pattern.length; i++) {
        nib_pair key = {node, (uint8_t)pattern.bytes[i]};
        const nib_pair *known = nib_pair_map_get(&set->edges, key);
        nib_pair edge = known ? *known : (nib_pair){(uint32_t)set->edges.count + 1, NIB_NO_TOKEN};
        if (i + 1 == pattern.length)
            edge.second = id;
        if (!nib_pair_map_put(&set->edges, key, edge))
            return nib_out_of_memory(err);
        node = edge.first;
    }
    if (pattern.length)
        set->first_bytes[(uint8_t)pattern.bytes[0]] = true;
    set->flags |= flags;
    return NIB_OK;
}

static bool is_untrusted(nib_marked_text text, size_t at) {
    return text.marks && text.marks[at];
}

// The longest token at `start`. Untrusted bytes never lengthen trusted ones into a guarded token.
static nib_added_match longest_at(const nib_added_set *set, const nib_vocabulary *vocabulary, nib_marked_text text,
                                  size_t start, unsigned guarded) {
    nib_added_match match = {NIB_NO_TOKEN, start, start};
    bool mixed = false;
    uint32_t node = 0;
    for (size_t at = start; at < text.chars.length; at++) {
        const nib_pair *edge = nib_pair_map_get(&set->edges, (nib_pair){node, (uint8_t)text.chars.bytes[at]});
        if (!edge)
            break;
        node = edge->first;
        mixed |= is_untrusted(text, at) != is_untrusted(text, start);
        if (edge->second != NIB_NO_TOKEN && !(mixed && nib_flags_of(vocabulary, edge->second) & guarded))
            match = (nib_added_match){edge->second, start, at + 1};
    }
    return match;
}

static void swallow_space(nib_added_match *match, unsigned flags, nib_chars text, size_t from) {
    if (flags & NIB_TOKEN_STRIP_LEFT)
        for (size_t at = match->start; at > from && nib_is_space(nib_utf8_previous(text.bytes, &at));)
            match->start = at;
    if (flags & NIB_TOKEN_STRIP_RIGHT)
        for (size_t at = match->end; at < text.length && nib_is_space(nib_utf8_next(text.bytes, &at));)
            match->end = at;
}

nib_added_match nib_added_find(const nib_added_set *set, const nib_vocabulary *vocabulary, nib_marked_text text,
                               size_t from, unsigned guarded) {
    for (size_t at = from; at < text.chars.length; at++) {
        if (!set->first_bytes[(uint8_t)text.chars.bytes[at]])
            continue;
        nib_added_match match = longest_at(set, vocabulary, text, at, guarded);
        if (match.id == NIB_NO_TOKEN)
            continue;
        unsigned flags = nib_flags_of(vocabulary, match.id);
        if (flags & guarded && is_untrusted(text, at)) {
            at = match.end - 1; // all of the spelling stays text, even a shorter token inside it
            continue;
        }
        swallow_space(&match, flags, text.chars, from);
        return match;
    }
    return (nib_added_match){NIB_NO_TOKEN, text.chars.length, text.chars.length};
}
