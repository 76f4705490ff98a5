// The one layout and the one cache of every pipeline, and compiling SPIR-V.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"
#include "gpu/vulkan/prune.h"

enum { COMPILE_THREADS = 16, MAX_STATISTICS = 64 };

static nib_status create_cache(const nib_vk *vk, const void *bytes, size_t size, VkPipelineCache *cache,
                               nib_error *err) {
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, .initialDataSize = size,
                                      .pInitialData = bytes};
    VkPipelineCache made;
    NIB_VK_TRY(vk->api.CreatePipelineCache(vk->device, &info, vk->theirs.host_allocator, &made),
               "create a pipeline cache");
    *cache = made;
    return NIB_OK;
}

nib_status nib_vk_save_pipelines(nib_gpu *gpu, void *bytes, size_t *size, nib_error *err) {
    const nib_vk *vk = nib_vk_of(gpu);
    return nib_vk_status(vk->api.GetPipelineCacheData(vk->device, vk->pipeline_cache, size, bytes),
                         "read the pipeline cache", err);
}

nib_status nib_vk_load_pipelines(nib_gpu *gpu, const void *bytes, size_t size, nib_error *err) {
    const nib_vk *vk = nib_vk_of(gpu);
    VkPipelineCache loaded;
    NIB_TRY(create_cache(vk, bytes, size, &loaded, err));
    VkResult result = vk->api.MergePipelineCaches(vk->device, vk->pipeline_cache, 1, &loaded);
    vk->api.DestroyPipelineCache(vk->device, loaded, vk->theirs.host_allocator);
    return nib_vk_status(result, "load the pipeline cache", err);
}

nib_status nib_vk_create_layouts(nib_vk *vk, nib_error *err) {
    VkDescriptorSetLayoutBinding bindings[NIB_VK_WRITTEN_IMAGE + 1];
    for (uint32_t i = 0; i < NIB_COUNT(bindings); i++)
        bindings[i] =
            (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    bindings[NIB_VK_READ_IMAGE].descriptorType = VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE;
    bindings[NIB_VK_WRITTEN_IMAGE].descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    VkDescriptorSetLayoutCreateInfo set_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .bindingCount = NIB_COUNT(bindings), .pBindings = bindings};
    VkDescriptorSetLayout set_layout;
    NIB_VK_TRY(vk->api.CreateDescriptorSetLayout(vk->device, &set_info, vk->theirs.host_allocator, &set_layout),
               "create a set layout");
    vk->set_layout = set_layout;
    VkPushConstantRange params = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * NIB_MAX_PARAM_WORDS};
    VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
                                       .pSetLayouts = &set_layout, .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &params};
    VkPipelineLayout layout;
    NIB_VK_TRY(vk->api.CreatePipelineLayout(vk->device, &info, vk->theirs.host_allocator, &layout),
               "create a pipeline layout");
    vk->pipeline_layout = layout;
    return create_cache(vk, NULL, 0, &vk->pipeline_cache, err);
}

void nib_vk_destroy_layouts(nib_vk *vk) {
    if (vk->pipeline_cache)
        vk->api.DestroyPipelineCache(vk->device, vk->pipeline_cache, vk->theirs.host_allocator);
    if (vk->pipeline_layout)
        vk->api.DestroyPipelineLayout(vk->device, vk->pipeline_layout, vk->theirs.host_allocator);
    if (vk->set_layout)
        vk->api.DestroyDescriptorSetLayout(vk->device, vk->set_layout, vk->theirs.host_allocator);
}

bool nib_vk_choose_variant(const nib_gpu *gpu, const nib_span *spans, nib_pipeline_key *key) {
    (void)spans;
    for (key->variant = NIB_COUNT(key->shader->variants); key->variant--;) {
        const nib_spirv *variant = &key->shader->variants[key->variant];
        key->features = variant->features;
        key->common.subgroup = variant->features & NIB_FEATURE_SUBGROUPS ? gpu->info.subgroup_size : 1;
        if (variant->halves && !(variant->features & ~gpu->info.features))
            return true;
    }
    return false;
}

typedef struct compile_job {
    const nib_vk *vk;
    nib_pipeline *pipeline;
    VkResult result;
} compile_job;

static uint32_t *unpack(const nib_spirv *variant) {
    size_t count = variant->size / sizeof(uint32_t);
    uint32_t *words = NIB_NEW(uint32_t, count);
    const uint16_t *next = variant->halves;
    for (size_t i = 0; words && i < count; i++) {
        bool is_wide = *next == NIB_WIDE_WORD;
        words[i] = is_wide ? (uint32_t)next[1] << 16 | next[2] : *next;
        next += is_wide ? 3 : 1;
    }
    return words;
}

