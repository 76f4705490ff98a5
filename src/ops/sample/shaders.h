// The interfaces of the sampler's shaders. gpu/shader.h has the rules.
#ifndef NIB_OPS_SAMPLE_SHADERS_H
#define NIB_OPS_SAMPLE_SHADERS_H

#include "gpu/shader.h"
#include "kernels/sort/shaders.h"

extern const nib_shader nib_shader_sample, nib_shader_logprobs;

// A row whose logits are wanted, and how to sample from them.
typedef struct nib_step_output {
    uint32_t row, position, sequence;
    uint32_t repeat_window;
    float repeat_penalty, temperature, top_p, min_p;
    uint32_t top_k, seed_low, seed_high;
    uint32_t counted; // how many of the last tokens the next two are for
    float presence_penalty, frequency_penalty;
    uint32_t logprobs;            // how many entries are wanted
    uint32_t given;               // 1 + the token that they are for, or 0 for the sampled one
    uint32_t restriction, biases; // 1 + its row of restrictions, or 0; how many biases that has
    uint32_t unused, unused_too;
} nib_step_output;

// In place of a token, if the logits hold a NaN or their largest is infinite.
#define NIB_BROKEN_TOKEN 0xFFFFFFFFU

enum { NIB_LOGPROB_ENTRIES = 22 }; // room for an output's, in whole 16 bytes

// sample.comp says what each does.
typedef enum nib_sample_pass { NIB_PASS_SCORE, NIB_PASS_COUNT, NIB_PASS_SPLIT, NIB_PASS_PICK } nib_sample_pass;

// An output's state is a header, with three histograms and what the passes have found, and a record for each slice.
enum { NIB_SAMPLER_HEADER_WORDS = 3 * NIB_DIGIT_VALUES + 8, NIB_SAMPLER_RECORD_WORDS = 5 };

typedef struct nib_sample_args {
    struct {
        nib_sample_pass pass;
        uint32_t slice; // tokens of the vocabulary for each workgroup
    } constants;
    struct {
        uint32_t vocabulary, slices;
        uint32_t state_words; // for each output
        uint32_t history_stride;
        uint32_t mask_words, restriction_words; // in a row of restrictions: before its biases, and in all
    } params;
    struct {
        nib_span logits;
        nib_span outputs; // nib_step_output
        nib_span history;
        nib_span scores, list, state; // scratch
        nib_span results;
        nib_span restrictions; // or empty
    } bindings;
} nib_sample_args;

typedef struct nib_logprobs_args {
    struct {
        uint32_t vocabulary;
    } params;
    struct {
        nib_span logits;
        nib_span outputs; // nib_step_output
        nib_span results; // the sampled tokens
        nib_span entries;
    } bindings;
} nib_logprobs_args;

#endif
