// The SPIR-V that cmake/Shaders.cmake embeds: nibble_shader(NAME ...) defines nib_shader_NAME.
#ifndef NIB_VULKAN_SHADER_H
#define NIB_VULKAN_SHADER_H

#include "nibble/gpu.h"

typedef struct nib_vk_variant {
    uint32_t features; // the nib_feature bits that it needs
    const uint32_t *words;
    size_t size;
} nib_vk_variant;

typedef struct nib_vk_shader {
    const char *name;
    nib_vk_variant variants[4]; // slowest first; the rest are zero
} nib_vk_shader;

#endif
