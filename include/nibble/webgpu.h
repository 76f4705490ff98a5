// Running nibble on your own WebGPU device, in your own command encoders. Natively that is wgpu-native's, release 27.
//
// Barriers  WebGPU orders all work itself, so nib_cmd_barrier records nothing.
// Spans     Ranges of one buffer may be read and written by the same kernel, but then no two of its spans in that
//           buffer may overlap, and a gpu_count's starts at the multiple of span_alignment before it.
// Threads   nibble catches its own errors with error scopes, which wgpu-native keeps for each device, not each thread.
//           So no other thread of yours may use the device during a call.
#ifndef NIBBLE_WEBGPU_H
#define NIBBLE_WEBGPU_H

#include "gpu.h"

// What webgpu.h's handles point to.
struct WGPUAdapterImpl;
struct WGPUBufferImpl;
struct WGPUCommandEncoderImpl;
struct WGPUDeviceImpl;

typedef void nib_webgpu_function(void);

typedef struct nib_webgpu_device {
    size_t struct_size;
    struct WGPUDeviceImpl *device;   // nibble uses only the features and limits that it was created with
    struct WGPUAdapterImpl *adapter; // for its name and tuning; may be NULL
    // Finds wgpu-native's functions, for a program that links it statically. NULL: its shared library.
    nib_webgpu_function *(*find_function)(const char *name);
} nib_webgpu_device;

// The device stays yours and must outlive the nib_gpu. `options` may be NULL; its backend and device are not used.
NIB_API nib_status nib_webgpu_adopt(const nib_webgpu_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                                    nib_error *err);

// From now until the next reset, `cmd` records into `encoder`, which has no pass open. Each kernel is a compute pass,
// and writes its parameters through the device's queue. Reset `cmd` only once the encoder's work has been submitted.
NIB_API nib_status nib_webgpu_record_into(nib_cmd *cmd, struct WGPUCommandEncoderImpl *encoder, nib_error *err);

// Kernels need the usage Storage; copies, reads and writes need CopySrc and CopyDst.
static inline nib_span nib_webgpu_span(struct WGPUBufferImpl *buffer, uint64_t offset, uint64_t size) {
    nib_span span = {(uintptr_t)buffer, offset, size};
    return span;
}

#endif
