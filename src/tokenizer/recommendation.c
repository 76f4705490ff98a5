#include "tokenizer/recommendation.h"

#include "base/arith.h"

#define SUPPRESSED_KEY "tokenizer.ggml.suppress_tokens"

enum { MOST_SUPPRESSED = 256 };

static const struct setting {
    const char *json_key, *gguf_key;
    size_t offset;
    double least, most;
} settings[] = {
    {"temperature", "general.sampling.temp", offsetof(nib_recommendation, temperature), .most = 100},
    {"top_k", "general.sampling.top_k", offsetof(nib_recommendation, top_k), .most = NIB_MAX_TOKENS},
    {"top_p", "general.sampling.top_p", offsetof(nib_recommendation, top_p), .least = 1e-6, .most = 1},
    {"min_p", "general.sampling.min_p", offsetof(nib_recommendation, min_p), .most = 1},
    {"repetition_penalty", "general.sampling.penalty_repeat", offsetof(nib_recommendation, repeat_penalty),
     .least = 0.01, .most = 100},
};

static void recommend(nib_tokenizer *tokenizer, const struct setting *setting, double value) {
    if (value >= setting->least && value <= setting->most)
        memcpy((char *)&tokenizer->recommendation + setting->offset, &(float){(float)value}, sizeof(float));
}

static nib_status suppress(nib_tokenizer *tokenizer, int64_t id, nib_error *err) {
    nib_token_list *list = &tokenizer->suppressed;
    if (id >= 0 && (uint64_t)id < tokenizer->encoder.vocabulary.count && list->count < MOST_SUPPRESSED)
        NIB_TRY(nib_token_list_add(list, (nib_token)id, err));
    tokenizer->recommendation.suppressed = list->ids;
    tokenizer->recommendation.suppressed_count = list->count;
    return NIB_OK;
}

nib_status nib_recommendation_read_json(nib_tokenizer *tokenizer, const nib_json *config, nib_error *err) {
    double value;
    for (size_t i = 0; i < NIB_COUNT(settings); i++)
        if (nib_json_number(nib_json_get(config, settings[i].json_key), &value))
            recommend(tokenizer, &settings[i], value);
    int64_t id;
    for (size_t i = 0; nib_json_integer(nib_json_at(nib_json_get(config, "suppress_tokens"), i), &id); i++)
        NIB_TRY(suppress(tokenizer, id, err));
    return NIB_OK;
}

nib_status nib_recommendation_read_gguf(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err) {
    double value;
    for (size_t i = 0; i < NIB_COUNT(settings); i++)
        if (nib_gguf_number(nib_gguf_get(gguf, settings[i].gguf_key), &value))
            recommend(tokenizer, &settings[i], value);
    const nib_gguf_value *ids = nib_gguf_get(gguf, SUPPRESSED_KEY);
    int64_t id;
    for (size_t i = 0; nib_gguf_integer_at(ids, i, &id); i++)
        NIB_TRY(suppress(tokenizer, id, err));
    return NIB_OK;
}

void nib_recommendation_write_gguf(const nib_tokenizer *tokenizer, nib_gguf_writer *writer) {
    for (const struct setting *setting = settings; setting < settings + NIB_COUNT(settings); setting++) {
        float value;
        memcpy(&value, (const char *)&tokenizer->recommendation + setting->offset, sizeof value);
        if (value >= 0 && setting->offset == offsetof(nib_recommendation, top_k)) {
            nib_gguf_start_key(writer, setting->gguf_key, NIB_GGUF_I32);
            nib_gguf_put_integer(writer, (uint64_t)value, sizeof(int32_t));
        } else if (value >= 0) {
            nib_gguf_set_f32(writer, setting->gguf_key, value);
        }
    }
    if (tokenizer->suppressed.count)
        nib_gguf_start_array(writer, SUPPRESSED_KEY, NIB_GGUF_I32, tokenizer->suppressed.count);
    for (size_t i = 0; i < tokenizer->suppressed.count; i++)
        nib_gguf_put_integer(writer, tokenizer->suppressed.ids[i], sizeof(int32_t));
}
