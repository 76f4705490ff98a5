// Planning the public kernels. What is larger than a binding goes in pieces.
#include "vulkan/kernels.h"

#include "base/arith.h"
#include "vulkan/product.h"

extern const nib_vk_shader nib_shader_stream, nib_shader_quantize, nib_shader_prepare;

void nib_vk_stream(nib_plan *plan, nib_span from, nib_span to) {
    uint32_t threads = nib_vk_threads(plan, 256);
    nib_vk_dispatch(plan, &(nib_vk_call){.shader = &nib_shader_stream,
                                         .threads = threads,
                                         .groups = NIB_DIV_UP(from.size / 16, 4 * threads),
                                         .params = {(uint32_t)(from.size / 16), (uint32_t)(to.size / 16)},
                                         .spans = {from, to},
                                         .bytes = (double)(from.size + to.size)});
}

void nib_vk_quantize(nib_plan *plan, const nib_quantize_params *p) {
    enum { RUN = 8192 }; // values whose blocks end on any span alignment
    uint64_t piece = NIB_MIN(plan->gpu->info.max_binding_bytes / 4, 1 << 29) / RUN * RUN;
    uint32_t threads = nib_vk_threads(plan, 256);
    for (uint64_t done = 0; done < p->count; done += piece) {
        uint32_t count = (uint32_t)NIB_MIN(piece, p->count - done);
        uint64_t size = nib_quantized_size(p->y_type, count);
        uint32_t blocks = (uint32_t)(size / 36);
        nib_vk_dispatch(plan, &(nib_vk_call){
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

// How many rows of `size` bytes go in one piece: whole runs of 4, which some layouts keep together.
static uint32_t piece_rows(const nib_plan *plan, uint64_t size) {
    return NIB_MIN(nib_vk_window_capacity(plan, 4 * size), INT32_MAX / 4) * 4;
}

void nib_vk_prepare(nib_plan *plan, const nib_prepare_job *job) {
    const nib_weight_format *f = &job->format;
    uint64_t spread = (job->interleave ? 2 : 1) * (uint64_t)f->row_bytes;
    uint32_t piece = piece_rows(plan, spread), threads = nib_vk_threads(plan, 256);
    // ExecuTorch keeps its scales by group and then by row.
    bool by_group = f->layout == NIB_LAYOUT_EXECUTORCH;
    uint32_t entry = f->raw_scale_bytes / NIB_DIV_UP(f->cols, f->group_size);
    for (uint32_t first = 0, rows; first < job->rows; first += rows) {
        rows = NIB_MIN(piece, job->rows - first);
        nib_vk_window data =
            nib_vk_window_of(plan, job->data, (uint64_t)first * f->raw_row_bytes, (uint64_t)rows * f->raw_row_bytes);
        nib_vk_window scales = by_group ? (nib_vk_window){job->scales, first * entry}
                                        : nib_vk_window_of(plan, job->scales, (uint64_t)first * f->raw_scale_bytes,
                                                           (uint64_t)rows * f->raw_scale_bytes);
        nib_vk_window prepared = nib_vk_window_of(plan, job->prepared, first * spread, rows * spread);
        nib_vk_dispatch(plan, &(nib_vk_call){
                                  .shader = &nib_shader_prepare,
                                  .threads = threads,
                                  .groups = NIB_DIV_UP((uint64_t)rows * (f->row_bytes / 4), threads),
                                  .constants = {f->layout, f->group_size, f->scale_type},
                                  .params = {rows, f->cols, f->row_bytes / 4, f->raw_row_bytes, data.skip, scales.skip,
                                             by_group ? entry : f->raw_scale_bytes,
                                             by_group ? job->rows * entry : entry, job->interleave, prepared.skip},
                                  .spans = {data.span, scales.span, prepared.span},
                                  .bytes = 2.0 * rows * f->row_bytes,
                              });
    }
}

void nib_vk_linear(nib_plan *plan, const nib_weight_format *format, const nib_linear_params *p) {
    uint32_t all_rows = p->shape->rows, slab = piece_rows(plan, format->row_bytes);
    uint64_t y_row = nib_array_size(p->y_type, all_rows);
    uint32_t piece = piece_rows(plan, NIB_MAX(nib_array_size(p->x_type, format->cols), y_row));
    for (uint32_t token = 0, tokens; token < p->m; token += tokens) {
        tokens = NIB_MIN(piece, p->m - token);
        for (uint32_t row = 0, rows; row < all_rows; row += rows) {
            rows = NIB_MIN(slab, all_rows - row);
            nib_vk_product product = {
                .format = format,
                .weight = nib_vk_window_of(plan, p->prepared, (uint64_t)row * format->row_bytes,
                                           (uint64_t)rows * format->row_bytes),
                .x = nib_vk_window_of(plan, p->x, nib_array_size(p->x_type, (uint64_t)token * format->cols),
                                      nib_array_size(p->x_type, (uint64_t)tokens * format->cols)),
                .y = nib_vk_window_of(plan, p->y, token * y_row, tokens * y_row),
                .rows = rows,
                .tokens = tokens,
                .first_row = row,
                .input = p->x_type,
                .output = p->y_type,
                .y_stride = all_rows,
                .alpha = p->alpha,
            };
            nib_vk_plan_product(plan, &product);
        }
    }
}
