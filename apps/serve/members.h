// Which members a request may have. One that would change the answer, and that nibble lacks, is refused by name.
#ifndef NIB_APPS_SERVE_MEMBERS_H
#define NIB_APPS_SERVE_MEMBERS_H

#include "common/json.h"
#include "serve/refusal.h"

typedef enum member_place {
    IN_CHAT = 1,
    IN_COMPLETION = 2,
    IN_MESSAGE = 4,
    IN_RESPONSES = 8,
    IN_ANTHROPIC = 16
} member_place;

// Passes anything but an object. The values of members that nibble reads are checked where they are read.
bool members_check(json_object *object, member_place place, refusal *why);

#endif
