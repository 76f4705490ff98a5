// Running nibble on your own Vulkan device, in your own command buffers. Include your Vulkan header first.
#ifndef NIBBLE_VULKAN_H
#define NIBBLE_VULKAN_H

#include "gpu.h"

#ifndef VK_VERSION_1_1
#error "include <vulkan/vulkan.h>, 1.1 or later, before <nibble/vulkan.h>"
#endif

typedef struct nib_vulkan_device {
    size_t struct_size;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; // NULL: the system's loader
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    // What the device was created with: nibble uses only the extensions and features that this enables. NULL: none.
    const VkDeviceCreateInfo *create_info;
    // Used only by calls that say that they submit; no other thread of yours may use it meanwhile. May be null if you
    // call nothing but kernels.
    VkQueue queue;
    uint32_t queue_family; // has compute
    uint32_t api_version;  // of the instance; 0 means 1.1
} nib_vulkan_device;

// The handles stay yours and must outlive the nib_gpu. `options` may be NULL; its backend and device are not used.
NIB_API nib_status nib_vulkan_adopt(const nib_vulkan_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                                    nib_error *err);

// From now until the next reset, `cmd` records into `commands`, which is recording and outside a render pass. Kernels
// change its compute pipeline, descriptor sets and push constants.
NIB_API nib_status nib_vulkan_record_into(nib_cmd *cmd, VkCommandBuffer commands, nib_error *err);

// Kernels need VK_BUFFER_USAGE_STORAGE_BUFFER_BIT; copies, reads and writes need the transfer bits.
static inline nib_span nib_vulkan_span(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
    nib_span span = {(uint64_t)buffer, offset, size};
    return span;
}

#endif
