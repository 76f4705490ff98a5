// Dropping clients that are too slow. libmicrohttpd's own timeout starts again with every byte, so a client that sends
// a byte a second would keep its connection, and keep the server from stopping, for good. Any thread may call these.
#ifndef NIB_APPS_SERVE_DEADLINES_H
#define NIB_APPS_SERVE_DEADLINES_H

#include <pthread.h>
#include <stdint.h>

typedef enum client_phase {
    CLIENT_SENDS_HEADERS, // or has not begun its next request
    CLIENT_SENDS_BODY,
    CLIENT_WAITS, // for the server, which is not held against it
    CLIENT_READS,
} client_phase;

typedef struct client client;

typedef struct deadlines {
    uint32_t idle_seconds;    // for which a client may be silent; 0 means for ever
    uint32_t request_seconds; // in which it has to send a request; 0 means no limit
    pthread_mutex_t lock;     // for all that follows, and the clients
    client *clients;
    double drain_start; // 0 until the server begins to stop
} deadlines;

// NULL when out of memory. The socket has to stay open until the client is removed.
client *deadlines_add(deadlines *d, int socket);
void deadlines_remove(deadlines *d, client *c); // accepts NULL

// Starts the client's clock again.
void deadlines_enter(deadlines *d, client *c, client_phase phase);

// From now on an upload has only a short time left, and reading a response has a deadline too.
void deadlines_drain(deadlines *d);

// Shuts down the socket of each client that is late. Returns how many of them were sent a 408.
uint32_t deadlines_enforce(deadlines *d);

#endif
