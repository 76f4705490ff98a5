// The interface of the large sorts' own shader. gpu/shader.h has the rules.
#ifndef NIB_TESTS_SORT_SHADERS_SHADERS_H
#define NIB_TESTS_SORT_SHADERS_SHADERS_H

#include "gpu/shader.h"

extern const nib_shader nib_shader_differences;

typedef struct nib_differences_args {
    struct {
        uint32_t quads; // units of 16 bytes in each array
    } params;
    struct {
        nib_span got, expected, total;
    } bindings;
} nib_differences_args;

#endif
