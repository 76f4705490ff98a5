// Opening a device of our own, or adopting the caller's.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

enum { MAX_DEVICES = 64, MAX_QUEUE_FAMILIES = 32 };
#define NO_FAMILY UINT32_MAX

static void close_device(nib_gpu *gpu) {
    nib_vk *vk = nib_vk_of(gpu);
    nib_buffer_destroy(vk->placeholder);
    nib_buffer_destroy(vk->mark_scratch);
    nib_gpu_release(gpu);
    nib_vk_destroy_layouts(vk);
    if (!vk->adopted && vk->device && vk->api.DestroyDevice)
        vk->api.DestroyDevice(vk->device, NULL);
    if (!vk->adopted && vk->instance && vk->api.DestroyInstance)
        vk->api.DestroyInstance(vk->instance, NULL);
    nib_library_close(vk->api.library);
    nib_mutex_destroy(vk->queue_lock);
    free(vk);
}

static const nib_backend_ops ops = {
    .close = close_device,
    .buffer_create = nib_vk_buffer_create,
    .buffer_destroy = nib_vk_buffer_destroy,
    .memory_left = nib_vk_memory_left,
    .cmd_create = nib_vk_cmd_create,
    .cmd_destroy = nib_vk_cmd_destroy,
    .cmd_reset = nib_vk_cmd_reset,
    .cmd_barrier = nib_vk_cmd_barrier,
    .cmd_show_host = nib_vk_cmd_show_host,
    .cmd_copy = nib_vk_cmd_copy,
    .cmd_mark = nib_vk_cmd_mark,
    .cmd_read_marks = nib_vk_cmd_read_marks,
    .cmd_submit = nib_vk_cmd_submit,
    .cmd_poll = nib_vk_cmd_poll,
    .cmd_record = nib_vk_cmd_record,
    .choose_variant = nib_vk_choose_variant,
    .compile = nib_vk_compile,
    .statistics = nib_vk_statistics,
    .pipeline_destroy = nib_vk_pipeline_destroy,
    .save_pipelines = nib_vk_save_pipelines,
    .load_pipelines = nib_vk_load_pipelines,
};

static uint32_t list_families(const nib_vk *vk, VkPhysicalDevice physical, VkQueueFamilyProperties *families) {
    uint32_t count = MAX_QUEUE_FAMILIES;
    vk->api.GetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    return count;
}

// A family without graphics is best: long work there does not hold up the display. On an H100 the graphics queue is no
// quicker.
static uint32_t pick_family(const nib_vk *vk, VkPhysicalDevice physical) {
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = list_families(vk, physical, families), picked = NO_FAMILY;
    for (uint32_t i = 0; i < count; i++) {
        if ((families[i].queueFlags & (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT)) == VK_QUEUE_COMPUTE_BIT)
            return i;
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT && picked == NO_FAMILY)
            picked = i;
    }
    return picked;
}

// By kind, and then by memory. 0 for a device that cannot be used.
static uint64_t merit(const nib_vk *vk, VkPhysicalDevice physical) {
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    vk->api.GetPhysicalDeviceProperties(physical, &properties);
    vk->api.GetPhysicalDeviceMemoryProperties(physical, &memory);
    uint32_t type = nib_vk_pick_memory(&memory, UINT32_MAX, NIB_MEMORY_DEVICE);
    if (properties.apiVersion < VK_API_VERSION_1_1 || pick_family(vk, physical) == NO_FAMILY || type == UINT32_MAX)
        return 0;
    uint64_t kind = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU     ? 4
                    : properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? 3
                    : properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU            ? 1
                                                                                      : 2;
    return kind << 56 | memory.memoryHeaps[memory.memoryTypes[type].heapIndex].size >> 20;
}

