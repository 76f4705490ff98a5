// Recording and submitting. WebGPU cannot replay a command buffer, so a nib_cmd keeps its ops, with their bindings and
// parameters, and each submission encodes them again.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/webgpu/device.h"

enum { PARAMS_A_CHUNK = 64, CHUNK_BYTES = PARAMS_A_CHUNK * NIB_WG_ALIGNMENT, SIGNAL_BYTES = 8 };

typedef enum cmd_state { EMPTY, BORROWING, RECORDING, RECORDED, RUNNING } cmd_state;

// A range that the work uses, of a buffer that the host sees.
typedef struct transfer {
    nib_span span;
    uint8_t *host;
    bool is_upload;
} transfer;

typedef struct wg_cmd {
    nib_cmd base;
    cmd_state state;
    nib_wg_handle encoder; // the caller's
    nib_wg_op *ops;
    size_t op_count, op_capacity;
    transfer *transfers;
    size_t transfer_count, transfer_capacity;
    nib_wg_handle *chunks; // of parameters
    size_t chunk_count, chunk_capacity, params_used;
    nib_wg_handle mailbox, clock;
    uint8_t *mail;
    size_t mail_size, mail_capacity;
    nib_buffer *ticks; // receives the marks
} wg_cmd;

static nib_wg_host *host_of(const wg_cmd *cmd) {
    return nib_wg_of(cmd->base.gpu)->host;
}

static nib_status reserve_ops(wg_cmd *cmd, size_t count, nib_error *err) {
    if (cmd->state > RECORDING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd was submitted: reset it before recording more");
    if (!NIB_RESERVE(cmd->ops, cmd->op_capacity, cmd->op_count + count))
        return nib_out_of_memory(err);
    if (cmd->state == EMPTY)
        cmd->state = RECORDING;
    return NIB_OK;
}

static void drop_ops(wg_cmd *cmd, size_t kept) {
    for (; cmd->op_count > kept; cmd->op_count--)
        if (cmd->ops[cmd->op_count - 1].verb == NIB_WG_DISPATCH)
            nib_wg_release(host_of(cmd), NIB_WG_BINDINGS, cmd->ops[cmd->op_count - 1].second);
}

// Hands the ops to the caller's encoder, if there is one.
static nib_status pass_on(wg_cmd *cmd, nib_error *err) {
    if (cmd->state != BORROWING)
        return NIB_OK;
    nib_status status = nib_wg_encode(host_of(cmd), cmd->encoder, cmd->ops, cmd->op_count, err);
    drop_ops(cmd, 0);
    return status;
}

static nib_status add_op(wg_cmd *cmd, nib_wg_op op, nib_error *err) {
    NIB_TRY(reserve_ops(cmd, 1, err));
    cmd->ops[cmd->op_count++] = op;
    return pass_on(cmd, err);
}

static nib_status note_span(wg_cmd *cmd, nib_span span, nib_error *err) {
    const nib_buffer *buffer = span.size ? nib_wg_find_host_buffer(nib_wg_of(cmd->base.gpu), span) : NULL;
    if (!buffer)
        return NIB_OK;
    if (cmd->state == BORROWING)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "on WebGPU a slice cannot go into your encoder: submit its nib_cmd beside that");
    if (!NIB_RESERVE(cmd->transfers, cmd->transfer_capacity, cmd->transfer_count + 1))
        return nib_out_of_memory(err);
    cmd->transfers[cmd->transfer_count++] =
        (transfer){span, (uint8_t *)buffer->host + span.offset, buffer->memory == NIB_MEMORY_UPLOAD};
    return NIB_OK;
}

nib_status nib_webgpu_record_into(nib_cmd *base, struct WGPUCommandEncoderImpl *encoder, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    if (base->gpu->info.backend != NIB_BACKEND_WEBGPU || !encoder)
        return nib_fail(err, NIB_BAD_ARGUMENT, "record_into needs a nib_cmd of a WebGPU device and an encoder");
    if (cmd->state > BORROWING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd holds work of its own: reset it first");
    cmd->encoder = (uintptr_t)encoder;
    cmd->state = BORROWING;
    return NIB_OK;
}

nib_status nib_wg_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err) {
    wg_cmd *created = NIB_NEW(wg_cmd, 1);
    if (!created)
        return nib_out_of_memory(err);
    created->base.gpu = created->base.plan.gpu = gpu;
    *cmd = &created->base;
    return NIB_OK;
}

void nib_wg_cmd_destroy(nib_cmd *base) {
    wg_cmd *cmd = (wg_cmd *)base;
    cmd->transfer_count = 0; // their buffers may have gone
    nib_cmd_wait(base, NULL);
    drop_ops(cmd, 0);
    for (size_t i = 0; i < cmd->chunk_count; i++)
        nib_wg_release(host_of(cmd), NIB_WG_UNIFORM, cmd->chunks[i]);
    nib_wg_release(host_of(cmd), NIB_WG_MAILBOX, cmd->mailbox);
    nib_wg_release(host_of(cmd), NIB_WG_CLOCK, cmd->clock);
    nib_buffer_destroy(cmd->ticks);
    free(cmd->ops);
    free(cmd->transfers);
    free(cmd->chunks);
    free(cmd->mail);
    free(cmd);
}

