#include "model/upload.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/system.h"
#include "gpu/fallback.h"

enum { BATCH_BYTES = 32 << 20, PIECE_BYTES = 2 << 20, MAX_PIECES = 64, READ_THREADS = 8 };
enum { STRIDED_PIECE_BYTES = 8 << 20 }; // of an array that is stored by column, which takes a read for each

typedef struct piece {
    nib_upload upload;
    nib_rows stored; // the file's rows that hold those of a grouped tensor
    uint8_t *host[NIB_ARRAYS];
    nib_error error;
} piece;

struct nib_uploader {
    nib_gpu *gpu;
    const nib_uploads *uploads;
    size_t next; // the upload and the row that the next batch starts with
    uint32_t next_row;
    uint64_t sent, total; // bytes
    nib_buffer *vectors, *staging[2], *raw;
    nib_cmd *cmds[2];
    uint32_t turn; // which of the two the pieces are for
    piece pieces[MAX_PIECES];
    size_t piece_count;
    uint64_t used;
};

static void read_piece(void *pieces, size_t index) {
    piece *p = (piece *)pieces + index;
    const nib_prepare_job *job = &p->upload.job;
    const nib_array *data = &job->format.arrays[NIB_DATA];
    if (p->upload.floats)
        memcpy(*p->host, p->upload.floats + nib_array_bytes(data, p->upload.first_row),
               (size_t)nib_array_bytes(data, job->rows));
    else if (nib_layout_is_grouped(job->format.layout))
        nib_tensor_read_arrays(p->upload.tensor, p->stored, p->host, &p->error);
    else
        nib_tensor_read(p->upload.tensor, p->upload.first_row, job->rows, job->format.layout, *p->host, &p->error);
}

static nib_status plan_batch(nib_plan *plan, const void *job, nib_error *err) {
    const nib_uploader *u = job;
    (void)err;
    for (size_t i = 0; i < u->piece_count; i++)
        nib_plan_prepare(plan, &u->pieces[i].upload.job);
    return NIB_OK;
}

static nib_status send_batch(nib_uploader *u, nib_error *err) {
    nib_cmd *cmd = u->cmds[u->turn];
    NIB_TRY(nib_cmd_reset(cmd, err));
    nib_parallel_for(u->piece_count, READ_THREADS, read_piece, u->pieces);
    for (size_t i = 0; i < u->piece_count; i++)
        if (u->pieces[i].error.status)
            return nib_fail(err, u->pieces[i].error.status, "%s", u->pieces[i].error.message);
    NIB_TRY(nib_cmd_copy(cmd, nib_subspan(u->staging[u->turn]->span, 0, u->used), u->raw->span, err));
    NIB_TRY(nib_cmd_barrier(cmd, err));
    NIB_TRY(nib_cmd_run_planner(cmd, plan_batch, u, err));
    u->turn ^= 1;
    u->sent += u->used;
    u->used = u->piece_count = 0;
    return nib_cmd_submit(cmd, err);
}

// Prepared rows are multiples of 16 bytes, so pieces of whole runs of 16 rows start on any span alignment. A piece
// takes at most half a binding, which leaves room to widen it to whole heads.
static uint32_t piece_rows(const nib_gpu *gpu, const nib_upload *upload) {
    enum { RUN_ROWS = 16 };
    const nib_weight_format *format = &upload->job.format;
    uint64_t bytes = format->arrays[NIB_DATA].arrangement >= NIB_BY_COLUMN ? STRIDED_PIECE_BYTES : PIECE_BYTES;
    bytes = NIB_MIN(bytes, gpu->info.max_binding_bytes / 2);
    return (uint32_t)NIB_MAX(bytes / nib_array_bytes(&format->arrays[NIB_DATA], RUN_ROWS), 1) * RUN_ROWS;
}

// Some of an upload's rows, with their arrays one after another at `offset`. Returns where they end.
static uint64_t cut_piece(const nib_upload *upload, nib_rows rows, uint64_t offset, piece *p) {
    nib_prepare_job *job = &p->upload.job;
    *p = (piece){.upload = *upload, .stored = {.first = upload->first_row + rows.first, .count = rows.count}};
    uint64_t spread = (job->interleave ? 2 : 1) * (uint64_t)job->format.row_bytes;
    p->upload.first_row = p->stored.first;
    if (nib_layout_is_grouped(job->format.layout)) {
        p->stored = nib_tensor_cover(upload->tensor, p->stored, &job->skipped_rows);
        job->rope_head = upload->tensor->rope.head;
        job->rope_size = upload->tensor->rope.turned;
    }
    job->rows = rows.count;
    job->source_rows = p->stored.count;
    job->first_row = p->upload.first_row;
    if (!job->row_places.size)
        job->prepared = nib_subspan(job->prepared, rows.first * spread, rows.count * spread);
    for (size_t i = 0; i < NIB_ARRAYS; i++) {
        uint64_t size = nib_array_bytes(&job->format.arrays[i], job->source_rows);
        job->arrays[i] = (nib_span){.offset = offset, .size = NIB_ROUND_UP(size, NIB_ANY_SPAN_ALIGNMENT)};
        offset += job->arrays[i].size;
    }
    return offset;
}

