#include "gpu/vulkan/heaps.h"

// 0 for a type that will not do.
static uint64_t merit(const VkPhysicalDeviceMemoryProperties *memory, uint32_t type, nib_memory use) {
    VkMemoryPropertyFlags flags = memory->memoryTypes[type].propertyFlags;
    uint64_t local = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
    uint64_t cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
    if (flags & ~(VkMemoryPropertyFlags)(NIB_VK_MAPPABLE | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                                         VK_MEMORY_PROPERTY_HOST_CACHED_BIT))
        return 0;
    // A GPU reads the host's memory most quickly where it need not look in the host's caches.
    if (use == NIB_MEMORY_HOST)
        return 1 + 2 * (1 - local) + !cached;
    if (use != NIB_MEMORY_DEVICE)
        return (flags & NIB_VK_MAPPABLE) == NIB_VK_MAPPABLE ? 1 + 2 * cached + !local : 0;
    // The largest heap first: many GPUs also have a small window that the host can see.
    uint64_t megabytes = memory->memoryHeaps[memory->memoryTypes[type].heapIndex].size >> 20;
    return local ? 1 + 2 * megabytes + !(flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) : 0;
}

uint32_t nib_vk_pick_memory(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed, nib_memory use) {
    uint32_t picked = UINT32_MAX;
    uint64_t best = 0;
    for (uint32_t type = 0; type < memory->memoryTypeCount; type++) {
        if (allowed >> type & 1 && merit(memory, type, use) > best) {
            best = merit(memory, type, use);
            picked = type;
        }
    }
    return picked;
}

// Vulkan promises a type for each use, but a driver may give them all flags that nibble avoids.
static VkMemoryType type_for(const nib_vk_heaps *heaps, nib_memory use) {
    uint32_t type = nib_vk_pick_memory(heaps->memory, UINT32_MAX, use);
    return heaps->memory->memoryTypes[type < VK_MAX_MEMORY_TYPES ? type : 0];
}

static uint32_t heap_for(const nib_vk_heaps *heaps, nib_memory use) {
    return type_for(heaps, use).heapIndex;
}

// A small device-local window on the same memory is no other heap.
static uint64_t left_on_host(const nib_vk_heaps *heaps) {
    VkMemoryType type = type_for(heaps, NIB_MEMORY_HOST);
    bool is_local = type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    return is_local || type.heapIndex == heap_for(heaps, NIB_MEMORY_DEVICE) ? 0 : heaps->left[type.heapIndex];
}

nib_vk_room nib_vk_room_in(const nib_vk_heaps *heaps) {
    uint64_t local = heaps->left[heap_for(heaps, NIB_MEMORY_DEVICE)];
    // An integrated GPU's driver may call only a share of the one memory device-local. The rest is as quick.
    if (heaps->type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU)
        return (nib_vk_room){.device_bytes = local + left_on_host(heaps)};
    // A software driver has one heap. Under a limit on memory, the rest of it stands in for the host's.
    if (heaps->type == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return (nib_vk_room){.device_bytes = local, .host_bytes = local};
    return (nib_vk_room){.device_bytes = local, .host_bytes = left_on_host(heaps)};
}

nib_memory nib_vk_memory_for(const nib_vk_heaps *heaps, nib_memory use, uint64_t size) {
    bool overflows = use == NIB_MEMORY_DEVICE && heaps->type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU &&
                     size > heaps->left[heap_for(heaps, use)] && size <= left_on_host(heaps);
    return overflows ? NIB_MEMORY_HOST : use;
}
