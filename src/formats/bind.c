// Giving a model's stored tensors their roles.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "formats/reader.h"

enum { MAX_MODULE_NAME = NIB_MAX_NAME - sizeof "._weight_scale_and_zero" }; // leaves room for the longest suffix

// A tensor with only its sizes, and its place in a stack, filled in.
static nib_tensor expect_tensor(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    const nib_dialect *dialect = nib_family_dialect(checkpoint->family, checkpoint->container);
    const nib_stack *stack = nib_dialect_stack(dialect, role);
    nib_role_shape shape = nib_role_shape_of(&checkpoint->settings, role, layer);
    nib_tensor tensor = {
        .rows = shape.rows,
        .cols = shape.cols,
        .rope_head = dialect->rope_halves ? shape.rope_head : 0,
        .stored_rows = stack ? 0 : shape.rows,
        .lacks_one = nib_role_is_norm(role) && dialect->norms_lack_one,
    };
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        if (stack->roles[i] == role)
            tensor.first_row = tensor.stored_rows;
        tensor.stored_rows += nib_role_shape_of(&checkpoint->settings, stack->roles[i], layer).rows;
    }
    return tensor;
}

// `tensor` has its sizes. Leaves its name NULL if there is none to find.
static nib_status bind(const nib_checkpoint *checkpoint, const char *path, const char *module, const char *suffix,
                       bool is_required, nib_tensor *tensor, nib_error *err) {
    nib_stored *stored = nib_find_stored(checkpoint, module, suffix);
    if (!stored && is_required)
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s.%s", path, module, suffix);
    if (!stored)
        return NIB_OK;
    bool is_vector = tensor->cols == 1;
    if (!stored->layout || (is_vector && !nib_layout_is_float(stored->layout)))
        return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s is %s, a type that nibble does not run%s", path,
                        stored->name, stored->type, stored->layout ? " in norms and biases" : "");
    uint32_t rows = is_vector ? 1 : tensor->stored_rows, cols = is_vector ? tensor->stored_rows : tensor->cols;
    if (stored->planes != 1 || stored->rows != rows || stored->cols != cols)
        return nib_fail(
            err, NIB_BAD_FILE,
            "%s: tensor %s is %s%" PRIu64 " x %" PRIu64 ", but the settings call for %" PRIu32 " x %" PRIu32, path,
            stored->name, stored->planes != 1 ? "a stack of " : "", stored->rows, stored->cols, rows, cols);
    stored->used = true;
    tensor->name = stored->name;
    tensor->layout = stored->layout;
    tensor->places[NIB_DATA].file = stored->file;
    tensor->places[NIB_DATA].offset = stored->offset;
    return NIB_OK;
}

static bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// Beside a vision model, the text model's names have "language_model." before them, or in newer files after "model.".
static void name_module(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer, char *module, size_t size) {
    char alone[NIB_MAX_NAME / 2];
    nib_family_name_tensor(checkpoint->family, checkpoint->container, role, layer, alone, sizeof alone);
    if (checkpoint->has_vision && has_prefix(checkpoint->stored[0].name, "language_model."))
        snprintf(module, size, "language_model.%s", alone);
    else if (checkpoint->has_vision && has_prefix(alone, "model."))
        snprintf(module, size, "model.language_model.%s", alone + strlen("model."));
    else
        snprintf(module, size, "%s", alone);
}

static nib_status bind_role(nib_checkpoint *checkpoint, const char *path, nib_role role, uint32_t layer,
                            nib_error *err) {
    nib_tensor *weight = &checkpoint->layers[layer].weights[role], *bias = &checkpoint->layers[layer].biases[role];
    *weight = *bias = expect_tensor(checkpoint, role, layer);
    bias->cols = 1;
    if (weight->rows == 0)
        return NIB_OK;
    char module[MAX_MODULE_NAME];
    name_module(checkpoint, role, layer, module, sizeof module);

    nib_error why;
    if (checkpoint->scheme && !nib_role_is_norm(role) && nib_bind_grouped(checkpoint, module, weight, &why))
        return nib_fail(err, why.status, "%s: %s", path, why.message);
    bool may_be_missing = checkpoint->may_be_tied && (role == NIB_ROLE_EMBEDDING || role == NIB_ROLE_OUTPUT);
    if (!weight->name)
        NIB_TRY(bind(checkpoint, path, module, "weight", !may_be_missing, weight, err));
    const bool *has_bias = nib_role_bias_setting(&checkpoint->settings.layer[layer], role);
    if (has_bias && (*has_bias || checkpoint->takes_any_bias))
        NIB_TRY(bind(checkpoint, path, module, "bias", *has_bias, bias, err));
    return NIB_OK;
}

static nib_status bind_layer(nib_checkpoint *checkpoint, const char *path, uint32_t layer, nib_error *err) {
    for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
        NIB_TRY(bind_role(checkpoint, path, role, layer, err));
    // The settings also tell of the biases that only the tensors showed.
    for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
        if (checkpoint->layers[layer].biases[role].name)
            *nib_role_bias_setting(&checkpoint->settings.layer[layer], role) = true;
    return NIB_OK;
}

nib_status nib_bind_roles(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    checkpoint->layers = NIB_NEW(nib_layer_tensors, checkpoint->settings.layers);
    if (!checkpoint->layers)
        return nib_out_of_memory(err);
    for (uint32_t layer = 0; layer < checkpoint->settings.layers; layer++)
        NIB_TRY(bind_layer(checkpoint, path, layer, err));

    // Of a tied pair, some writers keep only the output's name.
    nib_tensor *outside = checkpoint->layers[0].weights;
    if (!outside[NIB_ROLE_EMBEDDING].name) {
        outside[NIB_ROLE_EMBEDDING] = outside[NIB_ROLE_OUTPUT];
        outside[NIB_ROLE_OUTPUT].name = NULL;
    }
    if (!outside[NIB_ROLE_EMBEDDING].name) {
        char module[MAX_MODULE_NAME];
        name_module(checkpoint, NIB_ROLE_EMBEDDING, 0, module, sizeof module);
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s.weight", path, module);
    }
    if (outside[NIB_ROLE_EMBEDDING].order)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has an embedding in activation order, which nibble does not run",
                        path);

    for (size_t i = 0; i < checkpoint->stored_count; i++)
        if (!checkpoint->stored[i].used)
            return nib_fail(err, NIB_UNSUPPORTED,
                            "%s holds tensor %s, which has no place in a %s model of its settings", path,
                            checkpoint->stored[i].name, checkpoint->family->name);
    return NIB_OK;
}
