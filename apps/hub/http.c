#include "hub/http.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/report.h"
#include "hub/environment.h"

enum { MAX_REDIRECTS = 10, MAX_TEXT = 16 << 20, MAX_TOKEN = 4096, RECEIVE_BUFFER = 512 << 10 };
enum { MOST_SKIPPED = 32 << 20 }; // of a whole file that comes in place of a range
enum { MAX_FAILURES = 3, MAX_WAITS = 5 };

// In seconds. The hub counts requests in windows of five minutes.
enum { CONNECT_TIMEOUT = 10, USUAL_TIMEOUT = 30, LONGEST_TIMEOUT = 3600, LONGEST_WAIT = 600 };
static const double PAUSE_FOR_EACH_FAILURE = 0.3;

// "scheme://host:port", which leaves out any password. False for anything but HTTP and HTTPS.
static bool origin_of(const char *url, char origin[HUB_ORIGIN_SIZE]) {
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool valid = parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
                 !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
                 !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                 (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
    if (valid) {
        curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        valid = snprintf(origin, HUB_ORIGIN_SIZE, "%s://%s%s%s", scheme, host, port ? ":" : "", port ? port : "") <
                HUB_ORIGIN_SIZE;
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return valid;
}

static bool read_token(hub_client *client, nib_error *err) {
    char stored[MAX_TOKEN + 2] = "", path[HUB_PATH_SIZE];
    const char *token = hub_variable("HF_TOKEN");
    token = token ? token : hub_variable("HUGGING_FACE_HUB_TOKEN");
    FILE *file = !token && hub_token_path(path) ? fopen(path, "rb") : NULL;
    if (file) {
        stored[fread(stored, 1, sizeof stored - 1, file)] = '\0';
        fclose(file);
    }
    token = token ? token : stored;
    token += strspn(token, " \t\r\n");
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~')
        length++;
    if (length > MAX_TOKEN || token[length + strspn(token + length, " \t\r\n")] != '\0')
        return hub_fail(err, NIB_BAD_ARGUMENT, "the token in HF_TOKEN or the token file is not one word of ASCII");
    if (length == 0)
        return true;
    char header[MAX_TOKEN + 32];
    snprintf(header, sizeof header, "Authorization: Bearer %.*s", (int)length, token);
    client->authorization = curl_slist_append(NULL, header);
    return client->authorization || hub_fail(err, NIB_NO_MEMORY, "out of host memory");
}

// Keeps the first value. One that is too long is cut, and then fails its own check.
static void keep_header(const char *line, size_t length, const char *name, char *value, size_t size) {
    size_t start = strlen(name);
    if (*value || length < start || strncasecmp(line, name, start) != 0)
        return;
    while (start < length && (line[start] == ' ' || line[start] == '\t'))
        start++;
    if (length - start > 2 && memcmp(line + start, "W/", 2) == 0)
        start += 2;
    start += start < length && line[start] == '"';
    while (length > start && strchr("\" \t\r\n", line[length - 1]))
        length--;
    snprintf(value, size, "%.*s", (int)(length - start), line + start);
}

static size_t on_header(char *line, size_t one, size_t length, void *user) {
    hub_request *r = user;
    keep_header(line, length, "X-Repo-Commit:", r->commit, sizeof r->commit);
    keep_header(line, length, "X-Linked-Etag:", r->linked_etag, sizeof r->linked_etag);
    keep_header(line, length, "X-Linked-Size:", r->linked_size, sizeof r->linked_size);
    hub_response *last = &r->response;
    keep_header(line, length, "ETag:", last->etag, sizeof last->etag);
    keep_header(line, length, "Content-Range:", last->range, sizeof last->range);
    keep_header(line, length, "Content-Encoding:", last->encoding, sizeof last->encoding);
    keep_header(line, length, "X-Error-Code:", last->error_code, sizeof last->error_code);
    keep_header(line, length, "Retry-After:", last->retry_after, sizeof last->retry_after);
    keep_header(line, length, "RateLimit:", last->rate_limit, sizeof last->rate_limit);
    return one * length;
}

uint64_t hub_announced_size(const hub_request *r) {
    curl_off_t size = -1;
    if (!*r->response.encoding || strcasecmp(r->response.encoding, "identity") == 0)
        curl_easy_getinfo(r->client->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    return size < 0 ? HUB_UNKNOWN_SIZE : (uint64_t)size;
}

static void begin_file_body(hub_request *r) {
    r->response.in_body = true;
    if (r->response.status == HTTP_PARTIAL_CONTENT) {
        char range[sizeof r->response.range];
        snprintf(range, sizeof range, "bytes %" PRIu64 "-", r->position);
        r->is_wrong_body = strncmp(r->response.range, range, strlen(range)) != 0;
        return;
    }
    // A server may ignore the range. A download then starts over, and a header is taken from the start of the whole.
    if (r->range)
        r->response.unwanted = r->position;
    else
        r->position = 0;
    r->lacks_ranges = r->response.unwanted > MOST_SKIPPED;
    // A body of another size, such as a proxy's login page, must not become the start of the file.
    uint64_t announced = hub_announced_size(r);
    r->is_wrong_body = announced != HUB_UNKNOWN_SIZE && r->size != HUB_UNKNOWN_SIZE && announced != r->size;
}

static bool write_to_file(hub_request *r, const char *bytes, size_t length) {
    if (!r->response.in_body)
        begin_file_body(r);
    r->is_wrong_body |= length > r->size - r->position;
    while (length > 0 && !r->is_wrong_body && !r->write_error) {
        ssize_t count = pwrite(r->descriptor, bytes, length, (off_t)r->position);
        if (count < 0) {
            r->write_error = errno == EINTR ? 0 : errno;
            continue;
        }
        bytes += count;
        length -= (size_t)count;
        r->position += (uint64_t)count;
    }
    hub_progress_show(r->progress, r->position);
    return length == 0;
}

// Stops a body that goes on past the range.
static bool write_to_range(hub_request *r, const char *bytes, size_t length) {
    if (!r->response.in_body)
        begin_file_body(r);
    if (r->is_wrong_body || r->lacks_ranges)
        return false;
    size_t skipped = r->response.unwanted < length ? (size_t)r->response.unwanted : length;
    size_t taken =
        r->range_end - r->position < length - skipped ? (size_t)(r->range_end - r->position) : length - skipped;
    memcpy(r->range, bytes + skipped, taken);
    r->response.unwanted -= skipped;
    r->range += taken;
    r->position += taken;
    return skipped + taken == length;
}

static size_t on_body(char *bytes, size_t one, size_t length, void *user) {
    hub_request *r = user;
    curl_easy_getinfo(r->client->curl, CURLINFO_RESPONSE_CODE, &r->response.status);
    if ((r->progress || r->range) && (r->response.status == HTTP_OK || r->response.status == HTTP_PARTIAL_CONTENT))
        return (r->range ? write_to_range : write_to_file)(r, bytes, length) ? length : 0;
    r->is_wrong_body = r->length + length > MAX_TEXT;
    char *text = r->is_wrong_body ? NULL : realloc(r->text, r->length + length + 1);
    if (!text)
        return 0;
    memcpy(text + r->length, bytes, length);
    r->text = text;
    r->length += length;
    return one * length;
}

static void configure(CURL *curl) {
    const char *given = hub_variable("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = given ? strtol(given, NULL, 10) : 0;
    seconds = seconds > 0 && seconds <= LONGEST_TIMEOUT ? seconds : USUAL_TIMEOUT;
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds < CONNECT_TIMEOUT ? seconds : (long)CONNECT_TIMEOUT);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "nibble");
    // Sizes and ranges then count the file's own bytes. libcurl unpacks what a mirror compresses all the same.
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    // libcurl reads the proxy variables itself, but not these.
    const char *bundle = hub_variable("CURL_CA_BUNDLE");
    bundle = bundle ? bundle : hub_variable("SSL_CERT_FILE");
    bundle = bundle ? bundle : hub_variable("REQUESTS_CA_BUNDLE");
    if (bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (hub_variable("SSL_CERT_DIR"))
        curl_easy_setopt(curl, CURLOPT_CAPATH, hub_variable("SSL_CERT_DIR"));
}

static bool set_up(hub_client *client, nib_error *err) {
    const char *endpoint = hub_variable("HF_ENDPOINT");
    endpoint = endpoint ? endpoint : "https://huggingface.co";
    size_t length = strlen(endpoint);
    if (length > HUB_MAX_ROOT || !origin_of(endpoint, client->origin))
        return hub_fail(err, NIB_BAD_ARGUMENT, "HF_ENDPOINT is not an http:// or https:// address");
    while (endpoint[length - 1] == '/')
        length--;
    memcpy(client->endpoint, endpoint, length);
    client->curl = curl_easy_init();
    if (!client->curl)
        return hub_fail(err, NIB_IO_ERROR, "libcurl did not start");
    configure(client->curl);
    return hub_variable_is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") || read_token(client, err);
}

bool hub_client_open(const char *repo, hub_client **client, nib_error *err) {
    *client = calloc(1, sizeof **client);
    if (!*client)
        return hub_fail(err, NIB_NO_MEMORY, "out of host memory");
    (*client)->repo = repo;
    if (set_up(*client, err))
        return true;
    hub_client_close(*client);
    *client = NULL;
    return false;
}

void hub_client_close(hub_client *client) {
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->authorization);
    free(client);
}

bool hub_describes_file(const hub_request *r) {
    return r->is_head && *r->commit && *r->linked_etag && *r->linked_size;
}

void hub_perform(hub_request *r, const char *url) {
    CURL *curl = r->client->curl;
    char range[HUB_HEADER_SIZE];
    if (r->range)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, r->position, r->range_end - 1);
    else
        snprintf(range, sizeof range, "%" PRIu64 "-", r->position);
    curl_easy_setopt(curl, CURLOPT_RANGE, r->position || r->range ? range : NULL);
    curl_easy_setopt(curl, r->is_head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, r);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, r);
    *r->commit = *r->linked_etag = *r->linked_size = '\0';
    memcpy(r->origin, r->client->origin, sizeof r->origin);
    for (int hop = 0; url && !hub_describes_file(r); hop++) {
        char origin[HUB_ORIGIN_SIZE];
        bool was_secure = strncmp(r->origin, "https:", 6) == 0;
        if (hop > MAX_REDIRECTS || !origin_of(url, origin) || (was_secure && strncmp(origin, "https:", 6) != 0)) {
            r->result = hop > MAX_REDIRECTS ? CURLE_TOO_MANY_REDIRECTS : CURLE_UNSUPPORTED_PROTOCOL;
            return;
        }
        memcpy(r->origin, origin, sizeof origin);
        bool is_hub = strcmp(origin, r->client->origin) == 0;
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, is_hub ? r->client->authorization : NULL);
        curl_easy_setopt(curl, CURLOPT_URL, url);
        r->length = 0;
        r->response = (hub_response){0};
        r->result = curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &r->response.status);
        url = NULL;
        if (r->result == CURLE_OK)
            curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &url);
    }
}

