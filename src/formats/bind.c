// Giving a model's stored tensors their roles.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "formats/names.h"
#include "formats/schemes/scheme.h"

typedef struct binder {
    nib_checkpoint *checkpoint;
    const char *path;
    nib_naming naming;
    const nib_dialect *dialect;
    bool norms_lack_one;
} binder;

// One role of one layer, and the form in which the files have it.
typedef struct wanted {
    nib_role role;
    uint32_t layer;
    nib_role_shape shape;
    nib_form form;
} wanted;

// A tensor with only its sizes, and its place among those that it is stored with, filled in.
static nib_tensor expect_tensor(const binder *b, const wanted *w) {
    bool is_folder = b->naming.container == NIB_CONTAINER_FOLDER;
    nib_tensor tensor = {
        .rows = w->shape.rows,
        .cols = w->shape.cols,
        .factor = 1,
        .rope = b->dialect->rope_halves ? w->shape.rope : (nib_rope_rows){0},
        .row_step = w->shape.experts && b->dialect->interleaves_experts ? w->form.count : 1,
        .value_heads = w->shape.value_heads,
    };
    if (nib_role_kind_of(w->role) == NIB_KIND_NORM && b->norms_lack_one)
        tensor.change = NIB_ADD_ONE;
    if (w->role == NIB_ROLE_DELTA_RATE && is_folder)
        tensor.change = NIB_NEGATED_EXP;
    for (uint32_t i = 0; i < w->form.count; i++) {
        if (w->form.roles[i] == w->role)
            tensor.first_row = tensor.row_step > 1 ? i : tensor.stored_rows;
        tensor.stored_rows += nib_role_shape_of(&b->checkpoint->settings, w->form.roles[i], w->layer).rows;
    }
    return tensor;
}

static const char *suffix_of(const wanted *w, bool is_bias) {
    return is_bias ? "bias" : nib_role_kind_of(w->role) == NIB_KIND_VECTOR ? NULL : "weight";
}

// In GGUF, a matrix in NVFP4 or FP8 may have a factor beside it.
static nib_status bind_gguf_factors(nib_binding *binding, nib_error *err) {
    nib_stored *factors = nib_find_stored(binding->checkpoint, binding->module, "scale");
    return factors ? nib_bind_factors(binding, factors, false, err) : NIB_OK;
}

static nib_status bind_module(const binder *b, const wanted *w, bool is_bias, nib_binding *binding, nib_error *err) {
    bool is_matrix = !is_bias && nib_role_is_matrix(w->role);
    if (is_matrix && b->checkpoint->scheme)
        NIB_TRY(nib_bind_grouped(binding, err));
    nib_stored *stored = nib_find_stored(b->checkpoint, binding->module, suffix_of(w, is_bias));
    if (!stored && nib_role_kind_of(w->role) == NIB_KIND_NORM) // the first BERT files' names
        stored = nib_find_stored(b->checkpoint, binding->module, is_bias ? "beta" : "gamma");
    if (binding->tensor.name || !stored)
        return NIB_OK;
    if (!is_matrix && stored->layout && !nib_layout_is_float(stored->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is %s, a type that nibble does not run in norms and biases",
                        stored->name, stored->type);
    bool is_gguf = b->naming.container == NIB_CONTAINER_GGUF;
    if (!stored->layout && !(is_matrix && is_gguf))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is %s, a type that nibble does not run", stored->name,
                        stored->type);
    bool is_parameter = w->form.name[strlen(w->form.name) - 1] == '_';
    NIB_TRY(nib_bind_plain(binding, stored, is_parameter ? b->dialect->transposition : NIB_NEVER_TRANSPOSED, err));
    bool has_factors = binding->tensor.layout == NIB_LAYOUT_NVFP4 || binding->tensor.layout == NIB_LAYOUT_FP8;
    // Gemma 4's converter has multiplied those of its experts' down matrices into their scales, which have that name.
    bool are_factors_taken =
        w->role == NIB_ROLE_EXPERT_DOWN && b->checkpoint->settings.layer[w->layer].feed_forward.experts.has_own_norms;
    if (has_factors) // nibble does not round activations to these types
        nib_ignore_stored(binding, "input_scale");
    return has_factors && !are_factors_taken ? bind_gguf_factors(binding, err) : NIB_OK;
}

