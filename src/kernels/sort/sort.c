// The functions of nibble/sort.h: each checks its arguments, plans the work, and records the plan.
#include "kernels/sort/sort.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"
#include "gpu/checks.h"
#include "gpu/fallback.h"
#include "kernels/sort/plans.h"

// A tile's running count shares a word with two bits of state.
enum { MAX_KEYS = (1 << 30) - 1 };

static nib_status check_binding(const nib_gpu *gpu, const char *op, const char *name, uint64_t bytes, nib_error *err) {
    if (bytes > gpu->info.max_binding_bytes)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s: the %s take %" PRIu64 " bytes, and this GPU allows %" PRIu64 " in one binding", op, name,
                        bytes, gpu->info.max_binding_bytes);
    return NIB_OK;
}

// Histograms and top-k describe their keys in a sort's terms.
static nib_status read_keys(const nib_gpu *gpu, const char *op, const nib_sort_params *p, nib_key_rows *keys,
                            nib_error *err) {
    if ((unsigned)p->key_type > NIB_KEY_F64)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s: key_type is %d, which is no nib_key_type", op, p->key_type);
    uint32_t width = p->key_type >= NIB_KEY_U64 ? 64 : 32, end_bit = p->end_bit ? p->end_bit : width;
    if (p->first_bit >= end_bit || end_bit > width)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "%s: the bit range is %u:%u, needs at least one of the key's %u bits and no others", op,
                        p->first_bit, end_bit, width);
    uint32_t rows = NIB_MAX(p->rows, 1);
    if (nib_sat_mul(rows, p->count) > MAX_KEYS)
        return nib_fail(err, NIB_UNSUPPORTED, "%s: there are %" PRIu64 " keys, and the most is %d", op,
                        nib_sat_mul(rows, p->count), MAX_KEYS);
    *keys = (nib_key_rows){
        .span = p->keys,
        .gpu_count = p->gpu_count,
        .count = (uint32_t)p->count,
        .rows = rows,
        .words = width / 32,
        .first_bit = p->first_bit,
        .bits = end_bit - p->first_bit,
        .is_signed = p->key_type != NIB_KEY_U32 && p->key_type != NIB_KEY_U64,
        .is_float = p->key_type == NIB_KEY_F32 || p->key_type == NIB_KEY_F64,
        .descending = p->descending,
    };
    return check_binding(gpu, op, "keys", nib_bytes_for_keys(keys, keys->words), err);
}

// A count is often a member of a struct, such as an indirect draw, so it need not be aligned as other spans are. Its
// span is widened to one that is. The `uses` have been checked.
static nib_status read_gpu_count(const nib_gpu *gpu, const char *op, nib_span *count, const nib_span_use *uses,
                                 size_t use_count, nib_error *err) {
    if (!count->buffer) {
        *count = (nib_span){0};
        return NIB_OK;
    }
    if (count->offset % 4 != 0 || count->offset > INT64_MAX || count->size < 4)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "%s: gpu_count has %" PRIu64 " bytes at offset %" PRIu64 ", needs 4 at a multiple of 4", op,
                        count->size, count->offset);
    for (const nib_span_use *use = uses; use < uses + use_count; use++)
        if (use->written && use->span->buffer == count->buffer && count->offset - use->span->offset < use->span->size)
            return nib_fail(err, NIB_BAD_ARGUMENT, "%s: gpu_count overlaps %s", op, use->name);
    uint64_t skip = count->offset % gpu->info.span_alignment;
    *count = (nib_span){count->buffer, count->offset - skip, skip + 4};
    return NIB_OK;
}

static nib_status describe_sort(const nib_gpu *gpu, const nib_sort_params *params, nib_sort_job *job, nib_error *err) {
    nib_sort_params p;
    NIB_TRY(NIB_READ_STRUCT(nib_sort_params, &p, params, err));
    if ((unsigned)p.value_type > NIB_VALUES_ARGSORT)
        return nib_fail(err, NIB_BAD_ARGUMENT, "sort: value_type is %d, which is no nib_sort_values", p.value_type);
    *job = (nib_sort_job){
        .values = p.values,
        .scratch = p.scratch,
        .value_words = p.value_type == NIB_VALUES_64 ? 2 : p.value_type != NIB_VALUES_NONE,
        .argsort = p.value_type == NIB_VALUES_ARGSORT,
    };
    NIB_TRY(read_keys(gpu, "sort", &p, &job->keys, err));
    return check_binding(gpu, "sort", "values", nib_bytes_for_keys(&job->keys, job->value_words), err);
}

nib_status nib_sort_scratch_size(const nib_gpu *gpu, const nib_sort_params *params, uint64_t *size, nib_error *err) {
    nib_sort_job job;
    *size = 0;
    NIB_TRY(describe_sort(gpu, params, &job, err));
    nib_mutex_lock(gpu->planning);
    *size = nib_sort_scratch(gpu, &job);
    nib_mutex_unlock(gpu->planning);
    return NIB_OK;
}

