#include "serve/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "serve/answering.h"
#include "serve/embeddings.h"
#include "serve/page.h"

// A client that is cut off while it sends may never see why, so this much of a refused body is read and dropped.
enum { DROPPED_BODY_BYTES = 64 << 20, STREAM_BLOCK_BYTES = 16 << 10 };

typedef struct exchange exchange;
typedef enum MHD_Result route_fn(exchange *x);

// One request and its response.
struct exchange {
    server *owner;
    struct MHD_Connection *connection;
    client *client;
    const char *path;
    route_fn *route;
    const char *route_name; // NULL if there is none
    const char *methods;    // that the path takes
    refusal refused;        // if its status is not 0
    text_buffer body;
    uint64_t received;
    request asked;
    answering run;
    size_t streamed; // of the answer's text
};

static const char *header(const exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void enter_phase(exchange *x, client_phase phase) {
    deadlines_enter(&x->owner->deadlines, x->client, phase);
}

// Takes over `response`, which may be NULL.
static enum MHD_Result respond(exchange *x, unsigned status, const char *type, struct MHD_Response *response) {
    const char *origin = header(x, "Origin");
    if (!response)
        return MHD_NO;
    if (type)
        MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (origin && guard_allows_origin(&x->owner->guard, origin))
        MHD_add_response_header(response, "Access-Control-Allow-Origin", origin);
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", x->methods);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS)
        MHD_add_response_header(response, "Retry-After", "1");
    if (x->owner->is_draining)
        MHD_add_response_header(response, "Connection", "close");
    x->owner->metrics.responses[status]++;
    enter_phase(x, CLIENT_READS);
    enum MHD_Result result = MHD_queue_response(x->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

// NULL for NULL.
static struct MHD_Response *copy_of(const char *text) {
    return text ? MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY) : NULL;
}

// An answer with logprobs can have megabytes, so it is not copied.
static struct MHD_Response *take_over(text_buffer *text) {
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback(text->length, text->bytes, free);
    if (response)
        *text = (text_buffer){0};
    return response;
}

static bool write_refusal(exchange *x, bool as_event) {
    refusal_log(&x->refused, x->route_name);
    x->run.answer.out.length = 0;
    return x->run.spoken->write_error(&x->run.answer, &x->refused, as_event);
}

static enum MHD_Result respond_with_refusal(exchange *x) {
    return respond(x, x->refused.status, "application/json",
                   write_refusal(x, false) ? take_over(&x->run.answer.out) : NULL);
}

// Returns false if the client hangs up first. Waiting for the engine does not count as being idle.
static bool await_job(exchange *x) {
    int socket = socket_of(x->connection);
    struct pollfd watched[] = {{.fd = x->run.signal.ends[0], .events = POLLIN}, {.fd = socket, .events = POLLIN}};
    bool is_there = true;
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    enter_phase(x, CLIENT_WAITS);
    while (is_there && !watched[0].revents) {
        char byte;
        if (poll(watched, COUNT(watched), -1) < 0 || !watched[1].revents)
            continue;
        ssize_t got = recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
        is_there = !(watched[1].revents & (POLLERR | POLLHUP | POLLNVAL)) && (got > 0 || (got < 0 && errno == EAGAIN));
        if (got > 0) // its next request
            watched[1].events = 0;
    }
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)x->owner->idle_seconds);
    enter_phase(x, CLIENT_READS);
    job_signal_clear(&x->run.signal);
    return is_there;
}

// Adds one event to the answer, or sets x->refused. Returns false if the client has hung up.
static bool advance(exchange *x) {
    bool is_waiting;
    while (answering_advance(&x->run, &is_waiting, &x->refused) && is_waiting)
        if (!await_job(x))
            return false;
    if (x->refused.status || x->run.has_ended)
        answering_stop(&x->run);
    return true;
}