static bool are_alike(const nib_tensor *a, const nib_tensor *b) {
    return a->layout == b->layout && a->group_size == b->group_size && a->scale_type == b->scale_type;
}

static nib_status check_expert(const nib_tensor *first, const nib_tensor *expert, nib_error *err) {
    if (expert->order)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is an expert in activation order, which nibble does not run",
                        expert->name);
    if (!are_alike(first, expert))
        return nib_fail(err, NIB_UNSUPPORTED, "tensors %s and %s differ in type; nibble needs a layer's experts alike",
                        first->name, expert->name);
    return NIB_OK;
}

static nib_status take_planes(const wanted *w, const nib_binding *binding, uint32_t first, nib_tensor **tensors,
                              nib_error *err) {
    *tensors = *tensors ? *tensors : NIB_NEW(nib_tensor, NIB_MAX(w->shape.experts, 1));
    if (!*tensors)
        return nib_out_of_memory(err);
    for (uint32_t plane = 0; plane < NIB_MAX(binding->planes, 1); plane++)
        NIB_TRY(nib_bound_plane(binding, plane, *tensors + first + plane, err));
    return w->shape.experts ? check_expert(*tensors, *tensors + first, err) : NIB_OK;
}

static nib_status fail_for_lack(const binder *b, const wanted *w, bool is_bias, nib_module_name name, nib_error *err) {
    const char *suffix = suffix_of(w, is_bias);
    size_t length = strlen(name.text);
    bool is_parameter = name.text[length - 1] == '_';
    if (is_parameter && !is_bias)
        name.text[length - 1] = 0;
    if (!suffix || (is_parameter && !is_bias))
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s", b->path, name.text);
    return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s%s%s", b->path, name.text, is_parameter ? "" : ".", suffix);
}

// Leaves *tensors NULL if the files have none, and need not.
static nib_status bind_tensors(const binder *b, const wanted *w, bool is_bias, bool is_required, nib_tensor **tensors,
                               nib_error *err) {
    uint32_t modules = strchr(w->form.name, '#') ? w->shape.experts : 1;
    nib_tensor expected = expect_tensor(b, w);
    expected.cols = is_bias ? 1 : expected.cols;
    for (uint32_t i = 0; i < modules; i++) {
        nib_module_name name = nib_name_module(&b->naming, &w->form, w->layer, i);
        nib_binding binding = {.checkpoint = b->checkpoint,
                               .module = name.text,
                               .planes = strchr(w->form.name, '#') ? 0 : w->shape.experts,
                               .tensor = expected};
        nib_error why;
        if (bind_module(b, w, is_bias, &binding, &why) ||
            (binding.tensor.name && take_planes(w, &binding, i, tensors, &why)))
            return nib_fail(err, why.status, "%s: %s", b->path, why.message);
        if (!binding.tensor.name)
            return is_required || i > 0 ? fail_for_lack(b, w, is_bias, name, err) : NIB_OK;
    }
    return NIB_OK;
}

static wanted want(const binder *b, nib_role role, uint32_t layer) {
    wanted w = {.role = role, .layer = layer, .shape = nib_role_shape_of(&b->checkpoint->settings, role, layer)};
    if (w.shape.rows)
        w.form = nib_find_form(b->checkpoint, &b->naming, role, layer);
    return w;
}

