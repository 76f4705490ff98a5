#include "model/placing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/codebooks.h"
#include "base/error.h"
#include "gpu/backend.h"
#include "model/quant.h"

// The first expert's, if each has one.
static const nib_tensor *part_of(const nib_placer *p, nib_joined j, uint32_t part) {
    return nib_checkpoint_weight(p->checkpoint, j.roles[part], j.layer);
}

static nib_joined without_absent(const nib_placer *p, nib_joined j) {
    uint32_t count = 0;
    for (uint32_t part = 0; part < j.count; part++)
        if (part_of(p, j, part))
            j.roles[count++] = j.roles[part];
    j.count = count;
    return j;
}

void *nib_place_words(nib_placer *p, uint64_t count, nib_span *span) {
    uint64_t offset = p->vector_bytes, size = count * sizeof(uint32_t);
    p->vector_bytes += NIB_ROUND_UP(size, NIB_ANY_SPAN_ALIGNMENT);
    *span = nib_subspan(p->uploads->vectors, offset, size);
    return p->uploads->vector_image ? p->uploads->vector_image + offset : NULL;
}

static nib_status read_turned(const nib_tensor *tensor, float *values, nib_error *err) {
    float *stored = NIB_NEW(float, (uint64_t)tensor->rows * tensor->cols);
    if (!stored)
        return nib_out_of_memory(err);
    nib_status status = nib_tensor_read(tensor, 0, tensor->rows, NIB_LAYOUT_F32, stored, err);
    for (size_t i = 0; i < (size_t)tensor->rows * tensor->cols; i++)
        values[i % tensor->cols * tensor->rows + i / tensor->cols] = stored[i];
    free(stored);
    return status;
}

nib_status nib_place_vectors(nib_placer *p, nib_joined vectors, nib_span *span, nib_error *err) {
    uint64_t count = 0;
    vectors = without_absent(p, vectors);
    for (uint32_t part = 0; part < vectors.count; part++)
        count += (uint64_t)part_of(p, vectors, part)->rows * part_of(p, vectors, part)->cols;
    const nib_tensor *bias =
        vectors.count == 1 ? nib_checkpoint_bias(p->checkpoint, *vectors.roles, vectors.layer) : NULL;
    count += bias ? bias->rows : 0;
    float *values = count ? nib_place_words(p, NIB_ROUND_UP(count, 4), span) : NULL;
    for (uint32_t part = 0; values && part < vectors.count; part++) {
        const nib_tensor *tensor = part_of(p, vectors, part);
        NIB_TRY(nib_role_kind_of(vectors.roles[part]) == NIB_KIND_TAPS
                    ? read_turned(tensor, values, err)
                    : nib_tensor_read(tensor, 0, tensor->rows, NIB_LAYOUT_F32, values, err));
        values += (size_t)tensor->rows * tensor->cols;
    }
    return values && bias ? nib_tensor_read(bias, 0, bias->rows, NIB_LAYOUT_F32, values, err) : NIB_OK;
}

static nib_span place_codebook(nib_placer *p, nib_layout layout) {
    const nib_codebook *codebook = nib_codebook_of(layout);
    if (!codebook)
        return (nib_span){0};
    nib_span *span = &p->codebooks[layout - NIB_LAYOUT_IQ3_S];
    uint8_t *bytes = span->size ? NULL : nib_place_words(p, codebook->count * codebook->size / 4, span);
    for (uint32_t i = 0; bytes && i < codebook->count * codebook->size; i++)
        bytes[i] = nib_codebook_value(codebook, i / codebook->size, i % codebook->size);
    return *span;
}

static bool is_same_order(const nib_tensor *a, const nib_tensor *b) {
    return a->order == b->order ||
           (a->order && b->order && memcmp(a->order, b->order, a->cols * sizeof *a->order) == 0);
}

// Matrices that follow one another, and have the same order, share its spans.
static nib_column_order place_order(nib_placer *p, const nib_tensor *tensor) {
    if (!tensor->order)
        return (nib_column_order){0};
    if (p->ordered && p->ordered->cols == tensor->cols && is_same_order(p->ordered, tensor))
        return p->order;
    uint32_t padded = NIB_ROUND_UP(tensor->cols, NIB_BLOCK_VALUES);
    uint32_t *sources = nib_place_words(p, padded, &p->order.sources);
    uint32_t *places = nib_place_words(p, padded, &p->order.places);
    for (uint32_t i = 0; sources && places && i < padded; i++) {
        sources[i] = i < tensor->cols ? tensor->order[i] : i;
        places[sources[i]] = i;
    }
    p->ordered = tensor;
    return p->order;
}

bool nib_are_alike(const nib_placer *p, nib_role first, nib_role second, uint32_t layer) {
    const nib_tensor *a = nib_checkpoint_weight(p->checkpoint, first, layer);
    const nib_tensor *b = nib_checkpoint_weight(p->checkpoint, second, layer);
    return nib_quant_layout(p->quant, first, a) == nib_quant_layout(p->quant, second, b) &&
           a->group_size == b->group_size && a->scale_type == b->scale_type && is_same_order(a, b);
}

