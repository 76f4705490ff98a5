// Timing the public kernels by the GPU's clock. Calls rotate through far more memory than any cache holds, and each
// time includes the barrier that follows the call.
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "nibble/kernels.h"

enum { POOL_BUFFERS = 8, PATTERN_BYTES = 1 << 20, ROTATED_BYTES = 512 << 20, ROUNDS = 9, MOST_M = 512 };

typedef struct rig {
    nib_gpu *gpu;
    float warm_up;
    nib_cmd *cmd;
    nib_buffer *pool[POOL_BUFFERS], *x, *y;
    uint32_t rows, cols;  // of the matrices
    uint32_t calls, call; // in a round; the one being recorded
    uint64_t buffer_bytes, pattern_bytes;
} rig;

typedef struct kernel {
    const char *name;
    // Records one call on `data`, and says how many bytes it moves.
    nib_status (*record)(const rig *r, const struct kernel *k, nib_span data, double *bytes, nib_error *err);
    bool copies; // is compared with a copy, not a read
    nib_type type;
    nib_layout layout;
    uint32_t group_size;
    nib_type scale_type;
    uint32_t m; // if not 0: so many rows of activations, which may be rounded to f16
} kernel;

static nib_status record_stream(const rig *r, const kernel *k, nib_span data, double *bytes, nib_error *err) {
    nib_span to = nib_buffer_span(r->y);
    to.size = k->copies ? data.size : 16;
    *bytes = (double)(data.size + to.size);
    return nib_cmd_stream(r->cmd, data, to, err);
}

static nib_status record_quantize(const rig *r, const kernel *k, nib_span data, double *bytes, nib_error *err) {
    nib_quantize_params params = {sizeof params, data, nib_buffer_span(r->y), data.size / 4, k->type};
    *bytes = (double)(data.size + nib_quantized_size(k->type, params.count));
    return nib_cmd_quantize(r->cmd, &params, err);
}

// Any bytes are a valid prepared weight, and the pool's make finite scales.
static nib_status record_linear(const rig *r, const kernel *k, nib_span data, double *bytes, nib_error *err) {
    nib_weight_shape shape = {sizeof shape, k->layout, r->rows, r->cols, k->group_size, k->scale_type};
    nib_linear_params params = {sizeof params,
                                &shape,
                                data,
                                nib_buffer_span(r->x),
                                nib_buffer_span(r->y),
                                k->type,
                                .m = k->m ? k->m : 1,
                                .allows_f16_operands = k->m != 0};
    uint64_t size;
    TRY(nib_weight_size(&shape, &size, err));
    *bytes = (double)size;
    // Small weights take turns inside each buffer too.
    uint64_t stride = (size + 255) / 256 * 256, places = (ROTATED_BYTES / POOL_BUFFERS + size - 1) / size;
    uint64_t skip = r->call / POOL_BUFFERS % places * stride;
    if (skip + size <= data.size)
        params.prepared = (nib_span){data.buffer, skip, size};
    return nib_cmd_linear(r->cmd, &params, err);
}

static nib_status record_matvec(const rig *r, const kernel *k, nib_span data, double *bytes, nib_error *err) {
    (void)k;
    nib_matvec_params params = {sizeof params,
                                data,
                                nib_buffer_span(r->x),
                                nib_buffer_span(r->y),
                                .rows = (uint32_t)(data.size / 2 / r->cols),
                                r->cols,
                                .a_row_stride = r->cols};
    *bytes = 2.0 * params.rows * params.cols;
    return nib_cmd_matvec(r->cmd, &params, err);
}

