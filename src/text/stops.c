#include "text/stops.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum {
    MOST_STOPS = 64,
    LONGEST_STOP = 1024,
    // What is held back is shorter than a stop, and one token is added to it.
    WINDOW_SIZE = LONGEST_STOP + sizeof((nib_text_stream *)NULL)->text,
};

typedef enum origin { FROM_TEXT, FROM_SPELLING_START, FROM_SPELLING } origin;

// The end of the stream, from the first byte that may yet begin a stop.
typedef struct window {
    char bytes[WINDOW_SIZE];
    uint8_t origins[WINDOW_SIZE];
    size_t length;
} window;

struct nib_stops {
    nib_chars strings[MOST_STOPS]; // owned
    size_t count;
    window plain, spelled; // without control tokens, and with them
    bool found;
    size_t which;
    char released[WINDOW_SIZE];
};

nib_status nib_stop_check(nib_chars stop, size_t count, nib_error *err) {
    if (stop.length == 0 || stop.length > LONGEST_STOP)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a stop string has %zu bytes, needs 1 to %d", stop.length, LONGEST_STOP);
    if (count == MOST_STOPS)
        return nib_fail(err, NIB_BAD_ARGUMENT, "there are more than %d stop strings", MOST_STOPS);
    return nib_utf8_check(stop, NIB_BAD_ARGUMENT, "a stop string", err);
}

nib_status nib_stops_add(nib_stops **stops, nib_chars stop, nib_error *err) {
    NIB_TRY(nib_stop_check(stop, *stops ? (*stops)->count : 0, err));
    *stops = *stops ? *stops : NIB_NEW(nib_stops, 1);
    if (!*stops)
        return nib_out_of_memory(err);
    stop.bytes = nib_copy_text(stop.bytes, stop.length);
    if (!stop.bytes)
        return nib_out_of_memory(err);
    (*stops)->strings[(*stops)->count++] = stop;
    return NIB_OK;
}

void nib_stops_free(nib_stops *stops) {
    for (size_t i = 0; stops && i < stops->count; i++)
        free((char *)stops->strings[i].bytes);
    free(stops);
}

bool nib_stops_found(const nib_stops *stops) {
    return stops && stops->found;
}

size_t nib_stops_which(const nib_stops *stops) {
    return stops->which;
}

static void append(window *w, nib_chars text, origin from) {
    if (text.length == 0)
        return;
    memcpy(w->bytes + w->length, text.bytes, text.length);
    memset(w->origins + w->length, (int)from, text.length);
    if (from == FROM_SPELLING)
        w->origins[w->length] = FROM_SPELLING_START;
    w->length += text.length;
}

static void drop_front(window *w, size_t count) {
    w->length -= count;
    memmove(w->bytes, w->bytes + count, w->length);
    memmove(w->origins, w->origins + count, w->length);
}

static bool is_boundary(const window *w, size_t at) {
    return at == w->length || w->origins[at] != FROM_SPELLING;
}

// Where the first whole stop begins, or the first that the window's end cuts short. The window's length if none does.
static size_t find(nib_stops *stops, const window *w, bool whole) {
    for (size_t at = 0; at < w->length; at++) {
        for (size_t i = 0; i < stops->count && is_boundary(w, at); i++) {
            nib_chars stop = stops->strings[i];
            size_t shared = NIB_MIN(stop.length, w->length - at);
            if ((shared == stop.length) == whole && memcmp(w->bytes + at, stop.bytes, shared) == 0 &&
                is_boundary(w, at + shared)) {
                stops->which = whole ? i : stops->which;
                return at;
            }
        }
    }
    return w->length;
}

// The place in the plain window that answers to one in the spelled window. Both end at the same point of the stream.
static size_t plain_place(const nib_stops *stops, size_t spelled_place) {
    size_t place = stops->plain.length;
    for (size_t at = spelled_place; at < stops->spelled.length; at++)
        place -= stops->spelled.origins[at] == FROM_TEXT;
    return place;
}

static nib_chars release(nib_stops *stops, bool at_end) {
    window *plain = &stops->plain, *spelled = &stops->spelled;
    size_t in_plain = find(stops, plain, true), in_spelled = find(stops, spelled, true);
    stops->found |= in_plain < plain->length || in_spelled < spelled->length;
    if (!stops->found && !at_end) {
        in_plain = find(stops, plain, false);
        in_spelled = find(stops, spelled, false);
    }
    size_t length = NIB_MIN(in_plain, plain_place(stops, in_spelled));
    memcpy(stops->released, plain->bytes, length);
    stops->released[length] = '\0';
    drop_front(plain, stops->found ? plain->length : length);
    drop_front(spelled, stops->found || at_end ? spelled->length : in_spelled);
    return (nib_chars){stops->released, length};
}

static void append_text(nib_stops *stops, nib_chars text) {
    if (stops->found)
        return;
    append(&stops->plain, text, FROM_TEXT);
    append(&stops->spelled, text, FROM_TEXT);
}

nib_chars nib_stops_add_text(nib_stops *stops, nib_chars text, nib_chars spelling) {
    append_text(stops, text);
    if (!stops->found)
        append(&stops->spelled, spelling, FROM_SPELLING);
    return release(stops, false);
}

nib_chars nib_stops_release(nib_stops *stops) {
    return release(stops, true);
}

nib_chars nib_stops_push(nib_stops *stops, nib_text_stream *stream, nib_token id) {
    bool is_control = nib_flags_of(stream->vocabulary, id) & NIB_TOKEN_CONTROL;
    return nib_stops_add_text(stops, nib_text_stream_push(stream, id),
                              nib_spelling_of(stream->vocabulary, is_control ? id : NIB_NO_TOKEN));
}

nib_chars nib_stops_flush(nib_stops *stops, nib_text_stream *stream) {
    append_text(stops, nib_text_stream_flush(stream));
    nib_chars rest = release(stops, true);
    stops->found = false;
    return rest;
}
