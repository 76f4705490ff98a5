#include "engine/restriction.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "ops/sample/sample.h"

static int compare_tokens(const void *a, const void *b) {
    const nib_logit_bias *x = a, *y = b;
    return x->token != y->token ? (x->token > y->token) - (x->token < y->token)
                                : (x->value > y->value) - (x->value < y->value);
}

static int compare_values(const void *a, const void *b) {
    const nib_logit_bias *x = a, *y = b;
    return (x->value < y->value) - (x->value > y->value);
}

static nib_status read_biases(nib_restriction *r, const nib_generate_params *p, uint32_t vocabulary, nib_error *err) {
    static const float MOST_BIAS = 100;
    if (p->bias_count > NIB_MAX_BIASES || !p->biases)
        return nib_fail(err, NIB_BAD_ARGUMENT, "there are %u logit biases%s, and the limit is %d", p->bias_count,
                        p->biases ? "" : " at NULL", NIB_MAX_BIASES);
    for (const nib_logit_bias *b = p->biases; b < p->biases + p->bias_count; b++) {
        if (b->token >= vocabulary)
            return nib_fail(err, NIB_BAD_ARGUMENT, "token %u has a bias, and is outside the model's vocabulary of %u",
                            b->token, vocabulary);
        if (!(fabsf(b->value) <= MOST_BIAS) && b->value != -INFINITY)
            return nib_fail(err, NIB_BAD_ARGUMENT, "token %u has a bias of %g, needs to be from -%g to %g", b->token,
                            (double)b->value, (double)MOST_BIAS, (double)MOST_BIAS);
    }
    r->biases = NIB_NEW(nib_logit_bias, p->bias_count);
    if (!r->biases)
        return nib_out_of_memory(err);
    memcpy(r->biases, p->biases, p->bias_count * sizeof *r->biases);
    qsort(r->biases, p->bias_count, sizeof *r->biases, compare_tokens);
    for (uint32_t i = 0; i < p->bias_count; i++) {
        if (r->bias_count && r->biases[r->bias_count - 1].token == r->biases[i].token)
            r->biases[r->bias_count - 1].value += r->biases[i].value;
        else
            r->biases[r->bias_count++] = r->biases[i];
    }
    qsort(r->biases, r->bias_count, sizeof *r->biases, compare_values);
    while (r->finite_count < r->bias_count && isfinite(r->biases[r->finite_count].value))
        r->finite_count++;
    return NIB_OK;
}

nib_status nib_restriction_create(nib_restriction *r, const nib_generate_params *params, uint32_t vocabulary,
                                  const nib_token *resumed, size_t resumed_count, nib_error *err) {
    if (params->bias_count)
        NIB_TRY(read_biases(r, params, vocabulary, err));
    if (!params->constraint)
        return NIB_OK;
    r->constraint = nib_constraint_hold(params->constraint);
    NIB_TRY(nib_token_matcher_create(&r->constraint->grammar, r->constraint->index, &r->matcher, err));
    for (size_t i = 0; i < resumed_count; i++)
        NIB_TRY(nib_token_matcher_take(r->matcher, resumed[i], err));
    return NIB_OK;
}

void nib_restriction_free(nib_restriction *r) {
    nib_token_matcher_destroy(r->matcher);
    nib_constraint_destroy(r->constraint);
    free(r->biases);
    *r = (nib_restriction){0};
}

static void set_bit(uint32_t *mask, nib_token token, bool is_allowed) {
    uint32_t *word = &mask[token / NIB_MASK_BITS];
    *word = (*word & ~(1u << token % NIB_MASK_BITS)) | (uint32_t)is_allowed << token % NIB_MASK_BITS;
}

// A model often has more rows than its tokenizer has tokens.
static nib_status copy_matcher_mask(nib_restriction *r, const nib_generate_params *p, const nib_restriction_row *row,
                                    nib_error *err) {
    const uint32_t *allowed;
    bool accepts;
    NIB_TRY(nib_token_matcher_mask_after(r->matcher, row->drafts, row->draft_count, &allowed, &accepts, err));
    size_t words = nib_mask_words(row->vocabulary), known = NIB_MIN(words, r->constraint->index->mask_words);
    memcpy(row->mask, allowed, known * sizeof *row->mask);
    memset(row->mask + known, 0, (words - known) * sizeof *row->mask);
    for (uint32_t i = 0; i < p->stop_count; i++)
        if (p->stop_tokens[i] < row->vocabulary)
            set_bit(row->mask, p->stop_tokens[i], accepts);
    return NIB_OK;
}

nib_status nib_restriction_write(nib_restriction *r, const nib_generate_params *params, nib_restriction_row *row,
                                 nib_error *err) {
    uint32_t words = nib_mask_words(row->vocabulary), *mask = row->mask;
    if (r->matcher)
        NIB_TRY(copy_matcher_mask(r, params, row, err));
    else
        memset(mask, 0xFF, words * sizeof *mask);
    for (uint32_t i = r->finite_count; i < r->bias_count; i++)
        set_bit(mask, r->biases[i].token, false);
    for (nib_token token = row->vocabulary; token < words * NIB_MASK_BITS; token++)
        set_bit(mask, token, false);
    row->allows_any = false;
    for (uint32_t i = 0; i < words && !row->allows_any; i++)
        row->allows_any = mask[i] != 0;
    memcpy(row->bytes, mask, words * sizeof *mask);
    if (r->finite_count)
        memcpy((uint32_t *)row->bytes + words, r->biases, r->finite_count * sizeof *r->biases);
    return NIB_OK;
}
