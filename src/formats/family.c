#include "formats/family.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

static const nib_family families[] = {
    {
        .name = "llama",
        .activation = "silu",
        .dialects[NIB_CONTAINER_GGUF] =
            {
                .architecture = "llama",
                .layer_prefix = "blk.",
                .names =
                    {
                        [NIB_ROLE_EMBEDDING] = "token_embd",
                        [NIB_ROLE_OUTPUT_NORM] = "output_norm",
                        [NIB_ROLE_OUTPUT] = "output",
                        [NIB_ROLE_ATTENTION_NORM] = "attn_norm",
                        [NIB_ROLE_Q] = "attn_q",
                        [NIB_ROLE_K] = "attn_k",
                        [NIB_ROLE_V] = "attn_v",
                        [NIB_ROLE_ATTENTION_OUTPUT] = "attn_output",
                        [NIB_ROLE_FFN_NORM] = "ffn_norm",
                        [NIB_ROLE_GATE] = "ffn_gate",
                        [NIB_ROLE_UP] = "ffn_up",
                        [NIB_ROLE_DOWN] = "ffn_down",
                    },
            },
        .dialects[NIB_CONTAINER_FOLDER] =
            {
                .architecture = "llama",
                .layer_prefix = "model.layers.",
                .names =
                    {
                        [NIB_ROLE_EMBEDDING] = "model.embed_tokens",
                        [NIB_ROLE_OUTPUT_NORM] = "model.norm",
                        [NIB_ROLE_OUTPUT] = "lm_head",
                        [NIB_ROLE_ATTENTION_NORM] = "input_layernorm",
                        [NIB_ROLE_Q] = "self_attn.q_proj",
                        [NIB_ROLE_K] = "self_attn.k_proj",
                        [NIB_ROLE_V] = "self_attn.v_proj",
                        [NIB_ROLE_ATTENTION_OUTPUT] = "self_attn.o_proj",
                        [NIB_ROLE_FFN_NORM] = "post_attention_layernorm",
                        [NIB_ROLE_GATE] = "mlp.gate_proj",
                        [NIB_ROLE_UP] = "mlp.up_proj",
                        [NIB_ROLE_DOWN] = "mlp.down_proj",
                    },
                .rope_halves = true,
            },
    },
};

nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err) {
    char known[200] = "";
    for (size_t i = 0; i < NIB_COUNT(families); i++) {
        const char *name = families[i].dialects[container].architecture;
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
