// A GPU, its memory, and the recorder that kernels write into. To use a device of your own, see vulkan.h or
// webgpu.h.
//
// Threads   Any thread may use a nib_gpu, and there may be several. A nib_cmd belongs to one thread at a time.
// Callbacks
//           come on any thread that is in a call, or that one has started, and may not call nibble.
// Lifetime  Destroy everything that was made from a GPU before closing it, and only once the GPU has finished with it.
#ifndef NIBBLE_GPU_H
#define NIBBLE_GPU_H

#include "base.h"

typedef struct nib_gpu nib_gpu;
typedef struct nib_buffer nib_buffer;
typedef struct nib_cmd nib_cmd;

// AUTO is Vulkan, except in a browser.
typedef enum nib_backend { NIB_BACKEND_AUTO = 0, NIB_BACKEND_VULKAN = 1, NIB_BACKEND_WEBGPU = 2 } nib_backend;

// What the fast variants use. Every kernel also runs with none of them.
typedef enum nib_feature {
    NIB_FEATURE_SUBGROUPS = 1,
    NIB_FEATURE_INTEGER_DOT = 2, // with it, the engine rounds activations to 8 or 16 bits
    NIB_FEATURE_MATRIX = 4,      // cooperative matrices; with them, the engine rounds a prompt's operands to f16
    NIB_FEATURE_F16 = 8,         // WebGPU's shader-f16, with which f16 results need no atomics
} nib_feature;

typedef struct nib_gpu_options {
    size_t struct_size;
    nib_backend backend;
    uint32_t device;            // devices are numbered from the best, 0, to the worst
    uint32_t disabled_features; // nib_feature bits
    // These lower the device's own limits, to test how a smaller one would behave.
    uint32_t max_invocations;   // in a workgroup; at least 128
    uint32_t max_shared_bytes;  // at least 16,384
    uint32_t max_workgroups;    // along one axis of a dispatch, which can have the cube of this; at least 16
    uint64_t max_binding_bytes; // at least 65,536
    uint64_t max_buffer_bytes;  // at least 65,536
    uint64_t max_memory_bytes;  // all that nibble allocates on the device
    nib_log_fn *log;
    void *log_user;
    // Logs what the driver's compiler says of each new pipeline, such as its registers and spills, as NIB_LOG_INFO. An
    // adopted device needs the feature pipelineExecutableInfo.
    bool logs_statistics;
    // A model that does not fit is refused. Otherwise its embedding tables, and then its experts, go to host memory.
    bool forbids_host_memory;
    // Plans as for another class of GPU, to test and time it: "nvidia", "amd", "intel", "apple", "adreno", "software",
    // or "other", which an unknown vendor gets. NULL is the device's own.
    const char *tuning;
} nib_gpu_options;

// Later releases may add members at the end.
typedef struct nib_gpu_info {
    const char *name, *driver;
    nib_backend backend;
    uint32_t device_count;     // how many there were to choose from
    uint32_t features;         // nib_feature bits in use
    uint32_t unbuilt_features; // left out of this build by an old shader compiler or old headers
    uint32_t subgroup_size;    // 0 without NIB_FEATURE_SUBGROUPS
    uint32_t span_alignment;   // a power of two from 16 to 256
    uint32_t max_invocations, max_shared_bytes, max_workgroups;
    uint64_t max_binding_bytes, max_buffer_bytes;
    // What the driver's budget left for nibble when it was opened. UINT64_MAX on WebGPU, which does not tell.
    uint64_t memory_bytes;
    bool is_software;   // a driver that runs on the CPU
    const char *tuning; // the class of GPU that it is planned for
} nib_gpu_info;

// `options` may be NULL. Blocks for nib_gpu_verify.
NIB_API nib_status nib_gpu_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err);
NIB_API void nib_gpu_close(nib_gpu *gpu);
NIB_API const nib_gpu_info *nib_gpu_get_info(const nib_gpu *gpu);

// The bytes of device memory that nibble has allocated on it and not freed: buffers, models, adapters and contexts.
NIB_API uint64_t nib_gpu_memory_in_use(const nib_gpu *gpu);

