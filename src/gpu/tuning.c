#include "gpu/tuning.h"

#include "base/arith.h"

// Measured on an H100.
static const nib_tuning nvidia = {
    .cores = 132,
    .busy_threads = 128 << 10,
    .max_threads = 1024,
    .bytes = {512, 2, 8, 128 << 10, 128},
    .split = {512, 4, 32, 128 << 10, 512},
    .floats = {512, 4, 8, 48 << 10, 128},
    .several = {128, 4, 16, 64 << 10, 128},
    .matvec_tokens = 8,
    .attention_threads = 256,
    .head_threads = 512,
    .unsplit_keys = 1024,
    .split_groups = 256,
    .submission_work = 2000,
    .fragments = {{8, 4, 1, 800, 560},
                  {6, 4, 1, 550, 385},
                  {4, 4, 1, 480, 300},
                  {4, 4, 2, 350, 350},
                  {2, 2, 4, 170, 148},
                  {1, 2, 4, 140, 87},
                  {1, 1, 8, 90, 55}},
};

// Not measured: workgroups and register use that desktop and phone GPUs all take well.
static const nib_tuning other = {
    .busy_threads = 32 << 10,
    .max_threads = 256,
    .bytes = {128, 4, 16, 32 << 10, 128},
    .split = {128, 4, 32, 32 << 10, 256},
    .floats = {128, 4, 32, 16 << 10, 128},
    .several = {32, 2, 16, 16 << 10, 128},
    .matvec_tokens = 16,
    .attention_threads = 128,
    .head_threads = 256,
    .unsplit_keys = 256,
    .split_groups = 64,
    .submission_work = 50,
};

// Measured on lavapipe, where a load costs far more than arithmetic, so threads share as little work as they can.
static const nib_tuning software = {
    .busy_threads = 64,
    .max_threads = 32,
    .bytes = {2, 4, 32, 64, 128},
    .split = {2, 4, 32, 64, 128},
    .floats = {2, 4, 32, 64, 128},
    .several = {2, 4, 32, 64, 128},
    .matvec_tokens = 16,
    .attention_threads = 32,
    .head_threads = 32,
    .unsplit_keys = 256,
    .split_groups = 64,
    .submission_work = 50,
};

nib_tuning nib_tuning_for(uint32_t vendor, uint32_t cores, const nib_gpu_info *info) {
    nib_tuning t = info->is_software ? software : vendor == NIB_VENDOR_NVIDIA ? nvidia : other;
    if (!cores && t.cores) // it may be the smallest of its kind
        t.submission_work /= 10;
    if (!cores || !t.cores)
        return t;
    uint32_t *by_cores[] = {&t.busy_threads,    &t.bytes.resident,   &t.split.resident,
                            &t.floats.resident, &t.several.resident, &t.split_groups};
    for (size_t i = 0; i < NIB_COUNT(by_cores); i++)
        *by_cores[i] = (uint32_t)NIB_DIV_UP((uint64_t)*by_cores[i] * cores, t.cores);
    t.submission_work *= (double)cores / t.cores;
    t.cores = cores;
    return t;
}
