#include "gpu/harness.h"

#include <stdio.h>

#include "base/arith.h"
#include "gpu/backend.h"

enum { GUARD = 256 };

// cmocka gives a group's set-up no argument.
static nib_gpu_options group_options;
static uint32_t group_vendor;
static bool group_mixes_signs;

// Uses even a software driver's matrices, and a vendor's tuning unless that is 0.
static void treat_as_hardware(nib_gpu *gpu, uint32_t vendor) {
    nib_gpu_info hardware = gpu->info;
    hardware.is_software = false;
    if (gpu->matrix.k)
        gpu->info.features |= NIB_FEATURE_MATRIX;
    if (vendor)
        gpu->tuning = nib_tuning_for(vendor, 0, &hardware);
}

void harness_open(harness *h, nib_gpu_options options) {
    const char *backend = getenv("NIBBLE_TEST_BACKEND");
    options.struct_size = sizeof options;
    options.backend = backend && strstr(backend, "webgpu") ? NIB_BACKEND_WEBGPU : NIB_BACKEND_VULKAN;
    options.disabled_features |= backend && strstr(backend, "bare") ? UINT32_MAX : 0;
    ASSERT_OK(nib_gpu_open(&options, &h->gpu, &err));
    ASSERT_OK(nib_cmd_create(h->gpu, &h->cmd, &err));
}

static int open_gpu(void **state) {
    harness *h = must_alloc(1, sizeof *h);
    *state = h;
    harness_open(h, group_options);
    treat_as_hardware(h->gpu, group_vendor);
    h->gpu->mixes_signs |= group_mixes_signs;
    h->info = nib_gpu_get_info(h->gpu);
    h->clamped = group_options.max_binding_bytes != 0;
    printf("%s, features %u, subgroups of %u\n", h->info->name, h->info->features, h->info->subgroup_size);
    return 0;
}

static int close_gpu(void **state) {
    harness *h = *state;
    nib_cmd_destroy(h->cmd);
    harness_release(h);
    nib_gpu_close(h->gpu);
    free(h);
    return 0;
}

int harness_main(const struct CMUnitTest *tests, size_t count) {
    static const struct {
        const char *name;
        uint32_t disabled;
        bool clamped;
        uint32_t vendor;
        bool mixes_signs;
    } runs[] = {
        {"every feature"},
        {"subgroups alone", NIB_FEATURE_INTEGER_DOT | NIB_FEATURE_MATRIX, true, NIB_VENDOR_INTEL},
        {"integer dot alone", NIB_FEATURE_SUBGROUPS, false, NIB_VENDOR_INTEL, .mixes_signs = true},
        {"no matrix", NIB_FEATURE_MATRIX, false, NIB_VENDOR_NVIDIA},
        {"baseline", UINT32_MAX, true},
    };
    const char *device = getenv("NIBBLE_TEST_DEVICE"), *only = getenv("NIBBLE_TEST_RUN");
    if (getenv("NIBBLE_TEST_NAME"))
        cmocka_set_test_filter(getenv("NIBBLE_TEST_NAME"));
    int failed = 0;
    for (size_t i = 0; i < NIB_COUNT(runs); i++) {
        if (only && strcmp(only, runs[i].name) != 0)
            continue;
        group_options = (nib_gpu_options){sizeof group_options, .disabled_features = runs[i].disabled,
                                          .device = device ? (uint32_t)strtoul(device, NULL, 10) : 0};
        group_vendor = runs[i].vendor;
        group_mixes_signs = runs[i].mixes_signs;
        if (runs[i].clamped) {
            group_options.max_invocations = 128;
            group_options.max_shared_bytes = 16384;
            group_options.max_workgroups = 16;
            group_options.max_binding_bytes = 65536;
        }
        failed += _cmocka_run_group_tests(runs[i].name, tests, count, open_gpu, close_gpu);
    }
    return failed != 0;
}

nib_span harness_upload(harness *h, const void *bytes, size_t size) {
    size_t words = NIB_ROUND_UP(size, 4), whole = NIB_ROUND_UP(words + 2 * GUARD, 16);
    uint8_t *image = must_alloc(whole, 1);
    memset(image, 0xFF, whole);
    if (bytes)
        memcpy(image + GUARD, bytes, size);
    if (h->buffer_count >= NIB_COUNT(h->buffers))
        STOP("%s", "too many buffers");
    ASSERT_OK(nib_buffer_create(h->gpu, whole, &h->buffers[h->buffer_count], &err));
    nib_span span = nib_buffer_span(h->buffers[h->buffer_count++]);
    ASSERT_OK(nib_gpu_write(h->gpu, span, image, whole, &err));
    free(image);
    return (nib_span){span.buffer, GUARD, words};
}

void harness_run(harness *h) {
    ASSERT_OK(nib_cmd_submit(h->cmd, &err));
    ASSERT_OK(nib_cmd_wait(h->cmd, &err));
    ASSERT_OK(nib_cmd_reset(h->cmd, &err));
}

void *harness_download(harness *h, nib_span span, size_t size) {
    size_t whole = (size_t)span.size + 2 * GUARD;
    uint8_t *image = must_alloc(whole, 1);
    ASSERT_OK(nib_gpu_read(h->gpu, (nib_span){span.buffer, 0, whole}, image, whole, &err));
    for (size_t i = 0; i < whole; i = i + 1 == GUARD ? GUARD + size : i + 1)
        if (image[i] != 0xFF)
            STOP("byte %td of a span of %zu was written", (ptrdiff_t)i - GUARD, size);
    return memmove(image, image + GUARD, size);
}

void harness_release(harness *h) {
    while (h->buffer_count)
        nib_buffer_destroy(h->buffers[--h->buffer_count]);
}

double relative_error(const float *out, const double *expected, size_t count) {
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += (out[i] - expected[i]) * (out[i] - expected[i]);
        size += expected[i] * expected[i];
    }
    return isnan(error) ? INFINITY : error == 0 ? 0 : sqrt(error / size);
}

double worst_row_error(const float *out, const double *expected, size_t rows, size_t width) {
    double worst = 0;
    for (size_t row = 0; row < rows; row++)
        worst = fmax(worst, relative_error(out + row * width, expected + row * width, width));
    return worst;
}

float *random_floats(uint64_t *seed, size_t count) {
    float *values = must_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_normal(seed);
    return values;
}