static ssize_t read_stream(void *argument, uint64_t position, char *bytes, size_t room) {
    exchange *x = argument;
    text_buffer *out = &x->run.answer.out;
    (void)position;
    while (x->streamed == out->length) {
        x->streamed = out->length = 0;
        if (x->run.has_ended)
            return MHD_CONTENT_READER_END_OF_STREAM;
        if (!advance(x) || (x->refused.status && !write_refusal(x, true)))
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t length = out->length - x->streamed < room ? out->length - x->streamed : room;
    memcpy(bytes, out->bytes + x->streamed, length);
    x->streamed += length;
    return (ssize_t)length;
}

// Ids and seeds, which need to differ but not to be secret. The constants are those of the SplitMix64 generator.
static uint64_t next_number(server *s) {
    uint64_t x = atomic_fetch_add(&s->next_id, 0x9E3779B97F4A7C15U);
    return (x ^ x >> 31) * 0xBF58476D1CE4E5B9U;
}

static bool start_answering(exchange *x) {
    server *s = x->owner;
    x->asked.params = (nib_generate_params){.struct_size = sizeof x->asked.params, .seed = next_number(s)};
    x->run.worker = s->worker;
    x->run.parallel = s->parallel;
    x->run.answer =
        (answer){.model = &s->model, .asked = &x->asked, .id = next_number(s), .created = (int64_t)time(NULL)};
    if (intake_read(&s->intake, &s->model, x->run.spoken, &x->body, &x->asked, &x->refused) &&
        answering_start(&x->run, &x->refused))
        return true;
    answering_stop(&x->run);
    return false;
}

// A stream starts only with its first token, so that an earlier failure has a status, and a balancer can try again.
static enum MHD_Result speak(exchange *x) {
    double start = cli_seconds();
    if (!x->owner->worker && x->run.spoken->write_progress)
        refuse(&x->refused, BAD_REQUEST, "model", "this server's model does not generate");
    if (x->refused.status || !start_answering(x))
        return respond_with_refusal(x);
    bool generates = !x->run.has_ended, streams = generates && x->asked.streams;
    if (generates && !advance(x))
        return MHD_NO;
    if (generates && !x->refused.status)
        metrics_note_first_token(&x->owner->metrics, cli_seconds() - start);
    while (!streams && !x->run.has_ended)
        if (!advance(x))
            return MHD_NO;
    if (x->refused.status)
        return respond_with_refusal(x);
    if (!streams)
        return respond(x, MHD_HTTP_OK, "application/json", take_over(&x->run.answer.out));
    return respond(x, MHD_HTTP_OK, "text/event-stream",
                   MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, x, NULL));
}

static enum MHD_Result run_texts(exchange *x, embedder *e,
                                 bool (*answer_with)(embedder *, json_object *, text_buffer *, refusal *)) {
    json_object *body = NULL;
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    bool is_answered = intake_parse(&x->owner->intake, &x->body, &body, &x->refused) &&
                       answer_with(e, body, &x->run.answer.out, &x->refused);
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)x->owner->idle_seconds);
    json_object_put(body);
    intake_release(&x->owner->intake, &x->body);
    return is_answered ? respond(x, MHD_HTTP_OK, "application/json", take_over(&x->run.answer.out))
                       : respond_with_refusal(x);
}

static enum MHD_Result embed(exchange *x) {
    return run_texts(x, &x->owner->embedder, answer_embeddings);
}

static enum MHD_Result rerank(exchange *x) {
    return run_texts(x, &x->owner->reranker, answer_reranking);
}

static json_object *describe_model(const server *s, const char *name, uint32_t tokens) {
    return JSON_OBJECT({"id", json_text(name)}, {"object", json_text("model")},
                       {"created", json_integer((uint64_t)s->started)}, {"owned_by", json_text("nibble")},
                       {"max_model_len", json_integer(tokens)});
}

static enum MHD_Result list_models(exchange *x) {
    const server *s = x->owner;
    const char *name = x->path + strlen("/v1/models");
    json_object *models = json_array_of(describe_model(s, s->model.name, s->model.context)), *body = NULL;
    const embedder *others[] = {&s->embedder, &s->reranker};
    for (size_t i = 0; models && i < COUNT(others); i++)
        if (others[i]->context && others[i]->name != s->model.name)
            json_append(models, describe_model(s, others[i]->name, others[i]->info->text_tokens));
    for (size_t i = json_count_items(models); *name && i-- > 0;)
        if (json_is_text(json_get(json_get_item(models, i), "id"), name + 1))
            body = json_get_item(models, i);
    body =
        *name ? json_object_get(body) : JSON_OBJECT({"object", json_text("list")}, {"data", json_object_get(models)});
    json_object_put(models);
    if (*name && !body) {
        refuse(&x->refused, MHD_HTTP_NOT_FOUND, "model", "this server's model is '%s'", s->model.name);
        x->refused.code = "model_not_found";
        return respond_with_refusal(x);
    }
    struct MHD_Response *response = copy_of(json_print(body, false));
    json_object_put(body);
    return respond(x, MHD_HTTP_OK, "application/json", response);
}

static worker_state look_at_worker(const server *s) {
    return s->worker ? worker_look(s->worker) : (worker_state){0};
}

// An idle engine would not notice that its device is lost.
static void probe_device(server *s, nib_error *failure) {
    nib_cmd *cmd = NULL;
    nib_error err;
    if ((nib_cmd_create(s->gpu, &cmd, &err) || nib_cmd_submit(cmd, &err) || nib_cmd_wait(cmd, &err)) &&
        err.status == NIB_DEVICE_LOST) {
        *failure = err;
        if (s->worker)
            worker_fail(s->worker, &err);
    }
    nib_cmd_destroy(cmd);
}

