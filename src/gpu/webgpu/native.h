// host.h on wgpu-native, which is opened at run time.
#ifndef NIB_GPU_WEBGPU_NATIVE_H
#define NIB_GPU_WEBGPU_NATIVE_H

#include <stdatomic.h>
#include <wgpu.h>

#include "base/system.h"
#include "gpu/webgpu/host.h"

// clang-format off
#define NIB_WGPU_FUNCTIONS(F) \
    F(CreateInstance) F(InstanceRelease) F(InstanceEnumerateAdapters) \
    F(AdapterGetInfo) F(AdapterInfoFreeMembers) F(AdapterGetLimits) F(AdapterHasFeature) F(AdapterRequestDevice) \
    F(AdapterRelease) \
    F(DeviceGetLimits) F(DeviceHasFeature) F(DeviceGetQueue) F(DevicePushErrorScope) F(DevicePopErrorScope) \
    F(DevicePoll) F(DeviceRelease) \
    F(QueueWriteBuffer) F(QueueSubmitForIndex) F(QueueGetTimestampPeriod) F(QueueRelease) \
    F(DeviceCreateBuffer) F(BufferMapAsync) F(BufferGetConstMappedRange) F(BufferUnmap) F(BufferRelease) \
    F(DeviceCreateQuerySet) F(QuerySetRelease) \
    F(DeviceCreateShaderModule) F(ShaderModuleRelease) F(DeviceCreateBindGroupLayout) F(BindGroupLayoutRelease) \
    F(DeviceCreatePipelineLayout) F(PipelineLayoutRelease) F(DeviceCreateComputePipeline) F(ComputePipelineRelease) \
    F(DeviceCreateBindGroup) F(BindGroupRelease) \
    F(DeviceCreateCommandEncoder) F(CommandEncoderBeginComputePass) F(CommandEncoderCopyBufferToBuffer) \
    F(CommandEncoderResolveQuerySet) F(CommandEncoderFinish) F(CommandEncoderRelease) F(CommandBufferRelease) \
    F(ComputePassEncoderSetPipeline) F(ComputePassEncoderSetBindGroup) F(ComputePassEncoderDispatchWorkgroups) \
    F(ComputePassEncoderEnd) F(ComputePassEncoderRelease)
// clang-format on

// wgpu.h has no types for its own functions.
typedef size_t (*WGPUProcInstanceEnumerateAdapters)(WGPUInstance, const WGPUInstanceEnumerateAdapterOptions *,
                                                    WGPUAdapter *);
typedef WGPUBool (*WGPUProcDevicePoll)(WGPUDevice, WGPUBool, const WGPUSubmissionIndex *);
typedef WGPUSubmissionIndex (*WGPUProcQueueSubmitForIndex)(WGPUQueue, size_t, const WGPUCommandBuffer *);
typedef float (*WGPUProcQueueGetTimestampPeriod)(WGPUQueue);

struct nib_wg_host {
#define NIB_MEMBER(name) WGPUProc##name name;
    NIB_WGPU_FUNCTIONS(NIB_MEMBER)
#undef NIB_MEMBER
    WGPUInstance instance; // NULL if the device is the caller's
    WGPUAdapter adapter;
    WGPUDevice device;
    WGPUQueue queue;
    nib_mutex *lock; // held while error scopes are open
    atomic_bool is_lost;
};

// For "%.*s".
#define NIB_WGPU_TEXT(view) (int)((view).length < 4096 ? (view).length : 4096), (view).data ? (view).data : ""

#endif
