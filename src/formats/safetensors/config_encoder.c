// An encoder's tables, and a cross-encoder's head, from config.json.
#include <string.h>

#include "base/error.h"
#include "formats/safetensors/config.h"

static nib_status read_positions(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                 nib_error *err) {
    const nib_json *kind = nib_key(config, "position_embedding_type");
    if (kind && !nib_json_equals(kind, "absolute"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has the position_embedding_type \"%.64s\"; nibble runs absolute",
                        config->path, nib_spelling(kind));
    settings->positions = settings->trained_context;
    if (family->has_padding_position)
        NIB_TRY(nib_take_count(nib_number_or(config, "pad_token_id", 1) + 1, settings->positions - 1,
                               "the position after pad_token_id", config->path, &settings->first_position, err));
    settings->trained_context -= settings->first_position;
    return NIB_OK;
}

// nomic's own code reads other keys than transformers does, and some of its files have only those.
static nib_status check_older_keys(const nib_keys *config, const nib_settings *settings, nib_error *err) {
    const struct {
        const char *older, *newer;
        double value;
    } keys[] = {
        {"n_embd", "hidden_size", settings->width},
        {"n_layer", "num_hidden_layers", settings->layers},
        {"n_head", "num_attention_heads", settings->layer[0].mixer.attention.heads},
        {"rotary_emb_base", "rope_theta", settings->rope_source.base},
        {"rotary_emb_fraction", "rope on whole heads", 1},
    };
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (nib_number_or(config, keys[i].older, keys[i].value) != keys[i].value)
            return nib_fail(err, NIB_UNSUPPORTED, "%s sets %s, which disagrees with %s (%g)", config->path,
                            keys[i].older, keys[i].newer, keys[i].value);
    return NIB_OK;
}

static nib_status read_scoring_head(const nib_keys *config, nib_settings *settings, nib_error *err) {
    const char *class = nib_spelling(nib_json_at(nib_key(config, "architectures"), 0));
    if (!strstr(class, "ForSequenceClassification"))
        return NIB_OK;
    nib_embedding_settings *e = &settings->embedding;
    const nib_json *labels = nib_key(config, "id2label");
    e->pooling = NIB_POOL_FIRST;
    e->head[NIB_POOLER] = (nib_head_layer){.size = settings->width, .has_bias = true, .has_tanh = true};
    e->head[NIB_CLASSIFIER].has_bias = true;
    return nib_take_count(labels ? (double)nib_json_count(labels) : nib_number_or(config, "num_labels", 2),
                          NIB_MAX_WIDTH, "the count of labels", config->path, &e->head[NIB_CLASSIFIER].size, err);
}

nib_status nib_read_config_encoder(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                   nib_error *err) {
    if (family->has_positions)
        NIB_TRY(read_positions(config, family, settings, err));
    if (family->layer.mixer.attention.is_two_way ||
        (family->two_way_architecture && nib_flag_or(config, "use_bidirectional_attention", false)))
        nib_make_encoder(settings, family);
    if (!family->layer.has_layer_norms)
        return NIB_OK;
    NIB_TRY(nib_key_count(config, "type_vocab_size", 2, NIB_MAX_SEGMENTS, &settings->segments, err));
    if (!family->has_positions)
        NIB_TRY(check_older_keys(config, settings, err));
    return read_scoring_head(config, settings, err);
}
