// compressed-tensors' W4A16, and its FP8, NVFP4 and MXFP4.
#include "base/arith.h"
#include "formats/schemes/checks.h"

static nib_status read_group(nib_checkpoint *checkpoint, const nib_keys *group, nib_error *err) {
    nib_keys weights = nib_keys_in(group, "weights");
    if (nib_json_equals(nib_key(&weights, "type"), "float")) {
        if (nib_json_equals(nib_key(&weights, "strategy"), "group"))
            NIB_TRY(nib_take_group_size(checkpoint, &weights, "group_size", err));
        return nib_take_block_size(checkpoint, &weights, "block_structure", err);
    }
    NIB_TRY(nib_need_unset(group, "input_activations", err));
    NIB_TRY(nib_need_unset(group, "output_activations", err));
    NIB_TRY(nib_need_text(group, "format", "pack-quantized", err));
    NIB_TRY(nib_need_text(&weights, "type", "int", err));
    NIB_TRY(nib_need_four_bits(&weights, "num_bits", err));
    if (!nib_key(&weights, "symmetric") || nib_json_is_true(nib_key(&weights, "symmetric")))
        checkpoint->usual_layout = NIB_LAYOUT_COMPRESSED;
    else if (!checkpoint->usual_layout)
        checkpoint->usual_layout = NIB_LAYOUT_COMPRESSED_ZEROS;
    if (!nib_json_equals(nib_key(&weights, "strategy"), "channel"))
        NIB_TRY(nib_need_text(&weights, "strategy", "group", err));
    return nib_take_group_size(checkpoint, &weights, "group_size", err);
}

static bool may_have_floats(const nib_json *format) {
    static const char *const formats[] = {"float-quantized", "naive-quantized", "nvfp4-pack-quantized",
                                          "mxfp4-pack-quantized", "mixed-precision"};
    for (size_t i = 0; i < NIB_COUNT(formats); i++)
        if (nib_json_equals(format, formats[i]))
            return true;
    return false;
}

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    nib_keys sparsity = nib_keys_in(settings, "sparsity_config");
    if (!may_have_floats(nib_key(settings, "format")))
        NIB_TRY(nib_need_text(settings, "format", "pack-quantized", err));
    NIB_TRY(nib_need_unset(settings, "kv_cache_scheme", err));
    NIB_TRY(nib_need_unset(settings, "transform_config", err));
    if (!nib_json_equals(nib_key(&sparsity, "format"), "dense"))
        NIB_TRY(nib_need_unset(settings, "sparsity_config", err));
    for (nib_json_member group = {0}; nib_json_next(nib_key(settings, "config_groups"), &group);)
        NIB_TRY(read_group(checkpoint, &(nib_keys){.object = group.value, .path = settings->path}, err));
    return NIB_OK;
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    bool has_zeros = checkpoint->usual_layout == NIB_LAYOUT_COMPRESSED_ZEROS ||
                     nib_find_stored(checkpoint, module, "weight_zero_point");
    const nib_stored *packed = nib_find_stored(checkpoint, module, "weight_packed");
    if (packed && packed->integer_bytes == 1) // integers are packed in words
        *packing = (nib_packing){.layout = NIB_LAYOUT_MXFP4_ARRAYS, .arrays = {"weight_packed", "weight_scale"}};
    else if (packed)
        *packing = (nib_packing){
            .layout = has_zeros ? NIB_LAYOUT_COMPRESSED_ZEROS : NIB_LAYOUT_COMPRESSED,
            .group_size = checkpoint->usual_group_size,
            .arrays = {"weight_packed", "weight_scale", "weight_zero_point"},
            .groups = "weight_g_idx",
            .shape = "weight_shape",
        };
    nib_describe_small_floats(checkpoint, module, packing);
    return NIB_OK;
}

const nib_scheme nib_compressed_scheme = {
    .method = "compressed-tensors", .read_settings = read_settings, .describe = describe};
