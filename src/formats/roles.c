#include "formats/roles.h"

static const struct {
    const char *gguf, *folder;
    nib_role_kind kind;
    bool is_outside_layers, is_draft_heads_own;
} roles[NIB_ROLE_COUNT] = {
    [NIB_ROLE_EMBEDDING] = {.gguf = "token_embd",
                            .folder = "model.embed_tokens",
                            .kind = NIB_KIND_TOKEN_MATRIX,
                            .is_outside_layers = true},
    [NIB_ROLE_OUTPUT_NORM] = {.gguf = "output_norm",
                              .folder = "model.norm",
                              .kind = NIB_KIND_NORM,
                              .is_outside_layers = true},
    [NIB_ROLE_OUTPUT] = {.gguf = "output",
                         .folder = "lm_head",
                         .kind = NIB_KIND_TOKEN_MATRIX,
                         .is_outside_layers = true},
    [NIB_ROLE_PER_LAYER_EMBEDDING] = {.gguf = "per_layer_token_embd",
                                      .folder = "model.embed_tokens_per_layer",
                                      .kind = NIB_KIND_TOKEN_MATRIX,
                                      .is_outside_layers = true},
    [NIB_ROLE_PER_LAYER_PROJECTION] = {.gguf = "per_layer_model_proj",
                                       .folder = "model.per_layer_model_projection",
                                       .kind = NIB_KIND_FINE_MATRIX,
                                       .is_outside_layers = true},
    [NIB_ROLE_PER_LAYER_NORM] = {.gguf = "per_layer_proj_norm",
                                 .folder = "model.per_layer_projection_norm",
                                 .kind = NIB_KIND_NORM,
                                 .is_outside_layers = true},
    [NIB_ROLE_ATTENTION_NORM] = {.gguf = "attn_norm", .folder = "input_layernorm", .kind = NIB_KIND_NORM},
    [NIB_ROLE_Q] = {.gguf = "attn_q", .folder = "self_attn.q_proj"},
    [NIB_ROLE_K] = {.gguf = "attn_k", .folder = "self_attn.k_proj"},
    [NIB_ROLE_V] = {.gguf = "attn_v", .folder = "self_attn.v_proj"},
    [NIB_ROLE_ATTENTION_OUTPUT] = {.gguf = "attn_output", .folder = "self_attn.o_proj"},
    [NIB_ROLE_HEAD_GATES] = {.gguf = "attn_gate", .folder = "self_attn.gate_proj"},
    [NIB_ROLE_SINKS] = {.gguf = "attn_sinks.weight", .folder = "self_attn.sinks", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_FFN_NORM] = {.gguf = "ffn_norm", .folder = "post_attention_layernorm", .kind = NIB_KIND_NORM},
    [NIB_ROLE_GATE] = {.gguf = "ffn_gate", .folder = "mlp.gate_proj"},
    [NIB_ROLE_UP] = {.gguf = "ffn_up", .folder = "mlp.up_proj"},
    [NIB_ROLE_DOWN] = {.gguf = "ffn_down", .folder = "mlp.down_proj"},
    [NIB_ROLE_Q_NORM] = {.gguf = "attn_q_norm", .folder = "self_attn.q_norm", .kind = NIB_KIND_NORM},
    [NIB_ROLE_K_NORM] = {.gguf = "attn_k_norm", .folder = "self_attn.k_norm", .kind = NIB_KIND_NORM},
    [NIB_ROLE_ATTENTION_POST_NORM] = {.gguf = "post_attention_norm",
                                      .folder = "post_attention_layernorm",
                                      .kind = NIB_KIND_NORM},
    [NIB_ROLE_FFN_POST_NORM] = {.gguf = "post_ffw_norm", .folder = "post_feedforward_layernorm", .kind = NIB_KIND_NORM},
    [NIB_ROLE_CONVOLUTION_INPUT] = {.gguf = "shortconv.in_proj", .folder = "conv.in_proj"},
    [NIB_ROLE_CONVOLUTION_TAPS] = {.gguf = "shortconv.conv", .folder = "conv.conv", .kind = NIB_KIND_TAPS},
    [NIB_ROLE_CONVOLUTION_OUTPUT] = {.gguf = "shortconv.out_proj", .folder = "conv.out_proj"},
    [NIB_ROLE_DELTA_QKV] = {.gguf = "attn_qkv", .folder = "linear_attn.in_proj_qkv"},
    [NIB_ROLE_DELTA_GATE] = {.gguf = "attn_gate", .folder = "linear_attn.in_proj_z"},
    [NIB_ROLE_DELTA_BETA] = {.gguf = "ssm_beta", .folder = "linear_attn.in_proj_b"},
    [NIB_ROLE_DELTA_ALPHA] = {.gguf = "ssm_alpha", .folder = "linear_attn.in_proj_a"},
    [NIB_ROLE_DELTA_TAPS] = {.gguf = "ssm_conv1d", .folder = "linear_attn.conv1d", .kind = NIB_KIND_TAPS},
    [NIB_ROLE_DELTA_RATE] = {.gguf = "ssm_a", .folder = "linear_attn.A_log", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_DELTA_BIAS] = {.gguf = "ssm_dt.bias", .folder = "linear_attn.dt_bias", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_DELTA_NORM] = {.gguf = "ssm_norm.weight", .folder = "linear_attn.norm.weight", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_DELTA_OUTPUT] = {.gguf = "ssm_out", .folder = "linear_attn.out_proj"},
    [NIB_ROLE_ROUTER] = {.gguf = "ffn_gate_inp", .folder = "@gate", .kind = NIB_KIND_FINE_MATRIX},
    [NIB_ROLE_DENSE_ROUTER] = {.gguf = "ffn_gate_inp_shexp",
                               .folder = "@shared_expert_gate",
                               .kind = NIB_KIND_FINE_MATRIX},
    [NIB_ROLE_CHOICE_BIAS] = {.gguf = "exp_probs_b.bias", .folder = "@expert_bias", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_EXPERT_GATE] = {.gguf = "ffn_gate_exps", .folder = "@experts.#.gate_proj"},
    [NIB_ROLE_EXPERT_UP] = {.gguf = "ffn_up_exps", .folder = "@experts.#.up_proj"},
    [NIB_ROLE_EXPERT_DOWN] = {.gguf = "ffn_down_exps", .folder = "@experts.#.down_proj"},
    [NIB_ROLE_ROUTER_NORM] = {.gguf = "ffn_gate_inp.scale", .folder = "router.scale", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_EXPERT_SCALES] = {.gguf = "ffn_down_exps.scale",
                                .folder = "router.per_expert_scale",
                                .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_EXPERTS_NORM] = {.gguf = "pre_ffw_norm_2",
                               .folder = "pre_feedforward_layernorm_2",
                               .kind = NIB_KIND_NORM},
    [NIB_ROLE_DENSE_POST_NORM] = {.gguf = "post_ffw_norm_1",
                                  .folder = "post_feedforward_layernorm_1",
                                  .kind = NIB_KIND_NORM},
    [NIB_ROLE_EXPERTS_POST_NORM] = {.gguf = "post_ffw_norm_2",
                                    .folder = "post_feedforward_layernorm_2",
                                    .kind = NIB_KIND_NORM},
    [NIB_ROLE_PER_LAYER_GATE] = {.gguf = "inp_gate", .folder = "per_layer_input_gate"},
    [NIB_ROLE_PER_LAYER_OUTPUT] = {.gguf = "proj", .folder = "per_layer_projection"},
    [NIB_ROLE_PER_LAYER_POST_NORM] = {.gguf = "post_norm",
                                      .folder = "post_per_layer_input_norm",
                                      .kind = NIB_KIND_NORM},
    [NIB_ROLE_LAYER_SCALE] = {.gguf = "layer_output_scale.weight", .folder = "layer_scalar", .kind = NIB_KIND_VECTOR},
    [NIB_ROLE_DRAFT_INPUT] = {.gguf = "nextn.eh_proj", .folder = "fc", .is_draft_heads_own = true},
    [NIB_ROLE_DRAFT_EMBEDDING_NORM] = {.gguf = "nextn.enorm",
                                       .folder = "pre_fc_norm_embedding",
                                       .kind = NIB_KIND_NORM,
                                       .is_draft_heads_own = true},
    [NIB_ROLE_DRAFT_HIDDEN_NORM] = {.gguf = "nextn.hnorm",
                                    .folder = "pre_fc_norm_hidden",
                                    .kind = NIB_KIND_NORM,
                                    .is_draft_heads_own = true},
    [NIB_ROLE_DRAFT_OUTPUT_NORM] = {.gguf = "nextn.shared_head_norm",
                                    .folder = "norm",
                                    .kind = NIB_KIND_NORM,
                                    .is_draft_heads_own = true},
    [NIB_ROLE_ASSISTANT_INPUT] = {.gguf = "nextn.pre_projection",
                                  .folder = "pre_projection",
                                  .is_outside_layers = true},
    [NIB_ROLE_ASSISTANT_OUTPUT] = {.gguf = "nextn.post_projection",
                                   .folder = "post_projection",
                                   .is_outside_layers = true},
    [NIB_ROLE_POSITIONS] = {.gguf = "position_embd",
                            .folder = "model.embeddings.position_embeddings",
                            .kind = NIB_KIND_TABLE,
                            .is_outside_layers = true},
    [NIB_ROLE_SEGMENTS] = {.gguf = "token_types",
                           .folder = "model.embeddings.token_type_embeddings",
                           .kind = NIB_KIND_TABLE,
                           .is_outside_layers = true},
    [NIB_ROLE_EMBEDDING_LAYER_NORM] = {.gguf = "token_embd_norm",
                                       .folder = "model.embeddings.LayerNorm",
                                       .kind = NIB_KIND_NORM,
                                       .is_outside_layers = true},
    [NIB_ROLE_ATTENTION_LAYER_NORM] = {.gguf = "attn_output_norm",
                                       .folder = "attention.output.LayerNorm",
                                       .kind = NIB_KIND_NORM},
    [NIB_ROLE_FFN_LAYER_NORM] = {.gguf = "layer_output_norm", .folder = "output.LayerNorm", .kind = NIB_KIND_NORM},
    [NIB_ROLE_POOLER] = {.gguf = "cls",
                         .folder = "model.pooler.dense",
                         .kind = NIB_KIND_FINE_MATRIX,
                         .is_outside_layers = true},
    [NIB_ROLE_CLASSIFIER] = {.gguf = "cls.output",
                             .folder = "classifier",
                             .kind = NIB_KIND_FINE_MATRIX,
                             .is_outside_layers = true},
    [NIB_ROLE_FIRST_DENSE] = {.gguf = "dense_2",
                              .folder = "first_dense.linear",
                              .kind = NIB_KIND_FINE_MATRIX,
                              .is_outside_layers = true},
    [NIB_ROLE_SECOND_DENSE] = {.gguf = "dense_3",
                               .folder = "second_dense.linear",
                               .kind = NIB_KIND_FINE_MATRIX,
                               .is_outside_layers = true},
};

