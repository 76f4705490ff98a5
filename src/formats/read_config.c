// A model's settings from a Hugging Face folder's config.json. Defaults and precedence are those of transformers.
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/json.h"
#include "formats/reader.h"

// One object of the file.
typedef struct keys {
    const nib_json *object;
    const char *path;
} keys;

// NULL for a null too.
static const nib_json *get(const keys *from, const char *key) {
    const nib_json *value = nib_json_get(from->object, key);
    return nib_json_kind_of(value) == NIB_JSON_NULL ? NULL : value;
}

static const char *spelling(const nib_json *value) {
    const char *text = nib_json_string(value, NULL);
    return text ? text : "?";
}

// NaN if the value is no number.
static double number_or(const keys *from, const char *key, double fallback) {
    const nib_json *value = get(from, key);
    double number;
    return !value ? fallback : nib_json_number(value, &number) ? number : NAN;
}

static nib_status take_count(const keys *from, const char *key, double fallback, uint32_t limit, uint32_t *count,
                             nib_error *err) {
    return nib_take_count(number_or(from, key, fallback), limit, key, from->path, count, err);
}

static nib_status take_positive(const keys *from, const char *key, double fallback, double *number, nib_error *err) {
    return nib_take_positive(number_or(from, key, fallback), key, from->path, number, err);
}

static nib_status refuse_features(const keys *config, const nib_family *family, nib_error *err) {
    const nib_json *quantization = get(config, "quantization_config"), *activation = get(config, "hidden_act");
    const nib_json *method = nib_json_get(quantization, "quant_method");
    if (quantization || get(config, "quantization"))
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s describes quantized weights (%.64s); nibble reads folders of float ones", config->path,
                        method         ? spelling(method)
                        : quantization ? "quantization_config"
                                       : "quantization");
    if (activation && !nib_json_equals(activation, "silu"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses the activation \"%.64s\"; nibble runs %s with silu",
                        config->path, spelling(activation), family->name);
    return NIB_OK;
}

static nib_status read_sizes(const keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    NIB_TRY(take_count(config, "num_hidden_layers", 32, NIB_MAX_LAYERS, &settings->layers, err));
    NIB_TRY(take_count(config, "vocab_size", 32000, NIB_MAX_VOCABULARY, &settings->vocabulary, err));
    NIB_TRY(take_count(config, "max_position_embeddings", family->defaults.context, NIB_MAX_CONTEXT,
                       &settings->trained_context, err));
    NIB_TRY(take_count(config, "hidden_size", 4096, NIB_MAX_WIDTH, &settings->width, err));
    NIB_TRY(take_count(config, "intermediate_size", 11008, NIB_MAX_WIDTH, &settings->ffn_width, err));
    NIB_TRY(take_count(config, "num_attention_heads", family->defaults.heads, NIB_MAX_HEADS, &settings->heads, err));
    NIB_TRY(take_count(config, "num_key_value_heads", settings->heads, NIB_MAX_HEADS, &settings->kv_heads, err));
    if (get(config, "head_dim"))
        NIB_TRY(take_count(config, "head_dim", NAN, NIB_MAX_WIDTH, &settings->head_size, err));
    double epsilon;
    NIB_TRY(take_positive(config, "rms_norm_eps", family->defaults.norm_epsilon, &epsilon, err));
    settings->norm_epsilon = (float)epsilon;
    return NIB_OK;
}

static nib_status scale_linear(const keys *rope, nib_settings *settings, nib_error *err) {
    double factor;
    NIB_TRY(take_positive(rope, "factor", NAN, &factor, err));
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++)
        settings->rope[pair] /= factor;
    return NIB_OK;
}

static nib_status take_original_context(const keys *config, const keys *rope, const nib_settings *settings,
                                        double *context, nib_error *err) {
    const char *key = "original_max_position_embeddings";
    return take_positive(config, key, number_or(rope, key, settings->trained_context), context, err);
}

// Rope's sines and cosines times a factor are the scores times its square.
static nib_status take_gain(const keys *rope, double usual, nib_settings *settings, nib_error *err) {
    double factor;
    NIB_TRY(take_positive(rope, "attention_factor", usual, &factor, err));
    settings->attention_gain = factor * factor;
    return NIB_OK;
}

