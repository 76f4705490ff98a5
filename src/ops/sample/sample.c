// Planning the sampler. sample.comp says what its passes do.
#include "ops/sample/sample.h"

#include "base/arith.h"
#include "gpu/call.h"

enum { SLICE_TOKENS = 1024, THREADS = 256 }; // for each workgroup

static uint32_t threads_for(nib_plan *plan) {
    return nib_plan_threads(plan, NIB_MIN(plan->gpu->tuning.max_threads, THREADS));
}

nib_span *nib_sampler_restrictions(nib_dispatch *dispatch) {
    bool samples = dispatch->pipeline->key.shader == &nib_shader_sample;
    return samples ? &dispatch->spans[NIB_BINDING_OF(sample, restrictions)] : NULL;
}

void nib_op_logprobs(nib_step *step, uint32_t vocabulary) {
    const nib_step_memory *memory = step->memory;
    nib_logprobs_args args = {
        .params.vocabulary = vocabulary,
        .bindings = {.logits = memory->logits,
                     .outputs = memory->outputs,
                     .results = memory->results,
                     .entries = memory->logprobs},
    };
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(logprobs, &args), .threads = threads_for(step->plan),
                                          .groups = step->shape.outputs,
                                          .bytes = (double)step->shape.outputs * vocabulary * sizeof(float)});
}

void nib_op_sample(nib_step *step, uint32_t vocabulary) {
    const nib_step_memory *memory = step->memory;
    uint32_t slices = NIB_DIV_UP(vocabulary, SLICE_TOKENS);
    uint32_t state_words = NIB_SAMPLER_HEADER_WORDS + slices * NIB_SAMPLER_RECORD_WORDS;
    uint64_t outputs = step->shape.outputs, logit_bytes = outputs * vocabulary * sizeof(float);
    nib_sample_args args = {
        .constants.slice = SLICE_TOKENS,
        .params = {.vocabulary = vocabulary,
                   .slices = slices,
                   .state_words = state_words,
                   .history_stride = memory->history_stride,
                   .mask_words = nib_mask_words(vocabulary),
                   .restriction_words = (uint32_t)(nib_restriction_bytes(vocabulary) / sizeof(uint32_t))},
        .bindings = {.logits = memory->logits,
                     .outputs = memory->outputs,
                     .history = memory->history,
                     .results = memory->results},
    };
    args.bindings.list = nib_step_take(step, outputs * vocabulary * (sizeof(float) + sizeof(uint32_t)));
    args.bindings.scores = nib_step_take(step, logit_bytes);
    args.bindings.state = nib_step_take(step, outputs * state_words * sizeof(uint32_t));
    if (step->shape.has_restrictions) {
        uint64_t bytes = NIB_MIN(outputs * nib_restriction_bytes(vocabulary), memory->restrictions.size);
        args.bindings.restrictions = nib_subspan(memory->restrictions, 0, bytes);
    }
    nib_call over_slices = {
        NIB_SHADER(sample, &args),
        .threads = threads_for(step->plan),
        .groups = outputs * slices,
        .bytes = (double)logit_bytes,
    };
    nib_sample_pass last = step->shape.sampling == NIB_SAMPLE_GREEDY ? NIB_PASS_SCORE : NIB_PASS_SPLIT;
    for (args.constants.pass = NIB_PASS_SCORE; args.constants.pass <= last; args.constants.pass++) {
        nib_plan_call(step->plan, &over_slices);
        args.bindings.restrictions = (nib_span){0};
    }
    args.constants.pass = NIB_PASS_PICK;
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(sample, &args), .threads = over_slices.threads, .groups = outputs});
}
