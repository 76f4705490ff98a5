// Turning a caller's inputs into a context's queued texts, and their results into embeddings.
#include "nibble/embed.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "engine/context.h"
#include "text/chars.h"

const char *nib_model_prompt(const nib_model *model, const char *name) {
    const nib_embedding_settings *e = &model->settings->embedding;
    for (const char *at = e->prompts; at < e->prompts + e->prompt_bytes;) {
        const char *text = at + strlen(at) + 1;
        if (strcmp(at, name) == 0)
            return text;
        at = text + strlen(text) + 1;
    }
    return NULL;
}

static nib_status check_context(const nib_context *context, nib_error *err) {
    return context->options.embeds ? NIB_OK
                                   : nib_fail(err, NIB_BAD_ARGUMENT, "this context was created without `embeds`");
}

static uint32_t most_tokens(const nib_context *context) {
    return NIB_MIN(context->options.sequence_tokens, context->options.batch);
}

static nib_status add_tokens(nib_context *context, const nib_encoded_input *text, bool cuts, size_t *added,
                             nib_error *err) {
    const nib_model_info *info = &context->model->info;
    uint32_t most = most_tokens(context), count = (uint32_t)NIB_MIN(text->count, most);
    if (text->uncut_count > most && !cuts)
        return nib_fail(err, NIB_CONTEXT_FULL, "the text has %zu tokens, and %s takes at most %u", text->uncut_count,
                        most == info->text_tokens ? "the model" : "this context", most);
    if (count == 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the text has no tokens");
    for (size_t i = 0; i < count; i++)
        if (text->tokens[i] >= info->vocabulary)
            return nib_fail(err, NIB_BAD_ARGUMENT, "token %u is outside the model's vocabulary of %u", text->tokens[i],
                            info->vocabulary);
    if (!nib_texts_add(&context->texts, context->model, text->tokens, count,
                       (uint32_t)NIB_MIN(text->second_start, count)))
        return nib_out_of_memory(err);
    if (added)
        *added = count;
    return NIB_OK;
}

static nib_status encode(const nib_context *context, const nib_tokenizer *tokenizer, const nib_embed_input *in,
                         nib_encoded_input **encoded, nib_error *err) {
    const char *prompt = nib_model_prompt(context->model, in->prompt ? in->prompt : "");
    if (!tokenizer || !in->text)
        return nib_fail(err, NIB_BAD_ARGUMENT, "an input needs tokens, or a text and a tokenizer");
    if (in->prompt && *in->prompt && !prompt)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the model has no prompt named \"%.64s\"", in->prompt);
    nib_chars text = {in->text, in->length ? in->length : strlen(in->text)};
    nib_char_buffer joined = {0};
    bool is_joined = !prompt || !*prompt || (nib_append(&joined, nib_chars_of(prompt)) && nib_append(&joined, text));
    nib_input input = {.struct_size = sizeof input,
                       .text = joined.length ? joined.bytes : text.bytes,
                       .length = joined.length ? joined.length : text.length,
                       .second = in->second,
                       .second_length = in->second && !in->second_length ? strlen(in->second) : in->second_length,
                       .most_tokens = most_tokens(context)};
    nib_status status = is_joined ? nib_encode_input(tokenizer, &input, encoded, err) : nib_out_of_memory(err);
    free(joined.bytes);
    return status;
}

nib_status nib_embed_add(nib_context *context, const nib_tokenizer *tokenizer, const nib_embed_input *input,
                         size_t *tokens, nib_error *err) {
    nib_embed_input in;
    NIB_TRY(check_context(context, err));
    NIB_TRY(NIB_READ_STRUCT(nib_embed_input, &in, input, err));
    if (in.tokens) {
        nib_encoded_input given = {.tokens = in.tokens,
                                   .count = in.token_count,
                                   .second_start = in.token_count,
                                   .uncut_count = in.token_count};
        return add_tokens(context, &given, in.cuts, tokens, err);
    }
    nib_encoded_input *encoded;
    NIB_TRY(encode(context, tokenizer, &in, &encoded, err));
    nib_status status = add_tokens(context, encoded, in.cuts, tokens, err);
    free(encoded);
    return status;
}

nib_status nib_embed_take(nib_context *context, float *values, size_t count, bool *is_ready, nib_error *err) {
    const nib_model_info *info = &context->model->info;
    const nib_queued_text *text = context->texts.oldest;
    *is_ready = false;
    NIB_TRY(check_context(context, err));
    if (count == 0 || count > info->embedding_size)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%zu dimensions were asked for, and the model has from 1 to %u", count,
                        info->embedding_size);
    if (!text)
        return nib_fail(err, NIB_BAD_ARGUMENT, "no text is left to take");
    if (text == context->texts.running)
        return nib_context_failure(context, err);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)text->result[i] * text->result[i];
    double factor = info->scores || squares == 0 ? 1 : 1 / sqrt(squares);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(text->result[i] * factor);
    nib_texts_drop_oldest(&context->texts);
    *is_ready = isfinite(squares);
    return *is_ready ? NIB_OK
                     : nib_fail(err, NIB_BAD_FILE, "a text's result is not finite: the weights may be damaged");
}

nib_status nib_embed_next(nib_context *context, float *values, size_t count, nib_error *err) {
    for (;;) {
        bool is_ready;
        NIB_TRY(nib_embed_take(context, values, count, &is_ready, err));
        if (is_ready)
            return NIB_OK;
        NIB_TRY(nib_context_wait(context, NULL, err));
    }
}

void nib_embed_clear(nib_context *context) {
    nib_texts_clear(&context->texts);
}
