// The input is a GGUF file or else a folder's files, and then a text to encode.
#include <stdlib.h>

#include "base/arith.h"
#include "base/source.h"
#include "fuzz.h"
#include "nibble/text.h"
#include "text/chars.h"

static void check_text(const char *text, size_t length) {
    REQUIRE(text[length] == '\0' && nib_utf8_check((nib_chars){text, length}, NIB_BAD_FILE, "it", NULL) == NIB_OK);
}

static void decode(const nib_tokenizer *tokenizer, const nib_token *tokens, size_t count) {
    nib_decoder *decoder;
    REQUIRE(nib_decoder_create(tokenizer, &decoder, NULL) == NIB_OK);
    for (size_t i = 0; i <= count; i++) {
        size_t length;
        const char *text =
            i < count ? nib_decoder_push(decoder, tokens[i], &length) : nib_decoder_flush(decoder, &length);
        check_text(text, length);
    }
    nib_decoder_destroy(decoder);
}

static void use(const nib_tokenizer *tokenizer, const char *text, size_t length) {
    nib_error err = {0};
    nib_token *tokens, first_ids[100];
    size_t count;
    for (nib_token id = 0; id < NIB_COUNT(first_ids); id++)
        first_ids[id] = id;
    decode(tokenizer, first_ids, NIB_COUNT(first_ids));

    static const uint32_t flags[] = {NIB_ENCODE_ADD_SPECIAL, NIB_ENCODE_PARSE_SPECIAL};
    for (size_t i = 0; i < NIB_COUNT(flags); i++) {
        if (fuzz_succeeded(nib_encode(tokenizer, text, length, flags[i], &tokens, &count, &err), &err))
            decode(tokenizer, tokens, count);
        nib_free(tokens);
    }
    nib_input input = {.struct_size = sizeof input,
                       .text = text,
                       .length = length,
                       .second = "a",
                       .second_length = 1,
                       .most_tokens = 9};
    nib_encoded_input *encoded;
    if (fuzz_succeeded(nib_encode_input(tokenizer, &input, &encoded, &err), &err))
        REQUIRE(encoded->second_start <= encoded->count && encoded->count == NIB_MIN(encoded->uncut_count, 9));
    nib_free(encoded);
    nib_message message = {sizeof message, "user", text};
    if (fuzz_succeeded(nib_encode_chat(tokenizer, &message, 1, 0, &tokens, &count, &err), &err))
        decode(tokenizer, tokens, count);
    nib_free(tokens);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"m.gguf", "tokenizer.json", "tokenizer_config.json", "generation_config.json",
                                        "text.txt"};
    fuzz_write_files(data, size, names, NIB_COUNT(names));
    const char *path = nib_path_kind_of(FUZZ_FOLDER "/m.gguf") == NIB_PATH_FILE ? FUZZ_FOLDER "/m.gguf" : FUZZ_FOLDER;
    nib_tokenizer *tokenizer;
    nib_error err = {0};
    if (!fuzz_succeeded(nib_tokenizer_open(path, &tokenizer, &err), &err))
        return 0;
    char *text;
    size_t length;
    if (fuzz_succeeded(nib_file_load(NULL, FUZZ_FOLDER "/text.txt", size, &text, &length, &err), &err))
        use(tokenizer, text, length);
    free(text);
    nib_tokenizer_close(tokenizer);
    return 0;
}
