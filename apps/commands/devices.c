// nibble devices: each GPU, best first, and the variants that it gets.
#include <stdio.h>

#include "common/cli.h"

static void print_features(const char *title, uint32_t features) {
    static const char *const names[] = {"subgroups", "integer dot", "cooperative matrices", "f16"};
    const char *separator = "";
    printf("   %-10s", title);
    for (size_t i = 0; i < COUNT(names); i++) {
        if (features >> i & 1) {
            printf("%s%s", separator, names[i]);
            separator = ", ";
        }
    }
    puts(features ? "" : "baseline only");
}

void print_device(uint32_t index, const nib_gpu_info *info) {
    printf("%u: %s%s\n", index, info->name, info->is_software ? " (software)" : "");
    printf("   %-10s%s, %s\n", "driver", info->backend == NIB_BACKEND_WEBGPU ? "WebGPU" : "Vulkan", info->driver);
    printf("   %-10s", "memory");
    if (info->memory_bytes != UINT64_MAX)
        printf("%.1f GB; ", (double)info->memory_bytes / 1e9);
    printf("bindings of up to %.0f MB\n", (double)info->max_binding_bytes / 1e6);
    printf("   %-10s%u invocations, %u KiB shared", "groups", info->max_invocations, info->max_shared_bytes / 1024);
    if (info->subgroup_size)
        printf(", subgroups of %u", info->subgroup_size);
    putchar('\n');
    print_features("variants", info->features);
    if (info->unbuilt_features)
        print_features("not built", info->unbuilt_features);
}

int devices_command(int count, char **args) {
    cli_gpu settings = {.options.device = UINT32_MAX};
    int status;
    if (!cli_parse(count, args, (const cli_option[]){CLI_GPU_OPTIONS(&settings), {0}}, &status))
        return status;
    nib_gpu_options options = cli_gpu_options(&settings);
    bool all = options.device == UINT32_MAX;
    status = 0;
    // One device that cannot be opened does not hide the rest.
    for (options.device = all ? 0 : options.device;; options.device++) {
        nib_gpu *gpu;
        nib_error err;
        nib_status opened = nib_gpu_open(&options, &gpu, &err);
        bool last = opened == NIB_NO_DEVICE || opened == NIB_BAD_ARGUMENT ||
                    (opened == NIB_UNSUPPORTED && options.backend == NIB_BACKEND_WEBGPU);
        if (opened) {
            status = opened == NIB_NO_DEVICE && status ? status : cli_report(&err);
        } else {
            print_device(options.device, nib_gpu_get_info(gpu));
            last = options.device + 1 >= nib_gpu_get_info(gpu)->device_count;
            nib_gpu_close(gpu);
        }
        if (last || !all || options.device == 63)
            return status;
    }
}
