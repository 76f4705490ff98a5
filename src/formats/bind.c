// Giving a model's stored tensors their roles.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "formats/reader.h"

static bool is_in_layers(nib_role role) {
    return role >= NIB_ROLE_ATTENTION_NORM;
}

// A tensor with only its sizes filled in.
static nib_tensor shape_of(const nib_settings *settings, const nib_dialect *dialect, nib_role role) {
    uint32_t width = settings->width, rope_head = dialect->rope_halves ? settings->head_size : 0;
    uint32_t q_width = settings->heads * settings->head_size, kv_width = settings->kv_heads * settings->head_size;
    switch (role) {
    case NIB_ROLE_EMBEDDING:
    case NIB_ROLE_OUTPUT:
        return (nib_tensor){.rows = settings->vocabulary, .cols = width};
    case NIB_ROLE_Q:
        return (nib_tensor){.rows = q_width, .cols = width, .rope_head = rope_head};
    case NIB_ROLE_K:
        return (nib_tensor){.rows = kv_width, .cols = width, .rope_head = rope_head};
    case NIB_ROLE_V:
        return (nib_tensor){.rows = kv_width, .cols = width};
    case NIB_ROLE_ATTENTION_OUTPUT:
        return (nib_tensor){.rows = width, .cols = q_width};
    case NIB_ROLE_GATE:
    case NIB_ROLE_UP:
        return (nib_tensor){.rows = settings->ffn_width, .cols = width};
    case NIB_ROLE_DOWN:
        return (nib_tensor){.rows = width, .cols = settings->ffn_width};
    case NIB_ROLE_Q_NORM:
    case NIB_ROLE_K_NORM:
        return (nib_tensor){.rows = settings->head_size, .cols = 1, .rope_head = rope_head};
    default:
        return (nib_tensor){.rows = width, .cols = 1};
    }
}

static nib_tensor stacked_shape_of(const nib_settings *settings, const nib_dialect *dialect, nib_role role) {
    nib_tensor tensor = shape_of(settings, dialect, role);
    const char *const *names = dialect->names->roles;
    for (nib_role other = 0; other < NIB_ROLE_COUNT; other++) {
        uint32_t rows =
            names[other] && strcmp(names[other], names[role]) == 0 ? shape_of(settings, dialect, other).rows : 0;
        tensor.first_row += other < role ? rows : 0;
        tensor.stored_rows += rows;
    }
    return tensor;
}

static nib_presence bias_presence(const nib_checkpoint *checkpoint, nib_role role) {
    if (role == NIB_ROLE_Q || role == NIB_ROLE_K || role == NIB_ROLE_V)
        return checkpoint->qkv_biases;
    if (role == NIB_ROLE_ATTENTION_OUTPUT)
        return checkpoint->attention_output_biases;
    return role == NIB_ROLE_GATE || role == NIB_ROLE_UP || role == NIB_ROLE_DOWN ? checkpoint->ffn_biases : NIB_ABSENT;
}

// `tensor` has its sizes. Leaves its name NULL if there is none to find.
static nib_status bind(const nib_checkpoint *checkpoint, const char *path, const char *module, const char *suffix,
                       nib_presence presence, nib_tensor *tensor, nib_error *err) {
    nib_stored *stored = nib_find_stored(checkpoint, module, suffix);
    if (!stored && presence == NIB_REQUIRED)
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s.%s", path, module, suffix);
    if (!stored || presence == NIB_ABSENT)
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
static void name_module(const nib_checkpoint *checkpoint, const nib_names *names, nib_role role, uint32_t layer,
                        char *module, size_t size) {
    const char *start = is_in_layers(role) ? names->layer_prefix : names->roles[role], *prefix = "";
    if (checkpoint->has_vision && has_prefix(checkpoint->stored[0].name, "language_model.")) {
        prefix = "language_model.";
    } else if (checkpoint->has_vision && has_prefix(start, "model.")) {
        prefix = "model.language_model.";
        start += strlen("model.");
    }
    if (is_in_layers(role))
        snprintf(module, size, "%s%s%" PRIu32 ".%s", prefix, start, layer, names->roles[role]);
    else
        snprintf(module, size, "%s%s", prefix, start);
}

static nib_status bind_role(nib_checkpoint *checkpoint, const char *path, const nib_dialect *dialect, nib_role role,
                            uint32_t layer, nib_error *err) {
    char module[NIB_MAX_NAME - 32];
    name_module(checkpoint, dialect->names, role, layer, module, sizeof module);
    nib_tensor *weight = &checkpoint->layers[layer].weights[role], *bias = &checkpoint->layers[layer].biases[role];
    *weight = *bias = stacked_shape_of(&checkpoint->settings, dialect, role);
    weight->lacks_one = nib_role_is_norm(role) && dialect->norms_lack_one;
    bias->cols = 1;

    nib_error why;
    if (checkpoint->scheme && !nib_role_is_norm(role) && nib_bind_grouped(checkpoint, module, weight, &why))
        return nib_fail(err, why.status, "%s: %s", path, why.message);
    bool may_be_tied = role == NIB_ROLE_EMBEDDING || role == NIB_ROLE_OUTPUT;
    if (!weight->name)
        NIB_TRY(bind(checkpoint, path, module, "weight", may_be_tied ? checkpoint->output : NIB_REQUIRED, weight, err));
    nib_presence presence = bias_presence(checkpoint, role);
    if (presence == NIB_ABSENT && checkpoint->has_spare_biases && is_in_layers(role) && !nib_role_is_norm(role))
        presence = NIB_OPTIONAL;
    return bind(checkpoint, path, module, "bias", presence, bias, err);
}

nib_status nib_bind_roles(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    const nib_dialect *dialect = &checkpoint->family->dialects[checkpoint->container];
    checkpoint->layers = NIB_NEW(nib_layer_tensors, checkpoint->settings.layers);
    if (!checkpoint->layers)
        return nib_out_of_memory(err);
    for (uint32_t layer = 0; layer < checkpoint->settings.layers; layer++)
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
            if (dialect->names->roles[role] && (layer == 0 || is_in_layers(role)))
                NIB_TRY(bind_role(checkpoint, path, dialect, role, layer, err));

    // Of a tied pair, some writers keep only the output's name.
    nib_tensor *outside = checkpoint->layers[0].weights;
    if (!outside[NIB_ROLE_EMBEDDING].name) {
        outside[NIB_ROLE_EMBEDDING] = outside[NIB_ROLE_OUTPUT];
        outside[NIB_ROLE_OUTPUT].name = NULL;
    }
    if (!outside[NIB_ROLE_EMBEDDING].name)
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s.weight", path,
                        dialect->names->roles[NIB_ROLE_EMBEDDING]);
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
