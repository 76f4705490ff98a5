#include "serve/deadlines.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/cli.h"

// Enough for an upload at an ordinary speed, and well within the ten seconds that Docker waits before it kills.
static const double DRAINING_UPLOAD_SECONDS = 2;

struct client {
    client *next;
    int socket;
    client_phase phase;
    double since;
};

client *deadlines_add(deadlines *d, int socket) {
    client *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    pthread_mutex_lock(&d->lock);
    *c = (client){.next = d->clients, .socket = socket, .phase = CLIENT_SENDS_HEADERS, .since = cli_seconds()};
    d->clients = c;
    pthread_mutex_unlock(&d->lock);
    return c;
}

void deadlines_remove(deadlines *d, client *c) {
    if (!c)
        return;
    pthread_mutex_lock(&d->lock);
    client **link = &d->clients;
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    pthread_mutex_unlock(&d->lock);
    free(c);
}

void deadlines_enter(deadlines *d, client *c, client_phase phase) {
    pthread_mutex_lock(&d->lock);
    c->phase = phase;
    c->since = cli_seconds();
    pthread_mutex_unlock(&d->lock);
}

void deadlines_drain(deadlines *d) {
    pthread_mutex_lock(&d->lock);
    d->drain_start = cli_seconds();
    pthread_mutex_unlock(&d->lock);
}

static double or_for_ever(double seconds) {
    return seconds > 0 ? seconds : INFINITY;
}

static double deadline_of(const deadlines *d, const client *c) {
    double allowed = or_for_ever(d->request_seconds), drain_start = or_for_ever(d->drain_start);
    switch (c->phase) {
    case CLIENT_SENDS_HEADERS: // nothing tells when the first byte comes, so it may have been silent until then
        return c->since + or_for_ever(d->idle_seconds) + allowed;
    case CLIENT_SENDS_BODY:
        return fmin(c->since + allowed, drain_start + DRAINING_UPLOAD_SECONDS);
    case CLIENT_READS: // a slow reader holds up no other request, so it matters only to a server that is stopping
        return fmax(c->since, drain_start) + allowed;
    default:
        return INFINITY;
    }
}

// libmicrohttpd cannot answer in the middle of a body, and writes nothing itself while it reads one.
static void send_timeout(int socket) {
    static const char body[] = "{\"error\":{\"message\":\"the body did not arrive in time: see --deadline\","
                               "\"type\":\"invalid_request_error\",\"param\":null,\"code\":null}}\n";
    static const char format[] = "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n"
                                 "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s";
    char response[sizeof format + sizeof body];
    int length = snprintf(response, sizeof response, format, sizeof body - 1, body);
    send(socket, response, (size_t)length, MSG_DONTWAIT);
}

uint32_t deadlines_enforce(deadlines *d) {
    uint32_t answered = 0;
    pthread_mutex_lock(&d->lock);
    double now = cli_seconds();
    for (client *c = d->clients; c; c = c->next) {
        if (now < deadline_of(d, c))
            continue;
        if (c->phase == CLIENT_SENDS_BODY) {
            send_timeout(c->socket);
            answered++;
        }
        shutdown(c->socket, SHUT_RDWR);
        c->phase = CLIENT_WAITS;
    }
    pthread_mutex_unlock(&d->lock);
    return answered;
}
