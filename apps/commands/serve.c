// nibble serve: OpenAI's and Anthropic's APIs over HTTP.
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/draft.h"
#include "common/gpu_cache.h"
#include "serve/body.h"
#include "serve/http.h"

enum {
    USUAL_CONTEXTS = 4,      // that the cache holds, unless its size is given
    SPARE_CONNECTIONS = 128, // for uploads, health checks and idle clients
    FILES_PER_REQUEST = 3,   // its socket, and both ends of a pipe
    OTHER_FILES = 256,       // for the driver and the model
    MOST_PARALLEL = 4096,
    MOST_QUEUE = 65536,
    WATCH_NANOSECONDS = 50000000, // between looks at the signals and the clients' deadlines
};

#define SAME_AS_IDLE UINT32_MAX // --deadline, until it is given

// One that --embed or --rerank names. Its session borrows the GPU.
typedef struct side_model {
    const char *name;
    cli_session session;
    nib_tokenizer *tokenizer;
} side_model;

typedef struct serving {
    const char *model_name, *host;
    cli_weights weights;
    uint32_t port, cache_tokens, batch;
    worker_limits limits;
    cli_gpu gpu;

    int listener;
    char address[INET6_ADDRSTRLEN];
    cli_session session;
    nib_tokenizer *tokenizer;
    side_model embedding, reranking;
    server server;
} serving;

