#include "text/added.h"

#include "base/error.h"

nib_status nib_added_insert(nib_added_set *set, nib_chars pattern, nib_token id, unsigned flags, nib_error *err) {
    NIB_TRY(nib_prefix_tree_insert(&set->tree, pattern, id, "added token", err));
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
        nib_token id;
        if (!nib_prefix_tree_step(&set->tree, &node, text.chars.bytes[at], &id))
            break;
        mixed |= is_untrusted(text, at) != is_untrusted(text, start);
        if (id != NIB_NO_TOKEN && !(mixed && nib_flags_of(vocabulary, id) & guarded))
            match = (nib_added_match){id, start, at + 1};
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