// The seconds that the server asked for, or -1. Retry-After is a number or a date, and RateLimit is like
// "resolvers";r=0;t=55.
static long asked_wait(const hub_response *response) {
    const char *after = response->retry_after, *reset = strstr(response->rate_limit, "t=");
    long seconds = -1;
    if (*after && strspn(after, "0123456789") == strlen(after)) {
        seconds = strtol(after, NULL, 10);
    } else if (*after) {
        time_t date = curl_getdate(after, NULL), now = time(NULL);
        seconds = date < 0 ? -1 : date > now ? (long)(date - now) : 0;
    }
    // The hub sends RateLimit with every answer, and rounds it down.
    long left = reset && response->status == HTTP_TOO_MANY_REQUESTS ? strtol(reset + strlen("t="), NULL, 10) : -1;
    left += left >= 0 && left < LONGEST_WAIT;
    return left > seconds ? left : seconds;
}

static const char *rate_advice(const hub_request *r) {
    bool could_help = r->response.status == HTTP_TOO_MANY_REQUESTS && !r->client->authorization;
    return could_help ? "; with HF_TOKEN set, the limit is your own and not your address's" : "";
}

static bool wait_as_asked(hub_request *r) {
    long asked = asked_wait(&r->response), seconds = asked >= 0 ? asked : 1L << r->waits;
    if (r->waits == MAX_WAITS || seconds > LONGEST_WAIT)
        return false;
    r->waits++;
    cli_print_line(stderr, "Waiting %ld s, since %s is busy (HTTP %ld)%s", seconds, r->origin, r->response.status,
                   rate_advice(r));
    cli_sleep((double)seconds);
    return true;
}

