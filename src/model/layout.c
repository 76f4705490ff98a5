#include "model/layout.h"

#include <math.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "model/layers.h"

// A frequency is a fraction of a turn in 32 bits: whole turns then overflow away, so the angle is as exact at position
// 100,000 as at 1. Every table is as long as the largest head needs, and the pairs past its own stand still.
static void place_ropes(nib_placer *p, const nib_settings *settings, nib_span *ropes) {
    typedef struct {
        uint32_t turns[2];
        float gains[2];
    } rope_entry; // as qkv.glsl reads it
    for (size_t kind = 0; kind < NIB_ROPE_COUNT; kind++) {
        const nib_rope_table *table = &settings->rope[kind];
        rope_entry *entries = nib_place_words(p, NIB_MAX_HEAD_SIZE, &ropes[kind]);
        for (uint32_t i = 0; entries && i < NIB_MAX_HEAD_SIZE / 2; i++) {
            double frequency = i < table->pairs ? table->frequencies[i] : 0;
            entries[i / 2].turns[i % 2] = (uint32_t)llround(ldexp(fmod(frequency / (2 * NIB_PI), 1), 32));
            entries[i / 2].gains[i % 2] = i < table->pairs ? (float)table->gain : 1;
        }
    }
}

static nib_status place_encoder_parts(nib_placer *p, nib_error *err) {
    nib_norm *norm = &p->model->embedding_norm;
    *norm = (nib_norm){.centers = true, .first_position = p->model->settings->first_position};
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_EMBEDDING_LAYER_NORM, 0), &norm->weights, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_POSITIONS, 0), &norm->positions, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_SEGMENTS, 0), &norm->segments, err));
    for (size_t i = 0; i < NIB_HEAD_LAYERS; i++)
        NIB_TRY(nib_place_matrix(p, nib_alone(nib_head_role(i), 0), &p->model->head[i], err));
    return NIB_OK;
}

static nib_status place_draft_head(nib_placer *p, const nib_span *ropes, nib_error *err) {
    nib_draft_head *head = &p->model->draft_head;
    uint32_t layer = p->model->info.layers;
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_ASSISTANT_INPUT, 0), &head->input, err));
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_ASSISTANT_OUTPUT, 0), &head->output, err));
    if (!p->model->settings->has_draft_head)
        return NIB_OK;
    nib_joined norms = {
        .layer = layer, .count = 2, .roles = {NIB_ROLE_DRAFT_EMBEDDING_NORM, NIB_ROLE_DRAFT_HIDDEN_NORM}};
    NIB_TRY(nib_place_vectors(p, norms, &head->input_norms, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_DRAFT_OUTPUT_NORM, layer), &head->output_norm, err));
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_DRAFT_INPUT, layer), &head->input, err));
    NIB_TRY(nib_place_layer(p, layer, ropes, err));
    p->model->info.cache_bytes_per_token += p->model->keeps[layer].token_bytes;
    return NIB_OK;
}

static nib_status place_model(nib_placer *p, nib_error *err) {
    nib_model *model = p->model;
    nib_span ropes[NIB_ROPE_COUNT];
    uint64_t bytes_before = model->buffers.bytes;
    place_ropes(p, nib_checkpoint_settings(p->checkpoint), ropes);
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_EMBEDDING, 0), &model->embedding, err));
    if (!model->per_layer_table)
        NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_PER_LAYER_EMBEDDING, 0), &model->per_layer.embedding, err));
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_PER_LAYER_PROJECTION, 0), &model->per_layer.projection, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_PER_LAYER_NORM, 0), &model->per_layer.norm, err));
    for (uint32_t i = 0; i < model->info.layers; i++) {
        NIB_TRY(nib_place_layer(p, i, ropes, err));
        model->info.cache_bytes_per_token += model->info.generates ? model->keeps[i].token_bytes : 0;
        if (model->keeps[i].token_bytes || model->keeps[i].state_bytes)
            model->keeping_layers = i + 1;
    }
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_OUTPUT, 0), &model->output, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_OUTPUT_NORM, 0), &model->output_norm, err));
    NIB_TRY(place_encoder_parts(p, err));
    NIB_TRY(place_draft_head(p, ropes, err));
    model->info.weight_bytes = model->buffers.bytes - bytes_before + p->vector_bytes;
    model->info.host_bytes = model->buffers.host_bytes;
    return NIB_OK;
}

static nib_model_info info_of(const nib_settings *s) {
    const nib_embedding_settings *e = &s->embedding;
    nib_model_info info = {.family = s->family,
                           .layers = s->layers,
                           .width = s->width,
                           .vocabulary = s->vocabulary,
                           .trained_context = s->trained_context,
                           .generates = !e->is_only_use,
                           .scores = e->head[NIB_CLASSIFIER].size != 0};
    if (e->pooling) {
        info.embedding_size = nib_size_before(s, NIB_HEAD_LAYERS);
        if (e->most_dimensions && !info.scores)
            info.embedding_size = NIB_MIN(info.embedding_size, e->most_dimensions);
        info.text_tokens = e->most_tokens ? e->most_tokens : s->trained_context;
    }
    return info;
}

