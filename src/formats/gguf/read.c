// A model's settings and tensors from a GGUF file.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/layers.h"
#include "formats/reader.h"
#include "formats/rope.h"

// By ggml's number. nibble runs those that have a layout of the same name.
static const char type_names[][8] = {
    "F32",    "F16",   "Q4_0",  "Q4_1",   "",      "",      "Q5_0",    "Q5_1",   "Q8_0",    "Q8_1",
    "Q2_K",   "Q3_K",  "Q4_K",  "Q5_K",   "Q6_K",  "Q8_K",  "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
    "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",    "I16",   "I32",     "I64",    "F64",     "IQ1_M",
    "BF16",   "",      "",      "",       "TQ1_0", "TQ2_0", "",        "",       "",        "MXFP4",
};

enum { USUAL_ROPE_BASE = 10000 }; // llama.cpp's default, whatever the architecture

static const char ORIGINAL_CONTEXT[] = "rope.scaling.original_context_length";

// The keys that start with the architecture's name.
typedef struct keys {
    const nib_gguf *gguf;
    const char *architecture, *path;
} keys;

static const nib_gguf_value *get(const keys *from, const char *key) {
    char full[128];
    snprintf(full, sizeof full, "%s.%s", from->architecture, key);
    return nib_gguf_get(from->gguf, full);
}

// NaN if the value is no number.
static double number_or(const keys *from, const char *key, double fallback) {
    const nib_gguf_value *value = get(from, key);
    double number;
    return !value ? fallback : nib_gguf_number(value, &number) ? number : NAN;
}

static nib_status take_count(const keys *from, const char *key, double fallback, uint32_t limit, uint32_t *count,
                             nib_error *err) {
    return nib_take_count(number_or(from, key, fallback), limit, key, from->path, count, err);
}

static nib_status take_positive(const keys *from, const char *key, double fallback, double *number, nib_error *err) {
    return nib_take_positive(number_or(from, key, fallback), key, from->path, number, err);
}

// Refuses a key that is there with any value but the one that changes nothing.
static nib_status refuse_unless(const keys *from, const char *key, double neutral, const char *feature,
                                nib_error *err) {
    double value = number_or(from, key, neutral);
    if (value != neutral)
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses %s (%s is %g), which nibble does not run", from->path, feature,
                        key, value);
    return NIB_OK;
}

static nib_status read_model_sizes(const keys *from, nib_settings *settings, nib_error *err) {
    NIB_TRY(refuse_unless(from, "expert_count", 0, "a mixture of experts", err));
    NIB_TRY(refuse_unless(from, "final_logit_softcapping", 0, "capped logits", err));
    NIB_TRY(take_count(from, "block_count", NAN, NIB_MAX_LAYERS, &settings->layers, err));
    NIB_TRY(take_count(from, "context_length", NAN, NIB_MAX_CONTEXT, &settings->trained_context, err));
    NIB_TRY(take_count(from, "embedding_length", NAN, NIB_MAX_WIDTH, &settings->width, err));
    double epsilon;
    NIB_TRY(take_positive(from, "attention.layer_norm_rms_epsilon", NAN, &epsilon, err));
    settings->norm_epsilon = (float)epsilon;
    return NIB_OK;
}

static nib_status read_layers(const keys *from, const nib_family *family, nib_settings *settings, nib_error *err) {
    nib_layer_settings layer = family->layer;
    nib_attention_settings *attention = &layer.mixer.attention;
    NIB_TRY(take_count(from, "feed_forward_length", NAN, NIB_MAX_WIDTH, &layer.feed_forward.dense.width, err));
    NIB_TRY(take_count(from, "attention.head_count", NAN, NIB_MAX_HEADS, &attention->heads, err));
    NIB_TRY(take_count(from, "attention.head_count_kv", attention->heads, NIB_MAX_HEADS, &attention->kv_heads, err));
    if (get(from, "attention.key_length"))
        NIB_TRY(take_count(from, "attention.key_length", NAN, NIB_MAX_WIDTH, &attention->head_size, err));
    NIB_TRY(nib_start_layers(settings, family, layer, from->path, err));
    NIB_TRY(refuse_unless(from, "attention.value_length", settings->layer[0].mixer.attention.head_size,
                          "values of another size than keys", err));

    nib_gguf_windows windows = {.pattern = family->defaults.sliding_window_pattern};
    if (windows.pattern)
        NIB_TRY(take_count(from, "attention.sliding_window_pattern", windows.pattern, NIB_MAX_LAYERS, &windows.pattern,
                           err));
    if (family->gguf_has.sliding_window)
        NIB_TRY(nib_take_window(number_or(from, "attention.sliding_window", 0), from->path, &windows.tokens, err));
    for (uint32_t i = 0; i < settings->layers; i++)
        nib_gguf_apply_layer_rules(family, settings, windows, i, &settings->layer[i]);
    return NIB_OK;
}

