// A matrix that joins several tensors gets one A, which has all of theirs one below the other, and one B, in which each
// tensor's rows are zero outside its own columns.
#include "model/adapter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/half.h"
#include "formats/adapter.h"

_Static_assert(NIB_MAX_JOINED *NIB_MAX_RANK <= NIB_MAX_JOINED_RANK, "a context has room for no more");

// A draft head stays as it is.
static bool can_be_adapted(const nib_model *model, const nib_placed_matrix *placed) {
    return nib_role_kind_of(placed->parts.roles[0]) == NIB_KIND_MATRIX && !placed->matrix->experts &&
           placed->parts.layer < model->info.layers;
}

uint32_t nib_most_adapted_rows(const nib_model *model) {
    uint32_t rows = 0;
    for (size_t i = 0; i < model->matrix_count; i++)
        if (can_be_adapted(model, &model->matrices[i]))
            rows = NIB_MAX(rows, nib_result_stride(model->matrices[i].matrix));
    return rows;
}

// Where K's matrix serves as V's too, so does its adapter, but without rope's order.
static bool find_pair(const nib_model *model, const nib_adapter_file *file, nib_role role, uint32_t layer,
                      nib_lora_pair *pair) {
    bool is_repeat = role == NIB_ROLE_V && model->settings->layer[layer].mixer.attention.values_are_keys;
    const nib_lora_pair *found = nib_adapter_file_pair(file, is_repeat ? NIB_ROLE_K : role, layer);
    *pair = found ? *found : (nib_lora_pair){0};
    if (is_repeat)
        pair->b.rope = (nib_rope_rows){0};
    return found != NULL;
}

typedef struct joining {
    const nib_placed_matrix *placed;
    nib_lora_pair pairs[NIB_MAX_JOINED]; // with a rank of 0 for a tensor that is not adapted
    uint32_t first_rows[NIB_MAX_JOINED];
    uint32_t rank; // of them all, in whole quads
    float *a, *b;
} joining;

static nib_status read_part(joining *j, uint32_t part, size_t first_rank, nib_error *err) {
    const nib_lora_pair *pair = &j->pairs[part];
    size_t rank = pair->a.rows;
    float *b = NIB_NEW(float, pair->b.rows *rank);
    if (!b)
        return nib_out_of_memory(err);
    nib_status status = nib_lora_read(pair, j->a + first_rank * pair->a.cols, b, err);
    for (size_t row = 0; row < pair->b.rows; row++) {
        size_t place = j->placed->parts.alternates ? row + (row / NIB_ALTERNATING_ROWS + part) * NIB_ALTERNATING_ROWS
                                                   : row + j->first_rows[part];
        memcpy(j->b + place * j->rank + first_rank, b + row * rank, rank * sizeof *b);
    }
    free(b);
    return status;
}

// The values are scaled so that f16 loses nothing of small ones. *gain takes what they were divided by.
static nib_status place(nib_adapter *adapter, const float *values, uint32_t rows, uint32_t cols, nib_segment *segment,
                        float *gain, nib_error *err) {
    nib_uploads *uploads = &adapter->uploads;
    size_t count = (size_t)rows * cols;
    segment->rows = rows;
    NIB_TRY(nib_weight_format_of(&(nib_weight_shape){.layout = NIB_LAYOUT_F16, .cols = cols}, &segment->format, err));
    NIB_TRY(nib_buffers_add(&adapter->buffers, (uint64_t)rows * segment->format.row_bytes, &segment->span, err));
    uint16_t *halves =
        NIB_RESERVE(uploads->items, uploads->capacity, uploads->count + 1) ? NIB_NEW(uint16_t, count) : NULL;
    if (!halves)
        return nib_out_of_memory(err);
    float largest = 1e-30F;
    for (size_t i = 0; i < count; i++)
        largest = NIB_MAX(largest, fabsf(values[i]));
    for (size_t i = 0; i < count; i++)
        halves[i] = nib_to_f16(values[i] / largest);
    *gain *= largest;
    adapter->identity =
        nib_xxh64(&largest, sizeof largest, nib_xxh64(halves, count * sizeof *halves, adapter->identity));
    uploads->items[uploads->count++] = (nib_upload){
        .floats = (const uint8_t *)halves,
        .job = {.format = segment->format, .rows = rows, .prepared = segment->span, .factor = 1},
    };
    return NIB_OK;
}

static nib_status read_and_place(nib_adapter *adapter, joining *j, nib_error *err) {
    const nib_matrix *matrix = j->placed->matrix;
    nib_low_rank *change = &adapter->changes[matrix->index];
    for (uint32_t part = 0, first_rank = 0; part < j->placed->parts.count; first_rank += j->pairs[part++].a.rows)
        if (j->pairs[part].a.rows)
            NIB_TRY(read_part(j, part, first_rank, err));
    change->gain = 1;
    NIB_TRY(place(adapter, j->a, j->rank, matrix->cols, &change->a, &change->gain, err));
    return place(adapter, j->b, matrix->rows, j->rank, &change->b, &change->gain, err);
}

