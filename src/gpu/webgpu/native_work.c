// Objects and submissions on wgpu-native. It aborts on submitting what is invalid, so every call is made in error
// scopes.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/webgpu/native.h"

enum { COMPILE_THREADS = 8 };

typedef enum mailbox_state { IDLE, MAPPING, MAPPED, FAILED } mailbox_state;

typedef struct mailbox {
    WGPUBuffer buffer;
    size_t size;
    WGPUSubmissionIndex submission;
    _Atomic mailbox_state state; // any thread that polls may set it
} mailbox;

typedef struct program {
    WGPUComputePipeline pipeline;
    WGPUBindGroupLayout layout;
} program;

static void *pointer_of(nib_wg_handle handle) {
    return (void *)(uintptr_t)handle; // NOLINT(performance-no-int-to-ptr)
}

static nib_status lost(nib_error *err) {
    return nib_fail(err, NIB_DEVICE_LOST, "the GPU was lost: close it and open it again");
}

static void begin_scopes(nib_wg_host *host) {
    nib_mutex_lock(host->lock);
    host->DevicePushErrorScope(host->device, WGPUErrorFilter_Validation);
    host->DevicePushErrorScope(host->device, WGPUErrorFilter_OutOfMemory);
}

// wgpu's messages run over many indented lines.
static void note_error(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message, void *caught,
                       void *unused) {
    (void)status, (void)unused;
    nib_error *error = caught;
    if (type == WGPUErrorType_NoError || error->status)
        return;
    size_t length = 0;
    for (size_t i = 0; i < message.length && message.data[i] && length + 1 < sizeof error->message; i++)
        if ((unsigned char)message.data[i] > ' ')
            error->message[length++] = message.data[i];
        else if (length && error->message[length - 1] != ' ')
            error->message[length++] = ' ';
    error->status = type == WGPUErrorType_OutOfMemory ? NIB_NO_MEMORY : NIB_DRIVER_ERROR;
}

static nib_status end_scopes(nib_wg_host *host, const char *action, nib_error *err) {
    nib_error caught = {0};
    for (int i = 0; i < 2; i++)
        host->DevicePopErrorScope(host->device, (WGPUPopErrorScopeCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous,
                                                                                note_error, &caught});
    nib_mutex_unlock(host->lock);
    if (host->is_lost)
        return lost(err);
    return caught.status ? nib_fail(err, caught.status, "WebGPU could not %s: %s", action, caught.message) : NIB_OK;
}

nib_status nib_wg_create(nib_wg_host *host, nib_wg_kind kind, uint64_t size, nib_wg_handle *handle, nib_error *err) {
    *handle = 0;
    if (kind == NIB_WG_CLOCK && !host->DeviceHasFeature(host->device, WGPUFeatureName_TimestampQuery))
        return nib_fail(err, NIB_UNSUPPORTED, "this WebGPU device has no clock: it lacks the feature timestamp-query");
    mailbox *box = kind == NIB_WG_MAILBOX ? NIB_NEW(mailbox, 1) : NULL;
    if (kind == NIB_WG_MAILBOX && !box)
        return nib_out_of_memory(err);
    WGPUBufferDescriptor buffer = {.usage = WGPUBufferUsage_CopyDst, .size = size};
    buffer.usage |= box ? WGPUBufferUsage_MapRead
                    : kind == NIB_WG_UNIFORM
                        ? WGPUBufferUsage_Uniform
                        : WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_QueryResolve;
    WGPUQuerySetDescriptor clock = {.type = WGPUQueryType_Timestamp, .count = (uint32_t)size};
    begin_scopes(host);
    void *created = kind == NIB_WG_CLOCK ? (void *)host->DeviceCreateQuerySet(host->device, &clock)
                                         : (void *)host->DeviceCreateBuffer(host->device, &buffer);
    nib_status status = end_scopes(host, "allocate memory", err);
    if (box) {
        box->buffer = created;
        created = box;
    }
    if (status)
        nib_wg_release(host, kind, (uintptr_t)created);
    else
        *handle = (uintptr_t)created;
    return status; // NOLINT(clang-analyzer-unix.Malloc): the handle holds it
}

