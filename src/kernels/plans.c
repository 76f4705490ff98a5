// Planning the public kernels. What is larger than a binding goes in pieces.
#include "kernels/plans.h"

#include "base/arith.h"
#include "base/error.h"
#include "kernels/product/matrices.h"
#include "kernels/quantize/shaders.h"
#include "kernels/shaders.h"

// A workgroup's size, for the shaders that only move or convert memory, whose speed hardly depends on it.
enum { THREADS = 256 };

uint64_t nib_quantized_size(nib_type type, uint64_t count) {
    uint64_t together = type == NIB_TYPE_Q8_1_X4 ? 4 : 1; // blocks
    uint64_t runs = NIB_DIV_UP(count, together * NIB_BLOCK_VALUES);
    return nib_is_q8_1(type) ? nib_sat_mul(runs, together * NIB_Q8_1_BLOCK_BYTES) : 0;
}

uint64_t nib_array_size(nib_type type, uint64_t count) {
    if (nib_is_q8_1(type))
        return nib_quantized_size(type, count);
    return nib_sat_mul(count, type == NIB_TYPE_F32 ? sizeof(float) : sizeof(uint16_t));
}

void nib_plan_stream(nib_plan *plan, nib_span from, nib_span to) {
    enum { QUADS_A_THREAD = 4 };
    uint32_t threads = nib_plan_threads(plan, THREADS);
    nib_window source = nib_window_of(plan, from, 0, from.size), destination = nib_window_of(plan, to, 0, to.size);
    nib_stream_args args = {.params = {.count = (uint32_t)(from.size / 16),
                                       .copied = (uint32_t)(to.size / 16),
                                       .from_skip = source.skip / 16,
                                       .to_skip = destination.skip / 16},
                            .bindings = {.from = source.span, .to = destination.span}};
    nib_plan_call(plan, &(nib_call){NIB_SHADER(stream, &args), .threads = threads,
                                    .groups = NIB_DIV_UP(from.size / 16, QUADS_A_THREAD * threads),
                                    .bytes = (double)(from.size + to.size)});
}

nib_span *nib_stream_source(nib_dispatch *stream) {
    return &stream->spans[NIB_BINDING_OF(stream, from)];
}

nib_span *nib_stream_destination(nib_dispatch *stream) {
    return &stream->spans[NIB_BINDING_OF(stream, to)];
}

void nib_plan_quantize(nib_plan *plan, const nib_quantize_params *p) {
    enum {
        RUN = 8192,            // values whose blocks end on any span alignment
        MOST_VALUES = 1 << 29, // in one dispatch, so that offsets in bytes fit 31 bits
        VALUES_A_THREAD = 16,
    };
    uint64_t piece = NIB_MIN(plan->gpu->info.max_binding_bytes / sizeof(float), MOST_VALUES) / RUN * RUN;
    uint32_t threads = nib_plan_threads(plan, THREADS);
    for (uint64_t done = 0; done < p->count; done += piece) {
        uint32_t count = (uint32_t)NIB_MIN(piece, p->count - done);
        uint64_t size = nib_quantized_size(p->y_type, count);
        uint32_t blocks = (uint32_t)(size / NIB_Q8_1_BLOCK_BYTES);
        nib_quantize_args args = {
            .constants.x4 = p->y_type == NIB_TYPE_Q8_1_X4,
            .params = {.count = count, .blocks = blocks},
            .bindings = {.x = nib_subspan(p->x, sizeof(float) * done, sizeof(float) * (uint64_t)count),
                         .y = nib_subspan(p->y, nib_quantized_size(p->y_type, done), size)},
        };
        nib_plan_call(plan, &(nib_call){NIB_SHADER(quantize, &args), .threads = threads,
                                        .groups = NIB_DIV_UP(blocks, threads * VALUES_A_THREAD / NIB_BLOCK_VALUES),
                                        .concurrent = done > 0, .bytes = (double)(args.bindings.x.size + size)});
    }
}

// How many rows of `size` bytes go in one piece: whole runs, which some layouts keep together.
static uint32_t piece_rows(const nib_plan *plan, uint64_t size, uint32_t run) {
    return NIB_MIN(nib_window_capacity(plan, run * size), INT32_MAX / run) * run;
}

enum { MOST_ARRAY_BYTES = INT32_MAX }; // prepare.comp counts nibbles in 32 bits

// Rows that stay in one piece: the four whose outputs one thread finishes, or the eight that some layouts pack
// together.
enum { QUAD_ROWS = 4, PACKED_ROWS = 8 };

// The part of an array that holds some rows: all of it, if it is stored by column.
static nib_bound_array bind_array(nib_plan *plan, const nib_prepare_job *job, size_t index, nib_rows rows,
                                  nib_span *binding) {
    const nib_array *array = &job->format.arrays[index];
    if (!array->arrangement)
        return (nib_bound_array){0};
    if (nib_is_by_column(array->arrangement))
        rows = (nib_rows){.count = job->source_rows};
    rows = nib_cover_rows(rows, job->rope_head ? job->rope_head : array->row_multiple, job->source_rows);
    nib_window window =
        nib_window_of(plan, job->arrays[index], nib_array_bytes(array, rows.first), nib_array_bytes(array, rows.count));
    if (window.span.size > MOST_ARRAY_BYTES)
        nib_plan_fail(plan, NIB_UNSUPPORTED, "prepare: an array that is stored by column has to be under 2 GiB");
    *binding = window.span;
    return (nib_bound_array){.skip = window.skip,
                             .first_row = rows.first,
                             .rows = NIB_ROUND_UP(rows.count, array->row_multiple),
                             .columns = array->columns};
}

