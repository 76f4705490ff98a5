// Writing a float model as a quantized GGUF file.
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/gguf/write_settings.h"
#include "formats/model_files.h"
#include "formats/names.h"
#include "model/quant.h"
#include "tokenizer/tokenizer.h"

enum { FILE_TYPE_Q4_0 = 2, FILE_TYPE_Q8_0 = 7, QUANTIZATION_VERSION = 2 };

typedef struct job {
    const char *path;
    nib_write_options options;
    nib_checkpoint *checkpoint;
    const nib_family *family; // as GGUF knows it
    nib_tokenizer *tokenizer;
    nib_gguf_writer writer;
    nib_rope_divisors rope_divisors;
} job;

// One role's tensor, or an expert's, with its rows in the order of the file that is being written.
static nib_status take_part(const job *j, const nib_tensor *tensor, uint32_t layer, nib_tensor *part, nib_error *err) {
    const nib_delta_settings *delta = &nib_checkpoint_settings(j->checkpoint)->layer[layer].mixer.delta;
    if (!nib_layout_is_float(tensor->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "%s is quantized already: tensor %s is %s", j->path, tensor->name,
                        nib_layout_traits_of(tensor->layout)->name);
    *part = *tensor;
    if (j->family->gguf.rope_halves)
        part->rope = (nib_rope_rows){0};
    if (tensor->value_heads.size && !delta->are_heads_tiled)
        part->tiling = delta;
    return NIB_OK;
}

static nib_gguf_shape shape_of(const job *j, const nib_form *form, uint32_t layer, bool is_bias) {
    const nib_settings *settings = nib_checkpoint_settings(j->checkpoint);
    nib_role_shape role = nib_role_shape_of(settings, form->roles[0], layer);
    nib_gguf_shape shape = {0};
    for (uint32_t i = 1; i < form->count; i++)
        role.rows += nib_role_shape_of(settings, form->roles[i], layer).rows;
    if (!is_bias && role.cols > 1)
        shape.dims[shape.rank++] = role.cols;
    if (form->roles[0] != NIB_ROLE_DENSE_ROUTER) // its one row is stored as a vector
        shape.dims[shape.rank++] = role.rows;
    if (role.experts)
        shape.dims[shape.rank++] = role.experts;
    return shape;
}

static nib_layout layout_of(const job *j, nib_role role, bool is_bias, const nib_tensor *tensor) {
    bool stays_f32 = is_bias || !nib_role_is_matrix(role) || role == NIB_ROLE_ROUTER || role == NIB_ROLE_DENSE_ROUTER;
    nib_layout layout = stays_f32 ? NIB_LAYOUT_F32 : nib_quant_layout(j->options.quant, role, tensor);
    return nib_layout_is_float(layout) && tensor->value_heads.are_columns ? NIB_LAYOUT_F32 : layout;
}

// Adds the tensor that starts with this role, if there is one.
static nib_status add_tensor(job *j, nib_role role, uint32_t layer, bool is_bias, nib_error *err) {
    const nib_tensor *(*find)(const nib_checkpoint *, nib_role, uint32_t) =
        is_bias ? nib_checkpoint_bias : nib_checkpoint_weight;
    const nib_tensor *first = find(j->checkpoint, role, layer);
    nib_form form;
    nib_family_form(j->family, NIB_CONTAINER_GGUF, role, 0, &form);
    if (!first || first->is_repeat || form.roles[0] != role)
        return NIB_OK;
    nib_module_name module =
        nib_name_module(&(nib_naming){.family = j->family, .container = NIB_CONTAINER_GGUF}, &form, layer, 0);
    const char *suffix = is_bias ? ".bias" : nib_role_kind_of(role) == NIB_KIND_VECTOR ? "" : ".weight";
    char name[NIB_MAX_NAME];
    snprintf(name, sizeof name, "%s%s", module.text, suffix);
    nib_layout layout = layout_of(j, role, is_bias, first);
    uint32_t experts = nib_role_shape_of(nib_checkpoint_settings(j->checkpoint), role, layer).experts;
    for (uint32_t i = 0; i < NIB_MAX(experts, 1) * form.count; i++) {
        const nib_tensor *tensors = find(j->checkpoint, form.roles[i % form.count], layer);
        nib_tensor part;
        if (!tensors)
            return nib_fail(err, NIB_UNSUPPORTED, "%s has a bias for only part of %s", j->path, module.text);
        NIB_TRY(take_part(j, &tensors[i / form.count], layer, &part, err));
        if (i == 0)
            nib_gguf_add_tensor(&j->writer, name, shape_of(j, &form, layer, is_bias), &part, layout);
        else
            nib_gguf_add_part(&j->writer, &part, layout);
    }
    return NIB_OK;
}

static nib_status gather(job *j, const nib_new_file *output, nib_error *err) {
    NIB_TRY(nib_checkpoint_open(j->options.source, j->path, &j->checkpoint, err));
    NIB_TRY(nib_checkpoint_check_output(j->checkpoint, j->path, output, err));
    nib_checkpoint_log_warnings(j->checkpoint, j->options.log, j->options.log_user);
    const nib_settings *s = nib_checkpoint_settings(j->checkpoint);
    j->family = nib_gguf_family_of(j->checkpoint);
    nib_gguf_set_text(&j->writer, "general.architecture", j->family->gguf.architecture);
    nib_gguf_set_u32(&j->writer, "general.file_type",
                     j->options.quant == NIB_QUANT_Q8 ? FILE_TYPE_Q8_0 : FILE_TYPE_Q4_0);
    nib_gguf_set_u32(&j->writer, "general.quantization_version", QUANTIZATION_VERSION);
    NIB_TRY(nib_gguf_add_settings(&j->writer, j->checkpoint, j->path, &j->rope_divisors, err));
    for (uint32_t layer = 0; layer < nib_stored_layers(s); layer++) {
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
            NIB_TRY(add_tensor(j, role, layer, false, err));
            NIB_TRY(add_tensor(j, role, layer, true, err));
        }
    }
    NIB_TRY(nib_tokenizer_open_from(j->options.source, j->path, &j->tokenizer, err));
    nib_tokenizer_log_warnings(j->tokenizer, j->options.log, j->options.log_user);
    nib_status status =
        nib_tokenizer_write_gguf(j->tokenizer, j->family->gguf.architecture, s->vocabulary, &j->writer, err);
    if (status)
        nib_error_prefix(err, "the tokenizer of %s cannot be written to GGUF", j->path);
    return status;
}

