// The sampling settings that a model's files recommend.
#ifndef NIB_APPS_COMMON_SAMPLING_H
#define NIB_APPS_COMMON_SAMPLING_H

#include "nibble/nibble.h"

// Sets those that the files give, and makes `biases` the params' biases. `tokenizer` may be NULL.
void cli_recommend(const nib_tokenizer *tokenizer, nib_generate_params *params, nib_logit_bias biases[NIB_MAX_BIASES]);

#endif
