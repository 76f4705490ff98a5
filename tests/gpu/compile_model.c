// gpu_compile_model MODEL SEQUENCES keeps|flushes: compiles the pipelines of every step of a model, and prints the
// driver's statistics of each. It submits nothing and reads no weights, so the driver needs no GPU. The last argument
// takes the place of the self-test's verdict on subnormal f16 values.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "gpu/backend.h"
#include "model/loading.h"

static void print_line(void *user, nib_log_level level, const char *message) {
    (void)user;
    fprintf(level == NIB_LOG_INFO ? stdout : stderr, "%s\n", message);
}

typedef struct job {
    nib_gpu *gpu;
    nib_model *model;
    nib_context *context;
} job;

static nib_status compile(job *j, const char *path, uint32_t sequences, bool keeps_subnormals, nib_error *err) {
    enum { TOKENS = 8192 };
    nib_gpu_options options = {.struct_size = sizeof options, .log = print_line, .logs_statistics = true};
    NIB_TRY(nib_vulkan_open(&options, &j->gpu, err));
    j->gpu->keeps_f16_subnormals = keeps_subnormals;
    const nib_gpu_info *info = &j->gpu->info;
    printf("%s; %s; tuning %s; features %u\n", info->name, info->driver, info->tuning, info->features);
    uint64_t loading_bytes;
    NIB_TRY(nib_model_open_dry(j->gpu, path, NULL, &j->model, &loading_bytes, err));
    j->model->info.weight_bytes = 0; // a stub may have little memory
    nib_context_options sizes = {.struct_size = sizeof sizes, .tokens = TOKENS, .sequences = sequences};
    NIB_TRY(nib_context_create(j->model, &sizes, &j->context, err));
    return nib_context_compile(j->context, err);
}

int main(int argc, char **argv) {
    job j = {0};
    nib_error err = {NIB_BAD_ARGUMENT, "usage: gpu_compile_model MODEL SEQUENCES keeps|flushes"};
    bool failed =
        argc != 4 || compile(&j, argv[1], (uint32_t)strtoul(argv[2], NULL, 10), strcmp(argv[3], "keeps") == 0, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    nib_context_destroy(j.context);
    nib_model_close(j.model);
    nib_gpu_close(j.gpu);
    return failed;
}