nib_role nib_head_role(size_t head_layer) {
    static const nib_role head[NIB_HEAD_LAYERS] = {[NIB_POOLER] = NIB_ROLE_POOLER,
                                                   [NIB_CLASSIFIER] = NIB_ROLE_CLASSIFIER,
                                                   [NIB_FIRST_DENSE] = NIB_ROLE_FIRST_DENSE,
                                                   [NIB_SECOND_DENSE] = NIB_ROLE_SECOND_DENSE};
    return head[head_layer];
}

uint32_t nib_untiled_index(const nib_delta_settings *delta, nib_value_heads heads, uint32_t index) {
    if (index < heads.first)
        return index;
    uint32_t head = (index - heads.first) / heads.size;
    uint32_t untiled = head % delta->key_heads * (delta->value_heads / delta->key_heads) + head / delta->key_heads;
    return index - head * heads.size + untiled * heads.size;
}

nib_role_kind nib_role_kind_of(nib_role role) {
    return roles[role].kind;
}

bool nib_role_is_in_layer(nib_role role) {
    return !roles[role].is_outside_layers;
}

bool nib_role_is_draft_heads_own(nib_role role) {
    return roles[role].is_draft_heads_own;
}

const char *nib_role_usual_name(nib_role role, nib_container container) {
    return container == NIB_CONTAINER_GGUF ? roles[role].gguf : roles[role].folder;
}

