// Text to tokens and back, under both vLLM's names and llama.cpp's.
#include "serve/fields.h"
#include "serve/writing.h"

static bool read_text_or_chat(const served_model *model, json_object *body, request *r, refusal *why) {
    r->only_counts = true;
    r->is_chat = json_get(body, "messages") != NULL;
    if (r->is_chat)
        return request_read(model, body, r, why);
    bool adds_special = json_get(body, "prompt") != NULL; // each name has its server's default
    json_object *text = json_get(body, adds_special ? "prompt" : "content");
    if (!json_get_text(text))
        return refuse(why, BAD_REQUEST, "prompt", "the body needs 'messages', or a string as 'prompt' or 'content'");
    r->prompt_count = 1;
    return read_flag(body, "add_special", &adds_special, why) &&
           read_flag(body, "add_special_tokens", &adds_special, why) &&
           prompt_encode(model, text, adds_special, r->prompts, why);
}

static bool write_tokens(answer *a) {
    const token_list *tokens = a->asked->prompts;
    for (size_t i = 0; i < tokens->count; i++)
        if (!json_append(a->parts, json_integer(tokens->ids[i])))
            return false;
    return write_body(a, JSON_OBJECT({"tokens", json_object_get(a->parts)}, {"count", json_integer(tokens->count)},
                                     {"max_model_len", json_integer(a->model->context)}));
}

const protocol tokenizing = {.read = read_text_or_chat, .write_end = write_tokens, .write_error = write_openai_error};

static bool read_tokens(const served_model *model, json_object *body, request *r, refusal *why) {
    if (!json_object_is_type(json_get(body, "tokens"), json_type_array) || !model->tokenizer)
        return refuse(why, BAD_REQUEST, "tokens",
                      model->tokenizer ? "'tokens' needs to be a list of token ids" : "the model has no tokenizer");
    r->prompt_count = 1;
    return token_list_read(model, json_get(body, "tokens"), "tokens", r->prompts, why);
}

// Control tokens are spelled out.
static bool decode(const answer *a, nib_decoder *decoder, text_buffer *text) {
    const token_list *tokens = a->asked->prompts;
    size_t length;
    for (size_t i = 0; i < tokens->count; i++) {
        const char *piece = nib_tokenizer_control(a->model->tokenizer, tokens->ids[i], &length);
        piece = piece ? piece : nib_decoder_push(decoder, tokens->ids[i], &length);
        if (!text_append(text, piece, length))
            return false;
    }
    const char *rest = nib_decoder_flush(decoder, &length);
    return text_append(text, rest, length);
}

static bool write_text(answer *a) {
    nib_decoder *decoder;
    text_buffer text = {0};
    bool is_written = !nib_decoder_create(a->model->tokenizer, &decoder, NULL) && decode(a, decoder, &text) &&
                      write_body(a, JSON_OBJECT({"prompt", json_bytes(text.bytes, text.length)},
                                                {"content", json_bytes(text.bytes, text.length)}));
    nib_decoder_destroy(decoder);
    text_free(&text);
    return is_written;
}

const protocol detokenizing = {.read = read_tokens, .write_end = write_text, .write_error = write_openai_error};