#define LINEAR_ROWS(count) \
    {"linear Q4_0, " #count " x f16", record_linear, .type = NIB_TYPE_F16, .layout = NIB_LAYOUT_Q4_0, .m = (count)}

static const kernel kernels[] = {
    {"read", record_stream},
    {"copy", record_stream, true},
    {"quantize Q8_1", record_quantize, true, NIB_TYPE_Q8_1},
    {"quantize Q8_1 x4", record_quantize, true, NIB_TYPE_Q8_1_X4},
    {"linear Q4_0, Q8_1", record_linear, false, NIB_TYPE_Q8_1, NIB_LAYOUT_Q4_0},
    {"linear Q4_0, Q8_1 x4", record_linear, false, NIB_TYPE_Q8_1_X4, NIB_LAYOUT_Q4_0},
    {"linear Q4_0, f32", record_linear, false, NIB_TYPE_F32, NIB_LAYOUT_Q4_0},
    {"linear Q4_1, Q8_1 x4", record_linear, false, NIB_TYPE_Q8_1_X4, NIB_LAYOUT_Q4_1},
    {"linear Q4_K, Q8_1 x4", record_linear, false, NIB_TYPE_Q8_1_X4, NIB_LAYOUT_Q4_K},
    {"linear ExecuTorch/32, f16", record_linear, false, NIB_TYPE_F16, NIB_LAYOUT_EXECUTORCH, 32, NIB_TYPE_F16},
    {"linear ExecuTorch/128, f32", record_linear, false, NIB_TYPE_F32, NIB_LAYOUT_EXECUTORCH, 128, NIB_TYPE_F32},
    {"linear W4A16, f16", record_linear, false, NIB_TYPE_F16, NIB_LAYOUT_W4A16, 32, NIB_TYPE_F16},
    {"linear W4A16, f32", record_linear, false, NIB_TYPE_F32, NIB_LAYOUT_W4A16, 32, NIB_TYPE_F16},
    {"strided mat-vec", record_matvec},
    LINEAR_ROWS(1),
    LINEAR_ROWS(4),
    LINEAR_ROWS(8),
    LINEAR_ROWS(16),
    LINEAR_ROWS(32),
    LINEAR_ROWS(64),
    LINEAR_ROWS(128),
    LINEAR_ROWS(256),
    LINEAR_ROWS(512),
};

// Random words whose halves, and the words themselves, are floats of ordinary size.
static nib_status write_pattern(rig *r, nib_error *err) {
    uint32_t *words = malloc(PATTERN_BYTES);
    if (!words)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    uint64_t random = 1;
    for (size_t i = 0; i < PATTERN_BYTES / 4; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        words[i] = ((uint32_t)(random >> 32) & 0x8FFF8FFF) | 0x30003000;
    }
    nib_status status = nib_gpu_write(r->gpu, nib_buffer_span(r->y), words, (size_t)r->pattern_bytes, err);
    free(words);
    return status;
}

static nib_status fill(rig *r, nib_span span, nib_error *err) {
    nib_span pattern = nib_buffer_span(r->y);
    pattern.size = span.size < r->pattern_bytes ? span.size : r->pattern_bytes;
    for (uint64_t filled = 0; filled < span.size; filled += pattern.size)
        TRY(nib_cmd_copy(r->cmd, pattern, (nib_span){span.buffer, filled, pattern.size}, err));
    return NIB_OK;
}

static nib_status open_rig(rig *r, nib_error *err) {
    const nib_gpu_info *info = nib_gpu_get_info(r->gpu);
    r->buffer_bytes = info->is_software ? 4 << 20 : 512 << 20;
    while (r->buffer_bytes > info->max_binding_bytes || r->buffer_bytes * (POOL_BUFFERS + 1) > info->memory_bytes / 2)
        r->buffer_bytes /= 2;
    r->cols = 4096;
    for (r->rows = r->rows ? r->rows : 28672; (uint64_t)r->rows * r->cols * 5 / 8 > r->buffer_bytes;)
        r->rows /= 2;
    r->calls = info->is_software ? 1 : 4 * POOL_BUFFERS;
    TRY(nib_cmd_create(r->gpu, &r->cmd, err));
    TRY(nib_buffer_create(r->gpu, sizeof(uint16_t) * MOST_M * r->cols, &r->x, err));
    TRY(nib_buffer_create(r->gpu, r->buffer_bytes, &r->y, err));
    r->pattern_bytes = r->buffer_bytes < PATTERN_BYTES ? r->buffer_bytes : PATTERN_BYTES;
    TRY(write_pattern(r, err));
    TRY(fill(r, nib_buffer_span(r->x), err));
    for (size_t i = 0; i < POOL_BUFFERS; i++) {
        TRY(nib_buffer_create(r->gpu, r->buffer_bytes, &r->pool[i], err));
        TRY(fill(r, nib_buffer_span(r->pool[i]), err));
    }
    return nib_cmd_submit(r->cmd, err);
}

static void close_rig(rig *r) {
    nib_cmd_destroy(r->cmd);
    for (size_t i = 0; i < POOL_BUFFERS; i++)
        nib_buffer_destroy(r->pool[i]);
    nib_buffer_destroy(r->x);
    nib_buffer_destroy(r->y);
}

static nib_status time_kernel(rig *r, const kernel *k, double *seconds, double *bytes, nib_error *err) {
    TRY(nib_cmd_reset(r->cmd, err));
    TRY(nib_cmd_mark(r->cmd, err));
    for (r->call = 0; r->call < r->calls; r->call++) {
        TRY(k->record(r, k, nib_buffer_span(r->pool[r->call % POOL_BUFFERS]), bytes, err));
        TRY(nib_cmd_barrier(r->cmd, err));
    }
    TRY(nib_cmd_mark(r->cmd, err));
    double times[ROUNDS], marks[2], start = cli_seconds();
    for (size_t round = 0; round < ROUNDS; round++) {
        do {
            TRY(nib_cmd_submit(r->cmd, err));
            TRY(nib_cmd_wait(r->cmd, err));
        } while (cli_seconds() - start < r->warm_up);
        TRY(nib_cmd_read_marks(r->cmd, marks, 2, err));
        times[round] = marks[1] / r->calls;
    }
    *seconds = bench_median(times, ROUNDS);
    return NIB_OK;
}

// The first two kernels are the yardsticks, whose rates go to `limits`. `results` may be NULL.
static nib_status time_kernels(rig *r, size_t count, double *limits, json_object *results, bool print, nib_error *err) {
    TRY(open_rig(r, err));
    if (print)
        printf("%s: linear at %u x %u, the rest on %.0f MB\n%-28s%10s%10s\n", nib_gpu_get_info(r->gpu)->name, r->rows,
               r->cols, (double)r->buffer_bytes / 1e6, "kernel", "us", "GB/s");
    for (size_t i = 0; i < count; i++) {
        const kernel *k = &kernels[i];
        double seconds = 0, bytes = 0;
        if (k->m > 1 && nib_gpu_get_info(r->gpu)->is_software) // it would take minutes
            continue;
        TRY(time_kernel(r, k, &seconds, &bytes, err));
        if (i < 2)
            limits[i] = bytes / seconds;
        double share = bytes / seconds / limits[k->copies];
        json_append(results, JSON_OBJECT({"kernel", json_text(k->name)}, {"seconds", json_real(seconds)},
                                         {"bytes", json_real(bytes)}, {"share", json_real(share)}));
        if (!print)
            continue;
        printf("%-28s%10.1f%10.1f%6.0f%% of a %s", k->name, seconds * 1e6, bytes / seconds / 1e9, 100 * share,
               kernels[k->copies].name);
        if (k->m)
            printf("%8.1f Tops/s", 2e-12 * k->m * r->rows * r->cols / seconds);
        putchar('\n');
    }
    return NIB_OK;
}

nib_status bench_bandwidth(nib_gpu *gpu, float warm_up, double *read, nib_error *err) {
    rig r = {gpu, warm_up};
    double limits[2] = {0};
    nib_status status = time_kernels(&r, 1, limits, NULL, false, err);
    close_rig(&r);
    *read = limits[0];
    return status;
}

nib_status bench_kernels(const bench_settings *settings, json_object *report, nib_error *err) {
    rig r = {.warm_up = settings->warm_up, .rows = settings->rows};
    double limits[2] = {0};
    TRY(cli_open_gpu(&settings->gpu, &r.gpu, err));
    json_object *results = json_object_new_array();
    JSON_ADD(report, {"device", json_text(nib_gpu_get_info(r.gpu)->name)}, {"results", json_object_get(results)});
    nib_status status = nib_gpu_verify_matrices(r.gpu, err);
    if (!status)
        status = time_kernels(&r, COUNT(kernels), limits, results, !settings->json, err);
    json_object_put(results);
    close_rig(&r);
    cli_close_gpu(r.gpu);
    return status;
}
