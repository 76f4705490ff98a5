#include "hub/folder.h"

#include <string.h>

#include "common/report.h"

enum { LARGEST_INDEX = 128 << 20, MOST_SHARDS = 512 }; // as in the library's reader
enum { MOST_MODULES = 64 };

static const char index_name[] = "model.safetensors.index.json";

static bool has_name(json_object *names, const char *name) {
    return json_object_object_get_ex(names, name, NULL);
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
    json_object *names = hub_list_job_files(j, err);
    bool done = names && find_whole_set(names, &count, err);
    json_object_put(names);
    *found = false;
    for (unsigned number = 1; done && number <= count; number++) {
        char name[HUB_PATH_SIZE];
        done = hub_obtain_later(j, name_shard(number, count, name), found, err) && (*found || lacks_shard(name, err));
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
        if (!hub_obtain_later(j, lh_entry_k(entry), &found, err))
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
           hub_obtain(j, file, found, err);
}

static bool obtain_module(hub_job *j, const char *folder, nib_error *err) {
    char settings[HUB_PATH_SIZE], weights[HUB_PATH_SIZE];
    hub_path(settings, "%s/config.json", folder);
    hub_path(weights, "%s/model.safetensors", folder);
    if (!hub_is_file_name(weights))
        return hub_fail(err, NIB_BAD_FILE, "its modules.json lists \"%.100s\", which is not a folder's name", folder);
    bool found;
    return hub_obtain(j, settings, &found, err) &&
           (!found || j->options.need == HUB_TOKENIZER || hub_obtain_later(j, weights, &found, err));
}

// A sentence-transformers model lists its steps, such as pooling, in modules.json, each with a folder of its own.
static bool obtain_modules(hub_job *j, nib_error *err) {
    bool found;
    if (!(j->options.needs_modules ? hub_obtain : obtain_rare)(j, "modules.json", &found, err))
        return false;
    if (!found)
        return true;
    if (!hub_obtain(j, "config_sentence_transformers.json", &found, err) ||
        !hub_obtain(j, "sentence_bert_config.json", &found, err))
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
bool hub_obtain_folder(hub_job *j, bool *found, nib_error *err) {
    static const char *const settings[] = {
        "config.json",         "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja",
    };
    for (size_t i = 0; i < COUNT(settings); i++) {
        if (!hub_obtain(j, settings[i], found, err))
            return false;
        if (i == 0 && !*found)
            return true;
    }
    if (!obtain_rare(j, "additional_chat_templates/tool_use.jinja", found, err) || !obtain_modules(j, err) ||
        !hub_obtain(j, "tokenizer.json", found, err))
        return false;
    if (j->options.need == HUB_TOKENIZER)
        return true;
    if (!obtain_rare(j, "quantize_config.json", found, err) || !obtain_rare(j, "quant_config.json", found, err) ||
        !obtain_rare(j, "hf_quant_config.json", found, err))
        return false;
    if (!hub_obtain_later(j, "model.safetensors", found, err))
        return false;
    if (*found)
        return true;
    if (!hub_obtain(j, index_name, found, err))
        return false;
    return *found ? obtain_shards(j, err) : obtain_whole_set(j, found, err);
}
