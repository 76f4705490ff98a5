#include "formats/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/reader.h"

nib_status nib_checkpoint_add(nib_checkpoint *checkpoint, nib_stored *tensor, nib_error *err) {
    const char *path = nib_file_path(tensor->file);
    const nib_layout_traits *traits = nib_layout_traits_of(tensor->layout);
    if (tensor->cols % traits->block_values != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s: tensor %s has rows of %" PRIu64 ", which are not whole blocks of %s",
                        path, tensor->name, tensor->cols, traits->name);
    uint64_t row_size = nib_sat_mul(tensor->cols / traits->block_values, traits->block_bytes);
    tensor->size = nib_sat_mul(nib_sat_mul(tensor->planes, tensor->rows), row_size);
    if (nib_sat_add(tensor->offset, tensor->size) > nib_file_size(tensor->file))
        return nib_fail(err, NIB_BAD_FILE, "%s is cut short: it ends at byte %" PRIu64 ", before the end of tensor %s",
                        path, nib_file_size(tensor->file), tensor->name);
    if (checkpoint->stored_count == NIB_MAX_TENSORS)
        return nib_fail(err, NIB_BAD_FILE, "%s takes the model past the limit of %d tensors", path, NIB_MAX_TENSORS);
    if (!NIB_RESERVE(checkpoint->stored, checkpoint->stored_capacity, checkpoint->stored_count + 1))
        return nib_out_of_memory(err);
    nib_stored *copy = &checkpoint->stored[checkpoint->stored_count++];
    *copy = *tensor;
    copy->name = nib_copy_text(tensor->name, strlen(tensor->name));
    return copy->name ? NIB_OK : nib_out_of_memory(err);
}

