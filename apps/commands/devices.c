// nibble devices: each GPU, best first, and the variants that it gets.
#include <stdio.h>

#include "common/cli.h"
#include "common/gpu_cache.h"

int devices_command(int count, char **args) {
    cli_gpu settings = {.options.device = UINT32_MAX};
    int status;
    const cli_option table[] = {CLI_EXAMPLE(""), CLI_GPU_OPTIONS(&settings), {0}};
    if (!cli_parse(count, args, table, &status))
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
            cli_load_cache(gpu); // tuning may have dropped a variant
            print_device(options.device, nib_gpu_get_info(gpu));
            last = options.device + 1 >= nib_gpu_get_info(gpu)->device_count;
            nib_gpu_close(gpu);
        }
        if (last || !all || options.device == 63)
            return status;
    }
}
