// Finding wgpu-native, and opening or adopting one of its devices.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/tuning.h"
#include "gpu/webgpu/native.h"

#if defined(_WIN32)
#define LIBRARY "wgpu_native.dll"
#elif defined(__APPLE__)
#define LIBRARY "libwgpu_native.dylib"
#else
#define LIBRARY "libwgpu_native.so"
#endif

static const struct {
    WGPUFeatureName theirs;
    uint32_t ours;
} features[] = {{(WGPUFeatureName)WGPUNativeFeature_Subgroup, NIB_FEATURE_SUBGROUPS}, // NOLINT(*EnumCastOutOfRange)
                {WGPUFeatureName_ShaderF16, NIB_FEATURE_F16},
                {WGPUFeatureName_TimestampQuery, 0}};

// The library is never closed: it leaves destructors with the threads that have called it.
static nib_status find_functions(nib_wg_host *host, const nib_webgpu_device *theirs, nib_error *err) {
    bool is_linked = theirs && theirs->find_function;
    void *library = is_linked ? NULL : nib_library_open(LIBRARY);
    if (!is_linked && !library)
        return nib_fail(err, NIB_NO_DEVICE, "WebGPU needs " LIBRARY ", which was not found: install wgpu-native 27");
#define NIB_ENTRY(name) {"wgpu" #name, offsetof(nib_wg_host, name)},
    static const struct {
        const char *name;
        size_t offset;
    } entries[] = {NIB_WGPU_FUNCTIONS(NIB_ENTRY)};
    for (size_t i = 0; i < NIB_COUNT(entries); i++) {
        const char *name = entries[i].name;
        nib_function *function = is_linked ? theirs->find_function(name) : nib_library_symbol(library, name);
        if (!function)
            return nib_fail(err, NIB_NO_DEVICE, "this WebGPU has no %s: nibble needs wgpu-native 27", name);
        memcpy((char *)host + entries[i].offset, (void *)&function, sizeof function);
    }
    return NIB_OK;
}

static int merit(const nib_wg_host *host, WGPUAdapter adapter) {
    WGPUAdapterInfo info = {0};
    host->AdapterGetInfo(adapter, &info);
    WGPUAdapterType type = info.adapterType;
    host->AdapterInfoFreeMembers(info);
    return type == WGPUAdapterType_DiscreteGPU     ? 3
           : type == WGPUAdapterType_IntegratedGPU ? 2
                                                   : type != WGPUAdapterType_CPU;
}

static nib_status pick_adapter(nib_wg_host *host, uint32_t wanted, nib_wg_description *d, nib_error *err) {
    WGPUInstanceExtras extras = {{NULL, (WGPUSType)WGPUSType_InstanceExtras}, // NOLINT(*EnumCastOutOfRange)
                                 WGPUInstanceBackend_Primary};
    host->instance = host->CreateInstance(&(WGPUInstanceDescriptor){&extras.chain});
    size_t count = host->instance ? host->InstanceEnumerateAdapters(host->instance, NULL, NULL) : 0;
    if (count == 0)
        return nib_fail(err, NIB_NO_DEVICE, "no device for WebGPU was found: install your GPU's driver");
    WGPUAdapter *adapters = (WGPUAdapter *)nib_alloc(count, sizeof(WGPUAdapter));
    if (!adapters)
        return nib_out_of_memory(err);
    host->InstanceEnumerateAdapters(host->instance, NULL, adapters);
    uint32_t rank = 0;
    for (int kind = 3; kind >= 0; kind--)
        for (size_t i = 0; i < count; i++)
            if (merit(host, adapters[i]) == kind && rank++ == wanted)
                host->adapter = adapters[i];
    for (size_t i = 0; i < count; i++)
        if (adapters[i] != host->adapter)
            host->AdapterRelease(adapters[i]);
    free((void *)adapters);
    d->device_count = count;
    if (!host->adapter)
        return nib_fail(err, NIB_NO_DEVICE, "there is no device %u: the devices are numbered 0 to %zu", wanted,
                        count - 1);
    return NIB_OK;
}

static void note_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *host,
                        void *err) {
    if (status == WGPURequestDeviceStatus_Success)
        ((nib_wg_host *)host)->device = device;
    else
        nib_error_set(err, NIB_DRIVER_ERROR, "could not open the device: %.*s", NIB_WGPU_TEXT(message));
}

static void note_loss(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message, void *host,
                      void *unused) {
    (void)device, (void)reason, (void)message, (void)unused;
    ((nib_wg_host *)host)->is_lost = true;
}

// Scopes catch all but internal errors. With no handler, wgpu-native would abort.
static void note_error(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message, void *host, void *unused) {
    (void)type;
    note_loss(device, WGPUDeviceLostReason_Unknown, message, host, unused);
}

#define LOWERED(limit, option) ((option) != 0 && (option) < (limit) ? (option) : (limit))

