// The linear kernel on images, which plain copies fill and read, against float64.
#include "base/arith.h"
#include "base/half.h"
#include "gpu/harness.h"
#include "gpu/reference_kernels.h"
#include "guest/host.h"

// A line of the result is no whole number of texels.
enum { ROWS = 13, COLS = 40, GROUP = 8, M = 3, BATCH = 2 };

typedef struct picture {
    nib_vulkan_image public;
    VkImage image;
    VkDeviceMemory memory;
    nib_span texels; // to copy from or to
} picture;

static host the_host;

static void wait_for_all(VkCommandBuffer commands) {
    VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                           VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 1, &all,
                         0, NULL, 0, NULL);
}

static void copy(VkCommandBuffer commands, const picture *p, bool to_image) {
    VkBuffer buffer = (VkBuffer)p->texels.buffer; // NOLINT(performance-no-int-to-ptr)
    VkBufferImageCopy all = {p->texels.offset, .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                             .imageExtent = p->public.extent};
    wait_for_all(commands);
    if (to_image)
        vkCmdCopyBufferToImage(commands, buffer, p->image, VK_IMAGE_LAYOUT_GENERAL, 1, &all);
    else
        vkCmdCopyImageToBuffer(commands, p->image, VK_IMAGE_LAYOUT_GENERAL, buffer, 1, &all);
    wait_for_all(commands);
}

// What is not among the values, which may be NULL, is NaN.
static picture make(harness *h, VkCommandBuffer commands, nib_type type, const float *values, VkExtent3D size) {
    VkDevice device = the_host.device.device;
    VkFormat format = type == NIB_TYPE_F16 ? VK_FORMAT_R16G16B16A16_SFLOAT : VK_FORMAT_R32G32B32A32_SFLOAT;
    picture p = {{sizeof p.public, .format = format, {NIB_DIV_UP(size.width, 4), size.height, size.depth}}};
    VkImageCreateInfo image = {VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                               NULL,
                               0,
                               VK_IMAGE_TYPE_3D,
                               format,
                               p.public.extent,
                               1,
                               1,
                               VK_SAMPLE_COUNT_1_BIT,
                               .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT |
                                        (values ? VK_IMAGE_USAGE_SAMPLED_BIT : VK_IMAGE_USAGE_STORAGE_BIT)};
    VkMemoryRequirements needs;
    ASSERT_VK(vkCreateImage(device, &image, NULL, &p.image));
    vkGetImageMemoryRequirements(device, p.image, &needs);
    ASSERT_VK(host_allocate(&the_host, needs, 0, &p.memory));
    ASSERT_VK(vkBindImageMemory(device, p.image, p.memory, 0));
    VkImageViewCreateInfo view = {VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                  NULL,
                                  0,
                                  p.image,
                                  VK_IMAGE_VIEW_TYPE_3D,
                                  format,
                                  .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    ASSERT_VK(vkCreateImageView(device, &view, NULL, &p.public.view));
    VkImageMemoryBarrier layout = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                   .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = p.image, view.subresourceRange};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL,
                         0, NULL, 1, &layout);

    size_t line = 4 * (size_t)p.public.extent.width, count = line * size.height * size.depth;
    float *floats = must_alloc(count, sizeof *floats);
    uint16_t *halves = must_alloc(count, sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        floats[i] = values && i % line < size.width ? values[i / line * size.width + i % line] : NAN;
        halves[i] = nib_to_f16(floats[i]);
    }
    p.texels = type == NIB_TYPE_F16 ? harness_upload(h, halves, 2 * count) : harness_upload(h, floats, 4 * count);
    copy(commands, &p, true);
    free(floats);
    free(halves);
    return p;
}

static float *random_halves(uint64_t *seed, size_t count) {
    float *values = random_floats(seed, count);
    for (size_t i = 0; i < count; i++)
        values[i] = nib_from_f16(nib_to_f16(values[i]));
    return values;
}

