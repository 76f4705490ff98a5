#include "gpu/null/null.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

static const double OPERATIONS_A_SECOND = 1e12; // by the clock that marks read

typedef struct null_op {
    enum { DISPATCH, COPY, MARK } kind;
    nib_dispatch dispatch;
    nib_span from, to;
    double seconds; // of a mark, once it has run
} null_op;

typedef struct null_cmd {
    nib_cmd base;
    null_op *ops;
    size_t count, capacity;
    bool is_queued;
    struct null_cmd *next; // in the queue
} null_cmd;

typedef struct null_gpu {
    nib_gpu base;
    nib_null_device device;
    null_cmd *queue; // the oldest first
    double clock;
} null_gpu;

typedef struct null_buffer {
    nib_buffer base;
    uint8_t *bytes;
} null_buffer;

void *nib_null_bytes(nib_span span) {
    return (uint8_t *)(uintptr_t)span.buffer + span.offset; // NOLINT(performance-no-int-to-ptr): a handle is an integer
}

static nib_status buffer_create(nib_gpu *gpu, uint64_t size, nib_memory memory, nib_buffer **buffer, nib_error *err) {
    null_buffer *made = NIB_NEW(null_buffer, 1);
    uint8_t *bytes = NIB_NEW(uint8_t, size);
    if (!made || !bytes) {
        free(made);
        free(bytes);
        return nib_out_of_memory(err);
    }
    made->bytes = bytes;
    made->base = (nib_buffer){.gpu = gpu,
                              .span = {.buffer = (uintptr_t)bytes, .size = size},
                              .memory = memory,
                              .host = memory == NIB_MEMORY_DEVICE ? NULL : bytes};
    *buffer = &made->base;
    return NIB_OK;
}

static void buffer_destroy(nib_buffer *buffer) {
    free(((null_buffer *)buffer)->bytes);
    free(buffer);
}

static uint64_t memory_left(const nib_gpu *gpu) {
    const uint64_t *budget = ((const null_gpu *)gpu)->device.budget;
    return budget ? *budget - NIB_MIN(*budget, gpu->allocated) : UINT64_MAX;
}

static void run_dispatch(null_gpu *gpu, const nib_dispatch *d) {
    uint32_t all = nib_dispatch_groups(d), groups = NIB_MIN(d->groups[0] * d->groups[1] * d->groups[2], all);
    double slowness = gpu->device.slowness ? gpu->device.slowness(gpu->device.user, d) : 1;
    gpu->clock += slowness * nib_dispatch_work(d) * groups / all / OPERATIONS_A_SECOND;
    if (gpu->device.run && d->params.common.first_group + groups == all)
        gpu->device.run(gpu->device.user, d);
}

static void run_oldest(null_gpu *gpu) {
    null_cmd *cmd = gpu->queue;
    gpu->queue = cmd->next;
    cmd->is_queued = false;
    for (null_op *op = cmd->ops; op < cmd->ops + cmd->count; op++) {
        if (op->kind == DISPATCH)
            run_dispatch(gpu, &op->dispatch);
        else if (op->kind == COPY)
            memcpy(nib_null_bytes(op->to), nib_null_bytes(op->from), (size_t)op->from.size);
        else
            op->seconds = gpu->clock;
    }
}

static nib_status cmd_poll(nib_cmd *cmd, bool block, bool *finished, nib_error *err) {
    null_gpu *gpu = (null_gpu *)cmd->gpu;
    const nib_null_device *device = &gpu->device;
    (void)err;
    while (((null_cmd *)cmd)->is_queued && (block || !device->has_progressed || device->has_progressed(device->user)))
        run_oldest(gpu);
    *finished = !((null_cmd *)cmd)->is_queued;
    return NIB_OK;
}

static nib_status cmd_submit(nib_cmd *submitted, nib_error *err) {
    null_cmd *cmd = (null_cmd *)submitted, **end = &((null_gpu *)submitted->gpu)->queue;
    if (cmd->is_queued)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd was submitted again before its work had finished");
    while (*end)
        end = &(*end)->next;
    *end = cmd;
    cmd->next = NULL;
    cmd->is_queued = true;
    return NIB_OK;
}

static nib_status cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err) {
    *cmd = (nib_cmd *)NIB_NEW(null_cmd, 1);
    if (!*cmd)
        return nib_out_of_memory(err);
    (*cmd)->gpu = (*cmd)->plan.gpu = gpu;
    return NIB_OK;
}

static nib_status cmd_reset(nib_cmd *cmd, nib_error *err) {
    bool finished;
    cmd_poll(cmd, true, &finished, err);
    ((null_cmd *)cmd)->count = cmd->mark_count = 0;
    return NIB_OK;
}

static void cmd_destroy(nib_cmd *cmd) {
    cmd_reset(cmd, NULL);
    free(((null_cmd *)cmd)->ops);
    free(cmd);
}

