#include "gpu/vulkan/api.h"

#include "base/error.h"
#include "base/system.h"

const char *const *nib_vk_loader_names(nib_vk_system system) {
    static const char *const windows[] = {"vulkan-1.dll", NULL};
    static const char *const unix_like[] = {"libvulkan.so.1", "libvulkan.so", NULL};
    // macOS does not search the folders that the SDK and Homebrew install to. An application may ship MoltenVK with no
    // loader, and on iOS it may ship only frameworks.
    static const char *const apple[] = {"libvulkan.1.dylib",
                                        "libvulkan.dylib",
                                        "vulkan.framework/vulkan",
                                        "libMoltenVK.dylib",
                                        "MoltenVK.framework/MoltenVK",
                                        "/usr/local/lib/libvulkan.1.dylib",
                                        "/opt/homebrew/lib/libvulkan.1.dylib",
                                        "/usr/local/lib/libMoltenVK.dylib",
                                        "/opt/homebrew/lib/libMoltenVK.dylib",
                                        NULL};
    return system == NIB_VK_WINDOWS ? windows : system == NIB_VK_APPLE ? apple : unix_like;
}

nib_status nib_vk_open_loader(nib_vk_api *api, nib_error *err) {
#if defined(_WIN32)
    const char *const *names = nib_vk_loader_names(NIB_VK_WINDOWS);
#elif defined(__APPLE__)
    const char *const *names = nib_vk_loader_names(NIB_VK_APPLE);
#else
    const char *const *names = nib_vk_loader_names(NIB_VK_UNIX);
#endif
    for (size_t i = 0; names[i] && !api->library; i++)
        api->library = nib_library_open(names[i]);
    if (api->library)
        api->GetInstanceProcAddr = (PFN_vkGetInstanceProcAddr)nib_library_symbol(api->library, "vkGetInstanceProcAddr");
    if (!api->GetInstanceProcAddr)
        return nib_fail(err, NIB_NO_DEVICE, "no Vulkan loader (%s) was found: install your GPU's Vulkan driver",
                        names[0]);
    return NIB_OK;
}

static PFN_vkVoidFunction required(PFN_vkVoidFunction function, const char *name, const char **missing) {
    if (!function)
        *missing = name;
    return function;
}

nib_status nib_vk_load_instance(nib_vk_api *api, VkInstance instance, nib_error *err) {
    const char *missing = NULL;
#define LOAD(name) api->name = (PFN_vk##name)required(api->GetInstanceProcAddr(instance, "vk" #name), #name, &missing);
    NIB_VK_INSTANCE_FUNCTIONS(LOAD)
#undef LOAD
    return missing ? nib_fail(err, NIB_NO_DEVICE, "the Vulkan instance lacks vk%s: 1.1 is needed", missing) : NIB_OK;
}

nib_status nib_vk_load_device(nib_vk_api *api, VkDevice device, nib_error *err) {
    const char *missing = NULL;
#define LOAD(name) api->name = (PFN_vk##name)required(api->GetDeviceProcAddr(device, "vk" #name), #name, &missing);
    NIB_VK_DEVICE_FUNCTIONS(LOAD)
#undef LOAD
    return missing ? nib_fail(err, NIB_DRIVER_ERROR, "the Vulkan driver lacks vk%s", missing) : NIB_OK;
}

nib_status nib_vk_status(VkResult result, const char *doing, nib_error *err) {
    if (result >= 0)
        return NIB_OK;
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return nib_fail(err, NIB_NO_MEMORY, "could not %s: out of host memory", doing);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return nib_fail(err, NIB_NO_MEMORY, "could not %s: out of GPU memory", doing);
    case VK_ERROR_DEVICE_LOST:
        return nib_fail(err, NIB_DEVICE_LOST, "could not %s: the GPU was lost or reset", doing);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return nib_fail(err, NIB_NO_DEVICE, "no Vulkan driver was found: install your GPU's, or Mesa's lavapipe");
    default:
        return nib_fail(err, NIB_DRIVER_ERROR, "could not %s: the driver gave VkResult %d", doing, result);
    }
}
