#include "hub/snapshot.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "common/report.h"
#include "hub/fetch.h"

enum { LARGEST_INDEX = 128 << 20, MOST_SHARDS = 512 }; // as in the library's reader
enum { MOST_MODULES = 64 };

static const char index_name[] = "model.safetensors.index.json";

static bool has_name(json_object *names, const char *name) {
    return json_object_object_get_ex(names, name, NULL);
}

static bool list_on_hub(hub_job *j, nib_error *err) {
    return j->listing.names || hub_list_files(j->client, NULL, &j->listing, err);
}

// The main branch may have moved, or a mirror's list of it may be old.
static bool list_this_commit(hub_job *j, nib_error *err) {
    return list_on_hub(j, err) && (!*j->commit || strcmp(j->listing.commit, j->commit) == 0 ||
                                   hub_list_files(j->client, j->commit, &j->listing, err));
}

static json_object *list_snapshot(const hub_job *j) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s", j->cache.folder, j->commit);
    DIR *folder = opendir(path);
    if (!folder)
        return NULL;
    json_object *names = json_object_new_object();
    for (const struct dirent *entry; names && (entry = readdir(folder));)
        if (hub_is_file_name(entry->d_name))
            json_object_object_add(names, entry->d_name, NULL);
    closedir(folder);
    return names;
}

// An object whose keys are the files that the job's source has, or NULL. Free it with json_object_put.
static json_object *list_files(hub_job *j, nib_error *err) {
    if (j->from != FROM_HUB)
        return list_snapshot(j);
    return list_on_hub(j, err) ? json_object_get(j->listing.names) : NULL;
}

// Some mirrors answer every missing file with a bare 404, and a proxy may answer so for a file that exists. The hub's
// list of files tells the two apart.
static bool confirm_absent(hub_job *j, const char *file, nib_error *err) {
    if (!list_this_commit(j, err))
        return *j->commit && hub_fail(err, err->status,
                                      "%s gave HTTP 404, and there is no list of files to tell whether it exists: %s",
                                      file, err->message);
    return !has_name(j->listing.names, file) ||
           hub_fail(err, NIB_IO_ERROR, "%s gave HTTP 404, although the hub lists it: try again", file);
}

static bool obtain_from_hub(hub_job *j, const char *file, bool *found, nib_error *err) {
    hub_file_info info;
    if (!hub_ask(j->client, *j->commit ? j->commit : "main", file, &info, err))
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
    return hub_cache_file_state(&j->cache, j->commit, file) == HUB_WHOLE ||
           hub_fetch(&j->cache, j->client, file, &info, err);
}

// Brings a file into the snapshot, if the model has it.
static bool obtain(hub_job *j, const char *file, bool *found, nib_error *err) {
    hub_state state = *j->commit ? hub_cache_file_state(&j->cache, j->commit, file) : HUB_MISSING;
    *found = state == HUB_WHOLE;
    if (*found)
        return true;
    if (j->from == FROM_HUB)
        return obtain_from_hub(j, file, found, err);
    if (state == HUB_DAMAGED) {
        snprintf(j->damaged, sizeof j->damaged, "%.*s", HUB_MAX_FILE, file);
        return false;
    }
    return j->from == FROM_ANY_CACHE || hub_cache_is_absent(&j->cache, j->commit, file);
}

static bool lacks_shard(const char *name, nib_error *err) {
    return hub_fail(err, NIB_BAD_FILE, "it lacks its shard %s", name);
}

static const char *name_shard(unsigned number, unsigned count, char name[HUB_PATH_SIZE]) {
    hub_path(name, "model-%05u-of-%05u.safetensors", number, count);
    return name;
}

// Sets *count to the size of the one whole set of shards among the names, or to 0.
static bool find_whole_set(json_object *names, unsigned *count, nib_error *err) {
    *count = 0;
    for (unsigned size = 1; size <= MOST_SHARDS; size++) {
        char name[HUB_PATH_SIZE];
        unsigned present = 0;
        while (present < size && has_name(names, name_shard(present + 1, size, name)))
            present++;
        if (present == size && *count)
            return hub_fail(err, NIB_BAD_FILE, "it has a set of %u shards and a set of %u, and no %s that names either",
                            *count, size, index_name);
        *count = present == size ? size : *count;
    }
    return true;
}

// What the library reads if there is no index, or if none of the index's shards exists.
static bool obtain_whole_set(hub_job *j, bool *found, nib_error *err) {
    unsigned count = 0;
    json_object *names = list_files(j, err);
    bool done = names && find_whole_set(names, &count, err);
    json_object_put(names);
    *found = false;
    for (unsigned number = 1; done && number <= count; number++) {
        char name[HUB_PATH_SIZE];
        done = obtain(j, name_shard(number, count, name), found, err) && (*found || lacks_shard(name, err));
    }
    return done;
}

// Adds each shard that the index names, once, to `shards` as a key.
static bool read_shard_names(json_object *index, json_object *shards, nib_error *err) {
    json_object *map = json_object_object_get(index, "weight_map");
    if (!json_object_is_type(map, json_type_object) || json_object_object_length(map) == 0)
        return hub_fail(err, NIB_BAD_FILE, "its %s lists no shards", index_name);
    for (struct lh_entry *entry = lh_table_head(json_object_get_object(map)); entry; entry = lh_entry_next(entry)) {
        const char *name = json_get_text(lh_entry_v(entry));
        if (!name || !hub_is_file_name(name) || strchr(name, '/') || !hub_ends_with(name, ".safetensors"))
            return hub_fail(err, NIB_BAD_FILE, "its %s lists \"%.100s\", which is not a shard's name", index_name,
                            name ? name : "");
        if (!shards || json_object_object_add(shards, name, NULL) != 0)
            return hub_fail(err, NIB_NO_MEMORY, "out of host memory");
        if (json_object_object_length(shards) > MOST_SHARDS)
            return hub_fail(err, NIB_BAD_FILE, "its %s lists more than %d shards", index_name, MOST_SHARDS);
    }
    return true;
}

