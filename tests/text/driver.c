// Lets the Python tests call the tokenizer: a JSON request on each line of stdin, and a JSON answer on each of stdout.
// Texts travel in hexadecimal, so that they can be any bytes.
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nibble/text.h"
#include "text/template.h"

static void *must(void *memory) {
    if (!memory)
        abort();
    return memory;
}

static int hex_digit(char c) {
    return c <= '9' ? c - '0' : c - 'a' + 10;
}

// In an allocation of exactly the size, with or without a NUL, so that the sanitizer sees any read past it.
static char *from_hex(json_object *hex, bool with_nul, size_t *length) {
    size_t count = (size_t)json_object_get_string_len(hex) / 2, size = count + (with_nul || count == 0);
    const char *digits = json_object_get_string(hex);
    unsigned char *bytes = must(calloc(size, 1));
    for (size_t i = 0; i < count; i++)
        bytes[i] = (unsigned char)(hex_digit(digits[2 * i]) * 16 + hex_digit(digits[2 * i + 1]));
    if (length)
        *length = count;
    return (char *)bytes;
}

static json_object *to_hex(const char *bytes, size_t length) {
    char *digits = must(malloc(2 * length + 1));
    for (size_t i = 0; i < 2 * length; i++)
        digits[i] = "0123456789abcdef"[(unsigned char)bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    json_object *hex = json_object_new_string_len(digits, (int)(2 * length));
    free(digits);
    return hex;
}

static json_object *failure(const nib_error *err) {
    json_object *answer = json_object_new_object();
    json_object_object_add(answer, "status", json_object_new_int((int)err->status));
    json_object_object_add(answer, "message", to_hex(err->message, strlen(err->message)));
    return answer;
}

static json_object *pair_of(json_object *first, json_object *second) {
    json_object *pair = json_object_new_array();
    json_object_array_add(pair, first);
    json_object_array_add(pair, second);
    return pair;
}

static json_object *id_list(const nib_token *tokens, size_t count) {
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < count; i++)
        json_object_array_add(list, json_object_new_int64(tokens[i]));
    return list;
}

static json_object *open_model(nib_tokenizer **tokenizer, json_object *path) {
    nib_error err;
    nib_tokenizer_close(*tokenizer);
    if (nib_tokenizer_open(json_object_get_string(path), tokenizer, &err) != NIB_OK)
        return failure(&err);
    size_t count;
    const nib_token *ends = nib_tokenizer_end_tokens(*tokenizer, &count);
    return id_list(ends, count);
}

static json_object *encode(const nib_tokenizer *tokenizer, json_object *hex, uint32_t flags) {
    nib_error err;
    nib_token *tokens;
    size_t length, count;
    char *text = from_hex(hex, false, &length);
    nib_status status = nib_encode(tokenizer, text, length, flags, &tokens, &count, &err);
    json_object *answer = status == NIB_OK ? id_list(tokens, count) : failure(&err);
    nib_free(tokens);
    free(text);
    return answer;
}

// Answers [ids, [second_start, uncut_count]].
static json_object *encode_input(const nib_tokenizer *tokenizer, json_object *request, uint32_t flags) {
    nib_input input = {.struct_size = sizeof input, .flags = flags};
    json_object *second = json_object_object_get(request, "second");
    input.text = from_hex(json_object_object_get(request, "input"), false, &input.length);
    input.second = second ? from_hex(second, false, &input.second_length) : NULL;
    input.most_tokens = (size_t)json_object_get_int64(json_object_object_get(request, "most"));
    nib_error err;
    nib_encoded_input *encoded;
    json_object *answer =
        nib_encode_input(tokenizer, &input, &encoded, &err) == NIB_OK
            ? pair_of(id_list(encoded->tokens, encoded->count), pair_of(json_object_new_uint64(encoded->second_start),
                                                                        json_object_new_uint64(encoded->uncut_count)))
            : failure(&err);
    nib_free(encoded);
    free((void *)input.text);
    free((void *)input.second);
    return answer;
}

