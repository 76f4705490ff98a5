// Stands in for the Vulkan code that your program already has: a device, one command buffer, and one mapped buffer.
#ifndef EXAMPLES_VULKAN_SETUP_H
#define EXAMPLES_VULKAN_SETUP_H

#include <stdio.h>
#include <stdlib.h>

#include <vulkan/vulkan.h>

typedef struct app {
    uint32_t api_version;
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    VkDeviceCreateInfo create_info;
    VkDeviceQueueCreateInfo queue_info;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands; // recording, from app_begin to app_submit
    VkBuffer buffer;
    VkDeviceMemory memory;
    void *mapped;
} app;

static inline void app_check(VkResult result) {
    if (result < 0) {
        fprintf(stderr, "Vulkan failed with VkResult %d\n", result);
        exit(1);
    }
}

// Fills in all up to create_info.
static inline void app_choose_device(app *a) {
    static const float priority = 1;
    a->api_version = VK_API_VERSION_1_3;
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = a->api_version};
    VkInstanceCreateInfo instance = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    app_check(vkCreateInstance(&instance, NULL, &a->instance));
    uint32_t count = 1, family = 0;
    app_check(vkEnumeratePhysicalDevices(a->instance, &count, &a->physical_device));
    app_check(count ? VK_SUCCESS : VK_ERROR_INCOMPATIBLE_DRIVER);

    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(a->physical_device, &count, families);
    while (family + 1 < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        family++;
    a->queue_info =
        (VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, family, 1, &priority};
    a->create_info = (VkDeviceCreateInfo){VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, NULL, 0, 1, &a->queue_info};
}

static inline void app_create_device(app *a) {
    uint32_t family = a->queue_info.queueFamilyIndex;
    app_check(vkCreateDevice(a->physical_device, &a->create_info, NULL, &a->device));
    vkGetDeviceQueue(a->device, family, 0, &a->queue);
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, 0, family};
    app_check(vkCreateCommandPool(a->device, &pool, NULL, &a->pool));
    VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, a->pool,
                                            VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    app_check(vkAllocateCommandBuffers(a->device, &commands, &a->commands));
}

static inline void app_create_buffer(app *a, VkDeviceSize size) {
    const VkMemoryPropertyFlags wanted = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, NULL, 0, size,
                                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    app_check(vkCreateBuffer(a->device, &buffer, NULL, &a->buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetBufferMemoryRequirements(a->device, a->buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(a->physical_device, &memory);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & wanted) != wanted)
        type++;
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size, type};
    app_check(vkAllocateMemory(a->device, &allocation, NULL, &a->memory));
    app_check(vkBindBufferMemory(a->device, a->buffer, a->memory, 0));
    app_check(vkMapMemory(a->device, a->memory, 0, VK_WHOLE_SIZE, 0, &a->mapped));
}

static inline void app_begin(app *a) {
    app_check(vkResetCommandPool(a->device, a->pool, 0));
    app_check(
        vkBeginCommandBuffer(a->commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
}

static inline void app_start(app *a, VkDeviceSize buffer_size) {
    app_choose_device(a);
    app_create_device(a);
    app_create_buffer(a, buffer_size);
    app_begin(a);
}

// Runs the command buffer, and waits until the host can read what its shaders wrote.
static inline void app_submit(app *a) {
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(a->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier,
                         0, NULL, 0, NULL);
    app_check(vkEndCommandBuffer(a->commands));
    VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &a->commands};
    app_check(vkQueueSubmit(a->queue, 1, &submit, VK_NULL_HANDLE));
    app_check(vkQueueWaitIdle(a->queue));
}

static inline void app_stop(app *a) {
    if (a->device) {
        vkDestroyCommandPool(a->device, a->pool, NULL);
        vkDestroyBuffer(a->device, a->buffer, NULL);
        vkFreeMemory(a->device, a->memory, NULL);
        vkDestroyDevice(a->device, NULL);
    }
    vkDestroyInstance(a->instance, NULL);
}

#endif
