// The log-probabilities of a reply's tokens, in the API's two shapes. They are kept as JSON text until they are sent,
// since a tree of them would take twenty times the memory.
#ifndef NIB_APPS_SERVE_LOGPROBS_H
#define NIB_APPS_SERVE_LOGPROBS_H

#include "common/json.h"
#include "serve/text_buffer.h"
#include "serve/worker.h"

// Starts from zeros, but for `is_chat`. Each buffer holds a JSON array that is not closed yet.
typedef struct logprob_lists {
    bool is_chat;
    text_buffer content;                                           // for a chat
    text_buffer tokens, token_logprobs, top_logprobs, text_offset; // for a completion
} logprob_lists;

// Adds a token that starts at character `offset`. With no decoder, tokens are spelled by their ids. Returns false when
// out of memory.
bool logprobs_add(logprob_lists *lists, nib_decoder *decoder, const job_event *event, size_t offset);

// All that was added since the last call. NULL when out of memory.
json_object *logprobs_take(logprob_lists *lists);

void logprobs_free(logprob_lists *lists);

// How a model with no tokenizer spells a token: a space and its id. Returns the length.
enum { ID_SPELLING_SIZE = sizeof " 4294967295" };
size_t spell_by_id(nib_token token, char spelling[ID_SPELLING_SIZE]);

#endif