static nib_status new_model(nib_gpu *gpu, const nib_checkpoint *checkpoint, const nib_model_options *options,
                            nib_model **model, nib_error *err) {
    const nib_settings *s = nib_checkpoint_settings(checkpoint);
    const nib_tensor *table =
        options->per_layer_in_file ? nib_checkpoint_weight(checkpoint, NIB_ROLE_PER_LAYER_EMBEDDING, 0) : NULL;
    if (table && nib_layout_is_grouped(table->layout))
        return nib_fail(err, NIB_UNSUPPORTED,
                        "tensor %s can stay in its file only as floats or GGUF's blocks, and is %s", table->name,
                        nib_layout_traits_of(table->layout)->name);
    *model = NIB_NEW(nib_model, 1);
    if (!*model)
        return nib_out_of_memory(err);
    **model = (nib_model){
        .gpu = gpu,
        .info = info_of(s),
        .family = nib_checkpoint_family(checkpoint),
        .settings = NIB_NEW(nib_settings, 1),
        .quant = options->quant,
        .norm_epsilon = s->norm_epsilon,
        .embedding_gain = s->embedding_gain,
        .logit_divisor = s->logit_divisor,
        .logit_cap = s->logit_cap,
        .per_layer = {.layers = s->layers, .width = s->per_layer_width},
        .per_layer_table = table,
        .short_context = s->short_context ? s->short_context : UINT32_MAX,
        .layers = NIB_NEW(nib_layer, s->layers + 1),
        .keeps = NIB_NEW(nib_layer_keeps, s->layers + 1),
    };
    if (!(*model)->layers || !(*model)->keeps || !(*model)->settings)
        return nib_out_of_memory(err);
    *(*model)->settings = *s;
    (*model)->settings->has_draft_head &= !options->skips_draft_head;
    return NIB_OK;
}

// The placer has its checkpoint, its uploads and what is to move. It gets a model, which has to be closed after a
// failure too.
static nib_status place_dry(nib_gpu *gpu, const nib_model_options *options, nib_placer *placer, nib_error *err) {
    placer->quant = options->quant;
    NIB_TRY(new_model(gpu, placer->checkpoint, options, &placer->model, err));
    NIB_TRY(place_model(placer, err));
    placer->uploads->vectors.size = placer->vector_bytes;
    return NIB_OK;
}

typedef struct weight_sizes {
    uint64_t all, vectors;
    nib_offload to_move;
} weight_sizes;

// For a GPU of which `used` bytes are taken.
static nib_status measure_weights(nib_gpu *gpu, const nib_checkpoint *checkpoint, const nib_model_options *options,
                                  uint64_t used, weight_sizes *sizes, nib_error *err) {
    nib_uploads uploads = {0};
    nib_placer placer = {.checkpoint = checkpoint, .uploads = &uploads};
    nib_status status = place_dry(gpu, options, &placer, err);
    if (!status) {
        *sizes = (weight_sizes){.all = placer.model->info.weight_bytes, .vectors = placer.vector_bytes};
        sizes->to_move = nib_choose_offload(gpu, sizes->all, placer.movable, used, options->spare_bytes);
    }
    nib_uploads_free(&uploads);
    nib_model_close(placer.model);
    return status;
}

nib_status nib_model_lay_out_dry(nib_gpu *gpu, const nib_checkpoint *checkpoint, const nib_model_options *options,
                                 nib_model **model, nib_uploads *uploads, nib_error *err) {
    weight_sizes sizes = {0};
    if (gpu && gpu->host_bytes)
        NIB_TRY(measure_weights(gpu, checkpoint, options, 0, &sizes, err));
    nib_placer placer = {.checkpoint = checkpoint, .uploads = uploads, .to_move = sizes.to_move};
    nib_status status = place_dry(gpu, options, &placer, err);
    *model = placer.model;
    return status;
}

nib_status nib_model_lay_out(nib_gpu *gpu, const nib_checkpoint *checkpoint, const nib_model_options *options,
                             nib_model **model, nib_uploads *uploads, nib_error *err) {
    weight_sizes sizes;
    NIB_TRY(measure_weights(gpu, checkpoint, options, gpu->allocated, &sizes, err));
    uint64_t capacity = nib_gpu_capacity(gpu);
    if (sizes.all - sizes.to_move.tables - sizes.to_move.experts > capacity)
        return nib_fail(err, NIB_NO_MEMORY, "too little GPU memory: the weights need %.1f MB, and %s has %.1f MB",
                        (double)sizes.all / 1e6, gpu->info.name, (double)capacity / 1e6);
    NIB_TRY(new_model(gpu, checkpoint, options, model, err));
    NIB_TRY(nib_checkpoint_identity(checkpoint, &(*model)->identity, err));
    (*model)->buffers.gpu = gpu;
    NIB_TRY(nib_buffers_add(&(*model)->buffers, sizes.vectors, &uploads->vectors, err));
    uploads->vector_image = NIB_NEW(uint8_t, sizes.vectors);
    if (!uploads->vector_image)
        return nib_out_of_memory(err);
    nib_placer placer = {.model = *model,
                         .checkpoint = checkpoint,
                         .quant = options->quant,
                         .uploads = uploads,
                         .to_move = sizes.to_move};
    NIB_TRY(place_model(&placer, err));
    nib_warn_of_offload(*model, placer.moved);
    return NIB_OK;
}