static json_object *decode(const nib_tokenizer *tokenizer, json_object *ids) {
    nib_error err;
    nib_decoder *decoder;
    if (nib_decoder_create(tokenizer, &decoder, &err) != NIB_OK)
        return failure(&err);
    json_object *chunks = json_object_new_array();
    for (size_t i = 0; i < json_object_array_length(ids); i++) {
        json_object *id = json_object_array_get_idx(ids, i);
        size_t length;
        const char *text = !id ? nib_decoder_flush(decoder, &length)
                               : nib_decoder_push(decoder, (nib_token)json_object_get_int64(id), &length);
        json_object_array_add(chunks, to_hex(text, length + 1));
    }
    nib_decoder_destroy(decoder);
    return chunks;
}

static json_object *render(json_object *hex, const nib_message *messages, size_t count, uint32_t flags) {
    nib_error err;
    size_t length;
    char *source = from_hex(hex, false, &length);
    nib_template_input input = {messages, count, !(flags & NIB_CHAT_NO_REPLY),
                                .named_tokens = {[NIB_BOS] = nib_chars_of("<s>"), [NIB_EOS] = nib_chars_of("</s>")}};
    nib_char_buffer text = {0}, marks = {0};
    json_object *answer = nib_template_render((nib_chars){source, length}, &input, &text, &marks, &err) == NIB_OK
                              ? pair_of(to_hex(text.bytes, text.length), to_hex(marks.bytes, marks.length))
                              : failure(&err);
    free(source);
    free(text.bytes);
    free(marks.bytes);
    return answer;
}

static json_object *chat(const nib_tokenizer *tokenizer, json_object *pairs, json_object *source, uint32_t flags) {
    size_t count = json_object_array_length(pairs), token_count;
    nib_message *messages = must(calloc(count + 1, sizeof *messages));
    for (size_t i = 0; i < count; i++) {
        json_object *pair = json_object_array_get_idx(pairs, i);
        messages[i] = (nib_message){sizeof *messages, from_hex(json_object_array_get_idx(pair, 0), true, NULL),
                                    from_hex(json_object_array_get_idx(pair, 1), true, NULL)};
    }
    nib_error err;
    nib_token *tokens = NULL;
    json_object *answer;
    if (source)
        answer = render(source, messages, count, flags);
    else if (nib_encode_chat(tokenizer, messages, count, flags, &tokens, &token_count, &err) == NIB_OK)
        answer = id_list(tokens, token_count);
    else
        answer = failure(&err);
    nib_free(tokens);
    for (size_t i = 0; i < count; i++) {
        free((void *)messages[i].role);
        free((void *)messages[i].content);
    }
    free(messages);
    return answer;
}

static json_object *serve(nib_tokenizer **tokenizer, json_object *request) {
    uint32_t flags = (uint32_t)json_object_get_int64(json_object_object_get(request, "flags"));
    if (json_object_object_get(request, "open"))
        return open_model(tokenizer, json_object_object_get(request, "open"));
    if (json_object_object_get(request, "encode"))
        return encode(*tokenizer, json_object_object_get(request, "encode"), flags);
    if (json_object_object_get(request, "input"))
        return encode_input(*tokenizer, request, flags);
    if (json_object_object_get(request, "decode"))
        return decode(*tokenizer, json_object_object_get(request, "decode"));
    return chat(*tokenizer, json_object_object_get(request, "messages"), json_object_object_get(request, "template"),
                flags);
}

int main(void) {
    nib_tokenizer *tokenizer = NULL;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_object *request = must(json_tokener_parse(line)), *answer = serve(&tokenizer, request);
        puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
        fflush(stdout);
        json_object_put(request);
        json_object_put(answer);
    }
    free(line);
    nib_tokenizer_close(tokenizer);
    return 0;
}