static nib_status scale_yarn(const keys *config, const keys *rope, double base, nib_settings *settings,
                             nib_error *err) {
    nib_yarn yarn = {base, .whole_pairs = !get(rope, "truncate") || nib_json_is_true(get(rope, "truncate"))};
    if (get(rope, "mscale") && get(rope, "mscale_all_dim"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses yarn with mscale, which nibble does not run", rope->path);
    NIB_TRY(take_original_context(config, rope, settings, &yarn.original_context, err));
    NIB_TRY(take_positive(rope, "factor", settings->trained_context / yarn.original_context, &yarn.factor, err));
    NIB_TRY(take_positive(rope, "beta_fast", 32, &yarn.fast_turns, err));
    NIB_TRY(take_positive(rope, "beta_slow", 1, &yarn.slow_turns, err));
    return take_gain(rope, nib_scale_yarn(settings, yarn), settings, err);
}

// Only the short factors, which hold within the original context.
static nib_status scale_longrope(const keys *config, const keys *rope, nib_settings *settings, nib_error *err) {
    const nib_json *divisors = get(rope, "short_factor");
    double context, factor;
    NIB_TRY(take_original_context(config, rope, settings, &context, err));
    NIB_TRY(take_positive(rope, "factor", settings->trained_context / context, &factor, err));
    if (nib_json_count(divisors) != settings->head_size / 2)
        return nib_fail(err, NIB_BAD_FILE, "%s: short_factor needs %u numbers", rope->path, settings->head_size / 2);
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++) {
        double divisor = NAN;
        nib_json_number(nib_json_at(divisors, pair), &divisor);
        NIB_TRY(nib_take_positive(divisor, "a value of short_factor", rope->path, &divisor, err));
        settings->rope[pair] /= divisor;
    }
    NIB_TRY(nib_limit_sequence(settings, context, "original_max_position_embeddings", rope->path, err));
    return take_gain(rope, factor > 1 ? sqrt(1 + log(factor) / log(context)) : 1, settings, err);
}

// Pairs that turned many times in the original context keep their speed, those that turned few are slowed.
static nib_status scale_llama3(const keys *config, const keys *rope, nib_settings *settings, nib_error *err) {
    double factor, few, many, context;
    NIB_TRY(take_positive(rope, "factor", NAN, &factor, err));
    NIB_TRY(take_positive(rope, "low_freq_factor", NAN, &few, err));
    NIB_TRY(take_positive(rope, "high_freq_factor", NAN, &many, err));
    NIB_TRY(take_original_context(config, rope, settings, &context, err));
    if (many < few)
        return nib_fail(err, NIB_BAD_FILE, "%s: high_freq_factor is below low_freq_factor", rope->path);
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++) {
        double turns = context * settings->rope[pair] / (2 * M_PI);
        double kept = turns <= few ? 0 : turns >= many ? 1 : (turns - few) / (many - few);
        settings->rope[pair] *= kept + (1 - kept) / factor;
    }
    return NIB_OK;
}

// Older files have rope_theta beside rope_scaling; newer ones have everything in rope_parameters.
static nib_status read_rope(const keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    const nib_json *old = get(config, "rope_scaling");
    bool old_is_empty = !old || (nib_json_kind_of(old) == NIB_JSON_OBJECT && nib_json_count(old) == 0);
    const char *key = old_is_empty ? "rope_parameters" : "rope_scaling";
    keys rope = {get(config, key), config->path};
    if (rope.object && nib_json_kind_of(rope.object) != NIB_JSON_OBJECT)
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is not an object", config->path, key);
    for (nib_json_member member = {0}; nib_json_next(rope.object, &member);)
        if (nib_json_kind_of(member.value) == NIB_JSON_OBJECT)
            return nib_fail(err, NIB_UNSUPPORTED, "%s uses rope that differs by layer, which nibble does not run",
                            config->path);
    if (number_or(&rope, "partial_rotary_factor", number_or(config, "partial_rotary_factor", 1)) != 1)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s uses rope on part of a head (partial_rotary_factor), which nibble does not run",
                        config->path);

    double base;
    NIB_TRY(
        take_positive(&rope, "rope_theta", number_or(config, "rope_theta", family->defaults.rope_base), &base, err));
    NIB_TRY(nib_settings_complete(settings, base, config->path, err));
    const nib_json *kind = get(&rope, "rope_type") ? get(&rope, "rope_type") : get(&rope, "type");
    if (!kind || nib_json_equals(kind, "default"))
        return NIB_OK;
    if (nib_json_equals(kind, "linear"))
        return scale_linear(&rope, settings, err);
    if (nib_json_equals(kind, "llama3"))
        return scale_llama3(config, &rope, settings, err);
    if (nib_json_equals(kind, "yarn") && !get(&rope, "short_factor"))
        return scale_yarn(config, &rope, base, settings, err);
    // Early Phi-3 files have two other names for it.
    if (nib_json_equals(kind, "longrope") || nib_json_equals(kind, "su") || nib_json_equals(kind, "yarn"))
        return scale_longrope(config, &rope, settings, err);
    return nib_fail(err, NIB_UNSUPPORTED,
                    "%s uses rope scaling \"%.64s\"; nibble runs default, linear, llama3, yarn and longrope",
                    config->path, spelling(kind));
}

