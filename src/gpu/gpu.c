// The functions of gpu.h that run no shader: their checks, and what is the same on every back end.
#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"
#include "gpu/checks.h"

enum { STAGING_BYTES = 32 << 20 };

nib_status nib_gpu_read_options(const nib_gpu_options *theirs, nib_gpu_options *ours, nib_error *err) {
    *ours = (nib_gpu_options){sizeof *ours};
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_gpu_options, ours, theirs, err));
    const struct {
        const char *name;
        uint64_t value, least;
    } limits[] = {
        {"invocations", ours->max_invocations, 128},     {"shared bytes", ours->max_shared_bytes, 16384},
        {"workgroups", ours->max_workgroups, 16},        {"binding bytes", ours->max_binding_bytes, 65536},
        {"buffer bytes", ours->max_buffer_bytes, 65536},
    };
    for (size_t i = 0; i < NIB_COUNT(limits); i++)
        if (limits[i].value != 0 && limits[i].value < limits[i].least)
            return nib_fail(err, NIB_BAD_ARGUMENT, "the limit on %s is %" PRIu64 ", needs at least %" PRIu64,
                            limits[i].name, limits[i].value, limits[i].least);
    return ours->tuning ? nib_check_tuning_name(ours->tuning, err) : NIB_OK;
}

#define LOWER(limit, option) ((limit) = (option) != 0 && (option) < (limit) ? (option) : (limit))

void nib_gpu_warn(const nib_gpu *gpu, const char *message) {
    if (gpu->options.log)
        gpu->options.log(gpu->options.log_user, NIB_LOG_WARNING, message);
}

uint64_t nib_gpu_capacity(const nib_gpu *gpu) {
    uint64_t left = gpu->ops->memory_left ? gpu->ops->memory_left(gpu) : UINT64_MAX;
    return NIB_MIN(gpu->most_bytes, nib_sat_add(gpu->allocated, left));
}

void nib_gpu_settle(nib_gpu *gpu, uint32_t vendor, uint32_t cores) {
    nib_gpu_info *info = &gpu->info;
    gpu->tuning =
        gpu->options.tuning ? nib_tuning_named(gpu->options.tuning, cores) : nib_tuning_for(vendor, cores, info);
    gpu->class_tuning = gpu->tuning;
    info->tuning = gpu->options.tuning = gpu->tuning.name; // the caller's string need not last
    if (gpu->options.logs_statistics && !gpu->has_statistics)
        nib_gpu_warn(gpu, "this driver gives no statistics of its pipelines");
    LOWER(info->max_invocations, gpu->options.max_invocations);
    LOWER(info->max_shared_bytes, gpu->options.max_shared_bytes);
    LOWER(info->max_workgroups, gpu->options.max_workgroups);
    LOWER(info->memory_bytes, gpu->options.max_memory_bytes);
    gpu->most_bytes = info->memory_bytes;
    info->memory_bytes = nib_gpu_capacity(gpu);
    if (gpu->options.forbids_host_memory)
        gpu->host_bytes = 0;
    LOWER(info->max_buffer_bytes, gpu->options.max_buffer_bytes);
    LOWER(info->max_binding_bytes, gpu->options.max_binding_bytes);
    info->max_buffer_bytes &= ~(uint64_t)255;
    info->max_binding_bytes = NIB_MIN(info->max_binding_bytes, info->max_buffer_bytes) & ~(uint64_t)255;
}

nib_status nib_gpu_init(nib_gpu *gpu, const nib_backend_ops *ops, const nib_gpu_options *options, nib_error *err) {
    gpu->ops = ops;
    gpu->options = *options;
    gpu->pipelines.lock = nib_mutex_create();
    gpu->pipelines.compiling = nib_mutex_create();
    gpu->planning = nib_mutex_create();
    gpu->self_testing = nib_mutex_create();
    return gpu->pipelines.lock && gpu->pipelines.compiling && gpu->planning && gpu->self_testing
               ? NIB_OK
               : nib_out_of_memory(err);
}

