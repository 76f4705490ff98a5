// Rope's settings from config.json.
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/rope.h"
#include "formats/safetensors/config.h"

static nib_status scale_linear(const nib_keys *rope, nib_settings *settings, nib_error *err) {
    double factor;
    NIB_TRY(nib_key_positive(rope, "factor", NAN, &factor, err));
    nib_rope_scale_linear(settings, factor);
    return NIB_OK;
}

// The length that the model had before rope was scaled. A key beside rope's settings overrules the one among them.
static nib_status read_original_context(const nib_keys *config, const nib_keys *rope, const nib_family *family,
                                        const nib_settings *settings, double *context, nib_error *err) {
    const char *key = "original_max_position_embeddings";
    double fallback = family->defaults.original_max_position_embeddings;
    if (fallback == 0)
        fallback = nib_number_or(rope, key, settings->trained_context);
    return nib_key_positive(config, key, fallback, context, err);
}

// The factor on rope's sines and cosines.
static nib_status take_gain(const nib_keys *rope, double usual, nib_settings *settings, nib_error *err) {
    double factor;
    NIB_TRY(nib_key_positive(rope, "attention_factor", usual, &factor, err));
    nib_rope_scale_scores(settings, factor * factor);
    settings->rope_source.gain = settings->rope_source.yarn_context != 0 ? factor / usual : factor;
    return NIB_OK;
}