static bool is_transient(const hub_request *r) {
    if (r->is_wrong_body || r->lacks_ranges || r->write_error)
        return false;
    long status = r->response.status;
    bool wants_file = r->progress || r->range;
    if (r->result == CURLE_OK) // A range may also come back shorter than was asked for.
        return status >= HTTP_FIRST_SERVER_ERROR || (wants_file && status < HTTP_FIRST_REDIRECT);
    // By the time of a download the hub is known to be there, so even a timeout is worth another attempt.
    return wants_file || r->result == CURLE_PARTIAL_FILE || r->result == CURLE_GOT_NOTHING ||
           r->result == CURLE_RECV_ERROR || r->result == CURLE_SEND_ERROR || r->result == CURLE_HTTP2 ||
           r->result == CURLE_HTTP2_STREAM;
}

bool hub_pause_to_retry(hub_request *r) {
    long status = r->result == CURLE_OK ? r->response.status : 0;
    if (status == HTTP_TOO_MANY_REQUESTS || (status >= HTTP_FIRST_SERVER_ERROR && asked_wait(&r->response) >= 0))
        return wait_as_asked(r);
    if (!is_transient(r) || ++r->failures == MAX_FAILURES)
        return false;
    cli_sleep(PAUSE_FOR_EACH_FAILURE * r->failures);
    return true;
}