// The rows of one tensor stand in runs, between which are the other tensor's if they alternate.
static nib_status read_bias(const nib_tensor *bias, nib_joined j, uint32_t run, float *values, nib_error *err) {
    float *stored = NIB_NEW(float, bias->rows);
    if (!stored)
        return nib_out_of_memory(err);
    nib_status status = nib_tensor_read(bias, 0, bias->rows, NIB_LAYOUT_F32, stored, err);
    for (uint32_t row = 0; row < bias->rows; row++)
        values[(size_t)row / run * run + row] = stored[j.row_order ? j.row_order[row] : row];
    free(stored);
    return status;
}

// A tensor without a bias has zeros, if one that it is joined with has a bias.
static nib_status place_bias(nib_placer *p, nib_joined j, nib_matrix *matrix, nib_error *err) {
    bool has_any = false;
    for (uint32_t part = 0; part < j.count; part++)
        has_any |= nib_checkpoint_bias(p->checkpoint, j.roles[part], j.layer) != NULL;
    float *values = has_any ? nib_place_words(p, nib_result_stride(matrix), &matrix->bias) : NULL;
    uint32_t experts = NIB_MAX(matrix->experts, 1);
    for (uint32_t part = 0; values && part < j.count; part++) {
        const nib_tensor *bias = nib_checkpoint_bias(p->checkpoint, j.roles[part], j.layer);
        uint32_t run = j.alternates ? NIB_ALTERNATING_ROWS : part_of(p, j, part)->rows;
        for (uint32_t expert = 0; bias && expert < experts; expert++)
            NIB_TRY(read_bias(&bias[expert], j, run, values + (size_t)expert * (matrix->rows / experts), err));
        values += run;
    }
    return NIB_OK;
}

// The rows that a segment takes of a tensor whose own start at `start` in the stack.
static nib_upload stacked_upload(const nib_tensor *tensor, uint32_t start, const nib_segment *segment) {
    uint32_t first = NIB_MAX(start, segment->first_row);
    uint32_t end = NIB_MIN(start + tensor->rows, segment->first_row + segment->rows),
             rows = end > first ? end - first : 0;
    uint64_t row_bytes = segment->format.row_bytes;
    return (nib_upload){
        .tensor = tensor,
        .first_row = first - start,
        .job = {.rows = rows,
                .prepared = nib_subspan(segment->span, (first - segment->first_row) * row_bytes, rows * row_bytes)},
    };
}

static nib_upload alternating_upload(const nib_tensor *tensor, uint32_t part, const nib_segment *segment) {
    return (nib_upload){
        .tensor = tensor,
        .first_row = segment->first_row / 2,
        .job = {.rows = segment->rows / 2, .prepared = segment->span, .interleave = part + 1},
    };
}

static nib_status list_uploads(nib_placer *p, nib_joined j, uint32_t expert, const nib_segment *segment,
                               nib_error *err) {
    nib_uploads *uploads = p->uploads;
    for (uint32_t part = 0, start = 0; part < j.count; start += part_of(p, j, part++)->rows) {
        const nib_tensor *tensor = part_of(p, j, part) + expert;
        nib_upload upload =
            j.alternates ? alternating_upload(tensor, part, segment) : stacked_upload(tensor, start, segment);
        upload.job.format = segment->format;
        upload.job.factor = tensor->factor;
        upload.job.order = segment->order.sources;
        upload.job.row_places = j.row_places;
        if (!NIB_RESERVE(uploads->items, uploads->capacity, uploads->count + 1))
            return nib_out_of_memory(err);
        uploads->items[uploads->count++] = upload;
    }
    return NIB_OK;
}

// Each expert's rows are uploaded as if they were a segment of their own.
static nib_status list_expert_uploads(nib_placer *p, nib_joined j, uint32_t rows, const nib_segment *segment,
                                      nib_error *err) {
    uint64_t bytes = (uint64_t)rows * segment->format.row_bytes;
    for (uint32_t i = 0; rows && i < segment->rows / rows; i++) {
        nib_segment own = {
            .format = segment->format, .span = nib_subspan(segment->span, i * bytes, bytes), .rows = rows};
        NIB_TRY(list_uploads(p, j, segment->first_row / rows + i, &own, err));
    }
    return NIB_OK;
}

static nib_status format_of(const nib_placer *p, nib_role role, uint32_t layer, nib_weight_format *format,
                            nib_error *err) {
    const nib_tensor *tensor = nib_checkpoint_weight(p->checkpoint, role, layer);
    nib_weight_shape shape = {
        .layout = nib_quant_layout(p->quant, role, tensor),
        .cols = tensor->cols,
        .group_size = tensor->group_size,
        .scale_type = tensor->scale_type,
    };
    return nib_weight_format_of(&shape, format, err);
}

