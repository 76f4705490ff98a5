// Who may use the server: checks on a request's Host, its Origin and its key.
#ifndef NIB_APPS_SERVE_GUARD_H
#define NIB_APPS_SERVE_GUARD_H

#include <stdbool.h>

typedef struct guard {
    const char *loopback; // the address that it listens on, if that is a loopback one
    const char *hosts;    // with commas between them, as are the origins; any of these three may be NULL
    const char *origins, *api_key;
} guard;

// A header that is absent is NULL.
bool guard_allows_host(const guard *g, const char *header);
bool guard_allows_origin(const guard *g, const char *header);
// Whether the request comes from the server's own chat page. It needs a Host that guard_allows_host has allowed.
bool guard_is_own_page(const guard *g, const char *origin, const char *host);
bool guard_allows_key(const guard *g, const char *authorization, const char *x_api_key);

#endif
