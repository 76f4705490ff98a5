#include "engine/texts.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

bool nib_texts_add(nib_texts *texts, const nib_model *model, const nib_token *tokens, uint32_t count,
                   uint32_t second_start) {
    size_t size = model->info.embedding_size;
    nib_queued_text *text = nib_alloc(1, sizeof *text + size * sizeof(float) + count * sizeof *tokens);
    if (!text)
        return false;
    text->count = count;
    text->second_start = second_start;
    text->tokens = memcpy(text->result + size, tokens, count * sizeof *tokens);
    *(texts->oldest ? &texts->newest->next : &texts->oldest) = text;
    texts->newest = text;
    texts->running = texts->running ? texts->running : text;
    texts->waiting = texts->waiting ? texts->waiting : text;
    return true;
}

void nib_texts_drop_oldest(nib_texts *texts) {
    nib_queued_text *text = texts->oldest;
    texts->oldest = text->next;
    free(text);
}

void nib_texts_clear(nib_texts *texts) {
    while (texts->oldest)
        nib_texts_drop_oldest(texts);
    *texts = (nib_texts){.epoch = texts->epoch + 1};
}

nib_step_shape nib_texts_fill(nib_texts *texts, const nib_model *model, uint32_t batch, uint32_t most,
                              nib_step_row *rows, nib_step_output *outputs) {
    nib_pooling pooling = model->settings->embedding.pooling;
    nib_step_shape shape = {.pools = true};
    for (uint32_t page = 0; texts->waiting; texts->waiting = texts->waiting->next) {
        const nib_queued_text *text = texts->waiting;
        if (shape.outputs == most || text->count > batch - shape.rows)
            break;
        for (uint32_t i = 0; i < text->count; i++)
            rows[shape.rows + i] = (nib_step_row){.token = text->tokens[i],
                                                  .position = i,
                                                  .sequence = shape.outputs,
                                                  .page = page + i / NIB_PAGE_TOKENS,
                                                  .text_tokens = text->count,
                                                  .segment = i >= text->second_start};
        bool takes_all = pooling == NIB_POOL_MEAN || pooling == NIB_POOL_MAX;
        outputs[shape.outputs++] =
            (nib_step_output){.row = shape.rows + (pooling == NIB_POOL_FIRST ? 0 : text->count - 1),
                              .position = takes_all ? text->count - 1 : 0};
        page += NIB_DIV_UP(text->count, NIB_PAGE_TOKENS);
        shape.rows += text->count;
        shape.keys = NIB_MAX(shape.keys, text->count);
    }
    return shape;
}

void nib_texts_receive(nib_texts *texts, const nib_model *model, const float *results, uint32_t count) {
    for (; count; count--, results += nib_embedding_stride(model), texts->running = texts->running->next)
        memcpy(texts->running->result, results, model->info.embedding_size * sizeof *results);
}
