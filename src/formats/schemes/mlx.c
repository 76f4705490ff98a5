// MLX's affine quantization. A module's own settings, where it has them, show in its tensors' shapes and types.
#include "formats/schemes/checks.h"

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    (void)checkpoint;
    NIB_TRY(nib_need_text(settings, "mode", "affine", err));
    return nib_need_four_bits(settings, "bits", err);
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    if (nib_find_stored(checkpoint, module, "scales"))
        *packing = (nib_packing){.layout = NIB_LAYOUT_MLX, .arrays = {"weight", "scales", "biases"}};
    return NIB_OK;
}

const nib_scheme nib_mlx_scheme = {.method = "mlx", .read_settings = read_settings, .describe = describe};
