#include "gpu/tuning.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// Measured on an H100.
static const nib_tuning nvidia = {
    .cores = 132,
    .busy_threads = 128 << 10,
    .max_threads = 1024,
    .bytes = {.lanes = 512, .rows = 2, .tile = 8, .resident = 128 << 10, .threads = 128},
    .split = {.lanes = 512, .rows = 4, .tile = 32, .resident = 128 << 10, .threads = 512},
    .floats = {.lanes = 512, .rows = 4, .tile = 8, .resident = 48 << 10, .threads = 128},
    .several = {.lanes = 128, .rows = 4, .tile = 16, .resident = 64 << 10, .threads = 128},
    .matvec_tokens = 8,
    .attention_threads = 256,
    .head_threads = 512,
    .unsplit_keys = 1024,
    .split_groups = 256,
    .has_large_sort_tiles = true,
    .row_cost = 0.08F,
    .tile_row_cost = 0.02F,
    .submission_work = 2000,
    .fragment_tokens = 3,
    .emitting_tokens = 32,
};

// Not measured: workgroups and register use that desktop and phone GPUs all take well.
static const nib_tuning other = {
    .busy_threads = 32 << 10,
    .max_threads = 256,
    .bytes = {.lanes = 128, .rows = 4, .tile = 16, .resident = 32 << 10, .threads = 128},
    .split = {.lanes = 128, .rows = 4, .tile = 32, .resident = 32 << 10, .threads = 256},
    .floats = {.lanes = 128, .rows = 4, .tile = 32, .resident = 16 << 10, .threads = 128},
    .several = {.lanes = 32, .rows = 2, .tile = 16, .resident = 16 << 10, .threads = 128},
    .matvec_tokens = 16,
    .attention_threads = 128,
    .head_threads = 256,
    .unsplit_keys = 256,
    .split_groups = 64,
    .row_cost = 0.06F,
    .submission_work = 50,
};

// Measured on lavapipe, where a load costs far more than arithmetic, so threads share as little work as they can.
static const nib_tuning software = {
    .busy_threads = 64,
    .max_threads = 32,
    .bytes = {.lanes = 2, .rows = 4, .tile = 32, .resident = 64, .threads = 128},
    .split = {.lanes = 2, .rows = 4, .tile = 32, .resident = 64, .threads = 128},
    .floats = {.lanes = 2, .rows = 4, .tile = 32, .resident = 64, .threads = 128},
    .several = {.lanes = 2, .rows = 4, .tile = 32, .resident = 64, .threads = 128},
    .matvec_tokens = 16,
    .attention_threads = 32,
    .head_threads = 32,
    .unsplit_keys = 256,
    .split_groups = 64,
    .row_cost = 1,
    .submission_work = 50,
};

// Measured on an H100, and checked against other vendors' compilers.
static const nib_tile_tuning usual_tiles[NIB_TILE_KINDS] = {
    [NIB_TILE_BYTES] = {.row_parts = 1, .token_parts = 4, .token_units = 4, .step_blocks = 2, .busy_threads = 16 << 10},
    [NIB_TILE_FLOATS] =
        {.row_parts = 1, .token_parts = 4, .token_units = 4, .step_blocks = 2, .busy_threads = 16 << 10},
    [NIB_TILE_MATRICES] = {.row_parts = 4,
                           .token_parts = 2,
                           .row_units = 2,
                           .token_units = 4,
                           .step_blocks = 2,
                           .busy_threads = 32 << 10},
};

// With the usual ones, Intel's compiler spills.
static const nib_tile_tuning intel_tiles[NIB_TILE_KINDS] = {
    [NIB_TILE_BYTES] = {.row_parts = 1, .token_parts = 8, .token_units = 2, .step_blocks = 2, .busy_threads = 16 << 10},
    [NIB_TILE_FLOATS] =
        {.row_parts = 1, .token_parts = 8, .token_units = 2, .step_blocks = 1, .busy_threads = 16 << 10},
    [NIB_TILE_MATRICES] = {.row_parts = 8,
                           .token_parts = 4,
                           .row_units = 1,
                           .token_units = 2,
                           .step_blocks = 2,
                           .busy_threads = 32 << 10},
};

// A software driver has no latency to hide, and no tile repays it the time that compiling another takes.
static const nib_tile_tuning software_tiles[NIB_TILE_KINDS] = {
    [NIB_TILE_BYTES] = {.row_parts = 1, .token_parts = 4, .token_units = 4, .step_blocks = 2},
    [NIB_TILE_FLOATS] = {.row_parts = 1, .token_parts = 4, .token_units = 4, .step_blocks = 1},
    [NIB_TILE_MATRICES] = {.row_parts = 8, .token_parts = 4, .row_units = 1, .token_units = 2, .step_blocks = 2},
};

typedef struct device_class {
    const char *name;
    const nib_tuning *tuning;
    const nib_tile_tuning *tiles;
    uint32_t vendor;
    nib_register_tuning registers;
} device_class;

#define MANY_REGISTERS {.integer_tokens = 8, .float_tokens = 4, .heads = 4, .attention_sums = 64}

// The registers' numbers are the largest with which `./dev compilers` finds no spill.
static const device_class classes[] = {
    {"nvidia", &nvidia, usual_tiles, NIB_VENDOR_NVIDIA, MANY_REGISTERS},
    {"amd", &other, usual_tiles, NIB_VENDOR_AMD, MANY_REGISTERS},
    {"intel",
     &other,
     intel_tiles,
     NIB_VENDOR_INTEL,
     {.integer_tokens = 8, .float_tokens = 2, .heads = 1, .attention_sums = 16, .has_short_chunks = true}},
    {"apple",
     &other,
     usual_tiles,
     NIB_VENDOR_APPLE,
     {.integer_tokens = 8, .float_tokens = 2, .heads = 1, .attention_sums = 32, .has_short_chunks = true}},
    {"adreno",
     &other,
     usual_tiles,
     NIB_VENDOR_QUALCOMM,
     {.integer_tokens = 8, .float_tokens = 4, .heads = 2, .attention_sums = 32}},
    {"other", &other, usual_tiles, 0, MANY_REGISTERS},
    {"software", &software, software_tiles, 0, MANY_REGISTERS},
};

static const device_class *class_named(const char *name) {
    for (size_t i = 0; i < NIB_COUNT(classes); i++)
        if (strcmp(classes[i].name, name) == 0)
            return &classes[i];
    return NULL;
}

nib_status nib_check_tuning_name(const char *name, nib_error *err) {
    return class_named(name)
               ? NIB_OK
               : nib_fail(err, NIB_BAD_ARGUMENT,
                          "the tuning is '%.40s', needs nvidia, amd, intel, apple, adreno, other or software", name);
}

nib_tuning nib_tuning_named(const char *name, uint32_t cores) {
    const device_class *named = class_named(name);
    nib_tuning t = *named->tuning;
    t.name = named->name;
    t.registers = named->registers;
    memcpy(t.tiles, named->tiles, sizeof t.tiles);
    if (!cores && t.cores) // it may be the smallest of its kind, with a tenth of the measured one's speed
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

nib_tuning nib_tuning_for(uint32_t vendor, uint32_t cores, const nib_gpu_info *info) {
    const char *name = "other";
    for (size_t i = 0; i < NIB_COUNT(classes); i++)
        name = vendor && classes[i].vendor == vendor ? classes[i].name : name;
    return nib_tuning_named(info->is_software ? "software" : name, cores);
}
