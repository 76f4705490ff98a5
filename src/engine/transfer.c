#include "engine/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/system.h"
#include "kernels/plans.h"

// One core cannot copy as quickly as the GPU's bus, so a piece's extents are kept short and go to several.
enum { MOST_EXTENT_BYTES = 1 << 20, COPY_THREADS = 8 };

nib_status nib_staging_prepare(nib_staging *staging, nib_gpu *gpu, nib_direction direction, uint64_t piece_bytes,
                               nib_error *err) {
    nib_memory memory = direction == NIB_SAVING ? NIB_MEMORY_READBACK : NIB_MEMORY_UPLOAD;
    for (nib_transfer_piece *piece = staging->pieces; piece < staging->pieces + NIB_PIECES_IN_FLIGHT; piece++)
        if (!piece->buffers[direction])
            NIB_TRY(nib_buffer_create_in(gpu, piece_bytes, memory, &piece->buffers[direction], err));
    return NIB_OK;
}

void nib_staging_free(nib_staging *staging) {
    for (size_t i = 0; i < NIB_PIECES_IN_FLIGHT; i++)
        for (size_t direction = 0; direction < NIB_DIRECTIONS; direction++)
            nib_buffer_destroy(staging->pieces[i].buffers[direction]);
}

static void end(nib_transfer *t) {
    free(t->layers);
    t->layers = NULL;
}

void nib_transfer_abandon(nib_transfer *t, nib_sequence_cache *cache) {
    if (!t->layers)
        return;
    if (t->direction == NIB_RESTORING) {
        nib_cache_cut(cache, 0);
    } else {
        free(t->saved);
        t->saved = NULL;
    }
    end(t);
}

static uint8_t *saved_cache(const nib_transfer *t) {
    return t->saved + t->saved_size - t->cache_size;
}

typedef struct copying {
    const nib_transfer *transfer;
    const nib_transfer_piece *piece;
} copying;

static void copy_extent(void *user, size_t index) {
    const copying *c = user;
    const nib_extent *extent = &c->piece->extents[index];
    uint8_t *staged = (uint8_t *)c->piece->buffers[c->piece->direction]->host + c->piece->offsets[index];
    if (c->piece->direction == NIB_SAVING)
        memcpy(saved_cache(c->transfer) + extent->saved_at, staged, (size_t)extent->span.size);
    else if (extent->saved_at < c->transfer->restored_size)
        memcpy(staged, c->transfer->restored + extent->saved_at, (size_t)extent->span.size);
    else
        memset(staged, 0, (size_t)extent->span.size);
}

static void copy_piece(const nib_transfer *t, const nib_transfer_piece *piece) {
    size_t threads = NIB_MIN((size_t)(piece->offsets[piece->count - 1] / MOST_EXTENT_BYTES) + 1, COPY_THREADS);
    nib_parallel_for(piece->count, threads, copy_extent, &(copying){t, piece});
}

nib_transfer_piece *nib_transfer_fill(nib_transfer *t, const nib_sequence_cache *cache, nib_staging *staging) {
    if (!t->layers || cache->length != t->length || t->cursor.at == t->cache_size ||
        staging->filled - staging->finished == NIB_PIECES_IN_FLIGHT)
        return NULL;
    nib_transfer_piece *piece = &staging->pieces[staging->filled++ % NIB_PIECES_IN_FLIGHT];
    uint64_t room = piece->buffers[t->direction]->span.size, used = 0;
    piece->direction = t->direction;
    for (piece->count = 0; piece->count < NIB_MOST_EXTENTS && used < room && t->cursor.at < t->cache_size;) {
        nib_extent extent =
            nib_cache_next_extent(cache, t->layers, &t->cursor, NIB_MIN(room - used, MOST_EXTENT_BYTES));
        piece->offsets[piece->count] = used;
        piece->extents[piece->count++] = extent;
        used += NIB_ROUND_UP(extent.span.size, NIB_ANY_SPAN_ALIGNMENT);
    }
    if (t->direction == NIB_SAVING)
        return piece;
    copy_piece(t, piece);
    if (t->cursor.at == t->cache_size)
        end(t);
    return piece;
}

void nib_transfer_plan(const nib_transfer_piece *piece, nib_plan *plan) {
    bool saves = piece->direction == NIB_SAVING;
    plan->stage = "transfers";
    for (size_t i = 0; i < piece->count; i++) {
        nib_span cached = piece->extents[i].span;
        nib_span staged = nib_subspan(piece->buffers[piece->direction]->span, piece->offsets[i], cached.size);
        nib_plan_stream(plan, saves ? cached : staged, saves ? staged : cached);
    }
}

void nib_transfer_receive(nib_transfer *t, const nib_sequence_cache *cache, const nib_transfer_piece *piece) {
    copy_piece(t, piece);
    for (size_t i = 0; i < piece->count; i++)
        t->moved += piece->extents[i].span.size;
    if (t->moved < t->cache_size)
        return;
    nib_cache_clear_unused(cache, t->layers, saved_cache(t));
    nib_state_seal(t->saved);
    end(t);
}
