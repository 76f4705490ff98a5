// MLX's affine quantization, and its MXFP4 and NVFP4. A module's own settings, where it has them, show in its tensors'
// shapes and types.
#include "formats/schemes/checks.h"

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    const nib_json *mode = nib_key(settings, "mode");
    checkpoint->usual_layout = nib_json_equals(mode, "mxfp4")   ? NIB_LAYOUT_MXFP4_ARRAYS
                               : nib_json_equals(mode, "nvfp4") ? NIB_LAYOUT_NVFP4_ARRAYS
                                                                : NIB_LAYOUT_MLX;
    if (checkpoint->usual_layout == NIB_LAYOUT_MLX)
        NIB_TRY(nib_need_text(settings, "mode", "affine", err));
    return nib_need_four_or_eight_bits(settings, "bits", err);
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    const nib_stored *scales = nib_find_stored(checkpoint, module, "scales");
    if (!scales)
        return NIB_OK;
    *packing = (nib_packing){.layout = checkpoint->usual_layout, .arrays = {"weight", "scales", "biases"}};
    if (checkpoint->usual_layout == NIB_LAYOUT_MLX || !scales->integer_bytes) {
        packing->layout = NIB_LAYOUT_MLX;
        packing->wide_layout = NIB_LAYOUT_MLX_8;
    }
    return NIB_OK;
}

const nib_scheme nib_mlx_scheme = {.method = "mlx", .read_settings = read_settings, .describe = describe};
