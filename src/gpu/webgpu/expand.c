#include "gpu/webgpu/expand.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/pipeline.h"

typedef struct expander {
    const uint32_t *given;
    nib_wgsl_scope scope;
    nib_wgsl *out;
    size_t length, capacity;
    const char *declarations[NIB_MAX_BINDINGS];
    const char *wrong_line;
    bool out_of_memory;
} expander;

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static bool take(const char **at, const char *word) {
    *at += strspn(*at, " ");
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static void append(expander *e, const char *text, size_t length) {
    e->out_of_memory |= !NIB_RESERVE(e->out->text, e->capacity, e->length + length + 1);
    if (e->out_of_memory)
        return;
    memcpy(e->out->text + e->length, text, length);
    e->out->text[e->length += length] = '\0';
}

// A name after a dot is a member's.
static void append_line(expander *e, const char *line) {
    for (const char *at = line, *end = next_line(line); at < end;) {
        size_t length = nib_wgsl_word_length(at);
        const nib_wgsl_constant *constant =
            length && (at == line || at[-1] != '.') ? nib_wgsl_find(&e->scope, at, length) : NULL;
        char number[16];
        if (constant)
            append(e, number, (size_t)snprintf(number, sizeof number, "%uu", constant->value));
        else
            append(e, at, NIB_MAX(length, 1));
        at += NIB_MAX(length, 1);
    }
}

static uint32_t evaluate(expander *e, const char *line, const char **at) {
    uint32_t value;
    if (!nib_wgsl_evaluate(&e->scope, at, &value))
        e->wrong_line = line;
    return value;
}

static nib_wgsl_constant take_name(const char **at) {
    take(at, "");
    nib_wgsl_constant constant = {*at, nib_wgsl_word_length(*at)};
    *at += constant.length;
    return constant;
}

static void define(expander *e, const char *line, nib_wgsl_constant constant, uint32_t value) {
    constant.value = value;
    if (constant.length == 0 || e->scope.count == NIB_COUNT(e->scope.constants))
        e->wrong_line = line;
    else
        e->scope.constants[e->scope.count++] = constant;
}

static void run_directive(expander *e, const char *line) {
    const char *at = line;
    bool writes = take(&at, "#write ");
    if (writes || take(&at, "#read ")) {
        uint32_t index = evaluate(e, line, &at);
        if (index >= NIB_MAX_BINDINGS || e->declarations[index]) {
            e->wrong_line = line;
            return;
        }
        e->declarations[index] = at;
        e->out->bindings[e->out->binding_count++] = (uint8_t)index;
        e->out->bound |= 1U << index;
        e->out->written |= (uint32_t)writes << index;
        return;
    }
    if (take(&at, "#given ")) {
        for (uint32_t id = 0; id < NIB_MAX_CONSTANTS && *at != '\n' && !e->wrong_line; id++)
            define(e, line, take_name(&at), e->given[id]);
    } else if (take(&at, "#let ")) {
        do {
            nib_wgsl_constant constant = take_name(&at);
            take(&at, "=");
            define(e, line, constant, evaluate(e, line, &at));
        } while (take(&at, ","));
    }
    if (*at != '\n')
        e->wrong_line = line;
}

static const char *run_block(expander *e, const char *line, bool active);

// These two return the line of their #end.
static const char *run_if(expander *e, const char *line, bool active) {
    for (const char *at = line; take(&at, "#if ") || take(&at, "#elif ") || take(&at, "#else"); at = line) {
        bool chosen = active && (*at == '\n' || evaluate(e, line, &at));
        active &= !chosen;
        line = run_block(e, next_line(line), chosen);
    }
    return line;
}

static const char *run_for(expander *e, const char *line, const char *at, bool active) {
    nib_wgsl_constant counter = take_name(&at);
    uint32_t count = active ? evaluate(e, line, &at) : 0;
    size_t outside = e->scope.count;
    for (uint32_t i = 0; i < count; i++) {
        define(e, line, counter, i);
        append(e, "{\n", 2);
        run_block(e, next_line(line), true);
        append(e, "}\n", 2);
        e->scope.count = outside;
    }
    return run_block(e, next_line(line), false);
}

// Returns the #elif, #else or #end that closes the block, or the end of the text.
static const char *run_block(expander *e, const char *line, bool active) {
    for (; *line && strncmp(line, "#e", 2) != 0; line = next_line(line)) {
        const char *at = line, *opening = line;
        if (take(&at, "#if "))
            line = run_if(e, line, active);
        else if (take(&at, "#for "))
            line = run_for(e, line, at, active);
        else if (active)
            (*line == '#' ? run_directive : append_line)(e, line);
        if (!*line && *opening == '#')
            e->wrong_line = opening;
    }
    return line;
}

static void declare_bindings(expander *e, const uint8_t *buffers) {
    nib_wgsl *out = e->out;
    for (size_t i = 0; i < out->binding_count; i++) {
        uint32_t index = out->bindings[i];
        for (size_t other = 0; other < NIB_MAX_BINDINGS; other++)
            if (out->written >> other & 1 && buffers[other] == buffers[index])
                out->writable |= 1U << index;
        char start[64];
        append(e, start,
               (size_t)snprintf(start, sizeof start, "@group(0) @binding(%u) var<storage, %s> ", index,
                                out->writable >> index & 1 ? "read_write" : "read"));
        append_line(e, e->declarations[index]);
        append(e, ";\n", 2);
    }
}

nib_status nib_wgsl_expand(const char *source, const uint32_t *given, const nib_wgsl_constant *facts,
                           const uint8_t *buffers, nib_wgsl *wgsl, nib_error *err) {
    *wgsl = (nib_wgsl){0};
    expander e = {given, .out = wgsl};
    for (; facts->name; facts++)
        e.scope.constants[e.scope.count++] = *facts;
    const char *end = run_block(&e, source, true);
    if (*end)
        e.wrong_line = end;
    declare_bindings(&e, buffers);
    if (!e.wrong_line && !e.out_of_memory)
        return NIB_OK;
    free(wgsl->text);
    wgsl->text = NULL;
    if (!e.wrong_line)
        return nib_out_of_memory(err);
    return nib_fail(err, NIB_DRIVER_ERROR, "cannot expand %.*s", (int)strcspn(e.wrong_line, "\n"), e.wrong_line);
}
