// Deciding what a model's name means and which files it needs.
#include "hub/hub.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/json.h"
#include "hub/parts.h"

// The same walk over a model's files runs up to three ways, in this order.
typedef enum source {
    FROM_FULL_CACHE, // the cache knows of every file whether it exists, so the hub is not asked
    FROM_HUB,
    FROM_ANY_CACHE, // the hub did not answer: a file that is not cached counts as absent
} source;

typedef struct job {
    char repo[2 * HUB_MAX_NAME + 2];
    char file[HUB_MAX_FILE + 1]; // empty for a folder
    bool need_weights;
    source from;
    char commit[HUB_COMMIT_LENGTH + 1]; // empty until the hub's first answer fixes it
    hub_cache cache;
    hub_client *client;
} job;

enum { LARGEST_INDEX = 128 << 20 };

static const char index_name[] = "model.safetensors.index.json";

// Brings a file into the snapshot, if the model has it.
static bool obtain(job *j, const char *file, bool *found, nib_error *err) {
    *found = *j->commit && hub_cache_has(&j->cache, j->commit, file);
    if (*found || j->from == FROM_ANY_CACHE)
        return true;
    if (j->from == FROM_FULL_CACHE)
        return hub_cache_is_absent(&j->cache, j->commit, file);

    hub_file_info info;
    if (!hub_ask(j->client, *j->commit ? j->commit : "main", file, &info, err))
        return false;
    if (*j->commit)
        memcpy(info.commit, j->commit, sizeof info.commit);
    else
        memcpy(j->commit, info.commit, sizeof j->commit);
    *found = info.exists;
    if (!*found && *j->commit)
        hub_cache_mark_absent(&j->cache, j->commit, file);
    return !*found || hub_cache_has(&j->cache, j->commit, file) ||
           hub_cache_fetch(&j->cache, j->client, file, &info, err);
}

static bool obtain_shard(job *j, const char *name, nib_error *err) {
    bool found;
    if (!name || !hub_is_file_name(name) || strchr(name, '/') || !hub_ends_with(name, ".safetensors"))
        return hub_fail(err, NIB_BAD_FILE, "its %s lists \"%.100s\", which is not a shard's name", index_name,
                        name ? name : "");
    return obtain(j, name, &found, err) && (found || hub_fail(err, NIB_BAD_FILE, "it lacks its shard %s", name));
}

static bool obtain_shards(job *j, nib_error *err) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s/%s", j->cache.folder, j->commit, index_name);
    json_object *index = json_parse_file(path, LARGEST_INDEX), *map = json_object_object_get(index, "weight_map");
    bool done = json_object_is_type(map, json_type_object) && json_object_object_length(map) > 0;
    if (!done)
        hub_fail(err, NIB_BAD_FILE, "its %s lists no shards", index_name);
    for (struct lh_entry *entry = done ? lh_table_head(json_object_get_object(map)) : NULL; done && entry;
         entry = lh_entry_next(entry))
        done = obtain_shard(j, json_get_text(lh_entry_v(entry)), err);
    json_object_put(index);
    return done;
}

// Files come before those that make a folder usable, so that a download that was cut never passes for a model.
static bool obtain_folder(job *j, bool *found, nib_error *err) {
    static const char *const settings[] = {
        "config.json",         "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja",
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        if (!obtain(j, settings[i], found, err))
            return false;
        if (i == 0 && !*found)
            return true;
    }
    if (!obtain(j, "tokenizer.json", found, err))
        return false;
    if (!j->need_weights)
        return true;
    // Only old GPTQ and AWQ models have these, so a cache that does not know of them still counts as full.
    if (j->from == FROM_HUB &&
        (!obtain(j, "quantize_config.json", found, err) || !obtain(j, "quant_config.json", found, err)))
        return false;
    if (!obtain(j, "model.safetensors", found, err))
        return false;
    return *found || (obtain(j, index_name, found, err) && (!*found || obtain_shards(j, err)));
}

enum { PART_SUFFIX = sizeof "-00001-of-00003.gguf" - 1 };

// For a part of a split GGUF file, its number from 1 and how many there are. For any other, 1 of 1.
static void part_of(const char *name, unsigned *part, unsigned *count) {
    size_t length = strlen(name);
    const char *suffix = name + (length > PART_SUFFIX ? length - PART_SUFFIX : length), *digits = "0123456789";
    bool is_part = *suffix == '-' && strspn(suffix + 1, digits) == 5 && strncmp(suffix + 6, "-of-", 4) == 0 &&
                   strspn(suffix + 10, digits) == 5;
    *part = is_part ? (unsigned)strtoul(suffix + 1, NULL, 10) : 1;
    *count = is_part ? (unsigned)strtoul(suffix + 10, NULL, 10) : 1;
}

static bool obtain_gguf(job *j, const char *name, bool *found, nib_error *err) {
    unsigned part, count;
    part_of(name, &part, &count);
    if (part != 1)
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s is a later part of a split GGUF file: name the first", name);
    if (!obtain(j, name, found, err))
        return false;
    for (part = 2; *found && part <= count; part++) {
        char later[HUB_PATH_SIZE];
        hub_path(later, "%.*s-%05u-of-%05u.gguf", (int)(strlen(name) - PART_SUFFIX), name, part, count);
        if (!obtain(j, later, found, err))
            return false;
        if (!*found)
            return hub_fail(err, NIB_BAD_FILE, "it lacks the part %s", later);
    }
    return true;
}

