// Writing a float model as a quantized GGUF file.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/families/family.h"
#include "model/quant.h"
#include "tokenizer/tokenizer.h"

enum { FILE_TYPE_Q4_0 = 2, FILE_TYPE_Q8_0 = 7, QUANTIZATION_VERSION = 2 };

typedef struct job {
    const char *path;
    nib_write_options options;
    nib_checkpoint *checkpoint;
    const nib_family *family; // as GGUF knows it
    const nib_dialect *dialect;
    nib_tokenizer *tokenizer;
    nib_gguf_writer writer;
    float rope_divisors[2][NIB_MAX_HEAD_SIZE / 2];
    char key[96];
} job;

// Lasts until the next call.
static const char *key(job *j, const char *name) {
    snprintf(j->key, sizeof j->key, "%s.%s", j->dialect->architecture, name);
    return j->key;
}

static bool is_one(double ratio) {
    return fabs(ratio - 1) < 1e-6;
}

static bool is_every(uint32_t layer, uint32_t interval) {
    return interval && (layer + 1) % interval == 0;
}

// What GGUF has no key for, its readers take from the architecture. NULL if they would be right.
static const char *find_lost_setting(const nib_family *family, const nib_settings *s) {
    const nib_rope_source *rope = &s->rope_source;
    for (uint32_t layer = 0; layer < s->layers; layer++) {
        if (s->unroped[layer] != is_every(layer, family->unroped_every))
            return "layers without rope";
        if (s->windowed[layer] != (s->window && !family->window_is_opt_in && !is_every(layer, family->full_every)))
            return "layers with a sliding window";
    }
    if (rope->has_odd_yarn)
        return "settings of yarn";
    if (s->short_context && strcmp(family->name, "phi3") != 0)
        return "longrope";
    if (family->defaults.query_scalar != 0 && !is_one(s->attention_gain / nib_gguf_query_gain(family, s)))
        return "query_pre_attn_scalar";
    return NULL;
}

static nib_status refuse_setting(const job *j, const char *what, nib_error *err) {
    return nib_fail(err, NIB_UNSUPPORTED, "%s: a GGUF file of %s cannot describe its %s", j->path,
                    j->dialect->architecture, what);
}

// They make up whatever the base and the factor leave. Returns whether that is anything.
static bool find_divisors(const nib_settings *s, nib_rope kind, float *divisors) {
    bool needed = false;
    for (uint32_t pair = 0; pair < s->head_size / 2; pair++) {
        double plain = pow(s->rope_source.base, -2.0 * pair / s->head_size) / s->rope_source.factor;
        divisors[pair] = (float)(plain / s->ropes[kind][pair]);
        needed |= !is_one(divisors[pair]);
    }
    return needed;
}

static nib_status add_rope(job *j, const nib_settings *s, nib_error *err) {
    const nib_rope_source *rope = &s->rope_source;
    uint32_t original_context = s->short_context ? s->short_context : (uint32_t)fmin(rope->yarn_context, UINT32_MAX);
    nib_gguf_set_u32(&j->writer, key(j, "rope.dimension_count"), s->head_size);
    nib_gguf_set_f32(&j->writer, key(j, "rope.freq_base"), (float)rope->base);
    if (rope->windowed_base != 0)
        nib_gguf_set_f32(&j->writer, key(j, "rope.freq_base_swa"), (float)rope->windowed_base);
    if (rope->factor != 1) {
        nib_gguf_set_text(&j->writer, key(j, "rope.scaling.type"), rope->yarn_context != 0 ? "yarn" : "linear");
        nib_gguf_set_f32(&j->writer, key(j, "rope.scaling.factor"), (float)rope->factor);
    }
    if (original_context)
        nib_gguf_set_u32(&j->writer, key(j, "rope.scaling.original_context_length"), original_context);
    if (rope->gain != 1)
        nib_gguf_set_f32(&j->writer, key(j, "rope.scaling.attn_factor"), (float)rope->gain);

    bool divided = find_divisors(s, NIB_ROPE_MAIN, j->rope_divisors[0]) && rope->yarn_context == 0;
    if (s->short_context) {
        find_divisors(s, NIB_ROPE_LONG, j->rope_divisors[1]);
        nib_gguf_add_floats(&j->writer, "rope_factors_short.weight", j->rope_divisors[0], s->head_size / 2);
        nib_gguf_add_floats(&j->writer, "rope_factors_long.weight", j->rope_divisors[1], s->head_size / 2);
    } else if (divided && strcmp(j->family->name, "llama") != 0) {
        return refuse_setting(j, "rope scaling", err);
    } else if (divided) {
        nib_gguf_add_floats(&j->writer, "rope_freqs.weight", j->rope_divisors[0], s->head_size / 2);
    }
    return NIB_OK;
}

