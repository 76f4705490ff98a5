#include "ops/activations.h"

#include "base/arith.h"
#include "kernels/product/matrices.h"
#include "ops/shaders.h"

// Whether a matrix takes these rows on the tensor cores, and not in matvec.comp. Experts share no weights among a few
// rows, and matvec.comp keeps the loads of weights that are floats further ahead.
static bool takes_fragments(const nib_step *step, nib_reader reader, uint32_t rows) {
    const nib_gpu *gpu = step->plan->gpu;
    if (!gpu->knows_fragments)
        return false;
    if (!nib_is_matvec(step->plan, rows))
        return true;
    return nib_planned_rows(step->plan, rows) >= gpu->tuning.fragment_tokens && !step->memory->prefers_int8 &&
           !reader.is_routed && !reader.matrix->experts && nib_weight_has_bytes(&reader.matrix->segments[0].format);
}

// int8 has about a thousand times the KL divergence of the other formats, so unasked it is only for long prompts.
static bool takes_int8(const nib_step *step, uint32_t rows) {
    enum { LONG_PROMPT = 128 };
    const nib_step_shape *shape = &step->shape;
    if (rows == 1 || step->plan->is_batch_invariant)
        return false;
    return step->memory->prefers_int8 || (!nib_is_matvec(step->plan, rows) &&
                                          shape->rows - (shape->sampling ? shape->outputs - 1 : 0) >= LONG_PROMPT);
}

// Cooperative matrices take f16. With integer dot products a mat-vec takes int16, since it is bound by memory and has
// time for twice the bits. All else is f32.
static nib_activation_format fastest_format(const nib_step *step, nib_reader reader, uint32_t rows) {
    const nib_gpu *gpu = step->plan->gpu;
    if (!reader.matrix)
        return NIB_ACT_NONE;
    if (takes_fragments(step, reader, rows))
        return nib_planned_rows(step->plan, rows) <= gpu->tuning.emitting_tokens ? NIB_ACT_F16_BLOCKS : NIB_ACT_F16;
    bool is_matvec = nib_is_matvec(step->plan, rows), has_integers = gpu->info.features & NIB_FEATURE_INTEGER_DOT;
    if (!is_matvec && nib_has_matrix_product(gpu))
        return NIB_ACT_F16;
    for (size_t i = 0; i < reader.matrix->segment_count; i++)
        has_integers &= nib_weight_has_bytes(&reader.matrix->segments[i].format);
    return !has_integers ? NIB_ACT_F32 : takes_int8(step, rows) ? NIB_ACT_I8 : is_matvec ? NIB_ACT_I16 : NIB_ACT_F32;
}

bool nib_takes_pending_norm(const nib_step *step, nib_reader reader, uint32_t rows) {
    return reader.matrix &&
           (nib_is_matvec(step->plan, rows) || fastest_format(step, reader, rows) == NIB_ACT_F16_BLOCKS);
}

static nib_span order_of(nib_reader reader) {
    return reader.matrix ? reader.matrix->segments[0].order.sources : (nib_span){0};
}

// A block of scattered values has many writers, so none of them can round it. One row can stay f32, since its reader
// then rounds it as it loads.
nib_activation_format nib_format_to_emit(const nib_step *step, nib_reader reader, uint32_t rows) {
    if (order_of(reader).size)
        return nib_planned_rows(step->plan, rows) == 1 ? NIB_ACT_F32 : NIB_ACT_NONE;
    return fastest_format(step, reader, rows);
}

nib_activations nib_new_activations(nib_step *step, nib_reader reader, nib_activation_format format, uint32_t rows) {
    if (!reader.matrix)
        return (nib_activations){.rows = rows};
    uint64_t spare_rows = nib_may_know_fragments(step->plan->gpu) ? NIB_MAX_TILE_TOKENS : 0;
    return (nib_activations){
        .span = nib_step_take(step, (rows + spare_rows) * nib_activation_row_bytes(reader.matrix->cols)),
        .format = format,
        .rows = rows,
        .norm = reader.norm,
        .order = order_of(reader),
    };
}

// Where stage.comp holds a row in registers. Narrower rows gain nothing by it.
enum { FEWEST_HELD_COLUMNS = 512, MOST_HELD_QUADS = 8 };

// What stage.comp is to do before it writes the activations.
typedef struct conversion {
    nib_span source; // f32 [rows][cols]
    uint32_t rows, cols;
    bool picks_outputs;
    nib_span added; // if the addition has a norm, or there are parts
    uint32_t parts;
    nib_addition addition;
} conversion;

// A workgroup takes a row, and a thread four values at a time. With few rows the workgroups are large, to keep the GPU
// busy.
static uint32_t count_threads(const nib_plan *plan, uint32_t rows, uint32_t cols) {
    enum { USUAL_THREADS = 256, BLOCK_THREADS = NIB_BLOCK_VALUES / 4 };
    const nib_tuning *tuning = &plan->gpu->tuning;
    uint32_t fewest = NIB_MAX(nib_pow2_ceil(NIB_DIV_UP(cols / 4, MOST_HELD_QUADS)), USUAL_THREADS);
    uint32_t wanted = NIB_MAX(tuning->busy_threads / nib_planned_rows(plan, rows), fewest);
    uint32_t most = NIB_MIN(tuning->max_threads, cols / 4);
    return nib_plan_threads(plan, NIB_MAX(NIB_MIN(wanted, most), BLOCK_THREADS));
}