static nib_status scale_yarn(const keys *from, double factor, nib_settings *settings, nib_error *err) {
    nib_yarn yarn = {.factor = factor, .whole_pairs = true};
    NIB_TRY(refuse_unless(from, "rope.scaling.yarn_log_multiplier", 0, "yarn with mscale", err));
    NIB_TRY(refuse_unless(from, "rope.scaling.yarn_attn_factor", 1, "yarn with a factor of its own", err));
    NIB_TRY(take_positive(from, ORIGINAL_CONTEXT, settings->trained_context, &yarn.original_context, err));
    NIB_TRY(take_positive(from, "rope.scaling.yarn_beta_fast", NIB_YARN_FAST_TURNS, &yarn.fast_turns, err));
    NIB_TRY(take_positive(from, "rope.scaling.yarn_beta_slow", NIB_YARN_SLOW_TURNS, &yarn.slow_turns, err));
    nib_rope_scale_scores(settings, pow(nib_rope_scale_yarn(settings, yarn), 2));
    return NIB_OK;
}

// llama3 and longrope scaling are in tensors.
static nib_status read_rope_scaling(const keys *from, nib_settings *settings, nib_error *err) {
    const nib_gguf_value *kind = get(from, "rope.scaling.type");
    bool is_linear = !kind || nib_gguf_equals(kind, "linear"), is_yarn = nib_gguf_equals(kind, "yarn");
    if (!is_linear && !is_yarn && !nib_gguf_equals(kind, "none") && !nib_gguf_equals(kind, "longrope")) {
        const char *name = nib_gguf_string(kind, NULL);
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s uses rope scaling \"%.64s\"; nibble runs none, linear, yarn and longrope", from->path,
                        name ? name : "?");
    }
    double factor;
    NIB_TRY(take_positive(from, "rope.scaling.attn_factor", 1, &factor, err));
    settings->rope_source.gain = factor;
    nib_rope_scale_scores(settings, factor * factor);
    const char *key = get(from, "rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
    if ((!is_linear && !is_yarn) || number_or(from, key, 0) == 0)
        return NIB_OK;
    NIB_TRY(take_positive(from, key, NAN, &factor, err));
    if (is_yarn)
        return scale_yarn(from, factor, settings, err);
    nib_rope_scale_linear(settings, factor);
    return NIB_OK;
}

static nib_status read_rope(const keys *from, const nib_family *family, nib_settings *settings, nib_error *err) {
    nib_rope_source *source = &settings->rope_source;
    uint32_t head_size = settings->layer[0].mixer.attention.head_size;
    double windowed_base = family->defaults.rope_local_base_freq;
    NIB_TRY(refuse_unless(from, "rope.dimension_count", head_size, "rope on part of a head", err));
    NIB_TRY(take_positive(from, "rope.freq_base", USUAL_ROPE_BASE, &source->base, err));
    if (windowed_base != 0)
        NIB_TRY(take_positive(from, "rope.freq_base_swa", windowed_base, &source->windowed_base, err));
    nib_rope_start(settings, head_size);
    return read_rope_scaling(from, settings, err);
}

