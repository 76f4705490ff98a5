// Asking the driver about a device, and filling in its nib_gpu.
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

#ifdef VK_KHR_cooperative_matrix
#define BUILT_FEATURES NIB_SHADER_FEATURES
#else
#define BUILT_FEATURES (NIB_SHADER_FEATURES & ~NIB_FEATURE_MATRIX)
#endif

static void query_properties(const nib_vk *vk, void *link) {
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, link};
    vk->api.GetPhysicalDeviceProperties2(vk->physical, &properties);
}

static void read_driver(nib_vk *vk, nib_vk_report *report) {
    VkPhysicalDeviceDriverProperties driver = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    if (vk->api_version >= VK_API_VERSION_1_2 || nib_vk_offers(vk, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
        query_properties(vk, &driver);
        snprintf(vk->driver, sizeof vk->driver, "%s %s", driver.driverName, driver.driverInfo);
    } else {
        snprintf(vk->driver, sizeof vk->driver, "version %#x", vk->properties.driverVersion);
    }
    report->vendor = vk->properties.vendorID;
    report->driver_version = vk->properties.driverVersion;
    report->driver = driver.driverID;
    report->type = vk->properties.deviceType;
}

static void read_subgroups(const nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_vk_report *report) {
    const VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                          VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT |
                                          VK_SUBGROUP_FEATURE_VOTE_BIT;
    VkPhysicalDeviceSubgroupProperties subgroup = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    query_properties(vk, &subgroup);
    if (subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT && (subgroup.supportedOperations & needed) == needed)
        report->subgroup_size = subgroup.subgroupSize;
    report->can_ask_full_subgroups = nib_vk_is_enabled(vk, enabled, NIB_VK_FULL_SUBGROUPS);
    if (!nib_vk_is_enabled(vk, enabled, NIB_VK_SIZE_CONTROL))
        return;
    VkPhysicalDeviceSubgroupSizeControlProperties control = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
    query_properties(vk, &control);
    report->min_subgroup_size = control.minSubgroupSize;
    report->max_subgroup_size = control.maxSubgroupSize;
    report->max_subgroups = control.maxComputeWorkgroupSubgroups;
    report->can_pin_subgroups = control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
}

// What is accelerated tells one kind of GPU from another, so it is read even if the feature is not enabled.
static void read_dot_products(const nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_vk_report *report) {
    VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
    if (vk->api_version >= VK_API_VERSION_1_3 || nib_vk_offers(vk, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
        query_properties(vk, &dot);
    report->has_dot = nib_vk_is_enabled(vk, enabled, NIB_VK_INTEGER_DOT);
    report->accelerates_signed_dot = dot.integerDotProduct4x8BitPackedSignedAccelerated;
    report->accelerates_mixed_dot = dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
}

static void read_matrices(const nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_vk_report *report) {
    static const nib_vk_capability needed[] = {NIB_VK_MATRIX, NIB_VK_FLOAT_16, NIB_VK_STORAGE_16, NIB_VK_MEMORY_MODEL};
    for (size_t i = 0; i < NIB_COUNT(needed); i++)
        if (!nib_vk_is_enabled(vk, enabled, needed[i]))
            return;
#ifdef VK_KHR_cooperative_matrix
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = NIB_COUNT(shapes), kept = 0;
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vk->api.GetInstanceProcAddr(
            vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!list || list(vk->physical, &count, shapes) < 0)
        return;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count && kept < NIB_VK_MAX_MATRIX_SHAPES; s++)
        if (s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && s->BType == s->AType &&
            s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && s->ResultType == s->CType && s->scope == VK_SCOPE_SUBGROUP_KHR)
            report->matrices[kept++] = (nib_matrix_shape){.m = s->MSize, .n = s->NSize, .k = s->KSize};
#else
    (void)report;
#endif
}

static void read_memory(nib_vk *vk) {
    bool is_software = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    nib_vk_heaps whole = nib_vk_read_heaps(vk);
    vk->has_budget = !is_software && nib_vk_offers(vk, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    nib_vk_heaps now = nib_vk_read_heaps(vk);
    vk->base.info.memory_bytes = nib_vk_room_in(&whole).device_bytes;
    vk->base.host_bytes = is_software && !vk->base.options.max_memory_bytes ? 0 : nib_vk_room_in(&now).host_bytes;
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
    info->max_invocations = NIB_MIN(info->max_invocations, vk->choices.max_invocations);
    info->max_shared_bytes = limits->maxComputeSharedMemorySize;
    info->max_workgroups = NIB_MIN(groups[0], NIB_MIN(groups[1], groups[2]));
    info->max_binding_bytes = limits->maxStorageBufferRange;
    info->max_buffer_bytes = NIB_MIN(allocation.maxMemoryAllocationSize, buffer.maxBufferSize);
    read_memory(vk);
    return NIB_OK;
}

// 0 where the driver does not say.
static uint32_t count_cores(const nib_vk *vk) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV cores = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    if (nib_vk_offers(vk, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
        query_properties(vk, &cores);
    return cores.shaderSMCount;
}

nib_status nib_vk_describe(nib_vk *vk, const VkDeviceCreateInfo *enabled, nib_error *err) {
    nib_gpu *gpu = &vk->base;
    nib_vk_report report = {0};
    read_driver(vk, &report);
    read_subgroups(vk, enabled, &report);
    read_dot_products(vk, enabled, &report);
    read_matrices(vk, enabled, &report);
    uint32_t allowed = ~gpu->options.disabled_features & BUILT_FEATURES;
    NIB_TRY(nib_vk_choose(&report, allowed, gpu->options.tuning, &vk->choices, err));
    NIB_TRY(read_limits(vk, err));
    if (nib_vk_is_enabled(vk, enabled, NIB_VK_MEMORY_MODEL) && !nib_vk_is_enabled(vk, enabled, NIB_VK_DEVICE_SCOPE))
        nib_gpu_warn(gpu, "this device has vulkanMemoryModel without vulkanMemoryModelDeviceScope, which "
                          "nibble's atomics need");

    nib_gpu_info *info = &gpu->info;
    info->name = vk->properties.deviceName;
    info->driver = vk->driver;
    info->backend = NIB_BACKEND_VULKAN;
    info->is_software = report.type == VK_PHYSICAL_DEVICE_TYPE_CPU;
    info->features = vk->choices.features;
    info->unbuilt_features = (NIB_FEATURE_SUBGROUPS | NIB_FEATURE_INTEGER_DOT | NIB_FEATURE_MATRIX) & ~BUILT_FEATURES;
    info->subgroup_size = vk->choices.subgroup_size;
    gpu->matrix = vk->choices.matrix;
    gpu->mixes_signs = vk->choices.mixes_signs;
    gpu->has_costly_marks = vk->choices.defers_timestamps;
    vk->controls_robustness = nib_vk_is_enabled(vk, enabled, NIB_VK_ROBUSTNESS_CONTROL);
    gpu->has_statistics = gpu->options.logs_statistics && nib_vk_is_enabled(vk, enabled, NIB_VK_STATISTICS);
    nib_gpu_settle(gpu, vk->choices.vendor, count_cores(vk));
    return NIB_OK;
}
