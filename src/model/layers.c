#include "model/layers.h"

#include "base/arith.h"
#include "base/error.h"

#define JOINED(index, ...) \
    ((nib_joined){.layer = (index), .count = NIB_COUNT(((nib_role[]){__VA_ARGS__})), .roles = {__VA_ARGS__}})

static nib_status place_addition(nib_placer *p, nib_role norm, uint32_t index, nib_addition *addition, nib_error *err) {
    *addition = (nib_addition){.gain = nib_checkpoint_settings(p->checkpoint)->residual_gain, .scale = 1};
    return nib_place_vectors(p, nib_alone(norm, index), &addition->norm, err);
}

static nib_status place_attention(nib_placer *p, uint32_t index, const nib_span *ropes, nib_error *err) {
    nib_mixer *mixer = &p->model->layers[index].mixer;
    const nib_attention_settings *settings = &mixer->settings.attention;
    if (!settings->shares_cache)
        p->model->keeps[index] = (nib_layer_keeps){.token_bytes = nib_attention_token_bytes(settings),
                                                   .head_bytes = settings->head_size * (uint32_t)sizeof(uint16_t),
                                                   .window = settings->window};
    mixer->qkv.rope = ropes[settings->rope];
    mixer->long_rope = ropes[settings->long_rope];
    NIB_TRY(nib_place_vectors(p, JOINED(index, NIB_ROLE_Q_NORM, NIB_ROLE_K_NORM), &mixer->qkv.head_norms, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_SINKS, index), &mixer->qkv.sinks, err));
    NIB_TRY(nib_place_matrix(p, JOINED(index, NIB_ROLE_Q, NIB_ROLE_K, NIB_ROLE_V, NIB_ROLE_HEAD_GATES),
                             &mixer->qkv.matrix, err));
    return nib_place_matrix(p, nib_alone(NIB_ROLE_ATTENTION_OUTPUT, index), &mixer->output, err);
}

static nib_status place_recurrence(nib_placer *p, uint32_t index, nib_error *err) {
    nib_mixer *mixer = &p->model->layers[index].mixer;
    bool is_delta = mixer->settings.kind == NIB_MIXER_DELTA;
    nib_joined input =
        is_delta ? JOINED(index, NIB_ROLE_DELTA_QKV, NIB_ROLE_DELTA_GATE, NIB_ROLE_DELTA_BETA, NIB_ROLE_DELTA_ALPHA)
                 : nib_alone(NIB_ROLE_CONVOLUTION_INPUT, index);
    nib_joined vectors =
        is_delta ? JOINED(index, NIB_ROLE_DELTA_TAPS, NIB_ROLE_DELTA_NORM, NIB_ROLE_DELTA_RATE, NIB_ROLE_DELTA_BIAS)
                 : nib_alone(NIB_ROLE_CONVOLUTION_TAPS, index);
    p->model->keeps[index].state_bytes = nib_recurrent_state_bytes(&mixer->settings, p->model->info.width);
    NIB_TRY(nib_place_vectors(p, vectors, &mixer->recurrent.vectors, err));
    NIB_TRY(nib_place_matrix(p, input, &mixer->recurrent.input, err));
    return nib_place_matrix(p, nib_alone(is_delta ? NIB_ROLE_DELTA_OUTPUT : NIB_ROLE_CONVOLUTION_OUTPUT, index),
                            &mixer->output, err);
}

static nib_status place_mixer(nib_placer *p, uint32_t index, const nib_span *ropes, nib_error *err) {
    nib_mixer *mixer = &p->model->layers[index].mixer;
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_ATTENTION_NORM, index), &mixer->norm, err));
    NIB_TRY(place_addition(p, NIB_ROLE_ATTENTION_POST_NORM, index, &mixer->addition, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_ATTENTION_LAYER_NORM, index), &mixer->addition.layer_norm, err));
    return mixer->settings.kind == NIB_MIXER_ATTENTION ? place_attention(p, index, ropes, err)
                                                       : place_recurrence(p, index, err);
}

// If down wants its columns in some order, gate and up can put their rows in that order as they load, and nothing has
// to be reordered as the model runs. That needs each of their matrices to be one segment.
static nib_status take_order_of_down(nib_placer *p, nib_joined *gate, const uint32_t *order, nib_matrix *down,
                                     nib_error *err) {
    uint64_t gate_capacity, up_capacity;
    NIB_TRY(nib_segment_capacity(p, gate->roles[0], gate->layer, &gate_capacity, err));
    NIB_TRY(nib_segment_capacity(p, gate->roles[1], gate->layer, &up_capacity, err));
    if (!order || NIB_MIN(gate_capacity, up_capacity) < (uint64_t)gate->count * down->cols)
        return NIB_OK;
    gate->row_order = order;
    gate->row_places = down->segments[0].order.places;
    for (size_t i = 0; i < down->segment_count; i++)
        down->segments[i].order = (nib_column_order){0};
    return NIB_OK;
}