typedef struct gguf_list {
    size_t count;
    char last[HUB_MAX_FILE + 1], names[320];
} gguf_list;

static void note_gguf(gguf_list *list, const char *name) {
    if (!name || !hub_is_file_name(name) || !hub_ends_with(name, ".gguf"))
        return;
    unsigned part, count;
    part_of(name, &part, &count);
    if (part != 1)
        return;
    list->count++;
    memcpy(list->last, name, strlen(name) + 1);
    size_t used = strlen(list->names);
    if (!hub_ends_with(list->names, "..."))
        snprintf(list->names + used, sizeof list->names - used, "%s%s", used ? ", " : "",
                 used + strlen(name) + sizeof ", , ..." <= sizeof list->names ? name : "...");
}

static bool list_ggufs(job *j, gguf_list *list, nib_error *err) {
    if (j->from == FROM_HUB) {
        char *text;
        size_t length;
        if (!hub_describe(j->client, &text, &length, err))
            return false;
        json_object *model = json_parse(text, length);
        json_object *files = json_object_object_get(model, "siblings");
        bool valid = json_object_is_type(files, json_type_array);
        for (size_t i = 0; i < json_count_items(files); i++)
            note_gguf(list, json_get_text(json_object_object_get(json_get_item(files, i), "rfilename")));
        json_object_put(model);
        free(text);
        return valid || hub_fail(err, NIB_IO_ERROR, "the hub sent no valid list of its files");
    }
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s", j->cache.folder, j->commit);
    DIR *folder = j->from == FROM_ANY_CACHE ? opendir(path) : NULL;
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        note_gguf(list, entry->d_name);
    closedir(folder);
    return true;
}

// From a cache, a failure need not set `err`.
static bool obtain_model(job *j, nib_error *err) {
    bool found = false;
    if (!(*j->file ? obtain_gguf(j, j->file, &found, err) : obtain_folder(j, &found, err)))
        return false;
    if (found)
        return true;
    gguf_list list = {0};
    if (!list_ggufs(j, &list, err))
        return false;
    if (*j->file)
        return hub_fail(err, NIB_IO_ERROR, "it has no such file; its GGUF files are: %s",
                        list.count ? list.names : "none");
    if (list.count == 0)
        return hub_fail(err, NIB_UNSUPPORTED, "it has no GGUF file, and no config.json with %s",
                        j->need_weights ? "safetensors weights" : "tokenizer.json");
    if (list.count > 1)
        return hub_fail(err, NIB_BAD_ARGUMENT, "it has %zu GGUF files; add one after a colon: %s", list.count,
                        list.names);
    if (!obtain_gguf(j, list.last, &found, err))
        return false;
    if (found)
        memcpy(j->file, list.last, sizeof j->file);
    return found || hub_fail(err, NIB_IO_ERROR, "the hub lists %s but does not have it", list.last);
}

static bool obtain_from_ref(job *j, source from) {
    nib_error ignored;
    j->from = from;
    return hub_cache_read_ref(&j->cache, j->commit) && obtain_model(j, &ignored);
}

// The main branch may have moved on since the files were fetched.
static bool obtain_from_any_snapshot(job *j) {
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
            done = obtain_model(j, &ignored);
        }
    }
    closedir(folder);
    return done;
}

// `owner/name` also reads as a relative path. If the owner is a folder here, a typing slip is the likelier meaning, and
// must not fetch a stranger's model.
static bool is_likely_path(const job *j) {
    char owner[HUB_PATH_SIZE];
    hub_path(owner, "%.*s", (int)strcspn(j->repo, "/"), j->repo);
    struct stat info;
    return !*j->file && stat(owner, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool find_model(job *j, const char *model, nib_error *err) {
    if (!hub_cache_locate(j->repo, &j->cache, err))
        return false;
    if (obtain_from_ref(j, FROM_FULL_CACHE))
        return true;
    if (is_likely_path(j))
        return obtain_from_any_snapshot(j) ||
               hub_fail(err, NIB_IO_ERROR, "%s does not exist (%.*s is a folder here, so the hub was not asked)", model,
                        (int)strcspn(model, "/"), model);
    if (hub_variable_is_on("HF_HUB_OFFLINE"))
        return obtain_from_any_snapshot(j) ||
               hub_fail(err, NIB_IO_ERROR, "%s is no local path and is not in the cache, and HF_HUB_OFFLINE is set",
                        model);

    j->from = FROM_HUB;
    *j->commit = '\0';
    if (hub_client_open(j->repo, &j->client, err) && obtain_model(j, err))
        return hub_cache_write_ref(&j->cache, j->commit, err);
    if (*j->commit || err->status != NIB_IO_ERROR)
        return hub_fail(err, err->status, "cannot fetch %s: %s", model, err->message);
    if (!obtain_from_any_snapshot(j))
        return hub_fail(err, err->status, "%s is no local path, and cannot be fetched: %s", model, err->message);
    fprintf(stderr, "Using the cached copy of %s: %s\n", model, err->message);
    return true;
}

static bool parse_name(const char *model, job *j, nib_error *err) {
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
        job j = {.need_weights = need_weights};
        bool found = parse_name(model, &j, err) && find_model(&j, model, err);
        hub_client_close(j.client);
        if (!found)
            return false;
        hub_path(cached, "%s/snapshots/%s%s%s", j.cache.folder, j.commit, *j.file ? "/" : "", j.file);
    }
    *path = strdup(is_local ? model : cached);
    return *path || hub_fail(err, NIB_NO_MEMORY, "out of host memory");
}
