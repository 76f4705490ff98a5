// The Vulkan functions that nibble calls, kept per device: no global symbol can collide with the host program's.
#ifndef NIB_GPU_VULKAN_API_H
#define NIB_GPU_VULKAN_API_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "nibble/base.h"

#define NIB_VK_INSTANCE_FUNCTIONS(X) \
    X(CreateDevice) \
    X(DestroyInstance) \
    X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices) \
    X(GetDeviceProcAddr) \
    X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties) \
    X(GetPhysicalDeviceMemoryProperties2) \
    X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceProperties2) \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define NIB_VK_DEVICE_FUNCTIONS(X) \
    X(DestroyDevice) \
    X(AllocateCommandBuffers) \
    X(AllocateDescriptorSets) \
    X(AllocateMemory) \
    X(BeginCommandBuffer) \
    X(BindBufferMemory) \
    X(CmdBindDescriptorSets) \
    X(CmdBindPipeline) \
    X(CmdCopyBuffer) \
    X(CmdDispatch) \
    X(CmdPipelineBarrier) \
    X(CmdPushConstants) \
    X(CmdResetQueryPool) \
    X(CmdWriteTimestamp) \
    X(CreateBuffer) \
    X(CreateCommandPool) \
    X(CreateComputePipelines) \
    X(CreateDescriptorPool) \
    X(CreateDescriptorSetLayout) \
    X(CreateFence) \
    X(CreatePipelineCache) \
    X(CreatePipelineLayout) \
    X(CreateQueryPool) \
    X(CreateShaderModule) \
    X(DestroyBuffer) \
    X(DestroyCommandPool) \
    X(DestroyDescriptorPool) \
    X(DestroyDescriptorSetLayout) \
    X(DestroyFence) \
    X(DestroyPipeline) \
    X(DestroyPipelineCache) \
    X(DestroyPipelineLayout) \
    X(DestroyQueryPool) \
    X(DestroyShaderModule) \
    X(EndCommandBuffer) \
    X(FreeMemory) \
    X(GetBufferMemoryRequirements) \
    X(GetDeviceQueue) \
    X(GetPipelineCacheData) \
    X(GetQueryPoolResults) \
    X(MapMemory) \
    X(MergePipelineCaches) \
    X(QueueSubmit) \
    X(ResetCommandPool) \
    X(ResetDescriptorPool) \
    X(ResetFences) \
    X(UpdateDescriptorSets) \
    X(WaitForFences)

typedef struct nib_vk_api {
    void *library; // NULL if the caller gave its own entry point
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define NIB_VK_MEMBER(name) PFN_vk##name name;
    NIB_VK_INSTANCE_FUNCTIONS(NIB_VK_MEMBER)
    NIB_VK_DEVICE_FUNCTIONS(NIB_VK_MEMBER)
#undef NIB_VK_MEMBER
} nib_vk_api;

// Where to look for a loader, in order. The list ends with NULL.
typedef enum nib_vk_system { NIB_VK_UNIX, NIB_VK_WINDOWS, NIB_VK_APPLE } nib_vk_system;
const char *const *nib_vk_loader_names(nib_vk_system system);

nib_status nib_vk_open_loader(nib_vk_api *api, nib_error *err);
nib_status nib_vk_load_instance(nib_vk_api *api, VkInstance instance, nib_error *err);
nib_status nib_vk_load_device(nib_vk_api *api, VkDevice device, nib_error *err);

// NIB_OK for a success code. `doing` completes "could not ...".
nib_status nib_vk_status(VkResult result, const char *doing, nib_error *err);
#define NIB_VK_TRY(call, doing) NIB_TRY(nib_vk_status(call, doing, err))

#endif
