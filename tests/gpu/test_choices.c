// What nibble makes of devices that are only described, by the properties that their drivers report.
#include "base/arith.h"
#include "gpu/vulkan/choices.h"
#include "gpu/vulkan/heaps.h"
#include "kernels/product/tiles.h"
#include "unit.h"

enum { SUBGROUPS = NIB_FEATURE_SUBGROUPS, DOT = NIB_FEATURE_INTEGER_DOT, MATRIX = NIB_FEATURE_MATRIX, ARM = 0x13B5 };

#define PINS(least, most) \
    .min_subgroup_size = (least), .max_subgroup_size = (most), .max_subgroups = 64, .can_pin_subgroups = true, \
    .can_ask_full_subgroups = true
#define SIGNED_DOT .has_dot = true, .accelerates_signed_dot = true
#define EVERY_DOT SIGNED_DOT, .accelerates_mixed_dot = true

static const nib_vk_report h100 = {.vendor = NIB_VENDOR_NVIDIA,
                                   .driver = VK_DRIVER_ID_NVIDIA_PROPRIETARY,
                                   .subgroup_size = 32,
                                   PINS(32, 32),
                                   EVERY_DOT,
                                   .matrices = {{16, 8, 8}, {16, 8, 16}, {16, 16, 16}}};
static const nib_vk_report vega = {.vendor = NIB_VENDOR_AMD,
                                   .driver = VK_DRIVER_ID_MESA_RADV,
                                   .subgroup_size = 64,
                                   .min_subgroup_size = 64,
                                   .max_subgroup_size = 64,
                                   .can_ask_full_subgroups = true,
                                   .has_dot = true};
static const nib_vk_report rdna2_on_windows = {.vendor = NIB_VENDOR_AMD,
                                               .driver = VK_DRIVER_ID_AMD_PROPRIETARY,
                                               .subgroup_size = 64,
                                               PINS(32, 64),
                                               SIGNED_DOT,
                                               .matrices = {{16, 16, 16}}};
static const nib_vk_report arc = {.vendor = NIB_VENDOR_INTEL,
                                  .driver = VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA,
                                  .subgroup_size = 32,
                                  PINS(8, 32),
                                  EVERY_DOT,
                                  .matrices = {{8, 8, 16}}};
static const nib_vk_report battlemage = {.vendor = NIB_VENDOR_INTEL,
                                         .driver = VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA,
                                         .subgroup_size = 32,
                                         PINS(16, 32),
                                         EVERY_DOT,
                                         .matrices = {{8, 16, 16}}};
static const nib_vk_report m1 = {.vendor = NIB_VENDOR_APPLE,
                                 .driver = VK_DRIVER_ID_MOLTENVK,
                                 .driver_version = 10400,
                                 .subgroup_size = 32,
                                 .min_subgroup_size = 4,
                                 .max_subgroup_size = 32,
                                 .can_ask_full_subgroups = true,
                                 .has_dot = true};
static const nib_vk_report adreno = {.vendor = NIB_VENDOR_QUALCOMM,
                                     .driver = VK_DRIVER_ID_MESA_TURNIP,
                                     .subgroup_size = 128,
                                     PINS(64, 128),
                                     .has_dot = true,
                                     .accelerates_mixed_dot = true};
static const nib_vk_report lavapipe = {.vendor = VK_VENDOR_ID_MESA,
                                       .type = VK_PHYSICAL_DEVICE_TYPE_CPU,
                                       .subgroup_size = 8,
                                       PINS(8, 8),
                                       .has_dot = true,
                                       .matrices = {{8, 8, 8}}};

static nib_vk_choices choose_for(const nib_vk_report *report, uint32_t disabled, const char *tuning) {
    nib_vk_choices choices;
    ASSERT_OK(nib_vk_choose(report, ~disabled, tuning, &choices, &err));
    return choices;
}

static nib_vk_choices choose(nib_vk_report report) {
    return choose_for(&report, 0, NULL);
}

static void nvidia_gets_every_feature(void **state) {
    (void)state;
    nib_vk_choices c = choose(h100);
    assert_int_equal(c.features, SUBGROUPS | DOT | MATRIX);
    assert_int_equal(c.subgroup_size, 32);
    assert_true(c.pins_subgroup_size && c.asks_full_subgroups && !c.defers_timestamps);
    assert_true(c.matrix.m == 16 && c.matrix.n == 16 && c.matrix.k == 16);
    assert_int_equal(choose_for(&h100, SUBGROUPS, NULL).features, DOT);
    assert_int_equal(choose_for(&h100, DOT | MATRIX, NULL).features, SUBGROUPS);
}

