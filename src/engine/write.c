// Writing a float model as a quantized GGUF file.
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "engine/quant.h"
#include "engine/tokenizer.h"
#include "formats/family.h"
#include "ops/weight.h"

#define ARCHITECTURE "llama"
#define KEY(name) ARCHITECTURE "." name

enum { FILE_TYPE_Q4_0 = 2, FILE_TYPE_Q8_0 = 7, QUANTIZATION_VERSION = 2 };

typedef struct job {
    const char *path;
    nib_write_options options;
    nib_checkpoint *checkpoint;
    nib_tokenizer *tokenizer;
    nib_gguf_writer writer;
    float rope_divisors[NIB_MAX_HEAD_SIZE / 2];
} job;

static nib_status check_settings(const nib_settings *s, const char *path, nib_error *err) {
    if (strcmp(s->family, "llama") != 0 && strcmp(s->family, "mistral") != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%s is a %s model; nibble writes only llama and mistral ones", path,
                        s->family);
    if (s->attention_gain != 1)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has rope that scales attention, which nibble does not write", path);
    if (s->longest_sequence)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has a sliding window or longrope, which nibble does not write", path);
    return NIB_OK;
}

static bool is_one(double ratio) {
    return fabs(ratio - 1) < 1e-6;
}

// The settings hold only the frequencies. The first gives any linear scaling and the second the base; divisors make up
// whatever those two leave, as they do for Llama 3.
static void add_rope(job *j, const nib_settings *s) {
    float factor = (float)(1 / s->rope[0]);
    double found = pow(s->rope[0] / s->rope[1], s->head_size / 2.0);
    float base = found >= 1 && found < FLT_MAX ? (float)found : 10000;
    nib_gguf_set_u32(&j->writer, KEY("rope.dimension_count"), s->head_size);
    nib_gguf_set_f32(&j->writer, KEY("rope.freq_base"), base);
    if (factor != 1) {
        nib_gguf_set_text(&j->writer, KEY("rope.scaling.type"), "linear");
        nib_gguf_set_f32(&j->writer, KEY("rope.scaling.factor"), factor);
    }
    bool needed = false;
    for (uint32_t pair = 0; pair < s->head_size / 2; pair++) {
        j->rope_divisors[pair] = (float)(pow(base, -2.0 * pair / s->head_size) / factor / s->rope[pair]);
        needed |= !is_one(j->rope_divisors[pair]);
    }
    if (needed)
        nib_gguf_add_floats(&j->writer, "rope_freqs.weight", j->rope_divisors, s->head_size / 2);
}

static void add_settings(job *j, const nib_settings *s) {
    const struct {
        const char *key;
        uint32_t value;
    } counts[] = {
        {"general.file_type", j->options.quant == NIB_QUANT_Q8 ? FILE_TYPE_Q8_0 : FILE_TYPE_Q4_0},
        {"general.quantization_version", QUANTIZATION_VERSION},
        {KEY("block_count"), s->layers},
        {KEY("context_length"), s->trained_context},
        {KEY("vocab_size"), s->vocabulary},
        {KEY("embedding_length"), s->width},
        {KEY("feed_forward_length"), s->ffn_width},
        {KEY("attention.head_count"), s->heads},
        {KEY("attention.head_count_kv"), s->kv_heads},
        {KEY("attention.key_length"), s->head_size},
        {KEY("attention.value_length"), s->head_size},
    };
    nib_gguf_set_text(&j->writer, "general.architecture", ARCHITECTURE);
    for (size_t i = 0; i < NIB_COUNT(counts); i++)
        nib_gguf_set_u32(&j->writer, counts[i].key, counts[i].value);
    nib_gguf_set_f32(&j->writer, KEY("attention.layer_norm_rms_epsilon"), s->norm_epsilon);
    add_rope(j, s);
}

static nib_status add_tensor(job *j, const nib_names *names, nib_role role, uint32_t layer, bool is_bias,
                             nib_error *err) {
    const nib_tensor *tensor = (is_bias ? nib_checkpoint_bias : nib_checkpoint_weight)(j->checkpoint, role, layer);
    if (!tensor)
        return NIB_OK;
    if (!nib_layout_is_float(tensor->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "%s is quantized already: tensor %s is %s", j->path, tensor->name,
                        nib_layout_traits_of(tensor->layout)->name);
    char prefix[24] = "", name[64];
    if (role >= NIB_ROLE_ATTENTION_NORM)
        snprintf(prefix, sizeof prefix, "%s%u.", names->layer_prefix, layer);
    snprintf(name, sizeof name, "%s%s.%s", prefix, names->roles[role], is_bias ? "bias" : "weight");
    bool is_matrix =
        !is_bias && role != NIB_ROLE_OUTPUT_NORM && role != NIB_ROLE_ATTENTION_NORM && role != NIB_ROLE_FFN_NORM;
    nib_layout layout = is_matrix ? nib_quant_layout(j->options.quant, role, tensor) : NIB_LAYOUT_F32;
    nib_gguf_add_tensor(&j->writer, name, tensor, layout, is_matrix);
    return NIB_OK;
}

static nib_status gather(job *j, nib_error *err) {
    const nib_family *family;
    NIB_TRY(nib_checkpoint_open(j->path, &j->checkpoint, err));
    const nib_settings *s = nib_checkpoint_settings(j->checkpoint);
    NIB_TRY(check_settings(s, j->path, err));
    NIB_TRY(nib_family_find(NIB_CONTAINER_GGUF, ARCHITECTURE, j->path, &family, err));
    add_settings(j, s);
    const nib_names *names = family->dialects[NIB_CONTAINER_GGUF].names;
    for (uint32_t layer = 0; layer < s->layers; layer++) {
        for (nib_role role = layer ? NIB_ROLE_ATTENTION_NORM : 0; role < NIB_ROLE_COUNT; role++) {
            NIB_TRY(add_tensor(j, names, role, layer, false, err));
            NIB_TRY(add_tensor(j, names, role, layer, true, err));
        }
    }
    NIB_TRY(nib_tokenizer_open(j->path, &j->tokenizer, err));
    nib_status status = nib_tokenizer_write_gguf(j->tokenizer, s->vocabulary, &j->writer, err);
    if (status)
        nib_error_prefix(err, "the tokenizer of %s cannot be written to GGUF", j->path);
    return status;
}

nib_status nib_model_write(const char *path, const char *out_path, const nib_write_options *options, nib_error *err) {
    job j = {path};
    if (options)
        NIB_TRY(NIB_READ_STRUCT(nib_write_options, &j.options, options, err));
    if ((uint32_t)j.options.quant > NIB_QUANT_Q8)
        return nib_fail(err, NIB_BAD_ARGUMENT, "quant is %d, needs to be NIB_QUANT_Q4 or NIB_QUANT_Q8",
                        j.options.quant);
    j.options.quant = j.options.quant ? j.options.quant : NIB_QUANT_Q4;
    nib_status status = gather(&j, err);
    if (!status)
        status = nib_gguf_write(&j.writer, out_path, &j.options, err);
    nib_gguf_writer_free(&j.writer);
    nib_tokenizer_close(j.tokenizer);
    nib_checkpoint_close(j.checkpoint);
    return status;
}
