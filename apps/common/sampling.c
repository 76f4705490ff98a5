#include "common/sampling.h"

#include <math.h>

void cli_recommend(const nib_tokenizer *tokenizer, nib_generate_params *p, nib_logit_bias biases[NIB_MAX_BIASES]) {
    p->biases = biases;
    if (!tokenizer)
        return;
    const nib_recommendation *r = nib_tokenizer_recommendation(tokenizer);
    p->temperature = r->temperature < 0 ? p->temperature : r->temperature;
    p->top_k = r->top_k < 0 ? p->top_k : (uint32_t)r->top_k;
    p->top_p = r->top_p < 0 ? p->top_p : r->top_p;
    p->min_p = r->min_p < 0 ? p->min_p : r->min_p;
    p->repeat_penalty = r->repeat_penalty < 0 ? p->repeat_penalty : r->repeat_penalty;
    for (p->bias_count = 0; p->bias_count < r->suppressed_count; p->bias_count++)
        biases[p->bias_count] = (nib_logit_bias){r->suppressed[p->bias_count], -INFINITY};
}
