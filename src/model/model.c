// Laying out a model: choosing each matrix's type, joining and cutting matrices, and finding them all a place.
#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "model/quant.h"
#include "model/upload.h"

// The model is laid out twice: first only to be measured, so that one too large is refused before anything is read.
typedef struct loader {
    nib_model *model;
    const nib_checkpoint *checkpoint;
    nib_quant quant;
    nib_uploads *uploads;
    bool measuring;
    uint64_t matrix_bytes, vector_bytes;
    const nib_tensor *ordered; // the last matrix that had an order
    nib_column_order order;
} loader;

nib_status nib_buffers_add(nib_buffers *buffers, nib_gpu *gpu, uint64_t size, nib_span *span, nib_error *err) {
    if (!nib_reserve((void *)&buffers->items, &buffers->capacity, buffers->count + 1, sizeof(nib_buffer *)))
        return nib_out_of_memory(err);
    NIB_TRY(nib_buffer_create(gpu, size, &buffers->items[buffers->count], err));
    *span = buffers->items[buffers->count++]->span;
    return NIB_OK;
}

void nib_buffers_free(nib_buffers *buffers) {
    for (size_t i = 0; i < buffers->count; i++)
        nib_buffer_destroy(buffers->items[i]);
    free((void *)buffers->items);
}

// Returns where to write its words, or NULL while measuring.
static void *place_vector(loader *l, uint32_t words, nib_span *span) {
    uint64_t offset = l->vector_bytes;
    l->vector_bytes += NIB_ROUND_UP(4 * (uint64_t)words, 256);
    *span = nib_subspan(l->uploads->vectors, offset, 4 * (uint64_t)words);
    return l->measuring ? NULL : l->uploads->vector_image + offset;
}

// Roles in a row become one vector. It is left empty if the model lacks them.
static nib_status load_norms(loader *l, nib_role first, uint32_t count, uint32_t layer, nib_span *span,
                             nib_error *err) {
    const nib_tensor *tensor = nib_checkpoint_weight(l->checkpoint, first, layer);
    float *values = tensor ? place_vector(l, count * tensor->rows, span) : NULL;
    for (uint32_t i = 0; values && i < count; i++, values += tensor->rows) {
        tensor = nib_checkpoint_weight(l->checkpoint, (nib_role)(first + i), layer);
        NIB_TRY(nib_tensor_read(tensor, 0, tensor->rows, NIB_LAYOUT_F32, values, err));
    }
    return NIB_OK;
}

static void load_ropes(loader *l, const nib_settings *settings) {
    nib_span ropes[NIB_ROPE_COUNT];
    for (size_t kind = 0; kind < NIB_ROPE_COUNT; kind++) {
        uint32_t *turns = place_vector(l, settings->head_size / 2, &ropes[kind]);
        for (uint32_t i = 0; turns && i < settings->head_size / 2; i++)
            turns[i] = (uint32_t)llround(ldexp(fmod(settings->ropes[kind][i] / (2 * NIB_PI), 1), 32));
    }
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_rope kind = nib_layer_rope(settings, i);
        l->model->layers[i].rope = ropes[kind];
        l->model->layers[i].long_rope = ropes[kind == NIB_ROPE_MAIN ? NIB_ROPE_LONG : kind];
    }
}

static bool same_order(const nib_tensor *a, const nib_tensor *b) {
    return a->order == b->order || (a->order && b->order && memcmp(a->order, b->order, 4 * (size_t)a->cols) == 0);
}

// Matrices that follow one another, and have the same order, share its spans.
static nib_column_order load_order(loader *l, const nib_tensor *tensor) {
    if (!tensor->order)
        return (nib_column_order){0};
    if (l->ordered && l->ordered->cols == tensor->cols && same_order(l->ordered, tensor))
        return l->order;
    uint32_t padded = NIB_ROUND_UP(tensor->cols, 32);
    uint32_t *sources = place_vector(l, padded, &l->order.sources), *places = place_vector(l, padded, &l->order.places);
    for (uint32_t i = 0; sources && places && i < padded; i++) {
        sources[i] = i < tensor->cols ? tensor->order[i] : i;
        places[sources[i]] = i;
    }
    l->ordered = tensor;
    return l->order;
}

static nib_layout layout_for(const loader *l, nib_role role, uint32_t layer) {
    return nib_quant_layout(l->quant, role, nib_checkpoint_weight(l->checkpoint, role, layer));
}