static nib_status note_address(serving *s, nib_error *err) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {0};
    char port[8];
    socklen_t size = sizeof bound;
    if (getsockname(s->listener, &bound.any, &size) != 0 ||
        getnameinfo(&bound.any, size, s->address, sizeof s->address, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return cli_fail(err, NIB_IO_ERROR, "cannot tell which address %s is", s->host);
    s->port = (uint32_t)strtoul(port, NULL, 10);
    if (strncmp(s->address, "127.", 4) == 0 || strncmp(s->address, "::ffff:127.", 11) == 0 ||
        strcmp(s->address, "::1") == 0)
        s->server.guard.loopback = s->address;
    return NIB_OK;
}

// Before the model loads, so that a port that is taken shows at once. Connections are refused until it listens.
static nib_status bind_port(serving *s, nib_error *err) {
    struct addrinfo *found;
    char port[12];
    snprintf(port, sizeof port, "%u", s->port);
    int failure = getaddrinfo(s->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found), on = 1;
    if (failure)
        return cli_fail(err, NIB_IO_ERROR, "cannot listen on %s: %s", s->host, gai_strerror(failure));
    s->listener = socket(found->ai_family, SOCK_STREAM, 0);
    if (s->listener < 0 || setsockopt(s->listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(s->listener, found->ai_addr, found->ai_addrlen) != 0)
        failure = errno;
    freeaddrinfo(found);
    if (failure)
        return cli_fail(err, NIB_IO_ERROR, "cannot listen on %s, port %u: %s", s->host, s->port, strerror(failure));
    return note_address(s, err);
}

// Unless its size was asked for, the cache shrinks to what fits, but never below one request's context.
static nib_status create_context(serving *s, nib_error *err) {
    uint32_t context = s->limits.context,
             contexts = s->limits.parallel < USUAL_CONTEXTS ? s->limits.parallel : USUAL_CONTEXTS;
    if (s->cache_tokens && s->cache_tokens < context)
        return cli_fail(err, NIB_BAD_ARGUMENT, "--cache is %u tokens, less than one request's context of %u",
                        s->cache_tokens, context);
    for (;; contexts /= 2) {
        uint32_t usual = context > UINT32_MAX / contexts ? UINT32_MAX : context * contexts;
        nib_context_options options = {.tokens = s->cache_tokens ? s->cache_tokens : usual,
                                       .sequences = s->limits.parallel,
                                       .batch = s->batch,
                                       .sequence_tokens = context,
                                       .reuses_prefixes = true};
        nib_status status = cli_create_context(&s->session, options, err);
        if (status != NIB_NO_MEMORY || s->cache_tokens || contexts == 1) {
            s->cache_tokens = options.tokens;
            return status;
        }
    }
}

// A pipeline that is compiled later holds up every stream. But a software driver would take minutes over them all.
static nib_status compile(nib_gpu *gpu, nib_context *context, nib_error *err) {
    return nib_gpu_get_info(gpu)->is_software ? NIB_OK : nib_context_compile(context, err);
}

// Shows that the model runs.
static nib_status warm_up(nib_context *context, nib_error *err) {
    nib_sequence *sequence;
    nib_outcome outcome;
    nib_token token = 0;
    TRY(nib_sequence_create(context, &sequence, err));
    TRY(nib_sequence_append(sequence, &token, 1, err));
    TRY(nib_sequence_generate(
        sequence, &(nib_generate_params){sizeof(nib_generate_params), .temperature = 1, .max_tokens = 1}, err));
    TRY(nib_sequence_next(sequence, &outcome, &token, err));
    nib_sequence_destroy(sequence);
    return NIB_OK;
}

// Clients need not know the folders that it is in.
static const char *public_name(const char *given) {
    const char *name = given;
    for (const char *c = name; access(given, F_OK) == 0 && *c; c++)
        name = c[0] == '/' && c[1] && c[1] != '/' ? c + 1 : name;
    return body_valid_length(name, strlen(name)) == strlen(name) ? name : "model";
}

static nib_status start_embedder(serving *s, embedder *e, const nib_model *model, nib_error *err) {
    e->most_waiting = s->limits.parallel + s->limits.queue;
    cli_activity_start("Compiling shaders", s->session.was_downloaded);
    nib_status status = embedder_start(e, model, err);
    if (!status)
        status = compile(s->session.gpu, e->context, err);
    cli_activity_end();
    return status;
}

// --quant is for the main model alone.
static nib_status open_side_model(serving *s, side_model *side, bool scores, nib_error *err) {
    embedder *e = scores ? &s->server.reranker : &s->server.embedder;
    if (!side->name)
        return NIB_OK;
    side->session.gpu = s->session.gpu;
    TRY(cli_find_model(&side->session, &s->gpu, side->name, (cli_needs){.tokenizer = true, .embeddings = true}, err));
    TRY(cli_load_model(&side->session, (cli_weights){0}, err));
    const nib_model_info *info = nib_model_get_info(side->session.model);
    if (!info->embedding_size || info->scores != scores)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s is not %s", side->name,
                        scores ? "a cross-encoder, which --rerank needs" : "an embedding model, which --embed needs");
    TRY(cli_open_tokenizer(side->session.path, &side->tokenizer, err));
    *e = (embedder){.name = public_name(side->name), .tokenizer = side->tokenizer};
    return start_embedder(s, e, side->session.model, err);
}

static void close_side_model(side_model *side) {
    side->session.gpu = NULL;
    nib_tokenizer_close(side->tokenizer);
    cli_close(&side->session);
}

// One that can generate too is served even if it has no room to embed.
static nib_status embed_with_main_model(serving *s, nib_error *err) {
    const nib_model_info *info = nib_model_get_info(s->session.model);
    embedder *e = info->scores ? &s->server.reranker : &s->server.embedder;
    if (!info->embedding_size || e->context)
        return NIB_OK;
    *e = (embedder){.name = s->server.model.name, .tokenizer = s->tokenizer};
    nib_status status = start_embedder(s, e, s->session.model, err);
    if (!status || !info->generates)
        return status;
    embedder_stop(e);
    cli_print_line(stderr, "Serving no embeddings: %s", err->message);
    return NIB_OK;
}

static nib_status open_model(serving *s, nib_error *err) {
    cli_needs needs = {
        .weights = s->weights,
        .context_tokens = s->limits.context,
        .usual_context = CLI_USUAL_CONTEXT,
        .context = {
            .tokens = s->cache_tokens, .sequences = s->limits.parallel, .batch = s->batch, .reuses_prefixes = true}};
    TRY(cli_find_model(&s->session, &s->gpu, s->model_name, needs, err));
    TRY(cli_check_fit(&s->session, needs, err));
    TRY(cli_open_draft(&s->session, s->weights, err));
    TRY(cli_load_model(&s->session, s->weights, err));
    nib_status status = cli_open_tokenizer(s->session.path, &s->tokenizer, err);
    if (status == NIB_UNSUPPORTED)
        fprintf(stderr, "Serving token ids only: %s\n", err->message);
    else
        TRY(status);
    const nib_model_info *info = nib_model_get_info(s->session.model);
    s->limits.context = cli_context_tokens(info, s->limits.context, CLI_USUAL_CONTEXT);
    served_model *model = &s->server.model;
    model->name = public_name(s->model_name);
    model->tokenizer = s->tokenizer;
    model->vocabulary = info->vocabulary;
    model->context = s->limits.context;
    model->drafts = s->session.draft != NIB_DRAFT_NONE;
    s->server.parallel = s->limits.parallel;
    s->server.gpu = s->session.gpu;
    s->server.connections = s->limits.parallel + s->limits.queue + SPARE_CONNECTIONS;
    TRY(open_side_model(s, &s->embedding, false, err));
    TRY(open_side_model(s, &s->reranking, true, err));
    if (!info->generates)
        return NIB_OK;
    TRY(create_context(s, err));
    cli_activity_start("Compiling shaders", s->session.was_downloaded);
    status = compile(s->session.gpu, s->session.context, err);
    cli_activity_end();
    return status ? status : warm_up(s->session.context, err);
}

// A handler, since a driver's threads may take the signal.
static atomic_int stop_signals;

static void note_signal(int signal) {
    (void)signal;
    stop_signals++;
}

static void watch_briefly(server *s) {
    nanosleep(&(struct timespec){.tv_nsec = WATCH_NANOSECONDS}, NULL);
    http_drop_late_clients(s);
}

static void run_until_stopped(server *s) {
    while (!stop_signals)
        watch_briefly(s);
    http_drain(s);
    if (s->under_way)
        fprintf(stderr, "Finishing %u requests. A second signal ends them.\n", (unsigned)s->under_way);
    while (s->under_way && stop_signals < 2)
        watch_briefly(s);
    s->embedder.is_ending = s->reranker.is_ending = true;
    if (s->under_way && s->worker)
        worker_fail(s->worker, &(nib_error){NIB_IO_ERROR, "the server was stopped"});
    http_stop(s);
}

static nib_status allow_descriptors(const worker_limits *limits, nib_error *err) {
    struct rlimit files;
    rlim_t needed = FILES_PER_REQUEST * ((rlim_t)limits->parallel + limits->queue) + SPARE_CONNECTIONS + OTHER_FILES;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed)
        return NIB_OK;
    files.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &files) != 0)
        return cli_fail(err, NIB_IO_ERROR, "--parallel and --queue need %llu open files, and the system allows %llu",
                        (unsigned long long)needed, (unsigned long long)files.rlim_max);
    return NIB_OK;
}

