#include "serve/guard.h"

#include <string.h>
#include <strings.h>

static bool is_listed(const char *name, size_t length, const char *list) {
    while (list && *list) {
        list += strspn(list, ", ");
        size_t size = strcspn(list, ", ");
        if (size && size == length && strncasecmp(list, name, length) == 0)
            return true;
        list += size;
    }
    return false;
}

// A web page can point a name of its own at 127.0.0.1, but cannot choose the Host header.
bool guard_allows_host(const guard *g, const char *header) {
    if (!g->loopback && !g->hosts)
        return true;
    if (!header)
        return false;
    bool is_bracketed = *header == '[';
    const char *name = header + is_bracketed;
    size_t length = strcspn(name, is_bracketed ? "]" : ":");
    const char *port = name + length + (is_bracketed && name[length]);
    if (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")]))
        return false;
    return is_listed(name, length, "localhost,127.0.0.1,::1") || is_listed(name, length, g->loopback) ||
           is_listed(name, length, g->hosts);
}

// A page can send a plain POST without asking first, so a strange origin is refused, not just left without headers.
bool guard_allows_origin(const guard *g, const char *header) {
    return !header || is_listed("*", 1, g->origins) || is_listed(header, strlen(header), g->origins);
}

// Where any Host is allowed, a stranger's page that points its own name here has an origin equal to the Host too. So
// the Host has to be an address, localhost or a name that was listed. Only the last can have a proxy's TLS before it.
bool guard_is_own_page(const guard *g, const char *origin, const char *host) {
    if (!origin || !host)
        return false;
    size_t length = strcspn(host, ":");
    bool is_named = is_listed(host, length, g->hosts);
    bool is_fixed = *host == '[' || strspn(host, "0123456789.") == length || is_listed(host, length, "localhost");
    const char *scheme = is_named && strncmp(origin, "https:", strlen("https:")) == 0 ? "https://" : "http://";
    return (is_named || is_fixed) && strncmp(origin, scheme, strlen(scheme)) == 0 &&
           strcasecmp(origin + strlen(scheme), host) == 0;
}

// The time depends only on the length of what was sent.
static bool is_key(const guard *g, const char *given) {
    size_t length = strlen(given), key_length = strlen(g->api_key);
    volatile size_t difference = length ^ key_length;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(given[i] ^ g->api_key[i % key_length]);
    return difference == 0;
}

bool guard_allows_key(const guard *g, const char *authorization, const char *x_api_key) {
    static const char scheme[] = "Bearer ";
    bool has_bearer = authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0;
    return !g->api_key || (has_bearer && is_key(g, authorization + strlen(scheme))) ||
           (x_api_key && is_key(g, x_api_key));
}
