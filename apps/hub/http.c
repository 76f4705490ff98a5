// Talking to the hub. Redirects are followed here and not by libcurl, so that one rule decides who gets the token.
#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "hub/parts.h"

enum { MAX_REDIRECTS = 10, MAX_ATTEMPTS = 3, MAX_TEXT = 16 << 20, MAX_TOKEN = 4096, ORIGIN_SIZE = 320 };

struct hub_client {
    CURL *curl;
    struct curl_slist *authorization; // NULL without a token
    const char *repo;
    char endpoint[HUB_PATH_SIZE], origin[ORIGIN_SIZE];
};

// One request, with its redirects. Its body goes to `descriptor` if `progress` is set, else to `text`.
typedef struct request {
    hub_client *client;
    bool is_head;
    int descriptor;
    hub_progress *progress;
    uint64_t position, size;
    char *text;
    size_t length;
    // From the last response.
    char origin[ORIGIN_SIZE];
    CURLcode result;
    long status;
    bool in_body, is_wrong_body;
    int write_error;
    char range[64], etag[HUB_MAX_ETAG + 2];
    // From the first response that has them: a redirect to storage describes the file, and storage's own tag differs.
    char commit[HUB_COMMIT_LENGTH + 2], linked_etag[HUB_MAX_ETAG + 2], linked_size[32];
} request;

