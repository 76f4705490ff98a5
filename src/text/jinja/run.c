#include "text/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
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
    BLOCK_SIZE = 64 << 10,
};

typedef struct nib_jinja_block {
    struct nib_jinja_block *next;
    size_t used, size;
    max_align_t room[];
} block;

// Apart from its caller, whose variables would be in doubt after the jump.
static void attempt(nib_jinja *j, nib_jinja_task *task, void *user) {
    if (setjmp(j->way_out) == 0)
        task(j, user);
}

nib_status nib_jinja_guard(uint64_t input_size, nib_jinja_task *task, void *user, nib_error *err) {
    nib_jinja j = {.steps_left = BASE_STEPS + STEPS_PER_BYTE * input_size,
                   .memory_left = BASE_MEMORY + MEMORY_PER_BYTE * input_size,
                   .longest_string = (size_t)NIB_MIN(BASE_STRING + STRING_PER_BYTE * input_size, LONGEST_STRING),
                   .err = err};
    attempt(&j, task, user);
    while (j.blocks) {
        block *next = j.blocks->next;
        free(j.blocks);
        j.blocks = next;
    }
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
    uint64_t wanted = nib_sat_mul(count, item_size), size = NIB_ROUND_UP(wanted, sizeof(uint64_t));
    if (wanted > j->memory_left || size > j->memory_left)
        nib_jinja_fail(j, "it uses too much memory");
    j->memory_left -= size;
    block *from = j->blocks;
    if (!from || size > from->size - from->used) {
        // A large request gets a block of its own, behind the one that is being filled.
        bool large = size > BLOCK_SIZE / 8;
        uint64_t room = large ? size : BLOCK_SIZE;
        block **link = large && from ? &from->next : &j->blocks;
        from = nib_alloc(sizeof(block) + room, 1);
        if (!from)
            nib_jinja_leave(j, nib_out_of_memory(j->err));
        from->next = *link;
        from->size = (size_t)room;
        *link = from;
    }
    from->used += (size_t)size;
    return (char *)from->room + from->used - size;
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
