// The server's routes, on libmicrohttpd, with a thread for each connection.
#ifndef NIB_APPS_SERVE_HTTP_H
#define NIB_APPS_SERVE_HTTP_H

#include "serve/deadlines.h"
#include "serve/embedder.h"
#include "serve/guard.h"
#include "serve/intake.h"
#include "serve/metrics.h"

typedef struct server {
    // Set these before it starts.
    served_model model;
    nib_gpu *gpu;
    worker *worker; // NULL if the model does not generate
    embedder embedder, reranker;
    guard guard;
    uint32_t max_body, idle_seconds, request_seconds, connections, parallel;

    struct MHD_Daemon *daemon;
    int listener; // once it is draining
    int64_t started;
    intake intake;
    deadlines deadlines;
    metrics metrics;
    _Atomic uint64_t next_id;
    _Atomic uint32_t under_way; // requests
    _Atomic bool is_draining;
} server;

// `listener` is a socket that listens. It is the server's, also after a failure.
nib_status http_start(server *s, int listener, nib_error *err);

// Drops the clients that are past their deadlines. Call it several times a second.
void http_drop_late_clients(server *s);

// Takes no more requests. Those under way go on.
void http_drain(server *s);

void http_stop(server *s);

#endif
