// Buffers, each with an allocation of its own: there are few, and they are large.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

typedef struct vk_buffer {
    nib_buffer base;
    nib_vulkan_buffer made;
    VkDeviceMemory memory; // null if the caller's allocator made it
} vk_buffer;

static const VkMemoryPropertyFlags MAPPABLE =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// 0 for a type that will not do.
static uint64_t merit(const VkPhysicalDeviceMemoryProperties *memory, uint32_t type, nib_memory use) {
    VkMemoryPropertyFlags flags = memory->memoryTypes[type].propertyFlags;
    uint64_t local = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
    uint64_t cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
    if (flags & ~(MAPPABLE | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT))
        return 0;
    if (use != NIB_MEMORY_DEVICE)
        return (flags & MAPPABLE) == MAPPABLE ? 1 + 2 * cached + !local : 0;
    // The largest heap first: many GPUs also have a small window that the host can see.
    uint64_t megabytes = memory->memoryHeaps[memory->memoryTypes[type].heapIndex].size >> 20;
    return local ? 1 + 2 * megabytes + !(flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) : 0;
}

// UINT32_MAX if no type will do.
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

static nib_status ask_caller(const nib_vk *vk, const VkBufferCreateInfo *info, vk_buffer *buffer, nib_error *err) {
    bool is_local = buffer->base.memory == NIB_MEMORY_DEVICE;
    nib_vulkan_buffer made = {0};
    NIB_VK_TRY(vk->theirs.create_buffer(vk->theirs.user, info,
                                        is_local ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT : MAPPABLE,
                                        is_local ? 0 : VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &made),
               "allocate a buffer");
    buffer->made = made;
    if (!made.buffer || (!is_local && !made.mapped))
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "create_buffer gave no buffer, or did not map one that the host has to see");
    buffer->base.span.buffer = (uint64_t)made.buffer;
    buffer->base.host = is_local ? NULL : made.mapped;
    return NIB_OK;
}

static nib_status allocate(nib_vk *vk, vk_buffer *buffer, nib_error *err) {
    VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = buffer->base.span.size,
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (vk->theirs.create_buffer)
        return ask_caller(vk, &info, buffer, err);
    VkBuffer handle;
    NIB_VK_TRY(vk->api.CreateBuffer(vk->device, &info, vk->theirs.host_allocator, &handle), "create a buffer");
    buffer->made.buffer = handle;
    buffer->base.span.buffer = (uint64_t)handle;

    VkMemoryRequirements needs;
    vk->api.GetBufferMemoryRequirements(vk->device, handle, &needs);
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size,
                                       nib_vk_pick_memory(&vk->memory, needs.memoryTypeBits, buffer->base.memory)};
    if (allocation.memoryTypeIndex == UINT32_MAX)
        return nib_fail(err, NIB_DRIVER_ERROR, "the driver offers no suitable memory for a buffer");
    if (needs.size > vk->memory.memoryHeaps[vk->memory.memoryTypes[allocation.memoryTypeIndex].heapIndex].size)
        return nib_vk_status(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocate a buffer", err);
    VkDeviceMemory memory;
    NIB_VK_TRY(vk->api.AllocateMemory(vk->device, &allocation, vk->theirs.host_allocator, &memory),
               "allocate a buffer");
    buffer->memory = memory;
    NIB_VK_TRY(vk->api.BindBufferMemory(vk->device, handle, memory, 0), "bind a buffer");
    if (buffer->base.memory != NIB_MEMORY_DEVICE)
        NIB_VK_TRY(vk->api.MapMemory(vk->device, memory, 0, VK_WHOLE_SIZE, 0, &buffer->base.host), "map a buffer");
    return NIB_OK;
}

nib_status nib_vk_buffer_create(nib_gpu *gpu, uint64_t size, nib_memory use, nib_buffer **buffer, nib_error *err) {
    vk_buffer *created = NIB_NEW(vk_buffer, 1);
    if (!created)
        return nib_out_of_memory(err);
    created->base = (nib_buffer){gpu, {.size = size}, use};
    nib_status status = allocate(nib_vk_of(gpu), created, err);
    if (status)
        nib_vk_buffer_destroy(&created->base);
    else
        *buffer = &created->base;
    return status;
}

void nib_vk_buffer_destroy(nib_buffer *buffer) {
    nib_vk *vk = nib_vk_of(buffer->gpu);
    const vk_buffer *own = (vk_buffer *)buffer;
    if (vk->theirs.destroy_buffer && own->made.buffer) {
        vk->theirs.destroy_buffer(vk->theirs.user, &own->made);
    } else {
        vk->api.DestroyBuffer(vk->device, own->made.buffer, vk->theirs.host_allocator);
        vk->api.FreeMemory(vk->device, own->memory, vk->theirs.host_allocator);
    }
    free(buffer);
}
