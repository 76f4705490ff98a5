#include "formats/gguf/write_settings.h"

#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/describable.h"
#include "formats/reader.h"
#include "formats/rope.h"

typedef struct output {
    nib_gguf_writer *writer;
    const nib_family *family;
    char key[NIB_MAX_NAME];
} output;

// The result lasts until the next call.
static const char *key(output *out, const char *name) {
    snprintf(out->key, sizeof out->key, "%s.%s", out->family->gguf.architecture, name);
    return out->key;
}

// The divisors make up whatever the base and the factor leave. Returns whether that is anything.
static bool find_divisors(const nib_settings *settings, nib_rope kind, float *divisors) {
    static const double STOPPED = 1e30; // as llama.cpp's converter writes a pair that does not turn
    const nib_rope_table *table = &settings->rope[kind];
    bool needed = false;
    for (uint32_t pair = 0; pair < table->pairs; pair++) {
        double plain = pow(settings->rope_source.base, -1.0 * pair / table->pairs) / settings->rope_source.factor;
        divisors[pair] =
            (float)(table->frequencies[pair] > plain / STOPPED ? plain / table->frequencies[pair] : STOPPED);
        needed |= !nib_gguf_is_one(divisors[pair]);
    }
    return needed;
}

static void add_count(output *out, const char *name, uint32_t count) {
    nib_gguf_set_u32(out->writer, key(out, name), count);
}

static void add_number(output *out, const char *name, double number) {
    nib_gguf_set_f32(out->writer, key(out, name), (float)number);
}

typedef uint32_t layer_value(const nib_layer_settings *layer);

static uint32_t feed_forward_length(const nib_layer_settings *layer) {
    const nib_feed_forward_settings *part = &layer->feed_forward;
    return part->experts.count && !part->experts.has_own_norms ? part->experts.width : part->dense.width;
}

static uint32_t kv_heads(const nib_layer_settings *layer) {
    return layer->mixer.kind == NIB_MIXER_CONVOLUTION ? 0 : layer->mixer.attention.kv_heads;
}

static uint32_t has_window(const nib_layer_settings *layer) {
    return layer->mixer.attention.window != 0;
}

static uint32_t is_recurrent(const nib_layer_settings *layer) {
    return layer->mixer.kind != NIB_MIXER_ATTENTION;
}

static void add_list(output *out, const char *name, nib_gguf_kind kind, const nib_settings *settings,
                     layer_value *value) {
    nib_gguf_start_array(out->writer, key(out, name), kind, nib_stored_layers(settings));
    for (uint32_t i = 0; i < nib_stored_layers(settings); i++)
        nib_gguf_put_integer(out->writer, value(&settings->layer[i]), kind == NIB_GGUF_BOOL ? 1 : sizeof(int32_t));
}

// One count, or a list if the layers differ.
static void add_counts(output *out, const char *name, const nib_settings *settings, layer_value *value) {
    for (uint32_t i = 1; i < settings->layers; i++) {
        if (value(&settings->layer[i]) != value(settings->layer)) {
            add_list(out, name, NIB_GGUF_I32, settings, value);
            return;
        }
    }
    add_count(out, name, value(settings->layer));
}

static void add_sizes(output *out, const nib_settings *settings) {
    uint32_t window = nib_gguf_windowed_layer(settings)->mixer.attention.window;
    add_count(out, "block_count", nib_stored_layers(settings));
    if (settings->has_draft_head || settings->backbone_width)
        add_count(out, "nextn_predict_layers", settings->has_draft_head ? 1 : settings->layers);
    if (settings->backbone_width)
        add_count(out, "embedding_length_out", settings->backbone_width);
    add_count(out, "context_length", settings->trained_context);
    add_count(out, "vocab_size", settings->vocabulary);
    add_count(out, "embedding_length", settings->width);
    if (out->family->defaults.num_dense_layers) // the width is that of those layers
        add_count(out, "feed_forward_length", feed_forward_length(settings->layer));
    else
        add_counts(out, "feed_forward_length", settings, feed_forward_length);
    add_count(out, "attention.head_count", settings->layer[0].mixer.attention.heads);
    add_counts(out, "attention.head_count_kv", settings, kv_heads);
    add_count(out, "attention.key_length", nib_main_head_size(settings));
    add_count(out, "attention.value_length", nib_main_head_size(settings));
    if (window || out->family->window_rule == NIB_WINDOW_BY_FIXED_PATTERN)
        add_count(out, "attention.sliding_window", window);
    if (out->family->gguf_has.window_list)
        add_list(out, "attention.sliding_window_pattern", NIB_GGUF_BOOL, settings, has_window);
    add_number(out, "attention.layer_norm_rms_epsilon", settings->norm_epsilon);
}