static nib_role_shape matrix(uint32_t rows, uint32_t cols) {
    return (nib_role_shape){.rows = rows, .cols = cols};
}

static nib_role_shape vector(uint32_t size) {
    return matrix(size, 1);
}

// Each of the next functions fills in the shapes of one part of a model.

static void shape_outside_layers(const nib_settings *s, nib_role_shape *shapes) {
    shapes[NIB_ROLE_EMBEDDING] = matrix(s->vocabulary, s->width);
    if (!s->embedding.is_only_use)
        shapes[NIB_ROLE_OUTPUT] = shapes[NIB_ROLE_EMBEDDING];
    shapes[s->layer[0].has_layer_norms ? NIB_ROLE_EMBEDDING_LAYER_NORM : NIB_ROLE_OUTPUT_NORM] = vector(s->width);
    if (s->positions)
        shapes[NIB_ROLE_POSITIONS] = matrix(s->positions, s->width);
    if (s->segments)
        shapes[NIB_ROLE_SEGMENTS] = matrix(s->segments, s->width);
    for (size_t i = 0; i < NIB_HEAD_LAYERS; i++)
        if (s->embedding.head[i].size)
            shapes[nib_head_role(i)] = matrix(s->embedding.head[i].size, nib_size_before(s, i));
    if (s->backbone_width) {
        shapes[NIB_ROLE_ASSISTANT_INPUT] = matrix(s->width, 2 * s->backbone_width);
        shapes[NIB_ROLE_ASSISTANT_OUTPUT] = matrix(s->backbone_width, s->width);
    }
    if (!s->per_layer_width)
        return;
    shapes[NIB_ROLE_PER_LAYER_EMBEDDING] = matrix(s->vocabulary, s->layers * s->per_layer_width);
    shapes[NIB_ROLE_PER_LAYER_PROJECTION] = matrix(s->layers * s->per_layer_width, s->width);
    shapes[NIB_ROLE_PER_LAYER_NORM] = vector(s->per_layer_width);
}

