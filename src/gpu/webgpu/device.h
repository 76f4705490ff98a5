// The WebGPU back end's device, and its part of the seam.
#ifndef NIB_GPU_WEBGPU_DEVICE_H
#define NIB_GPU_WEBGPU_DEVICE_H

#include "gpu/backend.h"
#include "gpu/webgpu/expand.h"
#include "gpu/webgpu/host.h"

enum { NIB_WG_ALIGNMENT = 256 }; // suits any device

// WebGPU cannot bind what the host has mapped. So a buffer that the host sees is two, and a submission copies between
// them the ranges that it uses.
typedef struct nib_wg_buffer {
    nib_buffer base;
    struct nib_wg_buffer *next; // among those
} nib_wg_buffer;

// What a pipeline's handle points to. Pipelines whose WGSL comes out the same share one.
typedef struct nib_wg_program {
    nib_wgsl wgsl;
    nib_wg_handle handle;
    struct nib_wg_program *next;
} nib_wg_program;

typedef struct nib_wg {
    nib_gpu base;
    nib_wg_host *host;
    nib_wg_description description;
    nib_buffer *placeholders[2]; // for bindings that a dispatch does not use: read-only ones, and writable ones
    nib_wg_program *programs;    // under the pipelines' lock
    nib_mutex *buffer_lock;
    nib_wg_buffer *host_buffers;
} nib_wg;

static inline nib_wg *nib_wg_of(nib_gpu *gpu) {
    return (nib_wg *)gpu;
}

// memory.c
nib_status nib_wg_buffer_create(nib_gpu *gpu, uint64_t size, nib_memory memory, nib_buffer **buffer, nib_error *err);
void nib_wg_buffer_destroy(nib_buffer *buffer);
const nib_buffer *nib_wg_find_host_buffer(nib_wg *wg, nib_span span); // NULL for device memory

// pipeline.c
bool nib_wg_choose_variant(const nib_gpu *gpu, const nib_span *spans, nib_pipeline_key *key);
nib_status nib_wg_compile(nib_gpu *gpu, nib_pipeline **pipelines, size_t count, nib_error *err);
void nib_wg_free_programs(nib_wg *wg, const nib_wg_program *kept); // those ahead of `kept`
nib_status nib_wg_bind(nib_wg *wg, const nib_dispatch *dispatch, nib_span params, nib_wg_op *op, nib_error *err);

// cmd.c
nib_status nib_wg_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err);
void nib_wg_cmd_destroy(nib_cmd *base);
nib_status nib_wg_cmd_reset(nib_cmd *base, nib_error *err);
nib_status nib_wg_cmd_barrier(nib_cmd *base, nib_error *err);
nib_status nib_wg_cmd_copy(nib_cmd *base, nib_span from, nib_span to, nib_error *err);
nib_status nib_wg_cmd_mark(nib_cmd *base, nib_error *err);
nib_status nib_wg_cmd_read_marks(nib_cmd *base, double *seconds, uint32_t count, nib_error *err);
nib_status nib_wg_cmd_submit(nib_cmd *base, nib_error *err);
nib_status nib_wg_cmd_poll(nib_cmd *base, bool block, bool *finished, nib_error *err);
nib_status nib_wg_cmd_record(nib_cmd *base, const nib_dispatch *dispatches, size_t count, nib_error *err);

#endif
