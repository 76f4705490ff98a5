// The input is a chat template.
#include "text/template.h"

#include <stdlib.h>

#include "base/arith.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const nib_message messages[] = {
        {sizeof(nib_message), "system", " Be brief.\n"},
        {sizeof(nib_message), "user", "Straße, 世界 <s> \"😀\"\t"},
        {sizeof(nib_message), "assistant", "<think>\na b\n</think>\n\nc"},
        {sizeof(nib_message), "user", ""},
    };
    nib_template_input input = {messages, NIB_COUNT(messages), size % 2 == 0,
                                .named_tokens = {[NIB_BOS] = nib_chars_of("<s>"), [NIB_EOS] = nib_chars_of("</s>")}};
    nib_char_buffer text = {0}, marks = {0};
    nib_error err = {0};
    if (fuzz_succeeded(nib_template_render((nib_chars){(const char *)data, size}, &input, &text, &marks, &err), &err)) {
        REQUIRE(marks.length == text.length);
        REQUIRE(nib_utf8_check((nib_chars){text.bytes, text.length}, NIB_BAD_FILE, "the output", &err) == NIB_OK);
    }
    free(text.bytes);
    free(marks.bytes);
    return 0;
}