void nib_gpu_release(nib_gpu *gpu) {
    nib_pipelines_close(gpu);
    nib_mutex_destroy(gpu->planning);
    nib_mutex_destroy(gpu->self_testing);
}

uint64_t nib_gpu_memory_in_use(const nib_gpu *gpu) {
    return gpu->allocated;
}

const nib_gpu_info *nib_gpu_get_info(const nib_gpu *gpu) {
    return &gpu->info;
}

nib_status nib_buffer_create_in(nib_gpu *gpu, uint64_t size, nib_memory memory, nib_buffer **buffer, nib_error *err) {
    *buffer = NULL;
    if (size > gpu->info.max_buffer_bytes)
        return nib_fail(err, NIB_NO_MEMORY, "a buffer of %" PRIu64 " bytes is larger than this GPU's limit of %" PRIu64,
                        size, gpu->info.max_buffer_bytes);
    size = nib_buffer_size_for(size);
    uint64_t counted = memory == NIB_MEMORY_DEVICE ? size : 0, before = atomic_fetch_add(&gpu->allocated, counted);
    bool over_limit = counted && gpu->options.max_memory_bytes && before + counted > gpu->options.max_memory_bytes;
    nib_status status = over_limit ? NIB_NO_MEMORY : gpu->ops->buffer_create(gpu, size, memory, buffer, err);
    if (status)
        atomic_fetch_sub(&gpu->allocated, counted);
    if (status == NIB_NO_MEMORY && counted && gpu->info.memory_bytes == UINT64_MAX)
        return nib_fail(err, status, "out of GPU memory: %.1f MB more did not fit beside %.1f MB", (double)size / 1e6,
                        (double)before / 1e6);
    if (status == NIB_NO_MEMORY && counted)
        return nib_fail(err, status,
                        "out of GPU memory: %.1f MB more did not fit beside %.1f MB, on a device of %.1f MB",
                        (double)size / 1e6, (double)before / 1e6, (double)nib_gpu_capacity(gpu) / 1e6);
    return status;
}

nib_status nib_buffer_create(nib_gpu *gpu, uint64_t size, nib_buffer **buffer, nib_error *err) {
    return nib_buffer_create_in(gpu, size, NIB_MEMORY_DEVICE, buffer, err);
}

void nib_buffer_destroy(nib_buffer *buffer) {
    if (!buffer)
        return;
    if (buffer->memory == NIB_MEMORY_DEVICE)
        atomic_fetch_sub(&buffer->gpu->allocated, buffer->span.size);
    buffer->gpu->ops->buffer_destroy(buffer);
}

nib_span nib_buffer_span(const nib_buffer *buffer) {
    return buffer->span;
}

static nib_status copy_and_wait(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err) {
    NIB_TRY(nib_cmd_reset(cmd, err));
    NIB_TRY(cmd->gpu->ops->cmd_copy(cmd, from, to, err));
    NIB_TRY(nib_cmd_submit(cmd, err));
    return nib_cmd_wait(cmd, err);
}

// One of `in` and `out` is NULL.
static nib_status transfer(nib_gpu *gpu, nib_span span, const uint8_t *in, uint8_t *out, size_t size, nib_error *err) {
    nib_span_use use = {"the span", &span, size};
    NIB_TRY(nib_check_spans(gpu, in ? "write" : "read", &use, 1, err));
    if (size == 0)
        return NIB_OK;
    size_t piece = (size_t)NIB_MIN(NIB_MIN(size, STAGING_BYTES), gpu->info.max_buffer_bytes);
    nib_buffer *staging;
    nib_cmd *cmd = NULL;
    NIB_TRY(nib_buffer_create_in(gpu, piece, in ? NIB_MEMORY_UPLOAD : NIB_MEMORY_READBACK, &staging, err));
    nib_status status = nib_cmd_create(gpu, &cmd, err);
    for (size_t done = 0; done < size && !status; done += piece) {
        size_t count = NIB_MIN(piece, size - done);
        // WebGPU copies only whole words, so the rest of a last one is read and written back.
        size_t copied = gpu->info.backend == NIB_BACKEND_WEBGPU ? NIB_ROUND_UP(count, 4) : count;
        nib_span host = nib_subspan(staging->span, 0, copied), device = nib_subspan(span, done, copied);
        if (in && copied > count)
            status = transfer(gpu, device, NULL, staging->host, copied, err);
        if (in)
            memcpy(staging->host, in + done, count);
        if (!status)
            status = copy_and_wait(cmd, in ? host : device, in ? device : host, err);
        if (out && !status)
            memcpy(out + done, staging->host, count);
    }
    nib_cmd_destroy(cmd);
    nib_buffer_destroy(staging);
    return status;
}