void nib_wg_release(nib_wg_host *host, nib_wg_kind kind, nib_wg_handle handle) {
    void *object = pointer_of(handle);
    if (!object)
        return;
    if (kind == NIB_WG_MAILBOX) {
        mailbox *box = object;
        if (box->state == MAPPING) { // only on a lost device. This calls back at once
            begin_scopes(host);
            host->BufferUnmap(box->buffer);
            end_scopes(host, "", NULL);
        }
        host->BufferRelease(box->buffer);
        free(box);
    } else if (kind == NIB_WG_PROGRAM) {
        program *p = object;
        host->ComputePipelineRelease(p->pipeline);
        host->BindGroupLayoutRelease(p->layout);
        free(p);
    } else if (kind == NIB_WG_CLOCK) {
        host->QuerySetRelease(object);
    } else if (kind == NIB_WG_BINDINGS) {
        host->BindGroupRelease(object);
    } else {
        host->BufferRelease(object);
    }
}

typedef struct compile_jobs {
    nib_wg_host *host;
    nib_wg_source *sources;
} compile_jobs;

static void compile_one(void *jobs, size_t index) {
    nib_wg_host *host = ((compile_jobs *)jobs)->host;
    nib_wg_source *source = &((compile_jobs *)jobs)->sources[index];
    program *p = NIB_NEW(program, 1);
    if (!p)
        return;
    WGPUBindGroupLayoutEntry entries[NIB_WG_PARAMS_BINDING + 1] = {
        {NULL, NIB_WG_PARAMS_BINDING, WGPUShaderStage_Compute, {NULL, WGPUBufferBindingType_Uniform}}};
    size_t count = 1;
    for (uint32_t i = 0; i < NIB_WG_PARAMS_BINDING; i++) {
        WGPUBufferBindingType type =
            source->writable >> i & 1 ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage;
        if (source->bound >> i & 1)
            entries[count++] = (WGPUBindGroupLayoutEntry){NULL, i, WGPUShaderStage_Compute, {NULL, type}};
    }
    WGPUStringView name = {source->name, WGPU_STRLEN};
    WGPUShaderSourceWGSL text = {{NULL, WGPUSType_ShaderSourceWGSL}, {source->text, WGPU_STRLEN}};
    WGPUShaderModule module =
        host->DeviceCreateShaderModule(host->device, &(WGPUShaderModuleDescriptor){&text.chain, name});
    p->layout =
        host->DeviceCreateBindGroupLayout(host->device, &(WGPUBindGroupLayoutDescriptor){NULL, name, count, entries});
    WGPUPipelineLayout layout =
        host->DeviceCreatePipelineLayout(host->device, &(WGPUPipelineLayoutDescriptor){NULL, name, 1, &p->layout});
    p->pipeline = host->DeviceCreateComputePipeline(
        host->device, &(WGPUComputePipelineDescriptor){NULL, name, layout, {NULL, module, {"main", WGPU_STRLEN}}});
    host->PipelineLayoutRelease(layout);
    host->ShaderModuleRelease(module);
    source->program = (uintptr_t)p;
}

nib_status nib_wg_create_programs(nib_wg_host *host, nib_wg_source *sources, size_t count, nib_error *err) {
    begin_scopes(host);
    nib_parallel_for(count, COMPILE_THREADS, compile_one, &(compile_jobs){host, sources});
    nib_status status = end_scopes(host, "compile a shader", err);
    for (size_t i = 0; i < count && !status; i++)
        if (!sources[i].program)
            status = nib_out_of_memory(err);
    for (size_t i = 0; i < count && status; i++) {
        nib_wg_release(host, NIB_WG_PROGRAM, sources[i].program);
        sources[i].program = 0;
    }
    return status;
}

nib_status nib_wg_create_bindings(nib_wg_host *host, nib_wg_handle program_handle, const nib_span *spans,
                                  nib_wg_handle *bindings, nib_error *err) {
    WGPUBindGroupEntry entries[NIB_WG_PARAMS_BINDING + 1];
    WGPUBindGroupDescriptor descriptor = {.layout = ((program *)pointer_of(program_handle))->layout,
                                          .entries = entries};
    for (uint32_t i = 0; i <= NIB_WG_PARAMS_BINDING; i++)
        if (spans[i].size)
            entries[descriptor.entryCount++] =
                (WGPUBindGroupEntry){NULL, i, pointer_of(spans[i].buffer), spans[i].offset, spans[i].size};
    begin_scopes(host);
    WGPUBindGroup group = host->DeviceCreateBindGroup(host->device, &descriptor);
    nib_status status = end_scopes(host, "bind a kernel's spans", err);
    if (status)
        host->BindGroupRelease(group);
    else
        *bindings = (uintptr_t)group;
    return status;
}

nib_status nib_wg_write(nib_wg_host *host, nib_span to, const void *bytes, nib_error *err) {
    begin_scopes(host);
    host->QueueWriteBuffer(host->queue, pointer_of(to.buffer), to.offset, bytes, (size_t)to.size);
    return end_scopes(host, "write to a buffer", err);
}