// Has the fast variants work out known answers. One that fails, now or later by not compiling, gives way to a slower
// one with a warning in the log, and the info changes. nib_gpu_open and opening a model do this, and it is done only
// once; call it yourself on an adopted device that only runs kernels. It submits. With `finished` NULL it blocks;
// otherwise call it until that is true. Until it has been done, f16 values are converted in a slower way that suits
// any driver.
NIB_API nib_status nib_gpu_verify(nib_gpu *gpu, bool *finished, nib_error *err);

// Bytes to keep between runs: the pipelines that have been compiled, where the driver gives them, and the result of
// tune.h. Free *bytes with nib_free.
NIB_API nib_status nib_gpu_save_cache(nib_gpu *gpu, void **bytes, size_t *size, nib_error *err);

// Hands them back, best just after opening, before other threads use the GPU. The tuning takes effect once it has no
// context. Bytes that are damaged, or from another GPU, driver, class of tuning or version of nibble, are ignored with
// a warning, and *is_used, which may be NULL, is then false. A driver trusts its part, so take none from a stranger.
NIB_API nib_status nib_gpu_load_cache(nib_gpu *gpu, const void *bytes, size_t size, bool *is_used, nib_error *err);

// A range of a buffer. Shaders work in 32-bit words, so the size must reach to the end of the data's last word.
typedef struct nib_span {
    uint64_t buffer; // the back end's own handle
    uint64_t offset; // a multiple of span_alignment
    uint64_t size;
} nib_span;

// Device memory, for programs that have none of their own. The size is rounded up to 16 bytes.
NIB_API nib_status nib_buffer_create(nib_gpu *gpu, uint64_t size, nib_buffer **buffer, nib_error *err);
NIB_API void nib_buffer_destroy(nib_buffer *buffer);
NIB_API nib_span nib_buffer_span(const nib_buffer *buffer);

// These allocate, submit and wait. They come after all that was submitted before.
NIB_API nib_status nib_gpu_write(nib_gpu *gpu, nib_span to, const void *bytes, size_t size, nib_error *err);
NIB_API nib_status nib_gpu_read(nib_gpu *gpu, nib_span from, void *bytes, size_t size, nib_error *err);

// A nib_cmd holds the descriptors of the work recorded through it. It records into a command buffer of yours (see
// vulkan.h and webgpu.h), or else into its own, which nib_cmd_submit runs.
NIB_API nib_status nib_cmd_create(nib_gpu *gpu, nib_cmd **cmd, nib_error *err);
NIB_API void nib_cmd_destroy(nib_cmd *cmd);

// Forgets all that was recorded and keeps the memory. Work in your command buffers must have finished.
NIB_API nib_status nib_cmd_reset(nib_cmd *cmd, nib_error *err);

// Makes the kernels and copies that follow wait for those before.
NIB_API nib_status nib_cmd_barrier(nib_cmd *cmd, nib_error *err);

// Copies from.size bytes, a multiple of 4. On WebGPU the spans have to be in different buffers.
NIB_API nib_status nib_cmd_copy(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err);

// A yardstick for bandwidth: a shader that reads all of `from`, and copies as much as `to` holds, at least 16 bytes.
// Both sizes are multiples of 16.
NIB_API nib_status nib_cmd_stream(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err);

// Starts the recorded work, after all that was submitted before. Once it has finished it can be submitted again.
NIB_API nib_status nib_cmd_submit(nib_cmd *cmd, nib_error *err);

// Sets *finished without blocking; nib_cmd_wait blocks.
NIB_API nib_status nib_cmd_poll(nib_cmd *cmd, bool *finished, nib_error *err);
NIB_API nib_status nib_cmd_wait(nib_cmd *cmd, nib_error *err);

// Records a reading of the GPU's clock, taken when the work before it has finished. There is room for 4,096.
NIB_API nib_status nib_cmd_mark(nib_cmd *cmd, nib_error *err);

// The first `count` readings of finished work, in seconds since the first.
NIB_API nib_status nib_cmd_read_marks(nib_cmd *cmd, double *seconds, uint32_t count, nib_error *err);

#endif
