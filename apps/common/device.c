#include "common/device.h"

#include <stdio.h>
#include <string.h>

#include "common/gpu_cache.h"
#include "common/report.h"

cli_option *cli_gpu_table(cli_gpu *s) {
    nib_gpu_options *o = &s->options;
    const cli_option table[COUNT(s->table)] = {
        {"--backend", "vulkan|webgpu", CLI_CHOICE, &s->backend, "the API that reaches the GPU (vulkan)"},
        {"--device", "N", CLI_U32, &o->device, "as 'nibble devices' numbers them (0)"},
        CLI_RARE,
        {"--no-subgroups", NULL, CLI_FLAG, &s->no_subgroups, "switch off the variants that use subgroups"},
        {"--no-integer-dot", NULL, CLI_FLAG, &s->no_integer_dot, "... packed dot products, and so integer activations"},
        {"--no-matrix", NULL, CLI_FLAG, &s->no_matrix, "... cooperative matrices, and so f16 operands"},
        {"--no-f16", NULL, CLI_FLAG, &s->no_f16, "... WebGPU's f16"},
        {"--tuning", "NAME", CLI_TEXT, &o->tuning, "plan as for nvidia, amd, intel, apple, adreno, other or software"},
        {"--statistics", NULL, CLI_FLAG, &o->logs_statistics, "print each pipeline's registers, spills and so on"},
        {"--no-host-memory", NULL, CLI_FLAG, &o->forbids_host_memory, "refuse a model that does not all fit the GPU"},
        {"--max-binding", "BYTES", CLI_U64, &o->max_binding_bytes, "lower one of the device's limits"},
        {"--max-buffer", "BYTES", CLI_U64, &o->max_buffer_bytes, "..."},
        {"--max-memory", "BYTES", CLI_U64, &o->max_memory_bytes, "..."},
        {"--max-shared", "BYTES", CLI_U32, &o->max_shared_bytes, "..."},
        {"--max-invocations", "N", CLI_U32, &o->max_invocations, "..."},
        {"--max-workgroups", "N", CLI_U32, &o->max_workgroups, "..."},
    };
    return memcpy(s->table, table, sizeof table);
}

static void log_to_stderr(void *user, nib_log_level level, const char *message) {
    if (level == NIB_LOG_INFO)
        cli_print_line(stderr, "%s", message);
    cli_log_warning(user, level, message);
}

nib_gpu_options cli_gpu_options(const cli_gpu *settings) {
    nib_gpu_options options = settings->options;
    options.struct_size = sizeof options;
    options.backend = (nib_backend)settings->backend;
    options.disabled_features = (settings->no_subgroups ? NIB_FEATURE_SUBGROUPS : 0) |
                                (settings->no_integer_dot ? NIB_FEATURE_INTEGER_DOT : 0) |
                                (settings->no_matrix ? NIB_FEATURE_MATRIX : 0) |
                                (settings->no_f16 ? NIB_FEATURE_F16 : 0);
    options.log = log_to_stderr;
    return options;
}

nib_status cli_open_gpu(const cli_gpu *settings, nib_gpu **gpu, nib_error *err) {
    nib_gpu_options options = cli_gpu_options(settings);
    TRY(nib_gpu_open(&options, gpu, err));
    const nib_gpu_info *info = nib_gpu_get_info(*gpu);
    if (info->is_software)
        fprintf(stderr, "%sRunning on the CPU through %s, which is slow.\n", options.device ? "" : "No GPU was found. ",
                info->name);
    cli_load_cache(*gpu);
    return NIB_OK;
}

void cli_close_gpu(nib_gpu *gpu) {
    if (gpu)
        cli_update_cache(gpu);
    nib_gpu_close(gpu);
}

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
    printf("   %-10s%s\n", "tuning", info->tuning);
    print_features("variants", info->features);
    if (info->unbuilt_features)
        print_features("not built", info->unbuilt_features);
}
