#include "released/devices.h"

#include "guest/host.h"

#if HAS_WEBGPU
#include "gpu/webgpu/device.h"
#include "gpu/webgpu/native.h"
#endif

static host the_host;
static VkImage image;
static VkDeviceMemory image_memory;
static VkImageView image_view;

own_vulkan own_vulkan_open(void) {
    host_open(&the_host, false);
    const nib_vulkan_device *opened = &the_host.device;
    return (own_vulkan){.instance = opened->instance,
                        .physical_device = opened->physical_device,
                        .device = opened->device,
                        .queue = opened->queue};
}

void own_vulkan_close(void) {
    VkDevice device = the_host.device.device;
    ASSERT_VK(vkDeviceWaitIdle(device));
    vkDestroyImageView(device, image_view, NULL);
    vkDestroyImage(device, image, NULL);
    vkFreeMemory(device, image_memory, NULL);
    host_close(&the_host);
}

VkImageView own_vulkan_image(VkExtent3D extent) {
    VkDevice device = the_host.device.device;
    VkImageCreateInfo info = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                              .imageType = VK_IMAGE_TYPE_3D,
                              .format = VK_FORMAT_R32G32B32A32_SFLOAT,
                              .extent = extent,
                              .mipLevels = 1,
                              .arrayLayers = 1,
                              .samples = VK_SAMPLE_COUNT_1_BIT,
                              .usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_SAMPLED_BIT};
    VkMemoryRequirements needs;
    ASSERT_VK(vkCreateImage(device, &info, NULL, &image));
    vkGetImageMemoryRequirements(device, image, &needs);
    ASSERT_VK(host_allocate(&the_host, needs, 0, &image_memory));
    ASSERT_VK(vkBindImageMemory(device, image, image_memory, 0));

    VkImageSubresourceRange whole = {.aspectMask = VK_IMAGE_ASPECT_COLOR_BIT, .levelCount = 1, .layerCount = 1};
    VkImageViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                  .image = image,
                                  .viewType = VK_IMAGE_VIEW_TYPE_3D,
                                  .format = info.format,
                                  .subresourceRange = whole};
    ASSERT_VK(vkCreateImageView(device, &view, NULL, &image_view));

    VkImageMemoryBarrier to_general = {.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                       .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                       .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                       .image = image,
                                       .subresourceRange = whole};
    vkCmdPipelineBarrier(host_begin(&the_host, 0), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &to_general);
    host_submit(&the_host, 0);
    ASSERT_VK(vkDeviceWaitIdle(device));
    return image_view;
}

struct WGPUDeviceImpl *webgpu_device_of(nib_gpu *gpu) {
#if HAS_WEBGPU
    return nib_wg_of(gpu)->host->device;
#else
    (void)gpu;
    return NULL;
#endif
}
