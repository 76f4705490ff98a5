#include "model/quant.h"

#include "base/error.h"

// Four bits move an embedding further than they do a reply, and a small model has little to gain by them.
static nib_quant usual_quant(const nib_checkpoint *checkpoint) {
    enum { SMALL_VALUES = 1000000000 };
    bool is_small_embedder =
        nib_checkpoint_settings(checkpoint)->embedding.pooling && nib_checkpoint_values(checkpoint) < SMALL_VALUES;
    return nib_checkpoint_is_float_folder(checkpoint) && !is_small_embedder ? NIB_QUANT_Q4 : NIB_QUANT_NONE;
}

nib_status nib_open_with_options(const char *path, const nib_model_options *theirs, nib_checkpoint **checkpoint,
                                 nib_model_options *ours, nib_error *err) {
    *ours = (nib_model_options){0};
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_model_options, ours, theirs, err));
    if ((uint32_t)ours->quant > NIB_QUANT_NONE)
        return nib_fail(err, NIB_BAD_ARGUMENT, "quant is %d, which is no nib_quant", ours->quant);
    NIB_TRY(nib_checkpoint_open(ours->source, path, checkpoint, err));
    nib_checkpoint_log_warnings(*checkpoint, ours->log, ours->log_user);
    if (!ours->quant)
        ours->quant = usual_quant(*checkpoint);
    return NIB_OK;
}

nib_layout nib_quant_layout(nib_quant quant, nib_role role, const nib_tensor *matrix) {
    nib_role_kind kind = nib_role_kind_of(role);
    if (!nib_layout_is_float(matrix->layout) || quant == NIB_QUANT_NONE || kind == NIB_KIND_FINE_MATRIX ||
        matrix->cols % 32 != 0)
        return matrix->layout;
    return quant == NIB_QUANT_Q8 || kind == NIB_KIND_TOKEN_MATRIX ? NIB_LAYOUT_Q8_0 : NIB_LAYOUT_Q4_0;
}
