// Shaders as the build embeds them, and the cache of their pipelines.
#ifndef NIB_VULKAN_PIPELINE_H
#define NIB_VULKAN_PIPELINE_H

#include "vulkan/device.h"
#include "vulkan/shader.h"

enum { NIB_VK_MAX_CONSTANTS = 28 };

typedef struct nib_pipeline_key {
    const nib_vk_shader *shader;
    const nib_vk_variant *variant;
    uint32_t constants[NIB_VK_MAX_CONSTANTS]; // by id: 0 is the workgroup's size, 1 the subgroup's
} nib_pipeline_key;

typedef struct nib_pipeline {
    nib_pipeline_key key;
    VkPipeline handle; // null until it is compiled
    struct nib_pipeline *next;
} nib_pipeline;

nib_status nib_vk_pipelines_open(nib_vk *vk, nib_error *err);
void nib_vk_pipelines_close(nib_vk *vk);

// Finds or adds an entry, without compiling it. NULL if out of memory.
nib_pipeline *nib_vk_pipeline(nib_vk *vk, const nib_pipeline_key *key);

nib_status nib_vk_compile(nib_gpu *gpu, const nib_dispatch *dispatches, size_t count, nib_error *err);

#endif
