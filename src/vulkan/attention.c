// Planning attention: how to share its rows, heads and keys among workgroups.
#include <math.h>

#include "base/arith.h"
#include "base/half.h"
#include "vulkan/model_ops.h"

extern const nib_vk_shader nib_shader_attend;

enum { WHOLE, PART, MERGE };
enum { MAX_HEADS = 4, KEYS_A_SPLIT = 128 };

// Splitting makes no more workgroups than this.
static uint32_t max_part_groups(nib_gpu *gpu) {
    const nib_vk_tuning *tuning = &nib_vk_of(gpu)->tuning;
    return NIB_MAX(tuning->busy_threads / 512, 16);
}

uint64_t nib_vk_parts_size(nib_gpu *gpu, const nib_dimensions *dims) {
    return (uint64_t)max_part_groups(gpu) * MAX_HEADS * (dims->head_size + 4) * sizeof(float);
}

// Sets the call's threads and heads to as many as were asked for and fit.
static void fit(const nib_step *step, nib_vk_call *call, uint32_t threads, uint32_t heads) {
    const nib_dimensions *dims = step->dims;
    uint32_t lanes = nib_pow2_ceil(dims->head_size / 8), shared = step->plan->gpu->info.max_shared_bytes;
    threads = nib_vk_threads(step->plan, NIB_MAX(threads, 2 * lanes * nib_pow2_ceil(heads)));
    // A thread has 32 bytes of sums for each head, and at most 32 more for the totals.
    while (threads > 128 && threads * 32 * (heads + 1) > shared)
        threads /= 2;
    heads = NIB_MIN(heads, NIB_MIN(shared / (threads * 32) - 1, threads / (2 * lanes)));
    call->threads = threads;
    call->constants[1] = dims->head_size;
    call->constants[2] = lanes;
    call->constants[3] = heads;
    call->groups = (uint64_t)step->shape.rows * dims->kv_heads * NIB_DIV_UP(dims->heads / dims->kv_heads, heads);
}

void nib_vk_attend(nib_step *step, nib_span cache, nib_reader next) {
    const nib_dimensions *dims = step->dims;
    const nib_step_memory *memory = step->memory;
    const nib_vk_tuning *tuning = &nib_vk_of(step->plan->gpu)->tuning;
    uint32_t rows = step->shape.rows, keys = nib_pow2_ceil(step->shape.keys),
             max_groups = max_part_groups(step->plan->gpu);
    nib_vk_call call = {
        .shader = &nib_shader_attend,
        .params = {dims->heads, dims->kv_heads, 1, memory->page_stride,
                   nib_float_bits((float)(M_LOG2E / sqrt(dims->head_size)))},
        .spans = {memory->scratch[NIB_VK_QUERIES], cache, memory->rows, memory->pages},
        .bytes = 4.0 * step->shape.keys * dims->kv_heads * dims->head_size,
        .operations = 4.0 * rows * step->shape.keys * dims->heads * dims->head_size,
    };
    // Few keys and few rows are bound by latency: a large workgroup for each head is then quickest.
    if (keys <= tuning->unsplit_keys && (uint64_t)rows * dims->heads <= max_groups)
        fit(step, &call, tuning->attention_threads * 2, 1);
    else
        fit(step, &call, tuning->attention_threads, NIB_MIN(dims->heads / dims->kv_heads, MAX_HEADS));

    uint32_t splits =
        keys > tuning->unsplit_keys ? (uint32_t)NIB_MIN(max_groups / call.groups, keys / KEYS_A_SPLIT) : 1;
    if (splits > 1) {
        call.constants[0] = PART;
        call.params[2] = splits;
        call.groups *= splits;
        call.spans[4] = memory->scratch[NIB_VK_PARTS];
        nib_vk_dispatch(step->plan, &call);
        call.constants[0] = MERGE;
        call.spans[0] = call.spans[4];
        call.bytes = call.operations = 0;
        fit(step, &call, tuning->attention_threads * 2, 1);
    }
    // A block of the feed has to lie within a head.
    nib_vk_feed feed = dims->head_size % 32 == 0 ? nib_vk_feed_for(step, next, rows) : NIB_VK_FEED_NONE;
    call.constants[4] = feed;
    call.spans[4] = feed ? nib_vk_begin_feed(step, feed, false) : memory->scratch[NIB_VK_HIDDEN];
    nib_vk_dispatch(step->plan, &call);
    if (!feed)
        nib_vk_stage(step, memory->scratch[NIB_VK_HIDDEN], next);
}
