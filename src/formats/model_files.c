// Files are compared by identity, not by name, so links and hard links are seen through.
#include "formats/model_files.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/new_file.h"
#include "formats/reader.h"
#include "nibble/nibble.h"

typedef struct comparison {
    const char *folder;
    const nib_new_file *output;
} comparison;

// Whether nibble or transformers would take a file of this name as part of a model's folder. What else the folder
// holds, such as an earlier output, may be replaced.
static bool is_model_name(const char *name) {
    static const char *const endings[] = {".safetensors", ".json",      ".jinja",
                                          ".model",       "merges.txt", "pytorch_model.bin"};
    for (size_t i = 0; i < NIB_COUNT(endings); i++)
        if (strlen(name) >= strlen(endings[i]) && strcmp(name + strlen(name) - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

static nib_status refuse_if_same(const char *path, const nib_new_file *output, nib_error *err) {
    if (!nib_path_same_file(path, output->place))
        return NIB_OK;
    return nib_fail(err, NIB_BAD_ARGUMENT, "%s is a file of the model itself (%s), which would be lost", output->path,
                    nib_path_name(path));
}

static nib_status compare_entry(void *user, const char *name, nib_error *err) {
    const comparison *c = user;
    if (!is_model_name(name))
        return NIB_OK;
    char *path = nib_path_join(c->folder, name);
    nib_status status = path ? refuse_if_same(path, c->output, err) : nib_out_of_memory(err);
    free(path);
    return status;
}

// Even a file that replaces nothing can break a model: a new model.safetensors is read in place of the shards.
static nib_status refuse_new_member(const char *folder, const nib_new_file *output, nib_error *err) {
    char *parent = nib_path_folder(output->place);
    if (!parent)
        return nib_out_of_memory(err);
    bool would_join = nib_path_same_file(parent, folder) && is_model_name(nib_path_name(output->place));
    free(parent);
    if (would_join)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s would be taken for a file of the model itself: choose another name",
                        output->path);
    return NIB_OK;
}

nib_status nib_checkpoint_check_output(const nib_checkpoint *checkpoint, const char *path, const nib_new_file *output,
                                       nib_error *err) {
    if (!output)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the output is NULL");
    if (checkpoint->source) // its paths are not the disk's
        return NIB_OK;
    for (size_t i = 0; i < checkpoint->part_count; i++)
        NIB_TRY(refuse_if_same(nib_file_path(nib_gguf_file(checkpoint->parts[i])), output, err));
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        NIB_TRY(refuse_if_same(nib_file_path(checkpoint->shards[i]), output, err));
    if (checkpoint->container != NIB_CONTAINER_FOLDER)
        return NIB_OK;
    NIB_TRY(nib_folder_list(path, compare_entry, &(comparison){.folder = path, .output = output}, err));
    return refuse_new_member(path, output, err);
}

nib_status nib_model_check_output(const char *path, const nib_new_file *output, nib_error *err) {
    nib_checkpoint *checkpoint;
    NIB_TRY(nib_checkpoint_open(NULL, path, &checkpoint, err));
    nib_status status = nib_checkpoint_check_output(checkpoint, path, output, err);
    nib_checkpoint_close(checkpoint);
    return status;
}
