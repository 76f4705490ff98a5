// Choosing memory and work splits for devices that are only described, and running on a device that is adopted.
#include "base/arith.h"
#include "gpu/harness.h"
#include "gpu/vulkan/device.h"
#include "kernels/product/product.h"

#include "nibble/vulkan.h"

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

static void weights_stay_out_of_a_small_window(void **state) {
    (void)state;
    const VkPhysicalDeviceMemoryProperties discrete = {
        4,
        {{LOCAL | MAPPABLE, 0}, {MAPPABLE, 2}, {LOCAL, 1}, {MAPPABLE | CACHED, 2}},
        3,
        {{256 << 20}, {(uint64_t)8 << 30}, {(uint64_t)32 << 30}},
    };
    assert_int_equal(nib_vk_pick_memory(&discrete, UINT32_MAX, NIB_MEMORY_DEVICE), 2);
    assert_int_equal(nib_vk_pick_memory(&discrete, UINT32_MAX, NIB_MEMORY_READBACK), 3);
    assert_int_equal(nib_vk_pick_memory(&discrete, 1 | 2, NIB_MEMORY_UPLOAD), 1);
    assert_int_equal(nib_vk_pick_memory(&discrete, 4, NIB_MEMORY_UPLOAD), UINT32_MAX);

    const VkPhysicalDeviceMemoryProperties unified = {
        2, {{LOCAL | VK_MEMORY_PROPERTY_PROTECTED_BIT, 0}, {LOCAL | MAPPABLE, 0}}, 1, {{(uint64_t)4 << 30}}};
    for (nib_memory use = NIB_MEMORY_DEVICE; use <= NIB_MEMORY_READBACK; use++)
        assert_int_equal(nib_vk_pick_memory(&unified, UINT32_MAX, use), 1);
}

// What matvec.comp assumes of its constants.
static void check_matvec(const nib_gpu_info *info, const nib_product *p, const nib_dispatch *dispatch) {
    const nib_pipeline_key *key = &dispatch->pipeline->key;
    nib_matvec_args args;
    memcpy(&args.constants, key->own, sizeof args.constants);
    uint32_t threads = key->common.threads, subgroup = key->common.subgroup, lanes = args.constants.lanes;
    uint32_t rows = args.constants.rows, tokens = args.constants.tokens, splits = args.constants.splits_input;
    uint32_t tile = threads / lanes * rows * args.constants.passes;
    uint32_t quad_rows = p->output == NIB_Y_GLU ? 8 : 4, parts = NIB_DIV_UP(lanes, subgroup);
    uint32_t shared = 4 * parts * tokens * (tile + 1) + (splits ? 36 * p->format->cols / 32 : 0) +
                      ((p->emit || splits) && subgroup < 8 ? 16 * threads / subgroup : 0);
    bool fits = threads <= info->max_invocations && shared <= info->max_shared_bytes;
    bool divides = threads % subgroup == 0 && threads % lanes == 0 && tile % quad_rows == 0 &&
                   (lanes % subgroup == 0 || subgroup % lanes == 0) && rows == nib_pow2_floor(rows);
    bool covers = tile / quad_rows * tokens <= threads && (!p->emit || tile % (8 * quad_rows) == 0) &&
                  nib_dispatch_groups(dispatch) == NIB_DIV_UP(p->rows, tile) * NIB_DIV_UP(p->tokens, tokens);
    if (!fits || !divides || !covers)
        STOP("%u x %u, %u tokens, subgroups of %u, at most %u threads: got %u threads, %u lanes, a tile of %u", p->rows,
             p->format->cols, p->tokens, subgroup, info->max_invocations, threads, lanes, tile);
}

