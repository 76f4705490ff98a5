// Rope's settings from config.json.
#include <math.h>
#include <string.h>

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
    nib_rope_source *source = &settings->rope_source;
    double factor;
    NIB_TRY(nib_key_positive(rope, "attention_factor", usual, &factor, err));
    nib_rope_amplify(settings, factor);
    source->gain = source->yarn_context != 0 ? factor / nib_yarn_gain(source->factor, 1) : factor;
    return NIB_OK;
}

static nib_status scale_yarn(const nib_keys *rope, double context, nib_settings *settings, nib_error *err) {
    nib_yarn yarn = {.original_context = context, .whole_pairs = nib_flag_or(rope, "truncate", true)};
    NIB_TRY(nib_key_positive(rope, "factor", settings->trained_context / yarn.original_context, &yarn.factor, err));
    NIB_TRY(nib_key_positive(rope, "beta_fast", NIB_YARN_FAST_TURNS, &yarn.fast_turns, err));
    NIB_TRY(nib_key_positive(rope, "beta_slow", NIB_YARN_SLOW_TURNS, &yarn.slow_turns, err));
    nib_rope_scale_yarn(settings, yarn);
    double above = nib_number_or(rope, "mscale", 0), below = nib_number_or(rope, "mscale_all_dim", 0);
    double usual = above != 0 && below != 0 ? nib_yarn_gain(yarn.factor, above) / nib_yarn_gain(yarn.factor, below)
                                            : nib_yarn_gain(yarn.factor, 1);
    return take_gain(rope, usual, settings, err);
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
    return nib_json_equals(kind, "default") || nib_json_equals(kind, "mrope") ? NULL : kind; // the same, for text
}

// Gemma has a rope for each type of layer in rope_parameters. The older rope_scaling is for the layers with no window,
// and overrules their part of that. Leaves in `rope` the settings of those layers, and in *base their usual base.
static nib_status read_rope_by_layer_type(const nib_keys *config, const nib_family *family, nib_keys parameters,
                                          nib_keys *rope, double *base, double *windowed_base, nib_error *err) {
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
    if (nib_json_equals(kind, "proportional"))
        return nib_key(rope, "factor") ? scale_linear(rope, settings, err) : NIB_OK;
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
    return nib_fail(
        err, NIB_UNSUPPORTED,
        "%s uses rope scaling \"%.64s\"; nibble runs default, linear, llama3, yarn, longrope and proportional",
        config->path, nib_spelling(kind));
}

// Rope may leave part of each head alone: by being shorter, or by stopping its slowest pairs.
static nib_status start_tables(const nib_keys *config, const nib_keys *rope, const nib_family *family,
                               nib_settings *settings, nib_error *err) {
    const char *key = "partial_rotary_factor";
    double usual = family->defaults.partial_rotary_factor;
    double share = nib_number_or(rope, key, nib_number_or(config, key, usual != 0 ? usual : 1));
    bool is_proportional = family->is_rope_proportional || nib_json_equals(kind_of(rope), "proportional");
    if (share != 1 && usual == 0 && !is_proportional)
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses rope on part of a head (%s), which nibble does not run in %s",
                        config->path, key, family->name);
    uint32_t head = nib_main_head_size(settings), turned;
    NIB_TRY(nib_take_count(floor(share * head), head, "the part of a head that partial_rotary_factor gives",
                           config->path, &turned, err));
    NIB_TRY(nib_rope_start(settings, is_proportional ? head : turned, config->path, err));
    for (uint32_t pair = turned / 2; is_proportional && pair < head / 2; pair++)
        settings->rope[NIB_ROPE_MAIN].frequencies[pair] = 0;
    return NIB_OK;
}

static nib_status read_query_growth(const nib_keys *rope, nib_settings *settings, nib_error *err) {
    double growth;
    uint32_t interval;
    if (nib_number_or(rope, "llama_4_scaling_beta", 0) == 0)
        return NIB_OK;
    NIB_TRY(nib_key_positive(rope, "llama_4_scaling_beta", NAN, &growth, err));
    NIB_TRY(nib_key_count(rope, "original_max_position_embeddings", NAN, NIB_MAX_CONTEXT, &interval, err));
    nib_grow_queries(settings, growth, interval);
    return NIB_OK;
}

// Older files have rope_theta beside rope_scaling; newer ones have everything in rope_parameters.
static nib_status read_rope(const nib_keys *config, nib_keys parameters, const nib_family *family,
                            nib_settings *settings, nib_error *err) {
    nib_keys old = nib_keys_in(config, "rope_scaling");
    bool old_is_empty =
        !old.object || (nib_json_kind_of(old.object) == NIB_JSON_OBJECT && nib_json_count(old.object) == 0);
    nib_keys rope = old_is_empty ? parameters : old;
    nib_rope_source *source = &settings->rope_source;
    double usual_base = nib_number_or(config, "rope_theta", family->defaults.rope_theta);
    if (family->defaults.rope_local_base_freq != 0)
        NIB_TRY(read_rope_by_layer_type(config, family, parameters, &rope, &usual_base, &source->windowed_base, err));
    if (rope.object && nib_json_kind_of(rope.object) != NIB_JSON_OBJECT)
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is not an object", config->path,
                        old_is_empty ? "rope_parameters" : "rope_scaling");
    for (nib_json_member member = {0}; nib_json_next(rope.object, &member);)
        if (nib_json_kind_of(member.value) == NIB_JSON_OBJECT)
            return nib_fail(err, NIB_UNSUPPORTED, "%s uses rope that differs by layer, which nibble does not run",
                            config->path);
    NIB_TRY(nib_key_positive(&rope, "rope_theta", usual_base, &source->base, err));
    NIB_TRY(start_tables(config, &rope, family, settings, err));
    if (family->has_growing_queries)
        NIB_TRY(read_query_growth(&rope, settings, err));
    return read_scaling(config, &rope, family, settings, err);
}

nib_status nib_read_config_rope(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                nib_error *err) {
    nib_keys parameters = nib_keys_in(config, "rope_parameters");
    const char *text = family->defaults.rope_parameters;
    nib_json *usual = NULL;
    if (!parameters.object && text) {
        NIB_TRY(nib_json_parse(text, strlen(text), "the family's rope", &usual, err));
        parameters.object = usual;
    }
    nib_status status = read_rope(config, parameters, family, settings, err);
    nib_json_free(usual);
    return status;
}