static void apple_gets_its_subgroups(void **state) {
    (void)state;
    nib_vk_choices c = choose(m1);
    assert_int_equal(c.features, SUBGROUPS);
    assert_int_equal(c.subgroup_size, 32);
    assert_true(!c.pins_subgroup_size && c.defers_timestamps);
    nib_vk_report under_linux = {.vendor = VK_VENDOR_ID_MESA, .driver = (VkDriverId)26};
    assert_int_equal(choose(under_linux).vendor, NIB_VENDOR_APPLE);
}

static void an_old_moltenvk_is_refused(void **state) {
    (void)state;
    nib_vk_report old = m1;
    nib_vk_choices c;
    old.driver_version = 10211;
    ASSERT_FAILS(nib_vk_choose(&old, 0, NULL, &c, &err), NIB_UNSUPPORTED, "MoltenVK 1.2.11");
    old.driver_version = 10300;
    ASSERT_FAILS(nib_vk_choose(&old, 0, NULL, &c, &err), NIB_UNSUPPORTED, "1.4.0 is needed");
    old.driver = VK_DRIVER_ID_MESA_RADV;
    ASSERT_OK(nib_vk_choose(&old, 0, NULL, &c, &err));
}

static void intel_gets_its_narrowest_subgroups_or_none(void **state) {
    (void)state;
    assert_int_equal(choose(arc).subgroup_size, 8);
    assert_int_equal(choose(arc).max_invocations, 64 * 8);
    assert_int_equal(choose(battlemage).subgroup_size, 16);
    nib_vk_report unpinned = arc;
    unpinned.can_pin_subgroups = false;
    assert_int_equal(choose(unpinned).features, DOT);
}

static void intels_matrices_are_found(void **state) {
    (void)state;
    nib_vk_choices c = choose(battlemage);
    assert_true(c.matrix.m == 8 && c.matrix.n == 16 && c.matrix.k == 16);
    assert_int_equal(c.features, SUBGROUPS | DOT | MATRIX);
    assert_int_equal(choose(arc).matrix.n, 8);
    assert_int_equal(choose(arc).features, SUBGROUPS | DOT);
}

static void amds_own_driver_gets_matrices_only_with_matrix_units(void **state) {
    (void)state;
    nib_vk_report rdna3 = rdna2_on_windows, radv = rdna2_on_windows;
    rdna3.accelerates_mixed_dot = true;
    radv.driver = VK_DRIVER_ID_MESA_RADV; // which offers them only where there are some
    assert_int_equal(choose(rdna2_on_windows).features, SUBGROUPS | DOT);
    assert_int_equal(choose(rdna3).features, SUBGROUPS | DOT | MATRIX);
    assert_int_equal(choose(radv).features, SUBGROUPS | DOT | MATRIX);
    assert_int_equal(choose(rdna3).subgroup_size, 32);
}

static void full_subgroups_need_no_pinned_size(void **state) {
    (void)state;
    nib_vk_choices c = choose(vega);
    assert_true(c.subgroup_size == 64 && !c.pins_subgroup_size && c.asks_full_subgroups);
    nib_vk_report nvk = h100;
    nvk.can_pin_subgroups = false;
    assert_int_equal(choose(nvk).features, SUBGROUPS | DOT | MATRIX);
    nvk.can_ask_full_subgroups = false;
    assert_int_equal(choose(nvk).features, SUBGROUPS | DOT);
    assert_false(choose(nvk).asks_full_subgroups);
}

static void dot_products_are_used_only_if_they_are_quick(void **state) {
    (void)state;
    assert_int_equal(choose(vega).features, SUBGROUPS);
    assert_int_equal(choose(m1).features, SUBGROUPS);
}

static void signs_are_mixed_only_where_nothing_else_is_quick(void **state) {
    (void)state;
    nib_vk_choices c = choose(adreno);
    assert_int_equal(c.features, SUBGROUPS | DOT);
    assert_true(c.mixes_signs && c.subgroup_size == 64);
    assert_false(choose(h100).mixes_signs || choose(rdna2_on_windows).mixes_signs || choose(lavapipe).mixes_signs);
}

