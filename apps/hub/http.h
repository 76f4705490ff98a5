// HTTP requests to the hub. Redirects are followed here and not by libcurl, so that one rule decides who gets the
// token.
#ifndef NIB_APPS_HUB_HTTP_H
#define NIB_APPS_HUB_HTTP_H

#include <curl/curl.h>

#include "hub/progress.h"

enum { HUB_ORIGIN_SIZE = 320, HUB_HEADER_SIZE = 64 };

typedef enum http_status {
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_FIRST_REDIRECT = 300,
    HTTP_FIRST_ERROR = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_FIRST_SERVER_ERROR = 500,
} http_status;

typedef struct hub_client {
    CURL *curl;
    struct curl_slist *authorization; // NULL without a token
    const char *repo;
    uint64_t later_bytes; // that will be downloaded after the file that is under way
    char endpoint[HUB_PATH_SIZE], origin[HUB_ORIGIN_SIZE];
} hub_client;

// Touches no network. `repo` is owner/name, and must outlive the client.
bool hub_client_open(const char *repo, hub_client **client, nib_error *err);
void hub_client_close(hub_client *client);

// What is kept of the last response. A header that it lacks is empty.
typedef struct hub_response {
    long status;
    bool in_body;
    uint64_t unwanted; // the bytes that are still to come before the range
    char etag[HUB_MAX_ETAG + 2];
    char range[HUB_HEADER_SIZE], encoding[HUB_HEADER_SIZE], error_code[HUB_HEADER_SIZE];
    char retry_after[HUB_HEADER_SIZE], rate_limit[4 * HUB_HEADER_SIZE];
} hub_response;

// One request, with its redirects and retries. Its body goes to `descriptor` if `progress` is set, to `range` if
// that is, and else to `text`.
typedef struct hub_request {
    hub_client *client;
    bool is_head;
    int descriptor;
    hub_progress *progress;
    uint64_t position, size; // in the file, and of the whole file
    char *range;             // has room for the bytes from `position` to `range_end`
    uint64_t range_end;
    char *text; // to be freed
    size_t length;

    char origin[HUB_ORIGIN_SIZE]; // that was asked last
    CURLcode result;
    hub_response response;
    bool is_wrong_body, lacks_ranges;
    int write_error;
    // From the first response that has them: a redirect to storage describes the file, and storage's own tag differs.
    char commit[HUB_COMMIT_LENGTH + 2], linked_etag[HUB_MAX_ETAG + 2], linked_size[HUB_HEADER_SIZE];

    int failures, waits; // the attempts that failed, and those that were told to wait
} hub_request;

// One attempt.
void hub_perform(hub_request *r, const char *url);

// After an attempt that failed: pauses before the next one, or returns false if there should be none.
bool hub_pause_to_retry(hub_request *r);

// Whether the response to a HEAD request is a redirect that need not be followed.
bool hub_describes_file(const hub_request *r);

// The last response's Content-Length, or HUB_UNKNOWN_SIZE if it has none, or if it counts compressed bytes.
uint64_t hub_announced_size(const hub_request *r);

// Says why the request failed, and returns false.
bool hub_explain(const hub_request *r, nib_error *err);

#endif