nib_status nib_wg_cmd_reset(nib_cmd *base, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    NIB_TRY(nib_cmd_wait(base, err));
    drop_ops(cmd, 0);
    cmd->transfer_count = cmd->params_used = cmd->base.mark_count = 0;
    cmd->state = EMPTY;
    return NIB_OK;
}

nib_status nib_wg_cmd_barrier(nib_cmd *base, nib_error *err) {
    return reserve_ops((wg_cmd *)base, 1, err);
}

nib_status nib_wg_cmd_copy(nib_cmd *base, nib_span from, nib_span to, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    if (from.buffer == to.buffer)
        return nib_fail(err, NIB_UNSUPPORTED, "copy: from and to are in one buffer, which WebGPU does not allow");
    NIB_TRY(add_op(cmd, (nib_wg_op){NIB_WG_COPY, from.buffer, to.buffer, {from.offset, to.offset, from.size}}, err));
    NIB_TRY(note_span(cmd, from, err));
    return note_span(cmd, nib_subspan(to, 0, from.size), err);
}

// Adds as many dispatches as the current chunk has room for the parameters of.
static nib_status add_dispatches(wg_cmd *cmd, const nib_dispatch *dispatches, size_t count, size_t *added,
                                 nib_error *err) {
    size_t chunk = cmd->params_used / PARAMS_A_CHUNK, first = cmd->params_used % PARAMS_A_CHUNK;
    if (chunk == cmd->chunk_count) {
        if (!NIB_RESERVE(cmd->chunks, cmd->chunk_capacity, chunk + 1))
            return nib_out_of_memory(err);
        NIB_TRY(nib_wg_create(host_of(cmd), NIB_WG_UNIFORM, CHUNK_BYTES, &cmd->chunks[chunk], err));
        cmd->chunk_count++;
    }
    *added = NIB_MIN(count, PARAMS_A_CHUNK - first);
    nib_span span = {cmd->chunks[chunk], first * NIB_WG_ALIGNMENT, *added * NIB_WG_ALIGNMENT};
    uint8_t image[CHUNK_BYTES];
    memset(image, 0, (size_t)span.size);
    for (size_t i = 0; i < *added; i++) {
        const nib_dispatch *d = &dispatches[i];
        memcpy(image + i * NIB_WG_ALIGNMENT, &d->params, sizeof d->params);
        NIB_TRY(nib_wg_bind(nib_wg_of(cmd->base.gpu), d, nib_subspan(span, i * NIB_WG_ALIGNMENT, sizeof d->params),
                            &cmd->ops[cmd->op_count], err));
        cmd->op_count++;
        for (size_t j = 0; j < NIB_MAX_BINDINGS; j++)
            NIB_TRY(note_span(cmd, d->spans[j], err));
    }
    cmd->params_used += *added;
    return nib_wg_write(host_of(cmd), span, image, err);
}

nib_status nib_wg_cmd_record(nib_cmd *base, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    size_t ops_before = cmd->op_count;
    NIB_TRY(nib_compile(base->gpu, dispatches, count, err));
    nib_status status = reserve_ops(cmd, count, err);
    for (size_t done = 0, added = 0; done < count && !status; done += added)
        status = add_dispatches(cmd, dispatches + done, count - done, &added, err);
    if (status)
        drop_ops(cmd, ops_before);
    return status ? status : pass_on(cmd, err);
}

nib_status nib_wg_cmd_mark(nib_cmd *base, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    if (cmd->base.mark_count == NIB_MAX_MARKS)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a nib_cmd has room for %d marks", NIB_MAX_MARKS);
    if (!cmd->clock)
        NIB_TRY(nib_wg_create(host_of(cmd), NIB_WG_CLOCK, NIB_MAX_MARKS, &cmd->clock, err));
    if (!cmd->ticks)
        NIB_TRY(
            nib_buffer_create_in(base->gpu, NIB_MAX_MARKS * sizeof(uint64_t), NIB_MEMORY_READBACK, &cmd->ticks, err));
    NIB_TRY(add_op(cmd, (nib_wg_op){NIB_WG_MARK, cmd->clock, 0, {cmd->base.mark_count}}, err));
    cmd->base.mark_count++;
    return NIB_OK;
}

// Has `reader` bring the marks of `cmd` to the host.
static nib_status add_ticks(wg_cmd *reader, const wg_cmd *cmd, nib_error *err) {
    uint32_t count = cmd->base.mark_count;
    NIB_TRY(add_op(reader, (nib_wg_op){NIB_WG_RESOLVE, cmd->clock, cmd->ticks->span.buffer, {count}}, err));
    return note_span(reader, nib_subspan(cmd->ticks->span, 0, count * sizeof(uint64_t)), err);
}

