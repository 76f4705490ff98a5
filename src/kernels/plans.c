// Planning the public kernels. What is larger than a binding goes in pieces.
#include "kernels/plans.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "kernels/product/product.h"

extern const nib_shader nib_shader_stream, nib_shader_quantize, nib_shader_prepare;

void nib_plan_stream(nib_plan *plan, nib_span from, nib_span to) {
    uint32_t threads = nib_plan_threads(plan, 256);
    nib_plan_call(plan, &(nib_call){.shader = &nib_shader_stream,
                                    .threads = threads,
                                    .groups = NIB_DIV_UP(from.size / 16, 4 * threads),
                                    .params = {(uint32_t)(from.size / 16), (uint32_t)(to.size / 16)},
                                    .spans = {from, to},
                                    .bytes = (double)(from.size + to.size)});
}

void nib_plan_quantize(nib_plan *plan, const nib_quantize_params *p) {
    enum { RUN = 8192 }; // values whose blocks end on any span alignment
    uint64_t piece = NIB_MIN(plan->gpu->info.max_binding_bytes / 4, 1 << 29) / RUN * RUN;
    uint32_t threads = nib_plan_threads(plan, 256);
    for (uint64_t done = 0; done < p->count; done += piece) {
        uint32_t count = (uint32_t)NIB_MIN(piece, p->count - done);
        uint64_t size = nib_quantized_size(p->y_type, count);
        uint32_t blocks = (uint32_t)(size / 36);
        nib_plan_call(plan, &(nib_call){
                                .shader = &nib_shader_quantize,
                                .threads = threads,
                                .groups = NIB_DIV_UP(blocks, threads / 2),
                                .constants = {p->y_type == NIB_TYPE_Q8_1_X4},
                                .params = {count, blocks},
                                .spans = {nib_subspan(p->x, 4 * done, 4 * (uint64_t)count),
                                          nib_subspan(p->y, done / 32 * 36, size)},
                                .concurrent = done > 0,
                                .bytes = 4.0 * count + (double)size,
                            });
    }
}

// How many rows of `size` bytes go in one piece: whole runs, which some layouts keep together.
static uint32_t piece_rows(const nib_plan *plan, uint64_t size, uint32_t run) {
    return NIB_MIN(nib_window_capacity(plan, run * size), INT32_MAX / run) * run;
}

// Where prepare.comp has its constants and parameters in nib_call.
enum { FIRST_ARRAY_CONSTANT = 7, FIRST_ARRAY_PARAM = 10, ARRAY_PARAMS = 4 };
enum { MOST_ARRAY_BYTES = INT32_MAX }; // the shader counts nibbles

// Binds the part of an array that holds some rows: all of it, if it is stored by column.
static void bind_array(nib_plan *plan, const nib_prepare_job *job, size_t index, nib_rows rows, nib_call *call) {
    const nib_array *array = &job->format.arrays[index];
    if (!array->arrangement)
        return;
    if (array->arrangement >= NIB_BY_COLUMN)
        rows = (nib_rows){0, job->source_rows};
    rows = nib_cover_rows(rows, job->rope_head ? job->rope_head : array->row_multiple, job->source_rows);
    nib_window window =
        nib_window_of(plan, job->arrays[index], nib_array_bytes(array, rows.first), nib_array_bytes(array, rows.count));
    if (window.span.size > MOST_ARRAY_BYTES)
        nib_plan_fail(plan, NIB_UNSUPPORTED, "prepare: an array that is stored by column has to be under 2 GiB");
    call->spans[index] = window.span;
    call->constants[FIRST_ARRAY_CONSTANT + index] = array->arrangement + 16 * array->bits;
    uint32_t params[ARRAY_PARAMS] = {window.skip, rows.first, NIB_ROUND_UP(rows.count, array->row_multiple),
                                     array->columns};
    memcpy(call->params + FIRST_ARRAY_PARAM + ARRAY_PARAMS * index, params, sizeof params);
}

static uint32_t prepared_piece_rows(const nib_plan *plan, const nib_prepare_job *job, uint64_t spread) {
    uint32_t run = nib_layout_is_grouped(job->format.layout) ? 8 : 4;
    uint64_t size = spread;
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        size = NIB_MAX(size, nib_array_bytes(&job->format.arrays[i], 8) / 8);
    return (uint32_t)NIB_MIN(piece_rows(plan, size, run), NIB_MAX(MOST_ARRAY_BYTES / 2 / size / run, 1) * run);
}

void nib_plan_prepare(nib_plan *plan, const nib_prepare_job *job) {
    const nib_weight_format *f = &job->format;
    uint64_t spread = (job->interleave ? 2 : 1) * (uint64_t)f->row_bytes;
    uint32_t piece = prepared_piece_rows(plan, job, spread), threads = nib_plan_threads(plan, 256);
    for (uint32_t first = 0, rows; first < job->rows; first += rows) {
        rows = NIB_MIN(piece, job->rows - first);
        nib_window prepared = job->row_places.size ? (nib_window){job->prepared}
                                                   : nib_window_of(plan, job->prepared, first * spread, rows * spread);
        nib_call call = {
            .shader = &nib_shader_prepare,
            .threads = threads,
            .groups = NIB_DIV_UP((uint64_t)rows * (f->row_bytes / 4), threads),
            .constants = {f->form, f->group_size, f->scale_type, f->layout, nib_layout_traits_of(f->layout)->is_signed,
                          job->order.size != 0, job->row_places.size != 0},
            .params = {rows, f->cols, f->row_bytes / 4, job->skipped_rows + first, job->rope_head, job->interleave,
                       prepared.skip, job->first_row + first},
            .spans = {[NIB_ARRAYS] = job->order, prepared.span, job->row_places},
            .bytes = 2.0 * rows * f->row_bytes,
        };
        for (size_t i = 0; i < NIB_ARRAYS; i++)
            bind_array(plan, job, i, (nib_rows){job->skipped_rows + first, rows}, &call);
        nib_plan_call(plan, &call);
    }
}

void nib_plan_linear(nib_plan *plan, const nib_weight_format *format, const nib_linear_params *p) {
    uint32_t all_rows = p->shape->rows, slab = piece_rows(plan, format->row_bytes, 4);
    uint64_t y_row = nib_array_size(p->y_type, all_rows);
    uint32_t piece = piece_rows(plan, NIB_MAX(nib_array_size(p->x_type, format->cols), y_row), 4);
    for (uint32_t token = 0, tokens; token < p->m; token += tokens) {
        tokens = NIB_MIN(piece, p->m - token);
        for (uint32_t row = 0, rows; row < all_rows; row += rows) {
            rows = NIB_MIN(slab, all_rows - row);
            nib_product product = {
                .format = format,
                .weight = nib_window_of(plan, p->prepared, (uint64_t)row * format->row_bytes,
                                        (uint64_t)rows * format->row_bytes),
                .x = nib_window_of(plan, p->x, nib_array_size(p->x_type, (uint64_t)token * format->cols),
                                   nib_array_size(p->x_type, (uint64_t)tokens * format->cols)),
                .y = nib_window_of(plan, p->y, token * y_row, tokens * y_row),
                .rows = rows,
                .tokens = tokens,
                .first_row = row,
                .input = p->x_type,
                .output = p->y_type,
                .y_stride = all_rows,
                .alpha = p->alpha,
                .gather = p->order,
            };
            nib_plan_product(plan, &product);
        }
    }
}
