#include "nibble/conversation.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "chat/messages.h"
#include "chat/prompt.h"
#include "chat/saved_messages.h"
#include "engine/state.h"
#include "nibble/state.h"
#include "text/template.h"

struct nib_conversation {
    nib_sequence *sequence;
    const nib_tokenizer *tokenizer;
    nib_message *messages;
    void **texts; // that each message owns
    size_t count, capacity, text_capacity;
    // The sequence's tokens as its last reply left them. There are none if messages have been dropped since.
    size_t own_tokens;
    uint64_t own_hash;
    // Of the reply that is under way.
    nib_prompt *prompt;
    nib_reply *reply;
    bool continues;
    nib_outcome ending; // WAITING until its last token has come
    nib_turn turn;
};

nib_status nib_conversation_create(nib_sequence *sequence, const nib_tokenizer *tokenizer,
                                   nib_conversation **conversation, nib_error *err) {
    if (conversation)
        *conversation = NULL;
    if (!sequence || !tokenizer || !conversation)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a conversation needs a sequence, a tokenizer and a place for itself");
    *conversation = NIB_NEW(nib_conversation, 1);
    if (!*conversation)
        return nib_out_of_memory(err);
    **conversation = (nib_conversation){.sequence = sequence, .tokenizer = tokenizer};
    return NIB_OK;
}

void nib_conversation_stop(nib_conversation *c) {
    if (c->reply && c->ending == NIB_OUTCOME_WAITING)
        nib_sequence_truncate(c->sequence, SIZE_MAX);
}

static uint64_t hash_tokens(const nib_sequence *s, size_t count) {
    return nib_xxh64(s->tokens, count * sizeof *s->tokens, 0);
}

static void note_own_tokens(nib_conversation *c) {
    c->own_tokens = c->sequence->length;
    c->own_hash = hash_tokens(c->sequence, c->own_tokens);
}

static void drop_reply(nib_conversation *c) {
    nib_conversation_stop(c);
    nib_reply_destroy(c->reply);
    nib_prompt_destroy(c->prompt);
    c->reply = NULL;
    c->prompt = NULL;
}

static void drop_messages(nib_conversation *c, size_t count) {
    drop_reply(c);
    while (c->count > count)
        free(c->texts[--c->count]);
}

void nib_conversation_truncate(nib_conversation *c, size_t count) {
    if (count < c->count)
        c->own_tokens = 0;
    drop_messages(c, count);
}

void nib_conversation_destroy(nib_conversation *c) {
    if (!c)
        return;
    nib_conversation_truncate(c, 0);
    free(c->messages);
    free((void *)c->texts);
    free(c);
}

// `index` is the last message's, or the count.
static nib_status put_message(nib_conversation *c, size_t index, nib_message message, nib_error *err) {
    bool has_room = NIB_RESERVE(c->messages, c->capacity, index + 1) &&
                    nib_reserve((void *)&c->texts, &c->text_capacity, index + 1, sizeof(void *));
    void *texts = has_room ? nib_message_keep(&message) : NULL;
    if (!texts)
        return nib_out_of_memory(err);
    drop_messages(c, index);
    c->messages[c->count] = message;
    c->texts[c->count++] = texts;
    return NIB_OK;
}

nib_status nib_conversation_add(nib_conversation *c, const nib_message *message, nib_error *err) {
    nib_arena arena = {0};
    nib_message ours;
    size_t length = 0;
    nib_status status = nib_message_read(message, &ours, &arena, &length, err);
    if (status)
        nib_error_prefix(err, "message %zu", c->count);
    else
        status = put_message(c, c->count, ours, err);
    nib_arena_free(&arena);
    return status;
}

size_t nib_conversation_length(const nib_conversation *c) {
    return c->count;
}

const nib_message *nib_conversation_message(const nib_conversation *c, size_t index) {
    return index < c->count ? &c->messages[index] : NULL;
}

const nib_turn *nib_conversation_turn(const nib_conversation *c) {
    return &c->turn;
}

