// From what a driver reports to what nibble uses of it. This calls nothing, so tests can describe any device.
#ifndef NIB_GPU_VULKAN_CHOICES_H
#define NIB_GPU_VULKAN_CHOICES_H

#include "gpu/backend.h"
#include "gpu/vulkan/api.h"

enum { NIB_VK_MAX_MATRIX_SHAPES = 16 };

// It has only what the device has enabled.
typedef struct nib_vk_report {
    uint32_t vendor, driver_version;
    VkDriverId driver; // 0 if it does not say
    VkPhysicalDeviceType type;

    uint32_t subgroup_size;                         // 0 if compute shaders lack an operation that nibble needs
    uint32_t min_subgroup_size, max_subgroup_size;  // 0 if it does not say
    uint32_t max_subgroups;                         // in a workgroup whose subgroups' size is pinned
    bool can_pin_subgroups, can_ask_full_subgroups; // in compute shaders

    bool has_dot, accelerates_signed_dot, accelerates_mixed_dot; // of four packed bytes

    nib_matrix_shape matrices[NIB_VK_MAX_MATRIX_SHAPES]; // of f16 x f16 + f32 in a subgroup; the rest are zero
} nib_vk_report;

typedef struct nib_vk_choices {
    uint32_t vendor;          // whose tuning it gets
    uint32_t features;        // nib_feature bits
    uint32_t subgroup_size;   // that shaders will really get, or 0 if that cannot be known
    uint32_t max_invocations; // that subgroups of that size allow
    bool pins_subgroup_size, asks_full_subgroups;
    nib_matrix_shape matrix; // it may be right and yet too slow to be among the features
    bool mixes_signs;        // in dot products
    bool defers_timestamps;  // the driver takes one only when a run of dispatches ends
} nib_vk_choices;

// `allowed` is nib_feature bits, and `tuning` a name from tuning.h or NULL. Fails for a driver that cannot run nibble.
nib_status nib_vk_choose(const nib_vk_report *report, uint32_t allowed, const char *tuning, nib_vk_choices *choices,
                         nib_error *err);

#endif