static void shape_attention(const nib_attention_settings *a, uint32_t width, nib_role_shape *shapes) {
    nib_rope_rows rope = {.head = a->head_size, .turned = a->rope_size}, q_rope = rope;
    nib_role_shape head_norm = {.rows = a->head_size, .cols = 1, .rope = rope};
    if (a->gate == NIB_GATE_IN_QUERIES)
        q_rope.head *= 2;
    shapes[NIB_ROLE_Q] = (nib_role_shape){.rows = a->heads * q_rope.head, .cols = width, .rope = q_rope};
    shapes[NIB_ROLE_ATTENTION_OUTPUT] = matrix(width, a->heads * a->head_size);
    if (a->gate == NIB_GATE_PER_HEAD)
        shapes[NIB_ROLE_HEAD_GATES] = matrix(a->heads, width);
    if (a->has_sinks)
        shapes[NIB_ROLE_SINKS] = vector(a->heads);
    if (a->has_head_norms)
        shapes[NIB_ROLE_Q_NORM] = head_norm;
    if (a->shares_cache)
        return;
    shapes[NIB_ROLE_K] = (nib_role_shape){.rows = a->kv_heads * a->head_size, .cols = width, .rope = rope};
    shapes[NIB_ROLE_K_NORM] = shapes[NIB_ROLE_Q_NORM];
    if (!a->values_are_keys)
        shapes[NIB_ROLE_V] = matrix(a->kv_heads * a->head_size, width);
}