static nib_status add_settings(job *j, const nib_settings *s, nib_error *err) {
    const struct {
        const char *key;
        uint32_t value;
    } counts[] = {
        {"block_count", s->layers},
        {"context_length", s->trained_context},
        {"vocab_size", s->vocabulary},
        {"embedding_length", s->width},
        {"feed_forward_length", s->ffn_width},
        {"attention.head_count", s->heads},
        {"attention.head_count_kv", s->kv_heads},
        {"attention.key_length", s->head_size},
        {"attention.value_length", s->head_size},
    };
    const char *lost = find_lost_setting(j->family, s);
    if (lost)
        return refuse_setting(j, lost, err);
    nib_gguf_set_text(&j->writer, "general.architecture", j->dialect->architecture);
    nib_gguf_set_u32(&j->writer, "general.file_type",
                     j->options.quant == NIB_QUANT_Q8 ? FILE_TYPE_Q8_0 : FILE_TYPE_Q4_0);
    nib_gguf_set_u32(&j->writer, "general.quantization_version", QUANTIZATION_VERSION);
    for (size_t i = 0; i < NIB_COUNT(counts); i++)
        nib_gguf_set_u32(&j->writer, key(j, counts[i].key), counts[i].value);
    if (s->window && !j->family->window_is_opt_in)
        nib_gguf_set_u32(&j->writer, key(j, "attention.sliding_window"), s->window);
    nib_gguf_set_f32(&j->writer, key(j, "attention.layer_norm_rms_epsilon"), s->norm_epsilon);
    return add_rope(j, s, err);
}

static nib_status add_tensor(job *j, nib_role role, uint32_t layer, bool is_bias, nib_error *err) {
    const nib_tensor *tensor = (is_bias ? nib_checkpoint_bias : nib_checkpoint_weight)(j->checkpoint, role, layer);
    const nib_names *names = j->dialect->names;
    if (!tensor || tensor->first_row) // the first of a stack brings the rest
        return NIB_OK;
    if (!nib_layout_is_float(tensor->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "%s is quantized already: tensor %s is %s", j->path, tensor->name,
                        nib_layout_traits_of(tensor->layout)->name);
    char prefix[24] = "", name[64];
    if (role >= NIB_ROLE_ATTENTION_NORM)
        snprintf(prefix, sizeof prefix, "%s%u.", names->layer_prefix, layer);
    snprintf(name, sizeof name, "%s%s.%s", prefix, names->roles[role], is_bias ? "bias" : "weight");
    bool is_matrix = !is_bias && !nib_role_is_norm(role);
    nib_layout layout = is_matrix ? nib_quant_layout(j->options.quant, role, tensor) : NIB_LAYOUT_F32;
    nib_tensor ordered = j->dialect->rope_halves ? nib_tensor_as_stored(tensor) : *tensor;
    nib_gguf_add_tensor(&j->writer, name, &ordered, layout, is_matrix);
    return NIB_OK;
}

static nib_status gather(job *j, nib_error *err) {
    NIB_TRY(nib_checkpoint_open(j->path, &j->checkpoint, err));
    const nib_settings *s = nib_checkpoint_settings(j->checkpoint);
    const char *architecture = strcmp(s->family, "mistral") == 0 ? "llama" : s->family;
    NIB_TRY(nib_family_find(NIB_CONTAINER_GGUF, architecture, j->path, &j->family, err));
    j->dialect = &j->family->dialects[NIB_CONTAINER_GGUF];
    NIB_TRY(add_settings(j, s, err));
    for (uint32_t layer = 0; layer < s->layers; layer++) {
        for (nib_role role = layer ? NIB_ROLE_ATTENTION_NORM : 0; role < NIB_ROLE_COUNT; role++) {
            NIB_TRY(add_tensor(j, role, layer, false, err));
            NIB_TRY(add_tensor(j, role, layer, true, err));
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
