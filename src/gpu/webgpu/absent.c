// The back end's entry points in a build that lacks it, so that every build exports the same functions.
#include "base/error.h"
#include "gpu/backend.h"
#include "nibble/webgpu.h"

static nib_status refuse(nib_error *err) {
    return nib_fail(err, NIB_UNSUPPORTED,
                    "this build has only the Vulkan back end: WebGPU needs wgpu-native's headers when nibble is built");
}

nib_status nib_webgpu_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err) {
    return nib_webgpu_adopt(NULL, options, gpu, err);
}

nib_status nib_webgpu_adopt(const nib_webgpu_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                            nib_error *err) {
    (void)device;
    (void)options;
    *gpu = NULL;
    return refuse(err);
}

nib_status nib_webgpu_record_into(nib_cmd *cmd, struct WGPUCommandEncoderImpl *encoder, nib_error *err) {
    (void)cmd;
    (void)encoder;
    return refuse(err);
}
