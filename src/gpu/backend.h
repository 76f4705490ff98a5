// The seam: what a back end provides for devices, memory, pipelines and recording. Arguments have been checked, and
// defaults filled in, before they cross it.
#ifndef NIB_GPU_BACKEND_H
#define NIB_GPU_BACKEND_H

#include <stdatomic.h>

#include "base/arith.h"
#include "gpu/knobs.h"
#include "gpu/pipeline.h"
#include "gpu/plan.h"
#include "gpu/tuning.h"

typedef enum nib_memory {
    NIB_MEMORY_DEVICE,
    NIB_MEMORY_UPLOAD,   // the host writes it
    NIB_MEMORY_READBACK, // the host reads it
    NIB_MEMORY_HOST,     // the host's, for what does not fit the device's; only the GPU uses it
} nib_memory;

enum { NIB_MAX_MARKS = 4096 };
enum { NIB_ANY_SPAN_ALIGNMENT = 256 }; // a multiple of every device's

// Of a cooperative matrix product, whose operands are m by k and k by n. Each is 8 or 16.
typedef struct nib_matrix_shape {
    uint32_t m, n, k;
} nib_matrix_shape;

// Each of these three is the first member of the back end's own struct.
struct nib_gpu {
    const struct nib_backend_ops *ops;
    nib_gpu_options options;
    nib_gpu_info info;
    _Atomic uint64_t allocated;   // bytes of device memory
    uint64_t host_bytes;          // how much NIB_MEMORY_HOST it may take; 0 if it has none
    uint64_t most_bytes;          // of device memory, whatever the budget
    _Atomic uint64_t proven_work; // see submissions.h
    nib_pipelines pipelines;
    nib_mutex *planning; // for the features, the subgroup's size and what follows from them: see fallback.h

    nib_mutex *self_testing;         // for the next three
    struct nib_self_test *self_test; // while one is under way
    bool is_verified, has_tried_matrices;

    // What the planners go by, beside `info`.
    nib_tuning tuning;
    nib_matrix_shape matrix;     // zeros if it has none
    bool mixes_signs;            // only dot products of unsigned bytes with signed ones are accelerated
    atomic_bool knows_fragments; // see fragments.glsl
    bool keeps_f16_subnormals;   // the self-test has seen that it does: see common.glsl

    // Under the planning lock: see measured.h.
    nib_tuning class_tuning;
    nib_knob_settings measured;
    bool measured_is_new;
    uint32_t tuning_holds;

    bool has_costly_marks; // each holds up the GPU for longer than a small dispatch takes
    bool has_statistics;   // they were asked for, and the driver gives them
};

struct nib_buffer {
    nib_gpu *gpu;
    nib_span span;
    nib_memory memory;
    void *host; // NULL for device memory
};

struct nib_cmd {
    nib_gpu *gpu;
    nib_plan plan; // of the kernel being recorded; kept for its memory
    uint32_t mark_count;
};

typedef struct nib_backend_ops {
    void (*close)(nib_gpu *gpu);

    nib_status (*buffer_create)(nib_gpu *gpu, uint64_t size, nib_memory memory, nib_buffer **buffer, nib_error *err);
    void (*buffer_destroy)(nib_buffer *buffer);
    uint64_t (*memory_left)(const nib_gpu *gpu); // of the driver's budget for device memory; NULL if it has none

    nib_status (*cmd_create)(nib_gpu *gpu, nib_cmd **cmd, nib_error *err);
    void (*cmd_destroy)(nib_cmd *cmd); // this and cmd_reset wait for work that cmd_submit started
    nib_status (*cmd_reset)(nib_cmd *cmd, nib_error *err);
    nib_status (*cmd_barrier)(nib_cmd *cmd, nib_error *err);
    nib_status (*cmd_show_host)(nib_cmd *cmd, nib_error *err); // lets it read what was written; NULL if it always can
    nib_status (*cmd_copy)(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err);
    nib_status (*cmd_mark)(nib_cmd *cmd, nib_error *err);
    nib_status (*cmd_read_marks)(nib_cmd *cmd, double *seconds, uint32_t count, nib_error *err);
    nib_status (*cmd_submit)(nib_cmd *cmd, nib_error *err);
    nib_status (*cmd_poll)(nib_cmd *cmd, bool block, bool *finished, nib_error *err);

    // Compiles what it has to. Puts no barrier before the first or after the last.
    nib_status (*cmd_record)(nib_cmd *cmd, const nib_dispatch *dispatches, size_t count, nib_error *err);

    // Fills in the key's variant, features and subgroup size. False if the shader has no variant for this device.
    bool (*choose_variant)(const nib_gpu *gpu, const nib_span *spans, nib_pipeline_key *key);
    // Sets each one's handle, which other threads then use at once; or fails, and may have set some.
    nib_status (*compile)(nib_gpu *gpu, nib_pipeline **pipelines, size_t count, nib_error *err);
    // Appends "; NAME = VALUE" to the text for each of the compiler's statistics. Only if the device has_statistics.
    void (*statistics)(const nib_gpu *gpu, const nib_pipeline *pipeline, char *text, size_t size);
    void (*pipeline_destroy)(nib_gpu *gpu, nib_pipeline *pipeline); // may be NULL

    // The driver's pipeline cache; both are NULL if there is none. With `bytes` NULL, saving only sets the size.
    nib_status (*save_pipelines)(nib_gpu *gpu, void *bytes, size_t *size, nib_error *err);
    nib_status (*load_pipelines)(nib_gpu *gpu, const void *bytes, size_t size, nib_error *err);
} nib_backend_ops;

// The back ends define these, and kernels/open.c calls them.
nib_status nib_vulkan_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err);
nib_status nib_webgpu_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err);

// For back ends: reads and checks a caller's options, which may be NULL.
nib_status nib_gpu_read_options(const nib_gpu_options *theirs, nib_gpu_options *ours, nib_error *err);

// For back ends, once they have filled in the info: lowers its limits to the options, and chooses the tuning. `vendor`
// is its PCI number, and either number may be 0 if the driver does not say.
void nib_gpu_settle(nib_gpu *gpu, uint32_t vendor, uint32_t cores);

// For back ends, first and last in the life of their struct. Release also after a failure.
nib_status nib_gpu_init(nib_gpu *gpu, const nib_backend_ops *ops, const nib_gpu_options *options, nib_error *err);
void nib_gpu_release(nib_gpu *gpu);

// To the caller's log, if there is one.
void nib_gpu_warn(const nib_gpu *gpu, const char *message);

// The most device memory that nibble can have now, with what it has already. Other programs make it rise and fall.
uint64_t nib_gpu_capacity(const nib_gpu *gpu);

// The size of the buffer that a request for `size` bytes gives: whole units of 16, and at least one.
static inline uint64_t nib_buffer_size_for(uint64_t size) {
    return NIB_MAX(NIB_ROUND_UP(size, 16), 16);
}

nib_status nib_buffer_create_in(nib_gpu *gpu, uint64_t size, nib_memory memory, nib_buffer **buffer, nib_error *err);

// Records all of cmd->plan, or returns its failure, and clears it.
nib_status nib_cmd_flush_plan(nib_cmd *cmd, nib_error *err);

#endif
