#include "vulkan/dispatch.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

static const nib_vk_variant *pick_variant(const nib_vk_shader *shader, uint32_t features) {
    const nib_vk_variant *picked = NULL;
    for (size_t i = 0; i < NIB_COUNT(shader->variants); i++)
        if (shader->variants[i].words && !(shader->variants[i].features & ~features))
            picked = &shader->variants[i];
    return picked;
}

// The grid may have a few groups too many, which end at once.
static bool fold_grid(uint64_t count, uint64_t limit, uint32_t *groups) {
    if (count > INT32_MAX || NIB_DIV_UP(count, limit * limit) > limit)
        return false;
    groups[2] = (uint32_t)NIB_DIV_UP(count, limit * limit);
    groups[1] = (uint32_t)NIB_DIV_UP(count, limit * groups[2]);
    groups[0] = (uint32_t)NIB_DIV_UP(count, (uint64_t)groups[1] * groups[2]);
    return true;
}

void nib_vk_dispatch(nib_plan *plan, const nib_vk_call *call) {
    const nib_gpu_info *info = &plan->gpu->info;
    const char *name = call->shader->name;
    if (call->groups == 0)
        return;
    nib_dispatch dispatch = {.params = {(uint32_t)call->groups},
                             .concurrent = call->concurrent,
                             .bytes = call->bytes,
                             .operations = call->operations};
    memcpy(dispatch.params + 1, call->params, sizeof call->params);
    memcpy(dispatch.spans, call->spans, sizeof call->spans);
    for (size_t i = 0; i < NIB_MAX_BINDINGS; i++)
        if (call->spans[i].size > info->max_binding_bytes)
            nib_plan_fail(plan, NIB_UNSUPPORTED,
                          "%s needs %" PRIu64 " bytes in one binding, and this GPU allows %" PRIu64, name,
                          call->spans[i].size, info->max_binding_bytes);
    if (!fold_grid(call->groups, info->max_workgroups, dispatch.groups))
        nib_plan_fail(plan, NIB_UNSUPPORTED, "%s needs %" PRIu64 " workgroups, more than this GPU can start", name,
                      call->groups);

    nib_pipeline_key key = {call->shader, pick_variant(call->shader, info->features & ~call->without), {call->threads}};
    if (!key.variant) {
        nib_plan_fail(plan, NIB_UNSUPPORTED, "%s has no variant for this GPU", name);
        return;
    }
    key.constants[1] = key.variant->features & NIB_FEATURE_SUBGROUPS ? info->subgroup_size : 1;
    memcpy(key.constants + 2, call->constants, sizeof call->constants);
    dispatch.pipeline = nib_vk_pipeline(nib_vk_of(plan->gpu), &key);
    if (!dispatch.pipeline)
        nib_plan_fail(plan, NIB_NO_MEMORY, "out of host memory");
    nib_plan_append(plan, &dispatch);
}

uint32_t nib_vk_threads(const nib_plan *plan, uint32_t wanted) {
    const nib_gpu_info *info = &plan->gpu->info;
    return nib_pow2_floor(NIB_MIN(NIB_MAX(wanted, info->subgroup_size), info->max_invocations));
}

nib_vk_window nib_vk_window_of(const nib_plan *plan, nib_span span, uint64_t offset, uint64_t size) {
    uint32_t skip = (uint32_t)((span.offset + offset) % plan->gpu->info.span_alignment);
    return (nib_vk_window){nib_subspan(span, offset - skip, size ? NIB_ROUND_UP(skip + size, 4) : 0), skip};
}

uint32_t nib_vk_window_capacity(const nib_plan *plan, uint64_t size) {
    uint64_t room = plan->gpu->info.max_binding_bytes - plan->gpu->info.span_alignment;
    return (uint32_t)NIB_MIN(NIB_MAX(room / NIB_MAX(size, 1), 1), INT32_MAX);
}
