// The linear kernel on 3-D images, which one more dispatch moves to or from the call's own spans.
#include "base/arith.h"
#include "base/error.h"
#include "gpu/call.h"
#include "gpu/fallback.h"
#include "gpu/vulkan/api.h"
#include "kernels/images/shaders.h"
#include "kernels/kernels.h"
#include "kernels/plans.h"

#include "nibble/vulkan.h"

typedef struct tensor {
    const char *name;
    const nib_vulkan_image *image; // may be NULL
    nib_span span;
    nib_type type; // in the span
    uint32_t width, height, depth;
} tensor;

static nib_status plan_move(nib_plan *plan, tensor t, bool writes, nib_error *err) {
    nib_vulkan_image image;
    if (!t.image)
        return NIB_OK;
    NIB_TRY(NIB_READ_STRUCT(nib_vulkan_image, &image, t.image, err));
    if (plan->gpu->info.backend != NIB_BACKEND_VULKAN || !image.view)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the image for %s needs a view, and a nib_cmd of a Vulkan device",
                        t.name);
    if (t.type != NIB_TYPE_F32 && t.type != NIB_TYPE_F16)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s is an image, so its type needs to be F32 or F16", t.name);
    if (image.format != VK_FORMAT_R16G16B16A16_SFLOAT && image.format != VK_FORMAT_R32G32B32A32_SFLOAT)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the image for %s has format %d, needs RGBA of f16 or f32", t.name,
                        image.format);
    uint32_t texels = NIB_DIV_UP(t.width, 4), threads = nib_plan_threads(plan, 128);
    if (image.extent.width < texels || image.extent.height < t.height || image.extent.depth < t.depth)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the image for %s has %u x %u x %u texels, needs %u x %u x %u", t.name,
                        image.extent.width, image.extent.height, image.extent.depth, texels, t.height, t.depth);
    uint64_t lines = (uint64_t)t.height * t.depth, bytes = nib_array_size(t.type, nib_sat_mul(lines, t.width));
    if (bytes > INT32_MAX)
        return nib_fail(err, NIB_UNSUPPORTED, "the image for %s has to be under 2 GiB", t.name);
    uint32_t words = (uint32_t)NIB_DIV_UP(bytes, 4), items = writes ? (uint32_t)lines * texels : words;
    nib_image_args args = {
        .constants.halves = t.type == NIB_TYPE_F16,
        .params = {.items = items, .width = t.width, .height = t.height, .values = (uint32_t)lines * t.width},
        .bindings.array = nib_subspan(t.span, 0, 4 * (uint64_t)words),
    };
    nib_plan_call(plan, &(nib_call){
                            .shader = !writes                                         ? &nib_shader_image_read
                                      : image.format == VK_FORMAT_R16G16B16A16_SFLOAT ? &nib_shader_image_write16
                                                                                      : &nib_shader_image_write32,
                            .args = &args,
                            .threads = threads,
                            .groups = NIB_DIV_UP(items, threads),
                            .image = {(uint64_t)image.view,
                                      writes || !image.layout ? VK_IMAGE_LAYOUT_GENERAL : image.layout, writes},
                            .bytes = 2.0 * (double)bytes,
                        });
    return NIB_OK;
}

typedef struct image_job {
    const void *params;
    const nib_vulkan_image *input, *output;
} image_job;

static bool overlap(nib_span a, nib_span b) {
    return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

static nib_status plan_prepare(nib_plan *plan, const void *untyped, nib_error *err) {
    const image_job *job = untyped;
    nib_prepare_params p;
    nib_weight_shape shape;
    NIB_TRY(NIB_READ_STRUCT(nib_prepare_params, &p, job->params, err));
    NIB_TRY(NIB_READ_STRUCT(nib_weight_shape, &shape, p.shape, err));
    if (job->input && shape.layout != NIB_LAYOUT_EXECUTORCH)
        return nib_fail(err, NIB_BAD_ARGUMENT, "prepare: only the layout EXECUTORCH takes its scales from an image");
    if (job->input && overlap(p.scales, p.data))
        return nib_fail(err, NIB_BAD_ARGUMENT, "prepare: scales, which the image goes through, overlaps data");
    uint32_t groups = shape.cols / (shape.group_size ? shape.group_size : 32);
    NIB_TRY(
        plan_move(plan, (tensor){"scales", job->input, p.scales, shape.scale_type, 2, shape.rows, groups}, false, err));
    return nib_check_and_plan_prepare(plan, &p, err);
}

static nib_status plan_linear(nib_plan *plan, const void *untyped, nib_error *err) {
    const image_job *job = untyped;
    nib_linear_params p;
    nib_weight_shape shape;
    NIB_TRY(NIB_READ_STRUCT(nib_linear_params, &p, job->params, err));
    NIB_TRY(NIB_READ_STRUCT(nib_weight_shape, &shape, p.shape, err));
    if (job->input && overlap(p.x, p.prepared))
        return nib_fail(err, NIB_BAD_ARGUMENT, "linear: x, which the image goes through, overlaps prepared");
    uint32_t batch = NIB_MAX(p.batch, 1);
    NIB_TRY(plan_move(plan, (tensor){"x", job->input, p.x, p.x_type, shape.cols, p.m, batch}, false, err));
    NIB_TRY(nib_check_and_plan_linear(plan, &p, err));
    return plan_move(plan, (tensor){"y", job->output, p.y, p.y_type, shape.rows, p.m, batch}, true, err);
}

nib_status nib_vulkan_prepare_weight(nib_cmd *cmd, const nib_prepare_params *params, const nib_vulkan_image *scales,
                                     nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_prepare, &(image_job){params, scales}, err);
}

nib_status nib_vulkan_linear(nib_cmd *cmd, const nib_linear_params *params, const nib_vulkan_image *x,
                             const nib_vulkan_image *y, nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_linear, &(image_job){params, x, y}, err);
}
