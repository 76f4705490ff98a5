#include "formats/families/family.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// Where two have one architecture in GGUF, the first reads such files.
static const nib_family *const families[] = {
    &nib_llama_family,          &nib_mistral_family,        &nib_ministral3_family,
    &nib_smollm3_family,        &nib_phi3_family,           &nib_qwen2_family,
    &nib_qwen2_5_vl_family,     &nib_qwen2_vl_family,       &nib_qwen3_family,
    &nib_qwen3_moe_family,      &nib_qwen3_vl_family,       &nib_qwen3_vl_moe_family,
    &nib_qwen3_5_family,        &nib_qwen3_5_moe_family,    &nib_gemma2_family,
    &nib_gemma3_family,         &nib_gemma4_family,         &nib_gemma4_unified_family,
    &nib_gpt_oss_family,        &nib_lfm2_family,           &nib_lfm2_moe_family,
    &nib_lfm3_family,           &nib_granite_family,        &nib_granite_moe_family,
    &nib_granite_shared_family, &nib_granite_hybrid_family, &nib_bert_family,
    &nib_roberta_family,        &nib_nomic_bert_family,     &nib_gemma4_assistant_family,
};

// Architectures that people meet, and the part of each that nibble lacks.
static const struct {
    const char *architecture, *part;
} lacking[] = {
    {"granitehybrid", "Mamba layers"},   {"nemotron_h", "Mamba layers"},      {"nemotron_h_moe", "Mamba layers"},
    {"falcon-h1", "Mamba layers"},       {"falcon_h1", "Mamba layers"},       {"jamba", "Mamba layers"},
    {"mamba", "Mamba layers"},           {"mamba2", "Mamba layers"},          {"deepseek2", "latent attention"},
    {"deepseek_v2", "latent attention"}, {"deepseek_v3", "latent attention"}, {"glm4_moe_lite", "latent attention"},
    {"mistral4", "latent attention"},    {"mpnet", "relative position bias"},
};

#define GATE_AND_UP .count = 2, .roles = {NIB_ROLE_EXPERT_GATE, NIB_ROLE_EXPERT_UP}
#define ALONE(role) .count = 1, .roles = {NIB_ROLE_##role}

// Forms that files of any family may have in place of the usual one. llama.cpp's converter may join matrices that have
// one input.
static const nib_form gguf_forms[] = {
    {.name = "attn_qkv", .count = 3, .roles = {NIB_ROLE_Q, NIB_ROLE_K, NIB_ROLE_V}},
    {.name = "attn_qkv_gate", .count = 2, .roles = {NIB_ROLE_DELTA_QKV, NIB_ROLE_DELTA_GATE}},
    {.name = "ssm_beta_alpha", .count = 2, .roles = {NIB_ROLE_DELTA_BETA, NIB_ROLE_DELTA_ALPHA}},
    {.name = "ffn_gate_up_exps", GATE_AND_UP},
};

static const nib_form folder_forms[] = {
    // As transformers has them in memory.
    {.name = "@experts.gate_up_proj_", GATE_AND_UP},
    {.name = "@experts.down_proj_", ALONE(EXPERT_DOWN)},
    {.name = "@experts.gate_up_proj", GATE_AND_UP},
    {.name = "@router", ALONE(ROUTER)},
    // As mlx-lm writes them.
    {.name = "@gate_proj", ALONE(GATE)},
    {.name = "@up_proj", ALONE(UP)},
    {.name = "@down_proj", ALONE(DOWN)},
    {.name = "mlp.gate_proj", ALONE(GATE)},
    {.name = "mlp.up_proj", ALONE(UP)},
    {.name = "mlp.down_proj", ALONE(DOWN)},
    {.name = "@switch_mlp.gate_proj", ALONE(EXPERT_GATE)},
    {.name = "@switch_mlp.up_proj", ALONE(EXPERT_UP)},
    {.name = "@switch_mlp.down_proj", ALONE(EXPERT_DOWN)},
    {.name = "@experts.switch_glu.gate_proj", ALONE(EXPERT_GATE)},
    {.name = "@experts.switch_glu.up_proj", ALONE(EXPERT_UP)},
    {.name = "@experts.switch_glu.down_proj", ALONE(EXPERT_DOWN)},
    {.name = "@experts.gate_proj", ALONE(EXPERT_GATE)},
    {.name = "@experts.up_proj", ALONE(EXPERT_UP)},
    {.name = "@experts.down_proj", ALONE(EXPERT_DOWN)},
};

const nib_dialect *nib_family_dialect(const nib_family *family, nib_container container) {
    return container == NIB_CONTAINER_GGUF ? &family->gguf : &family->folder;
}

static bool is_named(const char *name, const char *wanted) {
    return name && strcmp(name, wanted) == 0;
}

static bool answers_to(const nib_family *family, nib_container container, const char *architecture) {
    if (is_named(nib_family_dialect(family, container)->architecture, architecture))
        return true;
    if (container == NIB_CONTAINER_GGUF)
        return is_named(family->two_way_architecture, architecture);
    return is_named(family->other_model_type, architecture) || is_named(family->vision_model_type, architecture);
}

nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err) {
    for (size_t i = 0; i < NIB_COUNT(families); i++) {
        if (answers_to(families[i], container, architecture)) {
            *family = families[i];
            return NIB_OK;
        }
    }
    for (size_t i = 0; i < NIB_COUNT(lacking); i++)
        if (is_named(lacking[i].architecture, architecture))
            return nib_fail(err, NIB_UNSUPPORTED, "%s has the architecture \"%s\", whose %s nibble does not run", path,
                            architecture, lacking[i].part);
    return nib_fail(err, NIB_UNSUPPORTED,
                    "%s has the architecture \"%.64s\"; nibble runs Llama, Mistral, Qwen 2 to 3.8, Gemma 2 to 4, "
                    "gpt-oss, LFM, Granite, Phi, SmolLM, BERT, RoBERTa and nomic",
                    path, architecture);
}

// Counts *index down past those of the forms that hold the role, and stops at the one that it names.
static bool pick_form(const nib_form *forms, size_t count, nib_role role, size_t *index, nib_form *picked) {
    for (const nib_form *form = forms; form < forms + count; form++) {
        for (uint32_t i = 0; i < form->count; i++) {
            if (form->roles[i] == role && (*index)-- == 0) {
                *picked = *form;
                return true;
            }
        }
    }
    return false;
}

bool nib_family_form(const nib_family *family, nib_container container, nib_role role, size_t index, nib_form *form) {
    const nib_dialect *dialect = nib_family_dialect(family, container);
    const char *name = dialect->names[role] ? dialect->names[role] : nib_role_usual_name(role, container);
    nib_form alone = {.name = name, .count = 1, .roles = {role}};
    if (pick_form(dialect->forms, NIB_MAX_FORMS, role, &index, form) || pick_form(&alone, 1, role, &index, form))
        return true;
    return container == NIB_CONTAINER_GGUF ? pick_form(gguf_forms, NIB_COUNT(gguf_forms), role, &index, form)
                                           : pick_form(folder_forms, NIB_COUNT(folder_forms), role, &index, form);
}
