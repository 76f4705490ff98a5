// A Vulkan layer that makes a driver fail.
//
//   NIBBLE_LOSE_DEVICE  a path. Once it exists, submits report a lost device.
//   NIBBLE_FLUSH_F16    a number. Shaders that convert f16 flush its subnormals, but for so many that come first.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vk_layer.h>

#include "gpu/flush_subnormals.h"
#include "nibble/base.h"

// The tests' programs have one instance and one device at a time.
static PFN_vkGetInstanceProcAddr next_instance_proc;
static PFN_vkGetDeviceProcAddr next_device_proc;
static VkInstance the_instance;
static PFN_vkQueueSubmit next_submit;
static PFN_vkCreateShaderModule next_create_module;

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence) {
    const char *path = getenv("NIBBLE_LOSE_DEVICE");
    return path && access(path, F_OK) == 0 ? VK_ERROR_DEVICE_LOST : next_submit(queue, count, submits, fence);
}

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    static atomic_long seen;
    const char *spared = getenv("NIBBLE_FLUSH_F16");
    if (!spared)
        return next_create_module(device, info, allocator, module);
    size_t count = info->codeSize / sizeof(uint32_t);
    uint32_t *words = flush_subnormals(info->pCode, &count);
    VkShaderModuleCreateInfo flushing = *info;
    flushing.pCode = words;
    flushing.codeSize = count * sizeof(uint32_t);
    bool flushes = flushing.codeSize > info->codeSize && seen++ >= strtol(spared, NULL, 10);
    VkResult result = next_create_module(device, flushes ? &flushing : info, allocator, module);
    free(words);
    return result;
}

// The loader's structs for instances and devices start alike.
static void *find_link(const void *chain, VkStructureType type) {
    const VkLayerInstanceCreateInfo *info = chain;
    while (info->sType != type || info->function != VK_LAYER_LINK_INFO)
        info = info->pNext;
    return (void *)info;
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                                VkInstance *instance) {
    VkLayerInstanceCreateInfo *link = find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    next_instance_proc = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)next_instance_proc(NULL, "vkCreateInstance"))(info, allocator, instance);
    the_instance = *instance;
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device) {
    VkLayerDeviceCreateInfo *link = find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    next_device_proc = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result =
        ((PFN_vkCreateDevice)next_instance_proc(the_instance, "vkCreateDevice"))(physical, info, allocator, device);
    if (result != VK_SUCCESS)
        return result;
    next_submit = (PFN_vkQueueSubmit)next_device_proc(*device, "vkQueueSubmit");
    next_create_module = (PFN_vkCreateShaderModule)next_device_proc(*device, "vkCreateShaderModule");
    return result;
}

static PFN_vkVoidFunction device_proc(VkDevice device, const char *name) {
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)device_proc;
    if (strcmp(name, "vkCreateShaderModule") == 0)
        return (PFN_vkVoidFunction)create_module;
    return strcmp(name, "vkQueueSubmit") == 0 ? (PFN_vkVoidFunction)submit : next_device_proc(device, name);
}

static PFN_vkVoidFunction instance_proc(VkInstance instance, const char *name) {
    if (strcmp(name, "vkCreateInstance") == 0)
        return (PFN_vkVoidFunction)create_instance;
    if (strcmp(name, "vkGetInstanceProcAddr") == 0)
        return (PFN_vkVoidFunction)instance_proc;
    return strcmp(name, "vkCreateDevice") == 0 ? (PFN_vkVoidFunction)create_device : next_instance_proc(instance, name);
}

NIB_API VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface) {
    interface->loaderLayerInterfaceVersion = 2;
    interface->pfnGetInstanceProcAddr = instance_proc;
    interface->pfnGetDeviceProcAddr = device_proc;
    return VK_SUCCESS;
}
