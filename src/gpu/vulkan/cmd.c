// Recording and submitting: command buffers, their descriptors and their timestamps.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/vulkan/device.h"

enum { SETS_PER_POOL = 128 };

typedef enum cmd_state { EMPTY, BORROWING, RECORDING, RECORDED, RUNNING } cmd_state;

typedef struct vk_cmd {
    nib_cmd base;
    cmd_state state;
    VkCommandBuffer target, own;
    VkCommandPool command_pool;
    VkFence fence;
    VkDescriptorPool *pools;
    size_t pool_count, pool_capacity, sets_used;
    VkQueryPool marks;
} vk_cmd;

static const VkPipelineStageFlags WORK = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
static const VkAccessFlags WRITES = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
static const VkAccessFlags READS = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

static nib_vk *device_of(const vk_cmd *cmd) {
    return nib_vk_of(cmd->base.gpu);
}

static VkBuffer buffer_of(nib_span span) {
    return (VkBuffer)span.buffer; // NOLINT(performance-no-int-to-ptr): a span holds the handle as an integer
}

// The memory dependency has to stay: without it an H100 gives wrong results.
static void barrier(vk_cmd *cmd, VkPipelineStageFlags from, VkAccessFlags written, VkPipelineStageFlags to,
                    VkAccessFlags used) {
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, written, used};
    device_of(cmd)->api.CmdPipelineBarrier(cmd->target, from, to, 0, 1, &memory, 0, NULL, 0, NULL);
}

static nib_status create_own(vk_cmd *cmd, nib_error *err) {
    nib_vk *vk = device_of(cmd);
    if (!cmd->fence) {
        VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
        VkFence fence;
        NIB_VK_TRY(vk->api.CreateFence(vk->device, &info, vk->theirs.host_allocator, &fence), "create a fence");
        cmd->fence = fence;
    }
    if (!cmd->command_pool) {
        VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, 0, vk->queue_family};
        VkCommandPool pool;
        NIB_VK_TRY(vk->api.CreateCommandPool(vk->device, &info, vk->theirs.host_allocator, &pool),
                   "create a command pool");
        cmd->command_pool = pool;
    }
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, cmd->command_pool,
                                        VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    return nib_vk_status(vk->api.AllocateCommandBuffers(vk->device, &info, &cmd->own), "create a command buffer", err);
}

// Makes cmd->target a command buffer that is recording.
static nib_status begin(vk_cmd *cmd, nib_error *err) {
    if (cmd->state == BORROWING || cmd->state == RECORDING)
        return NIB_OK;
    if (cmd->state != EMPTY)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd was submitted: reset it before recording more");
    if (!cmd->own)
        NIB_TRY(create_own(cmd, err));
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    NIB_VK_TRY(device_of(cmd)->api.BeginCommandBuffer(cmd->own, &info), "begin a command buffer");
    cmd->target = cmd->own;
    cmd->state = RECORDING;
    if (device_of(cmd)->adopted) // its queue may draw as well
        barrier(cmd, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT, WORK, READS | WRITES);
    else
        barrier(cmd, WORK, WRITES, WORK, READS | WRITES);
    return NIB_OK;
}

nib_status nib_vulkan_record_into(nib_cmd *base, VkCommandBuffer commands, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    if (base->gpu->info.backend != NIB_BACKEND_VULKAN || !commands)
        return nib_fail(err, NIB_BAD_ARGUMENT, "record_into needs a nib_cmd of a Vulkan device and a command buffer");
    if (cmd->state != EMPTY && cmd->state != BORROWING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd holds work in its own command buffer: reset it first");
    cmd->target = commands;
    cmd->state = BORROWING;
    return NIB_OK;
}

nib_status nib_vk_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err) {
    vk_cmd *created = NIB_NEW(vk_cmd, 1);
    if (!created)
        return nib_out_of_memory(err);
    created->base.gpu = created->base.plan.gpu = gpu;
    *cmd = &created->base;
    return NIB_OK;
}

void nib_vk_cmd_destroy(nib_cmd *base) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    nib_cmd_wait(base, NULL);
    for (size_t i = 0; i < cmd->pool_count; i++)
        vk->api.DestroyDescriptorPool(vk->device, cmd->pools[i], vk->theirs.host_allocator);
    vk->api.DestroyQueryPool(vk->device, cmd->marks, vk->theirs.host_allocator);
    vk->api.DestroyCommandPool(vk->device, cmd->command_pool, vk->theirs.host_allocator);
    vk->api.DestroyFence(vk->device, cmd->fence, vk->theirs.host_allocator);
    free(cmd->pools);
    free(cmd);
}

