// Deciding what a model's name means, and whether the cache or the hub is to give it.
#include "hub/hub.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/report.h"
#include "hub/environment.h"
#include "hub/folder.h"
#include "hub/gguf.h"

static bool obtain_model(hub_job *j, nib_error *err) {
    bool is_folder = false;
    *j->file = '\0';
    hub_preview_clear(&j->preview);
    if (!*j->name.file && !*j->name.tag && !hub_knows_choice(j) && !hub_obtain_folder(j, &is_folder, err))
        return false;
    return is_folder ? hub_check_model(j, err) : hub_obtain_gguf(j, err);
}

static bool obtain_from_ref(hub_job *j, hub_source from) {
    nib_error ignored;
    j->from = from;
    return hub_cache_read_ref(&j->cache, hub_revision(&j->name), j->commit) && obtain_model(j, &ignored);
}

// The main branch may have moved on since the files were fetched.
static bool obtain_from_any_snapshot(hub_job *j) {
    if (obtain_from_ref(j, FROM_ANY_CACHE))
        return true;
    if (strcmp(hub_revision(&j->name), HUB_MAIN) != 0)
        return false;
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots", j->cache.folder);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool done = false;
    for (const struct dirent *entry; !done && (entry = readdir(folder));) {
        nib_error ignored;
        if (hub_is_commit(entry->d_name)) {
            memcpy(j->commit, entry->d_name, sizeof j->commit);
            done = obtain_model(j, &ignored);
        }
    }
    closedir(folder);
    return done;
}

// `owner/name` also reads as a relative path. If the owner is a folder here, a typing slip is the likelier meaning, and
// must not fetch a stranger's model.
static bool is_likely_path(const hub_job *j) {
    char owner[HUB_PATH_SIZE];
    hub_path(owner, "%.*s", (int)strcspn(j->name.repo, "/"), j->name.repo);
    struct stat info;
    return j->name.reads_as_path && stat(owner, &info) == 0 && S_ISDIR(info.st_mode);
}

// For when the hub cannot help, which `why` explains.
static bool fall_back_on_cache(hub_job *j, const char *model, const char *why, nib_error *err) {
    bool found = obtain_from_any_snapshot(j);
    if (found && *j->damaged)
        cli_print_line(stderr, "A cached %s is damaged, so commit %s of %s is used", j->damaged, j->commit, model);
    if (found)
        return true;
    if (*j->damaged)
        return hub_fail(err, NIB_IO_ERROR, "the cached %s of %s is damaged, and cannot be fetched again: %s",
                        j->damaged, model, why);
    return hub_fail(err, NIB_IO_ERROR, "%s is no local path, and cannot be fetched: %s", model, why);
}

static bool fetch_model(hub_job *j, const char *model, nib_error *err) {
    j->from = FROM_HUB;
    *j->commit = '\0';
    bool is_found = hub_client_open(j->name.repo, &j->client, err) && obtain_model(j, err);
    // A look at the newest commit must not move the ref away from the one whose weights are here.
    if (is_found && j->options.need == HUB_HEADERS && j->preview.count > 0)
        return true;
    if (is_found && hub_fetch_weights(j, err)) {
        nib_error ignored; // Without the ref, as in a cache that is read-only, the next run only has to ask again.
        hub_cache_write_ref(&j->cache, hub_revision(&j->name), j->commit, &ignored);
        return true;
    }
    if (j->was_refused)
        return false;
    bool is_out_of_reach = !*j->commit || hub_cache_is_read_only(&j->cache);
    if (!is_out_of_reach || err->status != NIB_IO_ERROR)
        return hub_fail(err, err->status, "cannot fetch %s: %s", model, err->message);
    if (!fall_back_on_cache(j, model, err->message, err))
        return false;
    cli_print_line(stderr, "Using the cached copy of %s: %s", model, err->message);
    return true;
}

static bool find_model(hub_job *j, const char *model, nib_error *err) {
    if (!hub_cache_locate(j->name.repo, &j->cache, err))
        return false;
    if (!j->options.updates && obtain_from_ref(j, FROM_FULL_CACHE))
        return true;
    // A damaged file in the cache shows that the name is no slip.
    if (!j->options.updates && is_likely_path(j) && !*j->damaged)
        return obtain_from_any_snapshot(j) ||
               hub_fail(err, NIB_IO_ERROR, "%s does not exist (%.*s is a folder here, so the hub was not asked)", model,
                        (int)strcspn(model, "/"), model);
    if (hub_variable_is_on("HF_HUB_OFFLINE"))
        return fall_back_on_cache(j, model, "HF_HUB_OFFLINE is set", err);
    return fetch_model(j, model, err);
}

static bool open_from_hub(const char *name, const hub_options *options, hub_model *model, char path[HUB_PATH_SIZE],
                          nib_error *err) {
    hub_job *j = model->job = calloc(1, sizeof *j);
    if (!j)
        return hub_fail(err, NIB_NO_MEMORY, "out of host memory");
    j->options = *options;
    if (!hub_parse_name(name, &j->name, err) || !find_model(j, name, err))
        return false;
    if (options->need == HUB_HEADERS && j->preview.count > 0) {
        model->source = j->preview.source;
        for (size_t i = 0; i < j->preview.count; i++)
            model->unfetched_bytes += j->preview.files[i].info.size;
        hub_path_in_preview(j, path);
        return true;
    }
    model->was_downloaded = j->preview.count > 0;
    hub_path(path, "%s/snapshots/%s%s%s", j->cache.folder, j->commit, *j->file ? "/" : "", j->file);
    return true;
}

static void end_job(hub_model *model) {
    hub_job *j = model->job;
    if (!j)
        return;
    hub_preview_clear(&j->preview);
    hub_client_close(j->client);
    json_object_put(j->listing.names);
    free(j);
    model->job = NULL;
}

bool hub_open(const char *name, const hub_options *options, hub_model *model, nib_error *err) {
    *model = (hub_model){0};
    if (!*name)
        return hub_fail(err, NIB_BAD_ARGUMENT, "the model's name is empty");
    // What is there but cannot be opened is for the reader to explain.
    struct stat info;
    char path[HUB_PATH_SIZE];
    bool is_local = lstat(name, &info) == 0 || (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG);
    if (is_local && options->updates)
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s is a path here; if the hub's model is meant, put hf.co/ before it",
                        name);
    bool found = is_local || open_from_hub(name, options, model, path, err);
    if (!model->source)
        end_job(model);
    if (!found)
        return false;
    model->path = strdup(is_local ? name : path);
    return model->path || hub_fail(err, NIB_NO_MEMORY, "out of host memory");
}

void hub_close(hub_model *model) {
    end_job(model);
    free(model->path);
    *model = (hub_model){0};
}