static enum MHD_Result report_health(exchange *x) {
    worker_state state = look_at_worker(x->owner);
    // A probe would wait behind any work that is on the GPU.
    bool is_idle = !state.running && !x->owner->embedder.is_running && !x->owner->reranker.is_running;
    if (!state.failure.status && is_idle)
        probe_device(x->owner, &state.failure);
    if (!state.failure.status)
        return respond(x, MHD_HTTP_OK, "application/json", copy_of("{\"status\":\"ok\"}\n"));
    refuse(&x->refused, MHD_HTTP_SERVICE_UNAVAILABLE, NULL, "%s", state.failure.message);
    return respond_with_refusal(x);
}

static enum MHD_Result report_metrics(exchange *x) {
    worker_state state = look_at_worker(x->owner);
    char *text = metrics_print(&x->owner->metrics, &state);
    struct MHD_Response *response = copy_of(text);
    free(text);
    return respond(x, MHD_HTTP_OK, "text/plain; version=0.0.4", response);
}

static enum MHD_Result send_page_file(exchange *x) {
    const page_file *file = page_find(x->path);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(file->size, (void *)file->bytes, MHD_RESPMEM_PERSISTENT);
    if (response)
        MHD_add_response_header(response, "Content-Security-Policy", page_policy);
    return respond(x, MHD_HTTP_OK, page_media_type(file), response);
}

// A browser asks this before a page's request. Its origin has been checked.
static enum MHD_Result allow_page(exchange *x) {
    struct MHD_Response *response = copy_of("");
    const char *headers = header(x, "Access-Control-Request-Headers");
    if (response)
        MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    if (response && headers)
        MHD_add_response_header(response, "Access-Control-Allow-Headers", headers);
    return respond(x, MHD_HTTP_NO_CONTENT, NULL, response);
}

static bool find_route(exchange *x, const char *method) {
    static const struct {
        const char *method, *path;
        route_fn *route;
        const protocol *spoken;
    } routes[] = {
        {"POST", "/v1/chat/completions", speak, &openai_chat},
        {"POST", "/v1/completions", speak, &openai_completions},
        {"POST", "/v1/responses", speak, &openai_responses},
        {"POST", "/v1/messages", speak, &anthropic_messages},
        {"POST", "/v1/messages/count_tokens", speak, &anthropic_count},
        {"POST", "/v1/embeddings", embed},
        {"POST", "/v1/rerank", rerank},
        {"POST", "/tokenize", speak, &tokenizing},
        {"POST", "/detokenize", speak, &detokenizing},
        {"GET", "/v1/models", list_models},
        {"GET", "/health", report_health},
        {"GET", "/metrics", report_metrics},
        {"GET", "/", send_page_file},
    };
    const char *path = strncmp(x->path, "/v1/models/", strlen("/v1/models/")) == 0 ? "/v1/models" : x->path;
    path = page_find(path) ? "/" : path;
    for (size_t i = 0; i < COUNT(routes); i++) {
        if (strcmp(path, routes[i].path) != 0)
            continue;
        x->route_name = routes[i].path;
        x->run.spoken = routes[i].spoken ? routes[i].spoken : x->run.spoken;
        x->methods = strcmp(routes[i].method, "GET") == 0 ? "GET, HEAD, OPTIONS" : "POST, OPTIONS";
        x->route = strcmp(method, "OPTIONS") == 0 ? allow_page : routes[i].route;
        return x->route == allow_page || strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, routes[i].method) == 0 ||
               refuse(&x->refused, MHD_HTTP_METHOD_NOT_ALLOWED, NULL, "%s takes %s", path, routes[i].method);
    }
    return refuse(&x->refused, MHD_HTTP_NOT_FOUND, NULL, "there is no %.200s here", path);
}

static bool admit(exchange *x, const char *method) {
    const guard *g = &x->owner->guard;
    bool is_routed = find_route(x, method); // first, so that any refusal is in the route's own shape
    if (!guard_allows_host(g, header(x, "Host")))
        return refuse(&x->refused, MHD_HTTP_FORBIDDEN, NULL, "the Host header is not this server's: see --allow-host");
    if (!guard_allows_origin(g, header(x, "Origin")) && !guard_is_own_page(g, header(x, "Origin"), header(x, "Host")))
        return refuse(&x->refused, MHD_HTTP_FORBIDDEN, NULL, "this origin is not allowed: see --allow-origin");
    if (!is_routed)
        return false;
    // A browser cannot send a key for the page itself, which holds nothing of the model's.
    if (x->route != allow_page && x->route != report_health && x->route != send_page_file &&
        !guard_allows_key(g, header(x, "Authorization"), header(x, "x-api-key"))) {
        refuse(&x->refused, MHD_HTTP_UNAUTHORIZED, NULL, "the API key is missing or wrong");
        x->refused.code = "invalid_api_key";
        return false;
    }
    return !x->owner->is_draining ||
           refuse(&x->refused, MHD_HTTP_SERVICE_UNAVAILABLE, NULL, "the server is shutting down");
}