nib_status nib_gpu_write(nib_gpu *gpu, nib_span to, const void *bytes, size_t size, nib_error *err) {
    if (!bytes && size)
        return nib_fail(err, NIB_BAD_ARGUMENT, "write: bytes is NULL");
    return transfer(gpu, to, bytes, NULL, size, err);
}

nib_status nib_gpu_read(nib_gpu *gpu, nib_span from, void *bytes, size_t size, nib_error *err) {
    if (!bytes && size)
        return nib_fail(err, NIB_BAD_ARGUMENT, "read: bytes is NULL");
    return transfer(gpu, from, NULL, bytes, size, err);
}

nib_status nib_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err) {
    *cmd = NULL;
    return gpu->ops->cmd_create(gpu, cmd, err);
}

void nib_cmd_destroy(nib_cmd *cmd) {
    if (!cmd)
        return;
    nib_plan_free(&cmd->plan);
    cmd->gpu->ops->cmd_destroy(cmd);
}

nib_status nib_cmd_reset(nib_cmd *cmd, nib_error *err) {
    return cmd->gpu->ops->cmd_reset(cmd, err);
}

nib_status nib_cmd_barrier(nib_cmd *cmd, nib_error *err) {
    return cmd->gpu->ops->cmd_barrier(cmd, err);
}

nib_status nib_cmd_copy(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err) {
    if (from.size % 4 != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "copy: from has %" PRIu64 " bytes, needs a multiple of 4", from.size);
    nib_span_use uses[] = {{"from", &from, from.size}, {"to", &to, from.size, true}};
    NIB_TRY(nib_check_spans(cmd->gpu, "copy", uses, NIB_COUNT(uses), err));
    return from.size ? cmd->gpu->ops->cmd_copy(cmd, from, to, err) : NIB_OK;
}

nib_status nib_cmd_submit(nib_cmd *cmd, nib_error *err) {
    return cmd->gpu->ops->cmd_submit(cmd, err);
}

nib_status nib_cmd_poll(nib_cmd *cmd, bool *finished, nib_error *err) {
    return cmd->gpu->ops->cmd_poll(cmd, false, finished, err);
}

nib_status nib_cmd_wait(nib_cmd *cmd, nib_error *err) {
    bool finished;
    return cmd->gpu->ops->cmd_poll(cmd, true, &finished, err);
}

nib_status nib_cmd_mark(nib_cmd *cmd, nib_error *err) {
    return cmd->gpu->ops->cmd_mark(cmd, err);
}

nib_status nib_cmd_read_marks(nib_cmd *cmd, double *seconds, uint32_t count, nib_error *err) {
    return count ? cmd->gpu->ops->cmd_read_marks(cmd, seconds, count, err) : NIB_OK;
}

nib_status nib_cmd_flush_plan(nib_cmd *cmd, nib_error *err) {
    nib_status status = nib_plan_status(&cmd->plan, err);
    if (!status && cmd->plan.count)
        status = cmd->gpu->ops->cmd_record(cmd, cmd->plan.dispatches, cmd->plan.count, err);
    nib_plan_clear(&cmd->plan);
    return status;
}