static void tiles_suit_any_device(void **state) {
    static const uint32_t vendors[] = {NIB_VENDOR_NVIDIA,
                                       NIB_VENDOR_NVIDIA,
                                       NIB_VENDOR_AMD,
                                       NIB_VENDOR_INTEL,
                                       NIB_VENDOR_APPLE,
                                       NIB_VENDOR_QUALCOMM,
                                       0};
    harness *h = *state;
    nib_gpu_info real = h->gpu->info, *info = &h->gpu->info;
    nib_tuning real_tuning = h->gpu->tuning;
    nib_plan plan = {h->gpu};
    uint64_t seed = 1;
    for (int i = 0; i < 15000; i++) {
        info->subgroup_size = 2U << random_below(&seed, 7) & ~2U;
        info->features = (info->subgroup_size ? NIB_FEATURE_SUBGROUPS : 0) | (i % 2 ? NIB_FEATURE_INTEGER_DOT : 0);
        info->max_invocations = 128U << random_below(&seed, 4);
        info->max_shared_bytes = 16384;
        info->is_software = i % 7 == 0;
        h->gpu->tuning =
            nib_tuning_for(vendors[random_below(&seed, NIB_COUNT(vendors))], random_below(&seed, 200), info);
        for (size_t k = 0; k < NIB_KNOB_COUNT && i % 5 < 2; k++) { // as measuring may leave it
            uint32_t value = nib_knob_at(k)->values[random_below(&seed, NIB_MAX_KNOB_VALUES)];
            if (value)
                nib_knob_at(k)->set(&h->gpu->tuning, value);
        }

        nib_weight_format format;
        uint32_t cols = 32 * (1 + random_below(&seed, 1U << random_below(&seed, 11)));
        ASSERT_OK(nib_weight_format_of(&(nib_weight_shape){.layout = NIB_LAYOUT_Q4_0, .cols = cols}, &format, &err));
        nib_product p = {&format, .rows = 8 + 8 * random_below(&seed, 1U << random_below(&seed, 15))};
        p.tokens = random_below(&seed, 2) ? 1 : 1 + random_below(&seed, h->gpu->tuning.matvec_tokens);
        p.input = random_below(&seed, 2) ? NIB_ACT_I8 : NIB_ACT_F32;
        p.output = random_below(&seed, 2) ? NIB_Y_GLU : NIB_Y_ADD;
        p.emit = random_below(&seed, 2) ? NIB_ACT_F32 : NIB_ACT_NONE;
        nib_plan_clear(&plan);
        nib_plan_product(&plan, &p);
        ASSERT_OK(nib_plan_status(&plan, &err));
        check_matvec(info, &p, plan.dispatches);
    }
    nib_plan_free(&plan);
    *info = real;
    h->gpu->tuning = real_tuning;
}

static void an_adopted_device_uses_only_what_is_enabled(void **state) {
    harness *h = *state;
    const nib_vk *vk = nib_vk_of(h->gpu);
    bool has_dot = h->info->features & NIB_FEATURE_INTEGER_DOT && vk->api_version >= VK_API_VERSION_1_3;
    VkPhysicalDeviceVulkan13Features features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                                 .shaderIntegerDotProduct = has_dot};
    VkDeviceCreateInfo with_dot = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features};
    for (int enabled = 0; enabled < 2; enabled++) {
        nib_vulkan_device device = {sizeof device,  NULL,
                                    vk->instance,   vk->physical,
                                    vk->device,     enabled ? &with_dot : NULL,
                                    vk->queue,      vk->queue_family,
                                    vk->api_version};
        harness guest = {0};
        ASSERT_OK(nib_vulkan_adopt(&device, NULL, &guest.gpu, &err));
        assert_int_equal(nib_gpu_get_info(guest.gpu)->features & ~(uint32_t)NIB_FEATURE_SUBGROUPS,
                         enabled && has_dot ? NIB_FEATURE_INTEGER_DOT : 0);
        const char text[16] = "a whole uvec4";
        nib_span from = harness_upload(&guest, text, 16), to = harness_upload(&guest, NULL, 16);
        ASSERT_OK(nib_cmd_create(guest.gpu, &guest.cmd, &err));
        ASSERT_OK(nib_cmd_stream(guest.cmd, from, to, &err));
        harness_run(&guest);
        char *copied = harness_download(&guest, to, 16);
        assert_string_equal(copied, text);
        free(copied);
        nib_cmd_destroy(guest.cmd);
        harness_release(&guest);
        nib_gpu_close(guest.gpu);
    }
    // The owner's device has outlived its guests.
    free(harness_download(h, harness_upload(h, "1234", 4), 4));
    harness_release(h);
}

