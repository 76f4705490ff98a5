#include "gpu/call.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// The grid may have a few groups too many, which end at once.
static bool fold_grid(uint64_t count, uint64_t limit, uint32_t *groups) {
    if (count > INT32_MAX || NIB_DIV_UP(count, limit * limit) > limit)
        return false;
    groups[2] = (uint32_t)NIB_DIV_UP(count, limit * limit);
    groups[1] = (uint32_t)NIB_DIV_UP(count, limit * groups[2]);
    groups[0] = (uint32_t)NIB_DIV_UP(count, (uint64_t)groups[1] * groups[2]);
    return true;
}

static void copy_part(void *to, const nib_call *call, nib_args_part part) {
    memcpy(to, (const char *)call->args + part.offset, part.size);
}

void nib_plan_call(nib_plan *plan, const nib_call *call) {
    const nib_gpu_info *info = &plan->gpu->info;
    const char *name = call->shader->name;
    if (call->groups == 0)
        return;
    nib_dispatch dispatch = {.params.common.groups = (uint32_t)call->groups,
                             .image = call->image,
                             .concurrent = call->concurrent,
                             .bytes = call->bytes,
                             .operations = call->operations};
    copy_part(dispatch.params.own, call, call->shader->params);
    copy_part(dispatch.spans, call, call->shader->bindings);
    for (size_t i = 0; i < NIB_MAX_BINDINGS; i++)
        if (dispatch.spans[i].size > info->max_binding_bytes)
            nib_plan_fail(plan, NIB_UNSUPPORTED,
                          "%s needs %" PRIu64 " bytes in one binding, and this GPU allows %" PRIu64, name,
                          dispatch.spans[i].size, info->max_binding_bytes);
    if (!fold_grid(call->groups, info->max_workgroups, dispatch.groups))
        nib_plan_fail(plan, NIB_UNSUPPORTED, "%s needs %" PRIu64 " workgroups, more than this GPU can start", name,
                      call->groups);

    nib_pipeline_key key = {.shader = call->shader, .checks_bounds = call->checks_bounds};
    key.common.threads = call->threads;
    key.common.keeps_f16_subnormals = plan->gpu->keeps_f16_subnormals;
    key.common.mixes_signs = plan->gpu->mixes_signs;
    copy_part(key.own, call, call->shader->constants);
    if (!plan->gpu->ops->choose_variant(plan->gpu, dispatch.spans, &key)) {
        nib_plan_fail(plan, NIB_UNSUPPORTED, "%s has no variant for this GPU", name);
        return;
    }
    dispatch.pipeline = nib_pipeline_for(plan->gpu, &key);
    if (!dispatch.pipeline)
        nib_plan_fail(plan, NIB_NO_MEMORY, "out of host memory");
    nib_plan_append(plan, &dispatch);
}

uint32_t nib_plan_threads(const nib_plan *plan, uint32_t wanted) {
    const nib_gpu_info *info = &plan->gpu->info;
    return nib_pow2_floor(NIB_MIN(NIB_MAX(wanted, info->subgroup_size), info->max_invocations));
}

nib_window nib_window_of(const nib_plan *plan, nib_span span, uint64_t offset, uint64_t size) {
    uint32_t skip = (uint32_t)((span.offset + offset) % plan->gpu->info.span_alignment);
    return (nib_window){nib_subspan(span, offset - skip, size ? NIB_ROUND_UP(skip + size, 4) : 0), skip};
}

uint32_t nib_window_capacity(const nib_plan *plan, uint64_t size) {
    uint64_t room = plan->gpu->info.max_binding_bytes - plan->gpu->info.span_alignment;
    return (uint32_t)NIB_MIN(NIB_MAX(room / NIB_MAX(size, 1), 1), INT32_MAX);
}
