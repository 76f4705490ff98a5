// The integer expressions of expand.h's directives: C's, on u32, with min(a, b) and max(a, b).
#ifndef NIB_GPU_WEBGPU_EXPRESSION_H
#define NIB_GPU_WEBGPU_EXPRESSION_H

#include "nibble/base.h"

typedef struct nib_wgsl_constant {
    const char *name;
    size_t length;
    uint32_t value;
} nib_wgsl_constant;

#define NIB_WGSL_CONSTANT(name, value) {name, sizeof(name) - 1, value}

typedef struct nib_wgsl_scope {
    nib_wgsl_constant constants[256];
    size_t count;
} nib_wgsl_scope;

// Of the name or number that starts here; 0 if none does.
size_t nib_wgsl_word_length(const char *text);

// The latest of that name, or NULL.
const nib_wgsl_constant *nib_wgsl_find(const nib_wgsl_scope *scope, const char *name, size_t length);

// Reads an expression and moves *text past it. False if it is malformed, or has an unknown name.
bool nib_wgsl_evaluate(const nib_wgsl_scope *scope, const char **text, uint32_t *value);

#endif
