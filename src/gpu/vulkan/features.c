// What a device can do. Our own device is created with all that is of use; then, as for an adopted one, the features
// are read back from its VkDeviceCreateInfo, so nothing is used that is not enabled.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

#ifdef VK_KHR_cooperative_matrix
#define BUILT_FEATURES NIB_SHADER_FEATURES
#else
#define BUILT_FEATURES (NIB_SHADER_FEATURES & ~NIB_FEATURE_MATRIX)
#endif

typedef enum capability {
    SIZE_CONTROL,
    FULL_SUBGROUPS,
    INTEGER_DOT,
    STORAGE_16,
    FLOAT_16,
    MEMORY_MODEL,
    DEVICE_SCOPE,
    MATRIX,
    CAPABILITY_COUNT,
} capability;

typedef struct flag_place {
    VkStructureType type;
    size_t offset;
    const char *name;
} flag_place;

#define PLACE(type, name, member) \
    {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type, offsetof(VkPhysicalDevice##name, member), #member}

// A flag can be enabled in its own struct, or in the struct of the version that took it into the core.
static const struct {
    const char *extension;
    uint32_t core_version;
    flag_place own, core;
} capabilities[CAPABILITY_COUNT] = {
    [SIZE_CONTROL] = {"VK_EXT_subgroup_size_control", VK_API_VERSION_1_3,
                      PLACE(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures, subgroupSizeControl),
                      PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, subgroupSizeControl)},
    [FULL_SUBGROUPS] = {"VK_EXT_subgroup_size_control", VK_API_VERSION_1_3,
                        PLACE(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures, computeFullSubgroups),
                        PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, computeFullSubgroups)},
    [INTEGER_DOT] = {"VK_KHR_shader_integer_dot_product", VK_API_VERSION_1_3,
                     PLACE(SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures,
                           shaderIntegerDotProduct),
                     PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, shaderIntegerDotProduct)},
    [STORAGE_16] = {"VK_KHR_16bit_storage", VK_API_VERSION_1_1,
                    PLACE(16BIT_STORAGE_FEATURES, 16BitStorageFeatures, storageBuffer16BitAccess),
                    PLACE(VULKAN_1_1_FEATURES, Vulkan11Features, storageBuffer16BitAccess)},
    [FLOAT_16] = {"VK_KHR_shader_float16_int8", VK_API_VERSION_1_2,
                  PLACE(SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderFloat16),
                  PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, shaderFloat16)},
    [MEMORY_MODEL] = {"VK_KHR_vulkan_memory_model", VK_API_VERSION_1_2,
                      PLACE(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModel),
                      PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModel)},
    [DEVICE_SCOPE] = {"VK_KHR_vulkan_memory_model", VK_API_VERSION_1_2,
                      PLACE(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModelDeviceScope),
                      PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModelDeviceScope)},
#ifdef VK_KHR_cooperative_matrix
    [MATRIX] = {"VK_KHR_cooperative_matrix", UINT32_MAX,
                PLACE(COOPERATIVE_MATRIX_FEATURES_KHR, CooperativeMatrixFeaturesKHR, cooperativeMatrix)},
#endif
};

// NULL if the chain has no such struct.
static VkBool32 *find_flag(const void *chain, flag_place place) {
    for (const VkBaseInStructure *link = chain; link && place.offset; link = link->pNext)
        if (link->sType == place.type)
            return (VkBool32 *)((char *)link + place.offset);
    return NULL;
}

static bool flag_is_set(const void *chain, flag_place place) {
    return find_flag(chain, place) && *find_flag(chain, place);
}