static int compare_places(const void *left, const void *right) {
    const nib_stored *a = left, *b = right;
    if (a->file != b->file)
        return strcmp(nib_file_path(a->file), nib_file_path(b->file));
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static int compare_to_name(const void *name, const void *stored) {
    return strcmp(name, ((const nib_stored *)stored)->name);
}

static int compare_names(const void *a, const void *b) {
    return compare_to_name(((const nib_stored *)a)->name, b);
}

// Leaves the tensors sorted by name.
static nib_status check_distinct(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    nib_stored *stored = checkpoint->stored;
    size_t count = checkpoint->stored_count;
    if (count == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s holds no tensors", path);
    qsort(stored, count, sizeof *stored, compare_places);
    for (size_t i = 1; i < count; i++)
        if (stored[i].file == stored[i - 1].file && stored[i].offset - stored[i - 1].offset < stored[i - 1].size)
            return nib_fail(err, NIB_BAD_FILE, "%s is damaged: tensors %s and %s overlap",
                            nib_file_path(stored[i].file), stored[i - 1].name, stored[i].name);
    qsort(stored, count, sizeof *stored, compare_names);
    for (size_t i = 1; i < count; i++)
        if (compare_names(&stored[i - 1], &stored[i]) == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s holds tensor %s twice", path, stored[i].name);
    return NIB_OK;
}

static bool is_in_layers(nib_role role) {
    return role >= NIB_ROLE_ATTENTION_NORM;
}

typedef struct shape {
    uint32_t rows, cols, rope_head;
    uint32_t rows_before, rows_after; // of other roles in the same tensor
} shape;

static shape shape_of(const nib_settings *settings, const nib_dialect *dialect, nib_role role) {
    uint32_t width = settings->width, rope_head = dialect->rope_halves ? settings->head_size : 0;
    uint32_t q_width = settings->heads * settings->head_size, kv_width = settings->kv_heads * settings->head_size;
    switch (role) {
    case NIB_ROLE_EMBEDDING:
    case NIB_ROLE_OUTPUT:
        return (shape){.rows = settings->vocabulary, .cols = width};
    case NIB_ROLE_Q:
        return (shape){.rows = q_width, .cols = width, .rope_head = rope_head};
    case NIB_ROLE_K:
        return (shape){.rows = kv_width, .cols = width, .rope_head = rope_head};
    case NIB_ROLE_V:
        return (shape){.rows = kv_width, .cols = width};
    case NIB_ROLE_ATTENTION_OUTPUT:
        return (shape){.rows = width, .cols = q_width};
    case NIB_ROLE_GATE:
    case NIB_ROLE_UP:
        return (shape){.rows = settings->ffn_width, .cols = width};
    case NIB_ROLE_DOWN:
        return (shape){.rows = width, .cols = settings->ffn_width};
    default:
        return (shape){.rows = 1, .cols = width};
    }
}

static shape stacked_shape_of(const nib_settings *settings, const nib_dialect *dialect, nib_role role) {
    shape whole = shape_of(settings, dialect, role);
    for (nib_role other = 0; other < NIB_ROLE_COUNT; other++)
        if (other != role && strcmp(dialect->names->roles[other], dialect->names->roles[role]) == 0)
            *(other < role ? &whole.rows_before : &whole.rows_after) += shape_of(settings, dialect, other).rows;
    return whole;
}

static nib_presence bias_presence(const nib_checkpoint *checkpoint, nib_role role) {
    if (role == NIB_ROLE_Q || role == NIB_ROLE_K || role == NIB_ROLE_V)
        return checkpoint->qkv_biases;
    if (role == NIB_ROLE_ATTENTION_OUTPUT)
        return checkpoint->attention_output_biases;
    return role == NIB_ROLE_GATE || role == NIB_ROLE_UP || role == NIB_ROLE_DOWN ? checkpoint->ffn_biases : NIB_ABSENT;
}

// Leaves `tensor` alone if there is none to find.
static nib_status bind(nib_checkpoint *checkpoint, const char *path, const char *stem, const char *suffix,
                       nib_presence presence, shape wanted, nib_tensor *tensor, nib_error *err) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", stem, suffix);
    nib_stored *stored = bsearch(name, checkpoint->stored, checkpoint->stored_count, sizeof *stored, compare_to_name);
    if (!stored && presence == NIB_REQUIRED)
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor %s", path, name);
    if (!stored || presence == NIB_ABSENT)
        return NIB_OK;
    uint32_t rows = wanted.rows_before + wanted.rows + wanted.rows_after;
    if (stored->planes != 1 || stored->rows != rows || stored->cols != wanted.cols)
        return nib_fail(
            err, NIB_BAD_FILE,
            "%s: tensor %s is %s%" PRIu64 " x %" PRIu64 ", but the settings call for %" PRIu32 " x %" PRIu32, path,
            name, stored->planes != 1 ? "a stack of " : "", stored->rows, stored->cols, rows, wanted.cols);
    stored->used = true;
    *tensor = (nib_tensor){
        .name = stored->name,
        .layout = stored->layout,
        .rows = wanted.rows,
        .cols = wanted.cols,
        .file = stored->file,
        .offset = stored->offset + stored->size / rows * wanted.rows_before,
        .rope_head = wanted.rope_head,
    };
    return NIB_OK;
}

static nib_status bind_role(nib_checkpoint *checkpoint, const char *path, const nib_dialect *dialect, nib_role role,
                            uint32_t layer, nib_error *err) {
    char stem[96];
    if (is_in_layers(role))
        snprintf(stem, sizeof stem, "%s%" PRIu32 ".%s", dialect->names->layer_prefix, layer,
                 dialect->names->roles[role]);
    else
        snprintf(stem, sizeof stem, "%s", dialect->names->roles[role]);

    nib_tensor *weight = &checkpoint->layers[layer].weights[role], *bias = &checkpoint->layers[layer].biases[role];
    shape wanted = stacked_shape_of(&checkpoint->settings, dialect, role);
    bool may_be_tied = role == NIB_ROLE_EMBEDDING || role == NIB_ROLE_OUTPUT;
    NIB_TRY(
        bind(checkpoint, path, stem, "weight", may_be_tied ? checkpoint->output : NIB_REQUIRED, wanted, weight, err));

    shape vector = {.rows = 1, .cols = wanted.rows, .rope_head = wanted.rope_head};
    NIB_TRY(bind(checkpoint, path, stem, "bias", bias_presence(checkpoint, role), vector, bias, err));
    // As a column, a bias is cut and reordered by rows just like its matrix.
    bias->rows = wanted.rows;
    bias->cols = 1;
    if (bias->name && nib_layout_traits_of(bias->layout)->block_values != 1)
        return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s is %s; nibble reads only float biases", path, bias->name,
                        nib_layout_traits_of(bias->layout)->name);
    return NIB_OK;
}

static nib_status bind_roles(nib_checkpoint *checkpoint, const char *path, const nib_dialect *dialect, nib_error *err) {
    checkpoint->layers = NIB_NEW(nib_layer_tensors, checkpoint->settings.layers);
    if (!checkpoint->layers)
        return nib_out_of_memory(err);
    for (uint32_t layer = 0; layer < checkpoint->settings.layers; layer++)
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
            if (layer == 0 || is_in_layers(role))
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

    for (size_t i = 0; i < checkpoint->stored_count; i++)
        if (!checkpoint->stored[i].used)
            return nib_fail(err, NIB_UNSUPPORTED,
                            "%s holds tensor %s, which has no place in a %s model of its settings", path,
                            checkpoint->stored[i].name, checkpoint->family->name);
    return NIB_OK;
}

static nib_status describe(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    nib_container container;
    NIB_TRY(nib_container_of(path, &container, err));
    if (container == NIB_CONTAINER_GGUF) {
        NIB_TRY(nib_read_gguf(checkpoint, path, err));
    } else {
        NIB_TRY(nib_read_config(checkpoint, path, err));
        NIB_TRY(nib_read_safetensors(checkpoint, path, err));
    }
    nib_settings *settings = &checkpoint->settings;
    settings->family = checkpoint->family->name;
    if (settings->longest_sequence)
        settings->trained_context = NIB_MIN(settings->trained_context, settings->longest_sequence);
    NIB_TRY(check_distinct(checkpoint, path, err));
    return bind_roles(checkpoint, path, &checkpoint->family->dialects[container], err);
}

nib_status nib_checkpoint_open(const char *path, nib_checkpoint **checkpoint, nib_error *err) {
    *checkpoint = NIB_NEW(nib_checkpoint, 1);
    nib_status status = *checkpoint ? describe(*checkpoint, path, err) : nib_out_of_memory(err);
    if (status != NIB_OK) {
        nib_checkpoint_close(*checkpoint);
        *checkpoint = NULL;
    }
    return status;
}

void nib_checkpoint_close(nib_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->stored_count; i++)
        free((char *)checkpoint->stored[i].name);
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        nib_file_close(checkpoint->shards[i]);
    for (size_t i = 0; i < checkpoint->part_count; i++)
        nib_gguf_close(checkpoint->parts[i]);
    free(checkpoint->stored);
    free(checkpoint->layers);
    free(checkpoint);
}

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint) {
    return &checkpoint->settings;
}

const nib_tensor *nib_checkpoint_weight(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    const nib_tensor *weight = &checkpoint->layers[layer].weights[role];
    return weight->name ? weight : NULL;
}

const nib_tensor *nib_checkpoint_bias(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    const nib_tensor *bias = &checkpoint->layers[layer].biases[role];
    return bias->name ? bias : NULL;
}