// A run of dispatches, or a mark. Returns the op after them.
static const nib_wg_op *encode_pass(nib_wg_host *host, WGPUCommandEncoder encoder, const nib_wg_op *op,
                                    const nib_wg_op *end) {
    bool marks = op->verb == NIB_WG_MARK;
    WGPUComputePassTimestampWrites mark = {pointer_of(op->first), WGPU_QUERY_SET_INDEX_UNDEFINED,
                                           (uint32_t)op->numbers[0]};
    WGPUComputePassEncoder pass = host->CommandEncoderBeginComputePass(
        encoder, &(WGPUComputePassDescriptor){.timestampWrites = marks ? &mark : NULL});
    for (; op < end && op->verb == NIB_WG_DISPATCH; op++) {
        host->ComputePassEncoderSetPipeline(pass, ((program *)pointer_of(op->first))->pipeline);
        host->ComputePassEncoderSetBindGroup(pass, 0, pointer_of(op->second), 0, NULL);
        host->ComputePassEncoderDispatchWorkgroups(pass, (uint32_t)op->numbers[0], (uint32_t)op->numbers[1],
                                                   (uint32_t)op->numbers[2]);
    }
    host->ComputePassEncoderEnd(pass);
    host->ComputePassEncoderRelease(pass);
    return op + marks;
}

static void encode(nib_wg_host *host, WGPUCommandEncoder encoder, const nib_wg_op *op, const nib_wg_op *end) {
    while (op < end) {
        if (op->verb == NIB_WG_DISPATCH || op->verb == NIB_WG_MARK) {
            op = encode_pass(host, encoder, op, end);
            continue;
        }
        WGPUBuffer to = op->verb == NIB_WG_POST ? ((mailbox *)pointer_of(op->second))->buffer : pointer_of(op->second);
        if (op->verb == NIB_WG_RESOLVE)
            host->CommandEncoderResolveQuerySet(encoder, pointer_of(op->first), 0, (uint32_t)op->numbers[0], to, 0);
        else
            host->CommandEncoderCopyBufferToBuffer(encoder, pointer_of(op->first), op->numbers[0], to, op->numbers[1],
                                                   op->numbers[2]);
        op++;
    }
}

nib_status nib_wg_encode(nib_wg_host *host, nib_wg_handle encoder, const nib_wg_op *ops, size_t count, nib_error *err) {
    begin_scopes(host);
    encode(host, pointer_of(encoder), ops, ops + count);
    return end_scopes(host, "record a kernel", err);
}

static void note_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *box, void *unused) {
    (void)message, (void)unused;
    ((mailbox *)box)->state = status == WGPUMapAsyncStatus_Success ? MAPPED : FAILED;
}

nib_status nib_wg_submit(nib_wg_host *host, const nib_wg_op *ops, size_t count, nib_wg_handle mailbox_handle,
                         size_t size, nib_error *err) {
    mailbox *box = pointer_of(mailbox_handle);
    begin_scopes(host);
    WGPUCommandEncoder encoder = host->DeviceCreateCommandEncoder(host->device, NULL);
    encode(host, encoder, ops, ops + count);
    WGPUCommandBuffer commands = host->CommandEncoderFinish(encoder, NULL);
    nib_status status = end_scopes(host, "record work", err);
    if (!status) {
        begin_scopes(host);
        box->submission = host->QueueSubmitForIndex(host->queue, 1, &commands);
        box->size = size;
        box->state = MAPPING;
        host->BufferMapAsync(box->buffer, WGPUMapMode_Read, 0, size,
                             (WGPUBufferMapCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous, note_mapped, box});
        status = end_scopes(host, "submit work", err);
    }
    host->CommandBufferRelease(commands);
    host->CommandEncoderRelease(encoder);
    return status;
}

nib_status nib_wg_collect(nib_wg_host *host, nib_wg_handle mailbox_handle, bool block, void *bytes, bool *finished,
                          nib_error *err) {
    mailbox *box = pointer_of(mailbox_handle);
    for (bool again = true; again && box->state == MAPPING && !host->is_lost; again = block)
        host->DevicePoll(host->device, block, block ? &box->submission : NULL);
    if (host->is_lost || box->state == FAILED)
        return lost(err);
    *finished = box->state == MAPPED;
    if (*finished) {
        memcpy(bytes, host->BufferGetConstMappedRange(box->buffer, 0, box->size), box->size);
        host->BufferUnmap(box->buffer);
        box->state = IDLE;
    }
    return NIB_OK;
}

double nib_wg_tick_seconds(nib_wg_host *host) {
    return 1e-9 * host->QueueGetTimestampPeriod(host->queue);
}