// Whether two matrices of a layer can share a slab.
static bool are_alike(const loader *l, nib_role first, nib_role second, uint32_t layer) {
    const nib_tensor *a = nib_checkpoint_weight(l->checkpoint, first, layer);
    const nib_tensor *b = nib_checkpoint_weight(l->checkpoint, second, layer);
    return layout_for(l, first, layer) == layout_for(l, second, layer) && a->group_size == b->group_size &&
           a->scale_type == b->scale_type && same_order(a, b);
}

// Tensors with roles in a row that become one matrix: stacked, or two that alternate in runs of 4 rows.
typedef struct joined {
    nib_role first;
    uint32_t count, layer;
    bool alternates;
    const uint32_t *row_order; // if not NULL, the matrix is one slab, whose row i is each part's row_order[i]
    nib_span row_places;
} joined;

static const nib_tensor *part_of(const loader *l, joined j, uint32_t part) {
    return nib_checkpoint_weight(l->checkpoint, (nib_role)(j.first + part), j.layer);
}

static nib_status load_bias(loader *l, joined j, nib_matrix *matrix, nib_error *err) {
    bool any = false;
    for (uint32_t part = 0; part < j.count && j.first > NIB_ROLE_OUTPUT; part++)
        any |= nib_checkpoint_bias(l->checkpoint, (nib_role)(j.first + part), j.layer) != NULL;
    float *values = any ? place_vector(l, matrix->rows, &matrix->bias) : NULL;
    for (uint32_t part = 0; values && part < j.count; part++) {
        const nib_tensor *bias = nib_checkpoint_bias(l->checkpoint, (nib_role)(j.first + part), j.layer);
        uint32_t rows = part_of(l, j, part)->rows, run = j.alternates ? 4 : rows;
        for (uint32_t row = 0, count = j.row_order ? 1 : run; bias && row < rows; row += count)
            NIB_TRY(nib_tensor_read(bias, j.row_order ? j.row_order[row] : row, count, NIB_LAYOUT_F32,
                                    values + (size_t)row / run * run + row, err));
        values += run;
    }
    return NIB_OK;
}

// Queues the rows that each tensor gives to a slab.
static nib_status queue_uploads(loader *l, joined j, const nib_slab *slab, nib_error *err) {
    for (uint32_t part = 0, part_start = 0; part < j.count; part++) {
        const nib_tensor *tensor = part_of(l, j, part);
        nib_upload upload = {
            tensor, slab->first_row / 2, {slab->format, slab->rows / 2, .prepared = slab->span, part + 1}};
        if (!j.alternates) {
            uint32_t first = NIB_MAX(part_start, slab->first_row);
            uint32_t end = NIB_MIN(part_start + tensor->rows, slab->first_row + slab->rows);
            upload = (nib_upload){tensor, first - part_start, {slab->format, end > first ? end - first : 0}};
            upload.job.prepared = nib_subspan(slab->span, (uint64_t)(first - slab->first_row) * slab->format.row_bytes,
                                              (uint64_t)upload.job.rows * slab->format.row_bytes);
            part_start += tensor->rows;
        }
        upload.job.order = slab->order.sources;
        upload.job.row_places = j.row_places;
        if (!NIB_RESERVE(l->uploads->items, l->uploads->capacity, l->uploads->count + 1))
            return nib_out_of_memory(err);
        l->uploads->items[l->uploads->count++] = upload;
    }
    return NIB_OK;
}

static nib_status format_of(const loader *l, nib_role role, uint32_t layer, nib_weight_format *format, nib_error *err) {
    const nib_tensor *tensor = nib_checkpoint_weight(l->checkpoint, role, layer);
    nib_weight_shape shape = {0, layout_for(l, role, layer), 0, tensor->cols, tensor->group_size, tensor->scale_type};
    return nib_weight_format_of(&shape, format, err);
}

static uint64_t slab_capacity(const nib_gpu *gpu, const nib_weight_format *format) {
    return gpu->info.max_binding_bytes / format->row_bytes / NIB_SLAB_ROWS * NIB_SLAB_ROWS;
}