// With no more than the options allow, so that WebGPU itself holds nibble to them.
static nib_status create_device(nib_wg_host *host, const nib_gpu_options *options, nib_error *err) {
    WGPUFeatureName wanted[NIB_COUNT(features)];
    size_t count = 0;
    for (size_t i = 0; i < NIB_COUNT(features); i++)
        if (!(features[i].ours & options->disabled_features) &&
            host->AdapterHasFeature(host->adapter, features[i].theirs))
            wanted[count++] = features[i].theirs;
    WGPULimits limits = {0};
    host->AdapterGetLimits(host->adapter, &limits);
    limits.maxStorageBufferBindingSize = LOWERED(limits.maxStorageBufferBindingSize, options->max_binding_bytes);
    limits.maxBufferSize = LOWERED(limits.maxBufferSize, options->max_buffer_bytes);
    limits.maxComputeWorkgroupStorageSize = LOWERED(limits.maxComputeWorkgroupStorageSize, options->max_shared_bytes);
    limits.maxComputeInvocationsPerWorkgroup =
        LOWERED(limits.maxComputeInvocationsPerWorkgroup, options->max_invocations);
    limits.maxComputeWorkgroupsPerDimension = LOWERED(limits.maxComputeWorkgroupsPerDimension, options->max_workgroups);
    WGPUDeviceDescriptor descriptor = {
        .requiredFeatureCount = count,
        .requiredFeatures = wanted,
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {NULL, WGPUCallbackMode_AllowSpontaneous, note_loss, host},
        .uncapturedErrorCallbackInfo = {NULL, note_error, host},
    };
    // wgpu-native answers at once.
    host->AdapterRequestDevice(
        host->adapter, &descriptor,
        (WGPURequestDeviceCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous, note_device, host, err});
    return host->device ? NIB_OK : NIB_DRIVER_ERROR;
}

static void describe(const nib_wg_host *host, nib_wg_description *d) {
    WGPULimits limits = {0};
    host->DeviceGetLimits(host->device, &limits);
    d->max_binding_bytes = limits.maxStorageBufferBindingSize;
    d->max_buffer_bytes = limits.maxBufferSize;
    d->alignment = limits.minStorageBufferOffsetAlignment;
    d->max_invocations = NIB_MIN(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX);
    d->max_shared_bytes = limits.maxComputeWorkgroupStorageSize;
    d->max_workgroups = limits.maxComputeWorkgroupsPerDimension;
    d->max_bindings = limits.maxStorageBuffersPerShaderStage;
    d->features = NIB_FEATURE_INTEGER_DOT;
    for (size_t i = 0; i < NIB_COUNT(features); i++)
        d->features |= host->DeviceHasFeature(host->device, features[i].theirs) ? features[i].ours : 0;
    snprintf(d->name, sizeof d->name, "a WebGPU device");
    snprintf(d->driver, sizeof d->driver, "wgpu-native");
    if (host->adapter) {
        WGPUAdapterInfo info = {0};
        host->AdapterGetInfo(host->adapter, &info);
        snprintf(d->name, sizeof d->name, "%.*s", NIB_WGPU_TEXT(info.device));
        snprintf(d->driver, sizeof d->driver, "wgpu-native on %.*s %.*s", NIB_WGPU_TEXT(info.vendor),
                 NIB_WGPU_TEXT(info.description));
        d->vendor = info.vendorID;
        d->is_software = info.adapterType == WGPUAdapterType_CPU;
        host->AdapterInfoFreeMembers(info);
    }
    // This webgpu.h does not tell. 4 is the least that WebGPU allows.
    bool is_wide = d->vendor == NIB_VENDOR_NVIDIA || d->vendor == NIB_VENDOR_AMD || d->vendor == NIB_VENDOR_APPLE;
    d->subgroup_size = is_wide ? 32 : d->vendor == NIB_VENDOR_INTEL ? 8 : 4;
}

nib_status nib_wg_host_open(const nib_gpu_options *options, const nib_webgpu_device *theirs, nib_wg_host **host,
                            nib_wg_description *description, nib_error *err) {
    nib_wg_host *h = *host = NIB_NEW(nib_wg_host, 1);
    if (h)
        h->lock = nib_mutex_create();
    if (!h || !h->lock)
        return nib_out_of_memory(err);
    NIB_TRY(find_functions(h, theirs, err));
    if (theirs) {
        h->device = theirs->device;
        h->adapter = theirs->adapter;
        description->device_count = 1;
    } else {
        NIB_TRY(pick_adapter(h, options->device, description, err));
        NIB_TRY(create_device(h, options, err));
    }
    h->queue = h->DeviceGetQueue(h->device);
    describe(h, description);
    return NIB_OK;
}

void nib_wg_host_close(nib_wg_host *host) {
    if (!host)
        return;
    if (host->queue)
        host->QueueRelease(host->queue);
    if (host->instance && host->device)
        host->DeviceRelease(host->device);
    if (host->instance && host->adapter)
        host->AdapterRelease(host->adapter);
    if (host->instance)
        host->InstanceRelease(host->instance);
    nib_mutex_destroy(host->lock);
    free(host);
}
