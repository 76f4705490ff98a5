// Deciding what a model's name means, and whether the cache or the hub is to give it.
#include "hub/hub.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "common/report.h"
#include "hub/environment.h"
#include "hub/snapshot.h"

static bool obtain_from_ref(hub_job *j, hub_source from) {
    nib_error ignored;
    j->from = from;
    return hub_cache_read_ref(&j->cache, j->commit) && hub_obtain_model(j, &ignored);
}

// The main branch may have moved on since the files were fetched.
static bool obtain_from_any_snapshot(hub_job *j) {
    if (obtain_from_ref(j, FROM_ANY_CACHE))
        return true;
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
            done = hub_obtain_model(j, &ignored);
        }
    }
    closedir(folder);
    return done;
}

// `owner/name` also reads as a relative path. If the owner is a folder here, a typing slip is the likelier meaning, and
// must not fetch a stranger's model.
static bool is_likely_path(const hub_job *j) {
    char owner[HUB_PATH_SIZE];
    hub_path(owner, "%.*s", (int)strcspn(j->repo, "/"), j->repo);
    struct stat info;
    return !*j->file && stat(owner, &info) == 0 && S_ISDIR(info.st_mode);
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
    if (hub_client_open(j->repo, &j->client, err) && hub_obtain_model(j, err)) {
        nib_error ignored; // Without the ref, as in a cache that is read-only, the next run only has to ask again.
        hub_cache_write_ref(&j->cache, j->commit, &ignored);
        return true;
    }
    bool is_out_of_reach = !*j->commit || hub_cache_is_read_only(&j->cache);
    if (!is_out_of_reach || err->status != NIB_IO_ERROR)
        return hub_fail(err, err->status, "cannot fetch %s: %s", model, err->message);
    if (!fall_back_on_cache(j, model, err->message, err))
        return false;
    cli_print_line(stderr, "Using the cached copy of %s: %s", model, err->message);
    return true;
}

static bool find_model(hub_job *j, const char *model, nib_error *err) {
    if (!hub_cache_locate(j->repo, &j->cache, err))
        return false;
    if (obtain_from_ref(j, FROM_FULL_CACHE))
        return true;
    // A damaged file in the cache shows that the name is no slip.
    if (is_likely_path(j) && !*j->damaged)
        return obtain_from_any_snapshot(j) ||
               hub_fail(err, NIB_IO_ERROR, "%s does not exist (%.*s is a folder here, so the hub was not asked)", model,
                        (int)strcspn(model, "/"), model);
    if (hub_variable_is_on("HF_HUB_OFFLINE"))
        return fall_back_on_cache(j, model, "HF_HUB_OFFLINE is set", err);
    return fetch_model(j, model, err);
}

static bool parse_name(const char *model, hub_job *j, nib_error *err) {
    size_t length = strcspn(model, ":");
    if (length < sizeof j->repo)
        memcpy(j->repo, model, length);
    const char *file = model[length] ? model + length + 1 : NULL;
    bool names_a_file = !file && (hub_ends_with(model, ".gguf") || hub_ends_with(model, ".safetensors"));
    if (names_a_file || !hub_is_repo(j->repo))
        return hub_fail(err, NIB_IO_ERROR, "%s does not exist, and is not a hub name (owner/name[:file.gguf])", model);
    if (file && !(hub_is_file_name(file) && hub_ends_with(file, ".gguf")))
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s: what follows the colon needs to be the name of a .gguf file",
                        model);
    if (file)
        memcpy(j->file, file, strlen(file) + 1);
    return true;
}

bool hub_resolve(const char *model, bool need_weights, char **path, nib_error *err) {
    nib_error ignored;
    err = err ? err : &ignored;
    *path = NULL;
    if (!*model)
        return hub_fail(err, NIB_BAD_ARGUMENT, "the model's name is empty");
    // What is there but cannot be opened is for the reader to explain.
    struct stat info;
    char cached[HUB_PATH_SIZE];
    bool is_local = lstat(model, &info) == 0 || (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG);
    if (!is_local) {
        hub_job j = {.need_weights = need_weights};
        bool found = parse_name(model, &j, err) && find_model(&j, model, err);
        hub_client_close(j.client);
        json_object_put(j.listing.names);
        if (!found)
            return false;
        hub_path(cached, "%s/snapshots/%s%s%s", j.cache.folder, j.commit, *j.file ? "/" : "", j.file);
    }
    *path = strdup(is_local ? model : cached);
    return *path || hub_fail(err, NIB_NO_MEMORY, "out of host memory");
}
