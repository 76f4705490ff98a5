// One rendering of a template: its memory, its budgets and its way out.
//
// Everything is allocated from the run and freed with it, so a failure simply jumps back to nib_jinja_guard, and no
// function in this folder returns a status.
#ifndef NIB_TEXT_JINJA_RUN_H
#define NIB_TEXT_JINJA_RUN_H

#include <setjmp.h>

#include "base/arena.h"
#include "base/error.h"
#include "text/chars.h"

typedef struct nib_jinja {
    uint64_t steps_left, memory_limit;
    size_t longest_string;
    uint32_t line; // of the template, for messages; 0 before the first
    uint32_t depth;
    nib_arena arena;
    struct nib_binding *spare_bindings;     // for scope.c to use again
    struct nib_writer *joined;              // the texts that text.c can continue in place
    struct nib_growing_list *growing_lists; // the lists that operators.c can continue in place
    nib_status status;
    nib_error *err;
    jmp_buf way_out;
} nib_jinja;

// Calls `task` with a run whose budgets suit an input of this many bytes.
typedef void nib_jinja_task(nib_jinja *j, void *user);
nib_status nib_jinja_guard(uint64_t input_size, nib_jinja_task *task, void *user, nib_error *err);

// Ends the run with the message that is in j->err.
_Noreturn void nib_jinja_leave(nib_jinja *j, nib_status status);

// Ends the run with a message that names the line.
_Noreturn void nib_jinja_fail(nib_jinja *j, const char *format, ...) NIB_PRINTF(2);

// Zeroed, and never NULL.
void *nib_jinja_alloc(nib_jinja *j, uint64_t count, size_t item_size);
#define NIB_JINJA_NEW(j, type, count) ((type *)nib_jinja_alloc(j, count, sizeof(type)))

// Every loop pays for its turns, and every recursion goes between nib_jinja_enter and nib_jinja_exit.
void nib_jinja_spend(nib_jinja *j, uint64_t steps);
void nib_jinja_spend_bytes(nib_jinja *j, uint64_t bytes);
void nib_jinja_enter(nib_jinja *j);
void nib_jinja_exit(nib_jinja *j);

// Whether UTF-8 can hold this code point: it is in Unicode's range, and no surrogate.
static inline bool nib_jinja_is_character(int64_t point) {
    return point >= 0 && point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
}

// White space as Python sees it: Unicode's, and ASCII's four separators.
static inline bool nib_jinja_is_space(uint32_t point) {
    return nib_is_space(point) || (point >= 0x1C && point <= 0x1F);
}

#endif
