// The tensors of one safetensors file.
#include "formats/safetensors/shard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

// A file is a little-endian length, a JSON header of that length, and the tensors' data.
enum { LENGTH_BYTES = 8 };

static bool size_at(const nib_json *array, size_t index, uint64_t *size) {
    int64_t integer;
    if (!nib_json_integer(nib_json_at(array, index), &integer) || integer < 0)
        return false;
    *size = (uint64_t)integer;
    return true;
}

static bool read_shape(const nib_json *shape, nib_stored *stored) {
    stored->planes = stored->rows = stored->cols = 1;
    for (size_t i = 0; i < nib_json_count(shape); i++) {
        stored->planes = nib_sat_mul(stored->planes, stored->rows);
        stored->rows = stored->cols;
        if (!size_at(shape, i, &stored->cols))
            return false;
        stored->outermost = i ? stored->outermost : stored->cols;
    }
    return nib_json_kind_of(shape) == NIB_JSON_ARRAY;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// Older writers saved rope's frequencies, which transformers works out afresh. Some have a draft head inside the model,
// and `masked_embedding` is an assistant's clusters.
static bool is_ignored(const char *name) {
    const char *suffix = ".rotary_emb.inv_freq";
    size_t length = strlen(name);
    return strcmp(name, "__metadata__") == 0 || strstr(name, ".mtp.") || starts_with(name, "masked_embedding.") ||
           (length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0);
}

// In a model that also takes images or sound.
static bool is_for_text(const char *name) {
    static const char *const prefixes[] = {"language_model.", "model.language_model.", "lm_head.",
                                           "model.layers.",   "model.embed_tokens.",   "model.norm."};
    for (size_t i = 0; i < NIB_COUNT(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return false;
}

static nib_status take_type(const char *type, const char *path, nib_stored *stored, nib_error *err) {
    static const struct {
        const char *name;
        uint32_t bytes;
    } integers[] = {{"I8", 1}, {"U8", 1}, {"I32", 4}, {"U32", 4}, {"I64", 8}};
    for (size_t i = 0; i < NIB_COUNT(integers); i++) {
        if (strcmp(type, integers[i].name) == 0) {
            stored->type = integers[i].name;
            stored->integer_bytes = integers[i].bytes;
            return NIB_OK;
        }
    }
    return nib_take_layout(type, path, stored, err);
}

static nib_status read_tensor(nib_checkpoint *checkpoint, const nib_file *file, uint64_t data_start,
                              const nib_json_member *entry, nib_error *err) {
    const char *path = nib_file_path(file), *type = nib_json_string(nib_json_get(entry->value, "dtype"), NULL);
    const nib_json *offsets = nib_json_get(entry->value, "data_offsets");
    nib_stored stored = {.name = entry->key, .file = file};
    stored.used = starts_with(stored.name, NIB_DRAFT_HEAD_PREFIX); // the model does not depend on those
    nib_status status = take_type(type ? type : "untyped", path, &stored, stored.used ? NULL : err);
    if (status)
        return stored.used ? NIB_OK : status;
    uint64_t begin, end;
    if (!read_shape(nib_json_get(entry->value, "shape"), &stored) || !size_at(offsets, 0, &begin) ||
        !size_at(offsets, 1, &end))
        return nib_fail(err, NIB_BAD_FILE, "%s is damaged: tensor %s lacks a valid shape or data_offsets", path,
                        stored.name);
    stored.offset = nib_sat_add(data_start, begin);
    NIB_TRY(nib_add_stored(checkpoint, &stored, err));
    if (begin + stored.size != end)
        return nib_fail(err, NIB_BAD_FILE, "%s is damaged: the shape and the data_offsets of tensor %s disagree", path,
                        stored.name);
    return NIB_OK;
}

static nib_status read_header(const nib_file *file, nib_json_budget *budget, nib_json **header, uint64_t *data_start,
                              nib_error *err) {
    uint8_t start[LENGTH_BYTES + 1];
    NIB_TRY(nib_file_read(file, 0, start, sizeof start, err));
    uint64_t length = 0;
    for (int i = 0; i < LENGTH_BYTES; i++)
        length |= (uint64_t)start[i] << 8 * i;
    if (start[LENGTH_BYTES] != '{')
        return nib_fail(err, NIB_BAD_FILE, "%s is not a safetensors file", nib_file_path(file));
    if (length > NIB_MAX_JSON_SIZE)
        return nib_fail(err, NIB_BAD_FILE, "%s claims a header of %" PRIu64 " bytes, more than the limit of %d",
                        nib_file_path(file), length, NIB_MAX_JSON_SIZE);
    *data_start = LENGTH_BYTES + length;
    char *text = nib_alloc(length, 1);
    nib_status status = text ? nib_file_read(file, LENGTH_BYTES, text, (size_t)length, err) : nib_out_of_memory(err);
    if (status == NIB_OK) {
        status = nib_json_parse_within(budget, text, (size_t)length, "the header", header, err);
        if (status != NIB_OK)
            nib_error_prefix(err, "%s", nib_file_path(file));
    }
    free(text);
    return status;
}

nib_status nib_read_shard(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        if (strcmp(nib_file_path(checkpoint->shards[i]), path) == 0)
            return NIB_OK;
    if (checkpoint->shard_count == NIB_MAX_SHARDS)
        return nib_fail(err, NIB_BAD_FILE, "%s takes the model past the limit of %d shards", path, NIB_MAX_SHARDS);
    NIB_TRY(nib_refuse_lookalike(checkpoint->source, path, err));
    nib_file *file;
    NIB_TRY(nib_file_open(checkpoint->source, path, &file, err));
    nib_json **header = &checkpoint->headers[checkpoint->shard_count];
    checkpoint->shards[checkpoint->shard_count++] = file;

    uint64_t data_start;
    NIB_TRY(read_header(file, &checkpoint->json_budget, header, &data_start, err));
    for (nib_json_member entry = {0}; nib_json_next(*header, &entry);) {
        bool is_draft_heads = starts_with(entry.key, NIB_DRAFT_HEAD_PREFIX);
        if (is_ignored(entry.key) || (is_draft_heads && !checkpoint->family->may_have_draft_head))
            continue;
        if (checkpoint->has_vision && !is_draft_heads && !is_for_text(entry.key))
            checkpoint->skipped_tensors++;
        else
            NIB_TRY(read_tensor(checkpoint, file, data_start, &entry, err));
    }
    // Only torchao's descriptions are needed later.
    if (!nib_json_get(nib_json_get(*header, "__metadata__"), "tensor_names")) {
        nib_json_free(*header);
        *header = NULL;
    }
    return NIB_OK;
}
