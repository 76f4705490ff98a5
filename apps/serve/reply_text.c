#include "serve/reply_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *reply_text_spell(reply_text *text, nib_token token, char room[ID_SPELLING_SIZE], size_t *length) {
    if (text->counter)
        return nib_decoder_bytes(text->counter, token, length);
    *length = (size_t)snprintf(room, ID_SPELLING_SIZE, " %" PRIu32, token);
    return room;
}

static void count_characters(reply_text *text, nib_token token) {
    size_t length;
    const char *piece = nib_decoder_push(text->counter, token, &length);
    for (size_t i = 0; i < length; i++)
        text->characters += (piece[i] & 0xC0) != 0x80; // all but UTF-8's continuation bytes
}

bool reply_text_open(reply_text *text, const nib_tokenizer *tokenizer, const request *asked) {
    *text = (reply_text){.asked = asked};
    if (!text_add(&text->ready, "") || !text_add(&text->held, ""))
        return false;
    if (!tokenizer)
        return true;
    return !nib_decoder_create(tokenizer, &text->counter, NULL) &&
           !(asked->chat ? nib_reply_create(asked->chat, &text->reply, NULL)
                         : nib_decoder_create(tokenizer, &text->decoder, NULL));
}

// A completion continues its prompt's text, so the decoders have to have seen that, and before any stop string.
bool reply_text_push_prompt(reply_text *text, nib_token token) {
    char room[ID_SPELLING_SIZE];
    size_t length;
    const char *piece =
        text->decoder ? nib_decoder_push(text->decoder, token, &length) : reply_text_spell(text, token, room, &length);
    if (text->decoder)
        count_characters(text, token);
    else if (text->asked->echoes)
        text->characters += length;
    return !text->asked->echoes || text_append(&text->ready, piece, length);
}

bool reply_text_start(reply_text *text) {
    for (size_t i = 0; text->decoder && i < text->asked->stop_count; i++)
        if (nib_decoder_add_stop(text->decoder, text->asked->stops[i].bytes, text->asked->stops[i].length, NULL))
            return false;
    return true;
}

// Where the first whole stop string begins in the held text or, if not `whole`, the first that its end cuts short. Its
// length if there is none.
static size_t find_stop(const reply_text *text, bool whole) {
    const text_buffer *held = &text->held, *stops = text->asked->stops;
    for (size_t at = 0; at < held->length; at++) {
        for (size_t i = 0, rest = held->length - at; i < text->asked->stop_count; i++)
            if ((stops[i].length <= rest) == whole &&
                memcmp(held->bytes + at, stops[i].bytes, whole ? stops[i].length : rest) == 0)
                return at;
    }
    return held->length;
}

// A model with no tokenizer has no decoder to look for stop strings.
static bool push_id(reply_text *text, nib_token token) {
    char room[ID_SPELLING_SIZE];
    size_t length;
    const char *spelling = reply_text_spell(text, token, room, &length);
    text_buffer *held = &text->held;
    if (!text_append(held, spelling, length))
        return false;
    text->characters += length;
    size_t end = find_stop(text, true);
    text->has_stopped = end < held->length;
    end = text->has_stopped ? end : find_stop(text, false);
    bool is_added = text_append(&text->ready, held->bytes, end);
    held->length = text->has_stopped ? 0 : held->length - end;
    memmove(held->bytes, held->bytes + end, held->length);
    return is_added;
}

bool reply_text_push(reply_text *text, nib_token token) {
    if (text->reply) {
        bool is_pushed = !nib_reply_push(text->reply, token, NULL);
        text->has_stopped = nib_reply_stopped(text->reply, NULL);
        return is_pushed;
    }
    if (!text->decoder)
        return push_id(text, token);
    count_characters(text, token);
    size_t length;
    const char *piece = nib_decoder_push(text->decoder, token, &length);
    text->has_stopped = nib_decoder_stopped(text->decoder);
    return text_append(&text->ready, piece, length);
}

bool reply_text_flush(reply_text *text) {
    if (text->reply)
        return !nib_reply_finish(text->reply, NULL);
    size_t length = text->held.length;
    const char *rest = text->decoder ? nib_decoder_flush(text->decoder, &length) : text->held.bytes;
    return text_append(&text->ready, rest, length);
}

const nib_piece *reply_text_take(reply_text *text) {
    if (text->reply)
        return nib_reply_take(text->reply);
    text->piece = (nib_piece){.kind = NIB_PIECE_TEXT, .text = text->ready.bytes, .length = text->ready.length};
    text->ready.length = 0;
    return text->piece.length ? &text->piece : NULL;
}

void reply_text_close(reply_text *text) {
    nib_reply_destroy(text->reply);
    nib_decoder_destroy(text->decoder);
    nib_decoder_destroy(text->counter);
    text_free(&text->held);
    text_free(&text->ready);
    *text = (reply_text){0};
}
