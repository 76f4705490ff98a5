// Times nibble's sort, histogram and top-k by the GPU's clock, for sort_compare.py.
//
//   build/sort_bench [webgpu] LOG2_COUNT...
//
// Prints a JSON object a line: the device, then each kind of work on each pattern of keys at each count. A copy
// restores the keys before each run, and a time includes the barrier after the call.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "sort/reference.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef enum operation { SORT, HISTOGRAM, TOP_K } operation;

typedef struct kind {
    const char *name;
    operation operation;
    nib_key_type key_type;
    nib_sort_values value_type;
    uint32_t row_length; // 0 for one row
} kind;

enum { K = 40, MOST_RUNS = 31 };

static const kind kinds[] = {
    {"u32", SORT, NIB_KEY_U32},
    {"u32 pairs", SORT, NIB_KEY_U32, NIB_VALUES_32},
    {"u64", SORT, NIB_KEY_U64},
    {"u64 pairs", SORT, NIB_KEY_U64, NIB_VALUES_32},
    {"f32 argsort", SORT, NIB_KEY_F32, NIB_VALUES_ARGSORT},
    {"u32 rows of 64", SORT, NIB_KEY_U32, .row_length = 64},
    {"u32 rows of 1024", SORT, NIB_KEY_U32, .row_length = 1024},
    {"u32 rows of 65536", SORT, NIB_KEY_U32, .row_length = 65536},
    {"u32 histogram", HISTOGRAM, NIB_KEY_U32},
    {"u64 histogram", HISTOGRAM, NIB_KEY_U64},
    {"f32 top 40", TOP_K, NIB_KEY_F32},
};

static const char *const pattern_names[KEY_PATTERN_COUNT] = {
    [KEYS_UNIFORM] = "uniform",         [KEYS_EQUAL] = "equal",       [KEYS_SORTED] = "sorted",
    [KEYS_REVERSED] = "reversed",       [KEYS_COUNTING] = "counting", [KEYS_FEW_VALUES] = "16 values",
    [KEYS_LOW_ENTROPY] = "low entropy", [KEYS_SPECIAL] = "extremes",
};

typedef struct rig {
    nib_gpu *gpu;
    nib_cmd *cmd;
    nib_error err;
    uint64_t count;
    double idle_since;
    nib_buffer *source, *keys, *values, *small, *scratch;
} rig;

static void check(const rig *r, nib_status status) {
    if (status) {
        fprintf(stderr, "sort_bench: %s\n", r->err.message);
        exit(1);
    }
}

static nib_span at_least(rig *r, nib_buffer **buffer, uint64_t size) {
    if (!*buffer || nib_buffer_span(*buffer).size < size) {
        nib_buffer_destroy(*buffer);
        check(r, nib_buffer_create(r->gpu, size, buffer, &r->err));
    }
    return (nib_span){nib_buffer_span(*buffer).buffer, 0, size};
}

