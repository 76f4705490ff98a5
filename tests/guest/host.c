#include "guest/host.h"

#include "base/error.h"

void host_open(host *h, bool grants_wishes) {
    static const float priority = 1;
    *h = (host){{sizeof h->device, vkGetInstanceProcAddr, .api_version = VK_API_VERSION_1_3}};
    nib_vulkan_device *d = &h->device;
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = d->api_version};
    ASSERT_VK(vkCreateInstance(
        &(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application}, NULL,
        &d->instance));
    VkPhysicalDevice all[8];
    uint32_t count = 8;
    assert_true(vkEnumeratePhysicalDevices(d->instance, &count, all) >= 0 && count > 0);
    while (count--) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(all[count], &properties);
        if (!d->physical_device || properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU)
            d->physical_device = all[count];
    }
    h->queue_info = (VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, 0, 1, &priority};
    h->maintenance =
        (VkPhysicalDeviceMaintenance4Features){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, NULL, true};
    h->own_features = (VkPhysicalDeviceVulkan12Features){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                         &h->maintenance, .timelineSemaphore = true};
    h->info = (VkDeviceCreateInfo){VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &h->own_features, 0, 1, &h->queue_info};
    ASSERT_OK(nib_vulkan_get_wishes(d, grants_wishes ? &h->info : NULL, &h->wishes, &err));
    ASSERT_VK(vkCreateDevice(d->physical_device, &h->info, NULL, &d->device));
    vkGetDeviceQueue(d->device, 0, 0, &d->queue);
    d->create_info = &h->info;

    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    ASSERT_VK(vkCreateCommandPool(d->device, &pool, NULL, &h->pool));
    VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, h->pool,
                                            VK_COMMAND_BUFFER_LEVEL_PRIMARY, 2};
    ASSERT_VK(vkAllocateCommandBuffers(d->device, &commands, h->commands));
    VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO, NULL, VK_FENCE_CREATE_SIGNALED_BIT};
    for (size_t i = 0; i < 2; i++)
        ASSERT_VK(vkCreateFence(d->device, &fence, NULL, &h->fences[i]));
}

void host_close(host *h) {
    VkDevice device = h->device.device;
    ASSERT_VK(vkDeviceWaitIdle(device));
    for (size_t i = 0; i < 2; i++)
        vkDestroyFence(device, h->fences[i], NULL);
    vkDestroyCommandPool(device, h->pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(h->device.instance, NULL);
    nib_free(h->wishes);
}

VkCommandBuffer host_begin(host *h, uint32_t frame) {
    ASSERT_VK(vkWaitForFences(h->device.device, 1, &h->fences[frame], true, UINT64_MAX));
    ASSERT_VK(vkResetCommandBuffer(h->commands[frame], 0));
    ASSERT_VK(vkBeginCommandBuffer(h->commands[frame],
                                   &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    return h->commands[frame];
}

void host_submit(host *h, uint32_t frame) {
    ASSERT_VK(vkEndCommandBuffer(h->commands[frame]));
    ASSERT_VK(vkResetFences(h->device.device, 1, &h->fences[frame]));
    VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                           .pCommandBuffers = &h->commands[frame]};
    ASSERT_VK(vkQueueSubmit(h->device.queue, 1, &submit, h->fences[frame]));
}

VkResult host_allocate(const host *h, VkMemoryRequirements needs, VkMemoryPropertyFlags flags, VkDeviceMemory *memory) {
    VkPhysicalDeviceMemoryProperties kinds;
    vkGetPhysicalDeviceMemoryProperties(h->device.physical_device, &kinds);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (kinds.memoryTypes[type].propertyFlags & flags) != flags)
        type++;
    return vkAllocateMemory(h->device.device,
                            &(VkMemoryAllocateInfo){VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size, type},
                            NULL, memory);
}

nib_status start_reply(nib_context *context, nib_sequence **sequence, nib_error *err) {
    NIB_TRY(nib_sequence_create(context, sequence, err));
    for (nib_token token = 0; token < PROMPT_TOKENS; token++)
        NIB_TRY(nib_sequence_append(*sequence, &token, 1, err));
    nib_generate_params params = {sizeof params, .temperature = 1, .seed = 1, .max_tokens = NEW_TOKENS};
    return nib_sequence_generate(*sequence, &params, err);
}

nib_status reply(const nib_model *model, nib_token *tokens, nib_error *err) {
    nib_context *context;
    nib_sequence *sequence;
    NIB_TRY(nib_context_create(model, &(nib_context_options){sizeof(nib_context_options), 32}, &context, err));
    nib_status status = start_reply(context, &sequence, err);
    for (size_t i = 0; i < NEW_TOKENS && !status; i++)
        status = nib_sequence_next(sequence, &(nib_outcome){0}, &tokens[i], err);
    nib_context_destroy(context);
    return status;
}
