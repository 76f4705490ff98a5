// Rope's settings from a GGUF file.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "formats/gguf/read_settings.h"
#include "formats/rope.h"

enum { USUAL_ROPE_BASE = 10000 }; // llama.cpp's default, whatever the architecture

static nib_status scale_yarn(const nib_gguf_keys *from, const nib_family *family, double factor, nib_settings *settings,
                             nib_error *err) {
    nib_yarn yarn = {.factor = factor, .whole_pairs = !family->gguf_has.unrounded_yarn};
    double weight; // mscale_all_dim, beside an mscale of 1
    NIB_TRY(nib_gguf_take_any_number(from, "rope.scaling.yarn_log_multiplier", 0, &weight, err));
    NIB_TRY(nib_gguf_refuse_unless(from, "rope.scaling.yarn_attn_factor", 1, "yarn with a factor of its own", err));
    NIB_TRY(nib_gguf_take_positive(from, NIB_GGUF_ORIGINAL_CONTEXT, settings->trained_context, &yarn.original_context,
                                   err));
    NIB_TRY(nib_gguf_take_positive(from, "rope.scaling.yarn_beta_fast", NIB_YARN_FAST_TURNS, &yarn.fast_turns, err));
    NIB_TRY(nib_gguf_take_positive(from, "rope.scaling.yarn_beta_slow", NIB_YARN_SLOW_TURNS, &yarn.slow_turns, err));
    nib_rope_scale_yarn(settings, yarn);
    nib_rope_amplify(settings, nib_yarn_gain(factor, 1) / nib_yarn_gain(factor, weight));
    settings->rope_source.gain /= nib_yarn_gain(factor, weight);
    return NIB_OK;
}

// llama3 and longrope scaling are in tensors.
static nib_status read_rope_scaling(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                                    nib_error *err) {
    const nib_gguf_value *kind = nib_gguf_key(from, "rope.scaling.type");
    bool is_linear = !kind || nib_gguf_equals(kind, "linear"), is_yarn = nib_gguf_equals(kind, "yarn");
    if (!is_linear && !is_yarn && !nib_gguf_equals(kind, "none") && !nib_gguf_equals(kind, "longrope")) {
        const char *name = nib_gguf_string(kind, NULL);
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s uses rope scaling \"%.64s\"; nibble runs none, linear, yarn and longrope", from->path,
                        name ? name : "?");
    }
    double factor;
    NIB_TRY(nib_gguf_take_positive(from, "rope.scaling.attn_factor", 1, &factor, err));
    settings->rope_source.gain = factor;
    nib_rope_amplify(settings, factor);
    const char *key = nib_gguf_key(from, "rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
    if ((!is_linear && !is_yarn) || nib_gguf_number_or(from, key, 0) == 0)
        return NIB_OK;
    NIB_TRY(nib_gguf_take_positive(from, key, NAN, &factor, err));
    if (is_yarn)
        return scale_yarn(from, family, factor, settings, err);
    nib_rope_scale_linear(settings, factor);
    return NIB_OK;
}

static nib_status read_query_growth(const nib_gguf_keys *from, nib_settings *settings, nib_error *err) {
    double growth;
    uint32_t interval;
    NIB_TRY(nib_gguf_take_any_number(from, "attention.temperature_scale", 0, &growth, err));
    if (growth == 0)
        return NIB_OK;
    NIB_TRY(nib_gguf_take_count(from, NIB_GGUF_ORIGINAL_CONTEXT, settings->trained_context, NIB_MAX_CONTEXT, &interval,
                                err));
    nib_grow_queries(settings, growth, interval);
    return NIB_OK;
}

nib_status nib_read_gguf_rope(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                              nib_error *err) {
    nib_rope_source *source = &settings->rope_source;
    uint32_t head_size = nib_main_head_size(settings), turned;
    double windowed_base = family->defaults.rope_local_base_freq;
    if (family->defaults.partial_rotary_factor == 0)
        NIB_TRY(nib_gguf_refuse_unless(from, "rope.dimension_count", head_size, "rope on part of a head", err));
    NIB_TRY(nib_gguf_take_count(from, "rope.dimension_count", head_size, head_size, &turned, err));
    NIB_TRY(nib_gguf_take_positive(from, "rope.freq_base", USUAL_ROPE_BASE, &source->base, err));
    if (windowed_base != 0)
        NIB_TRY(nib_gguf_take_positive(from, "rope.freq_base_swa", windowed_base, &source->windowed_base, err));
    NIB_TRY(nib_rope_start(settings, turned, from->path, err));
    NIB_TRY(nib_gguf_refuse_unless(from, "rope.dimension_count_swa", 2 * settings->rope[NIB_ROPE_WINDOWED].pairs,
                                   "rope on part of a head", err));
    if (family->has_growing_queries)
        NIB_TRY(read_query_growth(from, settings, err));
    return read_rope_scaling(from, family, settings, err);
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

nib_status nib_read_gguf_rope_tensor(const nib_gguf_keys *from, nib_stored *stored, nib_settings *settings,
                                     nib_error *err) {
    if (strcmp(stored->name, "rope_freqs.weight") == 0 || strcmp(stored->name, "rope_factors_short.weight") == 0) {
        stored->used = true;
        return apply_rope_divisors(stored, NIB_ROPE_MAIN, settings, err);
    }
    if (strcmp(stored->name, "rope_factors_long.weight") != 0)
        return NIB_OK;
    stored->used = true;
    NIB_TRY(apply_rope_divisors(stored, NIB_ROPE_LONG, settings, err));
    return nib_gguf_take_count(from, NIB_GGUF_ORIGINAL_CONTEXT, NAN, NIB_MAX_CONTEXT, &settings->short_context, err);
}