static nib_status scale_yarn(const nib_keys *rope, double context, nib_settings *settings, nib_error *err) {
    nib_yarn yarn = {.original_context = context, .whole_pairs = nib_flag_or(rope, "truncate", true)};
    if (nib_key(rope, "mscale") && nib_key(rope, "mscale_all_dim"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses yarn with mscale, which nibble does not run", rope->path);
    NIB_TRY(nib_key_positive(rope, "factor", settings->trained_context / yarn.original_context, &yarn.factor, err));
    NIB_TRY(nib_key_positive(rope, "beta_fast", NIB_YARN_FAST_TURNS, &yarn.fast_turns, err));
    NIB_TRY(nib_key_positive(rope, "beta_slow", NIB_YARN_SLOW_TURNS, &yarn.slow_turns, err));
    return take_gain(rope, nib_rope_scale_yarn(settings, yarn), settings, err);
}

static nib_status divide_rope(const nib_keys *rope, const char *key, nib_rope kind, nib_settings *settings,
                              nib_error *err) {
    nib_rope_table *table = &settings->rope[kind];
    const nib_json *divisors = nib_key(rope, key);
    if (nib_json_count(divisors) != table->pairs)
        return nib_fail(err, NIB_BAD_FILE, "%s: %s needs %u numbers", rope->path, key, table->pairs);
    for (uint32_t pair = 0; pair < table->pairs; pair++) {
        double divisor = NAN;
        nib_json_number(nib_json_at(divisors, pair), &divisor);
        NIB_TRY(nib_take_positive(divisor, key, rope->path, &divisor, err));
        table->frequencies[pair] /= divisor;
    }
    return NIB_OK;
}

static nib_status scale_longrope(const nib_keys *rope, double context, nib_settings *settings, nib_error *err) {
    double factor;
    NIB_TRY(nib_key_positive(rope, "factor", settings->trained_context / context, &factor, err));
    NIB_TRY(divide_rope(rope, "short_factor", NIB_ROPE_MAIN, settings, err));
    NIB_TRY(divide_rope(rope, "long_factor", NIB_ROPE_LONG, settings, err));
    NIB_TRY(nib_take_count(context, NIB_MAX_CONTEXT, "original_max_position_embeddings", rope->path,
                           &settings->short_context, err));
    return take_gain(rope, factor > 1 ? sqrt(1 + log(factor) / log(context)) : 1, settings, err);
}

// Pairs that turned many times in the original context keep their speed, those that turned few are slowed.
static nib_status scale_llama3(const nib_keys *rope, double context, nib_settings *settings, nib_error *err) {
    nib_rope_table *table = &settings->rope[NIB_ROPE_MAIN];
    double factor, few, many;
    NIB_TRY(nib_key_positive(rope, "factor", NAN, &factor, err));
    NIB_TRY(nib_key_positive(rope, "low_freq_factor", NAN, &few, err));
    NIB_TRY(nib_key_positive(rope, "high_freq_factor", NAN, &many, err));
    if (many < few)
        return nib_fail(err, NIB_BAD_FILE, "%s: high_freq_factor is below low_freq_factor", rope->path);
    for (uint32_t pair = 0; pair < table->pairs; pair++) {
        double turns = context * table->frequencies[pair] / (2 * NIB_PI);
        double kept = turns <= few ? 0 : turns >= many ? 1 : (turns - few) / (many - few);
        table->frequencies[pair] *= kept + (1 - kept) / factor;
    }
    return NIB_OK;
}

static const nib_json *kind_of(const nib_keys *rope) {
    const nib_json *kind = nib_key(rope, "rope_type") ? nib_key(rope, "rope_type") : nib_key(rope, "type");
    return nib_json_equals(kind, "default") ? NULL : kind;
}

// Gemma 3 has a rope for each type of layer in rope_parameters. The older rope_scaling is for the layers with no
// window, and overrules their part of that. Leaves in `rope` the settings of those layers, and in *base their usual
// base.
static nib_status read_rope_by_layer_type(const nib_keys *config, const nib_family *family, nib_keys *rope,
                                          double *base, double *windowed_base, nib_error *err) {
    nib_keys parameters = nib_keys_in(config, "rope_parameters");
    nib_keys windowed = nib_keys_in(&parameters, "sliding_attention"),
             full = nib_keys_in(&parameters, "full_attention");
    if (kind_of(&windowed))
        return nib_fail(err, NIB_UNSUPPORTED, "%s scales rope in layers with a window, which nibble does not run",
                        rope->path);
    if (rope->object == parameters.object && (windowed.object || full.object))
        *rope = full;
    *base = nib_number_or(&full, "rope_theta", *base);
    double usual = nib_number_or(config, "rope_local_base_freq", family->defaults.rope_local_base_freq);
    return nib_key_positive(&windowed, "rope_theta", usual, windowed_base, err);
}

static nib_status read_scaling(const nib_keys *config, const nib_keys *rope, const nib_family *family,
                               nib_settings *settings, nib_error *err) {
    const nib_json *kind = kind_of(rope);
    if (!kind)
        return NIB_OK;
    if (settings->rope_source.windowed_base != 0 && !nib_json_equals(kind, "linear"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses rope scaling \"%.64s\"; nibble runs %s with default or linear",
                        config->path, nib_spelling(kind), family->name);
    if (nib_json_equals(kind, "linear"))
        return scale_linear(rope, settings, err);
    double context;
    NIB_TRY(read_original_context(config, rope, family, settings, &context, err));
    if (nib_json_equals(kind, "llama3"))
        return scale_llama3(rope, context, settings, err);
    if (nib_json_equals(kind, "yarn") && !nib_key(rope, "short_factor"))
        return scale_yarn(rope, context, settings, err);
    // Early Phi-3 files have two other names for it.
    if (nib_json_equals(kind, "longrope") || nib_json_equals(kind, "su") || nib_json_equals(kind, "yarn"))
        return scale_longrope(rope, context, settings, err);
    return nib_fail(err, NIB_UNSUPPORTED,
                    "%s uses rope scaling \"%.64s\"; nibble runs default, linear, llama3, yarn and longrope",
                    config->path, nib_spelling(kind));
}

// Older files have rope_theta beside rope_scaling; newer ones have everything in rope_parameters.
nib_status nib_read_config_rope(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                nib_error *err) {
    const nib_json *old = nib_key(config, "rope_scaling");
    bool old_is_empty = !old || (nib_json_kind_of(old) == NIB_JSON_OBJECT && nib_json_count(old) == 0);
    const char *key = old_is_empty ? "rope_parameters" : "rope_scaling";
    nib_keys rope = nib_keys_in(config, key);
    nib_rope_source *source = &settings->rope_source;
    double usual_base = nib_number_or(config, "rope_theta", family->defaults.rope_theta);
    if (family->defaults.rope_local_base_freq != 0)
        NIB_TRY(read_rope_by_layer_type(config, family, &rope, &usual_base, &source->windowed_base, err));
    if (rope.object && nib_json_kind_of(rope.object) != NIB_JSON_OBJECT)
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is not an object", config->path, key);
    for (nib_json_member member = {0}; nib_json_next(rope.object, &member);)
        if (nib_json_kind_of(member.value) == NIB_JSON_OBJECT)
            return nib_fail(err, NIB_UNSUPPORTED, "%s uses rope that differs by layer, which nibble does not run",
                            config->path);
    if (nib_number_or(&rope, "partial_rotary_factor", nib_number_or(config, "partial_rotary_factor", 1)) != 1)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s uses rope on part of a head (partial_rotary_factor), which nibble does not run",
                        config->path);

    NIB_TRY(nib_key_positive(&rope, "rope_theta", usual_base, &source->base, err));
    nib_rope_start(settings, settings->layer[0].mixer.attention.head_size);
    return read_scaling(config, &rope, family, settings, err);
}