static void shape_convolution(uint32_t taps, uint32_t width, nib_role_shape *shapes) {
    shapes[NIB_ROLE_CONVOLUTION_INPUT] = matrix(3 * width, width);
    shapes[NIB_ROLE_CONVOLUTION_TAPS] = matrix(width, taps);
    shapes[NIB_ROLE_CONVOLUTION_OUTPUT] = matrix(width, width);
}

static void shape_delta(const nib_delta_settings *d, uint32_t taps, uint32_t width, nib_role_shape *shapes) {
    uint32_t channels = nib_delta_channels(d), values = d->value_heads * d->value_size;
    nib_value_heads after_keys = {.first = channels - values, .size = d->value_size}, single = {.size = 1};
    shapes[NIB_ROLE_DELTA_QKV] = (nib_role_shape){.rows = channels, .cols = width, .value_heads = after_keys};
    shapes[NIB_ROLE_DELTA_TAPS] = (nib_role_shape){.rows = channels, .cols = taps, .value_heads = after_keys};
    shapes[NIB_ROLE_DELTA_GATE] = (nib_role_shape){.rows = values, .cols = width, .value_heads.size = d->value_size};
    shapes[NIB_ROLE_DELTA_BETA] = shapes[NIB_ROLE_DELTA_ALPHA] =
        (nib_role_shape){.rows = d->value_heads, .cols = width, .value_heads = single};
    shapes[NIB_ROLE_DELTA_RATE] = shapes[NIB_ROLE_DELTA_BIAS] =
        (nib_role_shape){.rows = d->value_heads, .cols = 1, .value_heads = single};
    shapes[NIB_ROLE_DELTA_NORM] = vector(d->value_size);
    shapes[NIB_ROLE_DELTA_OUTPUT] =
        (nib_role_shape){.rows = width, .cols = values, .value_heads = {.size = d->value_size, .are_columns = true}};
}

static void shape_mixer(const nib_mixer_settings *mixer, uint32_t width, nib_role_shape *shapes) {
    if (mixer->has_post_norm)
        shapes[NIB_ROLE_ATTENTION_POST_NORM] = vector(width);
    switch (mixer->kind) {
    case NIB_MIXER_ATTENTION:
        shape_attention(&mixer->attention, width, shapes);
        break;
    case NIB_MIXER_CONVOLUTION:
        shape_convolution(mixer->taps, width, shapes);
        break;
    case NIB_MIXER_DELTA:
        shape_delta(&mixer->delta, mixer->taps, width, shapes);
        break;
    }
}

static void shape_experts(const nib_experts_settings *e, uint32_t width, nib_role_shape *shapes) {
    shapes[NIB_ROLE_ROUTER] = matrix(e->count, width);
    shapes[NIB_ROLE_EXPERT_GATE] = shapes[NIB_ROLE_EXPERT_UP] =
        (nib_role_shape){.rows = e->width, .cols = width, .experts = e->count};
    shapes[NIB_ROLE_EXPERT_DOWN] = (nib_role_shape){.rows = width, .cols = e->width, .experts = e->count};
    if (e->gates_dense)
        shapes[NIB_ROLE_DENSE_ROUTER] = matrix(1, width);
    if (e->has_choice_bias)
        shapes[NIB_ROLE_CHOICE_BIAS] = vector(e->count);
    if (!e->has_own_norms)
        return;
    shapes[NIB_ROLE_EXPERT_SCALES] = vector(e->count);
    shapes[NIB_ROLE_ROUTER_NORM] = shapes[NIB_ROLE_EXPERTS_NORM] = vector(width);
    shapes[NIB_ROLE_DENSE_POST_NORM] = shapes[NIB_ROLE_EXPERTS_POST_NORM] = vector(width);
}