static nib_status add_op(nib_cmd *recording, const null_op *op, nib_error *err) {
    null_cmd *cmd = (null_cmd *)recording;
    if (cmd->is_queued)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd was recorded into before its work had finished");
    if (!NIB_RESERVE(cmd->ops, cmd->capacity, cmd->count + 1))
        return nib_out_of_memory(err);
    cmd->ops[cmd->count++] = *op;
    return NIB_OK;
}

static nib_status cmd_barrier(nib_cmd *cmd, nib_error *err) {
    (void)cmd;
    (void)err;
    return NIB_OK;
}

static nib_status cmd_copy(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err) {
    return add_op(cmd, &(null_op){.kind = COPY, .from = from, .to = to}, err);
}

static nib_status cmd_record(nib_cmd *cmd, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    for (size_t i = 0; i < count; i++)
        NIB_TRY(add_op(cmd, &(null_op){.kind = DISPATCH, .dispatch = dispatches[i]}, err));
    return NIB_OK;
}

static nib_status cmd_mark(nib_cmd *cmd, nib_error *err) {
    cmd->mark_count++;
    return add_op(cmd, &(null_op){.kind = MARK}, err);
}

static nib_status cmd_read_marks(nib_cmd *marked, double *seconds, uint32_t count, nib_error *err) {
    const null_cmd *cmd = (null_cmd *)marked;
    if (count > marked->mark_count)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%u marks were asked for, and %u recorded", count, marked->mark_count);
    for (const null_op *op = cmd->ops; count; op++) {
        if (op->kind == MARK) {
            *seconds++ = op->seconds;
            count--;
        }
    }
    return NIB_OK;
}

static bool choose_variant(const nib_gpu *gpu, const nib_span *spans, nib_pipeline_key *key) {
    (void)gpu;
    (void)spans;
    key->common.subgroup = 1;
    return true;
}

static nib_status compile(nib_gpu *gpu, nib_pipeline **pipelines, size_t count, nib_error *err) {
    (void)gpu;
    (void)err;
    for (size_t i = 0; i < count; i++)
        pipelines[i]->handle = 1;
    return NIB_OK;
}

static void close_gpu(nib_gpu *gpu) {
    nib_gpu_release(gpu);
    free(gpu);
}

static const nib_backend_ops OPS = {
    .close = close_gpu,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .memory_left = memory_left,
    .cmd_create = cmd_create,
    .cmd_destroy = cmd_destroy,
    .cmd_reset = cmd_reset,
    .cmd_barrier = cmd_barrier,
    .cmd_copy = cmd_copy,
    .cmd_mark = cmd_mark,
    .cmd_read_marks = cmd_read_marks,
    .cmd_submit = cmd_submit,
    .cmd_poll = cmd_poll,
    .cmd_record = cmd_record,
    .choose_variant = choose_variant,
    .compile = compile,
};

static void describe(nib_gpu *gpu, const nib_null_device *device) {
    enum { CORES = 64, SUBGROUP_SIZE = 32, MATRIX_SIZE = 16 };
    gpu->info = (nib_gpu_info){
        .name = "null",
        .driver = "none",
        .device_count = 1,
        .features = device->features,
        .subgroup_size = device->features & NIB_FEATURE_SUBGROUPS ? SUBGROUP_SIZE : 0,
        .span_alignment = NIB_ANY_SPAN_ALIGNMENT,
        .max_invocations = 1024,
        .max_shared_bytes = 48 << 10,
        .max_workgroups = 65535,
        .max_binding_bytes = 1U << 31,
        .max_buffer_bytes = 1U << 31,
        .memory_bytes = (uint64_t)16 << 30,
    };
    gpu->host_bytes = device->host_bytes;
    nib_gpu_settle(gpu, device->vendor, CORES);
    if (device->features & NIB_FEATURE_MATRIX)
        gpu->matrix = (nib_matrix_shape){.m = MATRIX_SIZE, .n = MATRIX_SIZE, .k = MATRIX_SIZE};
    gpu->knows_fragments = gpu->matrix.k && device->vendor == NIB_VENDOR_NVIDIA;
    gpu->is_verified = gpu->has_tried_matrices = true; // it could not pass a self-test
}

nib_status nib_null_open(const nib_null_device *device, nib_gpu **gpu, nib_error *err) {
    null_gpu *made = NIB_NEW(null_gpu, 1);
    *gpu = NULL;
    if (!made)
        return nib_out_of_memory(err);
    made->device = *device;
    nib_status status = nib_gpu_init(&made->base, &OPS, &device->limits, err);
    if (status) {
        close_gpu(&made->base);
        return status;
    }
    describe(&made->base, device);
    *gpu = &made->base;
    return NIB_OK;
}
