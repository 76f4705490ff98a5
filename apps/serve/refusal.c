#include "serve/refusal.h"

#include <stdarg.h>
#include <stdio.h>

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
