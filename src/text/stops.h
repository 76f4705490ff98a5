// Ending a stream of text at the first of some stop strings.
//
// A control token gives no text, so the stops are looked for twice: in the text, and in the text with the control
// tokens spelled out. There a match may not begin or end inside a spelling, so "end" does not match <|endoftext|>.
#ifndef NIB_TEXT_STOPS_H
#define NIB_TEXT_STOPS_H

#include "text/stream.h"

typedef struct nib_stops nib_stops;

// Creates *stops if it is NULL. This allocates all that pushing will need.
nib_status nib_stops_add(nib_stops **stops, nib_chars stop, nib_error *err);
void nib_stops_free(nib_stops *stops);

// These wrap the stream's functions of the same names, and give the text that can no longer be part of a stop.
nib_chars nib_stops_push(nib_stops *stops, nib_text_stream *stream, nib_token id);
nib_chars nib_stops_flush(nib_stops *stops, nib_text_stream *stream);

// Whether a stop has come since the last flush. Takes NULL.
bool nib_stops_found(const nib_stops *stops);

#endif
