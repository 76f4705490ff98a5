// What a nib_prompt holds: its tokens, and all that is known of the reply to come.
#ifndef NIB_CHAT_PROMPT_H
#define NIB_CHAT_PROMPT_H

#include "base/arena.h"
#include "chat/formats.h"
#include "nibble/chat.h"
#include "text/vocabulary.h"

typedef struct nib_parameter {
    nib_chars name;
    unsigned types; // see nib_types_of_member
    const struct nib_parameter *next;
} nib_parameter;

typedef struct nib_tool {
    nib_chars name;
    const nib_json *schema;          // NULL if it takes nothing
    bool may_be_free;                // "strict" is false
    bool is_free;                    // so, since its schema cannot be enforced, it takes any object
    const nib_parameter *parameters; // where the notation's strings have no quotes
} nib_tool;

typedef enum nib_reasoning_start { NIB_MAY_REASON, NIB_IS_REASONING, NIB_HAS_REASONED } nib_reasoning_start;

struct nib_prompt {
    const nib_tokenizer *tokenizer;
    nib_arena arena;
    nib_chat_options options; // what it points to is the caller's, and does not last
    nib_chars *stops;
    nib_token_list tokens;
    nib_constraint *constraint;

    const nib_reasoning_format *reasoning; // or NULL
    nib_reasoning_start reasoning_start;
    const nib_call_format *calls;
    nib_json *parsed_tools;
    nib_tool *tools; // that may be called
    size_t tool_count;
};

// Whether white space around the answer is part of it, as it is not around JSON.
static inline bool nib_answer_is_exact(const nib_prompt *prompt) {
    nib_constraint_kind kind = prompt->options.constraint;
    return kind == NIB_CONSTRAINT_REGEX || kind == NIB_CONSTRAINT_CHOICES || kind == NIB_CONSTRAINT_GBNF;
}

#endif
