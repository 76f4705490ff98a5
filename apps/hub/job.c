#include "hub/job.h"

#include <string.h>

#include "common/activity.h"
#include "common/report.h"
#include "hub/fetch.h"

static bool list_on_hub(hub_job *j, nib_error *err) {
    return j->listing.names || hub_list_files(j->client, hub_revision(&j->name), &j->listing, err);
}

// The branch may have moved, or a mirror's list of it may be old.
static bool list_this_commit(hub_job *j, nib_error *err) {
    return list_on_hub(j, err) && (!*j->commit || strcmp(j->listing.commit, j->commit) == 0 ||
                                   hub_list_files(j->client, j->commit, &j->listing, err));
}

json_object *hub_list_job_files(hub_job *j, nib_error *err) {
    if (j->from != FROM_HUB)
        return hub_cache_list_snapshot(&j->cache, j->commit);
    return list_on_hub(j, err) ? json_object_get(j->listing.names) : NULL;
}

// Some mirrors answer every missing file with a bare 404, and a proxy may answer so for a file that exists. The hub's
// list of files tells the two apart.
static bool confirm_absent(hub_job *j, const char *file, nib_error *err) {
    if (!list_this_commit(j, err))
        return *j->commit && hub_fail(err, err->status,
                                      "%s gave HTTP 404, and there is no list of files to tell whether it exists: %s",
                                      file, err->message);
    return !json_object_object_get_ex(j->listing.names, file, NULL) ||
           hub_fail(err, NIB_IO_ERROR, "%s gave HTTP 404, although the hub lists it: try again", file);
}

static bool obtain_from_hub(hub_job *j, const char *file, bool is_for_later, bool *found, nib_error *err) {
    hub_file_info info;
    if (!hub_ask(j->client, *j->commit ? j->commit : hub_revision(&j->name), file, &info, err))
        return false;
    if (info.answer == HUB_BARE_NOT_FOUND && !confirm_absent(j, file, err))
        return false;
    if (!*j->commit)
        memcpy(j->commit, info.commit, sizeof j->commit);
    *found = info.answer == HUB_HAS_FILE;
    if (!*found) {
        // huggingface_hub reads these marks too, so one needs the hub's word about this very commit.
        if (*j->commit && (info.answer == HUB_BARE_NOT_FOUND || strcmp(info.commit, j->commit) == 0))
            hub_cache_mark_absent(&j->cache, j->commit, file);
        return true;
    }
    memcpy(info.commit, j->commit, sizeof info.commit);
    if (hub_cache_file_state(&j->cache, j->commit, file) == HUB_WHOLE)
        return true;
    return is_for_later ? hub_preview_add(&j->preview, file, &info, err)
                        : hub_fetch(&j->cache, j->client, file, &info, err);
}

static bool obtain(hub_job *j, const char *file, bool is_for_later, bool *found, nib_error *err) {
    hub_state state = *j->commit ? hub_cache_file_state(&j->cache, j->commit, file) : HUB_MISSING;
    *found = state == HUB_WHOLE;
    if (*found)
        return true;
    if (j->from == FROM_HUB)
        return obtain_from_hub(j, file, is_for_later, found, err);
    if (state == HUB_DAMAGED) {
        snprintf(j->damaged, sizeof j->damaged, "%.*s", HUB_MAX_FILE, file);
        return false;
    }
    return j->from == FROM_ANY_CACHE || hub_cache_is_absent(&j->cache, j->commit, file);
}

bool hub_obtain(hub_job *j, const char *file, bool *found, nib_error *err) {
    return obtain(j, file, false, found, err);
}

bool hub_obtain_later(hub_job *j, const char *file, bool *found, nib_error *err) {
    return obtain(j, file, true, found, err);
}

void hub_path_in_preview(const hub_job *j, char path[HUB_PATH_SIZE]) {
    hub_path(path, "%s%s%s", j->name.repo, *j->file ? "/" : "", j->file);
}

bool hub_check_model(hub_job *j, nib_error *err) {
    if (j->from != FROM_HUB)
        return true;
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s", j->cache.folder, j->commit);
    if (!hub_preview_open(&j->preview, j->client, path, err))
        return false;
    if (!j->options.check)
        return true;
    hub_path_in_preview(j, path);
    cli_activity_start("Reading the model's header", false);
    nib_status status = j->options.check(j->options.user, j->preview.source, path, err);
    cli_activity_end();
    // A mirror that cannot send part of a file may still send all of it.
    if (status && j->preview.has_failed && j->options.need == HUB_WEIGHTS) {
        cli_print_line(stderr, "Whether it runs will be known only after the download: %s", err->message);
        return true;
    }
    j->was_refused = status && !j->preview.has_failed;
    return !status;
}

static uint64_t known_size(const hub_remote_file *file) {
    return file->info.size == HUB_UNKNOWN_SIZE ? 0 : file->info.size;
}

bool hub_fetch_weights(hub_job *j, nib_error *err) {
    const hub_preview *left = &j->preview;
    uint64_t total = 0;
    for (size_t i = 0; i < left->count; i++)
        total += known_size(&left->files[i]);
    if (left->count > 1 && total > 0)
        cli_print_line(stderr, "The weights are %s, in %zu files", hub_size_text(total).text, left->count);
    for (size_t i = 0; i < left->count; i++) {
        total -= known_size(&left->files[i]);
        j->client->later_bytes = total;
        if (!hub_fetch(&j->cache, j->client, left->files[i].name, &left->files[i].info, err))
            return false;
    }
    return true;
}
