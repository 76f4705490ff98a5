// Chats with tools, reasoning and constraints: making a prompt, and reading the reply to it. Needs no GPU.
// conversation.h joins these to a sequence, and is all that most programs need.
//
// A nib_prompt never changes once made, so any number of threads may use one. A nib_reply belongs to one at a time.
#ifndef NIBBLE_CHAT_H
#define NIBBLE_CHAT_H

#include "constraint.h"

typedef struct nib_prompt nib_prompt;
typedef struct nib_reply nib_reply;

typedef enum nib_tool_choice {
    NIB_TOOLS_AUTO = 0,
    NIB_TOOLS_NONE = 1,     // the model is not told of them
    NIB_TOOLS_REQUIRED = 2, // the reply is calls, after any reasoning
} nib_tool_choice;

typedef enum nib_thinking { NIB_THINKING_USUAL = 0, NIB_THINKING_ON = 1, NIB_THINKING_OFF = 2 } nib_thinking;

// Its texts are UTF-8 that ends in NUL, and any may be NULL.
typedef struct nib_chat_options {
    size_t struct_size;
    // A JSON array, as in OpenAI's API: [{"type": "function", "function": {"name", "description", "parameters"}}]
    const char *tools;
    const char *tool_name; // the one that has to be called
    const char *variables; // a JSON object, for the template: {"reasoning_effort": "low"}
    nib_tool_choice tool_choice;
    nib_thinking thinking;
    const char *constraint_source;  // as in nib_constraint_create
    nib_constraint_kind constraint; // on the reply's text, after any reasoning
    uint32_t stop_count;
    const char *const *stops;   // as in nib_decoder_add_stop. They end the reply's text, and not its reasoning or calls
    const size_t *stop_lengths; // for stops that may hold NUL
    size_t most_tokens;         // in the prompt, as in nib_encode_at_most
    bool one_call;              // in a reply, at the most
    bool continues;             // the reply goes on from the last message, which is the assistant's
    bool no_reply;              // leave out the opening of the assistant's next turn
    bool inline_reasoning;      // it stays in the text, between <think> and </think>
    bool only_encodes;          // for counting tokens: no constraint is made, so none can be refused
} nib_chat_options;

// `options` may be NULL. Nothing in a message, a tool or a variable becomes a control token. The tokenizer must outlive
// the prompt.
NIB_API nib_status nib_prompt_create(const nib_tokenizer *tokenizer, const nib_message *messages, size_t message_count,
                                     const nib_chat_options *options, nib_prompt **prompt, nib_error *err);
NIB_API void nib_prompt_destroy(nib_prompt *prompt);

// What to append to a sequence, and what to generate with, which is NULL if the reply is free.
NIB_API const nib_token *nib_prompt_tokens(const nib_prompt *prompt, size_t *count);
NIB_API const nib_constraint *nib_prompt_constraint(const nib_prompt *prompt);

// A reply turns generated tokens into pieces. What does not parse as a call is text. The prompt must outlive it.
NIB_API nib_status nib_reply_create(const nib_prompt *prompt, nib_reply **reply, nib_error *err);
NIB_API void nib_reply_destroy(nib_reply *reply);

// Push each token but the stop token, and then finish. They fail only for want of memory.
NIB_API nib_status nib_reply_push(nib_reply *reply, nib_token token, nib_error *err);
NIB_API nib_status nib_reply_finish(nib_reply *reply, nib_error *err);

// Whether a stop string has ended it. *which, which may be NULL, then gets its index.
NIB_API bool nib_reply_stopped(const nib_reply *reply, size_t *which);

// Later releases may add kinds, and members at the end.
typedef enum nib_piece_kind { NIB_PIECE_TEXT = 0, NIB_PIECE_REASONING = 1, NIB_PIECE_CALL = 2 } nib_piece_kind;

typedef struct nib_piece {
    nib_piece_kind kind;
    const char *text; // UTF-8 that ends in NUL, and may hold one; empty for a call
    size_t length;
    const nib_tool_call *call; // whole; NULL for the others
} nib_piece;

// The next piece, or NULL if none is ready; and all of the reply so far, as the assistant's message. Both last until
// the next call that changes the reply.
NIB_API const nib_piece *nib_reply_take(nib_reply *reply);
NIB_API const nib_message *nib_reply_message(nib_reply *reply);

#endif
