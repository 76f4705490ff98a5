#include "formats/adapter.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/write_settings.h"
#include "formats/names.h"
#include "formats/safetensors/peft.h"

struct nib_adapter_file {
    nib_checkpoint *files; // only for its list of tensors
    const nib_settings *settings;
    nib_json *config;      // PEFT's
    double alpha;          // GGUF's
    nib_lora_pair **pairs; // [layer][role]
};

static nib_status read_gguf(nib_adapter_file *f, const char *path, nib_error *err) {
    NIB_TRY(nib_open_gguf_parts(f->files, path, err));
    const nib_gguf *gguf = f->files->parts[0];
    const char *theirs = nib_gguf_string(nib_gguf_get(gguf, "general.architecture"), NULL);
    f->files->family = nib_gguf_family_of(f->files);
    if (!nib_gguf_equals(nib_gguf_get(gguf, "adapter.type"), "lora") || !theirs)
        return nib_fail(err, NIB_BAD_FILE, "%s is not a LoRA adapter", path);
    if (strcmp(theirs, f->files->family->gguf.architecture) != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s is an adapter for %.64s, and the model is %s", path, theirs,
                        f->files->family->gguf.architecture);
    if (nib_gguf_key_under(gguf, "adapter.alora."))
        return nib_fail(err, NIB_UNSUPPORTED, "%s is an activated LoRA, which nibble does not run", path);
    nib_gguf_number(nib_gguf_get(gguf, "adapter.lora.alpha"), &f->alpha);
    return nib_list_gguf_tensors(f->files, path, err);
}

static nib_status find_container(const nib_source *source, const char *path, nib_container *container, nib_error *err) {
    bool is_peft = false;
    if (path && *path && nib_source_kind_of(source, path) != NIB_PATH_FILE)
        NIB_TRY(nib_source_has(source, path, NIB_PEFT_CONFIG, &is_peft, err));
    *container = NIB_CONTAINER_FOLDER;
    if (is_peft)
        return NIB_OK;
    nib_error why;
    nib_status status = nib_container_of(source, path, container, &why);
    if (!status && *container == NIB_CONTAINER_GGUF)
        return NIB_OK;
    if (status == NIB_IO_ERROR || status == NIB_BAD_ARGUMENT)
        return nib_fail(err, status, "%s", why.message);
    return nib_fail(err, NIB_BAD_FILE, "%s is neither a GGUF file nor a folder that has %s", path, NIB_PEFT_CONFIG);
}

static nib_status take_tensor(nib_stored *stored, uint64_t rows, uint64_t cols, nib_tensor *tensor, nib_error *err) {
    if (!stored->layout || nib_layout_is_grouped(stored->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is %s, a type that nibble does not run in adapters",
                        stored->name, stored->type);
    if (stored->planes != 1 || stored->rows != rows || stored->cols != cols)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "tensor %s is %" PRIu64 " x %" PRIu64 ", but this model calls for %" PRIu64 " x %" PRIu64,
                        stored->name, stored->rows, stored->cols, rows, cols);
    stored->used = true;
    *tensor = (nib_tensor){.name = stored->name,
                           .layout = stored->layout,
                           .rows = (uint32_t)rows,
                           .cols = (uint32_t)cols,
                           .factor = 1,
                           .places[NIB_DATA] = {stored->file, stored->offset},
                           .stored_rows = (uint32_t)rows,
                           .row_step = 1};
    return NIB_OK;
}

// Where one module holds several roles, each has the whole of A and its own rows of B.
static nib_status take_pair(const nib_adapter_file *f, const nib_form *form, nib_role role, uint32_t layer,
                            nib_stored *a, nib_stored *b, nib_lora_pair *pair, nib_error *err) {
    nib_role_shape shape = nib_role_shape_of(f->settings, role, layer);
    uint32_t first_row = 0, rows = 0, rank;
    for (uint32_t i = 0; i < form->count; i++) {
        first_row = form->roles[i] == role ? rows : first_row;
        rows += nib_role_shape_of(f->settings, form->roles[i], layer).rows;
    }
    NIB_TRY(nib_take_count((double)a->rows, NIB_MAX_RANK, "the rank", a->name, &rank, err));
    NIB_TRY(take_tensor(a, rank, shape.cols, &pair->a, err));
    NIB_TRY(take_tensor(b, rows, rank, &pair->b, err));
    pair->b.first_row = first_row;
    pair->b.rows = shape.rows;
    if (nib_family_dialect(f->files->family, f->files->container)->rope_halves)
        pair->b.rope = shape.rope;
    const nib_delta_settings *delta = &f->settings->layer[layer].mixer.delta;
    pair->value_heads = shape.value_heads;
    if (shape.value_heads.size && delta->are_heads_tiled != (f->files->container == NIB_CONTAINER_GGUF))
        pair->delta = delta;
    return NIB_OK;
}

