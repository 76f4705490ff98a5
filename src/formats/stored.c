// The list of the tensors that a model's files hold.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/reader.h"

nib_status nib_take_layout(const char *type, const char *path, nib_stored *stored, nib_error *err) {
    const nib_layout_traits *traits;
    if (strcmp(type, NIB_FP8_TYPE) == 0) {
        stored->type = NIB_FP8_TYPE;
        stored->integer_bytes = 1;
        return NIB_OK;
    }
    for (nib_layout layout = NIB_LAYOUT_F32; (traits = nib_layout_traits_of(layout)); layout++) {
        if (traits->block_bytes != 0 && strcmp(traits->name, type) == 0) {
            stored->layout = layout;
            stored->type = traits->name;
            return NIB_OK;
        }
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s is %.64s, a type that nibble does not run", path, stored->name,
                    type);
}

nib_status nib_add_stored(nib_checkpoint *checkpoint, nib_stored *tensor, nib_error *err) {
    const char *path = nib_file_path(tensor->file);
    const nib_layout_traits integers = {.name = tensor->type, .block_values = 1, .block_bytes = tensor->integer_bytes};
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

nib_status nib_sort_stored(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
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
    int length = (int)strlen(module);
    if (!suffix)
        snprintf(name, sizeof name, "%s", module);
    else if (module[length - 1] != '_')
        snprintf(name, sizeof name, "%s.%s", module, suffix);
    else if (strncmp(suffix, "weight", strlen("weight")) == 0)
        snprintf(name, sizeof name, "%.*s%s", length - 1, module, suffix + strlen("weight"));
    else
        snprintf(name, sizeof name, "%s%s", module, suffix);
    return bsearch(name, checkpoint->stored, checkpoint->stored_count, sizeof(nib_stored), compare_to_name);
}

nib_stored *nib_stored_under(const nib_checkpoint *checkpoint, const char *prefix, size_t *count) {
    nib_stored *first = checkpoint->stored, *end = first + checkpoint->stored_count;
    for (nib_stored *last = end; first < last;) {
        nib_stored *middle = first + (last - first) / 2;
        if (strcmp(middle->name, prefix) < 0)
            first = middle + 1;
        else
            last = middle;
    }
    for (*count = 0; first + *count < end && strncmp(first[*count].name, prefix, strlen(prefix)) == 0;)
        ++*count;
    return first;
}
