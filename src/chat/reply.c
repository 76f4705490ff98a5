// Parsing a reply as it comes. The transcript's start is given out as soon as no marker can begin there.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "chat/calls.h"
#include "text/pair_map.h"
#include "text/stops.h"
#include "tokenizer/tokenizer.h"

// What is held back is read again from its start, so once it is long that waits until it has grown by a share.
enum { ALWAYS_READ = 2048, GROWTH_SHARE = 16 };

typedef enum stage { AT_START, IN_REASONING, IN_TEXT, BETWEEN_CALLS } stage;

// The text or the reasoning.
typedef struct channel {
    nib_char_buffer all; // with a NUL after it
    size_t taken;
} channel;

struct nib_reply {
    const nib_prompt *prompt;
    nib_text_stream stream;
    nib_stops *stops;
    nib_char_buffer transcript;
    size_t parsed, held; // of the transcript: where it goes on, and how much was left then
    stage stage;
    bool trims, has_text; // white space comes next that is only a marker's; text other than that has come
    bool is_finished, lacks_memory;
    channel text, reasoning;
    nib_parsed_call call;
    nib_arena arena; // for the calls' texts
    nib_tool_call *calls;
    size_t call_count, call_capacity, calls_taken;
    nib_piece piece;
    nib_message message;
};

static void add(nib_reply *reply, channel *to, nib_chars text) {
    bool is_added = nib_append(&to->all, text) && nib_append_repeated(&to->all, '\0', 1);
    to->all.length -= is_added;
    reply->lacks_memory |= !is_added;
}

// A part of the transcript.
static void give(nib_reply *reply, nib_chars part, bool is_reasoning) {
    is_reasoning &= !reply->prompt->options.inline_reasoning;
    for (nib_transcript_reader r = {.text = part}; r.at < part.length;) {
        size_t start = r.at;
        nib_token control = nib_control_at(part, start);
        nib_skip_symbol(&r);
        nib_chars text = control == NIB_NO_TOKEN ? nib_chars_cut(part, start, r.at) : nib_chars_of("");
        if (is_reasoning || !reply->stops)
            add(reply, is_reasoning ? &reply->reasoning : &reply->text, text);
        else
            add(reply, &reply->text,
                nib_stops_add_text(reply->stops, text, nib_spelling_of(reply->stream.vocabulary, control)));
    }
}

static void show_marker(nib_reply *reply, const char *marker) {
    reply->trims = !reply->prompt->options.inline_reasoning;
    if (reply->prompt->options.inline_reasoning)
        give(reply, nib_chars_of(marker), false);
}

static const char *keep_text(nib_reply *reply, nib_chars text) {
    char *copy = nib_arena_alloc(&reply->arena, text.length + 1, UINT64_MAX);
    reply->lacks_memory |= !copy;
    return copy && text.length ? memcpy(copy, text.bytes, text.length) : "";
}

// It differs with all that came before it, and so within a conversation. Some templates take no other length.
static nib_chars make_id(const nib_reply *reply, char room[NIB_CALL_ID_LENGTH]) {
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    uint64_t hash = reply->call_count + 1;
    for (size_t i = 0; i < reply->prompt->tokens.count; i++)
        hash = nib_scramble(hash + reply->prompt->tokens.ids[i]);
    for (size_t i = 0; i < reply->call.arguments.text.length; i++)
        hash = nib_scramble(hash + (uint8_t)reply->call.arguments.text.bytes[i]);
    for (size_t i = 0; i < NIB_CALL_ID_LENGTH; i++, hash /= sizeof alphabet - 1)
        room[i] = alphabet[hash % (sizeof alphabet - 1)];
    return (nib_chars){room, NIB_CALL_ID_LENGTH};
}

static void add_call(nib_reply *reply) {
    char room[NIB_CALL_ID_LENGTH];
    nib_tool_call call = {.struct_size = sizeof call,
                          .id = keep_text(reply, reply->call.id.length ? reply->call.id : make_id(reply, room)),
                          .name = keep_text(reply, reply->call.tool->name),
                          .arguments = keep_text(reply, nib_contents(&reply->call.arguments.text))};
    if (reply->stops)
        add(reply, &reply->text, nib_stops_release(reply->stops));
    if (reply->call.arguments.lacks_memory || !NIB_RESERVE(reply->calls, reply->call_capacity, reply->call_count + 1))
        reply->lacks_memory = true;
    else
        reply->calls[reply->call_count++] = call;
    reply->stage = BETWEEN_CALLS;
}

