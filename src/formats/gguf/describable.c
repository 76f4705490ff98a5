#include "formats/gguf/describable.h"

#include <math.h>

#include "formats/gguf/layers.h"
#include "formats/reader.h"

bool nib_gguf_is_one(double ratio) {
    return fabs(ratio - 1) < 1e-6;
}

const nib_layer_settings *nib_gguf_windowed_layer(const nib_settings *settings) {
    for (uint32_t i = 0; i < settings->layers; i++)
        if (settings->layer[i].mixer.attention.window)
            return &settings->layer[i];
    return settings->layer;
}

static const char *find_lost_in_attention(const nib_family *family, const nib_settings *settings, uint32_t index) {
    nib_layer_settings assumed = settings->layer[index];
    const nib_attention_settings *ours = &settings->layer[index].mixer.attention, *theirs = &assumed.mixer.attention;
    bool is_windowed =
        family->gguf_has.window_list
            ? ours->window != 0
            : family->gguf_has.sliding_window && !nib_is_last_of_each(index, family->defaults.sliding_window_pattern);
    uint32_t window = is_windowed ? nib_gguf_windowed_layer(settings)->mixer.attention.window : 0;
    nib_reset_layer(&assumed);
    nib_gguf_apply_layer_rules(family, settings, window, index, &assumed);
    if ((ours->rope == NIB_ROPE_NONE) != (theirs->rope == NIB_ROPE_NONE) && !family->has_multipliers)
        return "layers without rope";
    if (ours->window != theirs->window)
        return "layers with a sliding window";
    // Only in these families does the gain hold more than what the file describes.
    if (family->defaults.query_pre_attn_scalar != 0 && !nib_gguf_is_one(ours->score_gain / theirs->score_gain))
        return "query_pre_attn_scalar";
    return NULL;
}

static const char *find_lost_in_feed_forward(const nib_family *family, const nib_settings *settings, uint32_t index) {
    const nib_feed_forward_settings *part = &settings->layer[index].feed_forward;
    bool has_experts = part->experts.count != 0;
    bool last_has_experts = settings->layer[settings->layers - 1].feed_forward.experts.count != 0;
    if (part->activation != family->layer.feed_forward.activation)
        return "activation";
    if (has_experts != last_has_experts && !family->defaults.num_dense_layers)
        return "layers without experts";
    return has_experts && !part->experts.normalizes ? "norm_topk_prob" : NULL;
}

const char *nib_gguf_find_lost_setting(const nib_family *family, const nib_settings *settings, bool needs_rope_freqs) {
    const nib_rope_source *rope = &settings->rope_source;
    for (uint32_t i = 0; i < settings->layers; i++) {
        const char *lost = find_lost_in_feed_forward(family, settings, i);
        if (!lost && settings->layer[i].mixer.kind == NIB_MIXER_ATTENTION)
            lost = find_lost_in_attention(family, settings, i);
        if (lost)
            return lost;
    }
    if (rope->yarn_context != 0 && (rope->has_odd_yarn || rope->yarn_rounds == family->gguf_has.unrounded_yarn))
        return "settings of yarn";
    if (settings->short_context && !family->gguf_has.longrope)
        return "longrope";
    return needs_rope_freqs && !family->gguf_has.rope_freqs ? "rope scaling" : NULL;
}
