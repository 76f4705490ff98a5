#include "serve/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/report.h"

bool refuse(refusal *why, unsigned status, const char *param, const char *format, ...) {
    va_list args;
    va_start(args, format);
    *why = (refusal){.status = status};
    snprintf(why->param, sizeof why->param, "%s", param ? param : "");
    vsnprintf(why->message, sizeof why->message, format, args);
    va_end(args);
    return false;
}

bool refuse_for_memory(refusal *why) {
    return refuse(why, SERVER_ERROR, NULL, "out of host memory");
}

void refusal_log(const refusal *why, const char *route) {
    // A template's own complaint, which follows the colon, may quote a message.
    size_t length = strstr(why->message, "chat template") ? strcspn(why->message, ":") : strlen(why->message);
    flockfile(stderr);
    cli_print_line(stderr, "Refused%s%s with %u: %.*s", route ? " " : "", route ? route : "", why->status, (int)length,
                   why->message);
    funlockfile(stderr);
}