static bool take_any(nib_transcript_reader *r, const char *const *markers) {
    for (; *markers; markers++)
        if (nib_take_markup(r, nib_chars_of(*markers)))
            return true;
    return false;
}

static bool take_optional(nib_transcript_reader *r, const char *markup) {
    return !markup || nib_take_loosely(r, nib_chars_of(markup));
}

static bool must_wait(const nib_reply *reply, const nib_transcript_reader *r) {
    return r->has_hit_end && !reply->is_finished;
}

// These read one thing at the reader. They return false to wait for more.

static bool read_start(nib_reply *reply, nib_transcript_reader *r) {
    size_t start = r->at;
    if (!nib_answer_is_exact(reply->prompt))
        nib_skip_space(r);
    size_t end = r->at;
    if (nib_take_markup(r, nib_chars_of(reply->prompt->reasoning->open))) {
        if (reply->prompt->options.inline_reasoning)
            give(reply, nib_chars_cut(r->text, start, end), false);
        show_marker(reply, "<think>");
        reply->stage = IN_REASONING;
        return true;
    }
    r->at = start;
    reply->stage = must_wait(reply, r) ? AT_START : IN_TEXT;
    return reply->stage == IN_TEXT;
}

// Gives the white space from `start` to `end`, unless it is a marker's, and the symbol after it.
static bool read_plain(nib_reply *reply, nib_transcript_reader *r, size_t start, size_t end, bool is_reasoning) {
    if (must_wait(reply, r))
        return false;
    r->at = end;
    if (end < r->text.length)
        nib_skip_symbol(r);
    give(reply, nib_chars_cut(r->text, reply->trims ? end : start, r->at), is_reasoning);
    reply->trims = false;
    reply->has_text |= !is_reasoning;
    return true;
}

static bool read_reasoning(nib_reply *reply, nib_transcript_reader *r) {
    size_t start = r->at;
    if (!reply->prompt->options.inline_reasoning)
        nib_skip_space(r);
    size_t end = r->at;
    if (!nib_take_markup(r, nib_chars_of(reply->prompt->reasoning->close)))
        return read_plain(reply, r, start, end, true);
    bool is_exact = nib_answer_is_exact(reply->prompt) && !reply->prompt->options.inline_reasoning;
    const char *gap = reply->prompt->reasoning->gap;
    if (is_exact && gap && !nib_take_markup(r, nib_chars_of(gap)) && must_wait(reply, r))
        return false;
    show_marker(reply, "</think>");
    reply->trims &= !is_exact;
    reply->stage = IN_TEXT;
    return true;
}

static bool read_text(nib_reply *reply, nib_transcript_reader *r) {
    const nib_prompt *prompt = reply->prompt;
    bool may_call = prompt->tool_count && !(reply->has_text && (prompt->calls->is_bare || prompt->options.constraint));
    size_t start = r->at;
    if (prompt->reasoning && take_any(r, prompt->reasoning->headings))
        return true;
    bool is_triggered = may_call && take_any(r, prompt->calls->triggers); // one may start with a space
    if (!is_triggered && (may_call || reply->trims))
        nib_skip_space(r);
    size_t end = is_triggered ? start : r->at;
    is_triggered = is_triggered || (may_call && take_any(r, prompt->calls->triggers));
    if (!is_triggered || !take_optional(r, prompt->calls->opening) || !nib_take_call(r, prompt, &reply->call))
        return read_plain(reply, r, start, end, false);
    add_call(reply);
    return true;
}

static bool read_between_calls(nib_reply *reply, nib_transcript_reader *r) {
    const nib_call_format *format = reply->prompt->calls;
    size_t start = r->at;
    if (format->separator && take_optional(r, format->separator) && nib_take_call(r, reply->prompt, &reply->call)) {
        add_call(reply);
        return true;
    }
    r->at = start;
    take_optional(r, format->closing);
    if (must_wait(reply, r))
        return false;
    reply->stage = IN_TEXT;
    reply->trims = true;
    return true;
}

static nib_status parse(nib_reply *reply, nib_error *err) {
    static bool (*const readers[])(nib_reply *, nib_transcript_reader *) = {[AT_START] = read_start,
                                                                            [IN_REASONING] = read_reasoning,
                                                                            [IN_TEXT] = read_text,
                                                                            [BETWEEN_CALLS] = read_between_calls};
    size_t waiting = reply->transcript.length - reply->parsed;
    if (reply->is_finished || waiting < ALWAYS_READ || waiting > reply->held + reply->held / GROWTH_SHARE) {
        nib_transcript_reader r = {reply->stream.vocabulary, nib_contents(&reply->transcript), reply->parsed};
        for (; r.at < r.text.length && !nib_stops_found(reply->stops) && readers[reply->stage](reply, &r);
             r.has_hit_end = false)
            reply->parsed = r.at;
        reply->held = r.text.length - reply->parsed;
    }
    return reply->lacks_memory ? nib_out_of_memory(err) : NIB_OK;
}