static nib_status bind_pair(nib_adapter_file *f, const nib_naming *naming, nib_role role, uint32_t layer,
                            nib_error *err) {
    nib_role_shape shape = nib_role_shape_of(f->settings, role, layer);
    if (nib_role_kind_of(role) != NIB_KIND_MATRIX || !shape.rows || shape.experts)
        return NIB_OK;
    bool is_gguf = naming->container == NIB_CONTAINER_GGUF;
    nib_form form = nib_find_form(f->files, naming, role, layer);
    nib_module_name name = nib_name_module(naming, &form, layer, 0);
    nib_stored *a = nib_find_stored(f->files, name.text, is_gguf ? "weight.lora_a" : "lora_A.weight");
    nib_stored *b = nib_find_stored(f->files, name.text, is_gguf ? "weight.lora_b" : "lora_B.weight");
    if (!a && !b)
        return NIB_OK;
    if (!a || !b)
        return nib_fail(err, NIB_BAD_FILE, "it has only one of the two matrices for %s", name.text);
    nib_lora_pair *pair = f->pairs[(size_t)layer * NIB_ROLE_COUNT + role] = NIB_NEW(nib_lora_pair, 1);
    if (!pair)
        return nib_out_of_memory(err);
    NIB_TRY(take_pair(f, &form, role, layer, a, b, pair, err));
    double scale = f->alpha != 0 ? f->alpha / pair->a.rows : 1;
    if (!is_gguf)
        NIB_TRY(nib_peft_scale(f->config, name.text, pair->a.rows, &scale, err));
    pair->scale = (float)scale;
    return NIB_OK;
}

static nib_status bind_pairs(nib_adapter_file *f, nib_error *err) {
    nib_naming naming = nib_naming_of(f->files);
    for (uint32_t layer = 0; layer < f->settings->layers; layer++)
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
            NIB_TRY(bind_pair(f, &naming, role, layer, err));
    for (const nib_stored *s = f->files->stored; s < f->files->stored + f->files->stored_count; s++)
        if (!s->used)
            return nib_fail(err, NIB_UNSUPPORTED,
                            "tensor %s has no place: nibble adapts the matrices in this model's layers, but for "
                            "routers and experts",
                            s->name);
    return NIB_OK;
}

nib_status nib_adapter_file_open(const nib_source *source, const char *path, const nib_family *family,
                                 const nib_settings *settings, nib_adapter_file **file, nib_error *err) {
    nib_adapter_file *f = *file = NIB_NEW(nib_adapter_file, 1);
    if (!f)
        return nib_out_of_memory(err);
    f->settings = settings;
    f->files = NIB_NEW(nib_checkpoint, 1);
    f->pairs = NIB_NEW(nib_lora_pair *, (uint64_t)settings->layers * NIB_ROLE_COUNT);
    if (!f->files || !f->pairs)
        return nib_out_of_memory(err);
    f->files->source = source;
    f->files->family = family;
    f->files->settings = *settings;
    NIB_TRY(find_container(source, path, &f->files->container, err));
    NIB_TRY(f->files->container == NIB_CONTAINER_GGUF ? read_gguf(f, path, err)
                                                      : nib_read_peft(f->files, path, &f->config, err));
    NIB_TRY(nib_sort_stored(f->files, path, err));
    nib_status status = bind_pairs(f, err);
    if (status)
        nib_error_prefix(err, "%s", path);
    return status;
}

void nib_adapter_file_close(nib_adapter_file *f) {
    if (!f)
        return;
    for (size_t i = 0; f->pairs && i < (size_t)f->settings->layers * NIB_ROLE_COUNT; i++)
        free(f->pairs[i]);
    free((void *)f->pairs);
    nib_json_free(f->config);
    nib_checkpoint_close(f->files);
    free(f);
}

const nib_lora_pair *nib_adapter_file_pair(const nib_adapter_file *file, nib_role role, uint32_t layer) {
    return file->pairs[(size_t)layer * NIB_ROLE_COUNT + role];
}

// Puts the value heads among a matrix's rows or columns in the model's order.
static nib_status reorder_heads(const nib_lora_pair *pair, float *values, size_t rows, size_t cols, nib_error *err) {
    float *stored = NIB_NEW(float, rows *cols);
    if (!stored)
        return nib_out_of_memory(err);
    memcpy(stored, values, rows * cols * sizeof *values);
    for (size_t tiled = 0; tiled < rows * cols; tiled++) {
        uint32_t row = (uint32_t)(tiled / cols), column = (uint32_t)(tiled % cols);
        uint32_t *index = pair->value_heads.are_columns ? &column : &row;
        *index = nib_untiled_index(pair->delta, pair->value_heads, *index);
        size_t untiled = row * cols + column;
        if (pair->delta->are_heads_tiled)
            values[tiled] = stored[untiled];
        else
            values[untiled] = stored[tiled];
    }
    free(stored);
    return NIB_OK;
}

nib_status nib_lora_read(const nib_lora_pair *pair, float *a, float *b, nib_error *err) {
    NIB_TRY(nib_tensor_read(&pair->a, 0, pair->a.rows, NIB_LAYOUT_F32, a, err));
    NIB_TRY(nib_tensor_read(&pair->b, 0, pair->b.rows, NIB_LAYOUT_F32, b, err));
    bool is_finite = true;
    for (size_t i = 0; i < (size_t)pair->a.rows * pair->a.cols; i++)
        is_finite &= isfinite(a[i]) != 0;
    for (size_t i = 0; i < (size_t)pair->b.rows * pair->b.cols; i++) {
        b[i] *= pair->scale;
        is_finite &= isfinite(b[i]) != 0;
    }
    if (!is_finite)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s, or its partner, has a value that is not finite", pair->b.name);
    if (!pair->delta)
        return NIB_OK;
    return pair->value_heads.are_columns ? reorder_heads(pair, a, pair->a.rows, pair->a.cols, err)
                                         : reorder_heads(pair, b, pair->b.rows, pair->b.cols, err);
}