static nib_status serve(serving *s, nib_error *err) {
    TRY(allow_descriptors(&s->limits, err));
    TRY(bind_port(s, err));
    TRY(open_model(s, err));
    TRY(embed_with_main_model(s, err));
    cli_update_cache(s->session.gpu); // now, since a server may never end in good order
    if (listen(s->listener, SOMAXCONN) != 0)
        return cli_fail(err, NIB_IO_ERROR, "cannot listen on %s, port %u: %s", s->host, s->port, strerror(errno));
    struct sigaction stop = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    if (s->session.context)
        TRY(worker_start(s->session.context, s->limits, &s->server.worker, err));
    int listener = s->listener;
    s->listener = -1;
    TRY(http_start(&s->server, listener, err));
    if (!s->server.guard.loopback && !s->server.guard.api_key)
        fputs("Anyone who can reach this address may use the model: see --api-key.\n", stderr);
    bool is_v6 = strchr(s->address, ':');
    fprintf(stderr, "Serving on http://%s%s%s:%u/v1, %u requests at a time, with a cache of %u tokens; %s\n",
            is_v6 ? "[" : "", s->address, is_v6 ? "]" : "", s->port, s->limits.parallel, s->cache_tokens,
            nib_gpu_get_info(s->session.gpu)->name);
    if (s->tokenizer)
        fprintf(stderr, "The chat page is at http://%s%s%s:%u/\n", is_v6 ? "[" : "", s->address, is_v6 ? "]" : "",
                s->port);
    run_until_stopped(&s->server);
    return NIB_OK;
}