static void check(harness *h, nib_type texel_type, nib_type span_type) {
    enum { INPUTS = BATCH * M * COLS, OUTPUTS = BATCH * M * ROWS, SCALES = COLS / GROUP * ROWS * 2, LINE = 16 };
    uint64_t seed = 1, size;
    uint8_t codes[ROWS * COLS / 2];
    for (size_t i = 0; i < sizeof codes; i++)
        codes[i] = (uint8_t)random_u64(&seed);
    float *x = random_halves(&seed, INPUTS), *scales = random_halves(&seed, SCALES), y[OUTPUTS];
    VkCommandBuffer commands = host_begin(&the_host, 0);
    picture pictures[] = {make(h, commands, texel_type, scales, (VkExtent3D){2, ROWS, COLS / GROUP}),
                          make(h, commands, texel_type, x, (VkExtent3D){COLS, M, BATCH}),
                          make(h, commands, texel_type, NULL, (VkExtent3D){ROWS, M, BATCH})};
    nib_weight_shape shape = {sizeof shape, NIB_LAYOUT_EXECUTORCH, ROWS, COLS, GROUP, span_type};
    size_t bytes = span_type == NIB_TYPE_F16 ? 2 : 4;
    ASSERT_OK(nib_weight_size(&shape, &size, &err));
    nib_prepare_params prepare = {sizeof prepare, &shape, harness_upload(h, codes, sizeof codes),
                                  harness_upload(h, NULL, bytes * SCALES), harness_upload(h, NULL, (size_t)size)};
    nib_linear_params p = {sizeof p,
                           &shape,
                           prepare.prepared,
                           harness_upload(h, NULL, bytes * INPUTS),
                           harness_upload(h, NULL, bytes * OUTPUTS),
                           span_type,
                           span_type,
                           M,
                           BATCH};
    ASSERT_OK(nib_vulkan_record_into(h->cmd, commands, &err));
    ASSERT_OK(nib_vulkan_prepare_weight(h->cmd, &prepare, &pictures[0].public, &err));
    ASSERT_OK(nib_cmd_barrier(h->cmd, &err));
    ASSERT_FAILS(nib_vulkan_linear(h->cmd, &p, &pictures[2].public, NULL, &err), NIB_BAD_ARGUMENT, "needs 10 x 3 x 2");
    ASSERT_OK(nib_vulkan_linear(h->cmd, &p, &pictures[1].public, &pictures[2].public, &err));
    copy(commands, &pictures[2], false);
    host_submit(&the_host, 0);
    ASSERT_VK(vkDeviceWaitIdle(the_host.device.device));
    ASSERT_OK(nib_cmd_reset(h->cmd, &err));

    void *texels = harness_download(h, pictures[2].texels, (size_t)pictures[2].texels.size);
    for (size_t i = 0; i < (size_t)BATCH * M * LINE; i++)
        if (i % LINE < ROWS)
            y[i / LINE * ROWS + i % LINE] = (float)nib_reference_element(texel_type, texels, i);
        else
            assert_true(nib_reference_element(texel_type, texels, i) == 0);
    free(harness_download(h, p.x, bytes * INPUTS));
    double expected[OUTPUTS];
    shape.scale_type = p.x_type = NIB_TYPE_F32;
    assert_true(nib_reference_linear(&p, &(nib_reference_weight){&shape, {codes, (uint8_t *)scales}}, x, expected));
    assert_true(worst_row_error(y, expected, OUTPUTS / ROWS, ROWS) <=
                (texel_type == NIB_TYPE_F32 && span_type == NIB_TYPE_F32 ? 1e-5 : 2e-3));
    for (size_t i = 0; i < NIB_COUNT(pictures); i++) {
        vkDestroyImageView(the_host.device.device, pictures[i].public.view, NULL);
        vkDestroyImage(the_host.device.device, pictures[i].image, NULL);
        vkFreeMemory(the_host.device.device, pictures[i].memory, NULL);
    }
    free(texels);
    free(x);
    free(scales);
    harness_release(h);
}

static void images_match(void **state) {
    (void)state;
    harness h = {0};
    host_open(&the_host, false);
    ASSERT_OK(nib_vulkan_adopt(&the_host.device, NULL, &h.gpu, &err));
    ASSERT_OK(nib_cmd_create(h.gpu, &h.cmd, &err));
    for (int i = 0; i < 4; i++)
        check(&h, i % 2 ? NIB_TYPE_F16 : NIB_TYPE_F32, i / 2 ? NIB_TYPE_F16 : NIB_TYPE_F32);
    nib_cmd_destroy(h.cmd);
    nib_gpu_close(h.gpu);
    host_close(&the_host);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(images_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