// Adds rows that are like those of one part to a matrix, in as few slabs as the device's bindings allow.
static nib_status add_slabs(loader *l, joined j, uint32_t part, uint32_t rows, nib_matrix *matrix, nib_error *err) {
    nib_gpu *gpu = l->model->gpu;
    const nib_tensor *tensor = part_of(l, j, part);
    nib_slab slab = {.first_row = matrix->rows, .order = load_order(l, tensor)};
    NIB_TRY(format_of(l, (nib_role)(j.first + part), j.layer, &slab.format, err));
    matrix->rows += rows;
    l->matrix_bytes += (uint64_t)rows * slab.format.row_bytes;
    if (l->measuring)
        return NIB_OK;
    uint64_t capacity = slab_capacity(gpu, &slab.format);
    if (capacity == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%d rows of %s do not fit this GPU's largest binding, %" PRIu64 " bytes",
                        NIB_SLAB_ROWS, tensor->name, gpu->info.max_binding_bytes);
    for (; slab.first_row < matrix->rows; slab.first_row += slab.rows) {
        slab.rows = (uint32_t)NIB_MIN(capacity, matrix->rows - slab.first_row);
        nib_slab *slabs = realloc(matrix->slabs, (matrix->slab_count + 1) * sizeof *slabs);
        if (!slabs)
            return nib_out_of_memory(err);
        matrix->slabs = slabs;
        NIB_TRY(nib_buffers_add(&l->model->buffers, gpu, (uint64_t)slab.rows * slab.format.row_bytes, &slab.span, err));
        slabs[matrix->slab_count++] = slab;
        NIB_TRY(queue_uploads(l, j, &slab, err));
    }
    return NIB_OK;
}

static nib_status load_matrix(loader *l, joined j, nib_matrix *matrix, nib_error *err) {
    *matrix = (nib_matrix){.cols = part_of(l, j, 0)->cols};
    for (uint32_t part = 0; part < j.count;) {
        uint32_t first = part, rows = 0;
        for (; part < j.count && are_alike(l, (nib_role)(j.first + first), (nib_role)(j.first + part), j.layer); part++)
            rows += part_of(l, j, part)->rows;
        NIB_TRY(add_slabs(l, j, first, rows, matrix, err));
    }
    return load_bias(l, j, matrix, err);
}

// If down has an order of columns, gate and up take it for their rows, and nothing is reordered as the model runs.
static nib_status load_feed_forward(loader *l, uint32_t index, nib_error *err) {
    nib_layer *layer = &l->model->layers[index];
    bool one_type = are_alike(l, NIB_ROLE_GATE, NIB_ROLE_UP, index);
    joined j = {NIB_ROLE_GATE, one_type ? 2 : 1, index, one_type};
    NIB_TRY(load_matrix(l, (joined){NIB_ROLE_DOWN, 1, index}, &layer->down, err));
    j.row_order = l->measuring ? NULL : nib_checkpoint_weight(l->checkpoint, NIB_ROLE_DOWN, index)->order;
    for (nib_role role = NIB_ROLE_GATE; j.row_order && role <= NIB_ROLE_UP; role++) {
        nib_weight_format format;
        NIB_TRY(format_of(l, role, index, &format, err));
        if (slab_capacity(l->model->gpu, &format) < (uint64_t)j.count * layer->down.cols)
            j.row_order = NULL;
    }
    for (size_t i = 0; j.row_order && i < layer->down.slab_count; i++) {
        j.row_places = layer->down.slabs[i].order.places;
        layer->down.slabs[i].order = (nib_column_order){0};
    }
    NIB_TRY(load_matrix(l, j, &layer->gate, err));
    j.first = NIB_ROLE_UP;
    return one_type ? NIB_OK : load_matrix(l, j, &layer->up, err);
}

static nib_status load_layer(loader *l, uint32_t index, nib_error *err) {
    nib_layer *layer = &l->model->layers[index];
    const nib_settings *settings = nib_checkpoint_settings(l->checkpoint);
    layer->window = settings->windowed[index] ? settings->window : 0;
    NIB_TRY(load_norms(l, NIB_ROLE_Q_NORM, 2, index, &layer->head_norms, err));
    NIB_TRY(load_norms(l, NIB_ROLE_ATTENTION_POST_NORM, 1, index, &layer->attention_post_norm, err));
    NIB_TRY(load_norms(l, NIB_ROLE_FFN_POST_NORM, 1, index, &layer->ffn_post_norm, err));
    NIB_TRY(load_norms(l, NIB_ROLE_ATTENTION_NORM, 1, index, &layer->attention_norm, err));
    NIB_TRY(load_matrix(l, (joined){NIB_ROLE_Q, 3, index}, &layer->qkv, err));
    NIB_TRY(load_matrix(l, (joined){NIB_ROLE_ATTENTION_OUTPUT, 1, index}, &layer->attention_output, err));
    NIB_TRY(load_norms(l, NIB_ROLE_FFN_NORM, 1, index, &layer->ffn_norm, err));
    return load_feed_forward(l, index, err);
}