static bool is_listed(const char *const *names, uint32_t count, const char *name) {
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static bool is_enabled(const nib_vk *vk, const VkDeviceCreateInfo *enabled, capability which) {
    if (!flag_is_set(enabled->pNext, capabilities[which].own) && !flag_is_set(enabled->pNext, capabilities[which].core))
        return false;
    return vk->api_version >= capabilities[which].core_version ||
           is_listed(enabled->ppEnabledExtensionNames, enabled->enabledExtensionCount, capabilities[which].extension);
}

static nib_status offers(const nib_vk *vk, const char *const *names, size_t count, bool *offered, nib_error *err) {
    uint32_t total = 0;
    NIB_VK_TRY(vk->api.EnumerateDeviceExtensionProperties(vk->physical, NULL, &total, NULL), "list the extensions");
    VkExtensionProperties *all = NIB_NEW(VkExtensionProperties, total);
    if (!all)
        return nib_out_of_memory(err);
    VkResult result = vk->api.EnumerateDeviceExtensionProperties(vk->physical, NULL, &total, all);
    for (size_t i = 0; i < count; i++)
        for (uint32_t j = 0; j < total && names[i] && result >= 0; j++)
            offered[i] |= strcmp(all[j].extensionName, names[i]) == 0;
    free(all);
    return nib_vk_status(result, "list the extensions", err);
}

// Each of the feature structs is a header and a few flags.
typedef struct feature_struct {
    VkBaseOutStructure header;
    VkBool32 flags[8];
} feature_struct;

typedef struct wish_list {
    nib_vulkan_wishes listed;
    const char *features[CAPABILITY_COUNT], *extensions[CAPABILITY_COUNT + 1];
    feature_struct structs[CAPABILITY_COUNT];
    const char *all_extensions[];
} wish_list;

static void wish_for_extension(wish_list *list, VkDeviceCreateInfo *info, const char *name) {
    if (!is_listed(list->extensions, list->listed.extension_count, name))
        list->extensions[list->listed.extension_count++] = name;
    if (!is_listed(list->all_extensions, info->enabledExtensionCount, name))
        list->all_extensions[info->enabledExtensionCount++] = name;
}

static void wish_for_feature(wish_list *list, VkDeviceCreateInfo *info, capability which) {
    flag_place own = capabilities[which].own, core = capabilities[which].core;
    list->features[list->listed.feature_count++] = own.name;
    // A chain may not have both structs.
    if (!find_flag(info->pNext, own) && !find_flag(info->pNext, core)) {
        list->structs[which].header = (VkBaseOutStructure){own.type, (void *)info->pNext};
        info->pNext = &list->structs[which];
    }
    *(find_flag(info->pNext, own) ? find_flag(info->pNext, own) : find_flag(info->pNext, core)) = VK_TRUE;
}

nib_status nib_vk_wish(const nib_vk *vk, VkDeviceCreateInfo *info, nib_vulkan_wishes **wishes, nib_error *err) {
    // A device that lists the portability subset must have it enabled.
    const char *names[CAPABILITY_COUNT + 1] = {[CAPABILITY_COUNT] = "VK_KHR_portability_subset"};
    bool offered[CAPABILITY_COUNT + 1] = {0};
    for (size_t i = 0; i < CAPABILITY_COUNT; i++)
        names[i] = capabilities[i].extension;
    NIB_TRY(offers(vk, names, NIB_COUNT(names), offered, err));
    feature_struct structs[CAPABILITY_COUNT] = {0};
    VkPhysicalDeviceFeatures2 has = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    for (size_t i = 0; i < CAPABILITY_COUNT; i++) {
        if (!names[i] || find_flag(has.pNext, capabilities[i].own) ||
            (!offered[i] && vk->api_version < capabilities[i].core_version))
            continue;
        structs[i].header = (VkBaseOutStructure){capabilities[i].own.type, has.pNext};
        has.pNext = &structs[i];
    }
    vk->api.GetPhysicalDeviceFeatures2(vk->physical, &has);

    wish_list *list = nib_alloc(1, sizeof *list + (info->enabledExtensionCount + NIB_COUNT(names)) * sizeof(char *));
    if (!list)
        return nib_out_of_memory(err);
    list->listed = (nib_vulkan_wishes){list->features, list->extensions};
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        list->all_extensions[i] = info->ppEnabledExtensionNames[i];
    info->ppEnabledExtensionNames = list->all_extensions;
    for (capability i = 0; i < CAPABILITY_COUNT; i++) {
        // The memory model without its device scope forbids the shaders' atomics.
        bool needs_scope = i == MEMORY_MODEL || i == MATRIX;
        if (!flag_is_set(has.pNext, capabilities[i].own) ||
            (needs_scope && !flag_is_set(has.pNext, capabilities[DEVICE_SCOPE].own)))
            continue;
        wish_for_feature(list, info, i);
        if (vk->api_version < capabilities[i].core_version)
            wish_for_extension(list, info, names[i]);
    }
    if (offered[CAPABILITY_COUNT])
        wish_for_extension(list, info, names[CAPABILITY_COUNT]);
    *wishes = &list->listed;
    return NIB_OK;
}

// With no robust access: it slows every load, and the shaders keep within their spans.
nib_status nib_vk_create_device(nib_vk *vk, nib_error *err) {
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

static void query_properties(const nib_vk *vk, void *link) {
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, link};
    vk->api.GetPhysicalDeviceProperties2(vk->physical, &properties);
}

// The size that shaders will really get, or 0 if that cannot be known.
static uint32_t choose_subgroup_size(nib_vk *vk, const VkDeviceCreateInfo *enabled) {
    const VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                          VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT |
                                          VK_SUBGROUP_FEATURE_VOTE_BIT;
    VkPhysicalDeviceSubgroupProperties subgroup = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    query_properties(vk, &subgroup);
    if (!(subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
        (subgroup.supportedOperations & needed) != needed || subgroup.subgroupSize < 4)
        return 0;
    VkPhysicalDeviceSubgroupSizeControlProperties control = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
    bool can_control = is_enabled(vk, enabled, SIZE_CONTROL) && is_enabled(vk, enabled, FULL_SUBGROUPS);
    if (can_control || vk->api_version >= VK_API_VERSION_1_3)
        query_properties(vk, &control);
    if (can_control && control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) {
        uint32_t size = NIB_MIN(NIB_MAX(32, control.minSubgroupSize), control.maxSubgroupSize);
        vk->pins_subgroup_size = true;
        vk->base.info.max_invocations =
            (uint32_t)NIB_MIN(vk->base.info.max_invocations, (uint64_t)control.maxComputeWorkgroupSubgroups * size);
        return size;
    }
    // Intel's compilers pick a width for each shader, whatever the device reports.
    bool varies = control.minSubgroupSize != control.maxSubgroupSize || vk->properties.vendorID == NIB_VENDOR_INTEL;
    return varies ? 0 : subgroup.subgroupSize;
}

// The side of the square f16 x f16 + f32 product that the device has: 16, else 8, else 0. lavapipe offers 8 at any
// subgroup size, but computes it only at 8.
static uint32_t choose_matrix_size(const nib_vk *vk) {
    uint32_t best = 0;
#ifdef VK_KHR_cooperative_matrix
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = NIB_COUNT(shapes);
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vk->api.GetInstanceProcAddr(
            vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!list || list(vk->physical, &count, shapes) < 0)
        return 0;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++)
        if (s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && s->BType == s->AType &&
            s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && s->ResultType == s->CType &&
            s->scope == VK_SCOPE_SUBGROUP_KHR && s->MSize == s->KSize && s->NSize == s->KSize &&
            (s->KSize == 16 || (s->KSize == 8 && vk->base.info.subgroup_size == 8)))
            best = NIB_MAX(best, s->KSize);
#else
    (void)vk;
#endif
    return best;
}

static nib_status read_limits(nib_vk *vk, nib_error *err) {
    const VkPhysicalDeviceLimits *limits = &vk->properties.limits;
    const uint32_t *groups = limits->maxComputeWorkGroupCount;
    nib_gpu_info *info = &vk->base.info;
    uint32_t type = nib_vk_pick_memory(&vk->memory, UINT32_MAX, NIB_MEMORY_DEVICE);
    if (type == UINT32_MAX || limits->maxPerStageDescriptorStorageBuffers < NIB_MAX_BINDINGS)
        return nib_fail(err, NIB_UNSUPPORTED, "%s lacks device memory or %d storage bindings",
                        vk->properties.deviceName, NIB_MAX_BINDINGS);
    VkPhysicalDeviceMaintenance3Properties allocation = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceMaintenance4Properties buffer = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
                                                     .maxBufferSize = UINT64_MAX};
    query_properties(vk, &allocation);
    if (vk->api_version >= VK_API_VERSION_1_3)
        query_properties(vk, &buffer);
    info->span_alignment = (uint32_t)NIB_MAX(limits->minStorageBufferOffsetAlignment, 16);
    info->max_invocations = NIB_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    info->max_shared_bytes = limits->maxComputeSharedMemorySize;
    info->max_workgroups = NIB_MIN(groups[0], NIB_MIN(groups[1], groups[2]));
    info->max_binding_bytes = limits->maxStorageBufferRange;
    info->max_buffer_bytes = NIB_MIN(allocation.maxMemoryAllocationSize, buffer.maxBufferSize);
    info->memory_bytes = vk->memory.memoryHeaps[vk->memory.memoryTypes[type].heapIndex].size;
    return NIB_OK;
}