static bool obtain_named_shards(hub_job *j, json_object *shards, nib_error *err) {
    const char *missing = NULL;
    bool has_any = false, found;
    for (struct lh_entry *entry = lh_table_head(json_object_get_object(shards)); entry; entry = lh_entry_next(entry)) {
        if (!obtain(j, lh_entry_k(entry), &found, err))
            return false;
        has_any |= found;
        missing = missing || found ? missing : lh_entry_k(entry);
        if (has_any && missing)
            return lacks_shard(missing, err);
    }
    return !missing || (obtain_whole_set(j, &found, err) && (found || lacks_shard(missing, err)));
}

static bool obtain_shards(hub_job *j, nib_error *err) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s/%s", j->cache.folder, j->commit, index_name);
    json_object *index = json_parse_file(path, LARGEST_INDEX), *shards = json_object_new_object();
    bool done = read_shard_names(index, shards, err);
    json_object_put(index);
    done = done && obtain_named_shards(j, shards, err);
    json_object_put(shards);
    return done;
}

// For a file that few models have. Earlier releases did not ask for it, so a cache that does not know of it still
// counts as full.
static bool obtain_rare(hub_job *j, const char *file, bool *found, nib_error *err) {
    *found = false;
    return (j->from == FROM_FULL_CACHE && hub_cache_file_state(&j->cache, j->commit, file) == HUB_MISSING) ||
           obtain(j, file, found, err);
}

static bool obtain_module(hub_job *j, const char *folder, nib_error *err) {
    char settings[HUB_PATH_SIZE], weights[HUB_PATH_SIZE];
    hub_path(settings, "%s/config.json", folder);
    hub_path(weights, "%s/model.safetensors", folder);
    if (!hub_is_file_name(weights))
        return hub_fail(err, NIB_BAD_FILE, "its modules.json lists \"%.100s\", which is not a folder's name", folder);
    bool found;
    return obtain(j, settings, &found, err) && (!found || !j->need_weights || obtain(j, weights, &found, err));
}

// A sentence-transformers model lists its steps, such as pooling, in modules.json, each with a folder of its own.
static bool obtain_modules(hub_job *j, nib_error *err) {
    bool found;
    if (!obtain_rare(j, "modules.json", &found, err))
        return false;
    if (!found)
        return true;
    if (!obtain(j, "config_sentence_transformers.json", &found, err) ||
        !obtain(j, "sentence_bert_config.json", &found, err))
        return false;
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s/modules.json", j->cache.folder, j->commit);
    json_object *modules = json_parse_file(path, LARGEST_INDEX);
    bool done = json_count_items(modules) <= MOST_MODULES ||
                hub_fail(err, NIB_BAD_FILE, "its modules.json lists more than %d modules", MOST_MODULES);
    for (size_t i = 0; done && i < json_count_items(modules); i++) {
        const char *folder = json_get_text(json_get(json_get_item(modules, i), "path"));
        done = !folder || !*folder || obtain_module(j, folder, err);
    }
    json_object_put(modules);
    return done;
}

// The settings come before the files that make a folder usable, so that a download that was cut never passes for a
// model.
static bool obtain_folder(hub_job *j, bool *found, nib_error *err) {
    static const char *const settings[] = {
        "config.json",         "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja",
    };
    for (size_t i = 0; i < COUNT(settings); i++) {
        if (!obtain(j, settings[i], found, err))
            return false;
        if (i == 0 && !*found)
            return true;
    }
    if (!obtain_rare(j, "additional_chat_templates/tool_use.jinja", found, err) || !obtain_modules(j, err) ||
        !obtain(j, "tokenizer.json", found, err))
        return false;
    if (!j->need_weights)
        return true;
    if (!obtain_rare(j, "quantize_config.json", found, err) || !obtain_rare(j, "quant_config.json", found, err) ||
        !obtain_rare(j, "hf_quant_config.json", found, err))
        return false;
    if (!obtain(j, "model.safetensors", found, err))
        return false;
    if (*found)
        return true;
    if (!obtain(j, index_name, found, err))
        return false;
    return *found ? obtain_shards(j, err) : obtain_whole_set(j, found, err);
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

static bool obtain_gguf(hub_job *j, const char *name, bool *found, nib_error *err) {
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
    if (!hub_ends_with(name, ".gguf"))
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

// Only the hub knows whether a GGUF file is the model's only one.
static bool list_ggufs(hub_job *j, gguf_list *list, nib_error *err) {
    json_object *names = j->from == FROM_FULL_CACHE ? NULL : list_files(j, err);
    if (!names)
        return false;
    for (struct lh_entry *entry = lh_table_head(json_object_get_object(names)); entry; entry = lh_entry_next(entry))
        note_gguf(list, lh_entry_k(entry));
    json_object_put(names);
    return true;
}

bool hub_obtain_model(hub_job *j, nib_error *err) {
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
