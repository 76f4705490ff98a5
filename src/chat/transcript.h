// A reply as it is parsed: UTF-8, in which a control token stands as NIB_CONTROL_BYTES bytes that no text has.
#ifndef NIB_CHAT_TRANSCRIPT_H
#define NIB_CHAT_TRANSCRIPT_H

#include "text/vocabulary.h"

enum { NIB_CONTROL_LEAD = 0xFF, NIB_CONTROL_BYTES = 5 };

nib_chars nib_control_bytes(nib_token token, char room[NIB_CONTROL_BYTES]);
nib_token nib_control_at(nib_chars text, size_t at); // NIB_NO_TOKEN for a character

typedef struct nib_transcript_reader {
    const nib_vocabulary *vocabulary;
    nib_chars text;
    size_t at;
    bool has_hit_end; // so more text might have given another result
} nib_transcript_reader;

// These take the markup and return true, or take nothing. To the second, white space before it and in it is optional.
bool nib_take_markup(nib_transcript_reader *r, nib_chars markup);
bool nib_take_loosely(nib_transcript_reader *r, nib_chars markup);

void nib_skip_space(nib_transcript_reader *r);

// The next byte, or -1 at the end.
int nib_peek_byte(nib_transcript_reader *r);

// Steps over a character or a control token.
void nib_skip_symbol(nib_transcript_reader *r);

#endif
