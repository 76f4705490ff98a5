// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_GPU_H
#define NIBBLE_GPU_H

#include "base.h"

typedef struct nib_gpu nib_gpu;
typedef struct nib_buffer nib_buffer;
typedef struct nib_cmd nib_cmd;

typedef enum nib_backend { NIB_BACKEND_AUTO = 0, NIB_BACKEND_VULKAN = 1, NIB_BACKEND_WEBGPU = 2 } nib_backend;

typedef enum nib_feature {
    NIB_FEATURE_SUBGROUPS = 1,
    NIB_FEATURE_INTEGER_DOT = 2,
    NIB_FEATURE_MATRIX = 4,
    NIB_FEATURE_F16 = 8,
} nib_feature;

typedef struct nib_gpu_options {
    size_t struct_size;
    nib_backend backend;
    uint32_t device;
    uint32_t disabled_features;
    uint32_t max_invocations;
    uint32_t max_shared_bytes;
    uint32_t max_workgroups;
    uint64_t max_binding_bytes;
    uint64_t max_buffer_bytes;
    uint64_t max_memory_bytes;
    nib_log_fn *log;
    void *log_user;
} nib_gpu_options;

typedef struct nib_gpu_info {
    const char *name, *driver;
    nib_backend backend;
    uint32_t device_count;
    uint32_t features;
    uint32_t unbuilt_features;
    uint32_t subgroup_size;
    uint32_t span_alignment;
    uint32_t max_invocations, max_shared_bytes, max_workgroups;
    uint64_t max_binding_bytes, max_buffer_bytes;
    uint64_t memory_bytes;
    bool is_software;
} nib_gpu_info;
NIB_API nib_status nib_gpu_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err);
NIB_API void nib_gpu_close(nib_gpu *gpu);
NIB_API const nib_gpu_info *nib_gpu_get_info(const nib_gpu *gpu);
NIB_API nib_status nib_gpu_verify(nib_gpu *gpu, bool *finished, nib_error *err);

typedef struct nib_span {
    uint64_t buffer;
    uint64_t offset;
    uint64_t size;
} nib_span;
NIB_API nib_status nib_buffer_create(nib_gpu *gpu, uint64_t size, nib_buffer **buffer, nib_error *err);
NIB_API void nib_buffer_destroy(nib_buffer *buffer);
NIB_API nib_span nib_buffer_span(const nib_buffer *buffer);
NIB_API nib_status nib_gpu_write(nib_gpu *gpu, nib_span to, const void *bytes, size_t size, nib_error *err);
NIB_API nib_status nib_gpu_read(nib_gpu *gpu, nib_span from, void *bytes, size_t size, nib_error *err);
NIB_API nib_status nib_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err);
NIB_API void nib_cmd_destroy(nib_cmd *cmd);
NIB_API nib_status nib_cmd_reset(nib_cmd *cmd, nib_error *err);
NIB_API nib_status nib_cmd_barrier(nib_cmd *cmd, nib_error *err);
NIB_API nib_status nib_cmd_copy(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err);
NIB_API nib_status nib_cmd_stream(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err);
NIB_API nib_status nib_cmd_submit(nib_cmd *cmd, nib_error *err);
NIB_API nib_status nib_cmd_poll(nib_cmd *cmd, bool *finished, nib_error *err);
NIB_API nib_status nib_cmd_wait(nib_cmd *cmd, nib_error *err);
NIB_API nib_status nib_cmd_mark(nib_cmd *cmd, nib_error *err);
NIB_API nib_status nib_cmd_read_marks(nib_cmd *cmd, double *seconds, uint32_t count, nib_error *err);

#endif