static void software_matrices_are_only_for_testing_a_tuning(void **state) {
    (void)state;
    assert_int_equal(choose(lavapipe).features, SUBGROUPS | DOT);
    assert_int_equal(choose_for(&lavapipe, 0, "software").features, SUBGROUPS | DOT);
    assert_int_equal(choose_for(&lavapipe, 0, "other").features, SUBGROUPS | DOT | MATRIX);
    nib_vk_report wide = lavapipe;
    wide.subgroup_size = wide.min_subgroup_size = wide.max_subgroup_size = 16;
    assert_int_equal(choose_for(&wide, 0, "other").features, SUBGROUPS | DOT);
}

static void each_vendor_has_its_tuning(void **state) {
    static const struct {
        uint32_t vendor;
        const char *name;
    } classes[] = {{NIB_VENDOR_NVIDIA, "nvidia"},
                   {NIB_VENDOR_AMD, "amd"},
                   {NIB_VENDOR_INTEL, "intel"},
                   {NIB_VENDOR_APPLE, "apple"},
                   {NIB_VENDOR_QUALCOMM, "adreno"},
                   {ARM, "other"},
                   {0, "other"}};
    (void)state;
    for (size_t i = 0; i < NIB_COUNT(classes); i++) {
        assert_string_equal(nib_tuning_for(classes[i].vendor, 0, &(nib_gpu_info){0}).name, classes[i].name);
        assert_string_equal(nib_tuning_for(classes[i].vendor, 0, &(nib_gpu_info){.is_software = true}).name,
                            "software");
        ASSERT_OK(nib_check_tuning_name(classes[i].name, &err));
    }
    assert_int_equal(nib_tuning_named("other", 132).cores, 0); // an H100's cores do not change it
}

// Any shape of matrix, any limits from the least up, and any tuning that measuring may leave.
static void describe_at_random(nib_gpu *gpu, uint64_t *seed) {
    const nib_vk_report *reports[] = {&h100, &battlemage, &arc, &lavapipe};
    nib_vk_choices c = choose(*reports[random_below(seed, NIB_COUNT(reports))]);
    gpu->matrix = c.matrix;
    gpu->info = (nib_gpu_info){.subgroup_size = c.subgroup_size,
                               .max_invocations = 128U << random_below(seed, 4),
                               .max_shared_bytes = 16384 * (1 + random_below(seed, 4)),
                               .is_software = random_below(seed, 4) == 0};
    gpu->tuning = nib_tuning_for(c.vendor, 0, &gpu->info);
    for (size_t k = 0; k < NIB_KNOB_COUNT; k++) {
        uint32_t value = nib_knob_at(k)->values[random_below(seed, NIB_MAX_KNOB_VALUES)];
        if (value)
            nib_knob_at(k)->set(&gpu->tuning, value);
    }
}

static void tiles_stay_within_any_devices_limits(void **state) {
    static nib_gpu gpu;
    uint64_t seed = 1;
    (void)state;
    for (uint32_t i = 0; i < 30000; i++) {
        describe_at_random(&gpu, &seed);
        nib_tile_kind kind = (nib_tile_kind)(i % NIB_TILE_KINDS);
        uint32_t rows = 1U << random_below(&seed, 17), tokens = 1 + random_below(&seed, 1U << random_below(&seed, 12));
        uint32_t routed = i % 2 ? nib_tile_for_slots(&gpu, kind == NIB_TILE_MATRICES, tokens / 8.0) : 0;
        nib_tile tile = nib_shape_tile(&gpu, kind, rows, tokens, routed);
        assert_true(tile.threads <= gpu.info.max_invocations && tile.shared_bytes <= gpu.info.max_shared_bytes);
        assert_true(tile.tokens >= 16 && (!routed || tile.tokens == routed));
    }
}

enum { LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT };
static const uint64_t GIB = 1 << 30;

// The host's memory, the device's, and a small window on the device's that the host can see.
static const VkPhysicalDeviceMemoryProperties three_heaps = {
    .memoryTypeCount = 4,
    .memoryTypes = {{NIB_VK_MAPPABLE | CACHED, 0}, {LOCAL | NIB_VK_MAPPABLE, 2}, {LOCAL, 1}, {NIB_VK_MAPPABLE, 0}},
    .memoryHeapCount = 3,
    .memoryHeaps = {{(uint64_t)16 << 30}, {(uint64_t)4 << 30}, {256 << 20}},
};

