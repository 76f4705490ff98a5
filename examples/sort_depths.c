// Orders splats from far to near in the program's own command buffer, as a renderer would in each frame. How many are
// visible is read from the indirect draw when the GPU gets there, so a culling shader could have written it.
#include "vulkan_setup.h"

#include <nibble/sort.h>
#include <nibble/vulkan.h>

enum { CAPACITY = 10000, VISIBLE = 7919 };

// Offsets of 256 suit every device. A count needs only 4.
typedef struct arrays {
    _Alignas(256) float depths[CAPACITY];
    _Alignas(256) uint32_t order[CAPACITY];
    VkDrawIndirectCommand draw;
} arrays;

#define SPAN(member) nib_vulkan_span(a->buffer, offsetof(arrays, member), sizeof((arrays *)0)->member)

static bool record_sort(const app *a, nib_gpu *gpu, nib_cmd *cmd, nib_buffer **scratch, nib_error *err) {
    nib_sort_params sort = {
        .struct_size = sizeof sort,
        .keys = SPAN(depths),
        .values = SPAN(order),
        .gpu_count = SPAN(draw.instanceCount),
        .count = CAPACITY,
        .key_type = NIB_KEY_F32,
        .value_type = NIB_VALUES_ARGSORT,
        .descending = true,
    };
    // Once, for the largest count. Any storage buffer of your own does as well.
    uint64_t size;
    if (nib_sort_scratch_size(gpu, &sort, &size, err) || nib_buffer_create(gpu, size, scratch, err))
        return false;
    sort.scratch = nib_buffer_span(*scratch);

    // A barrier from the shader that wrote the depths would go before this, and one to the vertex shader after it.
    return !nib_vulkan_record_into(cmd, a->commands, err) && !nib_cmd_sort(cmd, &sort, err);
}

int main(void) {
    app a;
    app_start(&a, sizeof(arrays));
    arrays *data = a.mapped;
    data->draw = (VkDrawIndirectCommand){.vertexCount = 4, .instanceCount = VISIBLE};
    for (uint32_t i = 0; i < VISIBLE; i++)
        data->depths[i] = (float)(i * 1000 % VISIBLE) / 8 - 100;

    nib_vulkan_device device = {
        .struct_size = sizeof device,
        .get_instance_proc_addr = vkGetInstanceProcAddr,
        .instance = a.instance,
        .physical_device = a.physical_device,
        .device = a.device,
        .create_info = &a.create_info,
        .queue_family = a.queue_info.queueFamilyIndex,
    };
    nib_gpu *gpu = NULL;
    nib_cmd *cmd = NULL;
    nib_buffer *scratch = NULL;
    nib_error err;
    bool failed = nib_vulkan_adopt(&device, NULL, &gpu, &err) || nib_cmd_create(gpu, &cmd, &err) ||
                  !record_sort(&a, gpu, cmd, &scratch, &err);
    if (failed) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        app_submit(&a);
        for (uint32_t i = 0; i < VISIBLE; i += VISIBLE / 2)
            printf("place %u: splat %u at depth %g\n", i, data->order[i], data->depths[data->order[i]]);
    }
    nib_cmd_destroy(cmd);
    nib_buffer_destroy(scratch);
    nib_gpu_close(gpu);
    app_stop(&a);
    return failed;
}