static nib_status apply_rope_divisors(const nib_stored *stored, nib_rope kind, nib_settings *settings, nib_error *err) {
    const char *path = nib_file_path(stored->file);
    uint32_t pairs = settings->rope[kind].pairs;
    if (stored->layout != NIB_LAYOUT_F32 || stored->planes != 1 || stored->rows != 1 || stored->cols != pairs)
        return nib_fail(err, NIB_BAD_FILE, "%s: tensor %s needs to be %" PRIu32 " F32 values", path, stored->name,
                        pairs);
    float divisors[NIB_MAX_HEAD_SIZE / 2];
    NIB_TRY(nib_file_read(stored->file, stored->offset, divisors, pairs * sizeof *divisors, err));
    for (uint32_t pair = 0; pair < pairs; pair++) {
        double divisor;
        NIB_TRY(nib_take_positive(divisors[pair], stored->name, path, &divisor, err));
        settings->rope[kind].frequencies[pair] /= divisor;
    }
    return NIB_OK;
}

static nib_status read_tensor(nib_checkpoint *checkpoint, const keys *from, const nib_file *file,
                              const nib_gguf_tensor *record, nib_error *err) {
    const char *path = nib_file_path(file);
    if (record->type >= NIB_COUNT(type_names) || !*type_names[record->type])
        return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s has the unknown type %" PRIu32, path, record->name,
                        record->type);
    nib_stored stored = {
        .name = record->name,
        .planes = nib_sat_mul(record->dims[3], record->dims[2]),
        .rows = record->dims[1],
        .cols = record->dims[0],
        .file = file,
        .offset = record->offset,
    };
    NIB_TRY(nib_take_layout(type_names[record->type], path, &stored, err));
    if (strcmp(stored.name, "rope_freqs.weight") == 0 || strcmp(stored.name, "rope_factors_short.weight") == 0) {
        NIB_TRY(apply_rope_divisors(&stored, NIB_ROPE_MAIN, &checkpoint->settings, err));
        stored.used = true;
    }
    if (strcmp(stored.name, "rope_factors_long.weight") == 0) {
        NIB_TRY(apply_rope_divisors(&stored, NIB_ROPE_LONG, &checkpoint->settings, err));
        NIB_TRY(take_count(from, ORIGINAL_CONTEXT, NAN, NIB_MAX_CONTEXT, &checkpoint->settings.short_context, err));
        stored.used = true;
    }
    // The key for the vocabulary's size is optional, and so is the tokenizer.
    if (strcmp(stored.name, "token_embd.weight") == 0)
        NIB_TRY(nib_take_count((double)stored.rows, NIB_MAX_VOCABULARY, "the vocabulary's size", path,
                               &checkpoint->settings.vocabulary, err));
    return nib_add_stored(checkpoint, &stored, err);
}

nib_status nib_read_gguf(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    NIB_TRY(nib_open_gguf_parts(checkpoint, path, err));
    const nib_gguf *gguf = checkpoint->parts[0];
    keys from = {
        .gguf = gguf, .architecture = nib_gguf_string(nib_gguf_get(gguf, "general.architecture"), NULL), .path = path};
    if (!from.architecture)
        return nib_fail(err, NIB_BAD_FILE, "%s holds no model: it has no general.architecture", path);
    NIB_TRY(nib_family_find(NIB_CONTAINER_GGUF, from.architecture, path, &checkpoint->family, err));
    NIB_TRY(read_model_sizes(&from, &checkpoint->settings, err));
    NIB_TRY(read_layers(&from, checkpoint->family, &checkpoint->settings, err));
    NIB_TRY(read_rope(&from, checkpoint->family, &checkpoint->settings, err));
    // GGUF has no keys for these: the tensors that are there decide.
    checkpoint->may_be_tied = checkpoint->takes_any_bias = true;

    for (size_t part = 0; part < checkpoint->part_count; part++) {
        size_t count;
        const nib_gguf_tensor *records = nib_gguf_tensors(checkpoint->parts[part], &count);
        for (size_t i = 0; i < count; i++)
            NIB_TRY(read_tensor(checkpoint, &from, nib_gguf_file(checkpoint->parts[part]), &records[i], err));
    }
    if (checkpoint->settings.vocabulary == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor token_embd.weight", path);
    return NIB_OK;
}
