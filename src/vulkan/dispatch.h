// How the back end's ops put a shader's dispatch into a plan.
#ifndef NIB_VULKAN_DISPATCH_H
#define NIB_VULKAN_DISPATCH_H

#include "vulkan/pipeline.h"

typedef struct nib_vk_call {
    const nib_vk_shader *shader;
    uint32_t without;                             // features that the variant may not use
    uint32_t threads;                             // in a workgroup: whole subgroups, and mostly a power of two
    uint64_t groups;                              // shaders number them in one run, whatever the grid
    uint32_t constants[NIB_VK_MAX_CONSTANTS - 2]; // from id 2
    uint32_t params[NIB_MAX_PARAM_WORDS - 1];     // the members of the shader's PARAMS
    nib_span spans[NIB_MAX_BINDINGS];             // one that is only read may be empty, if it is not used
    bool concurrent;
    double bytes, operations;
} nib_vk_call;

// Takes the shader's fastest variant that the device has. Fails the plan if a span is larger than a binding.
void nib_vk_dispatch(nib_plan *plan, const nib_vk_call *call);

// `wanted` threads, or as near as the device allows.
uint32_t nib_vk_threads(const nib_plan *plan, uint32_t wanted);

// Some bytes of a span, widened to what can be bound.
typedef struct nib_vk_window {
    nib_span span;
    uint32_t skip; // the bytes in it before those asked for
} nib_vk_window;

nib_vk_window nib_vk_window_of(const nib_plan *plan, nib_span span, uint64_t offset, uint64_t size);

// How many items of `size` bytes a window can hold: at least 1, and under 2^31.
uint32_t nib_vk_window_capacity(const nib_plan *plan, uint64_t size);

#endif
