#include "engine/upload.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/system.h"

enum { BATCH_BYTES = 32 << 20, PIECE_BYTES = 2 << 20, MAX_PIECES = 64, READ_THREADS = 8 };

typedef struct piece {
    nib_upload upload;
    uint8_t *host;
    nib_error error;
} piece;

typedef struct uploader {
    nib_gpu *gpu;
    nib_buffer *staging[2], *raw;
    nib_cmd *cmds[2];
    uint32_t turn; // which of the two the pieces are for
    piece pieces[MAX_PIECES];
    size_t piece_count;
    uint64_t used;
} uploader;

static void read_piece(void *pieces, size_t index) {
    piece *p = (piece *)pieces + index;
    const nib_prepare_job *job = &p->upload.job;
    nib_tensor_read(p->upload.tensor, p->upload.first_row, job->rows, job->format.layout, p->host, &p->error);
}

static nib_status send_batch(uploader *u, nib_error *err) {
    nib_cmd *cmd = u->cmds[u->turn];
    NIB_TRY(nib_cmd_reset(cmd, err)); // waits until the GPU is done with this staging buffer
    nib_parallel_for(u->piece_count, READ_THREADS, read_piece, u->pieces);
    for (size_t i = 0; i < u->piece_count; i++)
        if (u->pieces[i].error.status)
            return nib_fail(err, u->pieces[i].error.status, "%s", u->pieces[i].error.message);
    NIB_TRY(nib_cmd_copy(cmd, nib_subspan(u->staging[u->turn]->span, 0, u->used), u->raw->span, err));
    NIB_TRY(nib_cmd_barrier(cmd, err));
    for (size_t i = 0; i < u->piece_count; i++)
        u->gpu->ops->prepare(&cmd->plan, &u->pieces[i].upload.job);
    NIB_TRY(nib_cmd_flush_plan(cmd, err));
    u->turn ^= 1;
    u->used = u->piece_count = 0;
    return nib_cmd_submit(cmd, err);
}

// A multiple of 16, so that every piece starts on any span alignment.
static uint32_t piece_rows(const nib_gpu *gpu, const nib_upload *upload) {
    uint64_t bytes = NIB_MIN(PIECE_BYTES, gpu->info.max_buffer_bytes);
    return (uint32_t)NIB_MAX(bytes / upload->job.format.raw_row_bytes / 16, 1) * 16;
}

static uint64_t padded_size(const nib_upload *upload, uint32_t rows) {
    return NIB_ROUND_UP((uint64_t)rows * upload->job.format.raw_row_bytes, 256);
}

static nib_status add_pieces(uploader *u, const nib_upload *upload, nib_error *err) {
    uint64_t spread = (upload->job.interleave ? 2 : 1) * (uint64_t)upload->job.format.row_bytes;
    for (uint32_t done = 0, rows; done < upload->job.rows; done += rows) {
        rows = NIB_MIN(piece_rows(u->gpu, upload), upload->job.rows - done);
        uint64_t size = padded_size(upload, rows);
        if (u->piece_count == MAX_PIECES || u->used + size > u->raw->span.size)
            NIB_TRY(send_batch(u, err));
        piece *p = &u->pieces[u->piece_count++];
        *p = (piece){*upload, (uint8_t *)u->staging[u->turn]->host + u->used};
        p->upload.first_row += done;
        p->upload.job.rows = rows;
        p->upload.job.data = nib_subspan(u->raw->span, u->used, size);
        p->upload.job.prepared = nib_subspan(upload->job.prepared, done * spread, rows * spread);
        u->used += size;
    }
    return NIB_OK;
}

static nib_status run(uploader *u, const nib_upload *uploads, size_t count, nib_error *err) {
    uint64_t total = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        total += padded_size(&uploads[i], uploads[i].job.rows);
        largest =
            NIB_MAX(largest, padded_size(&uploads[i], NIB_MIN(piece_rows(u->gpu, &uploads[i]), uploads[i].job.rows)));
    }
    uint64_t size = NIB_MAX(largest, NIB_MIN(NIB_MIN(total, BATCH_BYTES), u->gpu->info.max_buffer_bytes));
    NIB_TRY(nib_buffer_create(u->gpu, size, &u->raw, err));
    for (size_t i = 0; i < 2; i++) {
        NIB_TRY(nib_buffer_create_in(u->gpu, size, NIB_MEMORY_UPLOAD, &u->staging[i], err));
        NIB_TRY(nib_cmd_create(u->gpu, &u->cmds[i], err));
    }
    for (size_t i = 0; i < count; i++)
        NIB_TRY(add_pieces(u, &uploads[i], err));
    NIB_TRY(send_batch(u, err));
    return nib_cmd_wait(u->cmds[u->turn ^ 1], err);
}

nib_status nib_upload_all(nib_gpu *gpu, const nib_upload *uploads, size_t count, nib_error *err) {
    uploader *u = NIB_NEW(uploader, 1);
    if (!u)
        return nib_out_of_memory(err);
    u->gpu = gpu;
    nib_status status = run(u, uploads, count, err);
    for (size_t i = 0; i < 2; i++) {
        nib_cmd_destroy(u->cmds[i]);
        nib_buffer_destroy(u->staging[i]);
    }
    nib_buffer_destroy(u->raw);
    free(u);
    return status;
}
