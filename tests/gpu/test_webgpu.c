// What only WebGPU has: a caller's device and encoder, its rules for buffers, and the expansion of WGSL.
#include "base/arith.h"
#include "gpu/harness.h"
#include "gpu/webgpu/device.h"
#include "gpu/webgpu/native.h"
#include "kernels/shaders.h"
#include "nibble/sort.h"

static nib_wg_host *host_of(harness *h) {
    return nib_wg_of(h->gpu)->host;
}

static void kernels_record_into_a_callers_encoder(void **state) {
    harness *h = *state;
    const nib_wg_host *api = host_of(h);
    nib_gpu *guest;
    nib_cmd *cmd;
    ASSERT_OK(nib_webgpu_adopt(&(nib_webgpu_device){sizeof(nib_webgpu_device), api->device}, NULL, &guest, &err));
    assert_int_equal(nib_gpu_get_info(guest)->features, h->info->features | NIB_FEATURE_INTEGER_DOT);
    ASSERT_OK(nib_cmd_create(guest, &cmd, &err));
    // More calls than one chunk of parameters holds, and then the same chunks again.
    for (int round = 0; round < 2; round++) {
        enum { CALLS = 70, STRIDE = 64 };
        static uint32_t keys[CALLS][STRIDE];
        for (uint32_t i = 0; i < CALLS * STRIDE; i++)
            keys[i / STRIDE][i % STRIDE] = STRIDE - i % STRIDE;
        nib_span span = harness_upload(h, keys, sizeof keys);
        WGPUCommandEncoder encoder = api->DeviceCreateCommandEncoder(api->device, NULL);
        ASSERT_OK(nib_webgpu_record_into(cmd, encoder, &err));
        for (uint32_t i = 0; i < CALLS; i++) {
            nib_sort_params sort = {sizeof sort, nib_subspan(span, i * sizeof *keys, sizeof *keys),
                                    .count = 1 + (i + (uint32_t)round) % STRIDE};
            ASSERT_OK(nib_cmd_sort(cmd, &sort, &err));
        }
        ASSERT_FAILS(nib_cmd_submit(cmd, &err), NIB_BAD_ARGUMENT, "your encoder");
        WGPUCommandBuffer commands = api->CommandEncoderFinish(encoder, NULL);
        api->QueueSubmitForIndex(api->queue, 1, &commands);
        ASSERT_OK(nib_cmd_reset(cmd, &err));
        api->CommandBufferRelease(commands);
        api->CommandEncoderRelease(encoder);
        uint32_t *sorted = harness_download(h, span, sizeof keys);
        for (uint32_t i = 0; i < CALLS; i++)
            assert_int_equal(sorted[(size_t)i * STRIDE], STRIDE - (i + (uint32_t)round) % STRIDE);
        free(sorted);
    }
    nib_cmd_destroy(cmd);
    nib_gpu_close(guest);
    harness_release(h);
}

static void what_webgpu_forbids_is_an_error(void **state) {
    harness *h = *state;
    nib_span span = harness_upload(h, NULL, 1024), first = nib_subspan(span, 0, 16);
    ASSERT_FAILS(nib_cmd_copy(h->cmd, first, nib_subspan(span, 512, 16), &err), NIB_UNSUPPORTED, "one buffer");
    nib_sort_params sort = {sizeof sort, nib_subspan(span, 0, 8), .gpu_count = nib_subspan(span, 12, 4), .count = 2};
    ASSERT_FAILS(nib_cmd_sort(h->cmd, &sort, &err), NIB_UNSUPPORTED, "overlap");
    sort = (nib_sort_params){sizeof sort, nib_subspan(span, 1 << 20, 8), .count = 2};
    ASSERT_FAILS(nib_cmd_sort(h->cmd, &sort, &err), NIB_DRIVER_ERROR, "bind");
    harness_run(h);
    // Less than a word is written without harm to the rest.
    ASSERT_OK(nib_gpu_write(h->gpu, span, "abcde", 5, &err));
    free(harness_download(h, span, 5));
    harness_release(h);
}

static void directives_expand(void **state) {
    (void)state;
    const uint32_t given[NIB_MAX_CONSTANTS] = {7, 0, 2};
    const uint8_t buffers[NIB_MAX_BINDINGS] = {0, 1, 0, 3};
    nib_wgsl wgsl;
    ASSERT_OK(nib_wgsl_expand("#given T S N\n#let A = 1 << N + 1 | 1, B = A > 9 ? 0 : max(A % 5, 20 / 2 - 7) * !0\n"
                              "#for i N\n#if i == 0 && B\nv.i=A;\n#elif 1\nw[i]=B;\n#else\n#write 3 no\n#end\n#end\n"
                              "#write 2 y\n#read 0 x\n#read 1 z\n",
                              given, &(nib_wgsl_constant){0}, buffers, &wgsl, &err));
    assert_string_equal(wgsl.text, "{\nv.i=9u;\n}\n{\nw[1u]=4u;\n}\n"
                                   "@group(0) @binding(2) var<storage, read_write> y\n;\n"
                                   "@group(0) @binding(0) var<storage, read_write> x\n;\n"
                                   "@group(0) @binding(1) var<storage, read> z\n;\n");
    free(wgsl.text);
    static const char *const wrong[] = {"#if X\n#end\n", "#if 1\n", "#end\n", "#lte A = 1\n", "#let A = (1\n"};
    for (size_t i = 0; i < NIB_COUNT(wrong); i++)
        ASSERT_FAILS(nib_wgsl_expand(wrong[i], given, &(nib_wgsl_constant){0}, buffers, &wgsl, &err), NIB_DRIVER_ERROR,
                     "cannot expand #");
}

static bool numbers_threads_by_index(uint32_t subgroup_size) {
    nib_pipeline_key key = {.common = {.threads = 128, .subgroup = subgroup_size}};
    const nib_wgsl_constant facts[] = {
        NIB_WGSL_CONSTANT("INTEGER_DOT", 0), NIB_WGSL_CONSTANT("HAS_F16", 0), NIB_WGSL_CONSTANT("IN_BROWSER", 1), {0}};
    nib_wgsl wgsl;
    ASSERT_OK(
        nib_wgsl_expand(nib_shader_probe.wgsl, key.constants, facts, (uint8_t[NIB_MAX_BINDINGS]){0}, &wgsl, &err));
    bool has_index = strstr(wgsl.text, "local_invocation");
    free(wgsl.text);
    return has_index;
}

// WGSL relates a subgroup's lanes to no local index.
static void threads_of_subgroups_are_numbered_by_lane(void **state) {
    (void)state;
    assert_true(numbers_threads_by_index(1));
    assert_false(numbers_threads_by_index(32));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_record_into_a_callers_encoder),
        cmocka_unit_test(what_webgpu_forbids_is_an_error),
        cmocka_unit_test(directives_expand),
        cmocka_unit_test(threads_of_subgroups_are_numbered_by_lane),
    };
    setenv("NIBBLE_TEST_BACKEND", "webgpu", true);
    setenv("NIBBLE_TEST_RUN", "baseline", true);
    return harness_main(tests, NIB_COUNT(tests));
}