static bool explain_rate_limit(const hub_request *r, nib_error *err) {
    char when[HUB_HEADER_SIZE] = "later";
    if (asked_wait(&r->response) > 0)
        snprintf(when, sizeof when, "in %ld s", asked_wait(&r->response));
    return hub_fail(err, NIB_IO_ERROR, "%s has had too many requests (HTTP 429): try again %s%s", r->origin, when,
                    rate_advice(r));
}

bool hub_explain(const hub_request *r, nib_error *err) {
    const hub_client *client = r->client;
    long status = r->response.status;
    bool is_hub = strcmp(r->origin, client->origin) == 0;
    const char *advice = client->authorization ? "the token was not accepted for it" : "set HF_TOKEN";
    if (r->write_error)
        return hub_fail(err, NIB_IO_ERROR, "cannot write to the cache: %s", strerror(r->write_error));
    if (r->is_wrong_body)
        return hub_fail(err, NIB_IO_ERROR, "%s sent something other than what was asked for", r->origin);
    if (r->lacks_ranges)
        return hub_fail(err, NIB_IO_ERROR, "%s sends only whole files", r->origin);
    if (r->result == CURLE_UNSUPPORTED_PROTOCOL)
        return hub_fail(err, NIB_IO_ERROR, "%s redirected to an address that is not HTTPS", r->origin);
    if (r->result != CURLE_OK)
        return hub_fail(err, NIB_IO_ERROR, "the connection to %s failed: %s", r->origin, curl_easy_strerror(r->result));
    if (status == HTTP_TOO_MANY_REQUESTS)
        return explain_rate_limit(r, err);
    if (is_hub && status == HTTP_UNAUTHORIZED)
        return hub_fail(err, NIB_IO_ERROR, "%s has no such public model (HTTP 401); if it is private or gated, %s",
                        r->origin, advice);
    if (is_hub && status == HTTP_FORBIDDEN)
        return hub_fail(err, NIB_IO_ERROR,
                        "%s denied access (HTTP 403); if the model is gated, accept its terms at %s/%s", r->origin,
                        r->origin, client->repo);
    if (is_hub && status == HTTP_NOT_FOUND && strcmp(r->response.error_code, "RevisionNotFound") == 0)
        return hub_fail(err, NIB_IO_ERROR, "%s has no such branch or commit of it (HTTP 404)", r->origin);
    if (is_hub && status == HTTP_NOT_FOUND && !r->progress && !r->range)
        return hub_fail(err, NIB_IO_ERROR, "%s has no such model (HTTP 404)", r->origin);
    return hub_fail(err, NIB_IO_ERROR, "%s answered with HTTP %ld", r->origin, status);
}
