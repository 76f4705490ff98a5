// Planning the sampler. See sample.comp.
#include "base/arith.h"
#include "ops/feeds.h"

extern const nib_shader nib_shader_sample, nib_shader_logprobs;

enum { SCORE, COUNT, SPLIT, PICK };
enum { SLICE = 1024, HEADER_WORDS = 3 * 256 + 8, RECORD_WORDS = 5 };

uint64_t nib_sampler_state_size(uint32_t vocabulary) {
    return 4 * (HEADER_WORDS + (uint64_t)NIB_DIV_UP(vocabulary, SLICE) * RECORD_WORDS);
}

void nib_op_sample(nib_step *step) {
    const nib_step_memory *memory = step->memory;
    uint32_t vocabulary = step->dims->vocabulary, slices = NIB_DIV_UP(vocabulary, SLICE);
    uint32_t threads = nib_plan_threads(step->plan, NIB_MIN(step->plan->gpu->tuning.max_threads, 256));
    for (uint32_t pass = SCORE; pass <= PICK; pass++) {
        if (step->shape.sampling == NIB_SAMPLE_GREEDY && (pass == COUNT || pass == SPLIT))
            continue;
        nib_plan_call(step->plan, &(nib_call){
                                      .shader = &nib_shader_sample,
                                      .threads = threads,
                                      .groups = (uint64_t)step->shape.outputs * (pass == PICK ? 1 : slices),
                                      .constants = {pass, SLICE},
                                      .params = {vocabulary, slices, (uint32_t)(nib_sampler_state_size(vocabulary) / 4),
                                                 memory->history_stride},
                                      .spans = {memory->logits, memory->outputs, memory->history,
                                                memory->scratch[NIB_SCRATCH_SCORES], memory->scratch[NIB_SCRATCH_LIST],
                                                memory->scratch[NIB_SCRATCH_SAMPLER_STATE], memory->results},
                                      .bytes = pass == PICK ? 0 : 4.0 * step->shape.outputs * vocabulary,
                                  });
    }
    if (step->shape.has_logprobs)
        nib_plan_call(step->plan, &(nib_call){
                                      .shader = &nib_shader_logprobs,
                                      .threads = threads,
                                      .groups = step->shape.outputs,
                                      .params = {vocabulary},
                                      .spans = {memory->logits, memory->outputs, memory->results, memory->logprobs},
                                      .bytes = 4.0 * step->shape.outputs * vocabulary,
                                  });
}
