#include "vulkan/tuning.h"

// Measured on an H100.
static const nib_vk_tuning nvidia = {
    .busy_threads = 128 << 10,
    .max_threads = 1024,
    .bytes = {32, 1, 2, 8},
    .floats = {32, 8, 1, 16},
    .several = {64, 4, 1, 16},
    .matvec_tokens = 8,
    .attention_threads = 256,
    .head_threads = 512,
    .unsplit_keys = 512,
    .split_groups = 256,
    .fragments = {{190, 8, 4, 1}, {190, 4, 4, 1}, {100, 4, 4, 2}, {100, 2, 2, 4}, {200, 1, 2, 4}, {0, 1, 1, 8}},
};

// Not measured: workgroups and register use that desktop and phone GPUs all take well.
static const nib_vk_tuning other = {
    .busy_threads = 32 << 10,
    .max_threads = 256,
    .bytes = {32, 2, 2, 16},
    .floats = {32, 4, 1, 16},
    .several = {32, 2, 1, 16},
    .matvec_tokens = 16,
    .attention_threads = 128,
    .head_threads = 256,
    .unsplit_keys = 256,
    .split_groups = 64,
};

// Measured on lavapipe, where a load costs far more than arithmetic, so threads share as little work as they can.
static const nib_vk_tuning software = {
    .busy_threads = 64,
    .max_threads = 32,
    .bytes = {2, 4, 1, 32},
    .floats = {2, 4, 1, 32},
    .several = {2, 4, 1, 32},
    .matvec_tokens = 16,
    .attention_threads = 32,
    .head_threads = 32,
    .unsplit_keys = 256,
    .split_groups = 64,
};

nib_vk_tuning nib_vk_tuning_for(uint32_t vendor, const nib_gpu_info *info) {
    return info->is_software ? software : vendor == NIB_VENDOR_NVIDIA ? nvidia : other;
}