// Templates may rewrite earlier turns, and a reply's text may encode to other tokens than were drawn. So the whole
// conversation is encoded anew, and the sequence is kept as far as it agrees.
static nib_status update_sequence(nib_conversation *c, nib_error *err) {
    size_t count;
    const nib_token *tokens = nib_prompt_tokens(c->prompt, &count);
    nib_sequence *s = c->sequence;
    if (count >= s->context->options.sequence_tokens)
        return nib_fail(err, NIB_CONTEXT_FULL,
                        "the conversation's %zu tokens leave no room for a reply in a context of %u", count,
                        s->context->options.sequence_tokens);
    c->turn = (nib_turn){.prompt_tokens = count};
    NIB_TRY(nib_sequence_assign(s, tokens, count, &c->turn.kept_tokens, err));
    note_own_tokens(c);
    return NIB_OK;
}

static nib_status generate(nib_conversation *c, const nib_generate_params *theirs, nib_error *err) {
    nib_generate_params params = {0};
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_generate_params, &params, theirs, err));
    if (params.constraint || (params.stop_count && !params.stop_tokens))
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        params.constraint ? "a conversation takes its constraint from nib_chat_options"
                                          : "stop_tokens is NULL");
    size_t end_count;
    const nib_token *ends = nib_tokenizer_end_tokens(c->tokenizer, &end_count);
    nib_token *stops = NIB_NEW(nib_token, (uint64_t)params.stop_count + end_count);
    if (!stops)
        return nib_out_of_memory(err);
    for (size_t i = 0; i < params.stop_count + end_count; i++)
        stops[i] = i < end_count ? ends[i] : params.stop_tokens[i - end_count];
    params.struct_size = sizeof params;
    params.stop_tokens = stops;
    params.stop_count += (uint32_t)end_count;
    params.constraint = nib_prompt_constraint(c->prompt);
    params.resumed = 0;
    nib_status status = nib_sequence_generate(c->sequence, &params, err);
    free(stops);
    return status;
}

nib_status nib_conversation_reply(nib_conversation *c, const nib_chat_options *options,
                                  const nib_generate_params *params, nib_error *err) {
    nib_chat_options ours = {0};
    drop_reply(c);
    if (options)
        NIB_TRY(NIB_READ_STRUCT(nib_chat_options, &ours, options, err));
    c->continues = ours.continues;
    c->ending = NIB_OUTCOME_WAITING;
    nib_status status = nib_prompt_create(c->tokenizer, c->messages, c->count, options, &c->prompt, err);
    status = status ? status : update_sequence(c, err);
    status = status ? status : nib_reply_create(c->prompt, &c->reply, err);
    status = status ? status : generate(c, params, err);
    if (status)
        drop_reply(c);
    return status;
}

static bool join(nib_char_buffer *out, nib_chars first, nib_chars second) {
    return nib_append(out, first) && nib_append(out, second) && nib_append_repeated(out, '\0', 1);
}

static nib_status keep_reply(nib_conversation *c, nib_error *err) {
    nib_message said = *nib_reply_message(c->reply);
    if (!c->continues)
        return put_message(c, c->count, said, err);
    const nib_message *begun = &c->messages[c->count - 1];
    nib_chars text = nib_content_of(begun);
    nib_char_buffer whole = {0}, thought = {0};
    bool is_joined = true;
    if (c->prompt->reasoning_start == NIB_IS_REASONING && !c->prompt->options.inline_reasoning) {
        // The message broke off in its reasoning, which is now kept apart.
        nib_chars open = nib_chars_of(c->prompt->reasoning->open);
        size_t at = nib_chars_find(text, 0, open);
        is_joined = join(&thought, nib_chars_cut(text, at + open.length, text.length),
                         nib_chars_of(said.reasoning ? said.reasoning : ""));
        text.length = at;
    }
    is_joined = is_joined && join(&whole, text, nib_content_of(&said));
    said.content = whole.bytes;
    said.content_length = whole.length - 1;
    said.reasoning = thought.bytes ? thought.bytes : begun->reasoning;
    nib_status status = is_joined ? put_message(c, c->count - 1, said, err) : nib_out_of_memory(err);
    free(whole.bytes);
    free(thought.bytes);
    return status;
}

