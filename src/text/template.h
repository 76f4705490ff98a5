// Rendering a chat template: the part of Jinja that such templates use, set up as transformers sets it up.
#ifndef NIB_TEXT_TEMPLATE_H
#define NIB_TEXT_TEMPLATE_H

#include "nibble/text.h"
#include "text/chars.h"

typedef enum nib_named_token { NIB_BOS, NIB_EOS, NIB_UNK, NIB_PAD, NIB_NAMED_TOKEN_COUNT } nib_named_token;

// "bos_token" and so on: the variable in a template, and the key in tokenizer_config.json.
const char *nib_name_of_token(nib_named_token token);

static inline nib_chars nib_content_of(const nib_message *message) {
    return message->content_length ? (nib_chars){message->content, message->content_length}
                                   : nib_chars_of(message->content);
}

// All its texts are valid UTF-8.
typedef struct nib_template_input {
    const nib_message *messages;
    size_t message_count;
    bool add_generation_prompt;
    nib_chars named_tokens[NIB_NAMED_TOKEN_COUNT]; // an empty one stays undefined
    bool continues;                                // the result ends where the last message's content does
    bool sets_thinking, enable_thinking;
    bool completes_tools;              // with a description and parameters, where they have none
    const nib_json *tools, *variables; // or NULL
    const nib_json *const *arguments;  // of each call in turn; a call's text stands in for what is no object
    size_t json_bytes;                 // of all those together
} nib_template_input;

// Appends the result to `text`, and as many bytes to `marks`: 1 for each that came from a message or from JSON, else 0.
// Steps, depth, memory and output are bounded.
nib_status nib_template_render(nib_chars source, const nib_template_input *input, nib_char_buffer *text,
                               nib_char_buffer *marks, nib_error *err);

#endif
