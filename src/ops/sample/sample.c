// Planning the sampler. See sample.comp.
#include "base/arith.h"
#include "ops/feeds.h"

enum { SLICE = 1024 }; // tokens of the vocabulary for each workgroup

uint64_t nib_sampler_state_size(uint32_t vocabulary) {
    return 4 * (NIB_SAMPLER_HEADER_WORDS + (uint64_t)NIB_DIV_UP(vocabulary, SLICE) * NIB_SAMPLER_RECORD_WORDS);
}

void nib_op_sample(nib_step *step) {
    const nib_step_memory *memory = step->memory;
    uint32_t vocabulary = step->dims->vocabulary, slices = NIB_DIV_UP(vocabulary, SLICE);
    uint32_t threads = nib_plan_threads(step->plan, NIB_MIN(step->plan->gpu->tuning.max_threads, 256));
    double logit_bytes = 4.0 * step->shape.outputs * vocabulary;
    nib_sample_args args = {
        .constants.slice = SLICE,
        .params = {.vocabulary = vocabulary,
                   .slices = slices,
                   .state_words = (uint32_t)(nib_sampler_state_size(vocabulary) / 4),
                   .history_stride = memory->history_stride},
        .bindings = {.logits = memory->logits,
                     .outputs = memory->outputs,
                     .history = memory->history,
                     .scores = memory->scratch[NIB_SCRATCH_SCORES],
                     .list = memory->scratch[NIB_SCRATCH_LIST],
                     .state = memory->scratch[NIB_SCRATCH_SAMPLER_STATE],
                     .results = memory->results},
    };
    for (nib_sample_pass pass = NIB_PASS_SCORE; pass <= NIB_PASS_PICK; pass++) {
        if (step->shape.sampling == NIB_SAMPLE_GREEDY && (pass == NIB_PASS_COUNT || pass == NIB_PASS_SPLIT))
            continue;
        args.constants.pass = pass;
        nib_plan_call(step->plan,
                      &(nib_call){NIB_SHADER(sample, &args), .threads = threads,
                                  .groups = (uint64_t)step->shape.outputs * (pass == NIB_PASS_PICK ? 1 : slices),
                                  .bytes = pass == NIB_PASS_PICK ? 0 : logit_bytes});
    }
    if (!step->shape.has_logprobs)
        return;
    nib_logprobs_args logprobs = {
        .params.vocabulary = vocabulary,
        .bindings = {.logits = memory->logits,
                     .outputs = memory->outputs,
                     .results = memory->results,
                     .entries = memory->logprobs},
    };
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(logprobs, &logprobs), .threads = threads,
                                          .groups = step->shape.outputs, .bytes = logit_bytes});
}