static nib_status read_window(const keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    if (family->window_is_opt_in && !nib_json_is_true(get(config, "use_sliding_window")))
        return NIB_OK;
    bool is_silent = !nib_json_get(config->object, "sliding_window"); // a null means none
    double window = number_or(config, "sliding_window", is_silent ? family->defaults.window : 0);
    return nib_limit_sequence(settings, window, "sliding_window", config->path, err);
}

static nib_status read_unroped(const keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    const nib_json *roped = get(config, "no_rope_layers"); // despite its name, 1 means rope
    uint32_t interval;
    if (!family->unroped_every)
        return NIB_OK;
    NIB_TRY(take_count(config, "no_rope_layer_interval", family->unroped_every, NIB_MAX_LAYERS, &interval, err));
    nib_unrope_every(settings, interval);
    for (uint32_t layer = 0; roped && layer < settings->layers; layer++) {
        double flag;
        if (!nib_json_number(nib_json_at(roped, layer), &flag))
            return nib_fail(err, NIB_BAD_FILE, "%s: no_rope_layers needs a number for each layer", config->path);
        settings->unroped[layer] = flag == 0;
    }
    return NIB_OK;
}

static nib_status read_settings(nib_checkpoint *checkpoint, const keys *config, nib_error *err) {
    const char *architecture = nib_json_string(get(config, "model_type"), NULL);
    if (!architecture)
        return nib_fail(err, NIB_BAD_FILE, "%s describes no model: it has no model_type", config->path);
    NIB_TRY(nib_family_find(NIB_CONTAINER_FOLDER, architecture, config->path, &checkpoint->family, err));
    const nib_family *family = checkpoint->family;
    NIB_TRY(refuse_features(config, family, err));
    // An output matrix that is stored although tied is used: it may differ from the embedding.
    const nib_json *tied = get(config, "tie_word_embeddings");
    checkpoint->output = (tied ? nib_json_is_true(tied) : family->defaults.tied) ? NIB_OPTIONAL : NIB_REQUIRED;
    checkpoint->attention_output_biases =
        nib_json_is_true(get(config, "attention_bias")) && !family->has_qkv_biases ? NIB_REQUIRED : NIB_ABSENT;
    checkpoint->qkv_biases = family->has_qkv_biases ? NIB_REQUIRED : checkpoint->attention_output_biases;
    checkpoint->ffn_biases = nib_json_is_true(get(config, "mlp_bias")) ? NIB_REQUIRED : NIB_ABSENT;
    NIB_TRY(read_sizes(config, family, &checkpoint->settings, err));
    NIB_TRY(read_window(config, family, &checkpoint->settings, err));
    NIB_TRY(read_unroped(config, family, &checkpoint->settings, err));
    return read_rope(config, family, &checkpoint->settings, err);
}

nib_status nib_load_json(const char *path, nib_json **root, nib_error *err) {
    *root = NULL;
    NIB_TRY(nib_refuse_lookalike(path, err));
    char *text;
    size_t length;
    NIB_TRY(nib_file_load(path, NIB_MAX_JSON_SIZE, &text, &length, err));
    nib_status status = nib_json_parse(text, length, path, root, err);
    free(text);
    return status;
}

nib_status nib_read_config(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    char *path = nib_path_join(folder, "config.json");
    if (!path)
        return nib_out_of_memory(err);
    nib_json *root;
    nib_status status = nib_load_json(path, &root, err);
    if (status == NIB_OK)
        status = read_settings(checkpoint, &(keys){root, path}, err);
    nib_json_free(root);
    free(path);
    return status;
}
