#include "formats/family.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// In the order of nib_role.
#define GGUF_NAMES(q, k, v, gate) \
    {"token_embd", "output_norm", "output", "attn_norm", q, k, v, "attn_output", "ffn_norm", gate, "ffn_up", "ffn_down"}
#define FOLDER_NAMES(q, k, v, gate, up) \
    {"model.embed_tokens",       "model.norm", "lm_head", "input_layernorm", q, k, v, "self_attn.o_proj", \
     "post_attention_layernorm", gate,         up,        "mlp.down_proj"}

static const nib_names gguf = {"blk.", GGUF_NAMES("attn_q", "attn_k", "attn_v", "ffn_gate")};
static const nib_names stacked_gguf = {"blk.", GGUF_NAMES("attn_qkv", "attn_qkv", "attn_qkv", "ffn_up")};
static const nib_names folder = {"model.layers.", FOLDER_NAMES("self_attn.q_proj", "self_attn.k_proj",
                                                               "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj")};
static const nib_names stacked_folder = {"model.layers.",
                                         FOLDER_NAMES("self_attn.qkv_proj", "self_attn.qkv_proj", "self_attn.qkv_proj",
                                                      "mlp.gate_up_proj", "mlp.gate_up_proj")};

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

nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err) {
    char known[200] = "";
    for (size_t i = 0; i < NIB_COUNT(families); i++) {
        const char *name = families[i].dialects[container].architecture;
        if (!name)
            continue;
        if (strcmp(name, architecture) == 0) {
            *family = &families[i];
            return NIB_OK;
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", name);
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s has the architecture \"%.64s\"; nibble runs %s", path, architecture,
                    known);
}
