// Turning a request's text or token ids into the prompt's tokens.
#ifndef NIB_APPS_SERVE_PROMPT_H
#define NIB_APPS_SERVE_PROMPT_H

#include "common/json.h"
#include "nibble/text.h"
#include "serve/refusal.h"

typedef struct served_model {
    const char *name;
    const nib_tokenizer *tokenizer; // NULL if it has none: it then takes token ids, and gives them as text
    uint32_t vocabulary, context;
    bool parses_special, inlines_reasoning; // see the options of those names
    bool drafts;
} served_model;

// Free `ids`, after a failure too.
typedef struct token_list {
    nib_token *ids;
    size_t count;
} token_list;

// A prompt that is not empty, and leaves room in the context for a reply.
bool prompt_from_value(const served_model *model, json_object *value, bool adds_special, token_list *prompt,
                       refusal *why);
bool prompt_check_length(const served_model *model, const token_list *prompt, const char *param, refusal *why);

// A string's tokens, however few.
bool prompt_encode(const served_model *model, json_object *text, bool adds_special, token_list *prompt, refusal *why);

// Where encoding gives up, and the refusal for its failure.
size_t prompt_most_counted(const served_model *model);
bool prompt_refuse(const served_model *model, const nib_error *err, const char *param, refusal *why);

// Appends a JSON array of token ids. `param` is its name in the request.
bool token_list_read(const served_model *model, json_object *array, const char *param, token_list *list, refusal *why);
bool token_list_append(token_list *list, const nib_token *ids, size_t count, refusal *why);

#endif
