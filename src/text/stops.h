// Ending a stream of text at the first of some stop strings.
//
// A control token gives no text, so the stops are looked for twice: in the text, and in the text with the control
// tokens spelled out. There a match may not begin or end inside a spelling, so "end" does not match <|endoftext|>.
#ifndef NIB_TEXT_STOPS_H
#define NIB_TEXT_STOPS_H

#include "text/stream.h"

typedef struct nib_stops nib_stops;

// Whether it can be a stop string, with `count` before it.
nib_status nib_stop_check(nib_chars stop, size_t count, nib_error *err);

// Creates *stops if it is NULL. This allocates all that pushing will need.
nib_status nib_stops_add(nib_stops **stops, nib_chars stop, nib_error *err);
void nib_stops_free(nib_stops *stops);

// These wrap the stream's functions of the same names, and give the text that can no longer be part of a stop.
nib_chars nib_stops_push(nib_stops *stops, nib_text_stream *stream, nib_token id);
nib_chars nib_stops_flush(nib_stops *stops, nib_text_stream *stream);

// The same for what has been decoded already: one token's text, or a control token's spelling. Releasing gives what was
// held back.
nib_chars nib_stops_add_text(nib_stops *stops, nib_chars text, nib_chars spelling);
nib_chars nib_stops_release(nib_stops *stops);

// Whether a stop has come since the last flush, which takes NULL; and which, in the order that they were added.
bool nib_stops_found(const nib_stops *stops);
size_t nib_stops_which(const nib_stops *stops);

#endif