nib_status nib_reply_create(const nib_prompt *prompt, nib_reply **reply, nib_error *err) {
    if (reply)
        *reply = NULL;
    if (!prompt || !reply)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_reply_create needs a prompt and a place for the reply");
    nib_reply *made = NIB_NEW(nib_reply, 1);
    if (!made)
        return nib_out_of_memory(err);
    made->prompt = prompt;
    made->stream.vocabulary = &prompt->tokenizer->encoder.vocabulary;
    made->stream.decoding = prompt->tokenizer->decoding;
    made->stream.started = prompt->options.continues;
    made->stage = !prompt->reasoning || prompt->reasoning_start == NIB_HAS_REASONED ? IN_TEXT
                  : prompt->reasoning_start == NIB_IS_REASONING                     ? IN_REASONING
                                                                                    : AT_START;
    made->trims = made->stage == IN_REASONING && !prompt->options.inline_reasoning && !prompt->options.continues;
    nib_status status = NIB_OK;
    for (uint32_t i = 0; i < prompt->options.stop_count && !status; i++)
        status = nib_stops_add(&made->stops, prompt->stops[i], err);
    if (made->stage == IN_REASONING && prompt->options.inline_reasoning && !prompt->options.continues)
        add(made, &made->text, nib_chars_of("<think>\n")); // the prompt has it
    if (status == NIB_OK)
        *reply = made;
    else
        nib_reply_destroy(made);
    return status;
}

void nib_reply_destroy(nib_reply *reply) {
    if (!reply)
        return;
    nib_stops_free(reply->stops);
    nib_arena_free(&reply->arena);
    free(reply->transcript.bytes);
    free(reply->text.all.bytes);
    free(reply->reasoning.all.bytes);
    free(reply->call.arguments.text.bytes);
    free(reply->calls);
    free(reply);
}

nib_status nib_reply_push(nib_reply *reply, nib_token token, nib_error *err) {
    if (reply->is_finished || nib_stops_found(reply->stops))
        return NIB_OK;
    char room[NIB_CONTROL_BYTES];
    bool is_control = nib_flags_of(reply->stream.vocabulary, token) & NIB_TOKEN_CONTROL;
    nib_chars text = is_control ? nib_control_bytes(token, room) : nib_text_stream_push(&reply->stream, token);
    reply->lacks_memory |= !nib_append(&reply->transcript, text);
    return parse(reply, err);
}

nib_status nib_reply_finish(nib_reply *reply, nib_error *err) {
    reply->is_finished = true;
    reply->lacks_memory |= !nib_append(&reply->transcript, nib_text_stream_flush(&reply->stream));
    NIB_TRY(parse(reply, err));
    if (reply->stops)
        add(reply, &reply->text, nib_stops_release(reply->stops));
    return reply->lacks_memory ? nib_out_of_memory(err) : NIB_OK;
}

bool nib_reply_stopped(const nib_reply *reply, size_t *which) {
    if (which && nib_stops_found(reply->stops))
        *which = nib_stops_which(reply->stops);
    return nib_stops_found(reply->stops);
}

const nib_piece *nib_reply_take(nib_reply *reply) {
    channel *from = reply->reasoning.taken < reply->reasoning.all.length ? &reply->reasoning : &reply->text;
    if (from->taken < from->all.length) {
        reply->piece = (nib_piece){.kind = from == &reply->text ? NIB_PIECE_TEXT : NIB_PIECE_REASONING,
                                   .text = from->all.bytes + from->taken,
                                   .length = from->all.length - from->taken};
        from->taken = from->all.length;
    } else if (reply->calls_taken < reply->call_count) {
        reply->piece = (nib_piece){.kind = NIB_PIECE_CALL, .text = "", .call = &reply->calls[reply->calls_taken++]};
    } else {
        return NULL;
    }
    return &reply->piece;
}

const nib_message *nib_reply_message(nib_reply *reply) {
    reply->message = (nib_message){.struct_size = sizeof reply->message,
                                   .role = "assistant",
                                   .content = reply->text.all.length ? reply->text.all.bytes : "",
                                   .content_length = reply->text.all.length,
                                   .reasoning = reply->reasoning.all.length ? reply->reasoning.all.bytes : NULL,
                                   .calls = reply->calls,
                                   .call_count = reply->call_count};
    return &reply->message;
}
