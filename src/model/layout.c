#include "model/layout.h"

#include <math.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "model/placing.h"

// As fractions of a turn in 32 bits: whole turns then overflow away, so the angle is as exact at position 100,000 as
// at 1.
static void place_ropes(nib_placer *p, const nib_settings *settings, nib_span *ropes) {
    for (size_t kind = 0; kind < NIB_ROPE_COUNT; kind++) {
        const nib_rope_table *table = &settings->rope[kind];
        uint32_t *turns = nib_place_words(p, table->pairs, &ropes[kind]);
        for (uint32_t i = 0; turns && i < table->pairs; i++)
            turns[i] = (uint32_t)llround(ldexp(fmod(table->frequencies[i] / (2 * NIB_PI), 1), 32));
    }
}

static nib_status place_attention(nib_placer *p, uint32_t index, const nib_span *ropes, nib_error *err) {
    nib_mixer *mixer = &p->model->layers[index].mixer;
    const nib_attention_settings *settings = &mixer->settings.attention;
    nib_attention_weights *weights = &mixer->attention;
    p->model->keeps[index] =
        (nib_layer_keeps){.token_bytes = nib_attention_token_bytes(settings), .window = settings->window};
    weights->qkv.rope = ropes[settings->rope];
    weights->long_rope = ropes[settings->long_rope];
    nib_joined head_norms = {.layer = index, .count = 2, .roles = {NIB_ROLE_Q_NORM, NIB_ROLE_K_NORM}};
    nib_joined qkv = {.layer = index, .count = 3, .roles = {NIB_ROLE_Q, NIB_ROLE_K, NIB_ROLE_V}};
    NIB_TRY(nib_place_norms(p, head_norms, &weights->qkv.head_norms, err));
    NIB_TRY(nib_place_matrix(p, qkv, &weights->qkv.matrix, err));
    return nib_place_matrix(p, nib_alone(NIB_ROLE_ATTENTION_OUTPUT, index), &weights->output, err);
}

// If down wants its columns in some order, gate and up can put their rows in that order as they load, and nothing has
// to be reordered as the model runs. That needs each of their matrices to be one segment.
static nib_status take_order_of_down(nib_placer *p, nib_joined *gate, nib_matrix *down, nib_error *err) {
    uint64_t gate_capacity, up_capacity;
    const uint32_t *order = nib_checkpoint_weight(p->checkpoint, NIB_ROLE_DOWN, gate->layer)->order;
    NIB_TRY(nib_segment_capacity(p, NIB_ROLE_GATE, gate->layer, &gate_capacity, err));
    NIB_TRY(nib_segment_capacity(p, NIB_ROLE_UP, gate->layer, &up_capacity, err));
    if (!order || NIB_MIN(gate_capacity, up_capacity) < (uint64_t)gate->count * down->cols)
        return NIB_OK;
    gate->row_order = order;
    gate->row_places = down->segments[0].order.places;
    for (size_t i = 0; i < down->segment_count; i++)
        down->segments[i].order = (nib_column_order){0};
    return NIB_OK;
}

static nib_status place_dense(nib_placer *p, uint32_t index, nib_error *err) {
    nib_dense_weights *weights = &p->model->layers[index].feed_forward.dense;
    bool is_joined = nib_are_alike(p, NIB_ROLE_GATE, NIB_ROLE_UP, index);
    nib_joined parts = {
        .layer = index, .count = is_joined ? 2 : 1, .roles = {NIB_ROLE_GATE, NIB_ROLE_UP}, .alternates = is_joined};
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_DOWN, index), &weights->down, err));
    NIB_TRY(take_order_of_down(p, &parts, &weights->down, err));
    NIB_TRY(nib_place_matrix(p, parts, &weights->gate, err));
    parts.roles[0] = NIB_ROLE_UP;
    return is_joined ? NIB_OK : nib_place_matrix(p, parts, &weights->up, err);
}

static nib_status place_layer(nib_placer *p, uint32_t index, const nib_span *ropes, nib_error *err) {
    const nib_layer_settings *settings = &nib_checkpoint_settings(p->checkpoint)->layer[index];
    nib_layer *layer = &p->model->layers[index];
    layer->mixer.settings = settings->mixer;
    NIB_TRY(nib_place_norms(p, nib_alone(NIB_ROLE_ATTENTION_NORM, index), &layer->mixer.norm, err));
    NIB_TRY(nib_place_norms(p, nib_alone(NIB_ROLE_ATTENTION_POST_NORM, index), &layer->mixer.post_norm, err));
    NIB_TRY(place_attention(p, index, ropes, err));
    layer->feed_forward.settings = settings->feed_forward;
    NIB_TRY(nib_place_norms(p, nib_alone(NIB_ROLE_FFN_NORM, index), &layer->feed_forward.norm, err));
    NIB_TRY(nib_place_norms(p, nib_alone(NIB_ROLE_FFN_POST_NORM, index), &layer->feed_forward.post_norm, err));
    return place_dense(p, index, err);
}