static void name_driver(nib_vk *vk) {
    VkPhysicalDeviceDriverProperties driver = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    if (vk->api_version >= VK_API_VERSION_1_2) {
        query_properties(vk, &driver);
        snprintf(vk->driver, sizeof vk->driver, "%s %s", driver.driverName, driver.driverInfo);
    } else {
        snprintf(vk->driver, sizeof vk->driver, "version %#x", vk->properties.driverVersion);
    }
}

// Every Vulkan 1.3 device has the feature, but a GPU that emulates it does better with floats. Of the software
// drivers lavapipe gains by it, and SwiftShader takes many minutes to compile it.
static bool has_quick_dot(const nib_vk *vk, const VkDeviceCreateInfo *enabled) {
    VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
    if (!is_enabled(vk, enabled, INTEGER_DOT))
        return false;
    query_properties(vk, &dot);
    return dot.integerDotProduct4x8BitPackedSignedAccelerated ||
           (vk->base.info.is_software && vk->properties.vendorID == VK_VENDOR_ID_MESA);
}

// 0 where the driver does not say.
static uint32_t count_cores(const nib_vk *vk) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV cores = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    bool offered = false;
    if (!offers(vk, (const char *[]){VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME}, 1, &offered, NULL) && offered)
        query_properties(vk, &cores);
    return cores.shaderSMCount;
}

