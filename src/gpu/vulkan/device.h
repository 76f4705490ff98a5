// The Vulkan back end's device, and the parts of the seam that are not kernels.
#ifndef NIB_GPU_VULKAN_DEVICE_H
#define NIB_GPU_VULKAN_DEVICE_H

#include "base/system.h"
#include "gpu/backend.h"
#include "gpu/vulkan/api.h"
#include "gpu/vulkan/choices.h"
#include "gpu/vulkan/heaps.h"

#include "nibble/vulkan.h"

typedef struct nib_vk {
    nib_gpu base;
    nib_vk_api api;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family, api_version;
    bool adopted;
    nib_vulkan_device theirs; // for its allocators and its lock; zeros if the device is our own
    nib_mutex *queue_lock;

    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    bool has_budget, controls_robustness;
    _Atomic uint64_t heap_usage[VK_MAX_MEMORY_HEAPS]; // by our own allocations
    char driver[2 * VK_MAX_DRIVER_INFO_SIZE];
    uint32_t timestamp_bits;
    nib_vk_choices choices;

    VkDescriptorSetLayout set_layout; // one layout serves every shader
    VkPipelineLayout pipeline_layout;
    VkPipelineCache pipeline_cache;
    nib_buffer *placeholder;  // stands in for the inputs that a dispatch does not read
    nib_buffer *mark_scratch; // only where the driver defers timestamps: see nib_vk_cmd_mark
} nib_vk;

static inline nib_vk *nib_vk_of(nib_gpu *gpu) {
    return (nib_vk *)gpu;
}

// features.c
typedef enum nib_vk_capability {
    NIB_VK_SIZE_CONTROL,
    NIB_VK_FULL_SUBGROUPS,
    NIB_VK_INTEGER_DOT,
    NIB_VK_STORAGE_16,
    NIB_VK_FLOAT_16,
    NIB_VK_MEMORY_MODEL,
    NIB_VK_DEVICE_SCOPE,
    NIB_VK_STATISTICS,
    NIB_VK_MATRIX,
    NIB_VK_ROBUSTNESS_CONTROL,
    NIB_VK_CAPABILITY_COUNT,
} nib_vk_capability;

bool nib_vk_offers(const nib_vk *vk, const char *extension);
bool nib_vk_is_enabled(const nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_vk_capability which);
nib_status nib_vk_wish(const nib_vk *vk, VkDeviceCreateInfo *info, nib_vulkan_wishes **wishes, nib_error *err);

// describe.c
nib_status nib_vk_describe(nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_error *err);

// memory.c
nib_vk_heaps nib_vk_read_heaps(const nib_vk *vk);
uint64_t nib_vk_memory_left(const nib_gpu *gpu);
nib_status nib_vk_buffer_create(nib_gpu *gpu, uint64_t size, nib_memory use, nib_buffer **buffer, nib_error *err);
void nib_vk_buffer_destroy(nib_buffer *buffer);

// pipeline.c
nib_status nib_vk_create_layouts(nib_vk *vk, nib_error *err);
void nib_vk_destroy_layouts(nib_vk *vk);
bool nib_vk_choose_variant(const nib_gpu *gpu, const nib_span *spans, nib_pipeline_key *key);
nib_status nib_vk_compile(nib_gpu *gpu, nib_pipeline **pipelines, size_t count, nib_error *err);
nib_status nib_vk_save_pipelines(nib_gpu *gpu, void *bytes, size_t *size, nib_error *err);
nib_status nib_vk_load_pipelines(nib_gpu *gpu, const void *bytes, size_t size, nib_error *err);
void nib_vk_statistics(const nib_gpu *gpu, const nib_pipeline *pipeline, char *text, size_t size);
void nib_vk_pipeline_destroy(nib_gpu *gpu, nib_pipeline *pipeline);

static inline VkPipeline nib_vk_pipeline_of(const nib_pipeline *pipeline) {
    return (VkPipeline)pipeline->handle; // NOLINT(performance-no-int-to-ptr)
}

// cmd.c
nib_status nib_vk_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err);
void nib_vk_cmd_destroy(nib_cmd *base);
nib_status nib_vk_cmd_reset(nib_cmd *base, nib_error *err);
nib_status nib_vk_cmd_barrier(nib_cmd *base, nib_error *err);
nib_status nib_vk_cmd_show_host(nib_cmd *base, nib_error *err);
nib_status nib_vk_cmd_copy(nib_cmd *base, nib_span from, nib_span to, nib_error *err);
nib_status nib_vk_cmd_mark(nib_cmd *base, nib_error *err);
nib_status nib_vk_cmd_read_marks(nib_cmd *base, double *seconds, uint32_t count, nib_error *err);
nib_status nib_vk_cmd_submit(nib_cmd *base, nib_error *err);
nib_status nib_vk_cmd_poll(nib_cmd *base, bool block, bool *finished, nib_error *err);
nib_status nib_vk_cmd_record(nib_cmd *base, const nib_dispatch *dispatches, size_t count, nib_error *err);

#endif
