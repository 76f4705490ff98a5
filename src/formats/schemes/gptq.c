// GPTQ as AutoGPTQ and GPTQModel write it, and AWQ, whose tensors have the same names.
#include "formats/schemes/scheme.h"

static nib_status read_gptq(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    const char *format = nib_key(settings, "checkpoint_format") ? "checkpoint_format" : "format";
    bool is_v2 = nib_json_equals(nib_key(settings, format), "gptq_v2");
    if (!is_v2)
        NIB_TRY(nib_need_text(settings, format, "gptq", err));
    NIB_TRY(nib_need_four_bits(settings, "bits", err));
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

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    if (nib_find_stored(checkpoint, module, "qweight"))
        *packing = (nib_packing){
            checkpoint->usual_layout, checkpoint->usual_group_size, {"qweight", "scales", "qzeros"}, "g_idx"};
    return NIB_OK;
}

const nib_scheme nib_gptq_scheme = {"gptq", "quantize_config.json", read_gptq, describe};
const nib_scheme nib_awq_scheme = {"awq", "quant_config.json", read_awq, describe};