// Returns false if the batch has no room for it.
static bool add_piece(nib_uploader *u, const nib_upload *upload, nib_rows rows) {
    if (u->piece_count == MAX_PIECES || cut_piece(upload, rows, u->used, &(piece){0}) > u->raw->span.size)
        return false;
    piece *p = &u->pieces[u->piece_count++];
    u->used = cut_piece(upload, rows, u->used, p);
    for (size_t i = 0; i < NIB_ARRAYS; i++) {
        nib_span *span = &p->upload.job.arrays[i];
        p->host[i] = (uint8_t *)u->staging[u->turn]->host + span->offset;
        *span = nib_subspan(u->raw->span, span->offset, span->size);
    }
    return true;
}

static void fill_batch(nib_uploader *u) {
    for (; u->next < u->uploads->count; u->next++, u->next_row = 0) {
        const nib_upload *upload = &u->uploads->items[u->next];
        for (uint32_t count; u->next_row < upload->job.rows; u->next_row += count) {
            count = NIB_MIN(piece_rows(u->gpu, upload), upload->job.rows - u->next_row);
            if (!add_piece(u, upload, (nib_rows){u->next_row, count}))
                return;
        }
    }
}

static nib_status send_vectors(nib_uploader *u, nib_error *err) {
    nib_span to = u->uploads->vectors;
    NIB_TRY(nib_buffer_create_in(u->gpu, to.size, NIB_MEMORY_UPLOAD, &u->vectors, err));
    memcpy(u->vectors->host, u->uploads->vector_image, (size_t)to.size);
    NIB_TRY(nib_cmd_copy(u->cmds[1], u->vectors->span, to, err));
    return nib_cmd_submit(u->cmds[1], err);
}

void nib_uploads_free(nib_uploads *uploads) {
    free(uploads->items);
    free(uploads->vector_image);
}

nib_upload_sizes nib_uploads_measure(const nib_gpu *gpu, const nib_uploads *uploads) {
    nib_upload_sizes sizes = {0};
    for (const nib_upload *upload = uploads->items; upload < uploads->items + uploads->count; upload++) {
        for (nib_rows rows = {0}; rows.first < upload->job.rows; rows.first += rows.count) {
            rows.count = NIB_MIN(piece_rows(gpu, upload), upload->job.rows - rows.first);
            uint64_t size = cut_piece(upload, rows, 0, &(piece){0});
            sizes.total += size;
            sizes.largest_piece = NIB_MAX(sizes.largest_piece, size);
        }
    }
    return sizes;
}

nib_status nib_uploader_create(nib_gpu *gpu, const nib_uploads *uploads, nib_uploader **uploader, nib_error *err) {
    nib_uploader *u = *uploader = NIB_NEW(nib_uploader, 1);
    if (!u)
        return nib_out_of_memory(err);
    u->gpu = gpu;
    u->uploads = uploads;
    nib_upload_sizes sizes = nib_uploads_measure(gpu, uploads);
    u->total = sizes.total;
    // Batches are smaller if the weights leave little memory.
    uint64_t allocated = gpu->allocated, capacity = nib_gpu_capacity(gpu),
             left = capacity - NIB_MIN(allocated, capacity);
    uint64_t room = NIB_MIN(left / NIB_ANY_SPAN_ALIGNMENT * NIB_ANY_SPAN_ALIGNMENT, gpu->info.max_buffer_bytes);
    uint64_t size = NIB_MAX(sizes.largest_piece, NIB_MIN(NIB_MIN(sizes.total, BATCH_BYTES), room));
    NIB_TRY(nib_buffer_create(gpu, size, &u->raw, err));
    for (size_t i = 0; i < 2; i++) {
        NIB_TRY(nib_buffer_create_in(gpu, size, NIB_MEMORY_UPLOAD, &u->staging[i], err));
        NIB_TRY(nib_cmd_create(gpu, &u->cmds[i], err));
    }
    return uploads->vectors.size ? send_vectors(u, err) : NIB_OK;
}

void nib_uploader_destroy(nib_uploader *u) {
    if (!u)
        return;
    for (size_t i = 0; i < 2; i++)
        nib_cmd_destroy(u->cmds[i]);
    nib_buffer *buffers[] = {u->vectors, u->staging[0], u->staging[1], u->raw};
    for (size_t i = 0; i < NIB_COUNT(buffers); i++)
        nib_buffer_destroy(buffers[i]);
    free(u);
}

nib_status nib_uploader_advance(nib_uploader *u, bool block, bool *finished, nib_error *err) {
    bool is_free;
    *finished = false;
    NIB_TRY(u->gpu->ops->cmd_poll(u->cmds[u->turn], block, &is_free, err));
    if (!is_free)
        return NIB_OK;
    fill_batch(u);
    return u->piece_count ? send_batch(u, err) : u->gpu->ops->cmd_poll(u->cmds[u->turn ^ 1], block, finished, err);
}

float nib_uploader_share(const nib_uploader *u) {
    return (float)((double)u->sent / (double)u->total);
}