nib_status nib_vk_cmd_reset(nib_cmd *base, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    NIB_TRY(nib_cmd_wait(base, err));
    if (cmd->command_pool)
        NIB_VK_TRY(vk->api.ResetCommandPool(vk->device, cmd->command_pool, 0), "reset a command buffer");
    for (size_t i = 0; i * SETS_PER_POOL < cmd->sets_used; i++)
        vk->api.ResetDescriptorPool(vk->device, cmd->pools[i], 0);
    cmd->sets_used = cmd->base.mark_count = 0;
    cmd->state = EMPTY;
    return NIB_OK;
}

nib_status nib_vk_cmd_barrier(nib_cmd *base, nib_error *err) {
    NIB_TRY(begin((vk_cmd *)base, err));
    barrier((vk_cmd *)base, WORK, WRITES, WORK, READS | WRITES);
    return NIB_OK;
}

nib_status nib_vk_cmd_show_host(nib_cmd *base, nib_error *err) {
    NIB_TRY(begin((vk_cmd *)base, err));
    barrier((vk_cmd *)base, WORK, WRITES, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    return NIB_OK;
}

nib_status nib_vk_cmd_copy(nib_cmd *base, nib_span from, nib_span to, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    NIB_TRY(begin(cmd, err));
    VkBufferCopy region = {from.offset, to.offset, from.size};
    device_of(cmd)->api.CmdCopyBuffer(cmd->target, buffer_of(from), buffer_of(to), 1, &region);
    return NIB_OK;
}

// Push descriptors are no quicker on an H100, and not every device has them.
static nib_status allocate_set(vk_cmd *cmd, VkDescriptorSet *set, nib_error *err) {
    nib_vk *vk = device_of(cmd);
    size_t pool = cmd->sets_used / SETS_PER_POOL;
    if (pool == cmd->pool_count) {
        if (!nib_reserve((void *)&cmd->pools, &cmd->pool_capacity, pool + 1, sizeof(VkDescriptorPool)))
            return nib_out_of_memory(err);
        VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_PER_POOL * NIB_MAX_BINDINGS},
                                        {VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, SETS_PER_POOL},
                                        {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, SETS_PER_POOL}};
        VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = SETS_PER_POOL,
                                           .poolSizeCount = 3, .pPoolSizes = sizes};
        NIB_VK_TRY(vk->api.CreateDescriptorPool(vk->device, &info, vk->theirs.host_allocator, &cmd->pools[pool]),
                   "create descriptors");
        cmd->pool_count++;
    }
    VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, cmd->pools[pool], 1,
                                        &vk->set_layout};
    NIB_VK_TRY(vk->api.AllocateDescriptorSets(vk->device, &info, set), "allocate descriptors");
    cmd->sets_used++;
    return NIB_OK;
}

static nib_status bind(vk_cmd *cmd, const nib_dispatch *d, nib_error *err) {
    nib_vk *vk = device_of(cmd);
    VkDescriptorSet set;
    NIB_TRY(allocate_set(cmd, &set, err));
    VkDescriptorBufferInfo buffers[NIB_MAX_BINDINGS];
    VkWriteDescriptorSet writes[NIB_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i < NIB_MAX_BINDINGS; i++) {
        nib_span span = d->spans[i].size ? d->spans[i] : vk->placeholder->span;
        buffers[i] = (VkDescriptorBufferInfo){buffer_of(span), span.offset, span.size};
        writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, NULL, set,        i, 0, 1,
                                           VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,      NULL, &buffers[i]};
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    VkDescriptorImageInfo image = {VK_NULL_HANDLE, (VkImageView)d->image.view, (VkImageLayout)d->image.layout};
    writes[NIB_MAX_BINDINGS] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                                      NULL,
                                                      set,
                                                      d->image.is_written ? NIB_VK_WRITTEN_IMAGE : NIB_VK_READ_IMAGE,
                                                      0,
                                                      1,
                                                      d->image.is_written ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
                                                                          : VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
                                                      &image};
    vk->api.UpdateDescriptorSets(vk->device, NIB_MAX_BINDINGS + (d->image.view != 0), writes, 0, NULL);
    vk->api.CmdBindDescriptorSets(cmd->target, VK_PIPELINE_BIND_POINT_COMPUTE, vk->pipeline_layout, 0, 1, &set, 0,
                                  NULL);
    return NIB_OK;
}

