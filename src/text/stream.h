// Tokens to text, a token at a time.
#ifndef NIB_TEXT_STREAM_H
#define NIB_TEXT_STREAM_H

#include "text/vocabulary.h"

// How spellings turn into bytes.
typedef struct nib_decoding {
    bool byte_level;  // each character stands for a byte
    bool metaspace;   // U+2581 stands for a space
    bool byte_tokens; // <0xHH> stands for a byte
    bool word_pieces; // a space comes before each token that is no continuation
    bool tidies;      // but not before a comma, a full stop, "n't" and the like
    bool strip_space; // a space at the start of the text is dropped
} nib_decoding;

// Starts from zeros but for the first two members.
typedef struct nib_text_stream {
    const nib_vocabulary *vocabulary;
    nib_decoding decoding;
    bool started;
    size_t held; // the bytes of a character that is not whole yet, at the start of `bytes`
    char bytes[3 + NIB_LONGEST_SPELLING];
    char text[3 * (3 + NIB_LONGEST_SPELLING) + 1]; // a byte may become the three of U+FFFD
} nib_text_stream;

// Both give valid UTF-8 with a NUL after it, which lasts until the next call.
nib_chars nib_text_stream_push(nib_text_stream *stream, nib_token id);
nib_chars nib_text_stream_flush(nib_text_stream *stream);

// One token's bytes, whatever came before.
nib_chars nib_text_stream_bytes(nib_text_stream *stream, nib_token id);

#endif
