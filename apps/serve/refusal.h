// Why a request fails, as the API reports it.
#ifndef NIB_APPS_SERVE_REFUSAL_H
#define NIB_APPS_SERVE_REFUSAL_H

#include <stdbool.h>

enum {
    BAD_REQUEST = 400,
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    CONTENT_TOO_LARGE = 413,
    TOO_MANY_REQUESTS = 429,
    SERVER_ERROR = 500,
    UNAVAILABLE = 503
};

typedef struct refusal {
    unsigned status;  // HTTP's; 0 while nothing is wrong
    const char *code; // one of OpenAI's names for errors, or NULL
    char param[64], message[600];
} refusal;

// These fill *why and return false. `param` names the member of the request that is at fault, and may be NULL.
bool refuse(refusal *why, unsigned status, const char *param, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
bool refuse_for_memory(refusal *why);

// One line on stderr, with none of the request's texts.
void refusal_log(const refusal *why, const char *route);

#endif