static nib_status bind_role(const binder *b, nib_role role, uint32_t layer, nib_error *err) {
    nib_checkpoint *checkpoint = b->checkpoint;
    nib_layer_tensors *tensors = &checkpoint->layers[layer];
    wanted w = want(b, role, layer);
    if (w.shape.rows == 0)
        return NIB_OK;
    bool may_be_missing = checkpoint->may_be_tied && (role == NIB_ROLE_EMBEDDING || role == NIB_ROLE_OUTPUT);
    may_be_missing |= role == NIB_ROLE_OUTPUT && checkpoint->settings.embedding.pooling;
    NIB_TRY(bind_tensors(b, &w, false, !may_be_missing, &tensors->weights[role], err));
    const bool *has_bias = nib_role_bias_setting(&checkpoint->settings, role, layer);
    if (has_bias && (*has_bias || checkpoint->takes_any_bias))
        NIB_TRY(bind_tensors(b, &w, true, *has_bias, &tensors->biases[role], err));
    return NIB_OK;
}

static nib_status repeat_keys_as_values(nib_tensor **tensors, nib_error *err) {
    if (!tensors[NIB_ROLE_K])
        return NIB_OK;
    nib_tensor *values = tensors[NIB_ROLE_V] = NIB_NEW(nib_tensor, 1);
    if (!values)
        return nib_out_of_memory(err);
    *values = *tensors[NIB_ROLE_K];
    values->rope = (nib_rope_rows){0};
    values->is_repeat = true;
    return NIB_OK;
}

// Files may hold the keys and values of a layer that reads another's.
static void ignore_own_cache(const binder *b, uint32_t layer) {
    static const nib_role roles[] = {NIB_ROLE_K, NIB_ROLE_V, NIB_ROLE_K_NORM};
    for (size_t i = 0, count; i < NIB_COUNT(roles); i++) {
        nib_form form;
        char prefix[NIB_MAX_NAME];
        nib_family_form(b->naming.family, b->naming.container, roles[i], 0, &form);
        nib_module_name name = nib_name_module(&b->naming, &form, layer, 0);
        snprintf(prefix, sizeof prefix, "%s.", name.text);
        for (nib_stored *stored = nib_stored_under(b->checkpoint, prefix, &count); count; count--)
            stored++->used = true;
    }
}

static nib_status bind_layer(const binder *b, uint32_t layer, nib_error *err) {
    nib_layer_settings *settings = &b->checkpoint->settings.layer[layer];
    nib_layer_tensors *tensors = &b->checkpoint->layers[layer];
    for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
        NIB_TRY(bind_role(b, role, layer, err));
    // The settings also tell of the biases that only the tensors showed.
    for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
        if (tensors->biases[role])
            *nib_role_bias_setting(&b->checkpoint->settings, role, layer) = true;
    if (settings->mixer.attention.shares_cache)
        ignore_own_cache(b, layer);
    if (!settings->mixer.attention.values_are_keys)
        return NIB_OK;
    NIB_TRY(repeat_keys_as_values(tensors->weights, err));
    return repeat_keys_as_values(tensors->biases, err);
}

// mlx-lm adds the one to Qwen3.5's norms when it turns the convolutions' axes round.
static bool has_turned_taps(const binder *b) {
    for (uint32_t layer = 0; layer < b->checkpoint->settings.layers; layer++) {
        wanted w = want(b, NIB_ROLE_DELTA_TAPS, layer);
        if (w.shape.rows) {
            nib_module_name name = nib_name_module(&b->naming, &w.form, layer, 0);
            const nib_stored *taps = nib_find_stored(b->checkpoint, name.text, "weight");
            return taps && taps->cols == 1;
        }
    }
    return false;
}

