// The input is a byte for the format, and then a reply, in which markers stand for their control tokens.
#include "base/arith.h"
#include "fuzz.h"
#include "nibble/chat.h"
#include "text/chars.h"

static const char *const templates[] = {"<think><tool_call> tools",
                                        "<parameter= tools",
                                        "<|channel><|tool_call> tools",
                                        "<|channel|>analysis<|channel|>commentary tools",
                                        "List of tools: ",
                                        "[THINK][CALL_ID] tools",
                                        "ipython tools"};
static const char *const markers[] = {"<|channel>",   "<channel|>", "<|tool_call>", "<|channel|>",
                                      "<|message|>",  "<|end|>",    "<|start|>",    "<|tool_call_start|>",
                                      "[TOOL_CALLS]", "[ARGS]",     "<|\"|>"};

static nib_prompt *make_prompt(const nib_tokenizer *tokenizer) {
    nib_chat_options options = {
        .struct_size = sizeof options,
        .tools = "[{\"name\": \"f\", \"parameters\": {\"properties\": {\"k\": {\"type\": \"string\"}}}}]",
        .stops = (const char *[]){"stop"},
        .stop_count = 1};
    nib_prompt *prompt;
    REQUIRE(
        !nib_prompt_create(tokenizer, &(nib_message){sizeof(nib_message), "user", "Hi"}, 1, &options, &prompt, NULL));
    return prompt;
}

static nib_token next_token(nib_chars text, size_t *at) {
    for (size_t i = 0; i < NIB_COUNT(markers); i++) {
        if (nib_chars_at(text, *at, nib_chars_of(markers[i]))) {
            *at += strlen(markers[i]);
            return (nib_token)(256 + i);
        }
    }
    return (uint8_t)text.bytes[(*at)++];
}

static void check_pieces(nib_reply *reply) {
    for (const nib_piece *piece; (piece = nib_reply_take(reply));) {
        nib_chars text = piece->call ? nib_chars_of(piece->call->arguments) : (nib_chars){piece->text, piece->length};
        REQUIRE(text.bytes[text.length] == '\0' && !nib_utf8_check(text, NIB_BAD_FILE, "it", NULL));
        nib_json *arguments = NULL;
        REQUIRE(!piece->call || !nib_json_parse(text.bytes, text.length, "it", &arguments, NULL));
        nib_json_free(arguments);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static nib_prompt *prompts[NIB_COUNT(templates)];
    size_t format = size ? data[0] % NIB_COUNT(templates) : 0;
    if (!prompts[format])
        prompts[format] = make_prompt(fuzz_open_letters(templates[format], markers, NIB_COUNT(markers)));
    nib_reply *reply;
    REQUIRE(!nib_reply_create(prompts[format], &reply, NULL));
    for (size_t at = 1; at < size; check_pieces(reply))
        REQUIRE(!nib_reply_push(reply, next_token((nib_chars){(const char *)data, size}, &at), NULL));
    REQUIRE(!nib_reply_finish(reply, NULL));
    check_pieces(reply);
    nib_reply_destroy(reply);
    return 0;
}
