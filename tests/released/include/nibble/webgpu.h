// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_WEBGPU_H
#define NIBBLE_WEBGPU_H

#include "gpu.h"

struct WGPUAdapterImpl;
struct WGPUBufferImpl;
struct WGPUCommandEncoderImpl;
struct WGPUDeviceImpl;

typedef void nib_webgpu_function(void);

typedef struct nib_webgpu_device {
    size_t struct_size;
    struct WGPUDeviceImpl *device;
    struct WGPUAdapterImpl *adapter;
    nib_webgpu_function *(*find_function)(const char *name);
} nib_webgpu_device;
NIB_API nib_status nib_webgpu_adopt(const nib_webgpu_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                                    nib_error *err);
NIB_API nib_status nib_webgpu_record_into(nib_cmd *cmd, struct WGPUCommandEncoderImpl *encoder, nib_error *err);

static inline nib_span nib_webgpu_span(struct WGPUBufferImpl *buffer, uint64_t offset, uint64_t size) {
    nib_span span = {(uintptr_t)buffer, offset, size};
    return span;
}

#endif