nib_status nib_read_sort_job(const nib_gpu *gpu, const nib_sort_params *params, nib_sort_job *job, nib_error *err) {
    NIB_TRY(describe_sort(gpu, params, job, err));
    nib_span_use uses[] = {{"keys", &job->keys.span, nib_bytes_for_keys(&job->keys, job->keys.words), !job->argsort},
                           {"values", &job->values, nib_bytes_for_keys(&job->keys, job->value_words), true},
                           {"scratch", &job->scratch, nib_sort_scratch(gpu, job), true}};
    NIB_TRY(nib_check_spans(gpu, "sort", uses, NIB_COUNT(uses), err));
    return read_gpu_count(gpu, "sort", &job->keys.gpu_count, uses, NIB_COUNT(uses), err);
}

static nib_status plan_sort(nib_plan *plan, const void *params, nib_error *err) {
    nib_sort_job job;
    NIB_TRY(nib_read_sort_job(plan->gpu, params, &job, err));
    if (job.keys.count)
        nib_plan_sort(plan, &job);
    return NIB_OK;
}

nib_status nib_cmd_sort(nib_cmd *cmd, const nib_sort_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_sort, params, err);
}

static nib_status plan_histogram(nib_plan *plan, const void *params, nib_error *err) {
    nib_histogram_params p;
    nib_key_rows keys;
    NIB_TRY(NIB_READ_STRUCT(nib_histogram_params, &p, params, err));
    nib_sort_params as_sort = {.keys = p.keys,
                               .gpu_count = p.gpu_count,
                               .count = p.count,
                               .rows = p.rows,
                               .key_type = p.key_type,
                               .first_bit = p.first_bit,
                               .end_bit = p.end_bit};
    NIB_TRY(read_keys(plan->gpu, "histogram", &as_sort, &keys, err));
    uint64_t bytes = 4 * (uint64_t)keys.rows * nib_digit_count(&keys) * NIB_DIGIT_VALUES;
    NIB_TRY(check_binding(plan->gpu, "histogram", "counts", bytes, err));
    nib_span_use uses[] = {{"keys", &keys.span, nib_bytes_for_keys(&keys, keys.words)},
                           {"counts", &p.counts, bytes, true}};
    NIB_TRY(nib_check_spans(plan->gpu, "histogram", uses, NIB_COUNT(uses), err));
    NIB_TRY(read_gpu_count(plan->gpu, "histogram", &keys.gpu_count, uses, NIB_COUNT(uses), err));
    nib_plan_histogram(plan, &keys, p.counts);
    return NIB_OK;
}

nib_status nib_cmd_histogram(nib_cmd *cmd, const nib_histogram_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_histogram, params, err);
}

static nib_status describe_top_k(const nib_gpu *gpu, const nib_top_k_params *params, nib_top_k_job *job,
                                 nib_error *err) {
    nib_top_k_params p;
    NIB_TRY(NIB_READ_STRUCT(nib_top_k_params, &p, params, err));
    if (p.k > p.count)
        return nib_fail(err, NIB_BAD_ARGUMENT, "top-k: k is %u, and a row has %" PRIu64 " keys", p.k, p.count);
    *job = (nib_top_k_job){.top_keys = p.top_keys, .top_indices = p.top_indices, .scratch = p.scratch, .k = p.k};
    nib_sort_params as_sort = {
        .keys = p.keys, .count = p.count, .rows = p.rows, .key_type = p.key_type, .descending = !p.smallest};
    return read_keys(gpu, "top-k", &as_sort, &job->keys, err);
}

nib_status nib_top_k_scratch_size(const nib_gpu *gpu, const nib_top_k_params *params, uint64_t *size, nib_error *err) {
    nib_top_k_job job;
    *size = 0;
    NIB_TRY(describe_top_k(gpu, params, &job, err));
    nib_mutex_lock(gpu->planning);
    *size = job.k ? nib_top_k_scratch(gpu, &job) : 0;
    nib_mutex_unlock(gpu->planning);
    return NIB_OK;
}

static nib_status plan_top_k(nib_plan *plan, const void *params, nib_error *err) {
    nib_top_k_job job;
    NIB_TRY(describe_top_k(plan->gpu, params, &job, err));
    if (job.k == 0)
        return NIB_OK;
    uint64_t index_bytes = 4 * (uint64_t)job.keys.rows * job.k;
    nib_span_use uses[] = {{"keys", &job.keys.span, nib_bytes_for_keys(&job.keys, job.keys.words)},
                           {"top_keys", &job.top_keys, index_bytes * job.keys.words, true},
                           {"top_indices", &job.top_indices, index_bytes, true},
                           {"scratch", &job.scratch, nib_top_k_scratch(plan->gpu, &job), true}};
    NIB_TRY(nib_check_spans(plan->gpu, "top-k", uses, NIB_COUNT(uses), err));
    nib_plan_top_k(plan, &job);
    return NIB_OK;
}

nib_status nib_cmd_top_k(nib_cmd *cmd, const nib_top_k_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_top_k, params, err);
}
