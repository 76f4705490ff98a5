#include "formats/gguf/write_settings.h"

#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/layers.h"
#include "formats/reader.h"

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

// To the precision of the file's 32-bit floats.
static bool is_one(double ratio) {
    return fabs(ratio - 1) < 1e-6;
}

static uint32_t widest_window(const nib_settings *settings) {
    uint32_t window = 0;
    for (uint32_t i = 0; i < settings->layers; i++)
        window = NIB_MAX(window, settings->layer[i].mixer.attention.window);
    return window;
}

// Compares a layer with what a reader of the file would make of it. Names the first difference, or returns NULL.
static const char *find_lost_in_layer(const nib_family *family, const nib_settings *settings, nib_gguf_windows windows,
                                      uint32_t index) {
    const nib_layer_settings *layer = &settings->layer[index], *first = &settings->layer[0];
    nib_layer_settings assumed = *first;
    const nib_attention_settings *ours = &layer->mixer.attention, *theirs = &assumed.mixer.attention;
    nib_reset_layer(&assumed);
    nib_gguf_apply_layer_rules(family, settings, windows, index, &assumed);
    if (ours->heads != theirs->heads || ours->kv_heads != theirs->kv_heads || ours->head_size != theirs->head_size ||
        layer->feed_forward.dense.width != assumed.feed_forward.dense.width)
        return "layers of different sizes";
    if (layer->feed_forward.dense.activation != family->layer.feed_forward.dense.activation)
        return "activation";
    if ((ours->rope == NIB_ROPE_NONE) != (theirs->rope == NIB_ROPE_NONE))
        return "layers without rope";
    if (ours->window != theirs->window)
        return "layers with a sliding window";
    // Only in these families does the gain hold more than rope's share, which the file does describe.
    if (family->defaults.query_pre_attn_scalar != 0 && !is_one(ours->score_gain / theirs->score_gain))
        return "query_pre_attn_scalar";
    return NULL;
}

// The divisors make up whatever the base and the factor leave. Returns whether that is anything.
static bool find_divisors(const nib_settings *settings, nib_rope kind, float *divisors) {
    const nib_rope_table *table = &settings->rope[kind];
    bool needed = false;
    for (uint32_t pair = 0; pair < table->pairs; pair++) {
        double plain = pow(settings->rope_source.base, -1.0 * pair / table->pairs) / settings->rope_source.factor;
        divisors[pair] = (float)(plain / table->frequencies[pair]);
        needed |= !is_one(divisors[pair]);
    }
    return needed;
}

static const char *find_lost_setting(const nib_family *family, const nib_settings *settings, bool needs_rope_freqs) {
    nib_gguf_windows windows = {.tokens = widest_window(settings), .pattern = family->defaults.sliding_window_pattern};
    for (uint32_t i = 0; i < settings->layers; i++) {
        const char *lost = find_lost_in_layer(family, settings, windows, i);
        if (lost)
            return lost;
    }
    if (settings->rope_source.has_odd_yarn)
        return "settings of yarn";
    if (settings->short_context && !family->gguf_has.longrope)
        return "longrope";
    return needs_rope_freqs && !family->gguf_has.rope_freqs ? "rope scaling" : NULL;
}

static void add_sizes(output *out, const nib_settings *settings) {
    const nib_attention_settings *attention = &settings->layer[0].mixer.attention;
    const struct {
        const char *key;
        uint32_t value;
    } counts[] = {
        {"block_count", settings->layers},
        {"context_length", settings->trained_context},
        {"vocab_size", settings->vocabulary},
        {"embedding_length", settings->width},
        {"feed_forward_length", settings->layer[0].feed_forward.dense.width},
        {"attention.head_count", attention->heads},
        {"attention.head_count_kv", attention->kv_heads},
        {"attention.key_length", attention->head_size},
        {"attention.value_length", attention->head_size},
    };
    for (size_t i = 0; i < NIB_COUNT(counts); i++)
        nib_gguf_set_u32(out->writer, key(out, counts[i].key), counts[i].value);
    if (widest_window(settings))
        nib_gguf_set_u32(out->writer, key(out, "attention.sliding_window"), widest_window(settings));
    nib_gguf_set_f32(out->writer, key(out, "attention.layer_norm_rms_epsilon"), settings->norm_epsilon);
}

static void add_rope_keys(output *out, const nib_settings *settings) {
    const nib_rope_source *rope = &settings->rope_source;
    uint32_t original_context =
        settings->short_context ? settings->short_context : (uint32_t)fmin(rope->yarn_context, UINT32_MAX);
    nib_gguf_set_u32(out->writer, key(out, "rope.dimension_count"), 2 * settings->rope[NIB_ROPE_MAIN].pairs);
    nib_gguf_set_f32(out->writer, key(out, "rope.freq_base"), (float)rope->base);
    if (rope->windowed_base != 0)
        nib_gguf_set_f32(out->writer, key(out, "rope.freq_base_swa"), (float)rope->windowed_base);
    if (rope->factor != 1) {
        nib_gguf_set_text(out->writer, key(out, "rope.scaling.type"), rope->yarn_context != 0 ? "yarn" : "linear");
        nib_gguf_set_f32(out->writer, key(out, "rope.scaling.factor"), (float)rope->factor);
    }
    if (original_context)
        nib_gguf_set_u32(out->writer, key(out, "rope.scaling.original_context_length"), original_context);
    if (rope->gain != 1)
        nib_gguf_set_f32(out->writer, key(out, "rope.scaling.attn_factor"), (float)rope->gain);
}

const nib_family *nib_gguf_family_of(const nib_checkpoint *checkpoint) {
    return checkpoint->family->in_gguf_as ? checkpoint->family->in_gguf_as : checkpoint->family;
}

nib_status nib_gguf_add_settings(nib_gguf_writer *writer, const nib_checkpoint *checkpoint, const char *path,
                                 nib_rope_divisors *divisors, nib_error *err) {
    const nib_settings *settings = &checkpoint->settings;
    output out = {.writer = writer, .family = nib_gguf_family_of(checkpoint)};
    bool needs_rope_freqs = find_divisors(settings, NIB_ROPE_MAIN, divisors->main) &&
                            settings->rope_source.yarn_context == 0 && !settings->short_context;
    const char *lost = find_lost_setting(out.family, settings, needs_rope_freqs);
    if (lost)
        return nib_fail(err, NIB_UNSUPPORTED, "%s: a GGUF file of %s cannot describe its %s", path,
                        out.family->gguf.architecture, lost);
    add_sizes(&out, settings);
    add_rope_keys(&out, settings);
    uint32_t pairs = settings->rope[NIB_ROPE_MAIN].pairs;
    if (needs_rope_freqs)
        nib_gguf_add_floats(writer, "rope_freqs.weight", divisors->main, pairs);
    if (settings->short_context) {
        find_divisors(settings, NIB_ROPE_LONG, divisors->long_context);
        nib_gguf_add_floats(writer, "rope_factors_short.weight", divisors->main, pairs);
        nib_gguf_add_floats(writer, "rope_factors_long.weight", divisors->long_context, pairs);
    }
    return NIB_OK;
}
