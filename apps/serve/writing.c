#include "serve/writing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "serve/body.h"

static bool write_between(answer *a, const char *before, json_object *value, const char *after) {
    bool is_written =
        text_add(&a->out, before) && text_add(&a->out, json_print(value, false)) && text_add(&a->out, after);
    json_object_put(value);
    return is_written;
}

bool write_body(answer *a, json_object *value) {
    return write_between(a, "", value, "\n");
}

bool write_data(answer *a, json_object *value) {
    return write_between(a, "data: ", value, "\n\n");
}

bool write_event(answer *a, const char *type, json_object *members) {
    if (!a->asked->streams) {
        json_object_put(members);
        return true;
    }
    a->events++;
    bool is_named =
        JSON_ADD(members, {"type", json_text(type)}) && text_add(&a->out, "event: ") && text_add(&a->out, type);
    return write_between(a, "\ndata: ", members, "\n\n") && is_named;
}

static json_object *spell_id(const char *prefix, uint64_t number) {
    char id[64];
    snprintf(id, sizeof id, "%s%016" PRIx64, prefix, number);
    return json_text(id);
}

json_object *answer_id(const answer *a, const char *prefix) {
    return spell_id(prefix, a->id);
}

json_object *part_id(const answer *a, const char *prefix) {
    return spell_id(prefix, a->id + json_count_items(a->parts));
}

json_object *describe_error(const refusal *why) {
    const char *type = why->status >= SERVER_ERROR        ? "server_error"
                       : why->status == TOO_MANY_REQUESTS ? "rate_limit_error"
                                                          : "invalid_request_error";
    // Both texts quote the request, and may have been cut inside a character.
    return JSON_OBJECT({"message", body_string(why->message, strlen(why->message), "")}, {"type", json_text(type)},
                       {"param", *why->param ? body_string(why->param, strlen(why->param), "") : json_null()},
                       {"code", json_text(why->code)});
}

bool write_openai_error(answer *a, const refusal *why, bool as_event) {
    return (as_event ? write_data : write_body)(a, JSON_OBJECT({"error", describe_error(why)}));
}

static bool close_block(answer *a, const block_writers *writers) {
    nib_piece whole = {.kind = a->block_kind, .text = a->block_text.bytes, .length = a->block_text.length};
    bool is_closed = !a->is_in_block || writers->close(a, &whole);
    a->is_in_block = false;
    a->block_text.length = 0;
    return is_closed;
}

static bool write_piece(answer *a, const nib_piece *piece, const block_writers *writers) {
    if (a->block_kind != piece->kind && !close_block(a, writers))
        return false;
    if ((!a->is_in_block && !writers->open(a, piece)) || !writers->add(a, piece))
        return false;
    a->is_in_block = !piece->call;
    a->block_kind = piece->kind;
    return piece->call ? writers->close(a, piece) : text_append(&a->block_text, piece->text, piece->length);
}

bool write_blocks(answer *a, choice *c, const block_writers *writers) {
    for (const nib_piece *piece; (piece = reply_text_take(&c->text));)
        if (!write_piece(a, piece, writers))
            return false;
    return !c->ending || close_block(a, writers);
}