static nib_status lay_out(loader *l, nib_error *err) {
    nib_model *model = l->model;
    l->matrix_bytes = l->vector_bytes = 0;
    l->ordered = NULL;
    load_ropes(l, nib_checkpoint_settings(l->checkpoint));
    NIB_TRY(load_matrix(l, (joined){NIB_ROLE_EMBEDDING, 1}, &model->embedding, err));
    for (uint32_t i = 0; i < model->info.layers; i++)
        NIB_TRY(load_layer(l, i, err));
    if (nib_checkpoint_weight(l->checkpoint, NIB_ROLE_OUTPUT, 0))
        NIB_TRY(load_matrix(l, (joined){NIB_ROLE_OUTPUT, 1}, &model->output, err));
    return load_norms(l, NIB_ROLE_OUTPUT_NORM, 1, 0, &model->output_norm, err);
}

static nib_status measure(loader *l, nib_error *err) {
    nib_model *model = l->model;
    const nib_settings *s = nib_checkpoint_settings(l->checkpoint);
    model->dims = (nib_dimensions){s->width,          s->ffn_width,  s->heads,        s->kv_heads,
                                   s->head_size,      s->vocabulary, s->norm_epsilon, (float)s->attention_gain,
                                   s->embedding_gain, s->is_gelu};
    model->short_context = s->short_context ? s->short_context : UINT32_MAX;
    model->layers = NIB_NEW(nib_layer, s->layers);
    if (!model->layers)
        return nib_out_of_memory(err);
    model->info = (nib_model_info){s->family, s->layers, s->width, s->vocabulary, s->trained_context};
    model->info.cache_bytes_per_token = (uint64_t)s->layers * s->kv_heads * s->head_size * 2 * sizeof(uint16_t);

    l->measuring = true;
    NIB_TRY(lay_out(l, err));
    model->info.weight_bytes = l->matrix_bytes + l->vector_bytes;
    return NIB_OK;
}

nib_status nib_model_measure(const nib_checkpoint *checkpoint, nib_quant quant, nib_model_info *info, nib_error *err) {
    nib_model model = {0};
    nib_status status = measure(&(loader){&model, checkpoint, quant, &(nib_uploads){0}}, err);
    *info = model.info;
    free(model.layers);
    return status;
}

nib_status nib_model_lay_out(nib_model *model, const nib_checkpoint *checkpoint, nib_quant quant, nib_uploads *uploads,
                             nib_error *err) {
    loader *l = &(loader){model, checkpoint, quant, uploads};
    nib_gpu *gpu = model->gpu;
    NIB_TRY(measure(l, err));
    if (model->info.weight_bytes > gpu->info.memory_bytes)
        return nib_fail(err, NIB_NO_MEMORY, "too little GPU memory: the weights need %.1f MB, and %s has %.1f MB",
                        (double)model->info.weight_bytes / 1e6, gpu->info.name, (double)gpu->info.memory_bytes / 1e6);

    l->measuring = false;
    NIB_TRY(nib_buffers_add(&model->buffers, gpu, l->vector_bytes, &l->uploads->vectors, err));
    l->uploads->vector_image = NIB_NEW(uint8_t, l->vector_bytes);
    if (!l->uploads->vector_image)
        return nib_out_of_memory(err);
    return lay_out(l, err);
}

void nib_model_close(nib_model *model) {
    if (!model)
        return;
    for (nib_layer *layer = model->layers; layer && layer < model->layers + model->info.layers; layer++) {
        nib_matrix *matrices[] = {&layer->qkv, &layer->attention_output, &layer->gate, &layer->up, &layer->down};
        for (size_t i = 0; i < NIB_COUNT(matrices); i++)
            free(matrices[i]->slabs);
    }
    free(model->embedding.slabs);
    free(model->output.slabs);
    free(model->layers);
    nib_buffers_free(&model->buffers);
    free(model);
}

const nib_model_info *nib_model_get_info(const nib_model *model) {
    return &model->info;
}
