#include "chat/saved_messages.h"

#include "base/error.h"
#include "chat/messages.h"
#include "text/template.h"

// What each takes at the least, which bounds how many there can be.
enum { CALL_BYTES = 3 * sizeof(uint32_t), MESSAGE_BYTES = 6 * sizeof(uint32_t) };

static bool put_count(nib_char_buffer *out, size_t count) {
    uint32_t stored = (uint32_t)count;
    return nib_append(out, (nib_chars){(const char *)&stored, sizeof stored});
}

static bool put_chars(nib_char_buffer *out, nib_chars text) {
    return put_count(out, text.length + 1) && nib_append(out, text) && nib_append_repeated(out, '\0', 1);
}

static bool put_text(nib_char_buffer *out, const char *text) {
    return text ? put_chars(out, nib_chars_of(text)) : put_count(out, 0);
}

bool nib_messages_save(const nib_message *messages, size_t count, nib_char_buffer *out) {
    bool is_written = put_count(out, count);
    for (size_t i = 0; is_written && i < count; i++) {
        const nib_message *m = &messages[i];
        is_written = put_text(out, m->role) && put_chars(out, nib_content_of(m)) && put_text(out, m->reasoning) &&
                     put_text(out, m->call_id) && put_text(out, m->name) && put_count(out, m->call_count);
        for (size_t k = 0; is_written && k < m->call_count; k++)
            is_written = put_text(out, m->calls[k].id) && put_text(out, m->calls[k].name) &&
                         put_text(out, m->calls[k].arguments);
    }
    return is_written;
}

// Once it is damaged it gives only zeros.
typedef struct reader {
    nib_chars rest;
    bool is_damaged;
} reader;

static size_t take_count(reader *r, size_t item_bytes) {
    uint32_t count = 0;
    r->is_damaged |= r->rest.length < sizeof count;
    if (r->is_damaged)
        return 0;
    memcpy(&count, r->rest.bytes, sizeof count);
    r->rest = nib_chars_cut(r->rest, sizeof count, r->rest.length);
    r->is_damaged = count > r->rest.length / item_bytes;
    return r->is_damaged ? 0 : count;
}

static nib_chars take_text(reader *r) {
    size_t size = take_count(r, 1);
    r->is_damaged |= size && r->rest.bytes[size - 1];
    if (!size || r->is_damaged)
        return (nib_chars){0};
    nib_chars text = nib_chars_cut(r->rest, 0, size - 1);
    r->rest = nib_chars_cut(r->rest, size, r->rest.length);
    return text;
}

static nib_status take_message(reader *r, nib_arena *arena, nib_message *m, nib_error *err) {
    *m = (nib_message){.struct_size = sizeof *m, .role = take_text(r).bytes};
    nib_chars content = take_text(r);
    m->content = content.bytes;
    m->content_length = content.length;
    m->reasoning = take_text(r).bytes;
    m->call_id = take_text(r).bytes;
    m->name = take_text(r).bytes;
    m->call_count = take_count(r, CALL_BYTES);
    if (!m->call_count)
        return NIB_OK;
    nib_tool_call *calls = nib_arena_alloc(arena, m->call_count * sizeof *calls, UINT64_MAX);
    if (!calls)
        return nib_out_of_memory(err);
    for (nib_tool_call *call = calls; call < calls + m->call_count; call++) {
        *call = (nib_tool_call){.struct_size = sizeof *call, .id = take_text(r).bytes};
        call->name = take_text(r).bytes;
        call->arguments = take_text(r).bytes;
    }
    m->calls = calls;
    return NIB_OK;
}

nib_status nib_messages_restore(nib_chars saved, nib_arena *arena, nib_message **messages, size_t *count,
                                nib_error *err) {
    if (saved.length == 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the saved state is a sequence's, and has no messages");
    reader r = {.rest = saved};
    *count = take_count(&r, MESSAGE_BYTES);
    *messages = nib_arena_alloc(arena, (*count + 1) * sizeof **messages, UINT64_MAX);
    if (!*messages)
        return nib_out_of_memory(err);
    for (size_t i = 0, total_length = 0; i < *count && !r.is_damaged; i++) {
        nib_message stored;
        nib_error why;
        NIB_TRY(take_message(&r, arena, &stored, err));
        if (!r.is_damaged && nib_message_read(&stored, &(*messages)[i], arena, &total_length, &why))
            return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: message %zu: %s", i, why.message);
    }
    if (r.is_damaged || r.rest.length)
        return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: its messages do not fill their place");
    return NIB_OK;
}