static bool has_activation_order(const nib_model *model) {
    for (const nib_placed_matrix *m = model->matrices; m < model->matrices + model->matrix_count; m++)
        for (size_t i = 0; i < m->matrix->segment_count; i++)
            if (m->parts.row_order || m->matrix->segments[i].order.sources.size)
                return true;
    return false;
}

static nib_status adapt_matrix(nib_adapter *adapter, const nib_adapter_file *file, const nib_placed_matrix *placed,
                               nib_error *err) {
    const nib_model *model = adapter->model;
    const nib_joined *parts = &placed->parts;
    joining j = {.placed = placed};
    if (!can_be_adapted(model, placed))
        return NIB_OK;
    for (uint32_t part = 0, rows = 0; part < parts->count; part++) {
        nib_role role = parts->roles[part];
        if (find_pair(model, file, role, parts->layer, &j.pairs[part]))
            j.rank += j.pairs[part].a.rows;
        j.first_rows[part] = rows;
        rows += nib_role_shape_of(model->settings, role == NIB_ROLE_V ? NIB_ROLE_K : role, parts->layer).rows;
    }
    if (!j.rank)
        return NIB_OK;
    j.rank = NIB_ROUND_UP(j.rank, 4);
    j.a = NIB_NEW(float, (uint64_t)j.rank * placed->matrix->cols);
    j.b = NIB_NEW(float, (uint64_t)j.rank * placed->matrix->rows);
    nib_status status = j.a && j.b ? read_and_place(adapter, &j, err) : nib_out_of_memory(err);
    free(j.a);
    free(j.b);
    return status;
}

static nib_status read_adapter(nib_adapter *adapter, const nib_source *source, const char *path, nib_error *err) {
    const nib_model *model = adapter->model;
    if (!model->info.generates || has_activation_order(model))
        return nib_fail(err, NIB_UNSUPPORTED, "nibble has no adapters for %s",
                        model->info.generates ? "weights in GPTQ's activation order" : "models that only embed");
    adapter->changes = NIB_NEW(nib_low_rank, model->matrix_count);
    if (!adapter->changes)
        return nib_out_of_memory(err);
    nib_adapter_file *file;
    nib_status status = nib_adapter_file_open(source, path, model->family, model->settings, &file, err);
    for (size_t i = 0; i < model->matrix_count && !status; i++)
        status = adapt_matrix(adapter, file, &model->matrices[i], err);
    nib_adapter_file_close(file);
    if (!status && !adapter->uploads.count)
        return nib_fail(err, NIB_BAD_FILE, "%s adapts no matrix of the model's text", path);
    return status ? status : nib_uploader_create(model->gpu, &adapter->uploads, &adapter->uploader, err);
}

static void end_uploading(nib_adapter *adapter) {
    nib_uploader_destroy(adapter->uploader);
    for (size_t i = 0; i < adapter->uploads.count; i++)
        free((void *)adapter->uploads.items[i].floats);
    nib_uploads_free(&adapter->uploads);
    adapter->uploads = (nib_uploads){0};
    adapter->uploader = NULL;
}

static nib_status advance(nib_adapter *adapter, bool block, nib_error *err) {
    bool finished = false;
    if (adapter->uploader)
        NIB_TRY(nib_uploader_advance(adapter->uploader, block, &finished, err));
    if (finished)
        end_uploading(adapter);
    return NIB_OK;
}

nib_status nib_adapter_poll(nib_adapter *adapter, bool *is_ready, nib_error *err) {
    nib_status status = advance(adapter, false, err);
    *is_ready = !adapter->uploader;
    return status;
}

nib_status nib_adapter_open(const nib_model *model, const char *path, const nib_adapter_options *options,
                            nib_adapter **adapter, nib_error *err) {
    static _Atomic uint32_t opened;
    nib_adapter_options ours = {0};
    *adapter = NULL;
    if (options)
        NIB_TRY(NIB_READ_STRUCT(nib_adapter_options, &ours, options, err));
    nib_adapter *made = NIB_NEW(nib_adapter, 1);
    if (!made)
        return nib_out_of_memory(err);
    *made = (nib_adapter){.model = model, .number = ++opened, .buffers.gpu = model->gpu};
    nib_status status = read_adapter(made, ours.source, path, err);
    while (!status && !ours.is_polled && made->uploader)
        status = advance(made, true, err);
    if (status)
        nib_adapter_close(made);
    else
        *adapter = made;
    return status;
}

void nib_adapter_close(nib_adapter *adapter) {
    if (!adapter)
        return;
    end_uploading(adapter);
    nib_buffers_free(&adapter->buffers);
    free(adapter->changes);
    free(adapter);
}
