#include "formats/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/safetensors/config.h"

nib_status nib_checkpoint_add(nib_checkpoint *checkpoint, nib_stored *tensor, nib_error *err) {
    const char *path = nib_file_path(tensor->file);
    const nib_layout_traits integers = {tensor->type, 1, tensor->integer_bytes};
    const nib_layout_traits *traits = tensor->layout ? nib_layout_traits_of(tensor->layout) : &integers;
    if (tensor->cols % traits->block_values != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s: tensor %s has rows of %" PRIu64 ", which are not whole blocks of %s",
                        path, tensor->name, tensor->cols, traits->name);
    uint64_t row_size = nib_sat_mul(tensor->cols / traits->block_values, traits->block_bytes);
    tensor->size = nib_sat_mul(nib_sat_mul(tensor->planes, tensor->rows), row_size);
    if (nib_sat_add(tensor->offset, tensor->size) > nib_file_size(tensor->file))
        return nib_fail(err, NIB_BAD_FILE, "%s is cut short: it ends at byte %" PRIu64 ", before the end of tensor %s",
                        path, nib_file_size(tensor->file), tensor->name);
    if (checkpoint->stored_count == NIB_MAX_TENSORS)
        return nib_fail(err, NIB_BAD_FILE, "%s takes the model past the limit of %d tensors", path, NIB_MAX_TENSORS);
    if (!NIB_RESERVE(checkpoint->stored, checkpoint->stored_capacity, checkpoint->stored_count + 1))
        return nib_out_of_memory(err);
    nib_stored *copy = &checkpoint->stored[checkpoint->stored_count++];
    *copy = *tensor;
    copy->name = nib_copy_text(tensor->name, strlen(tensor->name));
    return copy->name ? NIB_OK : nib_out_of_memory(err);
}

static int compare_places(const void *left, const void *right) {
    const nib_stored *a = left, *b = right;
    if (a->file != b->file)
        return strcmp(nib_file_path(a->file), nib_file_path(b->file));
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static int compare_to_name(const void *name, const void *stored) {
    return strcmp(name, ((const nib_stored *)stored)->name);
}

static int compare_names(const void *a, const void *b) {
    return compare_to_name(((const nib_stored *)a)->name, b);
}

// Leaves the tensors sorted by name.
static nib_status check_distinct(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    nib_stored *stored = checkpoint->stored;
    size_t count = checkpoint->stored_count;
    if (count == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s holds no tensors", path);
    qsort(stored, count, sizeof *stored, compare_places);
    for (size_t i = 1; i < count; i++)
        if (stored[i].file == stored[i - 1].file && stored[i].offset - stored[i - 1].offset < stored[i - 1].size)
            return nib_fail(err, NIB_BAD_FILE, "%s is damaged: tensors %s and %s overlap",
                            nib_file_path(stored[i].file), stored[i - 1].name, stored[i].name);
    qsort(stored, count, sizeof *stored, compare_names);
    for (size_t i = 1; i < count; i++)
        if (compare_names(&stored[i - 1], &stored[i]) == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s holds tensor %s twice", path, stored[i].name);
    return NIB_OK;
}

nib_stored *nib_find_stored(const nib_checkpoint *checkpoint, const char *module, const char *suffix) {
    char name[NIB_MAX_NAME];
    snprintf(name, sizeof name, "%s.%s", module, suffix);
    return bsearch(name, checkpoint->stored, checkpoint->stored_count, sizeof(nib_stored), compare_to_name);
}

static nib_status describe(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    NIB_TRY(nib_container_of(path, &checkpoint->container, err));
    if (checkpoint->container == NIB_CONTAINER_GGUF) {
        NIB_TRY(nib_read_gguf(checkpoint, path, err));
    } else {
        checkpoint->json_budget.limit = (nib_json_size){NIB_MAX_JSON_SIZE, NIB_MAX_JSON_VALUES, NIB_MAX_JSON_OBJECTS};
        NIB_TRY(nib_read_config(checkpoint, path, err));
        NIB_TRY(nib_read_safetensors(checkpoint, path, err));
        NIB_TRY(nib_read_older_scheme(checkpoint, path, err));
    }
    NIB_TRY(check_distinct(checkpoint, path, err));
    return nib_bind_roles(checkpoint, path, err);
}

nib_status nib_checkpoint_open(const char *path, nib_checkpoint **checkpoint, nib_error *err) {
    *checkpoint = NIB_NEW(nib_checkpoint, 1);
    nib_status status = *checkpoint ? describe(*checkpoint, path, err) : nib_out_of_memory(err);
    if (status != NIB_OK) {
        nib_checkpoint_close(*checkpoint);
        *checkpoint = NULL;
    }
    return status;
}

void nib_checkpoint_close(nib_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->stored_count; i++) {
        free((char *)checkpoint->stored[i].name);
        free(checkpoint->stored[i].order);
    }
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        nib_file_close(checkpoint->shards[i]);
        nib_json_free(checkpoint->headers[i]);
    }
    for (size_t i = 0; i < checkpoint->part_count; i++)
        nib_gguf_close(checkpoint->parts[i]);
    free(checkpoint->stored);
    free(checkpoint->layers);
    free(checkpoint);
}

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint) {
    return &checkpoint->settings;
}

bool nib_checkpoint_is_float_folder(const nib_checkpoint *checkpoint) {
    return checkpoint->container == NIB_CONTAINER_FOLDER && !checkpoint->scheme;
}

const nib_tensor *nib_checkpoint_weight(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    const nib_tensor *weight = &checkpoint->layers[layer].weights[role];
    return weight->name ? weight : NULL;
}

const nib_tensor *nib_checkpoint_bias(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    const nib_tensor *bias = &checkpoint->layers[layer].biases[role];
    return bias->name ? bias : NULL;
}