// NULL if nothing is wrong.
static const char *find_wrong_option(const serving *s) {
    if (s->port > UINT16_MAX)
        return "--port needs to be from 0 to 65535";
    if (s->limits.parallel == 0 || s->limits.parallel > MOST_PARALLEL)
        return "--parallel needs to be from 1 to 4096";
    if (s->limits.queue > MOST_QUEUE)
        return "--queue needs to be from 0 to 65536";
    if (s->limits.context == 1)
        return "--ctx needs to be 2 or more";
    return s->server.guard.api_key && !*s->server.guard.api_key ? "the API key is empty" : NULL;
}

int serve_command(int count, char **args) {
    serving s = {.host = "127.0.0.1",
                 .port = 8080,
                 .limits = {.parallel = 16, .queue = 64},
                 .listener = -1,
                 .server = {.guard.api_key = getenv("NIBBLE_API_KEY"),
                            .max_body = 4 << 20,
                            .idle_seconds = 60,
                            .request_seconds = SAME_AS_IDLE}};
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf --port 8080 --ctx 8k"),
        CLI_MODEL_OPTION(&s.model_name),
        {"--host", "ADDRESS", CLI_TEXT, &s.host, "to listen on (127.0.0.1)"},
        {"--port", "P", CLI_U32, &s.port, "0 takes any that is free (8080)"},
        {"--api-key", "KEY", CLI_TEXT, &s.server.guard.api_key,
         "other users can see it here, but not in NIBBLE_API_KEY"},
        {"--allow-host", "A,B", CLI_TEXT, &s.server.guard.hosts, "names for the Host header, beside localhost"},
        {"--allow-origin", "A,B", CLI_TEXT, &s.server.guard.origins, "of web pages that may call it, or *"},
        {"--embed", "MODEL", CLI_TEXT, &s.embedding.name, "a second model, for /v1/embeddings"},
        {"--rerank", "MODEL", CLI_TEXT, &s.reranking.name, "a cross-encoder, for /v1/rerank"},
        {"--ctx", "N", CLI_U32, &s.limits.context, "tokens in a request's prompt and reply (4096)"},
        {"--parallel", "N", CLI_U32, &s.limits.parallel, "requests that run at once (16)"},
        {"--cache", "N", CLI_U32, &s.cache_tokens, "tokens that they share (4 times --ctx, or what fits)"},
        {"--batch", "N", CLI_U32, &s.batch, "tokens in a step; fewer make streams smoother beside a long prompt (512)"},
        {"--queue", "N", CLI_U32, &s.limits.queue, "requests that may wait (64)"},
        {"--max-body", "BYTES", CLI_U32, &s.server.max_body, "of a request (4M)"},
        {"--idle", "SECONDS", CLI_U32, &s.server.idle_seconds, "before a silent client is dropped; 0 is never (60)"},
        {"--deadline", "SECONDS", CLI_U32, &s.server.request_seconds,
         "for a client to send a body; 0 is no limit (as --idle)"},
        {"--parse-special", NULL, CLI_FLAG, &s.server.model.parses_special,
         "read control tokens in a completion's prompt: only for trusted clients"},
        {"--inline-reasoning", NULL, CLI_FLAG, &s.server.model.inlines_reasoning,
         "leave reasoning in a chat's content, between <think> and </think>"},
        CLI_DRAFT_OPTION(&s.weights, "auto"),
        CLI_DETERMINISTIC_OPTION(&s.weights),
        CLI_INT8_OPTION(&s.weights),
        CLI_KV_OPTION(&s.weights),
        CLI_WEIGHT_OPTIONS(&s.weights),
        CLI_GPU_OPTIONS(&s.gpu),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    if (find_wrong_option(&s))
        return cli_wrong_call("%s", find_wrong_option(&s));
    if (s.server.request_seconds == SAME_AS_IDLE)
        s.server.request_seconds = s.server.idle_seconds;
    nib_error err;
    status = serve(&s, &err) ? cli_report(&err) : 0;
    if (s.listener >= 0)
        close(s.listener);
    worker_stop(s.server.worker);
    embedder_stop(&s.server.embedder);
    embedder_stop(&s.server.reranker);
    close_side_model(&s.embedding);
    close_side_model(&s.reranking);
    nib_tokenizer_close(s.tokenizer);
    cli_close(&s.session);
    return status;
}