static void check_size(exchange *x, uint64_t size) {
    if (size > x->owner->max_body && !x->refused.status)
        refuse(&x->refused, CONTENT_TOO_LARGE, NULL, "the body is larger than the limit of %u bytes",
               x->owner->max_body);
}

static uint64_t most_received(const server *s) {
    return (uint64_t)s->max_body + DROPPED_BODY_BYTES;
}

static enum MHD_Result take_headers(exchange *x, const char *method) {
    enter_phase(x, CLIENT_SENDS_BODY);
    uint64_t announced = header(x, "Content-Length") ? strtoull(header(x, "Content-Length"), NULL, 10) : 0;
    if (admit(x, method))
        check_size(x, announced);
    bool skips_body = announced > most_received(x->owner) || header(x, "Expect");
    return x->refused.status && skips_body ? respond_with_refusal(x) : MHD_YES;
}

static enum MHD_Result take_piece(exchange *x, const char *piece, size_t size) {
    x->received += size;
    check_size(x, x->received);
    if (x->refused.status || !intake_append(&x->owner->intake, &x->body, piece, size, &x->refused))
        intake_release(&x->owner->intake, &x->body);
    return x->received <= most_received(x->owner) ? MHD_YES : MHD_NO;
}

// Called with the headers, with each piece of the body, and at its end.
static enum MHD_Result handle(void *argument, struct MHD_Connection *connection, const char *path, const char *method,
                              const char *version, const char *piece, size_t *size, void **state) {
    server *s = argument;
    exchange *x = *state;
    (void)version;
    if (!x) {
        client *c = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        *state = x = c ? malloc(sizeof *x) : NULL;
        if (!x)
            return MHD_NO;
        *x = (exchange){.owner = s, .connection = connection, .client = c, .path = path, .run.spoken = &openai_chat};
        s->under_way++;
        return take_headers(x, method);
    }
    if (*size == 0) {
        enter_phase(x, CLIENT_WAITS);
        return x->refused.status ? respond_with_refusal(x) : x->route(x);
    }
    enum MHD_Result result = take_piece(x, piece, *size);
    *size = 0;
    return result;
}

static void end_exchange(void *argument, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code) {
    server *s = argument;
    exchange *x = *state;
    (void)connection, (void)code;
    if (!x)
        return;
    s->metrics.hang_ups += x->run.running > 0;
    answering_free(&x->run);
    request_free(&x->asked);
    intake_release(&s->intake, &x->body);
    enter_phase(x, CLIENT_SENDS_HEADERS);
    free(x);
    *state = NULL;
    s->under_way--;
}

// libmicrohttpd closes a socket only after it has reported the connection as closed.
static void note_connection(void *argument, struct MHD_Connection *connection, void **state,
                            enum MHD_ConnectionNotificationCode code) {
    server *s = argument;
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *state = deadlines_add(&s->deadlines, socket_of(connection));
    else
        deadlines_remove(&s->deadlines, *state);
}

nib_status http_start(server *s, int listener, nib_error *err) {
    intake_open(&s->intake, s->max_body);
    s->deadlines = (deadlines){
        .idle_seconds = s->idle_seconds, .request_seconds = s->request_seconds, .lock = PTHREAD_MUTEX_INITIALIZER};
    s->started = (int64_t)time(NULL);
    s->next_id = (uint64_t)s->started << 32 ^ (uint64_t)(cli_seconds() * 1e9);
    s->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
                                 NULL, handle, s, MHD_OPTION_LISTEN_SOCKET, (MHD_socket)listener,
                                 MHD_OPTION_NOTIFY_COMPLETED, end_exchange, s, MHD_OPTION_NOTIFY_CONNECTION,
                                 note_connection, s, MHD_OPTION_CONNECTION_LIMIT, (unsigned)s->connections,
                                 MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)s->idle_seconds, MHD_OPTION_END);
    return s->daemon ? NIB_OK : cli_fail(err, NIB_IO_ERROR, "could not start the HTTP server");
}

void http_drop_late_clients(server *s) {
    s->metrics.responses[MHD_HTTP_REQUEST_TIMEOUT] += deadlines_enforce(&s->deadlines);
}

void http_drain(server *s) {
    s->is_draining = true;
    deadlines_drain(&s->deadlines);
    s->listener = MHD_quiesce_daemon(s->daemon);
    // It may not be closed while the library's threads run, but this is enough to refuse connections.
    if (s->listener >= 0)
        shutdown(s->listener, SHUT_RDWR);
}

void http_stop(server *s) {
    MHD_stop_daemon(s->daemon);
    if (s->is_draining && s->listener >= 0)
        close(s->listener);
}