static nib_status pick_device(nib_vk *vk, nib_error *err) {
    VkPhysicalDevice devices[MAX_DEVICES];
    uint64_t merits[MAX_DEVICES];
    uint32_t count = MAX_DEVICES, usable = 0;
    VkResult result = vk->api.EnumeratePhysicalDevices(vk->instance, &count, devices);
    if (result == VK_ERROR_INITIALIZATION_FAILED) // the loader's answer when no driver has a device
        count = 0;
    else
        NIB_VK_TRY(result, "list the GPUs");
    for (uint32_t i = 0; i < count; i++)
        merits[i] = merit(vk, devices[i]);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t rank = 0;
        for (uint32_t j = 0; j < count; j++)
            rank += merits[j] > merits[i] || (merits[j] == merits[i] && j < i);
        usable += merits[i] != 0;
        if (merits[i] != 0 && rank == vk->base.options.device)
            vk->physical = devices[i];
    }
    if (usable == 0)
        return nib_fail(err, NIB_NO_DEVICE, "no device with a Vulkan 1.1 driver was found: install your GPU's driver");
    if (!vk->physical)
        return nib_fail(err, NIB_NO_DEVICE, "there is no device %u: the devices are numbered 0 to %u",
                        vk->base.options.device, usable - 1);
    vk->base.info.device_count = usable;
    vk->queue_family = pick_family(vk, vk->physical);
    return NIB_OK;
}

static nib_status read_properties(nib_vk *vk, nib_error *err) {
    vk->api.GetPhysicalDeviceProperties(vk->physical, &vk->properties);
    vk->api.GetPhysicalDeviceMemoryProperties(vk->physical, &vk->memory);
    vk->api_version = NIB_MIN(vk->api_version, vk->properties.apiVersion);
    if (vk->api_version < VK_API_VERSION_1_1)
        return nib_fail(err, NIB_UNSUPPORTED, "the instance or the device has Vulkan 1.0, and 1.1 is needed");
    return NIB_OK;
}

static nib_status check_family(nib_vk *vk, nib_error *err) {
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    if (vk->queue_family >= list_families(vk, vk->physical, families) ||
        !(families[vk->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        return nib_fail(err, NIB_BAD_ARGUMENT, "queue family %u has no compute queues", vk->queue_family);
    vk->timestamp_bits = families[vk->queue_family].timestampValidBits;
    return NIB_OK;
}

static nib_status create_instance(nib_vk *vk, nib_error *err) {
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)vk->api.GetInstanceProcAddr(NULL, "vkCreateInstance");
    PFN_vkEnumerateInstanceVersion get_version =
        (PFN_vkEnumerateInstanceVersion)vk->api.GetInstanceProcAddr(NULL, "vkEnumerateInstanceVersion");
    if (!create || !get_version || get_version(&vk->api_version) != VK_SUCCESS)
        return nib_fail(err, NIB_NO_DEVICE, "the Vulkan loader is older than 1.1");
    vk->api_version = NIB_MIN(vk->api_version, VK_API_VERSION_1_3);
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "nibble",
                                     .apiVersion = vk->api_version};
    // Drivers that are layered over another API are listed only on request, which an old loader refuses.
    VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR,
        .pApplicationInfo = &application,
        .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = (const char *[]){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME},
    };
    VkInstance instance;
    VkResult result = create(&info, NULL, &instance);
    if (result == VK_ERROR_EXTENSION_NOT_PRESENT) {
        info.flags = info.enabledExtensionCount = 0;
        result = create(&info, NULL, &instance);
    }
    NIB_VK_TRY(result, "start Vulkan");
    vk->instance = instance;
    return nib_vk_load_instance(&vk->api, instance, err);
}

// With no robust access: it slows every load, and the shaders keep within their spans. The features are then read back
// as for an adopted device, so nothing is used that is not enabled.
static nib_status create_device(nib_vk *vk, nib_error *err) {
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = vk->queue_family,
                                     .queueCount = 1, .pQueuePriorities = &(float){0.5F}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    nib_vulkan_wishes *wishes;
    NIB_TRY(nib_vk_wish(vk, &info, &wishes, err));
    VkDevice device;
    nib_status status = nib_vk_status(vk->api.CreateDevice(vk->physical, &info, NULL, &device), "open the GPU", err);
    if (!status) {
        vk->device = device;
        status = nib_vk_load_device(&vk->api, device, err);
    }
    if (!status) {
        vk->api.GetDeviceQueue(device, vk->queue_family, 0, &vk->queue);
        status = nib_vk_describe(vk, &info, err);
    }
    free(wishes);
    return status;
}

static nib_status open_own(nib_vk *vk, nib_error *err) {
    NIB_TRY(nib_vk_open_loader(&vk->api, err));
    NIB_TRY(create_instance(vk, err));
    NIB_TRY(pick_device(vk, err));
    NIB_TRY(read_properties(vk, err));
    NIB_TRY(check_family(vk, err));
    return create_device(vk, err);
}