nib_status nib_model_write_into(const char *path, nib_new_file *output, const nib_write_options *options,
                                nib_error *err) {
    job j = {.path = path};
    if (options)
        NIB_TRY(NIB_READ_STRUCT(nib_write_options, &j.options, options, err));
    if ((uint32_t)j.options.quant > NIB_QUANT_Q8)
        return nib_fail(err, NIB_BAD_ARGUMENT, "quant is %d, needs to be NIB_QUANT_Q4 or NIB_QUANT_Q8",
                        j.options.quant);
    j.options.quant = j.options.quant ? j.options.quant : NIB_QUANT_Q4;
    nib_status status = gather(&j, output, err);
    if (!status)
        status = nib_gguf_write(&j.writer, output, &j.options, err);
    nib_gguf_writer_free(&j.writer);
    nib_tokenizer_close(j.tokenizer);
    nib_checkpoint_close(j.checkpoint);
    return status;
}

nib_status nib_model_write(const char *path, const char *out_path, const nib_write_options *options, nib_error *err) {
    nib_new_file *output;
    NIB_TRY(nib_new_file_create(out_path, &output, err));
    nib_status status = nib_model_write_into(path, output, options, err);
    if (!status)
        status = nib_new_file_commit(output, err);
    nib_new_file_close(output);
    return status;
}
