// Buffers, each with an allocation of its own: there are few, and they are large.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

typedef struct vk_buffer {
    nib_buffer base;
    nib_vulkan_buffer made;
    VkDeviceMemory memory; // null if the caller's allocator made it
    uint32_t heap;
} vk_buffer;

// Without the extension, or on a software driver, whose memory is the system's and can be paged, the budget is the
// heaps' sizes.
nib_vk_heaps nib_vk_read_heaps(const nib_vk *vk) {
    nib_vk_heaps heaps = {.memory = &vk->memory, .type = vk->properties.deviceType};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    if (vk->has_budget)
        vk->api.GetPhysicalDeviceMemoryProperties2(
            vk->physical,
            &(VkPhysicalDeviceMemoryProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget});
    for (uint32_t i = 0; i < vk->memory.memoryHeapCount; i++) {
        uint64_t most = vk->has_budget ? budget.heapBudget[i] : vk->memory.memoryHeaps[i].size;
        uint64_t used = vk->has_budget ? budget.heapUsage[i] : vk->heap_usage[i];
        heaps.left[i] = most - NIB_MIN(used, most);
    }
    return heaps;
}

uint64_t nib_vk_memory_left(const nib_gpu *gpu) {
    nib_vk_heaps heaps = nib_vk_read_heaps((const nib_vk *)gpu);
    return nib_vk_room_in(&heaps).device_bytes;
}

// Asking for the budget may be a call to the kernel, so only a GPU that has the choice does so.
static nib_memory memory_for(const nib_vk *vk, nib_memory use, uint64_t size) {
    if (vk->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU)
        return use;
    nib_vk_heaps heaps = nib_vk_read_heaps(vk);
    return nib_vk_memory_for(&heaps, use, size);
}

static bool is_mapped(nib_memory use) {
    return use == NIB_MEMORY_UPLOAD || use == NIB_MEMORY_READBACK;
}

static nib_status ask_caller(const nib_vk *vk, const VkBufferCreateInfo *info, vk_buffer *buffer, nib_error *err) {
    bool maps = is_mapped(buffer->base.memory);
    VkMemoryPropertyFlags needed = NIB_VK_MAPPABLE;
    if (memory_for(vk, buffer->base.memory, info->size) == NIB_MEMORY_DEVICE)
        needed = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    nib_vulkan_buffer made = {0};
    NIB_VK_TRY(vk->theirs.create_buffer(vk->theirs.user, info, needed,
                                        needed == NIB_VK_MAPPABLE ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0, &made),
               "allocate a buffer");
    buffer->made = made;
    if (!made.buffer || (maps && !made.mapped))
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "create_buffer gave no buffer, or did not map one that the host has to see");
    buffer->base.span.buffer = (uint64_t)made.buffer;
    buffer->base.host = maps ? made.mapped : NULL;
    return NIB_OK;
}

static nib_status allocate_in(nib_vk *vk, vk_buffer *buffer, const VkMemoryRequirements *needs, nib_memory use,
                              nib_error *err) {
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs->size,
                                       nib_vk_pick_memory(&vk->memory, needs->memoryTypeBits, use)};
    if (allocation.memoryTypeIndex == UINT32_MAX)
        return nib_fail(err, NIB_DRIVER_ERROR, "the driver offers no suitable memory for a buffer");
    buffer->heap = vk->memory.memoryTypes[allocation.memoryTypeIndex].heapIndex;
    const char *doing = use == NIB_MEMORY_HOST ? "allocate a buffer in host memory" : "allocate a buffer";
    if (needs->size > vk->memory.memoryHeaps[buffer->heap].size)
        return nib_vk_status(VK_ERROR_OUT_OF_DEVICE_MEMORY, doing, err);
    VkDeviceMemory memory;
    NIB_VK_TRY(vk->api.AllocateMemory(vk->device, &allocation, vk->theirs.host_allocator, &memory), doing);
    buffer->memory = memory;
    vk->heap_usage[buffer->heap] += buffer->base.span.size;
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
    NIB_TRY(allocate_in(vk, buffer, &needs, memory_for(vk, buffer->base.memory, needs.size), err));
    NIB_VK_TRY(vk->api.BindBufferMemory(vk->device, handle, buffer->memory, 0), "bind a buffer");
    if (is_mapped(buffer->base.memory))
        NIB_VK_TRY(vk->api.MapMemory(vk->device, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->base.host),
                   "map a buffer");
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
        vk->heap_usage[own->heap] -= own->memory ? buffer->span.size : 0;
    }
    free(buffer);
}