// For work that the caller submitted.
static nib_status fetch_ticks(const wg_cmd *cmd, nib_error *err) {
    nib_cmd *reader;
    NIB_TRY(nib_cmd_create(cmd->base.gpu, &reader, err));
    nib_status status = add_ticks((wg_cmd *)reader, cmd, err);
    if (!status)
        status = nib_cmd_submit(reader, err);
    if (!status)
        status = nib_cmd_wait(reader, err);
    nib_cmd_destroy(reader);
    return status;
}

nib_status nib_wg_cmd_read_marks(nib_cmd *base, double *seconds, uint32_t count, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    if (count > cmd->base.mark_count)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%u marks were asked for, and %u recorded", count, cmd->base.mark_count);
    if (cmd->state == RECORDING || cmd->state == RUNNING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "marks can be read only once their work has finished");
    if (cmd->state == BORROWING)
        NIB_TRY(fetch_ticks(cmd, err));
    const uint64_t *ticks = cmd->ticks->host;
    for (uint32_t i = 0; i < count; i++)
        seconds[i] = (double)(ticks[i] - ticks[0]) * nib_wg_tick_seconds(host_of(cmd));
    return NIB_OK;
}

static nib_status reserve_mail(wg_cmd *cmd, nib_error *err) {
    cmd->mail_size = 0;
    for (const transfer *t = cmd->transfers; t < cmd->transfers + cmd->transfer_count; t++)
        cmd->mail_size += t->is_upload ? 0 : (size_t)t->span.size;
    cmd->mail_size = NIB_MAX(cmd->mail_size, SIGNAL_BYTES);
    if (cmd->mail_size <= cmd->mail_capacity)
        return NIB_OK;
    nib_wg_release(host_of(cmd), NIB_WG_MAILBOX, cmd->mailbox);
    free(cmd->mail);
    cmd->mailbox = cmd->mail_capacity = 0;
    cmd->mail = nib_alloc(cmd->mail_size, 1);
    if (!cmd->mail)
        return nib_out_of_memory(err);
    NIB_TRY(nib_wg_create(host_of(cmd), NIB_WG_MAILBOX, cmd->mail_size, &cmd->mailbox, err));
    cmd->mail_capacity = cmd->mail_size;
    return NIB_OK;
}

// Ends the ops with those that post their results, or else a few bytes of anything.
static nib_status finish(wg_cmd *cmd, nib_error *err) {
    if (cmd->base.mark_count)
        NIB_TRY(add_ticks(cmd, cmd, err));
    NIB_TRY(reserve_ops(cmd, cmd->transfer_count + 1, err));
    NIB_TRY(reserve_mail(cmd, err));
    uint64_t posted = 0;
    for (const transfer *t = cmd->transfers; t < cmd->transfers + cmd->transfer_count; t++) {
        if (t->is_upload)
            continue;
        cmd->ops[cmd->op_count++] =
            (nib_wg_op){NIB_WG_POST, t->span.buffer, cmd->mailbox, {t->span.offset, posted, t->span.size}};
        posted += t->span.size;
    }
    if (!posted)
        cmd->ops[cmd->op_count++] = (nib_wg_op){NIB_WG_POST,
                                                nib_wg_of(cmd->base.gpu)->placeholders[false]->span.buffer,
                                                cmd->mailbox,
                                                {0, 0, SIGNAL_BYTES}};
    cmd->state = RECORDED;
    return NIB_OK;
}

nib_status nib_wg_cmd_submit(nib_cmd *base, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    if (cmd->state == BORROWING)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd records into your encoder, which you submit");
    NIB_TRY(nib_cmd_wait(base, err));
    if (cmd->state != RECORDED)
        NIB_TRY(finish(cmd, err));
    for (const transfer *t = cmd->transfers; t < cmd->transfers + cmd->transfer_count; t++)
        if (t->is_upload)
            NIB_TRY(nib_wg_write(host_of(cmd), t->span, t->host, err));
    NIB_TRY(nib_wg_submit(host_of(cmd), cmd->ops, cmd->op_count, cmd->mailbox, cmd->mail_size, err));
    cmd->state = RUNNING;
    return NIB_OK;
}

nib_status nib_wg_cmd_poll(nib_cmd *base, bool block, bool *finished, nib_error *err) {
    wg_cmd *cmd = (wg_cmd *)base;
    *finished = cmd->state != RUNNING;
    if (*finished)
        return NIB_OK;
    NIB_TRY(nib_wg_collect(host_of(cmd), cmd->mailbox, block, cmd->mail, finished, err));
    if (!*finished)
        return NIB_OK;
    const uint8_t *mail = cmd->mail;
    for (const transfer *t = cmd->transfers; t < cmd->transfers + cmd->transfer_count; t++) {
        if (t->is_upload)
            continue;
        memcpy(t->host, mail, (size_t)t->span.size);
        mail += t->span.size;
    }
    cmd->state = RECORDED;
    return NIB_OK;
}
