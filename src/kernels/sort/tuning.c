// The workgroups that suit a class of device. Any values give right results.
#include "base/arith.h"
#include "kernels/sort/plans.h"

static bool is_large_nvidia(const nib_gpu *gpu) {
    const nib_gpu_info *info = &gpu->info;
    return gpu->tuning.has_large_sort_tiles && info->subgroup_size == 32 && info->max_invocations >= 1024 &&
           info->max_shared_bytes >= 48 << 10;
}

// Measured on an H100: the largest tiles that shared memory and registers allow. An odd number of items keeps keys that
// count upwards from all being staged in one bank.
static nib_pass_shape nvidia_pass_shape(const nib_sort_job *job) {
    nib_pass_shape shape = {.threads = 256, .items = 19, .look_ahead = 8, .patience = 256, .rounds = 1};
    if (job->keys.words == 1 && job->value_words < 2) {
        shape.items = 37;
    } else if (job->value_words == 0) {
        shape.items = 31;
        shape.rounds = 2;
    }
    // Without the checks, 64-bit keys take 18% longer and many pairs 5%. The other sorts are quicker.
    shape.checks_bounds = job->keys.words == 2 || (job->value_words > 0 && !job->argsort);
    return shape;
}

// Not measured. A cluster's counters take 1 KiB, and a tile of at least 7 KiB keeps the states under 15% of the keys.
static nib_pass_shape usual_pass_shape(const nib_gpu_info *info, uint32_t subgroup_size, const nib_sort_job *job) {
    uint32_t cluster = subgroup_size ? subgroup_size : 16;
    uint32_t clusters = cluster < 32 ? 8 : info->max_shared_bytes < 32 << 10 ? 4 : 8;
    uint32_t threads = nib_pow2_floor(NIB_MIN(clusters * cluster, NIB_MIN(info->max_invocations, 256)));
    uint32_t tile_bytes = cluster >= 32 && clusters == 8 ? 16 << 10 : cluster >= 32 ? 8 << 10 : 7 << 10;
    return (nib_pass_shape){
        .threads = threads,
        .items = tile_bytes / (4 * NIB_MAX(job->keys.words, job->value_words) * threads),
        .look_ahead = threads < 128 || info->is_software ? 1 : 4,
        .patience = info->is_software ? 8 : 256,
        .tickets = true,
        // Rounds gain a software driver nothing, but let it test them.
        .rounds = info->is_software && job->keys.words == 2 && job->value_words == 0 ? 2 : 1,
    };
}

// For a sort of `job`'s kind with very many keys.
static nib_pass_shape largest_pass_shape(const nib_gpu *gpu, const nib_sort_job *job) {
    return is_large_nvidia(gpu) ? nvidia_pass_shape(job) : usual_pass_shape(&gpu->info, gpu->info.subgroup_size, job);
}

uint32_t nib_assured_tile(const nib_gpu *gpu, const nib_sort_job *job) {
    nib_pass_shape now = largest_pass_shape(gpu, job), baseline = usual_pass_shape(&gpu->info, 0, job);
    return NIB_MIN(now.threads * now.items, baseline.threads * baseline.items);
}

nib_pass_shape nib_pass_shape_for(const nib_gpu *gpu, const nib_sort_job *job) {
    static const struct {
        uint32_t items, tiles_a_core;
    } smaller[] = {{5, 1}, {9, 1}, {17, 2}};
    const nib_key_rows *keys = &job->keys;
    nib_pass_shape shape = largest_pass_shape(gpu, job);
    // A software driver takes longer to compile a large tile's shader than to sort a few keys.
    if (gpu->info.is_software && (uint64_t)keys->rows * keys->count <= 128 * NIB_SORT_LEAST_TILE)
        shape.items = NIB_DIV_UP(NIB_SORT_LEAST_TILE, shape.threads);
    // A smaller tile wins if it holds a whole row, or if it gives idle cores some work.
    for (size_t i = 0; i < NIB_COUNT(smaller) && is_large_nvidia(gpu); i++) {
        uint32_t row_tiles = NIB_DIV_UP(keys->count, shape.threads * smaller[i].items);
        uint32_t few = NIB_MIN(smaller[i].tiles_a_core * gpu->tuning.cores, NIB_SORT_FEW_TILES);
        if (row_tiles <= 1 || keys->rows * row_tiles <= few) {
            shape.items = smaller[i].items;
            shape.rounds = 1;
            break;
        }
    }
    return shape;
}

// As many workgroups as keep the device busy, unless a thread's loop would get long enough for a driver to cut it.
static nib_read_shape read_shape(const nib_gpu *gpu, const nib_key_rows *keys, uint32_t threads, uint32_t items) {
    enum { MOST_KEYS_A_THREAD = 2048 };
    threads = nib_pow2_floor(NIB_MIN(NIB_MAX(threads, gpu->info.subgroup_size), gpu->info.max_invocations));
    uint32_t busy = NIB_MAX(2 * gpu->tuning.busy_threads / threads, 4) / keys->rows;
    uint32_t parts = NIB_MAX(busy, NIB_DIV_UP(keys->count, threads * MOST_KEYS_A_THREAD));
    return (nib_read_shape){threads, items, NIB_MIN(parts, NIB_DIV_UP(keys->count, threads * items))};
}

nib_read_shape nib_histogram_shape(const nib_gpu *gpu, const nib_key_rows *keys) {
    return read_shape(gpu, keys, is_large_nvidia(gpu) ? 1024 : gpu->info.is_software ? 32 : 256, 8 / keys->words);
}

nib_read_shape nib_top_k_shape(const nib_gpu *gpu, const nib_key_rows *keys) {
    return read_shape(gpu, keys, gpu->info.is_software ? 32 : 256, 8 / keys->words);
}
