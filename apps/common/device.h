// Choosing, opening and describing a GPU.
#ifndef NIB_APPS_COMMON_DEVICE_H
#define NIB_APPS_COMMON_DEVICE_H

#include "common/options.h"
#include "nibble/gpu.h"

// The options of every GPU command. Put CLI_GPU_OPTIONS(&settings) among a command's own.
typedef struct cli_gpu {
    nib_gpu_options options;
    uint32_t backend;
    bool no_subgroups, no_integer_dot, no_matrix, no_f16;
    cli_option table[17];
} cli_gpu;

cli_option *cli_gpu_table(cli_gpu *settings);
#define CLI_GPU_OPTIONS(settings) {"", NULL, CLI_GROUP, cli_gpu_table(settings)}

nib_gpu_options cli_gpu_options(const cli_gpu *settings);

// Says so on stderr if the GPU is a software one. These two keep its cache, as gpu_cache.h says.
nib_status cli_open_gpu(const cli_gpu *settings, nib_gpu **gpu, nib_error *err);
void cli_close_gpu(nib_gpu *gpu);

// As `nibble devices` does.
void print_device(uint32_t index, const nib_gpu_info *info);

#endif
