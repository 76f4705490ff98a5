// How planners put a shader's dispatch into a plan.
#ifndef NIB_GPU_CALL_H
#define NIB_GPU_CALL_H

#include "gpu/backend.h"

typedef struct nib_call {
    const nib_shader *shader;
    const void *args; // its nib_NAME_args: see shader.h. A span that the shader could only read may be empty, if unused
    uint32_t threads; // in a workgroup: whole subgroups, and mostly a power of two
    uint64_t groups;  // shaders number them in one run, whatever the grid
    nib_image_use image;
    bool concurrent;    // needs no barrier after the dispatch before it
    bool checks_bounds; // asks for the driver's checks of addresses, where a shader was timed to be quicker with them
    double bytes, operations; // the least memory traffic and arithmetic that it needs
} nib_call;

// Initializes a nib_call's shader and arguments, and has the compiler check that they belong together.
#define NIB_SHADER(name, arguments) \
    .shader = &nib_shader_##name, .args = (const nib_##name##_args *) { \
        arguments \
    }

// The index among a dispatch's spans of one of a shader's bindings.
#define NIB_BINDING_OF(name, binding) \
    ((offsetof(nib_##name##_args, bindings.binding) - offsetof(nib_##name##_args, bindings)) / sizeof(nib_span))

// Takes the shader's fastest variant that the device has. Fails the plan if a span is larger than a binding.
void nib_plan_call(nib_plan *plan, const nib_call *call);

// `wanted` threads, or as near as the device allows.
uint32_t nib_plan_threads(const nib_plan *plan, uint32_t wanted);

// Some bytes of a span, widened to what can be bound.
typedef struct nib_window {
    nib_span span;
    uint32_t skip; // the bytes in it before those asked for
} nib_window;

nib_window nib_window_of(const nib_plan *plan, nib_span span, uint64_t offset, uint64_t size);

// How many items of `size` bytes a window can hold: at least 1, and under 2^31.
uint32_t nib_window_capacity(const nib_plan *plan, uint64_t size);

#endif