nib_status nib_vk_describe(nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_error *err) {
    nib_gpu_info *info = &vk->base.info;
    NIB_TRY(read_limits(vk, err));
    if (is_enabled(vk, enabled, MEMORY_MODEL) && !is_enabled(vk, enabled, DEVICE_SCOPE))
        nib_gpu_warn(&vk->base, "this device has vulkanMemoryModel without vulkanMemoryModelDeviceScope, which "
                                "nibble's atomics need");
    name_driver(vk);
    info->name = vk->properties.deviceName;
    info->driver = vk->driver;
    info->backend = NIB_BACKEND_VULKAN;
    info->is_software = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;

    uint32_t allowed = ~vk->base.options.disabled_features & BUILT_FEATURES;
    info->unbuilt_features = (NIB_FEATURE_SUBGROUPS | NIB_FEATURE_INTEGER_DOT | NIB_FEATURE_MATRIX) & ~BUILT_FEATURES;
    if (allowed & NIB_FEATURE_SUBGROUPS)
        info->subgroup_size = choose_subgroup_size(vk, enabled);
    if (allowed & NIB_FEATURE_MATRIX && vk->pins_subgroup_size && is_enabled(vk, enabled, MATRIX) &&
        is_enabled(vk, enabled, FLOAT_16) && is_enabled(vk, enabled, STORAGE_16) &&
        is_enabled(vk, enabled, MEMORY_MODEL))
        vk->base.matrix_size = choose_matrix_size(vk);
    // A software driver emulates its matrices, more slowly than the other variants run.
    bool has_matrix = vk->base.matrix_size && !info->is_software;
    info->features = (info->subgroup_size ? NIB_FEATURE_SUBGROUPS : 0) | (has_matrix ? NIB_FEATURE_MATRIX : 0) |
                     (has_quick_dot(vk, enabled) ? allowed & NIB_FEATURE_INTEGER_DOT : 0);
    nib_gpu_clamp_limits(&vk->base);
    vk->base.vendor = vk->properties.vendorID;
    vk->base.tuning = nib_tuning_for(vk->base.vendor, count_cores(vk), info);
    return NIB_OK;
}