// Moves one token from the sequence to the reply, if *outcome is not WAITING.
static nib_status feed(nib_conversation *c, nib_outcome *outcome, nib_error *err) {
    nib_token token;
    NIB_TRY(nib_sequence_take(c->sequence, outcome, &token, err));
    c->turn.reply_tokens += *outcome == NIB_OUTCOME_TOKEN || *outcome == NIB_OUTCOME_STOP;
    if (*outcome == NIB_OUTCOME_TOKEN)
        NIB_TRY(nib_reply_push(c->reply, token, err));
    if (*outcome == NIB_OUTCOME_WAITING || (*outcome == NIB_OUTCOME_TOKEN && !nib_reply_stopped(c->reply, NULL)))
        return NIB_OK;
    nib_conversation_stop(c);
    NIB_TRY(nib_reply_finish(c->reply, err));
    c->ending = *outcome == NIB_OUTCOME_COMPLETE || nib_reply_stopped(c->reply, NULL) ? NIB_OUTCOME_STOP : *outcome;
    return NIB_OK;
}

nib_status nib_conversation_take(nib_conversation *c, nib_outcome *outcome, const nib_piece **piece, nib_error *err) {
    *outcome = NIB_OUTCOME_IDLE;
    *piece = NULL;
    nib_status status = NIB_OK;
    while (c->reply && !status && *outcome != NIB_OUTCOME_WAITING) {
        *piece = nib_reply_take(c->reply);
        if (*piece) {
            *outcome = NIB_OUTCOME_TOKEN;
            break;
        }
        if (c->ending == NIB_OUTCOME_WAITING) {
            status = feed(c, outcome, err);
            continue;
        }
        *outcome = c->ending;
        note_own_tokens(c);
        status = c->turn.reply_tokens ? keep_reply(c, err) : NIB_OK;
        drop_reply(c);
    }
    if (status)
        drop_reply(c);
    return status;
}

nib_status nib_conversation_next(nib_conversation *c, nib_outcome *outcome, const nib_piece **piece, nib_error *err) {
    for (;;) {
        NIB_TRY(nib_conversation_take(c, outcome, piece, err));
        if (*outcome != NIB_OUTCOME_WAITING)
            return NIB_OK;
        NIB_TRY(nib_context_wait(c->sequence->context, NULL, err));
    }
}

// The sequence may still have messages that were dropped, or another conversation's, which a save must not give away.
static size_t count_own_tokens(const nib_conversation *c) {
    const nib_sequence *s = c->sequence;
    if (c->own_tokens && c->own_tokens <= s->length && hash_tokens(s, c->own_tokens) == c->own_hash)
        return c->own_tokens;
    nib_prompt *prompt;
    if (nib_prompt_create(c->tokenizer, c->messages, c->count, NULL, &prompt, NULL))
        return 0;
    size_t count, shared = 0;
    const nib_token *tokens = nib_prompt_tokens(prompt, &count);
    while (shared < count && shared < s->length && s->tokens[shared] == tokens[shared])
        shared++;
    nib_prompt_destroy(prompt);
    return shared;
}

nib_status nib_conversation_save(nib_conversation *c, nib_error *err) {
    nib_char_buffer saved = {0};
    drop_reply(c);
    nib_sequence_truncate(c->sequence, count_own_tokens(c));
    nib_status status = nib_messages_save(c->messages, c->count, &saved)
                            ? nib_save_with_messages(c->sequence, saved.bytes, saved.length, err)
                            : nib_out_of_memory(err);
    free(saved.bytes);
    return status;
}

static nib_status add_saved_messages(nib_conversation *c, const nib_state *state, nib_error *err) {
    nib_arena arena = {0};
    nib_message *messages = NULL;
    size_t count = 0;
    nib_status status = nib_messages_restore((nib_chars){state->messages, (size_t)state->messages_size}, &arena,
                                             &messages, &count, err);
    for (size_t i = 0; i < count && !status; i++)
        status = put_message(c, i, messages[i], err);
    nib_arena_free(&arena);
    return status;
}

// The messages go into another conversation first, so that a failure changes nothing.
nib_status nib_conversation_restore(nib_conversation *c, const void *bytes, size_t size, bool *has_cache,
                                    nib_error *err) {
    nib_state state;
    nib_conversation *other;
    NIB_TRY(nib_state_read(bytes, size, &state, err));
    NIB_TRY(nib_conversation_create(c->sequence, c->tokenizer, &other, err));
    nib_status status = add_saved_messages(other, &state, err);
    status = status ? status : nib_restore_from(c->sequence, &state, has_cache, err);
    if (!status) {
        nib_conversation old = *c;
        old.ending = NIB_OUTCOME_IDLE; // restoring has ended its reply, and stopping that would abandon the transfer
        *c = *other;
        *other = old;
        note_own_tokens(c);
    }
    nib_conversation_destroy(other);
    return status;
}
