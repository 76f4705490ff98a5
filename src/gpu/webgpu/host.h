// The little that the back end asks of WebGPU. native_*.c answer through webgpu.h, and in a browser
// bindings/web/module/host_gpu.js does, which knows these structs' layouts. Any thread may call.
#ifndef NIB_GPU_WEBGPU_HOST_H
#define NIB_GPU_WEBGPU_HOST_H

#include "gpu/shader.h"
#include "nibble/webgpu.h"

typedef struct nib_wg_host nib_wg_host;
typedef uint64_t nib_wg_handle;

typedef struct nib_wg_description {
    uint64_t max_binding_bytes, max_buffer_bytes, alignment, max_invocations, max_shared_bytes, max_workgroups;
    uint64_t max_bindings;
    uint64_t features;      // nib_feature bits
    uint64_t subgroup_size; // the least that a shader may get
    uint64_t vendor, is_software, device_count;
    char name[128], driver[256];
} nib_wg_description;

// `theirs` is NULL for a device of our own. Close the host after a failure too.
nib_status nib_wg_host_open(const nib_gpu_options *options, const nib_webgpu_device *theirs, nib_wg_host **host,
                            nib_wg_description *description, nib_error *err);
void nib_wg_host_close(nib_wg_host *host);

typedef enum nib_wg_kind {
    NIB_WG_STORAGE,
    NIB_WG_UNIFORM,
    NIB_WG_MAILBOX, // receives what a submission has for the host, and so tells when it has finished
    NIB_WG_CLOCK,   // its size counts timestamps
    NIB_WG_PROGRAM,
    NIB_WG_BINDINGS,
} nib_wg_kind;

// For the first four kinds.
nib_status nib_wg_create(nib_wg_host *host, nib_wg_kind kind, uint64_t size, nib_wg_handle *handle, nib_error *err);

// Accepts 0. Work that was submitted keeps what it uses.
void nib_wg_release(nib_wg_host *host, nib_wg_kind kind, nib_wg_handle handle);

typedef struct nib_wg_source {
    const char *name, *text;
    uint32_t bound, writable; // a bit for each storage binding
    nib_wg_handle program;    // the result
} nib_wg_source;

// After a failure none has a program.
nib_status nib_wg_create_programs(nib_wg_host *host, nib_wg_source *sources, size_t count, nib_error *err);

// `spans` has one for each binding up to the parameters'; those that the program lacks are empty.
nib_status nib_wg_create_bindings(nib_wg_host *host, nib_wg_handle program, const nib_span *spans,
                                  nib_wg_handle *bindings, nib_error *err);

// Comes before the next submission, and after those before it.
nib_status nib_wg_write(nib_wg_host *host, nib_span to, const void *bytes, nib_error *err);

typedef enum nib_wg_verb {
    NIB_WG_DISPATCH, // the program `first`, with the bindings `second`; `numbers` is the grid
    NIB_WG_COPY,     // from buffer `first` to `second`; `numbers` has the two offsets and the size
    NIB_WG_POST,     // the same, to a mailbox
    NIB_WG_MARK,     // timestamp numbers[0] of the clock `first`
    NIB_WG_RESOLVE,  // the first numbers[0] of those, to the buffer `second`
} nib_wg_verb;

typedef struct nib_wg_op {
    uint64_t verb;
    nib_wg_handle first, second;
    uint64_t numbers[3];
} nib_wg_op;

nib_status nib_wg_encode(nib_wg_host *host, nib_wg_handle encoder, const nib_wg_op *ops, size_t count, nib_error *err);

// The ops have to post `size` bytes to the mailbox, which has to have been collected since its last use.
nib_status nib_wg_submit(nib_wg_host *host, const nib_wg_op *ops, size_t count, nib_wg_handle mailbox, size_t size,
                         nib_error *err);
nib_status nib_wg_collect(nib_wg_host *host, nib_wg_handle mailbox, bool block, void *bytes, bool *finished,
                          nib_error *err);

double nib_wg_tick_seconds(nib_wg_host *host);

#endif