static nib_status settle_embeddings(const binder *b, nib_error *err) {
    nib_tensor **outside = b->checkpoint->layers[0].weights;
    // Of a tied pair, some writers keep only the output's name.
    if (!outside[NIB_ROLE_EMBEDDING]) {
        outside[NIB_ROLE_EMBEDDING] = outside[NIB_ROLE_OUTPUT];
        outside[NIB_ROLE_OUTPUT] = NULL;
    }
    if (!outside[NIB_ROLE_EMBEDDING]) {
        wanted w = want(b, NIB_ROLE_EMBEDDING, 0);
        return fail_for_lack(b, &w, false, nib_name_module(&b->naming, &w.form, 0, 0), err);
    }
    b->checkpoint->settings.embedding.is_only_use |= !outside[NIB_ROLE_OUTPUT] && !b->checkpoint->may_be_tied;
    const nib_tensor *per_layer = outside[NIB_ROLE_PER_LAYER_EMBEDDING];
    if (outside[NIB_ROLE_EMBEDDING]->order || (per_layer && per_layer->order))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has an embedding in activation order, which nibble does not run",
                        b->path);
    return NIB_OK;
}

// What an encoder's folder may have from its training, or for its own bookkeeping.
static bool is_spare(const nib_checkpoint *checkpoint, const char *name) {
    static const char *const parts[] = {"cls.", "lm_head.", "pooler.dense.", ".position_ids", ".token_type_ids"};
    if (checkpoint->container != NIB_CONTAINER_FOLDER || !checkpoint->settings.embedding.is_only_use)
        return false;
    for (size_t i = 0; i < NIB_COUNT(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return false;
}

void nib_free_layer_tensors(nib_layer_tensors *tensors) {
    for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
        free(tensors->weights[role]);
        free(tensors->biases[role]);
    }
}

// The head's layer is like the model's last with attention. The model runs as well without it, so a fault in it is only
// worth a warning.
static nib_status bind_draft_head(const binder *b, nib_error *err) {
    nib_settings *settings = &b->checkpoint->settings;
    uint32_t end = settings->layers;
    while (end > 0 && settings->layer[end - 1].mixer.kind != NIB_MIXER_ATTENTION)
        end--;
    if (!b->naming.family->may_have_draft_head || end == 0 || settings->layers == NIB_MAX_LAYERS)
        return NIB_OK;
    settings->layer[settings->layers] = settings->layer[end - 1];
    wanted input = want(b, NIB_ROLE_DRAFT_INPUT, settings->layers);
    if (!nib_has_module(b->checkpoint, nib_name_module(&b->naming, &input.form, input.layer, 0)))
        return NIB_OK;
    nib_error why;
    nib_status status = bind_layer(b, settings->layers, &why);
    settings->has_draft_head = status == NIB_OK;
    if (status == NIB_NO_MEMORY)
        return nib_out_of_memory(err);
    if (status)
        nib_warn(&b->checkpoint->warnings, "the draft head is left out: %s", why.message);
    return NIB_OK;
}

nib_status nib_bind_roles(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    binder b = {.checkpoint = checkpoint,
                .path = path,
                .naming = nib_naming_of(checkpoint),
                .dialect = nib_family_dialect(checkpoint->family, checkpoint->container)};
    b.norms_lack_one = b.dialect->norms_lack_one && !has_turned_taps(&b);
    checkpoint->layers = NIB_NEW(nib_layer_tensors, checkpoint->settings.layers + 1); // and a draft head
    if (!checkpoint->layers)
        return nib_out_of_memory(err);
    for (uint32_t layer = 0; layer < checkpoint->settings.layers; layer++)
        NIB_TRY(bind_layer(&b, layer, err));
    NIB_TRY(bind_draft_head(&b, err));
    NIB_TRY(settle_embeddings(&b, err));
    for (size_t i = 0; i < checkpoint->stored_count; i++)
        if (!checkpoint->stored[i].used && !is_spare(checkpoint, checkpoint->stored[i].name))
            return nib_fail(err, NIB_UNSUPPORTED,
                            "%s holds tensor %s, which has no place in a %s model of its settings", path,
                            checkpoint->stored[i].name, checkpoint->family->name);
    return NIB_OK;
}
