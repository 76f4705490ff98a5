// Writing a float model as a quantized GGUF file.
#include <stdio.h>

#include "base/error.h"
#include "base/layouts.h"
#include "formats/gguf/write_settings.h"
#include "formats/model_files.h"
#include "model/quant.h"
#include "tokenizer/tokenizer.h"

enum { FILE_TYPE_Q4_0 = 2, FILE_TYPE_Q8_0 = 7, QUANTIZATION_VERSION = 2, GGUF_NAME_SIZE = 64 };

typedef struct job {
    const char *path;
    nib_write_options options;
    nib_checkpoint *checkpoint;
    const nib_family *family; // as GGUF knows it
    nib_tokenizer *tokenizer;
    nib_gguf_writer writer;
    nib_rope_divisors rope_divisors;
} job;

static nib_status add_tensor(job *j, nib_role role, uint32_t layer, bool is_bias, nib_error *err) {
    const nib_tensor *tensor = (is_bias ? nib_checkpoint_bias : nib_checkpoint_weight)(j->checkpoint, role, layer);
    if (!tensor || tensor->first_row) // the first of a stack brings the rest
        return NIB_OK;
    if (!nib_layout_is_float(tensor->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "%s is quantized already: tensor %s is %s", j->path, tensor->name,
                        nib_layout_traits_of(tensor->layout)->name);
    char module[GGUF_NAME_SIZE - sizeof ".weight"], name[GGUF_NAME_SIZE];
    nib_family_name_tensor(j->family, NIB_CONTAINER_GGUF, role, layer, module, sizeof module);
    snprintf(name, sizeof name, "%s.%s", module, is_bias ? "bias" : "weight");
    bool is_matrix = !is_bias && !nib_role_is_norm(role);
    nib_layout layout = is_matrix ? nib_quant_layout(j->options.quant, role, tensor) : NIB_LAYOUT_F32;
    nib_tensor ordered = j->family->gguf.rope_halves ? nib_tensor_as_stored(tensor) : *tensor;
    nib_gguf_add_tensor(&j->writer, name, &ordered, layout, is_matrix);
    return NIB_OK;
}

static nib_status gather(job *j, const nib_new_file *output, nib_error *err) {
    NIB_TRY(nib_checkpoint_open(j->path, &j->checkpoint, err));
    NIB_TRY(nib_checkpoint_check_output(j->checkpoint, j->path, output, err));
    nib_checkpoint_log_warnings(j->checkpoint, j->options.log, j->options.log_user);
    const nib_settings *s = nib_checkpoint_settings(j->checkpoint);
    j->family = nib_gguf_family_of(j->checkpoint);
    nib_gguf_set_text(&j->writer, "general.architecture", j->family->gguf.architecture);
    nib_gguf_set_u32(&j->writer, "general.file_type",
                     j->options.quant == NIB_QUANT_Q8 ? FILE_TYPE_Q8_0 : FILE_TYPE_Q4_0);
    nib_gguf_set_u32(&j->writer, "general.quantization_version", QUANTIZATION_VERSION);
    NIB_TRY(nib_gguf_add_settings(&j->writer, j->checkpoint, j->path, &j->rope_divisors, err));
    for (uint32_t layer = 0; layer < s->layers; layer++) {
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
            NIB_TRY(add_tensor(j, role, layer, false, err));
            NIB_TRY(add_tensor(j, role, layer, true, err));
        }
    }
    NIB_TRY(nib_tokenizer_open(j->path, &j->tokenizer, err));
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
