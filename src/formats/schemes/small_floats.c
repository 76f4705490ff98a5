// Weights that are floats of 8 or 4 bits: transformers' FP8 and MXFP4, and NVIDIA's Model Optimizer. Where their
// libraries also round activations to such types, nibble does not.
#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "formats/schemes/checks.h"

enum { USUAL_BLOCK = 128 };

// FP8 has one scale for the matrix, one for each row, or one for each block of rows and columns.
static nib_status bind_fp8(nib_binding *b, const nib_packing *packing, nib_error *err) {
    nib_tensor *tensor = &b->tensor;
    nib_stored *data, *scales;
    NIB_TRY(nib_need_stored(b, packing->arrays[NIB_DATA], &data, err));
    NIB_TRY(nib_need_stored(b, packing->arrays[NIB_SCALES], &scales, err));
    NIB_TRY(nib_bind_plain(b, data, NIB_NEVER_TRANSPOSED, err));
    uint64_t count = scales->planes * scales->rows * scales->cols, planes = NIB_MAX(b->planes, 1);
    if (count == 1 || count == planes || !nib_layout_is_float(scales->layout))
        return nib_bind_factors(b, scales, false, err);
    uint32_t block_rows = b->checkpoint->block_rows ? b->checkpoint->block_rows : USUAL_BLOCK;
    uint32_t block_cols = packing->group_size ? packing->group_size : USUAL_BLOCK;
    uint64_t groups = NIB_DIV_UP(tensor->cols, block_cols);
    bool has_blocks = scales->cols == groups && count == planes * NIB_DIV_UP(tensor->stored_rows, block_rows) * groups;
    bool has_groups = scales->cols == groups && count == planes * tensor->stored_rows * groups;
    if (!has_blocks && !has_groups && count != planes * tensor->stored_rows)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s has %" PRIu64 " scales, which fit no blocks of %u x %u",
                        scales->name, count, tensor->stored_rows, tensor->cols);
    if (has_blocks || has_groups)
        tensor->group_size = block_cols;
    if (tensor->group_size % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is for groups of %u; nibble needs a multiple of 4",
                        scales->name, tensor->group_size);
    tensor->scale_rows = has_blocks ? block_rows : 1;
    tensor->scale_type = nib_float_type_of(scales->layout);
    nib_bind_array(b, NIB_SCALES, scales);
    return NIB_OK;
}

void nib_describe_small_floats(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing) {
    const nib_stored *weight = nib_find_stored(checkpoint, module, "weight");
    // Despite its name, weight_scale_inv multiplies too.
    const char *scales = nib_find_stored(checkpoint, module, "weight_scale_inv") ? "weight_scale_inv" : "weight_scale";
    nib_packing nvfp4 = {.layout = NIB_LAYOUT_NVFP4_ARRAYS, .arrays = {"weight", scales}, .rounds_activations = true};
    if (weight && strcmp(weight->type, NIB_FP8_TYPE) == 0) {
        *packing = (nib_packing){.layout = NIB_LAYOUT_FP8,
                                 .group_size = checkpoint->usual_group_size,
                                 .arrays = {"weight", scales},
                                 .rounds_activations = true,
                                 .bind = bind_fp8};
    } else if (nib_find_stored(checkpoint, module, "weight_scale_2")) {
        *packing = nvfp4;
        packing->factors = "weight_scale_2";
    } else if (nib_find_stored(checkpoint, module, "weight_global_scale")) {
        *packing = nvfp4;
        packing->arrays[NIB_DATA] = "weight_packed";
        packing->factors = "weight_global_scale";
        packing->factors_divide = true;
    }
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    nib_describe_small_floats(checkpoint, module, packing);
    if (nib_find_stored(checkpoint, module, "blocks"))
        *packing = (nib_packing){.layout = NIB_LAYOUT_MXFP4_ARRAYS, .arrays = {"blocks", "scales"}};
    return NIB_OK;
}

// All else shows in the tensors' names, shapes and types.
static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    NIB_TRY(nib_need_text(settings, "fmt", "e4m3", err));
    return nib_take_block_size(checkpoint, settings, "weight_block_size", err);
}

const nib_scheme nib_fp8_scheme = {.method = "fp8", .read_settings = read_settings, .describe = describe};
const nib_scheme nib_mxfp4_scheme = {.method = "mxfp4", .read_settings = read_settings, .describe = describe};
const nib_scheme nib_modelopt_scheme = {
    .method = "modelopt",
    .own_file = "hf_quant_config.json",
    .read_settings = read_settings,
    .describe = describe,
};