static nib_status adopt_instance(nib_vk *vk, const nib_vulkan_device *theirs, nib_error *err) {
    vk->instance = theirs->instance;
    vk->physical = theirs->physical_device;
    vk->api_version = theirs->api_version ? theirs->api_version : VK_API_VERSION_1_1;
    vk->api.GetInstanceProcAddr = theirs->get_instance_proc_addr;
    if (!vk->api.GetInstanceProcAddr)
        NIB_TRY(nib_vk_open_loader(&vk->api, err));
    NIB_TRY(nib_vk_load_instance(&vk->api, vk->instance, err));
    return read_properties(vk, err);
}

static nib_status open_adopted(nib_vk *vk, const nib_vulkan_device *theirs, nib_error *err) {
    vk->theirs = *theirs;
    vk->device = theirs->device;
    vk->queue = theirs->queue;
    vk->queue_family = theirs->queue_family;
    vk->base.info.device_count = 1;
    NIB_TRY(adopt_instance(vk, theirs, err));
    NIB_TRY(check_family(vk, err));
    NIB_TRY(nib_vk_load_device(&vk->api, vk->device, err));
    return nib_vk_describe(vk, theirs->create_info ? theirs->create_info : &(VkDeviceCreateInfo){0}, err);
}

// `theirs` is NULL for a device of our own.
static nib_status open_device(const nib_gpu_options *options, const nib_vulkan_device *theirs, nib_gpu **gpu,
                              nib_error *err) {
    nib_vk *vk = NIB_NEW(nib_vk, 1);
    if (!vk)
        return nib_out_of_memory(err);
    vk->adopted = theirs != NULL;
    vk->queue_lock = nib_mutex_create();
    nib_status status = nib_gpu_init(&vk->base, &ops, options, err);
    if (!status)
        status = !vk->queue_lock ? nib_out_of_memory(err) : theirs ? open_adopted(vk, theirs, err) : open_own(vk, err);
    if (!status)
        status = nib_vk_create_layouts(vk, err);
    if (!status)
        status = nib_buffer_create(&vk->base, NIB_ANY_SPAN_ALIGNMENT, &vk->placeholder, err);
    if (!status && vk->choices.defers_timestamps)
        status = nib_buffer_create(&vk->base, NIB_ANY_SPAN_ALIGNMENT, &vk->mark_scratch, err);
    if (status)
        close_device(&vk->base);
    else
        *gpu = &vk->base;
    return status;
}

nib_status nib_vulkan_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err) {
    return open_device(options, NULL, gpu, err);
}

nib_status nib_vulkan_adopt(const nib_vulkan_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                            nib_error *err) {
    nib_vulkan_device theirs;
    nib_gpu_options ours;
    *gpu = NULL;
    NIB_TRY(NIB_READ_STRUCT(nib_vulkan_device, &theirs, device, err));
    NIB_TRY(nib_gpu_read_options(options, &ours, err));
    if (!theirs.instance || !theirs.physical_device || !theirs.device)
        return nib_fail(err, NIB_BAD_ARGUMENT, "adopt: instance, physical_device and device are all needed");
    if (!theirs.create_buffer != !theirs.destroy_buffer || !theirs.lock_queue != !theirs.unlock_queue)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "adopt: create_buffer needs destroy_buffer, and lock_queue unlock_queue");
    return open_device(&ours, &theirs, gpu, err);
}

nib_status nib_vulkan_get_wishes(const nib_vulkan_device *device, VkDeviceCreateInfo *create_info,
                                 nib_vulkan_wishes **wishes, nib_error *err) {
    nib_vulkan_device theirs;
    *wishes = NULL;
    NIB_TRY(NIB_READ_STRUCT(nib_vulkan_device, &theirs, device, err));
    if (!theirs.instance || !theirs.physical_device)
        return nib_fail(err, NIB_BAD_ARGUMENT, "wishes: instance and physical_device are both needed");
    nib_vk vk = {0};
    nib_status status = adopt_instance(&vk, &theirs, err);
    if (!status)
        status = nib_vk_wish(&vk, create_info ? create_info : &(VkDeviceCreateInfo){0}, wishes, err);
    nib_library_close(vk.api.library);
    return status;
}