// `spread` is how far apart prepared rows are.
static uint32_t prepared_piece_rows(const nib_plan *plan, const nib_prepare_job *job, uint64_t spread) {
    uint32_t run = nib_layout_is_grouped(job->format.layout) ? PACKED_ROWS : QUAD_ROWS;
    uint64_t size = spread;
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        size = NIB_MAX(size, nib_array_bytes(&job->format.arrays[i], PACKED_ROWS) / PACKED_ROWS);
    // Half of the limit, since bind_array may widen a piece.
    return (uint32_t)NIB_MIN(piece_rows(plan, size, run), NIB_MAX(MOST_ARRAY_BYTES / 2 / size / run, 1) * run);
}

// The arguments that are the same for every piece.
static nib_prepare_args prepare_args(const nib_prepare_job *job) {
    const nib_weight_format *f = &job->format;
    return (nib_prepare_args){
        .constants = {.prepared = nib_weight_constants_of(f).layout,
                      .layout = f->layout,
                      .is_signed = nib_layout_traits_of(f->layout)->is_signed,
                      .has_order = job->order.size != 0,
                      .scatters_rows = job->row_places.size != 0,
                      .data_arrangement = f->arrays[NIB_DATA].arrangement,
                      .scales_arrangement = f->arrays[NIB_SCALES].arrangement,
                      .zeros_arrangement = f->arrays[NIB_ZEROS].arrangement,
                      .data_bits = f->arrays[NIB_DATA].bits,
                      .scales_bits = f->arrays[NIB_SCALES].bits,
                      .zeros_bits = f->arrays[NIB_ZEROS].bits},
        .params = {.cols = f->cols,
                   .row_words = f->row_bytes / 4,
                   .rope_head = job->rope_head,
                   .rope_size = job->rope_size,
                   .factor = job->factor,
                   .interleave = job->interleave},
        .bindings = {.order = job->order, .row_places = job->row_places},
    };
}

void nib_plan_prepare(nib_plan *plan, const nib_prepare_job *job) {
    uint64_t spread = (job->interleave ? 2 : 1) * (uint64_t)job->format.row_bytes;
    uint32_t piece = prepared_piece_rows(plan, job, spread), threads = nib_plan_threads(plan, THREADS);
    nib_prepare_args args = prepare_args(job);
    for (uint32_t first = 0, rows; first < job->rows; first += rows) {
        rows = NIB_MIN(piece, job->rows - first);
        nib_rows source = {.first = job->skipped_rows + first, .count = rows};
        nib_window prepared = job->row_places.size ? (nib_window){job->prepared}
                                                   : nib_window_of(plan, job->prepared, first * spread, rows * spread);
        args.params.rows = rows;
        args.params.first_row = source.first;
        args.params.first_place = job->first_row + first;
        args.params.prepared_skip = prepared.skip;
        args.bindings.prepared = prepared.span;
        args.params.data = bind_array(plan, job, NIB_DATA, source, &args.bindings.data);
        args.params.scales = bind_array(plan, job, NIB_SCALES, source, &args.bindings.scales);
        args.params.zeros = bind_array(plan, job, NIB_ZEROS, source, &args.bindings.zeros);
        nib_plan_call(plan, &(nib_call){NIB_SHADER(prepare, &args), .threads = threads,
                                        .groups = NIB_DIV_UP((uint64_t)rows * args.params.row_words, threads),
                                        .bytes = 2.0 * rows * job->format.row_bytes});
    }
}

static nib_activation_format activation_format_of(nib_type type) {
    static const nib_activation_format formats[] = {[NIB_TYPE_F32] = NIB_ACT_ARRAY_F32,
                                                    [NIB_TYPE_F16] = NIB_ACT_ARRAY_F16,
                                                    [NIB_TYPE_Q8_1] = NIB_ACT_Q8_1,
                                                    [NIB_TYPE_Q8_1_X4] = NIB_ACT_Q8_1_X4};
    return formats[type];
}

// matmul_fragments.comp reads a caller's floats only in whole blocks and in order.
static bool takes_fragments(const nib_plan *plan, const nib_weight_format *format, const nib_linear_params *p) {
    return p->allows_f16_operands && plan->gpu->knows_fragments && p->m >= plan->gpu->tuning.fragment_tokens &&
           !nib_is_q8_1(p->x_type) && format->cols && format->cols % NIB_BLOCK_VALUES == 0 && !p->order.buffer;
}

void nib_plan_linear(nib_plan *plan, const nib_weight_format *format, const nib_linear_params *p) {
    uint32_t all_rows = p->shape->rows, most_rows = piece_rows(plan, format->row_bytes, QUAD_ROWS);
    uint64_t y_row = nib_array_size(p->y_type, all_rows);
    // Runs of four tokens keep the blocks of Q8_1_X4 together.
    uint32_t most_tokens = piece_rows(plan, NIB_MAX(nib_array_size(p->x_type, format->cols), y_row), 4);
    for (uint32_t token = 0, tokens; token < p->m; token += tokens) {
        tokens = NIB_MIN(most_tokens, p->m - token);
        for (uint32_t row = 0, rows; row < all_rows; row += rows) {
            rows = NIB_MIN(most_rows, all_rows - row);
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
                .input = activation_format_of(p->x_type),
                .output = p->y_type == NIB_TYPE_F16 ? NIB_Y_F16 : NIB_Y_F32,
                .y_stride = all_rows,
                .alpha = p->alpha,
                .gather = p->order,
            };
            (takes_fragments(plan, format, p) ? nib_plan_matrix_product : nib_plan_product)(plan, &product);
        }
    }
}