static void a_card_has_its_budget_and_the_hosts_memory_beside_it(void **state) {
    (void)state;
    nib_vk_heaps card = {&three_heaps, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, .left = {15 * GIB, 3 * GIB, GIB / 4}};
    assert_int_equal(nib_vk_room_in(&card).device_bytes, 3 * GIB);
    assert_int_equal(nib_vk_room_in(&card).host_bytes, 15 * GIB);
    assert_int_equal(nib_vk_pick_memory(&three_heaps, UINT32_MAX, NIB_MEMORY_HOST), 3);
    assert_int_equal(nib_vk_memory_for(&card, NIB_MEMORY_DEVICE, 4 * GIB), NIB_MEMORY_DEVICE);
}

static void an_apu_uses_all_of_its_memory(void **state) {
    (void)state;
    nib_vk_heaps apu = {&three_heaps, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, .left = {15 * GIB, GIB, GIB / 4}};
    assert_int_equal(nib_vk_room_in(&apu).device_bytes, 16 * GIB);
    assert_int_equal(nib_vk_room_in(&apu).host_bytes, 0);
    assert_int_equal(nib_vk_memory_for(&apu, NIB_MEMORY_DEVICE, GIB), NIB_MEMORY_DEVICE);
    assert_int_equal(nib_vk_memory_for(&apu, NIB_MEMORY_DEVICE, GIB + 1), NIB_MEMORY_HOST);
    assert_int_equal(nib_vk_memory_for(&apu, NIB_MEMORY_UPLOAD, GIB + 1), NIB_MEMORY_UPLOAD);
}

static void a_mac_has_its_working_set_and_not_its_ram(void **state) {
    (void)state;
    const VkPhysicalDeviceMemoryProperties one_heap = {.memoryTypeCount = 2,
                                                       .memoryTypes = {{LOCAL}, {LOCAL | NIB_VK_MAPPABLE | CACHED}},
                                                       .memoryHeapCount = 1,
                                                       .memoryHeaps = {{16 * GIB}}};
    nib_vk_heaps mac = {&one_heap, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, .left = {11 * GIB}};
    assert_int_equal(nib_vk_room_in(&mac).device_bytes, 11 * GIB);
    assert_int_equal(nib_vk_room_in(&mac).host_bytes, 0);
}

static bool is_searched(nib_vk_system system, const char *name) {
    for (const char *const *names = nib_vk_loader_names(system); *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

static void apples_loader_is_sought_where_it_is_installed(void **state) {
    (void)state;
    assert_true(is_searched(NIB_VK_APPLE, "/usr/local/lib/libvulkan.1.dylib"));
    assert_true(is_searched(NIB_VK_APPLE, "MoltenVK.framework/MoltenVK"));
    assert_false(is_searched(NIB_VK_UNIX, "/usr/local/lib/libvulkan.1.dylib"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvidia_gets_every_feature),
        cmocka_unit_test(apple_gets_its_subgroups),
        cmocka_unit_test(an_old_moltenvk_is_refused),
        cmocka_unit_test(intel_gets_its_narrowest_subgroups_or_none),
        cmocka_unit_test(intels_matrices_are_found),
        cmocka_unit_test(amds_own_driver_gets_matrices_only_with_matrix_units),
        cmocka_unit_test(full_subgroups_need_no_pinned_size),
        cmocka_unit_test(dot_products_are_used_only_if_they_are_quick),
        cmocka_unit_test(signs_are_mixed_only_where_nothing_else_is_quick),
        cmocka_unit_test(software_matrices_are_only_for_testing_a_tuning),
        cmocka_unit_test(each_vendor_has_its_tuning),
        cmocka_unit_test(tiles_stay_within_any_devices_limits),
        cmocka_unit_test(a_card_has_its_budget_and_the_hosts_memory_beside_it),
        cmocka_unit_test(an_apu_uses_all_of_its_memory),
        cmocka_unit_test(a_mac_has_its_working_set_and_not_its_ram),
        cmocka_unit_test(apples_loader_is_sought_where_it_is_installed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
