// The memory, the budgets and the way out that everything in this folder works with.
//
// All is allocated from the compiler and freed with it, so a failure jumps back to nib_compiler_try, and few functions
// here return a status. Languages, schemas and a matcher's states are interned: equal ones are one object, so they
// compare as pointers, and what has been worked out about one is kept in its `note`.
#ifndef NIB_TEXT_GRAMMAR_COMPILER_H
#define NIB_TEXT_GRAMMAR_COMPILER_H

#include <setjmp.h>

#include "base/arena.h"
#include "base/error.h"
#include "text/vocabulary.h"

// A symbol is a code point, or a control token's id plus NIB_FIRST_CONTROL.
enum { NIB_LAST_CHARACTER = 0x10FFFF, NIB_FIRST_CONTROL, NIB_LAST_SYMBOL = NIB_LAST_CHARACTER + NIB_MAX_TOKENS };

#define NIB_UNBOUNDED UINT32_MAX

// A number, the bits of a double, or a pointer.
typedef uint64_t nib_word;

typedef struct nib_interned {
    uint32_t hash, count;
    uint32_t id; // in the order of creation, so that sorting by it gives the same result on every run
    void *note;
    nib_word words[];
} nib_interned;

// The first word of everything that is interned.
typedef enum nib_tag {
    NIB_TAG_LANGUAGE = 0x000, // plus a nib_language_kind
    NIB_TAG_TERM = 0x100,     // plus a nib_term_kind
    NIB_TAG_TEXT = 0x200,
    NIB_TAG_AUTOMATON,
    NIB_TAG_AUTOMATON_STATE,
    NIB_TAG_PATTERN_PART,
    NIB_TAG_CATEGORY,
    NIB_TAG_STRING_FORMAT,
    NIB_TAG_REFERENCE,
    NIB_TAG_EMPTINESS,
    NIB_TAG_RULE_NAME,
    NIB_TAG_GBNF_RULE,
    NIB_TAG_VALUE_RULE,
    NIB_TAG_STRING_RULE,
    NIB_TAG_ESCAPE_RULE,
    NIB_TAG_NUMBER_RULE,
    NIB_TAG_NOT_ZERO,
    NIB_TAG_SPACE_RULE,
    NIB_TAG_MEMBER,
    NIB_TAG_CALLERS,
    NIB_TAG_MATCHER_STATE,
} nib_tag;

// Starts from zeros, but for the members up to `memory_limit`.
typedef struct nib_compiler {
    const char *subject; // for messages: "the schema"
    const nib_vocabulary *vocabulary;
    struct nib_grammar *grammar; // that is being built
    uint64_t steps_left, memory_limit;
    nib_arena arena;
    nib_interned **slots;
    uint32_t slot_count, interned_count, depth;
    nib_status status;
    nib_error *err;
    jmp_buf way_out;
} nib_compiler;

typedef void nib_compiler_task(nib_compiler *c, void *user);
nib_status nib_compiler_try(nib_compiler *c, nib_compiler_task *task, void *user, nib_error *err);

// Frees all that it has allocated. It can be used again.
void nib_compiler_clear(nib_compiler *c);

// These end the task. The message follows the subject, as in "is not valid".
_Noreturn void nib_compiler_fail(nib_compiler *c, nib_status status, const char *format, ...) NIB_PRINTF(3);
_Noreturn void nib_compiler_lacks_memory(nib_compiler *c);

// Zeroed, and never NULL.
void *nib_compiler_alloc(nib_compiler *c, uint64_t count, size_t item_size);
#define NIB_MAKE(c, type, count) ((type *)nib_compiler_alloc(c, count, sizeof(type)))

// Adds a zeroed item to a struct of `items`, `count` and `capacity` that starts from zeros, and gives its address.
void *nib_compiler_extend(nib_compiler *c, void *items_address, size_t *count, size_t *capacity, size_t item_size);
#define NIB_PUSH(c, list, ...) \
    do { \
        nib_compiler_extend(c, (void *)&(list).items, &(list).count, &(list).capacity, sizeof(*(list).items)); \
        (list).items[(list).count - 1] = __VA_ARGS__; \
    } while (0)

// Every loop pays for its turns, and every recursion goes between nib_compiler_enter and nib_compiler_exit.
void nib_compiler_spend(nib_compiler *c, uint64_t steps);
void nib_compiler_enter(nib_compiler *c);
void nib_compiler_exit(nib_compiler *c);

typedef struct nib_words {
    nib_word *items;
    size_t count, capacity;
} nib_words;

void nib_words_add(nib_compiler *c, nib_words *words, nib_word word);

nib_interned *nib_intern(nib_compiler *c, const nib_word *words, size_t count);
#define NIB_INTERN(c, ...) \
    nib_intern(c, (const nib_word[]){__VA_ARGS__}, sizeof((const nib_word[]){__VA_ARGS__}) / sizeof(nib_word))

nib_interned *nib_intern_text(nib_compiler *c, nib_chars text);

static inline nib_chars nib_interned_text(const nib_interned *text) {
    return (nib_chars){(const char *)&text->words[2], (size_t)text->words[1]};
}

// A number that is remembered for a key, and is 0 at first.
uint32_t *nib_memo(nib_compiler *c, nib_interned *key);

static inline nib_word nib_word_of(const void *pointer) {
    nib_word word = 0;
    memcpy(&word, (const void *)&pointer, sizeof pointer);
    return word;
}

static inline void *nib_pointer_in(nib_word word) {
    void *pointer;
    memcpy((void *)&pointer, &word, sizeof pointer);
    return pointer;
}

// A range of symbols as a word. Such words sort by their first symbol.
static inline nib_word nib_symbol_range(uint32_t first, uint32_t last) {
    return (nib_word)first << 32 | last;
}

static inline uint32_t nib_range_first(nib_word range) {
    return (uint32_t)(range >> 32);
}

static inline uint32_t nib_range_last(nib_word range) {
    return (uint32_t)range;
}

// Sorts words by their value, and drops repeats.
void nib_words_sort(nib_compiler *c, nib_words *words);

// Steps over one symbol of a format's own text, where <...> and [...] are control tokens if the vocabulary has them.
uint32_t nib_markup_next(const nib_vocabulary *vocabulary, nib_chars markup, size_t *at);

#endif
