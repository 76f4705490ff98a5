#include "vulkan/pipeline.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

enum { COMPILE_THREADS = 8 };

nib_status nib_vk_pipelines_open(nib_vk *vk, nib_error *err) {
    vk->pipeline_lock = nib_mutex_create();
    if (!vk->pipeline_lock)
        return nib_out_of_memory(err);
    VkDescriptorSetLayoutBinding bindings[NIB_MAX_BINDINGS];
    for (uint32_t i = 0; i < NIB_MAX_BINDINGS; i++)
        bindings[i] =
            (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .bindingCount = NIB_MAX_BINDINGS, .pBindings = bindings};
    VkDescriptorSetLayout set_layout;
    NIB_VK_TRY(vk->api.CreateDescriptorSetLayout(vk->device, &set_info, NULL, &set_layout), "create a set layout");
    vk->set_layout = set_layout;
    VkPushConstantRange params = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * NIB_MAX_PARAM_WORDS};
    VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
                                       .pSetLayouts = &set_layout, .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &params};
    VkPipelineLayout layout;
    NIB_VK_TRY(vk->api.CreatePipelineLayout(vk->device, &info, NULL, &layout), "create a pipeline layout");
    vk->pipeline_layout = layout;
    return NIB_OK;
}

void nib_vk_pipelines_close(nib_vk *vk) {
    while (vk->pipelines) {
        nib_pipeline *pipeline = vk->pipelines;
        vk->pipelines = pipeline->next;
        vk->api.DestroyPipeline(vk->device, pipeline->handle, NULL);
        free(pipeline);
    }
    if (vk->pipeline_layout)
        vk->api.DestroyPipelineLayout(vk->device, vk->pipeline_layout, NULL);
    if (vk->set_layout)
        vk->api.DestroyDescriptorSetLayout(vk->device, vk->set_layout, NULL);
    nib_mutex_destroy(vk->pipeline_lock);
}

nib_pipeline *nib_vk_pipeline(nib_vk *vk, const nib_pipeline_key *key) {
    nib_mutex_lock(vk->pipeline_lock);
    nib_pipeline *pipeline = vk->pipelines;
    while (pipeline && (pipeline->key.variant != key->variant ||
                        memcmp(pipeline->key.constants, key->constants, sizeof key->constants) != 0))
        pipeline = pipeline->next;
    if (!pipeline) {
        pipeline = NIB_NEW(nib_pipeline, 1);
        if (pipeline) {
            *pipeline = (nib_pipeline){*key, .next = vk->pipelines};
            vk->pipelines = pipeline;
        }
    }
    nib_mutex_unlock(vk->pipeline_lock);
    return pipeline;
}

typedef struct compile_job {
    const nib_vk *vk;
    nib_pipeline *pipeline;
    VkResult result;
} compile_job;

static void compile_one(void *jobs, size_t index) {
    compile_job *job = (compile_job *)jobs + index;
    const nib_vk *vk = job->vk;
    const nib_pipeline_key *key = &job->pipeline->key;
    VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = key->variant->size,
                                       .pCode = key->variant->words};
    VkShaderModule module;
    job->result = vk->api.CreateShaderModule(vk->device, &source, NULL, &module);
    if (job->result < 0)
        return;
    VkSpecializationMapEntry entries[NIB_VK_MAX_CONSTANTS];
    for (uint32_t i = 0; i < NIB_VK_MAX_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    VkSpecializationInfo constants = {NIB_VK_MAX_CONSTANTS, entries, sizeof key->constants, key->constants};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module, .pName = "main", .pSpecializationInfo = &constants},
        .layout = vk->pipeline_layout,
    };
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pin = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL, vk->base.info.subgroup_size};
    if (key->variant->features & NIB_FEATURE_SUBGROUPS && vk->pins_subgroup_size) {
        info.stage.pNext = &pin;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    VkPipeline handle;
    job->result = vk->api.CreateComputePipelines(vk->device, VK_NULL_HANDLE, 1, &info, NULL, &handle);
    if (job->result >= 0)
        job->pipeline->handle = handle;
    vk->api.DestroyShaderModule(vk->device, module, NULL);
}

static nib_status compile_missing(nib_vk *vk, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    compile_job *jobs = NULL;
    size_t job_count = 0, capacity = 0;
    for (size_t i = 0; i < count; i++) {
        bool known = dispatches[i].pipeline->handle != VK_NULL_HANDLE;
        for (size_t j = 0; j < job_count && !known; j++)
            known = jobs[j].pipeline == dispatches[i].pipeline;
        if (known)
            continue;
        if (!NIB_RESERVE(jobs, capacity, job_count + 1)) {
            free(jobs);
            return nib_out_of_memory(err);
        }
        jobs[job_count++] = (compile_job){vk, dispatches[i].pipeline};
    }
    nib_parallel_for(job_count, COMPILE_THREADS, compile_one, jobs);
    nib_status status = NIB_OK;
    for (size_t i = 0; i < job_count && !status; i++) {
        status = nib_vk_status(jobs[i].result, "compile it", err);
        if (status)
            nib_error_prefix(err, "shader %s", jobs[i].pipeline->key.shader->name);
    }
    free(jobs);
    return status;
}

nib_status nib_vk_compile(nib_gpu *gpu, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    nib_vk *vk = nib_vk_of(gpu);
    nib_mutex_lock(vk->pipeline_lock);
    nib_status status = compile_missing(vk, dispatches, count, err);
    nib_mutex_unlock(vk->pipeline_lock);
    return status;
}