static void add_gemma4_keys(output *out, const nib_settings *settings) {
    uint32_t head_size = nib_gguf_windowed_layer(settings)->mixer.attention.head_size, sharing = 0;
    for (uint32_t i = 0; i < settings->layers; i++)
        sharing += settings->layer[i].mixer.attention.shares_cache;
    add_count(out, "attention.key_length_swa", head_size);
    add_count(out, "attention.value_length_swa", head_size);
    add_count(out, "rope.dimension_count_swa", head_size);
    add_count(out, "attention.shared_kv_layers", sharing);
    add_count(out, "embedding_length_per_layer_input", settings->per_layer_width);
}

static void add_delta_keys(output *out, const nib_settings *settings) {
    enum { AXES = 3 };
    const nib_mixer_settings *mixer = &settings->layer[0].mixer;
    uint32_t interval = 1;
    while (interval < settings->layers && is_recurrent(&settings->layer[interval - 1]))
        interval++;
    add_count(out, "ssm.conv_kernel", mixer->taps);
    add_count(out, "ssm.state_size", mixer->delta.key_size);
    add_count(out, "ssm.group_count", mixer->delta.key_heads);
    add_count(out, "ssm.time_step_rank", mixer->delta.value_heads);
    add_count(out, "ssm.inner_size", mixer->delta.value_heads * mixer->delta.value_size);
    add_count(out, "full_attention_interval", interval);
    add_list(out, "attention.recurrent_layers", NIB_GGUF_BOOL, settings, is_recurrent);
    // llama.cpp wants rope's pairs shared out among an image's three axes, and none for a fourth.
    nib_gguf_start_array(out->writer, key(out, "rope.dimension_sections"), NIB_GGUF_I32, AXES + 1);
    for (uint32_t axis = 0; axis <= AXES; axis++)
        nib_gguf_put_integer(out->writer,
                             axis < AXES ? (settings->rope[NIB_ROPE_MAIN].pairs + AXES - 1 - axis) / AXES : 0,
                             sizeof(int32_t));
}

static void add_expert_keys(output *out, const nib_settings *settings) {
    enum { GATING_SIGMOID = 2 };
    const nib_feed_forward_settings *last = &settings->layer[NIB_MAX(settings->layers, 1) - 1].feed_forward;
    uint32_t leading = 0;
    while (leading < settings->layers && !settings->layer[leading].feed_forward.experts.count)
        leading++;
    if (!last->experts.count)
        return;
    add_count(out, "expert_count", last->experts.count);
    add_count(out, "expert_used_count", last->experts.used);
    add_count(out, "expert_feed_forward_length", last->experts.width);
    if (last->dense.width && !last->experts.has_own_norms)
        add_count(out, "expert_shared_feed_forward_length", last->dense.width);
    if (leading)
        add_count(out, "leading_dense_block_count", leading);
    if (last->experts.routing == NIB_ROUTING_SIGMOID)
        add_count(out, "expert_gating_func", GATING_SIGMOID);
    if (last->experts.gain != 1)
        add_number(out, "expert_weights_scale", last->experts.gain);
}

static void add_gains(output *out, const nib_settings *settings) {
    const nib_attention_settings *attention = &settings->layer[0].mixer.attention;
    if (settings->logit_cap != 0 || out->family->defaults.final_logit_softcapping != 0)
        add_number(out, "final_logit_softcapping", settings->logit_cap);
    if (out->family->defaults.attn_logit_softcapping != 0)
        add_number(out, "attn_logit_softcapping", attention->score_cap);
    if (attention->growth_interval)
        add_number(out, "attention.temperature_scale", attention->query_growth);
    if (!out->family->has_multipliers)
        return;
    // The scores' gain has rope's in it, which the file gives apart.
    const nib_rope_source *rope = &settings->rope_source;
    double rope_gain = rope->gain * (rope->yarn_context != 0 ? nib_yarn_gain(rope->factor, 1) : 1);
    bool has_rope = attention->rope != NIB_ROPE_NONE;
    add_number(out, "attention.scale",
               attention->score_gain / sqrt(attention->head_size) / (has_rope ? rope_gain * rope_gain : 1));
    add_number(out, "embedding_scale", settings->embedding_gain);
    add_number(out, "residual_scale", settings->residual_gain);
    add_number(out, "logit_scale", settings->logit_divisor);
    nib_gguf_set_bool(out->writer, key(out, "rope.scaling.finetuned"), has_rope);
}

