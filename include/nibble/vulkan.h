// Running nibble on your own Vulkan device, in your own command buffers. Include your Vulkan header first.
#ifndef NIBBLE_VULKAN_H
#define NIBBLE_VULKAN_H

#include "kernels.h"

#ifndef VK_VERSION_1_1
#error "include <vulkan/vulkan.h>, 1.1 or later, before <nibble/vulkan.h>"
#endif

// What your allocator makes. Later releases may add members at the end.
typedef struct nib_vulkan_buffer {
    VkBuffer buffer; // bound to its memory
    void *mapped;    // its first byte, if the memory has to be visible to the host
    void *tag;       // yours
} nib_vulkan_buffer;

typedef struct nib_vulkan_device {
    size_t struct_size;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; // NULL: the system's loader
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    // What the device was created with: nibble uses only the extensions and features that this enables. NULL: none.
    const VkDeviceCreateInfo *create_info;
    // Used only by calls that say that they submit; without lock_queue, no other thread of yours may use it
    // meanwhile. May be null if you call nothing but kernels.
    VkQueue queue;
    uint32_t queue_family; // has compute
    uint32_t api_version;  // of the instance; 0 means 1.1

    // The rest may be NULL, and has to outlast the nib_gpu. The functions come in pairs, and get `user`.
    const VkAllocationCallbacks *host_allocator;
    VkResult (*create_buffer)(void *user, const VkBufferCreateInfo *info, VkMemoryPropertyFlags needed,
                              VkMemoryPropertyFlags preferred, nib_vulkan_buffer *buffer);
    void (*destroy_buffer)(void *user, const nib_vulkan_buffer *buffer);
    void (*lock_queue)(void *user); // around each submit
    void (*unlock_queue)(void *user);
    void *user;
} nib_vulkan_device;

// What nibble would use of a physical device. Later releases may add members at the end.
typedef struct nib_vulkan_wishes {
    const char *const *features; // as Vulkan spells them
    const char *const *extensions;
    uint32_t feature_count, extension_count;
} nib_vulkan_wishes;

// Lists those, before your device exists: `device` needs only its instance, physical_device and api_version. Unless
// `create_info` is NULL it also gets them: flags are set in the feature structs of its chain, which must be writable,
// other structs are put in front, and its extensions become a longer list. Once the device has been created and
// adopted, free *wishes, which holds those structs and that list, with nib_free; `create_info` then points into freed
// memory, so pass a copy if you will need yours again.
NIB_API nib_status nib_vulkan_get_wishes(const nib_vulkan_device *device, VkDeviceCreateInfo *create_info,
                                         nib_vulkan_wishes **wishes, nib_error *err);

// The handles stay yours and must outlive the nib_gpu. `options` may be NULL; its backend and device are not used.
NIB_API nib_status nib_vulkan_adopt(const nib_vulkan_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                                    nib_error *err);

// From now until the next reset, `cmd` records into `commands`, which is recording and outside a render pass. Kernels
// change its compute pipeline, descriptor sets and push constants.
NIB_API nib_status nib_vulkan_record_into(nib_cmd *cmd, VkCommandBuffer commands, nib_error *err);

// A tensor [depth][height][width] as a 3-D image: texel (x, y, z) holds values 4x to 4x+3 of a line.
typedef struct nib_vulkan_image {
    size_t struct_size;
    VkImageView view; // with the usage SAMPLED to be read, or STORAGE to be written
    VkFormat format;  // R16G16B16A16_SFLOAT or R32G32B32A32_SFLOAT
    VkExtent3D extent;
    VkImageLayout layout; // for reading; 0 means GENERAL, in which writing always is
} nib_vulkan_image;

// nib_cmd_prepare_weight and nib_cmd_linear, with images in place of any of these arrays; NULL for none. An image's
// values pass through the array's span, as the array's type, so the span is still needed, and is written. `scales` is
// for the layout EXECUTORCH, with (scale, zero) in a texel's first two values.
NIB_API nib_status nib_vulkan_prepare_weight(nib_cmd *cmd, const nib_prepare_params *params,
                                             const nib_vulkan_image *scales, nib_error *err);
NIB_API nib_status nib_vulkan_linear(nib_cmd *cmd, const nib_linear_params *params, const nib_vulkan_image *x,
                                     const nib_vulkan_image *y, nib_error *err);

// Kernels need VK_BUFFER_USAGE_STORAGE_BUFFER_BIT; copies, reads and writes need the transfer bits.
static inline nib_span nib_vulkan_span(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
    nib_span span = {(uint64_t)buffer, offset, size};
    return span;
}

#endif
