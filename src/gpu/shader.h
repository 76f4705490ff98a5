// A shader as cmake/Shaders.cmake embeds it, for each back end in the build: nibble_shader(NAME ...) defines
// nib_shader_NAME. Its GLSL and its WGSL take the same constants, parameters and bindings.
#ifndef NIB_GPU_SHADER_H
#define NIB_GPU_SHADER_H

#include "nibble/gpu.h"

typedef struct nib_spirv {
    uint32_t features; // the nib_feature bits that it needs
    const uint32_t *words;
    size_t size;
} nib_spirv;

typedef struct nib_shader {
    const char *name;
    nib_spirv variants[4]; // slowest first; the rest are zero
    const char *wgsl;      // for webgpu/expand.h, or NULL
} nib_shader;

#endif
