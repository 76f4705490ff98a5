#include "text/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/arith.h"

enum {
    DEEPEST = 200,
    BASE_STEPS = 10 << 20,
    STEPS_PER_BYTE = 32, // some templates loop over a message's characters
    BASE_MEMORY = 64 << 20,
    MEMORY_PER_BYTE = 64,
    BASE_STRING = 1 << 20,
    STRING_PER_BYTE = 4,
    LONGEST_STRING = 512 << 20,
    BYTES_PER_STEP = 8,
};

// Apart from its caller, whose variables would be in doubt after the jump.
static void attempt(nib_jinja *j, nib_jinja_task *task, void *user) {
    if (setjmp(j->way_out) == 0)
        task(j, user);
}

nib_status nib_jinja_guard(uint64_t input_size, nib_jinja_task *task, void *user, nib_error *err) {
    nib_jinja j = {.steps_left = BASE_STEPS + STEPS_PER_BYTE * input_size,
                   .memory_limit = BASE_MEMORY + MEMORY_PER_BYTE * input_size,
                   .longest_string = (size_t)NIB_MIN(BASE_STRING + STRING_PER_BYTE * input_size, LONGEST_STRING),
                   .err = err};
    attempt(&j, task, user);
    nib_arena_free(&j.arena);
    return j.status;
}

void nib_jinja_leave(nib_jinja *j, nib_status status) {
    j->status = status;
    longjmp(j->way_out, 1);
}

void nib_jinja_fail(nib_jinja *j, const char *format, ...) {
    char cause[256];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    nib_jinja_leave(j, nib_fail(j->err, NIB_UNSUPPORTED, "the chat template fails on line %u: %s",
                                (unsigned)NIB_MAX(j->line, 1), cause));
}

void *nib_jinja_alloc(nib_jinja *j, uint64_t count, size_t item_size) {
    uint64_t size = nib_sat_mul(count, item_size);
    if (!nib_arena_has_room(&j->arena, size, j->memory_limit))
        nib_jinja_fail(j, "it uses too much memory");
    void *memory = nib_arena_alloc(&j->arena, size, j->memory_limit);
    if (!memory)
        nib_jinja_leave(j, nib_out_of_memory(j->err));
    return memory;
}

void nib_jinja_spend(nib_jinja *j, uint64_t steps) {
    if (steps > j->steps_left)
        nib_jinja_fail(j, "it takes too many steps");
    j->steps_left -= steps;
}

void nib_jinja_spend_bytes(nib_jinja *j, uint64_t bytes) {
    nib_jinja_spend(j, 1 + bytes / BYTES_PER_STEP);
}

void nib_jinja_enter(nib_jinja *j) {
    nib_jinja_spend(j, 1);
    if (++j->depth > DEEPEST)
        nib_jinja_fail(j, "it nests more than %d deep", DEEPEST);
}

void nib_jinja_exit(nib_jinja *j) {
    j->depth--;
}
