// Multiplies by a 4-bit matrix on a Vulkan device, buffer and command buffer that the program owns.
#include <string.h>

#include "vulkan_setup.h"

#include <nibble/kernels.h>
#include <nibble/vulkan.h>

enum { ROWS = 4, COLS = 32 };

// Offsets of 256 suit every device.
typedef struct arrays {
    _Alignas(256) uint8_t codes[ROWS][COLS / 2];
    _Alignas(256) float scales[ROWS];
    _Alignas(256) uint8_t prepared[256]; // nib_weight_size says how much is needed
    _Alignas(256) float x[COLS];
    _Alignas(256) float y[ROWS];
} arrays;

#define SPAN(member) nib_vulkan_span(a.buffer, offsetof(arrays, member), sizeof data.member)

int main(void) {
    // Every weight of row r is (r + 1) / 2, and every input is 1.
    arrays data = {0};
    for (int row = 0; row < ROWS; row++) {
        memset(data.codes[row], (8 + row + 1) * 0x11, COLS / 2);
        data.scales[row] = 0.5F;
    }
    for (int i = 0; i < COLS; i++)
        data.x[i] = 1;
    app a;
    app_start(&a, sizeof data);
    memcpy(a.mapped, &data, sizeof data);

    nib_vulkan_device device = {sizeof device,
                                vkGetInstanceProcAddr,
                                a.instance,
                                a.physical_device,
                                a.device,
                                &a.create_info,
                                .queue_family = a.queue_info.queueFamilyIndex};
    nib_weight_shape shape = {sizeof shape, NIB_LAYOUT_W4A16, ROWS, COLS, .scale_type = NIB_TYPE_F32};
    nib_prepare_params prepare = {sizeof prepare, &shape, SPAN(codes), SPAN(scales), SPAN(prepared)};
    nib_linear_params linear = {sizeof linear, &shape, SPAN(prepared), SPAN(x), SPAN(y), .m = 1};
    nib_gpu *gpu = NULL;
    nib_cmd *cmd = NULL;
    nib_error err;
    bool failed = nib_vulkan_adopt(&device, NULL, &gpu, &err) || nib_cmd_create(gpu, &cmd, &err) ||
                  nib_vulkan_record_into(cmd, a.commands, &err) || nib_cmd_prepare_weight(cmd, &prepare, &err) ||
                  nib_cmd_barrier(cmd, &err) || nib_cmd_linear(cmd, &linear, &err);
    if (failed) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        app_submit(&a);
        memcpy(&data, a.mapped, sizeof data);
        printf("%g %g %g %g\n", data.y[0], data.y[1], data.y[2], data.y[3]);
    }
    nib_cmd_destroy(cmd);
    nib_gpu_close(gpu);
    app_stop(&a);
    return failed;
}
