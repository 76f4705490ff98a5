#include "ops/embed.h"

#include "gpu/call.h"
#include "ops/shaders.h"

enum { VALUES_A_THREAD = 8 };

void nib_op_embed(nib_step *step, const nib_matrix *embedding, float gain, nib_span result) {
    const nib_step_memory *memory = step->memory;
    uint32_t threads = nib_plan_threads(step->plan, embedding->cols / VALUES_A_THREAD);
    for (const nib_segment *s = embedding->segments; s < embedding->segments + embedding->segment_count; s++) {
        nib_embed_args args = {
            .constants = nib_weight_constants_of(&s->format),
            .params = {.first_token = s->first_row,
                       .tokens = s->rows,
                       .history_stride = step->shape.pools ? 0 : memory->history_stride, // nothing reads a text's
                       .page_stride = memory->page_stride,
                       .gain = gain},
            .bindings = {.weight = s->span,
                         .rows = step->rows.table,
                         .history = memory->history,
                         .pages = memory->pages,
                         .window_pages = memory->window_pages,
                         .result = result,
                         .codebook = s->codebook},
        };
        nib_plan_call(step->plan,
                      &(nib_call){NIB_SHADER(embed, &args), .threads = threads, .groups = step->shape.rows});
    }
}
