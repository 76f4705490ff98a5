#include "text/vocabulary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "text/pair_map.h"

nib_status nib_vocabulary_create(nib_vocabulary *vocabulary, uint64_t count, nib_error *err) {
    if (count > NIB_MAX_TOKENS)
        return nib_fail(err, NIB_UNSUPPORTED, "the vocabulary has %" PRIu64 " ids, and the limit is %d", count,
                        NIB_MAX_TOKENS);
    vocabulary->slot_count = nib_pow2_ceil((uint32_t)count * 2 + 1);
    vocabulary->slots = NIB_NEW(uint32_t, vocabulary->slot_count);
    vocabulary->entries = NIB_NEW(nib_token_entry, count);
    if (!vocabulary->slots || !vocabulary->entries)
        return nib_out_of_memory(err);
    vocabulary->count = (size_t)count;
    return NIB_OK;
}

void nib_vocabulary_free(nib_vocabulary *vocabulary) {
    free(vocabulary->entries);
    free(vocabulary->spellings.bytes);
    free(vocabulary->slots);
}

nib_chars nib_spelling_of(const nib_vocabulary *vocabulary, nib_token id) {
    if (id >= vocabulary->count || vocabulary->entries[id].length == 0)
        return nib_chars_of("");
    return (nib_chars){vocabulary->spellings.bytes + vocabulary->entries[id].offset, vocabulary->entries[id].length};
}

static uint32_t *slot_of(const nib_vocabulary *vocabulary, nib_chars spelling) {
    uint64_t hash = (uintptr_t)vocabulary->slots + spelling.length;
    for (size_t i = 0; i < spelling.length; i++) {
        hash = hash << 8 ^ hash >> 56 ^ (uint8_t)spelling.bytes[i];
        if (i % 8 == 7)
            hash = nib_scramble(hash);
    }
    size_t mask = vocabulary->slot_count - 1, at = (size_t)nib_scramble(hash) & mask;
    while (vocabulary->slots[at] && !nib_chars_equal(nib_spelling_of(vocabulary, vocabulary->slots[at] - 1), spelling))
        at = (at + 1) & mask;
    return &vocabulary->slots[at];
}

nib_status nib_vocabulary_define(nib_vocabulary *vocabulary, nib_token id, nib_chars spelling, unsigned flags,
                                 nib_error *err) {
    if (spelling.length == 0)
        return NIB_OK;
    if (spelling.length > NIB_LONGEST_SPELLING || vocabulary->spellings.length > UINT32_MAX)
        return nib_fail(err, NIB_UNSUPPORTED, "token %" PRIu32 " has %zu bytes, and the limit is %d", id,
                        spelling.length, NIB_LONGEST_SPELLING);
    nib_token_entry *entry = &vocabulary->entries[id];
    nib_chars earlier = nib_spelling_of(vocabulary, id);
    if (earlier.length && !nib_chars_equal(earlier, spelling))
        return nib_fail(err, NIB_BAD_FILE, "token %" PRIu32 " is both \"%.*s\" and \"%.*s\"", id, NIB_QUOTED(earlier),
                        NIB_QUOTED(spelling));
    if (!earlier.length) {
        if (nib_utf8_check(spelling, NIB_BAD_FILE, "its spelling", err) != NIB_OK) {
            nib_error_prefix(err, "token %" PRIu32, id);
            return NIB_BAD_FILE;
        }
        entry->offset = (uint32_t)vocabulary->spellings.length;
        if (!nib_append(&vocabulary->spellings, spelling))
            return nib_out_of_memory(err);
        entry->length = (uint16_t)spelling.length;
        vocabulary->longest = NIB_MAX(vocabulary->longest, spelling.length);
        *slot_of(vocabulary, spelling) = id + 1;
    }
    entry->flags |= (uint16_t)flags;
    return NIB_OK;
}

nib_token nib_vocabulary_find(const nib_vocabulary *vocabulary, nib_chars spelling) {
    return spelling.length > NIB_LONGEST_SPELLING ? NIB_NO_TOKEN : *slot_of(vocabulary, spelling) - 1;
}

nib_status nib_token_list_check_room(const nib_token_list *list, size_t more, nib_error *err) {
    if (list->limit && more > list->limit - list->count)
        return nib_fail(err, NIB_CONTEXT_FULL, "the text has more than %zu tokens", list->limit);
    return NIB_OK;
}

nib_status nib_token_list_add(nib_token_list *list, nib_token id, nib_error *err) {
    NIB_TRY(nib_token_list_check_room(list, 1, err));
    if (!NIB_RESERVE(list->ids, list->capacity, list->count + 1))
        return nib_out_of_memory(err);
    list->ids[list->count++] = id;
    return NIB_OK;
}

nib_status nib_token_list_add_all(nib_token_list *list, const nib_token_list *more, nib_error *err) {
    for (size_t i = 0; i < more->count; i++)
        NIB_TRY(nib_token_list_add(list, more->ids[i], err));
    return NIB_OK;
}

// Bytes 0 to 32, 127 to 160 and 173 take the code points from 256 on, in that order. The rest stand for themselves.
enum { FROM_0 = 256, FROM_127 = FROM_0 + 33, FOR_173 = FROM_127 + 34 };

uint32_t nib_point_of_byte(uint8_t byte) {
    if (byte <= 32)
        return FROM_0 + (uint32_t)byte;
    if (byte >= 127 && byte <= 160)
        return FROM_127 + (uint32_t)byte - 127;
    return byte == 173 ? FOR_173 : byte;
}

int nib_byte_of_point(uint32_t point) {
    if (point < FROM_0)
        return nib_point_of_byte((uint8_t)point) == point ? (int)point : -1;
    if (point < FROM_127)
        return (int)point - FROM_0;
    if (point < FOR_173)
        return (int)point - FROM_127 + 127;
    return point == FOR_173 ? 173 : -1;
}
