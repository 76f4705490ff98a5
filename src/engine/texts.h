// The queue of a context that embeds.
#ifndef NIB_ENGINE_TEXTS_H
#define NIB_ENGINE_TEXTS_H

#include "model/model.h"

typedef struct nib_queued_text {
    struct nib_queued_text *next;
    uint32_t count, second_start;
    nib_token *tokens; // in the same allocation
    float result[];
} nib_queued_text;

// From `oldest` on come those that are ready, from `running` those in flight, and from `waiting` the rest.
typedef struct nib_texts {
    nib_queued_text *oldest, *running, *waiting, *newest;
    uint64_t epoch; // changes when what is in flight is no longer wanted
} nib_texts;

// False if out of memory.
bool nib_texts_add(nib_texts *texts, const nib_model *model, const nib_token *tokens, uint32_t count,
                   uint32_t second_start);
void nib_texts_drop_oldest(nib_texts *texts);
void nib_texts_clear(nib_texts *texts);

// Puts whole texts into a step's tables while they fit `batch` rows and `most` outputs.
nib_step_shape nib_texts_fill(nib_texts *texts, const nib_model *model, uint32_t batch, uint32_t most,
                              nib_step_row *rows, nib_step_output *outputs);

void nib_texts_receive(nib_texts *texts, const nib_model *model, const float *results, uint32_t count);

#endif
