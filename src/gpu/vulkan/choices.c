#include "gpu/vulkan/choices.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum { USUAL_SUBGROUP_SIZE = 32, LEAST_SUBGROUP_SIZE = 4 };

// MoltenVK's version is in decimal digits, two each for the minor number and the patch. Before 1.4.0 it could not size
// an array by the workgroup's size, and before 1.3.0 it silently ignored a constant that sizes one.
enum { LEAST_MOLTENVK = 10400 };

// Mesa's driver for Apple's GPUs, which older headers lack. It names Mesa as its vendor.
enum { HONEYKRISP = 26 };

static nib_status check_driver(const nib_vk_report *r, nib_error *err) {
    uint32_t version = r->driver_version;
    if (r->driver == VK_DRIVER_ID_MOLTENVK && version < LEAST_MOLTENVK)
        return nib_fail(err, NIB_UNSUPPORTED, "MoltenVK %u.%u.%u cannot compile nibble's shaders: 1.4.0 is needed",
                        version / 10000, version / 100 % 100, version % 100);
    return NIB_OK;
}

static void choose_subgroups(const nib_vk_report *r, nib_vk_choices *c) {
    bool is_intel = r->vendor == NIB_VENDOR_INTEL;
    if (r->subgroup_size < LEAST_SUBGROUP_SIZE)
        return;
    if (r->can_pin_subgroups && r->can_ask_full_subgroups) {
        // An Intel thread has the same registers at any width, so the narrowest leaves each lane the most.
        uint32_t wanted = is_intel ? LEAST_SUBGROUP_SIZE : USUAL_SUBGROUP_SIZE;
        c->subgroup_size = NIB_MIN(NIB_MAX(wanted, r->min_subgroup_size), r->max_subgroup_size);
        c->pins_subgroup_size = true;
        c->max_invocations = (uint32_t)NIB_MIN((uint64_t)r->max_subgroups * c->subgroup_size, UINT32_MAX);
    } else if (!is_intel) {
        // A pipeline that does not allow the size to vary gets the one that is reported, whatever range the device has.
        // Intel's compilers pick a width for each shader all the same. The self-test catches any other that does.
        c->subgroup_size = r->subgroup_size;
    }
    c->asks_full_subgroups = c->subgroup_size && r->can_ask_full_subgroups;
}

// Every Vulkan 1.3 device has the feature, but a GPU that emulates it does better with floats. Of the software
// drivers lavapipe gains by it, and SwiftShader takes many minutes to compile it.
static bool has_quick_dot(const nib_vk_report *r) {
    bool is_lavapipe = r->type == VK_PHYSICAL_DEVICE_TYPE_CPU && r->vendor == VK_VENDOR_ID_MESA;
    return r->has_dot && (r->accelerates_signed_dot || r->accelerates_mixed_dot || is_lavapipe);
}

// The first of the known shapes that the device has. lavapipe offers 8x8x8 at any subgroup size, but computes it only
// at 8, and Intel's shapes are for subgroups as wide as their N.
static nib_matrix_shape choose_matrix(const nib_vk_report *r, uint32_t subgroup_size) {
    static const struct {
        nib_matrix_shape shape;
        uint32_t subgroup_size; // 0 for any
    } known[] = {{{.m = 16, .n = 16, .k = 16}},
                 {{.m = 8, .n = 16, .k = 16}, .subgroup_size = 16},
                 {{.m = 8, .n = 8, .k = 16}, .subgroup_size = 8},
                 {{.m = 8, .n = 8, .k = 8}, .subgroup_size = 8}};
    for (size_t i = 0; i < NIB_COUNT(known); i++)
        for (size_t j = 0; j < NIB_COUNT(r->matrices); j++)
            if (memcmp(&r->matrices[j], &known[i].shape, sizeof known[i].shape) == 0 &&
                (!known[i].subgroup_size || known[i].subgroup_size == subgroup_size))
                return known[i].shape;
    return (nib_matrix_shape){0};
}

static bool has_quick_matrices(const nib_vk_report *r, nib_matrix_shape shape, const char *tuning) {
    // A software driver emulates them, more slowly than the other variants run. Another tuning is asked for to test it.
    if (r->type == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return tuning && strcmp(tuning, "software") != 0;
    // AMD's own drivers offer them on GPUs that have no matrix units. Those came with RDNA 3, as did mixed signs.
    if (r->driver == VK_DRIVER_ID_AMD_PROPRIETARY || r->driver == VK_DRIVER_ID_AMD_OPEN_SOURCE)
        return r->accelerates_mixed_dot;
    // llama.cpp finds the first Arc cards' narrow matrices slower than their dot products.
    return r->vendor != NIB_VENDOR_INTEL || shape.n >= 16;
}

nib_status nib_vk_choose(const nib_vk_report *report, uint32_t allowed, const char *tuning, nib_vk_choices *choices,
                         nib_error *err) {
    NIB_TRY(check_driver(report, err));
    *choices = (nib_vk_choices){.vendor = (int)report->driver == HONEYKRISP ? NIB_VENDOR_APPLE : report->vendor,
                                .max_invocations = UINT32_MAX,
                                .mixes_signs = report->accelerates_mixed_dot && !report->accelerates_signed_dot,
                                .defers_timestamps = report->driver == VK_DRIVER_ID_MOLTENVK};
    if (allowed & NIB_FEATURE_SUBGROUPS)
        choose_subgroups(report, choices);
    if (allowed & NIB_FEATURE_MATRIX && choices->asks_full_subgroups)
        choices->matrix = choose_matrix(report, choices->subgroup_size);
    bool has_matrix = choices->matrix.k && has_quick_matrices(report, choices->matrix, tuning);
    choices->features = (choices->subgroup_size ? NIB_FEATURE_SUBGROUPS : 0) | (has_matrix ? NIB_FEATURE_MATRIX : 0) |
                        (has_quick_dot(report) ? allowed & NIB_FEATURE_INTEGER_DOT : 0);
    return NIB_OK;
}
