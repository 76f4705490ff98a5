// Opening a device of our own, or adopting the caller's.
#include "gpu/webgpu/device.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

static void close_device(nib_gpu *gpu) {
    nib_wg *wg = nib_wg_of(gpu);
    for (size_t i = 0; i < NIB_COUNT(wg->placeholders); i++)
        nib_buffer_destroy(wg->placeholders[i]);
    nib_gpu_release(gpu);
    nib_wg_free_programs(wg, NULL);
    nib_wg_host_close(wg->host);
    nib_mutex_destroy(wg->buffer_lock);
    free(wg);
}

static const nib_backend_ops ops = {
    .close = close_device,
    .buffer_create = nib_wg_buffer_create,
    .buffer_destroy = nib_wg_buffer_destroy,
    .cmd_create = nib_wg_cmd_create,
    .cmd_destroy = nib_wg_cmd_destroy,
    .cmd_reset = nib_wg_cmd_reset,
    .cmd_barrier = nib_wg_cmd_barrier,
    .cmd_copy = nib_wg_cmd_copy,
    .cmd_mark = nib_wg_cmd_mark,
    .cmd_read_marks = nib_wg_cmd_read_marks,
    .cmd_submit = nib_wg_cmd_submit,
    .cmd_poll = nib_wg_cmd_poll,
    .cmd_record = nib_wg_cmd_record,
    .choose_variant = nib_wg_choose_variant,
    .compile = nib_wg_compile,
};

static nib_status describe(nib_wg *wg, nib_error *err) {
    const nib_wg_description *d = &wg->description;
    nib_gpu *gpu = &wg->base;
    if (d->max_bindings < NIB_MAX_BINDINGS || d->max_invocations < 128 || d->max_shared_bytes < 16384)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has lower limits than WebGPU's defaults: nibble needs 8 storage buffers, 128 invocations "
                        "and 16 KiB of workgroup memory",
                        d->name);
    uint32_t features = (uint32_t)d->features & ~gpu->options.disabled_features;
    // WebGPU's emulation of packed dot products on Apple's GPUs is slower than floats.
    if (d->vendor == NIB_VENDOR_APPLE)
        features &= ~(uint32_t)NIB_FEATURE_INTEGER_DOT;
    gpu->info = (nib_gpu_info){
        .name = d->name,
        .driver = d->driver,
        .backend = NIB_BACKEND_WEBGPU,
        .device_count = (uint32_t)d->device_count,
        .features = features,
        .subgroup_size = features & NIB_FEATURE_SUBGROUPS ? (uint32_t)NIB_MIN(d->subgroup_size, 32) : 0,
        .span_alignment = (uint32_t)NIB_MAX(d->alignment, 16),
        .max_invocations = (uint32_t)d->max_invocations,
        .max_shared_bytes = (uint32_t)d->max_shared_bytes,
        .max_workgroups = (uint32_t)d->max_workgroups,
        .max_binding_bytes = NIB_MIN(d->max_binding_bytes, UINT32_MAX),
        .max_buffer_bytes = d->max_buffer_bytes,
        .memory_bytes = UINT64_MAX,
        .is_software = d->is_software,
    };
    nib_gpu_settle(gpu, (uint32_t)d->vendor, 0);
    return NIB_OK;
}

static nib_status set_up(nib_wg *wg, const nib_gpu_options *options, const nib_webgpu_device *theirs, nib_error *err) {
    NIB_TRY(nib_gpu_init(&wg->base, &ops, options, err));
    wg->buffer_lock = nib_mutex_create();
    if (!wg->buffer_lock)
        return nib_out_of_memory(err);
    NIB_TRY(nib_wg_host_open(&wg->base.options, theirs, &wg->host, &wg->description, err));
    NIB_TRY(describe(wg, err));
    NIB_TRY(nib_buffer_create(&wg->base, NIB_WG_ALIGNMENT, &wg->placeholders[false], err));
    return nib_buffer_create(&wg->base, (uint64_t)NIB_MAX_BINDINGS * NIB_WG_ALIGNMENT, &wg->placeholders[true], err);
}

static nib_status open_device(const nib_gpu_options *options, const nib_webgpu_device *theirs, nib_gpu **gpu,
                              nib_error *err) {
    nib_wg *wg = NIB_NEW(nib_wg, 1);
    if (!wg)
        return nib_out_of_memory(err);
    nib_status status = set_up(wg, options, theirs, err);
    if (status)
        close_device(&wg->base);
    else
        *gpu = &wg->base;
    return status;
}

nib_status nib_webgpu_open(const nib_gpu_options *options, nib_gpu **gpu, nib_error *err) {
    return open_device(options, NULL, gpu, err);
}

nib_status nib_webgpu_adopt(const nib_webgpu_device *device, const nib_gpu_options *options, nib_gpu **gpu,
                            nib_error *err) {
    nib_webgpu_device theirs;
    nib_gpu_options ours;
    *gpu = NULL;
    NIB_TRY(NIB_READ_STRUCT(nib_webgpu_device, &theirs, device, err));
    NIB_TRY(nib_gpu_read_options(options, &ours, err));
    if (!theirs.device)
        return nib_fail(err, NIB_BAD_ARGUMENT, "adopt: device is NULL");
    return open_device(&ours, &theirs, gpu, err);
}
