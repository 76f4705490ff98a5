#include "hub/remote.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hub/name.h"

static void perform_patiently(hub_request *r, const char *url) {
    do
        hub_perform(r, url);
    while (hub_pause_to_retry(r));
}

// Both have passed hub_is_file_name, so these are all that need escaping.
static const char ESCAPED_IN_FILE[] = "+=,@()[] ", ESCAPED_IN_REVISION[] = "+=,@()[] /";

static void append(char url[HUB_PATH_SIZE], const char *text, const char *escaped) {
    for (size_t end = strlen(url); *text && end + sizeof "%XX" <= HUB_PATH_SIZE; text++)
        end += (size_t)(strchr(escaped, *text) ? sprintf(url + end, "%%%02X", *text) : sprintf(url + end, "%c", *text));
}

static void file_url(const hub_client *client, const char *revision, const char *file, char url[HUB_PATH_SIZE]) {
    hub_path(url, "%s/%s/resolve/", client->endpoint, client->repo);
    append(url, revision, ESCAPED_IN_REVISION);
    append(url, "/", "");
    append(url, file, ESCAPED_IN_FILE);
}

static bool read_size(const hub_request *r, uint64_t *size) {
    if (*r->linked_size) {
        *size = strtoull(r->linked_size, NULL, 10);
        return strspn(r->linked_size, "0123456789") == strlen(r->linked_size) && *size <= INT64_MAX;
    }
    // Some servers answer HEAD with a length of 0, whatever the file.
    *size = hub_announced_size(r) ? hub_announced_size(r) : HUB_UNKNOWN_SIZE;
    return true;
}

bool hub_ask(hub_client *client, const char *revision, const char *file, hub_file_info *info, nib_error *err) {
    char url[HUB_PATH_SIZE];
    file_url(client, revision, file, url);
    hub_request r = {.client = client, .is_head = true};
    perform_patiently(&r, url);
    free(r.text);
    long status = r.result == CURLE_OK ? r.response.status : 0;
    *info = (hub_file_info){.answer = HUB_HAS_FILE};
    if (status == HTTP_NOT_FOUND && !*r.response.error_code) {
        info->answer = HUB_BARE_NOT_FOUND;
        return true;
    }
    if (hub_is_commit(r.commit))
        memcpy(info->commit, r.commit, sizeof info->commit);
    if (status == HTTP_NOT_FOUND && strcmp(r.response.error_code, "EntryNotFound") == 0) {
        info->answer = HUB_HAS_NO_FILE;
        return true;
    }
    if (status != HTTP_OK && !(status >= HTTP_FIRST_REDIRECT && status < HTTP_FIRST_ERROR && hub_describes_file(&r)))
        return hub_explain(&r, err);
    const char *etag = *r.linked_etag ? r.linked_etag : r.response.etag;
    if (!*info->commit || !hub_is_etag(etag) || !read_size(&r, &info->size))
        return hub_fail(err, NIB_IO_ERROR, "%s gave no valid commit, tag and size for %s, so it is not a model hub",
                        r.origin, file);
    memcpy(info->etag, etag, strlen(etag) + 1);
    return true;
}

static bool empty_file(hub_request *r) {
    if (ftruncate(r->descriptor, 0) != 0)
        r->write_error = errno;
    return !r->write_error;
}

// Each attempt goes on from `*done`. One that gets further than any before it does not count as a failure.
static bool download_rest(hub_request *r, const char *url, uint64_t *done) {
    while (*done < r->size) {
        r->position = *done;
        hub_perform(r, url);
        r->is_wrong_body |= r->result == CURLE_OK && r->response.status == HTTP_OK && r->position != r->size;
        if (r->is_wrong_body || r->write_error)
            return false;
        if (r->position > *done) {
            *done = r->position;
            r->failures = r->waits = 0;
        } else if (!hub_pause_to_retry(r)) {
            return false;
        }
    }
    return true;
}

// With no size, only a response that ends well shows that the file is whole.
static bool download_in_one_piece(hub_request *r, const char *url) {
    do {
        if (!empty_file(r))
            return false;
        r->position = 0;
        hub_perform(r, url);
        if (r->result == CURLE_OK && r->response.status == HTTP_OK)
            return true;
    } while (hub_pause_to_retry(r));
    return false;
}

