// What the protocols' writers share. Each takes over the JSON that it is given, which may be NULL, and returns false
// when out of memory.
#ifndef NIB_APPS_SERVE_WRITING_H
#define NIB_APPS_SERVE_WRITING_H

#include "serve/protocol.h"

// A whole body; a server-sent event with only data; and one that is named by its "type", if the answer is streamed.
bool write_body(answer *a, json_object *value);
bool write_data(answer *a, json_object *value);
bool write_event(answer *a, const char *type, json_object *members);

// The answer's id after a prefix; and one for the next of its parts.
json_object *answer_id(const answer *a, const char *prefix);
json_object *part_id(const answer *a, const char *prefix);

// In OpenAI's shape.
json_object *describe_error(const refusal *why);
bool write_openai_error(answer *a, const refusal *why, bool as_event);

// Writes a choice's new pieces as blocks. Each is opened, gets pieces, and is closed with all of its text.
typedef struct block_writers {
    bool (*open)(answer *a, const nib_piece *first);
    bool (*add)(answer *a, const nib_piece *piece);
    bool (*close)(answer *a, const nib_piece *whole);
} block_writers;

bool write_blocks(answer *a, choice *c, const block_writers *writers);

static inline json_object *piece_text(const nib_piece *piece) {
    return piece->call ? json_text(piece->call->arguments) : json_bytes(piece->text, piece->length);
}

#endif