static void add_family_keys(output *out, const nib_settings *settings) {
    if (out->family->defaults.global_head_dim)
        add_gemma4_keys(out, settings);
    if (out->family->recurrent == NIB_MIXER_DELTA)
        add_delta_keys(out, settings);
    if (out->family->recurrent == NIB_MIXER_CONVOLUTION)
        add_count(out, "shortconv.l_cache", settings->layer[0].mixer.taps);
    add_expert_keys(out, settings);
    add_gains(out, settings);
}

static void add_rope_keys(output *out, const nib_settings *settings) {
    const nib_rope_source *rope = &settings->rope_source;
    uint32_t original_context =
        settings->short_context ? settings->short_context : (uint32_t)fmin(rope->yarn_context, UINT32_MAX);
    if (!original_context)
        original_context = settings->layer[0].mixer.attention.growth_interval;
    add_count(out, "rope.dimension_count", 2 * settings->rope[NIB_ROPE_MAIN].pairs);
    add_number(out, "rope.freq_base", rope->base);
    if (rope->windowed_base != 0)
        add_number(out, "rope.freq_base_swa", rope->windowed_base);
    if (rope->factor != 1) {
        nib_gguf_set_text(out->writer, key(out, "rope.scaling.type"), rope->yarn_context != 0 ? "yarn" : "linear");
        add_number(out, "rope.scaling.factor", rope->factor);
    }
    if (original_context)
        add_count(out, "rope.scaling.original_context_length", original_context);
    if (rope->gain != 1)
        add_number(out, "rope.scaling.attn_factor", rope->gain);
}

const nib_family *nib_gguf_family_of(const nib_checkpoint *checkpoint) {
    if (checkpoint->family->dense_in_gguf_as && !checkpoint->settings.layer[0].feed_forward.experts.count)
        return checkpoint->family->dense_in_gguf_as;
    return checkpoint->family->in_gguf_as ? checkpoint->family->in_gguf_as : checkpoint->family;
}

nib_status nib_gguf_add_settings(nib_gguf_writer *writer, const nib_checkpoint *checkpoint, const char *path,
                                 nib_rope_divisors *divisors, nib_error *err) {
    const nib_settings *settings = &checkpoint->settings;
    output out = {.writer = writer, .family = nib_gguf_family_of(checkpoint)};
    bool needs_rope_freqs = find_divisors(settings, NIB_ROPE_MAIN, divisors->main) &&
                            settings->rope_source.yarn_context == 0 && !settings->short_context;
    if (settings->embedding.is_only_use || settings->embedding.head[NIB_FIRST_DENSE].size)
        return nib_fail(err, NIB_UNSUPPORTED, "%s is an embedding model, which nibble quantizes only as it loads",
                        path);
    const char *lost = nib_gguf_find_lost_setting(out.family, settings, needs_rope_freqs);
    if (lost)
        return nib_fail(err, NIB_UNSUPPORTED, "%s: a GGUF file of %s cannot describe its %s", path,
                        out.family->gguf.architecture, lost);
    add_sizes(&out, settings);
    add_rope_keys(&out, settings);
    add_family_keys(&out, settings);
    if (settings->embedding.pooling && settings->embedding.pooling != NIB_POOL_MAX)
        add_count(&out, "pooling_type", settings->embedding.pooling);
    uint32_t pairs = settings->rope[NIB_ROPE_MAIN].pairs;
    if (needs_rope_freqs || out.family->gguf_has.window_list) // llama.cpp needs the tensor in those families
        nib_gguf_add_floats(writer, "rope_freqs.weight", divisors->main, pairs);
    if (settings->short_context) {
        find_divisors(settings, NIB_ROPE_LONG, divisors->long_context);
        nib_gguf_add_floats(writer, "rope_factors_short.weight", divisors->main, pairs);
        nib_gguf_add_floats(writer, "rope_factors_long.weight", divisors->long_context, pairs);
    }
    return NIB_OK;
}
