// Finding the files that hold a Hugging Face folder's tensors: one safetensors file, or several shards.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/safetensors/keys.h"
#include "formats/safetensors/shard.h"

static const char SINGLE[] = "model.safetensors", INDEX[] = "model.safetensors.index.json";

static nib_status read_file(nib_checkpoint *checkpoint, const char *folder, const char *name, nib_error *err) {
    char *path = nib_path_join(folder, name);
    nib_status status = path ? nib_read_shard(checkpoint, path, err) : nib_out_of_memory(err);
    free(path);
    return status;
}

typedef struct shard_name {
    char text[sizeof "model-4294967295-of-4294967295.safetensors"];
} shard_name;

// As transformers and mlx-lm name them. Shards count from 1.
static shard_name name_shard(unsigned number, unsigned count) {
    shard_name name;
    snprintf(name.text, sizeof name.text, "model-%05u-of-%05u.safetensors", number, count);
    return name;
}

// Sets *count to the size of the folder's one whole set of shards, or to 0 if it has none. It asks for each size in
// turn, since a nib_source cannot list a folder.
static nib_status find_whole_set(const nib_source *source, const char *folder, unsigned *count, nib_error *err) {
    *count = 0;
    for (unsigned size = 1; size <= NIB_MAX_SHARDS; size++) {
        bool is_whole = true;
        for (unsigned number = 1; number <= size && is_whole; number++)
            NIB_TRY(nib_source_has(source, folder, name_shard(number, size).text, &is_whole, err));
        if (is_whole && *count != 0)
            return nib_fail(err, NIB_BAD_FILE,
                            "%s has a set of %u shards and a set of %u, and no %s that names either: remove one",
                            folder, *count, size, INDEX);
        *count = is_whole ? size : *count;
    }
    return NIB_OK;
}

// For a folder whose index is of no use. `fault` says why, after the index's name. Reads nothing if no set is whole.
static nib_status read_whole_set(nib_checkpoint *checkpoint, const char *folder, const char *fault, nib_error *err) {
    unsigned count;
    NIB_TRY(find_whole_set(checkpoint->source, folder, &count, err));
    for (unsigned number = 1; number <= count; number++)
        NIB_TRY(read_file(checkpoint, folder, name_shard(number, count).text, err));
    if (count != 0)
        nib_warn(&checkpoint->warnings, "%s %s; reading the set of %u that starts with %s, in %s", INDEX, fault, count,
                 name_shard(1, count).text, folder);
    return NIB_OK;
}

// Also checks every name in the map.
static nib_status has_any_named_shard(const nib_source *source, const char *folder, const char *index_path,
                                      const nib_json *map, bool *found, nib_error *err) {
    const char *previous = "";
    *found = false;
    for (nib_json_member entry = {0}; nib_json_next(map, &entry);) {
        const char *name = nib_json_string(entry.value, NULL);
        if (!name || !*name || strpbrk(name, "/\\"))
            return nib_fail(err, NIB_BAD_FILE, "%s does not name a file in its own folder for tensor %s", index_path,
                            entry.key);
        if (!*found && strcmp(name, previous) != 0)
            NIB_TRY(nib_source_has(source, folder, name, found, err));
        previous = name;
    }
    return NIB_OK;
}

// Some published models were quantized into fewer shards, and kept the original's index. An index of which some shards
// are there is believed: the others are then missing, as after a download that was cut.
static nib_status follow_map(nib_checkpoint *checkpoint, const char *folder, const char *index_path,
                             const nib_json *map, nib_error *err) {
    bool has_any;
    if (nib_json_kind_of(map) != NIB_JSON_OBJECT)
        return nib_fail(err, NIB_BAD_FILE, "%s has no weight_map", index_path);
    NIB_TRY(has_any_named_shard(checkpoint->source, folder, index_path, map, &has_any, err));
    if (!has_any)
        NIB_TRY(read_whole_set(checkpoint, folder, "names only shards that are not there", err));
    if (checkpoint->shard_count != 0)
        return NIB_OK;
    for (nib_json_member entry = {0}; nib_json_next(map, &entry);)
        NIB_TRY(read_file(checkpoint, folder, nib_json_string(entry.value, NULL), err));
    return NIB_OK;
}

static nib_status read_index(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    char *path = nib_path_join(folder, INDEX);
    if (!path)
        return nib_out_of_memory(err);
    nib_json *index;
    nib_status status = nib_load_json(checkpoint, path, &index, err);
    if (status == NIB_OK)
        status = follow_map(checkpoint, folder, path, nib_json_get(index, "weight_map"), err);
    nib_json_free(index);
    free(path);
    return status;
}

static nib_status refuse_without_weights(const nib_source *source, const char *folder, nib_error *err) {
    bool has_pickle, has_pickle_index;
    NIB_TRY(nib_source_has(source, folder, "pytorch_model.bin", &has_pickle, err));
    NIB_TRY(nib_source_has(source, folder, "pytorch_model.bin.index.json", &has_pickle_index, err));
    if (has_pickle || has_pickle_index)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has its weights only as Python pickles; nibble reads safetensors",
                        folder);
    return nib_fail(err, NIB_BAD_FILE, "%s has no weights: neither %s nor %s", folder, SINGLE, INDEX);
}

// A single file comes before an index, as in transformers.
nib_status nib_read_safetensors(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    const nib_source *source = checkpoint->source;
    bool found;
    NIB_TRY(nib_source_has(source, folder, SINGLE, &found, err));
    if (found)
        return read_file(checkpoint, folder, SINGLE, err);
    NIB_TRY(nib_source_has(source, folder, INDEX, &found, err));
    if (found)
        return read_index(checkpoint, folder, err);
    NIB_TRY(read_whole_set(checkpoint, folder, "is missing", err));
    return checkpoint->shard_count != 0 ? NIB_OK : refuse_without_weights(source, folder, err);
}