// Under the validation layer, this shows that the copies which follow the marks have no hazard.
static void deferred_timestamps_are_forced(void **state) {
    harness *h = *state;
    nib_vk *vk = nib_vk_of(h->gpu);
    nib_buffer *real = vk->mark_scratch;
    uint32_t words[64] = {1};
    double marks[3];
    ASSERT_OK(nib_buffer_create(h->gpu, sizeof words, &vk->mark_scratch, &err));
    ASSERT_OK(nib_gpu_write(h->gpu, vk->mark_scratch->span, words, sizeof words, &err));
    for (size_t i = 0; i < NIB_COUNT(marks); i++)
        ASSERT_OK(nib_cmd_mark(h->cmd, &err));
    ASSERT_OK(nib_cmd_submit(h->cmd, &err));
    ASSERT_OK(nib_cmd_wait(h->cmd, &err));
    ASSERT_OK(nib_cmd_read_marks(h->cmd, marks, NIB_COUNT(marks), &err));
    ASSERT_OK(nib_cmd_reset(h->cmd, &err));
    ASSERT_OK(nib_gpu_read(h->gpu, vk->mark_scratch->span, words, sizeof words, &err));
    assert_int_equal(words[NIB_COUNT(words) / 2], 1);
    nib_buffer_destroy(vk->mark_scratch);
    vk->mark_scratch = real;
}

static void the_drivers_cache_goes_back_to_it(void **state) {
    harness *h = *state;
    void *bytes;
    size_t size, driver_bytes = 0;
    bool is_used;
    ASSERT_OK(nib_vk_save_pipelines(h->gpu, NULL, &driver_bytes, &err));
    ASSERT_OK(nib_gpu_save_cache(h->gpu, &bytes, &size, &err));
    VkPipelineCacheHeaderVersionOne header;
    assert_true(driver_bytes >= sizeof header && size > driver_bytes);
    memcpy(&header, (char *)bytes + size - driver_bytes, sizeof header);
    assert_memory_equal(header.pipelineCacheUUID, nib_vk_of(h->gpu)->properties.pipelineCacheUUID, VK_UUID_SIZE);
    ASSERT_OK(nib_gpu_load_cache(h->gpu, bytes, size, &is_used, &err));
    assert_true(is_used);
    nib_free(bytes);
}

static void wrong_calls_are_refused(void **state) {
    (void)state;
    nib_gpu *gpu;
    nib_gpu_options options = {sizeof options, .device = 1000};
    ASSERT_FAILS(nib_gpu_open(&options, &gpu, &err), NIB_NO_DEVICE, "no device 1000");
    ASSERT_FAILS(nib_gpu_open(&(nib_gpu_options){0}, &gpu, &err), NIB_BAD_ARGUMENT, "struct_size");
    ASSERT_FAILS(nib_vulkan_adopt(&(nib_vulkan_device){sizeof(nib_vulkan_device)}, NULL, &gpu, &err), NIB_BAD_ARGUMENT,
                 "instance");

    nib_buffer *buffer;
    options = (nib_gpu_options){sizeof options, .max_memory_bytes = 1 << 20};
    ASSERT_OK(nib_gpu_open(&options, &gpu, &err));
    ASSERT_FAILS(nib_buffer_create(gpu, 2 << 20, &buffer, &err), NIB_NO_MEMORY, "memory");
    nib_gpu_close(gpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_stay_out_of_a_small_window),          cmocka_unit_test(tiles_suit_any_device),
        cmocka_unit_test(an_adopted_device_uses_only_what_is_enabled), cmocka_unit_test(deferred_timestamps_are_forced),
        cmocka_unit_test(the_drivers_cache_goes_back_to_it),           cmocka_unit_test(wrong_calls_are_refused),
    };
    setenv("NIBBLE_TEST_RUN", "every feature", true);
    return harness_main(tests, NIB_COUNT(tests));
}
