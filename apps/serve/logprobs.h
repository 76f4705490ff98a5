// The log-probabilities of a reply's tokens, in the API's two shapes. They are kept as JSON text until they are sent,
// since a tree of them would take twenty times the memory.
#ifndef NIB_APPS_SERVE_LOGPROBS_H
#define NIB_APPS_SERVE_LOGPROBS_H

#include "common/json.h"
#include "serve/reply_text.h"

// Starts from zeros, but for `is_chat`. Each buffer holds a JSON array that is not closed yet.
typedef struct logprob_lists {
    bool is_chat;
    text_buffer content;                                           // for a chat
    text_buffer tokens, token_logprobs, top_logprobs, text_offset; // for a completion
} logprob_lists;

// These add the token that is about to be pushed to `text`, and return false when out of memory. The second is for a
// prompt's first token, which has none.
bool logprobs_add(logprob_lists *lists, reply_text *text, const nib_logprob *entries, size_t count);
bool logprobs_add_first(logprob_lists *lists, reply_text *text, nib_token token);

// All that was added since the last call. NULL when out of memory.
json_object *logprobs_take(logprob_lists *lists);

void logprobs_free(logprob_lists *lists);

#endif
