// Turning a reply's tokens into pieces, which end before the request's first stop string.
#ifndef NIB_APPS_SERVE_REPLY_TEXT_H
#define NIB_APPS_SERVE_REPLY_TEXT_H

#include "serve/request.h"

typedef struct reply_text {
    const request *asked;
    nib_reply *reply;     // a chat's
    nib_decoder *decoder; // a completion's; NULL if the model has no tokenizer
    nib_decoder *counter; // has no stop strings, so it holds no text back and can count it
    text_buffer held;     // with no tokenizer: the text that may begin a stop string
    text_buffer ready;    // a completion's text that has not been taken
    nib_piece piece;
    size_t characters; // of all tokens so far and, for a completion, of the prompt
    bool has_stopped;  // at a stop string
} reply_text;

// These return false when out of memory. Close it after a failure too.
bool reply_text_open(reply_text *text, const nib_tokenizer *tokenizer, const request *asked);
bool reply_text_push_prompt(reply_text *text, nib_token token); // a completion's, which is echoed if that was asked for
bool reply_text_start(reply_text *text);                        // after the prompt
bool reply_text_push(reply_text *text, nib_token token);
bool reply_text_flush(reply_text *text); // makes ready what was held back
void reply_text_close(reply_text *text);

// As nib_reply_take.
const nib_piece *reply_text_take(reply_text *text);

// A token's own bytes, which last until the next call. With no tokenizer they are a space and its id, put in `room`.
enum { ID_SPELLING_SIZE = sizeof " 4294967295" };
const char *reply_text_spell(reply_text *text, nib_token token, char room[ID_SPELLING_SIZE], size_t *length);

#endif