nib_status nib_vk_cmd_record(nib_cmd *base, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    NIB_TRY(nib_compile(base->gpu, dispatches, count, err));
    NIB_TRY(begin(cmd, err));
    for (const nib_dispatch *d = dispatches; d < dispatches + count; d++) {
        if (d > dispatches && !d->concurrent)
            barrier(cmd, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
                    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
        vk->api.CmdBindPipeline(cmd->target, VK_PIPELINE_BIND_POINT_COMPUTE, nib_vk_pipeline_of(d->pipeline));
        NIB_TRY(bind(cmd, d, err));
        vk->api.CmdPushConstants(cmd->target, vk->pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof d->params,
                                 &d->params);
        vk->api.CmdDispatch(cmd->target, d->groups[0], d->groups[1], d->groups[2]);
    }
    return NIB_OK;
}

nib_status nib_vk_cmd_mark(nib_cmd *base, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    if (vk->timestamp_bits == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "this GPU's queue has no clock");
    if (cmd->base.mark_count == NIB_MAX_MARKS)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a nib_cmd has room for %d marks", NIB_MAX_MARKS);
    NIB_TRY(begin(cmd, err));
    if (!cmd->marks) {
        VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                      .queryCount = NIB_MAX_MARKS};
        VkQueryPool marks;
        NIB_VK_TRY(vk->api.CreateQueryPool(vk->device, &info, vk->theirs.host_allocator, &marks), "create timestamps");
        cmd->marks = marks;
    }
    if (cmd->base.mark_count == 0)
        vk->api.CmdResetQueryPool(cmd->target, cmd->marks, 0, NIB_MAX_MARKS);
    vk->api.CmdWriteTimestamp(cmd->target, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, cmd->marks, cmd->base.mark_count++);
    if (!vk->mark_scratch)
        return NIB_OK;
    // On Apple's GPUs MoltenVK takes a timestamp only once Metal's compute encoder ends. A copy ends it.
    nib_span scratch = vk->mark_scratch->span;
    barrier(cmd, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_ACCESS_TRANSFER_WRITE_BIT);
    uint64_t half = scratch.size / 2;
    return nib_vk_cmd_copy(base, nib_subspan(scratch, 0, half), nib_subspan(scratch, half, half), err);
}

nib_status nib_vk_cmd_read_marks(nib_cmd *base, double *seconds, uint32_t count, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    if (count > cmd->base.mark_count)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%u marks were asked for, and %u recorded", count, cmd->base.mark_count);
    if (cmd->state == RECORDING || cmd->state == RUNNING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "marks can be read only once their work has finished");
    uint64_t *ticks = NIB_NEW(uint64_t, count);
    if (!ticks)
        return nib_out_of_memory(err);
    VkResult result = vk->api.GetQueryPoolResults(vk->device, cmd->marks, 0, count, count * sizeof *ticks, ticks,
                                                  sizeof *ticks, VK_QUERY_RESULT_64_BIT);
    uint64_t mask = UINT64_MAX >> (64 - vk->timestamp_bits);
    for (uint32_t i = 0; i < count; i++)
        seconds[i] = (double)((ticks[i] - ticks[0]) & mask) * vk->properties.limits.timestampPeriod * 1e-9;
    free(ticks);
    if (result == VK_NOT_READY)
        return nib_fail(err, NIB_BAD_ARGUMENT, "marks can be read only once their work has finished");
    return nib_vk_status(result, "read timestamps", err);
}

nib_status nib_vk_cmd_submit(nib_cmd *base, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    if (!vk->queue)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this call submits work, and the device was adopted without a queue");
    if (cmd->state == BORROWING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd records into your command buffer, which you submit");
    NIB_TRY(nib_cmd_wait(base, err));
    if (cmd->state != RECORDED) {
        NIB_TRY(nib_vk_cmd_show_host(base, err));
        NIB_VK_TRY(vk->api.EndCommandBuffer(cmd->own), "end a command buffer");
        cmd->state = RECORDED;
    }
    NIB_VK_TRY(vk->api.ResetFences(vk->device, 1, &cmd->fence), "reset a fence");
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &cmd->own};
    nib_mutex_lock(vk->queue_lock);
    if (vk->theirs.lock_queue)
        vk->theirs.lock_queue(vk->theirs.user);
    VkResult result = vk->api.QueueSubmit(vk->queue, 1, &info, cmd->fence);
    if (vk->theirs.unlock_queue)
        vk->theirs.unlock_queue(vk->theirs.user);
    nib_mutex_unlock(vk->queue_lock);
    NIB_VK_TRY(result, "submit work");
    cmd->state = RUNNING;
    return NIB_OK;
}

nib_status nib_vk_cmd_poll(nib_cmd *base, bool block, bool *finished, nib_error *err) {
    vk_cmd *cmd = (vk_cmd *)base;
    nib_vk *vk = device_of(cmd);
    VkResult result = VK_SUCCESS;
    if (cmd->state == RUNNING) {
        do
            result = vk->api.WaitForFences(vk->device, 1, &cmd->fence, VK_TRUE, block ? UINT64_MAX : 0);
        while (block && result == VK_TIMEOUT);
        if (result == VK_SUCCESS)
            cmd->state = RECORDED;
    }
    *finished = result == VK_SUCCESS;
    return nib_vk_status(result, "wait for the GPU", err);
}