static void shape_feed_forward(const nib_feed_forward_settings *part, uint32_t width, nib_role_shape *shapes) {
    if (part->has_post_norm)
        shapes[NIB_ROLE_FFN_POST_NORM] = vector(width);
    if (part->dense.width) {
        shapes[NIB_ROLE_UP] = matrix(part->dense.width, width);
        if (!part->dense.is_ungated)
            shapes[NIB_ROLE_GATE] = shapes[NIB_ROLE_UP];
        shapes[NIB_ROLE_DOWN] = matrix(width, part->dense.width);
    }
    if (part->experts.count)
        shape_experts(&part->experts, width, shapes);
}

static void shape_layer_end(const nib_settings *s, const nib_layer_settings *layer, nib_role_shape *shapes) {
    if (layer->has_scale)
        shapes[NIB_ROLE_LAYER_SCALE] = vector(1);
    if (!s->per_layer_width)
        return;
    shapes[NIB_ROLE_PER_LAYER_GATE] = matrix(s->per_layer_width, s->width);
    shapes[NIB_ROLE_PER_LAYER_OUTPUT] = matrix(s->width, s->per_layer_width);
    shapes[NIB_ROLE_PER_LAYER_POST_NORM] = vector(s->width);
}

static void shape_draft_head(uint32_t width, nib_role_shape *shapes) {
    shapes[NIB_ROLE_DRAFT_INPUT] = matrix(width, 2 * width);
    shapes[NIB_ROLE_DRAFT_EMBEDDING_NORM] = shapes[NIB_ROLE_DRAFT_HIDDEN_NORM] = vector(width);
    shapes[NIB_ROLE_DRAFT_OUTPUT_NORM] = vector(width);
}

nib_role_shape nib_role_shape_of(const nib_settings *settings, nib_role role, uint32_t layer) {
    nib_role_shape shapes[NIB_ROLE_COUNT] = {0};
    if (layer == 0)
        shape_outside_layers(settings, shapes);
    if (layer == settings->layers)
        shape_draft_head(settings->width, shapes);
    if (settings->layer[layer].has_layer_norms)
        shapes[NIB_ROLE_ATTENTION_LAYER_NORM] = shapes[NIB_ROLE_FFN_LAYER_NORM] = vector(settings->width);
    else
        shapes[NIB_ROLE_ATTENTION_NORM] = shapes[NIB_ROLE_FFN_NORM] = vector(settings->width);
    shape_mixer(&settings->layer[layer].mixer, settings->width, shapes);
    shape_feed_forward(&settings->layer[layer].feed_forward, settings->width, shapes);
    shape_layer_end(settings, &settings->layer[layer], shapes);
    return shapes[role];
}

bool *nib_role_bias_setting(nib_settings *settings, nib_role role, uint32_t index) {
    nib_layer_settings *layer = &settings->layer[index];
    for (size_t i = 0; i < NIB_HEAD_LAYERS; i++)
        if (role == nib_head_role(i))
            return &settings->embedding.head[i].has_bias;
    switch (role) {
    case NIB_ROLE_EMBEDDING_LAYER_NORM:
    case NIB_ROLE_ATTENTION_LAYER_NORM:
    case NIB_ROLE_FFN_LAYER_NORM:
        return &layer->has_layer_norms;
    case NIB_ROLE_Q:
    case NIB_ROLE_K:
    case NIB_ROLE_V:
        return &layer->mixer.attention.has_qkv_biases;
    case NIB_ROLE_ATTENTION_OUTPUT:
        return &layer->mixer.attention.has_output_bias;
    case NIB_ROLE_GATE:
    case NIB_ROLE_UP:
    case NIB_ROLE_DOWN:
        return &layer->feed_forward.dense.has_biases;
    case NIB_ROLE_ROUTER:
        return &layer->feed_forward.experts.has_router_bias;
    case NIB_ROLE_EXPERT_GATE:
    case NIB_ROLE_EXPERT_UP:
    case NIB_ROLE_EXPERT_DOWN:
        return &layer->feed_forward.experts.has_biases;
    default:
        return NULL;
    }
}
