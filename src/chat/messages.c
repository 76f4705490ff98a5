#include "chat/messages.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "text/template.h"

enum { LONGEST_CONVERSATION = 256 << 20, MOST_CALLS = 1 << 12 };

static nib_status check_text(nib_chars text, const char *name, size_t *total_length, nib_error *err) {
    if (text.length > LONGEST_CONVERSATION - *total_length)
        return nib_fail(err, NIB_BAD_ARGUMENT, "it takes the conversation past the limit of %d bytes",
                        LONGEST_CONVERSATION);
    *total_length += text.length;
    return nib_utf8_check(text, NIB_BAD_ARGUMENT, name, err);
}

static nib_status check_optional(const char *text, const char *name, size_t *total_length, nib_error *err) {
    return text ? check_text(nib_chars_of(text), name, total_length, err) : NIB_OK;
}

// Item `index` of an array of growable structs.
static nib_status find_item(const void *array, size_t index, const void **item, nib_error *err) {
    size_t stride;
    memcpy(&stride, array, sizeof stride);
    *item = (const char *)array + index * stride;
    if (memcmp(*item, array, sizeof stride) != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "its struct_size differs from the first one's");
    return NIB_OK;
}

static nib_status read_calls(nib_message *message, nib_arena *arena, size_t *total_length, nib_error *err) {
    if (message->call_count > MOST_CALLS || !message->calls || strcmp(message->role, "assistant") != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "it has %zu calls; only the assistant makes any, and at most %d",
                        message->call_count, MOST_CALLS);
    nib_tool_call *calls = nib_arena_alloc(arena, message->call_count * sizeof *calls, UINT64_MAX);
    if (!calls)
        return nib_out_of_memory(err);
    for (size_t i = 0; i < message->call_count; i++) {
        const void *theirs;
        NIB_TRY(find_item(message->calls, i, &theirs, err));
        NIB_TRY(NIB_READ_STRUCT(nib_tool_call, &calls[i], theirs, err));
        calls[i].struct_size = sizeof *calls;
        if (!calls[i].name)
            return nib_fail(err, NIB_BAD_ARGUMENT, "its call %zu has no name", i);
        NIB_TRY(check_optional(calls[i].id, "a call's id", total_length, err));
        NIB_TRY(check_optional(calls[i].name, "a call's name", total_length, err));
        NIB_TRY(check_optional(calls[i].arguments, "a call's arguments", total_length, err));
    }
    message->calls = calls;
    return NIB_OK;
}

nib_status nib_message_read(const nib_message *theirs, nib_message *ours, nib_arena *arena, size_t *total_length,
                            nib_error *err) {
    NIB_TRY(NIB_READ_STRUCT(nib_message, ours, theirs, err));
    ours->struct_size = sizeof *ours;
    if (!ours->content && ours->call_count && !ours->content_length)
        ours->content = "";
    if (!ours->role || !ours->content)
        return nib_fail(err, NIB_BAD_ARGUMENT, "its role or its content is NULL");
    // Templates build control tokens from roles, so only these are let in.
    nib_chars role = nib_chars_of(ours->role);
    NIB_TRY(nib_utf8_check(role, NIB_BAD_ARGUMENT, "its role", err));
    if (!nib_chars_are(role, "system") && !nib_chars_are(role, "user") && !nib_chars_are(role, "assistant") &&
        !nib_chars_are(role, "tool"))
        return nib_fail(err, NIB_BAD_ARGUMENT, "its role is \"%.*s\", needs to be system, user, assistant or tool",
                        NIB_QUOTED(role));
    NIB_TRY(check_text(nib_content_of(ours), "its content", total_length, err));
    NIB_TRY(check_optional(ours->reasoning, "its reasoning", total_length, err));
    NIB_TRY(check_optional(ours->call_id, "its call_id", total_length, err));
    NIB_TRY(check_optional(ours->name, "its name", total_length, err));
    return ours->call_count ? read_calls(ours, arena, total_length, err) : NIB_OK;
}

nib_status nib_messages_read(const nib_message *theirs, size_t count, nib_message **ours, nib_arena *arena,
                             nib_error *err) {
    if (!theirs || count == 0 || count > NIB_MOST_MESSAGES)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a conversation needs 1 to %d messages, and has %zu", NIB_MOST_MESSAGES,
                        theirs ? count : 0);
    *ours = nib_arena_alloc(arena, count * sizeof **ours, UINT64_MAX);
    if (!*ours)
        return nib_out_of_memory(err);
    size_t total_length = 0;
    for (size_t i = 0; i < count; i++) {
        const void *message;
        nib_status status = find_item(theirs, i, &message, err);
        if (status == NIB_OK)
            status = nib_message_read(message, &(*ours)[i], arena, &total_length, err);
        if (status != NIB_OK) {
            nib_error_prefix(err, "message %zu", i);
            return status;
        }
    }
    return NIB_OK;
}

// With no `room` it only counts.
static size_t move_text(const char **text, size_t length, char *room, size_t at) {
    if (!*text)
        return at;
    length = length ? length : strlen(*text);
    if (room)
        *text = memcpy(room + at, *text, length);
    return at + length + 1;
}

static size_t move_texts(nib_message *message, char *room) {
    size_t at = message->call_count * sizeof(nib_tool_call);
    for (size_t i = 0; i < message->call_count; i++) {
        nib_tool_call call = message->calls[i];
        at = move_text(&call.id, 0, room, at);
        at = move_text(&call.name, 0, room, at);
        at = move_text(&call.arguments, 0, room, at);
        if (room)
            memcpy(room + i * sizeof call, &call, sizeof call);
    }
    const char **texts[] = {&message->role, &message->reasoning, &message->call_id, &message->name};
    for (size_t i = 0; i < NIB_COUNT(texts); i++)
        at = move_text(texts[i], 0, room, at);
    return move_text(&message->content, message->content_length, room, at);
}

void *nib_message_keep(nib_message *message) {
    void *room = nib_alloc(move_texts(message, NULL), 1);
    if (room) {
        move_texts(message, room);
        message->calls = message->call_count ? room : NULL;
    }
    return room;
}