static void compile_words(compile_job *job, uint32_t *words) {
    const nib_vk *vk = job->vk;
    const nib_pipeline_key *key = &job->pipeline->key;
    const nib_spirv *variant = &key->shader->variants[key->variant];
    size_t count = variant->size / sizeof *words;
    if (vk->base.info.is_software)
        count = nib_prune_spirv(words, count, key->constants);
    VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = count * sizeof *words,
                                       .pCode = words};
    VkShaderModule module;
    job->result = vk->api.CreateShaderModule(vk->device, &source, vk->theirs.host_allocator, &module);
    if (job->result < 0)
        return;
    VkSpecializationMapEntry entries[NIB_MAX_CONSTANTS];
    for (uint32_t i = 0; i < NIB_MAX_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    VkSpecializationInfo constants = {NIB_MAX_CONSTANTS, entries, sizeof key->constants, key->constants};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module, .pName = "main", .pSpecializationInfo = &constants},
        .flags = vk->base.has_statistics ? VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR : 0,
        .layout = vk->pipeline_layout,
    };
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pin = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL, key->common.subgroup};
    if (variant->features & NIB_FEATURE_SUBGROUPS && vk->choices.pins_subgroup_size)
        info.stage.pNext = &pin;
    // Shaders number their threads by subgroup and lane.
    if (variant->features & NIB_FEATURE_SUBGROUPS && vk->choices.asks_full_subgroups)
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    // NVIDIA's driver checks every address unless it is told not to, even on a device with no robust access.
    VkPipelineRobustnessCreateInfoEXT robustness = {
        VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT,
        .storageBuffers = key->checks_bounds ? VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS_EXT
                                             : VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT,
    };
    if (vk->controls_robustness)
        info.pNext = &robustness;
    VkPipeline handle;
    job->result =
        vk->api.CreateComputePipelines(vk->device, vk->pipeline_cache, 1, &info, vk->theirs.host_allocator, &handle);
    if (job->result >= 0)
        job->pipeline->handle = (uint64_t)handle;
    vk->api.DestroyShaderModule(vk->device, module, vk->theirs.host_allocator);
}

static void compile_one(void *jobs, size_t index) {
    compile_job *job = (compile_job *)jobs + index;
    const nib_pipeline_key *key = &job->pipeline->key;
    uint32_t *words = unpack(&key->shader->variants[key->variant]);
    job->result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (words)
        compile_words(job, words);
    free(words);
}

nib_status nib_vk_compile(nib_gpu *gpu, nib_pipeline **pipelines, size_t count, nib_error *err) {
    compile_job *jobs = NIB_NEW(compile_job, count);
    if (!jobs)
        return nib_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        jobs[i] = (compile_job){nib_vk_of(gpu), pipelines[i]};
    nib_parallel_for(count, COMPILE_THREADS, compile_one, jobs);
    nib_status status = NIB_OK;
    for (size_t i = 0; i < count && !status; i++) {
        status = nib_vk_status(jobs[i].result, "compile it", err);
        if (status)
            nib_error_prefix(err, "shader %s", pipelines[i]->key.shader->name);
    }
    free(jobs);
    return status;
}

static double value_of(const VkPipelineExecutableStatisticKHR *statistic) {
    switch (statistic->format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR:
        return statistic->value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR:
        return (double)statistic->value.i64;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR:
        return (double)statistic->value.u64;
    default:
        return statistic->value.f64;
    }
}

// A compute pipeline has one executable.
void nib_vk_statistics(const nib_gpu *gpu, const nib_pipeline *pipeline, char *text, size_t size) {
    const nib_vk *vk = (const nib_vk *)gpu;
    PFN_vkGetPipelineExecutableStatisticsKHR get = (PFN_vkGetPipelineExecutableStatisticsKHR)vk->api.GetDeviceProcAddr(
        vk->device, "vkGetPipelineExecutableStatisticsKHR");
    VkPipelineExecutableInfoKHR executable = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                              .pipeline = nib_vk_pipeline_of(pipeline)};
    uint32_t count = MAX_STATISTICS;
    VkPipelineExecutableStatisticKHR *all = NIB_NEW(VkPipelineExecutableStatisticKHR, count);
    for (uint32_t i = 0; all && i < count; i++)
        all[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR;
    if (!all || !get || get(vk->device, &executable, &count, all) < 0)
        count = 0;
    for (uint32_t i = 0; i < count; i++) {
        size_t used = strlen(text);
        snprintf(text + used, size - used, "; %s = %.15g", all[i].name, value_of(&all[i]));
    }
    free(all);
}

void nib_vk_pipeline_destroy(nib_gpu *gpu, nib_pipeline *pipeline) {
    nib_vk *vk = nib_vk_of(gpu);
    vk->api.DestroyPipeline(vk->device, nib_vk_pipeline_of(pipeline), vk->theirs.host_allocator);
}