// "scheme://host:port", which leaves out any password. False for anything but HTTP and HTTPS.
static bool origin_of(const char *url, char origin[ORIGIN_SIZE]) {
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool valid = parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
                 !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
                 !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                 (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
    if (valid) {
        curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        valid =
            snprintf(origin, ORIGIN_SIZE, "%s://%s%s%s", scheme, host, port ? ":" : "", port ? port : "") < ORIGIN_SIZE;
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
    request *r = user;
    keep_header(line, length, "X-Repo-Commit:", r->commit, sizeof r->commit);
    keep_header(line, length, "X-Linked-Etag:", r->linked_etag, sizeof r->linked_etag);
    keep_header(line, length, "X-Linked-Size:", r->linked_size, sizeof r->linked_size);
    keep_header(line, length, "ETag:", r->etag, sizeof r->etag);
    keep_header(line, length, "Content-Range:", r->range, sizeof r->range);
    return one * length;
}

static bool write_to_file(request *r, const char *bytes, size_t length) {
    if (!r->in_body) {
        char range[sizeof r->range];
        snprintf(range, sizeof range, "bytes %" PRIu64 "-", r->position);
        r->is_wrong_body = r->status == 206 && strncmp(r->range, range, strlen(range)) != 0;
        r->position = r->status == 206 ? r->position : 0; // a server may ignore the range
        // Such as a proxy's login page, which must not become the start of the file.
        curl_off_t announced = -1;
        curl_easy_getinfo(r->client->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
        r->is_wrong_body |= r->status == 200 && announced >= 0 && (uint64_t)announced != r->size;
        r->in_body = true;
    }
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

static size_t on_body(char *bytes, size_t one, size_t length, void *user) {
    request *r = user;
    curl_easy_getinfo(r->client->curl, CURLINFO_RESPONSE_CODE, &r->status);
    if (r->progress && (r->status == 200 || r->status == 206))
        return write_to_file(r, bytes, length) ? length : 0;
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
    seconds = seconds > 0 && seconds <= 3600 ? seconds : 30;
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds < 10 ? seconds : 10L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "nibble");
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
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

static bool describes_file(const request *r) {
    return r->is_head && *r->commit && *r->linked_etag && *r->linked_size;
}

static void perform(request *r, const char *url) {
    CURL *curl = r->client->curl;
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", r->position);
    curl_easy_setopt(curl, CURLOPT_RANGE, r->position ? range : NULL);
    curl_easy_setopt(curl, r->is_head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, r);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, r);
    *r->commit = *r->linked_etag = *r->linked_size = '\0';
    memcpy(r->origin, r->client->origin, sizeof r->origin);
    for (int hop = 0; url && !describes_file(r); hop++) {
        char origin[ORIGIN_SIZE];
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
        r->in_body = false;
        *r->etag = *r->range = '\0';
        r->result = curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &r->status);
        url = NULL;
        if (r->result == CURLE_OK)
            curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &url);
    }
}

static bool is_transient(const request *r) {
    if (r->result == CURLE_OK)
        return r->status == 429 || r->status >= 500;
    return r->result == CURLE_PARTIAL_FILE || r->result == CURLE_GOT_NOTHING || r->result == CURLE_RECV_ERROR ||
           r->result == CURLE_SEND_ERROR || r->result == CURLE_HTTP2 || r->result == CURLE_HTTP2_STREAM;
}

static void pause_after(int failures) {
    nanosleep(&(struct timespec){.tv_nsec = failures * 300000000L}, NULL);
}

static void perform_patiently(request *r, const char *url) {
    perform(r, url);
    for (int failures = 1; failures < MAX_ATTEMPTS && is_transient(r); failures++) {
        pause_after(failures);
        perform(r, url);
    }
}

static bool explain(const request *r, nib_error *err) {
    const hub_client *client = r->client;
    bool is_hub = strcmp(r->origin, client->origin) == 0;
    const char *advice = client->authorization ? "the token was not accepted for it" : "set HF_TOKEN";
    if (r->write_error)
        return hub_fail(err, NIB_IO_ERROR, "cannot write to the cache: %s", strerror(r->write_error));
    if (r->is_wrong_body)
        return hub_fail(err, NIB_IO_ERROR, "%s sent something other than what was asked for", r->origin);
    if (r->result == CURLE_UNSUPPORTED_PROTOCOL)
        return hub_fail(err, NIB_IO_ERROR, "%s redirected to an address that is not HTTPS", r->origin);
    if (r->result != CURLE_OK)
        return hub_fail(err, NIB_IO_ERROR, "the connection to %s failed: %s", r->origin, curl_easy_strerror(r->result));
    if (is_hub && r->status == 401)
        return hub_fail(err, NIB_IO_ERROR, "%s has no such public model (HTTP 401); if it is private or gated, %s",
                        r->origin, advice);
    if (is_hub && r->status == 403)
        return hub_fail(err, NIB_IO_ERROR,
                        "%s denied access (HTTP 403); if the model is gated, accept its terms at %s/%s", r->origin,
                        r->origin, client->repo);
    if (is_hub && r->status == 404 && !r->progress)
        return hub_fail(err, NIB_IO_ERROR, "%s has no such model (HTTP 404)", r->origin);
    return hub_fail(err, NIB_IO_ERROR, "%s answered with HTTP %ld", r->origin, r->status);
}

static void file_url(const hub_client *client, const char *revision, const char *file, char url[HUB_PATH_SIZE]) {
    hub_path(url, "%s/%s/resolve/%s/", client->endpoint, client->repo, revision);
    for (char *end = url + strlen(url); *file; file++)
        end += strchr("+=,@()[] ", *file) ? sprintf(end, "%%%02X", *file) : sprintf(end, "%c", *file);
}

bool hub_ask(hub_client *client, const char *revision, const char *file, hub_file_info *info, nib_error *err) {
    char url[HUB_PATH_SIZE];
    file_url(client, revision, file, url);
    request r = {.client = client, .is_head = true};
    perform_patiently(&r, url);
    free(r.text);
    *info = (hub_file_info){.exists = r.status != 404};
    if (r.result != CURLE_OK || (r.status != 200 && r.status != 404 && !(r.status < 400 && describes_file(&r))))
        return explain(&r, err);
    if (hub_is_commit(r.commit))
        memcpy(info->commit, r.commit, sizeof info->commit);
    if (!info->exists)
        return true;

    curl_off_t size = -1;
    if (*r.linked_size)
        size = strspn(r.linked_size, "0123456789") == strlen(r.linked_size) ? strtoll(r.linked_size, NULL, 10) : -1;
    else
        curl_easy_getinfo(client->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    const char *etag = *r.linked_etag ? r.linked_etag : r.etag;
    if (!*info->commit || !hub_is_etag(etag) || size < 0)
        return hub_fail(err, NIB_IO_ERROR, "%s gave no valid commit, tag and size for %s, so it is not a model hub",
                        r.origin, file);
    memcpy(info->etag, etag, strlen(etag) + 1);
    info->size = (uint64_t)size;
    return true;
}

bool hub_download(hub_client *client, const char *file, const hub_file_info *info, int descriptor, nib_error *err) {
    off_t held = lseek(descriptor, 0, SEEK_END);
    if (held < 0 || ((uint64_t)held > info->size && ftruncate(descriptor, 0) != 0))
        return hub_fail(err, NIB_IO_ERROR, "cannot write to the cache: %s", strerror(errno));
    char url[HUB_PATH_SIZE];
    file_url(client, info->commit, file, url);
    uint64_t done = (uint64_t)held > info->size ? 0 : (uint64_t)held;
    hub_progress progress = hub_progress_start(file, done, info->size);
    request r = {.client = client, .descriptor = descriptor, .progress = &progress, .size = info->size};
    // An attempt that gets further than any before it does not count.
    for (int failures = 0; done < info->size && failures < MAX_ATTEMPTS;) {
        pause_after(failures);
        r.position = done;
        perform(&r, url);
        r.is_wrong_body |= r.result == CURLE_OK && r.status == 200 && r.position != info->size;
        if (r.is_wrong_body || r.write_error || (r.result == CURLE_OK && r.status >= 300 && !is_transient(&r)))
            break;
        failures = r.position > done ? 0 : failures + 1;
        done = r.position > done ? r.position : done;
    }
    hub_progress_end(&progress, done);
    free(r.text);
    if (done == info->size)
        return true;
    if (r.is_wrong_body && ftruncate(descriptor, 0) != 0)
        r.write_error = errno;
    explain(&r, err);
    bool can_resume = !r.is_wrong_body && done > 0;
    return hub_fail(err, NIB_IO_ERROR, "the download of %s stopped%s: %s", file,
                    can_resume ? ", and the next run will resume it" : "", err->message);
}

bool hub_describe(hub_client *client, char **text, size_t *length, nib_error *err) {
    char url[HUB_PATH_SIZE];
    hub_path(url, "%s/api/models/%s", client->endpoint, client->repo);
    request r = {.client = client};
    perform_patiently(&r, url);
    if (r.result != CURLE_OK || r.status != 200) {
        free(r.text);
        return explain(&r, err);
    }
    *text = r.text;
    *length = r.length;
    return true;
}
