// Encoders: attention both ways, and a LayerNorm after each block. BERT (MiniLM, E5, BGE) and RoBERTa have biases,
// learned positions and no gate. nomic's has rope and a gate.
#include "formats/families/family.h"

#define BERT_NAMES \
    [NIB_ROLE_EMBEDDING] = "model.embeddings.word_embeddings", [NIB_ROLE_Q] = "attention.self.query", \
    [NIB_ROLE_K] = "attention.self.key", [NIB_ROLE_V] = "attention.self.value", \
    [NIB_ROLE_ATTENTION_OUTPUT] = "attention.output.dense", [NIB_ROLE_UP] = "intermediate.dense", \
    [NIB_ROLE_DOWN] = "output.dense"

#define BERT_LAYER \
    .has_layer_norms = true, .mixer.attention = {.is_two_way = true, .has_qkv_biases = true, .has_output_bias = true}, \
    .feed_forward = {.activation = NIB_ACTIVATION_GELU, .dense = {.has_biases = true, .is_ungated = true}}

#define BASE_SIZE \
    .hidden_size = 768, .intermediate_size = 3072, .num_hidden_layers = 12, .num_attention_heads = 12, \
    .rms_norm_eps = 1e-12, .rope_theta = 1e3

const nib_family nib_bert_family = {
    .name = "bert",
    .gguf = {.architecture = "bert"},
    .folder = {.architecture = "bert", .layers = "encoder.layer.", .names = {BERT_NAMES}},
    .layer = {BERT_LAYER},
    .has_positions = true,
    .defaults = {BASE_SIZE, .vocab_size = 30522, .max_position_embeddings = 512},
    .keys = {.epsilon = "layer_norm_eps"},
    .refused_keys = {"is_decoder"},
};

const nib_family nib_roberta_family = {
    .name = "roberta",
    .gguf = {.architecture = "bert"},
    .folder = {.architecture = "xlm-roberta",
               .layers = "encoder.layer.",
               .names = {BERT_NAMES, [NIB_ROLE_POOLER] = "classifier.dense",
                         [NIB_ROLE_CLASSIFIER] = "classifier.out_proj"}},
    .other_model_type = "roberta",
    .layer = {BERT_LAYER},
    .has_positions = true,
    .has_padding_position = true,
    .defaults = {BASE_SIZE, .vocab_size = 30522, .max_position_embeddings = 512},
    .keys = {.epsilon = "layer_norm_eps"},
    .refused_keys = {"is_decoder"},
};

const nib_family nib_nomic_bert_family = {
    .name = "nomic-bert",
    .gguf = {.architecture = "nomic-bert", .rope_halves = true},
    .folder =
        {
            .architecture = "nomic_bert",
            .layers = "encoder.layers.",
            .names = {[NIB_ROLE_EMBEDDING] = "model.embeddings.word_embeddings",
                      [NIB_ROLE_EMBEDDING_LAYER_NORM] = "model.emb_ln",
                      [NIB_ROLE_ATTENTION_OUTPUT] = "attn.out_proj",
                      [NIB_ROLE_ATTENTION_LAYER_NORM] = "norm1",
                      [NIB_ROLE_GATE] = "mlp.fc12",
                      [NIB_ROLE_UP] = "mlp.fc11",
                      [NIB_ROLE_DOWN] = "mlp.fc2",
                      [NIB_ROLE_FFN_LAYER_NORM] = "norm2"},
            .forms = {{.name = "attn.Wqkv", .count = 3, .roles = {NIB_ROLE_Q, NIB_ROLE_K, NIB_ROLE_V}}},
            .rope_halves = true,
        },
    .layer = {.has_layer_norms = true, .mixer.attention.is_two_way = true},
    .defaults = {BASE_SIZE, .vocab_size = 30528, .max_position_embeddings = 2048},
    .keys = {.epsilon = "layer_norm_eps"},
    .refused_keys = {"moe_every_n_layers", "prenorm", "rotary_emb_interleaved", "causal"},
};
