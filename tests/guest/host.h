// A program with a Vulkan device of its own, for nibble to be the guest of.
#ifndef NIB_TESTS_GUEST_HOST_H
#define NIB_TESTS_GUEST_HOST_H

#include <vulkan/vulkan.h>

#include "nibble/nibble.h"
#include "nibble/vulkan.h"
#include "unit.h"

#define ASSERT_VK(call) assert_int_equal(call, VK_SUCCESS)

typedef struct host {
    nib_vulkan_device device; // ready to be adopted
    VkDeviceCreateInfo info;
    VkDeviceQueueCreateInfo queue_info;
    VkPhysicalDeviceVulkan12Features own_features;
    VkPhysicalDeviceMaintenance4Features maintenance; // lets test_faults.c keep pipelines beyond their layouts
    nib_vulkan_wishes *wishes;
    VkCommandPool pool;
    VkCommandBuffer commands[2];
    VkFence fences[2];
} host;

// On the device that nibble would pick. Without `grants_wishes` it has no features.
void host_open(host *h, bool grants_wishes);
void host_close(host *h);

// A frame is 0 or 1. Beginning waits for its last submission.
VkCommandBuffer host_begin(host *h, uint32_t frame);
void host_submit(host *h, uint32_t frame);

VkResult host_allocate(const host *h, VkMemoryRequirements needs, VkMemoryPropertyFlags flags, VkDeviceMemory *memory);

enum { PROMPT_TOKENS = 20, NEW_TOKENS = 6 };

// Gives a new sequence a prompt, and has it sample.
nib_status start_reply(nib_context *context, nib_sequence **sequence, nib_error *err);

// The same in a context of its own, to the end. `tokens` gets the reply.
nib_status reply(const nib_model *model, nib_token *tokens, nib_error *err);

#endif
