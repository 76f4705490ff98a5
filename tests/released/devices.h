// Devices for old_program.c to hand to nibble. No struct of nibble's appears here, because the two sides of this
// header are compiled against different releases.
#ifndef NIB_TESTS_RELEASED_DEVICES_H
#define NIB_TESTS_RELEASED_DEVICES_H

#include <vulkan/vulkan.h>

#include "nibble/webgpu.h"

// A device of Vulkan 1.3, with no optional features and a queue of family 0.
typedef struct own_vulkan {
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    VkQueue queue;
} own_vulkan;

own_vulkan own_vulkan_open(void);
void own_vulkan_close(void);

// A 3-D storage image of RGBA f32 texels, in the general layout. There is one at a time, and it goes with the device.
VkImageView own_vulkan_image(VkExtent3D extent);

// The device inside a GPU that nibble opened on WebGPU, or NULL in a build without that back end.
struct WGPUDeviceImpl *webgpu_device_of(nib_gpu *gpu);

#endif
