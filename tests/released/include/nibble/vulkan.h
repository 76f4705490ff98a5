// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_VULKAN_H
#define NIBBLE_VULKAN_H

#include "kernels.h"

#ifndef VK_VERSION_1_1
#error "include <vulkan/vulkan.h>, 1.1 or later, before <nibble/vulkan.h>"
#endif

typedef struct nib_vulkan_buffer {
    VkBuffer buffer;
    void *mapped;
    void *tag;
} nib_vulkan_buffer;

typedef struct nib_vulkan_device {
    size_t struct_size;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    const VkDeviceCreateInfo *create_info;
    VkQueue queue;
    uint32_t queue_family;
    uint32_t api_version;

    const VkAllocationCallbacks *host_allocator;
    VkResult (*create_buffer)(void *user, const VkBufferCreateInfo *info, VkMemoryPropertyFlags needed,
                              VkMemoryPropertyFlags preferred, nib_vulkan_buffer *buffer);
    void (*destroy_buffer)(void *user, const nib_vulkan_buffer *buffer);
    void (*lock_queue)(void *user);
    void (*unlock_queue)(void *user);
    void *user;
} nib_vulkan_device;

typedef struct nib_vulkan_wishes {
    const char *const *features;
    const char *const *extensions;
    uint32_t feature_count, extension_count;
} nib_vulkan_wishes;
NIB_API nib_status nib_vulkan_get_wishes(const nib_vulkan_device *device, VkDeviceCreateInfo *create_info,
                                         nib_vulkan_wishes **wishes, nib_error *err);
NIB_API nib_status nib_vulkan_adopt(const nib_vulkan_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                                    nib_error *err);
NIB_API nib_status nib_vulkan_record_into(nib_cmd *cmd, VkCommandBuffer commands, nib_error *err);

typedef struct nib_vulkan_image {
    size_t struct_size;
    VkImageView view;
    VkFormat format;
    VkExtent3D extent;
    VkImageLayout layout;
} nib_vulkan_image;
NIB_API nib_status nib_vulkan_prepare_weight(nib_cmd *cmd, const nib_prepare_params *params,
                                             const nib_vulkan_image *scales, nib_error *err);
NIB_API nib_status nib_vulkan_linear(nib_cmd *cmd, const nib_linear_params *params, const nib_vulkan_image *x,
                                     const nib_vulkan_image *y, nib_error *err);

static inline nib_span nib_vulkan_span(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
    nib_span span = {(uint64_t)buffer, offset, size};
    return span;
}

#endif