// `roles` are the gate, the up and the down.
static nib_status place_dense(nib_placer *p, nib_joined roles, nib_dense_weights *weights, nib_error *err) {
    const nib_tensor *down = nib_checkpoint_weight(p->checkpoint, roles.roles[2], roles.layer);
    if (!down)
        return NIB_OK;
    weights->is_ungated = !nib_checkpoint_weight(p->checkpoint, roles.roles[0], roles.layer);
    if (weights->is_ungated) {
        NIB_TRY(nib_place_matrix(p, nib_alone(roles.roles[2], roles.layer), &weights->down, err));
        return nib_place_matrix(p, nib_alone(roles.roles[1], roles.layer), &weights->gate, err);
    }
    nib_joined parts = roles;
    parts.alternates = nib_are_alike(p, roles.roles[0], roles.roles[1], roles.layer);
    parts.count = parts.alternates ? 2 : 1;
    NIB_TRY(nib_place_matrix(p, nib_alone(roles.roles[2], roles.layer), &weights->down, err));
    NIB_TRY(take_order_of_down(p, &parts, down->order, &weights->down, err));
    NIB_TRY(nib_place_matrix(p, parts, &weights->gate, err));
    parts.roles[0] = roles.roles[1];
    return parts.alternates ? NIB_OK : nib_place_matrix(p, parts, &weights->up, err);
}

static nib_status place_mixture(nib_placer *p, uint32_t index, nib_mixture *mixture, nib_error *err) {
    nib_router *router = &mixture->router;
    NIB_TRY(nib_place_matrix(p, JOINED(index, NIB_ROLE_ROUTER, NIB_ROLE_DENSE_ROUTER), &router->matrix, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_ROUTER_NORM, index), &router->norm, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_CHOICE_BIAS, index), &router->choice_bias, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_EXPERT_SCALES, index), &router->scales, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_EXPERTS_NORM, index), &mixture->norm, err));
    NIB_TRY(nib_place_vectors(p, JOINED(index, NIB_ROLE_DENSE_POST_NORM, NIB_ROLE_EXPERTS_POST_NORM),
                              &mixture->post_norms, err));
    return place_dense(p, JOINED(index, NIB_ROLE_EXPERT_GATE, NIB_ROLE_EXPERT_UP, NIB_ROLE_EXPERT_DOWN),
                       &mixture->experts, err);
}

static nib_status place_feed_forward(nib_placer *p, uint32_t index, nib_error *err) {
    nib_feed_forward *part = &p->model->layers[index].feed_forward;
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_FFN_NORM, index), &part->norm, err));
    NIB_TRY(place_addition(p, NIB_ROLE_FFN_POST_NORM, index, &part->addition, err));
    NIB_TRY(nib_place_vectors(p, nib_alone(NIB_ROLE_FFN_LAYER_NORM, index), &part->addition.layer_norm, err));
    NIB_TRY(place_dense(p, JOINED(index, NIB_ROLE_GATE, NIB_ROLE_UP, NIB_ROLE_DOWN), &part->dense, err));
    return place_mixture(p, index, &part->mixture, err);
}

static nib_status place_per_layer(nib_placer *p, uint32_t index, nib_error *err) {
    nib_per_layer_block *block = &p->model->layers[index].per_layer;
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_PER_LAYER_GATE, index), &block->gate, err));
    NIB_TRY(nib_place_matrix(p, nib_alone(NIB_ROLE_PER_LAYER_OUTPUT, index), &block->output, err));
    return place_addition(p, NIB_ROLE_PER_LAYER_POST_NORM, index, &block->addition, err);
}

nib_status nib_place_layer(nib_placer *p, uint32_t index, const nib_span *ropes, nib_error *err) {
    const nib_layer_settings *settings = &nib_checkpoint_settings(p->checkpoint)->layer[index];
    nib_layer *layer = &p->model->layers[index];
    layer->mixer.settings = settings->mixer;
    layer->feed_forward.settings = settings->feed_forward;
    NIB_TRY(place_mixer(p, index, ropes, err));
    NIB_TRY(place_feed_forward(p, index, err));
    NIB_TRY(place_per_layer(p, index, err));
    const nib_tensor *scale = nib_checkpoint_weight(p->checkpoint, NIB_ROLE_LAYER_SCALE, index);
    nib_addition *last = p->model->per_layer.width ? &layer->per_layer.addition : &layer->feed_forward.addition;
    return scale ? nib_tensor_read(scale, 0, 1, NIB_LAYOUT_F32, &last->scale, err) : NIB_OK;
}
