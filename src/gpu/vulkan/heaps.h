// Which of a device's memory to use for what, and how much there is. This calls nothing, so tests can describe any
// device.
#ifndef NIB_GPU_VULKAN_HEAPS_H
#define NIB_GPU_VULKAN_HEAPS_H

#include "gpu/backend.h"
#include "gpu/vulkan/api.h"

enum { NIB_VK_MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };

typedef struct nib_vk_heaps {
    const VkPhysicalDeviceMemoryProperties *memory;
    VkPhysicalDeviceType type;
    uint64_t left[VK_MAX_MEMORY_HEAPS]; // of each one's budget
} nib_vk_heaps;

typedef struct nib_vk_room {
    uint64_t device_bytes, host_bytes; // for NIB_MEMORY_DEVICE and NIB_MEMORY_HOST
} nib_vk_room;

// The best of the types whose bits are `allowed`, or UINT32_MAX if none will do.
uint32_t nib_vk_pick_memory(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed, nib_memory use);

// For a device that has a type for NIB_MEMORY_DEVICE.
nib_vk_room nib_vk_room_in(const nib_vk_heaps *heaps);

// Where a new buffer really goes. That is `use`, unless a unified memory's device-local share is full.
nib_memory nib_vk_memory_for(const nib_vk_heaps *heaps, nib_memory use, uint64_t size);

#endif
