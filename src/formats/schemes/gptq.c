// GPTQ as AutoGPTQ and GPTQModel write it; AWQ, whose tensors have the same names; and AutoRound, which rounds in its
// own way and then packs as one of those two.
#include "base/arith.h"
#include "formats/schemes/checks.h"

static nib_status read_gptq(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    const char *format = nib_key(settings, "checkpoint_format") ? "checkpoint_format" : "format";
    bool is_v2 = nib_json_equals(nib_key(settings, format), "gptq_v2");
    if (!is_v2)
        NIB_TRY(nib_need_text(settings, format, "gptq", err));
    NIB_TRY(nib_need_four_or_eight_bits(settings, "bits", err));
    NIB_TRY(nib_need_text(settings, "pack_dtype", "int32", err));
    NIB_TRY(nib_need_unset(settings, "is_marlin_format", err));
    NIB_TRY(nib_need_unset(settings, "adapter", err));
    checkpoint->usual_layout = is_v2 ? NIB_LAYOUT_GPTQ_V2 : NIB_LAYOUT_GPTQ_V1;
    checkpoint->takes_any_bias = true; // AutoGPTQ gives every matrix one, of zeros
    return nib_take_group_size(checkpoint, settings, "group_size", err);
}

static nib_status read_awq(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    NIB_TRY(nib_need_text(settings, nib_key(settings, "version") ? "version" : "format", "gemm", err));
    NIB_TRY(nib_need_four_bits(settings, nib_key(settings, "w_bit") ? "w_bit" : "bits", err));
    checkpoint->usual_layout = NIB_LAYOUT_AWQ;
    return nib_take_group_size(checkpoint, settings, nib_key(settings, "q_group_size") ? "q_group_size" : "group_size",
                               err);
}

// The packing that a name stands for. Files from before packing_format have the name of a backend.
static const struct {
    const char *name;
    nib_layout layout;
} auto_round_packings[] = {
    {.name = "auto_round:auto_gptq", .layout = NIB_LAYOUT_GPTQ_V1},
    {.name = "auto_round:gptq", .layout = NIB_LAYOUT_GPTQ_V1},
    {.name = "auto_round:gptq:exllamav2", .layout = NIB_LAYOUT_GPTQ_V1},
    {.name = "gptq:exllamav2", .layout = NIB_LAYOUT_GPTQ_V1},
    {.name = "auto_gptq", .layout = NIB_LAYOUT_GPTQ_V1},
    {.name = "auto", .layout = NIB_LAYOUT_GPTQ_V1},
    {.name = "auto_round", .layout = NIB_LAYOUT_GPTQ_V2},
    {.name = "auto_round:gptqmodel", .layout = NIB_LAYOUT_GPTQ_V2},
    {.name = "auto_round:exllamav2", .layout = NIB_LAYOUT_GPTQ_V2},
    {.name = "auto_round:auto_awq", .layout = NIB_LAYOUT_AWQ},
    {.name = "auto_round:awq", .layout = NIB_LAYOUT_AWQ},
};

static nib_status read_auto_round_packing(const nib_keys *settings, nib_layout *layout, nib_error *err) {
    const char *key = nib_key(settings, "packing_format") ? "packing_format" : "backend";
    const char *name = nib_key(settings, key) ? nib_spelling(nib_key(settings, key)) : "auto";
    for (size_t i = 0; i < NIB_COUNT(auto_round_packings); i++) {
        if (nib_spells(name, auto_round_packings[i].name)) {
            *layout = auto_round_packings[i].layout;
            return NIB_OK;
        }
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s has the quantization %s \"%.64s\"; nibble runs GPTQ's packing and AWQ's",
                    settings->path, key, name);
}

// For the whole model, and for each module in extra_config. A module's bits and group size show in its tensors.
static nib_status check_auto_round_types(const nib_keys *settings, nib_error *err) {
    static const double FLOAT_BITS = 16;
    double activation_bits = nib_number_or(settings, "act_bits", FLOAT_BITS);
    if (activation_bits < FLOAT_BITS)
        return nib_fail(err, NIB_UNSUPPORTED, "%s rounds activations (act_bits is %g), which nibble does not run",
                        settings->path, activation_bits);
    bool stays_float = nib_number_or(settings, "bits", 0) >= FLOAT_BITS;
    return stays_float ? NIB_OK : nib_need_text(settings, "data_type", "int", err);
}

static nib_status read_auto_round(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    NIB_TRY(read_auto_round_packing(settings, &checkpoint->usual_layout, err));
    NIB_TRY(nib_need_four_or_eight_bits(settings, "bits", err));
    NIB_TRY(check_auto_round_types(settings, err));
    for (nib_json_member module = {0}; nib_json_next(nib_key(settings, "extra_config"), &module);)
        NIB_TRY(check_auto_round_types(&(nib_keys){.object = module.value, .path = settings->path}, err));
    NIB_TRY(nib_need_unset(settings, "rotation_config", err));
    NIB_TRY(nib_need_unset(settings, "spinquant_config", err));
    checkpoint->takes_any_bias = true; // its earlier releases packed with AutoGPTQ
    return nib_take_group_size(checkpoint, settings, "group_size", err);
}

// AWQ has no layout of 8 bits.
static nib_layout widened(nib_layout layout) {
    static const nib_layout wide[NIB_LAYOUT_AWQ + 1] = {[NIB_LAYOUT_GPTQ_V1] = NIB_LAYOUT_GPTQ_V1_8,
                                                        [NIB_LAYOUT_GPTQ_V2] = NIB_LAYOUT_GPTQ_V2_8};
    return wide[layout];
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    if (nib_find_stored(checkpoint, module, "qweight"))
        *packing = (nib_packing){
            .layout = checkpoint->usual_layout,
            .wide_layout = widened(checkpoint->usual_layout),
            .group_size = checkpoint->usual_group_size,
            .arrays = {"qweight", "scales", "qzeros"},
            .groups = "g_idx",
        };
    return NIB_OK;
}

const nib_scheme nib_gptq_scheme = {
    .method = "gptq",
    .own_file = "quantize_config.json",
    .read_settings = read_gptq,
    .describe = describe,
};

const nib_scheme nib_awq_scheme = {
    .method = "awq",
    .own_file = "quant_config.json",
    .read_settings = read_awq,
    .describe = describe,
};

const nib_scheme nib_auto_round_scheme = {
    .method = "auto-round",
    .older_method = "intel/auto-round",
    .read_settings = read_auto_round,
    .describe = describe,
};