nib_status nib_segment_capacity(const nib_placer *p, nib_role role, uint32_t layer, uint64_t *rows, nib_error *err) {
    nib_weight_format format;
    NIB_TRY(format_of(p, role, layer, &format, err));
    uint64_t binding = p->model->gpu ? p->model->gpu->info.max_binding_bytes : UINT64_MAX;
    *rows = binding / format.row_bytes / NIB_SEGMENT_ROWS * NIB_SEGMENT_ROWS;
    if (*rows == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%d rows of %s do not fit this GPU's largest binding, %" PRIu64 " bytes",
                        NIB_SEGMENT_ROWS, nib_checkpoint_weight(p->checkpoint, role, layer)->name, binding);
    return NIB_OK;
}

// An embedding that is also the output's matrix is read whole for each token.
static bool is_lookup_table(const nib_placer *p, nib_role role) {
    bool is_tied = p->model->info.generates && !nib_checkpoint_weight(p->checkpoint, NIB_ROLE_OUTPUT, 0);
    return role == NIB_ROLE_PER_LAYER_EMBEDDING || (role == NIB_ROLE_EMBEDDING && !is_tied);
}

static nib_status allocate_segment(nib_placer *p, nib_role role, const nib_matrix *matrix, nib_segment *segment,
                                   nib_error *err) {
    uint64_t size = nib_buffer_size_for((uint64_t)segment->rows * segment->format.row_bytes);
    bool is_table = is_lookup_table(p, role), moves = false;
    if (is_table || matrix->experts) {
        uint64_t *moved = is_table ? &p->moved.tables : &p->moved.experts;
        moves = *moved < (is_table ? p->to_move.tables : p->to_move.experts);
        *moved += moves ? size : 0;
        *(is_table ? &p->movable.tables : &p->movable.experts) += size;
    }
    return (moves ? nib_buffers_add_on_host : nib_buffers_add)(&p->model->buffers, size, &segment->span, err);
}

// Adds rows that are like those of one part to a matrix, in as few segments as the device's bindings allow.
static nib_status add_segments(nib_placer *p, nib_joined j, uint32_t part, uint32_t rows, nib_matrix *matrix,
                               nib_error *err) {
    nib_segment segment = {.first_row = matrix->rows, .order = place_order(p, part_of(p, j, part))};
    uint64_t capacity;
    NIB_TRY(format_of(p, j.roles[part], j.layer, &segment.format, err));
    NIB_TRY(nib_segment_capacity(p, j.roles[part], j.layer, &capacity, err));
    segment.codebook = place_codebook(p, segment.format.layout);
    if (matrix->experts && capacity < rows)
        return nib_fail(err, NIB_UNSUPPORTED, "one expert of %s does not fit this GPU's largest binding",
                        part_of(p, j, part)->name);
    capacity -= matrix->experts && rows ? capacity % rows : 0;
    for (matrix->rows += rows * NIB_MAX(matrix->experts, 1); segment.first_row < matrix->rows;
         segment.first_row += segment.rows) {
        segment.rows = (uint32_t)NIB_MIN(capacity, matrix->rows - segment.first_row);
        nib_segment *segments = realloc(matrix->segments, (matrix->segment_count + 1) * sizeof *segments);
        if (!segments)
            return nib_out_of_memory(err);
        matrix->segments = segments;
        NIB_TRY(allocate_segment(p, j.roles[part], matrix, &segment, err));
        segments[matrix->segment_count++] = segment;
        NIB_TRY(matrix->experts ? list_expert_uploads(p, j, rows, &segment, err)
                                : list_uploads(p, j, 0, &segment, err));
    }
    return NIB_OK;
}

nib_status nib_place_matrix(nib_placer *p, nib_joined parts, nib_matrix *matrix, nib_error *err) {
    nib_model *model = p->model;
    parts = without_absent(p, parts);
    if (parts.count == 0)
        return NIB_OK;
    if (!NIB_RESERVE(model->matrices, model->matrix_capacity, model->matrix_count + 1))
        return nib_out_of_memory(err);
    model->matrices[model->matrix_count] = (nib_placed_matrix){matrix, parts};
    *matrix = (nib_matrix){
        .index = (uint32_t)model->matrix_count++,
        .cols = part_of(p, parts, 0)->cols,
        .experts = nib_role_shape_of(nib_checkpoint_settings(p->checkpoint), parts.roles[0], parts.layer).experts};
    for (uint32_t part = 0; part < parts.count;) {
        uint32_t first = part, rows = 0;
        for (; part < parts.count && nib_are_alike(p, parts.roles[first], parts.roles[part], parts.layer); part++)
            rows += part_of(p, parts, part)->rows;
        NIB_TRY(add_segments(p, parts, first, rows, matrix, err));
    }
    return place_bias(p, parts, matrix, err);
}
