#include "text/grammar/compiler.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "text/pair_map.h"

enum { DEEPEST = 256, FIRST_SLOTS = 1024, FIRST_ITEMS = 4, STEPS_TO_SORT = 4 };

// Apart from its caller, whose variables would be in doubt after the jump.
static void attempt(nib_compiler *c, nib_compiler_task *task, void *user) {
    if (setjmp(c->way_out) == 0)
        task(c, user);
}

nib_status nib_compiler_try(nib_compiler *c, nib_compiler_task *task, void *user, nib_error *err) {
    c->status = NIB_OK;
    c->err = err;
    c->depth = 0;
    attempt(c, task, user);
    return c->status;
}

void nib_compiler_clear(nib_compiler *c) {
    nib_arena_free(&c->arena);
    free((void *)c->slots);
    c->slots = NULL;
    c->slot_count = c->interned_count = 0;
}

void nib_compiler_fail(nib_compiler *c, nib_status status, const char *format, ...) {
    char cause[sizeof c->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    c->status = nib_fail(c->err, status, "%s %s", c->subject, cause);
    longjmp(c->way_out, 1);
}

void nib_compiler_lacks_memory(nib_compiler *c) {
    c->status = nib_out_of_memory(c->err);
    longjmp(c->way_out, 1);
}

void *nib_compiler_alloc(nib_compiler *c, uint64_t count, size_t item_size) {
    uint64_t size = nib_sat_mul(count, item_size);
    if (!nib_arena_has_room(&c->arena, size, c->memory_limit))
        nib_compiler_fail(c, NIB_UNSUPPORTED, "is too complex: its states take more than %u MB",
                          (unsigned)(c->memory_limit >> 20));
    void *memory = nib_arena_alloc(&c->arena, size, c->memory_limit);
    if (!memory)
        nib_compiler_lacks_memory(c);
    return memory;
}

void *nib_compiler_extend(nib_compiler *c, void *items_address, size_t *count, size_t *capacity, size_t item_size) {
    char *items;
    memcpy((void *)&items, items_address, sizeof items);
    if (*count == *capacity) {
        *capacity = NIB_MAX(*capacity * 2, FIRST_ITEMS);
        char *larger = nib_compiler_alloc(c, *capacity, item_size);
        if (*count)
            memcpy(larger, items, *count * item_size);
        items = larger;
        memcpy(items_address, (void *)&items, sizeof items);
    }
    return items + (*count)++ * item_size;
}

void nib_compiler_spend(nib_compiler *c, uint64_t steps) {
    if (steps > c->steps_left)
        nib_compiler_fail(c, NIB_UNSUPPORTED, "is too complex: it has too many states");
    c->steps_left -= steps;
}

void nib_compiler_enter(nib_compiler *c) {
    nib_compiler_spend(c, 1);
    if (++c->depth > DEEPEST)
        nib_compiler_fail(c, NIB_UNSUPPORTED, "nests too deep, or refers to itself with nothing in between");
}

void nib_compiler_exit(nib_compiler *c) {
    c->depth--;
}

void nib_words_add(nib_compiler *c, nib_words *words, nib_word word) {
    NIB_PUSH(c, *words, word);
}

static int compare_words(const void *a, const void *b) {
    nib_word first = *(const nib_word *)a, second = *(const nib_word *)b;
    return (first > second) - (first < second);
}

void nib_words_sort(nib_compiler *c, nib_words *words) {
    if (words->count < 2)
        return;
    nib_compiler_spend(c, STEPS_TO_SORT * (uint64_t)words->count);
    qsort(words->items, words->count, sizeof(nib_word), compare_words);
    size_t kept = 1;
    for (size_t i = 1; i < words->count; i++)
        if (words->items[i] != words->items[kept - 1])
            words->items[kept++] = words->items[i];
    words->count = kept;
}

static void grow_table(nib_compiler *c) {
    uint32_t count = NIB_MAX(c->slot_count * 2, FIRST_SLOTS);
    nib_interned **slots = NIB_NEW(nib_interned *, count);
    if (!slots)
        nib_compiler_lacks_memory(c);
    for (uint32_t i = 0; i < c->slot_count; i++) {
        if (!c->slots[i])
            continue;
        uint32_t at = c->slots[i]->hash & (count - 1);
        while (slots[at])
            at = (at + 1) & (count - 1);
        slots[at] = c->slots[i];
    }
    free((void *)c->slots);
    c->slots = slots;
    c->slot_count = count;
}

nib_interned *nib_intern(nib_compiler *c, const nib_word *words, size_t count) {
    nib_compiler_spend(c, 1 + count);
    if (c->interned_count >= c->slot_count / 2)
        grow_table(c);
    uint64_t hash = nib_word_of(c);
    for (size_t i = 0; i < count; i++)
        hash = nib_scramble(hash ^ words[i]);
    uint32_t at = (uint32_t)hash & (c->slot_count - 1);
    for (nib_interned *there; (there = c->slots[at]); at = (at + 1) & (c->slot_count - 1))
        if (there->hash == (uint32_t)hash && there->count == count &&
            memcmp(there->words, words, count * sizeof *words) == 0)
            return there;
    nib_interned *made = nib_compiler_alloc(c, sizeof *made + count * sizeof *words, 1);
    *made = (nib_interned){.hash = (uint32_t)hash, .count = (uint32_t)count, .id = ++c->interned_count};
    memcpy(made->words, words, count * sizeof *words);
    return c->slots[at] = made;
}

nib_interned *nib_intern_text(nib_compiler *c, nib_chars text) {
    size_t count = 2 + NIB_DIV_UP(text.length, sizeof(nib_word));
    nib_word *words = NIB_MAKE(c, nib_word, count);
    words[0] = NIB_TAG_TEXT;
    words[1] = text.length;
    if (text.length)
        memcpy(words + 2, text.bytes, text.length);
    return nib_intern(c, words, count);
}

uint32_t *nib_memo(nib_compiler *c, nib_interned *key) {
    if (!key->note)
        key->note = NIB_MAKE(c, uint32_t, 1);
    return key->note;
}

uint32_t nib_markup_next(const nib_vocabulary *vocabulary, nib_chars markup, size_t *at) {
    const char *start = markup.bytes + *at;
    const char *end =
        *start == '<' || *start == '[' ? memchr(start, *start == '<' ? '>' : ']', markup.length - *at) : NULL;
    nib_token token =
        end ? nib_vocabulary_find(vocabulary, (nib_chars){start, (size_t)(end - start) + 1}) : NIB_NO_TOKEN;
    if (!end || !(nib_flags_of(vocabulary, token) & NIB_TOKEN_CONTROL))
        return nib_utf8_next(markup.bytes, at);
    *at += (size_t)(end - start) + 1;
    return NIB_FIRST_CONTROL + token;
}
