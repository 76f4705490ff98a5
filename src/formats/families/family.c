#include "formats/families/family.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// In the order of nib_role. The norms that most families lack come last.
#define GGUF_NAMES(q, k, v, gate) \
    "token_embd", "output_norm", "output", "attn_norm", q, k, v, "attn_output", "ffn_norm", gate, "ffn_up", "ffn_down"
#define FOLDER_NAMES(q, k, v, ffn_norm, gate, up) \
    "model.embed_tokens", "model.norm", "lm_head", "input_layernorm", q, k, v, "self_attn.o_proj", ffn_norm, gate, up, \
        "mlp.down_proj"
#define PLAIN_GGUF GGUF_NAMES("attn_q", "attn_k", "attn_v", "ffn_gate")
#define PLAIN_FOLDER(ffn_norm) \
    FOLDER_NAMES("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", ffn_norm, "mlp.gate_proj", "mlp.up_proj")

static const nib_names gguf = {"blk.", {PLAIN_GGUF}};
static const nib_names qwen3_gguf = {"blk.", {PLAIN_GGUF, "attn_q_norm", "attn_k_norm"}};
static const nib_names gemma3_gguf = {
    "blk.", {PLAIN_GGUF, "attn_q_norm", "attn_k_norm", "post_attention_norm", "post_ffw_norm"}};
static const nib_names stacked_gguf = {"blk.", {GGUF_NAMES("attn_qkv", "attn_qkv", "attn_qkv", "ffn_up")}};
static const nib_names folder = {"model.layers.", {PLAIN_FOLDER("post_attention_layernorm")}};
static const nib_names qwen3_folder = {
    "model.layers.", {PLAIN_FOLDER("post_attention_layernorm"), "self_attn.q_norm", "self_attn.k_norm"}};
static const nib_names gemma3_folder = {"model.layers.",
                                        {PLAIN_FOLDER("pre_feedforward_layernorm"), "self_attn.q_norm",
                                         "self_attn.k_norm", "post_attention_layernorm", "post_feedforward_layernorm"}};
static const nib_names stacked_folder = {
    "model.layers.",
    {FOLDER_NAMES("self_attn.qkv_proj", "self_attn.qkv_proj", "self_attn.qkv_proj", "post_attention_layernorm",
                  "mlp.gate_up_proj", "mlp.gate_up_proj")}};

#define IN_GGUF(...) .dialects[NIB_CONTAINER_GGUF] = {__VA_ARGS__}
#define IN_FOLDER(...) .dialects[NIB_CONTAINER_FOLDER] = {__VA_ARGS__, .rope_halves = true}

static const nib_family families[] = {
    {
        "llama",
        IN_GGUF("llama", &gguf),
        IN_FOLDER("llama", &folder),
        .defaults = {.context = 2048, .heads = 32, .rope_base = 1e4, .norm_epsilon = 1e-6},
    },
    {
        "mistral", // its GGUF files say llama
        IN_FOLDER("mistral", &folder),
        .defaults = {.context = 131072, .heads = 32, .rope_base = 1e4, .norm_epsilon = 1e-6, .window = 4096},
    },
    {
        "qwen2",
        IN_GGUF("qwen2", &gguf, .rope_halves = true),
        IN_FOLDER("qwen2", &folder),
        .defaults = {.context = 32768, .heads = 32, .rope_base = 1e4, .norm_epsilon = 1e-6, .window = 4096},
        .has_qkv_biases = true,
        .window_is_opt_in = true,
    },
    {
        "qwen3",
        IN_GGUF("qwen3", &qwen3_gguf, .rope_halves = true),
        IN_FOLDER("qwen3", &qwen3_folder),
        .defaults =
            {.context = 32768, .heads = 32, .rope_base = 1e4, .norm_epsilon = 1e-6, .window = 4096, .head_size = 128},
        .window_is_opt_in = true,
    },
    {
        "gemma3",
        IN_GGUF("gemma3", &gemma3_gguf, .rope_halves = true),
        IN_FOLDER("gemma3_text", &gemma3_folder, .norms_lack_one = true),
        .vision_architecture = "gemma3",
        .defaults = {.context = 131072,
                     .heads = 8,
                     .rope_base = 1e6,
                     .norm_epsilon = 1e-6,
                     .window = 4096,
                     .kv_heads = 4,
                     .head_size = 256,
                     .vocabulary = 262208,
                     .windowed_rope_base = 1e4,
                     .query_scalar = 256,
                     .tied = true},
        .is_gelu = true,
        .scales_embedding = true,
        .full_every = 6,
    },
    {
        "smollm3",
        IN_GGUF("smollm3", &gguf),
        IN_FOLDER("smollm3", &folder),
        .defaults = {.context = 32768, .heads = 16, .rope_base = 2e6, .norm_epsilon = 1e-6, .tied = true},
        .unroped_every = 4,
        .window_is_opt_in = true,
    },
    {
        "phi3",
        IN_GGUF("phi3", &stacked_gguf, .rope_halves = true),
        IN_FOLDER("phi3", &stacked_folder),
        .defaults = {.context = 4096, .heads = 32, .rope_base = 1e4, .norm_epsilon = 1e-5},
    },
};

double nib_gguf_query_gain(const nib_family *family, const nib_settings *settings) {
    enum { LAYERS_OF_27B = 62 };
    if (family->defaults.query_scalar == 0 || settings->layers != LAYERS_OF_27B)
        return 1;
    return sqrt((double)settings->head_size * settings->heads / settings->width);
}

nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err) {
    char known[200] = "";
    for (size_t i = 0; i < NIB_COUNT(families); i++) {
        const char *name = families[i].dialects[container].architecture;
        if (!name)
            continue;
        const char *vision = container == NIB_CONTAINER_FOLDER ? families[i].vision_architecture : NULL;
        if (strcmp(name, architecture) == 0 || (vision && strcmp(vision, architecture) == 0)) {
            *family = &families[i];
            return NIB_OK;
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", name);
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s has the architecture \"%.64s\"; nibble runs %s", path, architecture,
                    known);
}