bool hub_download(hub_client *client, const char *file, const hub_file_info *info, int descriptor, nib_error *err) {
    hub_progress progress;
    hub_request r = {.client = client, .descriptor = descriptor, .progress = &progress, .size = info->size};
    bool has_size = info->size != HUB_UNKNOWN_SIZE;
    off_t held = lseek(descriptor, 0, SEEK_END);
    uint64_t done = has_size && held > 0 && (uint64_t)held <= info->size ? (uint64_t)held : 0;
    if (done == 0 && !empty_file(&r))
        return hub_explain(&r, err);

    char url[HUB_PATH_SIZE];
    file_url(client, info->commit, file, url);
    progress = hub_progress_start(file, done, info->size, client->later_bytes);
    bool is_whole = has_size ? download_rest(&r, url, &done) : download_in_one_piece(&r, url);
    hub_progress_end(&progress, has_size ? done : r.position);
    free(r.text);
    if (is_whole)
        return true;
    if (r.is_wrong_body || !has_size)
        empty_file(&r);
    hub_explain(&r, err);
    return hub_fail(err, NIB_IO_ERROR, "the download of %s stopped%s: %s", file,
                    !r.is_wrong_body && done > 0 ? ", and the next run will resume it" : "", err->message);
}

bool hub_read_range(hub_client *client, const char *file, const hub_file_info *info, uint64_t offset, char *bytes,
                    size_t size, nib_error *err) {
    char url[HUB_PATH_SIZE];
    file_url(client, info->commit, file, url);
    hub_request r = {
        .client = client, .size = info->size, .range = bytes, .position = offset, .range_end = offset + size};
    do
        hub_perform(&r, url);
    while (r.position < r.range_end && hub_pause_to_retry(&r));
    free(r.text);
    return r.position == r.range_end || hub_explain(&r, err);
}

static bool read_listing(json_object *model, hub_listing *listing, nib_error *err) {
    json_object *files = json_object_object_get(model, "siblings");
    if (!json_object_is_type(files, json_type_array))
        return hub_fail(err, NIB_IO_ERROR, "the hub sent no valid list of its files");
    const char *commit = json_get_text(json_object_object_get(model, "sha"));
    if (commit && hub_is_commit(commit))
        memcpy(listing->commit, commit, sizeof listing->commit);
    listing->names = json_object_new_object();
    bool has_memory = listing->names;
    for (size_t i = 0; has_memory && i < json_count_items(files); i++) {
        const char *name = json_get_text(json_object_object_get(json_get_item(files, i), "rfilename"));
        json_object *size = json_get(json_get_item(files, i), "size");
        if (name && hub_is_file_name(name))
            has_memory = JSON_ADD(listing->names, {name, json_integer(json_object_is_type(size, json_type_int)
                                                                          ? json_object_get_uint64(size)
                                                                          : HUB_UNKNOWN_SIZE)});
    }
    return has_memory || hub_fail(err, NIB_NO_MEMORY, "out of host memory");
}

bool hub_list_files(hub_client *client, const char *revision, hub_listing *listing, nib_error *err) {
    json_object_put(listing->names);
    *listing = (hub_listing){0};
    char url[HUB_PATH_SIZE];
    bool is_main = strcmp(revision, HUB_MAIN) == 0; // Every mirror keeps its list, under the model's own address.
    hub_path(url, "%s/api/models/%s%s", client->endpoint, client->repo, is_main ? "" : "/revision/");
    append(url, is_main ? "" : revision, ESCAPED_IN_REVISION);
    append(url, "?blobs=true", ""); // for the sizes
    hub_request r = {.client = client};
    perform_patiently(&r, url);
    bool answered = r.result == CURLE_OK && r.response.status == HTTP_OK;
    json_object *model = answered && r.text ? json_parse(r.text, r.length) : NULL;
    free(r.text);
    bool done = answered ? read_listing(model, listing, err) : hub_explain(&r, err);
    json_object_put(model);
    return done;
}