static nib_status record(rig *r, const kind *k, nib_span keys) {
    uint64_t size;
    if (k->operation == HISTOGRAM) {
        nib_histogram_params p = {sizeof p, keys, nib_buffer_span(r->small), .count = r->count,
                                  .key_type = k->key_type};
        return nib_cmd_histogram(r->cmd, &p, &r->err);
    }
    if (k->operation == TOP_K) {
        nib_top_k_params p = {sizeof p,          keys,   nib_buffer_span(r->small), nib_buffer_span(r->values),
                              .count = r->count, .k = K, .key_type = k->key_type};
        check(r, nib_top_k_scratch_size(r->gpu, &p, &size, &r->err));
        p.scratch = at_least(r, &r->scratch, size);
        return nib_cmd_top_k(r->cmd, &p, &r->err);
    }
    nib_sort_params p = {sizeof p, keys, nib_buffer_span(r->values), .key_type = k->key_type,
                         .value_type = k->value_type};
    p.count = k->row_length ? k->row_length : r->count;
    p.rows = (uint32_t)(r->count / p.count);
    check(r, nib_sort_scratch_size(r->gpu, &p, &size, &r->err));
    p.scratch = at_least(r, &r->scratch, size);
    return nib_cmd_sort(r->cmd, &p, &r->err);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// A GPU slows its clock while it idles, so the work repeats for a third as long as it idled, up to a second.
static void run_warm(rig *r) {
    double start = now(), warming = (start - r->idle_since) / 3;
    do {
        check(r, nib_cmd_submit(r->cmd, &r->err));
        check(r, nib_cmd_wait(r->cmd, &r->err));
        r->idle_since = now();
    } while (r->idle_since - start < (warming < 1 ? warming : 1));
}

// The median microseconds of `k` on `source`; with no kind, of a shader that only reads it.
static double time_runs(rig *r, const kind *k, nib_span source) {
    uint32_t runs = r->count > 1 << 23 ? 7 : MOST_RUNS;
    nib_span keys = at_least(r, &r->keys, source.size);
    check(r, nib_cmd_reset(r->cmd, &r->err));
    for (uint32_t run = 0; run < runs; run++) {
        check(r, nib_cmd_copy(r->cmd, source, keys, &r->err));
        check(r, nib_cmd_barrier(r->cmd, &r->err));
        check(r, nib_cmd_mark(r->cmd, &r->err));
        check(r, k ? record(r, k, keys) : nib_cmd_stream(r->cmd, keys, at_least(r, &r->small, 16), &r->err));
        check(r, nib_cmd_barrier(r->cmd, &r->err));
        check(r, nib_cmd_mark(r->cmd, &r->err));
    }
    run_warm(r);
    double marks[2 * MOST_RUNS], times[MOST_RUNS];
    check(r, nib_cmd_read_marks(r->cmd, marks, 2 * runs, &r->err));
    for (size_t run = 0; run < runs; run++)
        times[run] = marks[2 * run + 1] - marks[2 * run];
    qsort(times, runs, sizeof *times, compare);
    return 1e6 * times[runs / 2];
}

static void report(rig *r, const kind *k, key_pattern pattern, nib_span source) {
    printf("{\"kind\": \"%s\", \"count\": %ju, \"keys\": \"%s\", \"bytes\": %ju, \"us\": %.1f}\n", k ? k->name : "read",
           (uintmax_t)r->count, pattern_names[pattern], (uintmax_t)source.size, time_runs(r, k, source));
}

static void measure(rig *r, nib_key_type width, void *host) {
    nib_span source = at_least(r, &r->source, r->count * key_size(width));
    for (key_pattern pattern = 0; pattern < KEY_PATTERN_COUNT; pattern++) {
        fill_keys(host, (size_t)r->count, width, pattern, 1);
        check(r, nib_gpu_write(r->gpu, source, host, (size_t)source.size, &r->err));
        if (pattern == KEYS_UNIFORM) {
            check(r, nib_gpu_write(r->gpu, at_least(r, &r->values, 4 * r->count), host, 4 * (size_t)r->count, &r->err));
            report(r, NULL, pattern, source);
        }
        for (const kind *k = kinds; k < kinds + COUNT(kinds); k++)
            if (key_size(k->key_type) == key_size(width) && k->row_length <= r->count)
                report(r, k, pattern, source);
    }
}

int main(int argc, char **argv) {
    rig r = {0};
    bool on_webgpu = argc > 1 && strcmp(argv[1], "webgpu") == 0;
    nib_gpu_options options = {sizeof options, on_webgpu ? NIB_BACKEND_WEBGPU : NIB_BACKEND_VULKAN};
    check(&r, nib_gpu_open(&options, &r.gpu, &r.err));
    check(&r, nib_cmd_create(r.gpu, &r.cmd, &r.err));
    at_least(&r, &r.small, 8 * 256 * sizeof(uint32_t));
    const nib_gpu_info *info = nib_gpu_get_info(r.gpu);
    printf("{\"device\": \"%s\", \"driver\": \"%s\"}\n", info->name, info->driver);
    int status = 0;
    for (int i = 1 + on_webgpu; i < argc && !status; i++) {
        char *end;
        unsigned long bits = strtoul(argv[i], &end, 10);
        r.count = *end || bits < 6 || bits > 28 ? 0 : 1ULL << bits;
        void *host = r.count ? calloc((size_t)r.count, 8) : NULL;
        if (host) {
            measure(&r, NIB_KEY_U32, host);
            measure(&r, NIB_KEY_U64, host);
        } else {
            fprintf(stderr, "sort_bench: '%s' %s\n", argv[i],
                    r.count ? "needs more host memory" : "is not a number from 6 to 28");
            status = r.count ? 1 : 2;
        }
        free(host);
    }
    nib_cmd_destroy(r.cmd);
    nib_buffer *buffers[] = {r.source, r.keys, r.values, r.small, r.scratch};
    for (size_t i = 0; i < COUNT(buffers); i++)
        nib_buffer_destroy(buffers[i]);
    nib_gpu_close(r.gpu);
    return status;
}
