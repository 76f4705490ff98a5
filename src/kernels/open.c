// Opening and closing a GPU. This stands above the back ends, since it chooses among them and has the kernels test the
// device.
#include "base/error.h"
#include "gpu/backend.h"
#include "kernels/self_test.h"

static nib_status open_backend(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err) {
    nib_gpu_options ours;
    NIB_TRY(nib_gpu_read_options(options, &ours, err));
#ifdef NIB_HAS_VULKAN
    if (ours.backend == NIB_BACKEND_AUTO || ours.backend == NIB_BACKEND_VULKAN)
        return nib_vulkan_open(&ours, gpu, err);
#endif
    if (ours.backend == NIB_BACKEND_AUTO || ours.backend == NIB_BACKEND_WEBGPU)
        return nib_webgpu_open(&ours, gpu, err);
    return nib_fail(err, NIB_UNSUPPORTED, "this build has no back end %d", ours.backend);
}

nib_status nib_gpu_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err) {
    *gpu = NULL;
    NIB_TRY(open_backend(options, gpu, err));
    nib_status status = nib_gpu_verify(*gpu, NULL, err);
    if (status) {
        nib_gpu_close(*gpu);
        *gpu = NULL;
    }
    return status;
}

void nib_gpu_close(nib_gpu *gpu) {
    if (!gpu)
        return;
    nib_self_test_abandon(gpu);
    gpu->ops->close(gpu);
}
