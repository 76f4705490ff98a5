// A protocol: how it reads a body as a request, and how it writes the answer.
#ifndef NIB_APPS_SERVE_PROTOCOL_H
#define NIB_APPS_SERVE_PROTOCOL_H

#include "serve/logprobs.h"
#include "serve/worker.h"

typedef enum choice_ending { NOT_ENDED, ENDED_ITSELF, ENDED_WITH_CALLS, ENDED_AT_STRING, ENDED_AT_LIMIT } choice_ending;

// One of a request's replies.
typedef struct choice {
    size_t index;
    job *job;
    reply_text text;
    logprob_lists logprobs; // those that have not been written
    uint32_t tokens;
    size_t calls_written;
    bool has_begun, has_written;
    choice_ending ending;
} choice;

// An answer on its way to the client.
typedef struct answer {
    const served_model *model;
    const request *asked;
    uint64_t id;
    int64_t created;
    uint64_t prompt_tokens, cached_tokens, tokens, reasoning_tokens;
    draft_counts drafts;
    json_object *parts; // an array, in which the protocol keeps its choices or blocks until the end
    // For protocols that write a reply as blocks, each of one kind of piece.
    bool is_in_block;
    nib_piece_kind block_kind;
    text_buffer block_text;
    uint64_t events;
    text_buffer out;
} answer;

// The writers return false when out of memory.
typedef struct protocol {
    bool (*read)(const served_model *model, json_object *body, request *r, refusal *why);
    bool (*write_progress)(answer *a,
                           choice *c); // after each token, and at a choice's end; NULL if nothing is generated
    bool (*write_end)(answer *a);      // after the last choice; may be NULL if there is write_progress
    bool (*write_error)(answer *a, const refusal *why, bool as_event);
} protocol;

extern const protocol openai_chat, openai_completions, openai_responses, anthropic_messages, anthropic_count,
    tokenizing, detokenizing;

#endif