static nib_status place_model(nib_placer *p, nib_error *err) {
    nib_model *model = p->model;
    nib_span ropes[NIB_ROPE_COUNT];
    uint64_t bytes_before = model->buffers.bytes;
    place_ropes(p, nib_checkpoint_settings(p->checkpoint), ropes);
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_EMBEDDING, 0), &model->embedding, err));
    for (uint32_t i = 0; i < model->info.layers; i++) {
        NIB_TRY(place_layer(p, i, ropes, err));
        model->info.cache_bytes_per_token += model->keeps[i].token_bytes;
    }
    if (nib_checkpoint_weight(p->checkpoint, NIB_ROLE_OUTPUT, 0))
        NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_OUTPUT, 0), &model->output, err));
    NIB_TRY(nib_place_norms(p, nib_alone(NIB_ROLE_OUTPUT_NORM, 0), &model->output_norm, err));
    model->info.weight_bytes = model->buffers.bytes - bytes_before + p->vector_bytes;
    return NIB_OK;
}

static nib_status new_model(nib_gpu *gpu, const nib_settings *s, nib_model **model, nib_error *err) {
    *model = NIB_NEW(nib_model, 1);
    if (!*model)
        return nib_out_of_memory(err);
    **model = (nib_model){
        .gpu = gpu,
        .info = {.family = s->family,
                 .layers = s->layers,
                 .width = s->width,
                 .vocabulary = s->vocabulary,
                 .trained_context = s->trained_context},
        .norm_epsilon = s->norm_epsilon,
        .embedding_gain = s->embedding_gain,
        .short_context = s->short_context ? s->short_context : UINT32_MAX,
        .layers = NIB_NEW(nib_layer, s->layers),
        .keeps = NIB_NEW(nib_layer_keeps, s->layers),
    };
    return (*model)->layers && (*model)->keeps ? NIB_OK : nib_out_of_memory(err);
}

nib_status nib_model_lay_out_dry(nib_gpu *gpu, const nib_checkpoint *checkpoint, nib_quant quant, nib_model **model,
                                 nib_uploads *uploads, nib_error *err) {
    NIB_TRY(new_model(gpu, nib_checkpoint_settings(checkpoint), model, err));
    nib_placer placer = {.model = *model, .checkpoint = checkpoint, .quant = quant, .uploads = uploads};
    NIB_TRY(place_model(&placer, err));
    uploads->vectors.size = placer.vector_bytes;
    return NIB_OK;
}

static nib_status check_size(nib_gpu *gpu, const nib_checkpoint *checkpoint, nib_quant quant, uint64_t *vector_bytes,
                             nib_error *err) {
    nib_model *dry = NULL;
    nib_uploads uploads = {0};
    nib_status status = nib_model_lay_out_dry(gpu, checkpoint, quant, &dry, &uploads, err);
    if (!status && dry->info.weight_bytes > gpu->info.memory_bytes)
        status = nib_fail(err, NIB_NO_MEMORY, "too little GPU memory: the weights need %.1f MB, and %s has %.1f MB",
                          (double)dry->info.weight_bytes / 1e6, gpu->info.name, (double)gpu->info.memory_bytes / 1e6);
    *vector_bytes = uploads.vectors.size;
    nib_uploads_free(&uploads);
    nib_model_close(dry);
    return status;
}

nib_status nib_model_lay_out(nib_gpu *gpu, const nib_checkpoint *checkpoint, nib_quant quant, nib_model **model,
                             nib_uploads *uploads, nib_error *err) {
    uint64_t vector_bytes;
    NIB_TRY(check_size(gpu, checkpoint, quant, &vector_bytes, err));
    NIB_TRY(new_model(gpu, nib_checkpoint_settings(checkpoint), model, err));
    (*model)->buffers.gpu = gpu;
    NIB_TRY(nib_buffers_add(&(*model)->buffers, vector_bytes, &uploads->vectors, err));
    uploads->vector_image = NIB_NEW(uint8_t, vector_bytes);
    if (!uploads->vector_image)
        return nib_out_of_memory(err);
    return place_model(&(nib_placer){.model = *model, .checkpoint = checkpoint, .quant = quant, .uploads = uploads},
                       err);
}