static nib_activations convert(nib_step *step, conversion job, nib_reader reader) {
    uint32_t rows = job.rows;
    nib_activations result = nib_new_activations(step, reader, fastest_format(step, reader, rows), rows);
    bool adds = job.addition.norm.size != 0;
    bool changes_source = adds || job.parts;
    if (!reader.matrix && !changes_source)
        return result;
    if (!job.picks_outputs)
        result.source = job.source;
    // A binding that the shader could write needs a span, even if these constants leave it alone.
    nib_span written = reader.matrix ? result.span : nib_step_take(step, sizeof(float));
    uint32_t quads = NIB_ROUND_UP(job.cols, NIB_F16_ROW_MULTIPLE) / 4;
    uint32_t threads = count_threads(step->plan, rows, job.cols), held = NIB_DIV_UP(quads, threads);
    bool is_f16 = result.format == NIB_ACT_F16;
    bool holds = (is_f16 || (changes_source && nib_takes_pending_norm(step, reader, rows))) && !result.order.size &&
                 job.cols >= FEWEST_HELD_COLUMNS && held <= MOST_HELD_QUADS;
    result.is_norm_pending = holds && !is_f16 && reader.norm.size;
    nib_stage_args args = {
        .constants = {.emit = result.format,
                      .has_norm = reader.norm.size != 0,
                      .picks = job.picks_outputs,
                      .gathers = result.order.size != 0,
                      .adds = adds,
                      .parts = job.parts,
                      .held_quads = holds ? held : 0},
        .params = {.rows = rows,
                   .cols = job.cols,
                   .epsilon = step->norm_epsilon,
                   .scale = job.parts ? job.addition.gain : job.addition.scale},
        .bindings = {.source = job.source,
                     .norm_weights = reader.norm,
                     .outputs = step->memory->outputs,
                     .added = job.added,
                     .emitted = written,
                     .added_weights = job.addition.norm,
                     .total = changes_source ? job.source : written,
                     .order = result.order},
    };
    const char *callers_stage = step->plan->stage;
    step->plan->stage = "norm and round";
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(stage, &args), .threads = threads, .groups = rows,
                                          .bytes = (double)(sizeof(float) + sizeof(uint16_t)) * rows * job.cols});
    step->plan->stage = callers_stage;
    return result;
}

nib_activations nib_convert_rows(nib_step *step, nib_span source, uint32_t rows, nib_reader reader) {
    return convert(step, (conversion){.source = source, .rows = rows, .cols = reader.matrix ? reader.matrix->cols : 0},
                   reader);
}

// NIB_ACT_F16 needs the largest value of a whole row, which such shaders do not see.
nib_emission nib_begin_emission(nib_step *step, nib_reader reader) {
    nib_activation_format format = nib_format_to_emit(step, reader, step->shape.rows);
    nib_span plain = nib_step_take_rows(step, reader.matrix->cols);
    if (format == NIB_ACT_NONE || format == NIB_ACT_F16)
        return (nib_emission){.span = plain};
    nib_activations emitted = nib_new_activations(step, reader, format, step->shape.rows);
    return (nib_emission){
        .format = format, .span = emitted.span, .places = reader.matrix->segments[0].order.places, .emitted = emitted};
}

nib_activations nib_end_emission(nib_step *step, nib_emission emission, nib_reader reader) {
    return emission.format ? emission.emitted : nib_convert_rows(step, emission.span, step->shape.rows, reader);
}

nib_activations nib_add_rows(nib_step *step, nib_span added, uint32_t parts, uint32_t cols, nib_addition addition,
                             nib_reader reader) {
    conversion job = {.source = step->rows.residual,
                      .rows = step->shape.rows,
                      .cols = cols,
                      .added = added,
                      .parts = parts,
                      .addition = addition};
    return convert(step, job, reader);
}

nib_activations nib_op_pick_outputs(nib_step *step, nib_reader reader) {
    conversion job = {
        .source = step->rows.residual, .rows = step->shape.outputs, .cols = reader.matrix->cols, .picks_outputs = true};
    return convert(step, job, reader);
}

// Matrices that read one input nearly always have one order, so this is rare.
nib_activations nib_in_order_for(nib_step *step, nib_activations input, nib_segment segment) {
    nib_span order = segment.order.sources;
    if (order.size == input.order.size && order.offset == input.order.offset)
        return input;
    nib_matrix alone = {.segments = &segment, .segment_count = 1, .rows = segment.rows, .cols = segment.format.cols};
    nib_reader reader = {.matrix = &alone, .norm = input.norm, .is_routed = !nib_is_f16(input.format)};
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the result copies the reader's norm, and not its matrix
    return convert(step, (conversion){.source = input.source, .rows = input.rows, .cols = alone.cols}, reader);
}

// Only a deterministic step has so many rows in blocks.
nib_activations nib_rescaled(nib_step *step, nib_activations input, const nib_matrix *matrix) {
    enum { THREADS = 256 };
    if (input.format != NIB_ACT_F16_BLOCKS || input.rows <= step->plan->gpu->tuning.emitting_tokens)
        return input;
    nib_span y = nib_new_activations(step, (nib_reader){.matrix = matrix}, NIB_ACT_F16, input.rows).span;
    nib_rescale_args args = {.constants = {.cols = matrix->cols, .norm_pending = input.is_norm_pending},
                             .params.epsilon = step->norm_epsilon,
                             .bindings = {.x = input.span, .y = y}};
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(rescale, &args), .threads = THREADS, .groups = input.rows,
                                          .bytes = 2.0 * sizeof(uint16_t) * input.rows * matrix->cols});
    input.span = y;
    input.format = NIB_ACT_F16;
    input.is_norm_pending = false;
    return input;
}
