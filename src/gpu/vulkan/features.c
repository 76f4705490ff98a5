// The features and extensions that nibble can use: asking for them, and finding them in a VkDeviceCreateInfo.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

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
} capabilities[NIB_VK_CAPABILITY_COUNT] = {
    [NIB_VK_SIZE_CONTROL] = {"VK_EXT_subgroup_size_control", VK_API_VERSION_1_3,
                             PLACE(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures, subgroupSizeControl),
                             PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, subgroupSizeControl)},
    [NIB_VK_FULL_SUBGROUPS] = {"VK_EXT_subgroup_size_control", VK_API_VERSION_1_3,
                               PLACE(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures, computeFullSubgroups),
                               PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, computeFullSubgroups)},
    [NIB_VK_INTEGER_DOT] = {"VK_KHR_shader_integer_dot_product", VK_API_VERSION_1_3,
                            PLACE(SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures,
                                  shaderIntegerDotProduct),
                            PLACE(VULKAN_1_3_FEATURES, Vulkan13Features, shaderIntegerDotProduct)},
    [NIB_VK_STORAGE_16] = {"VK_KHR_16bit_storage", VK_API_VERSION_1_1,
                           PLACE(16BIT_STORAGE_FEATURES, 16BitStorageFeatures, storageBuffer16BitAccess),
                           PLACE(VULKAN_1_1_FEATURES, Vulkan11Features, storageBuffer16BitAccess)},
    [NIB_VK_FLOAT_16] = {"VK_KHR_shader_float16_int8", VK_API_VERSION_1_2,
                         PLACE(SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderFloat16),
                         PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, shaderFloat16)},
    [NIB_VK_MEMORY_MODEL] = {"VK_KHR_vulkan_memory_model", VK_API_VERSION_1_2,
                             PLACE(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModel),
                             PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModel)},
    [NIB_VK_DEVICE_SCOPE] = {"VK_KHR_vulkan_memory_model", VK_API_VERSION_1_2,
                             PLACE(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures,
                                   vulkanMemoryModelDeviceScope),
                             PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModelDeviceScope)},
    [NIB_VK_STATISTICS] = {"VK_KHR_pipeline_executable_properties", UINT32_MAX,
                           PLACE(PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, PipelineExecutablePropertiesFeaturesKHR,
                                 pipelineExecutableInfo)},
    [NIB_VK_ROBUSTNESS_CONTROL] = {"VK_EXT_pipeline_robustness", UINT32_MAX,
                                   PLACE(PIPELINE_ROBUSTNESS_FEATURES_EXT, PipelineRobustnessFeaturesEXT,
                                         pipelineRobustness)},
#ifdef VK_KHR_cooperative_matrix
    [NIB_VK_MATRIX] = {"VK_KHR_cooperative_matrix", UINT32_MAX,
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

bool nib_vk_is_enabled(const nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_vk_capability which) {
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

bool nib_vk_offers(const nib_vk *vk, const char *extension) {
    bool offered = false;
    return offers(vk, &extension, 1, &offered, NULL) == NIB_OK && offered;
}

// Each of the feature structs is a header and a few flags.
typedef struct feature_struct {
    VkBaseOutStructure header;
    VkBool32 flags[8];
} feature_struct;

typedef struct wish_list {
    nib_vulkan_wishes listed;
    const char *features[NIB_VK_CAPABILITY_COUNT], *extensions[NIB_VK_CAPABILITY_COUNT + 1];
    feature_struct structs[NIB_VK_CAPABILITY_COUNT];
    const char *all_extensions[];
} wish_list;

static void wish_for_extension(wish_list *list, VkDeviceCreateInfo *info, const char *name) {
    if (!is_listed(list->extensions, list->listed.extension_count, name))
        list->extensions[list->listed.extension_count++] = name;
    if (!is_listed(list->all_extensions, info->enabledExtensionCount, name))
        list->all_extensions[info->enabledExtensionCount++] = name;
}

static void wish_for_feature(wish_list *list, VkDeviceCreateInfo *info, nib_vk_capability which) {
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
    const char *names[NIB_VK_CAPABILITY_COUNT + 1] = {[NIB_VK_CAPABILITY_COUNT] = "VK_KHR_portability_subset"};
    bool offered[NIB_VK_CAPABILITY_COUNT + 1] = {0};
    for (size_t i = 0; i < NIB_VK_CAPABILITY_COUNT; i++)
        names[i] = capabilities[i].extension;
    NIB_TRY(offers(vk, names, NIB_COUNT(names), offered, err));
    feature_struct structs[NIB_VK_CAPABILITY_COUNT] = {0};
    VkPhysicalDeviceFeatures2 has = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    for (size_t i = 0; i < NIB_VK_CAPABILITY_COUNT; i++) {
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
    for (nib_vk_capability i = 0; i < NIB_VK_CAPABILITY_COUNT; i++) {
        // The memory model without its device scope forbids the shaders' atomics.
        bool needs_scope = i == NIB_VK_MEMORY_MODEL || i == NIB_VK_MATRIX;
        bool is_wanted = i != NIB_VK_STATISTICS || vk->base.options.logs_statistics;
        if (!is_wanted || !flag_is_set(has.pNext, capabilities[i].own) ||
            (needs_scope && !flag_is_set(has.pNext, capabilities[NIB_VK_DEVICE_SCOPE].own)))
            continue;
        wish_for_feature(list, info, i);
        if (vk->api_version < capabilities[i].core_version)
            wish_for_extension(list, info, names[i]);
    }
    if (offered[NIB_VK_CAPABILITY_COUNT])
        wish_for_extension(list, info, names[NIB_VK_CAPABILITY_COUNT]);
    *wishes = &list->listed;
    return NIB_OK;
}
