#include "formats/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/checksum.h"
#include "base/error.h"
#include "formats/reader.h"
#include "formats/schemes/scheme.h"

static nib_status describe(nib_checkpoint *checkpoint, const nib_source *source, const char *path, nib_error *err) {
    checkpoint->source = source;
    NIB_TRY(nib_container_of(source, path, &checkpoint->container, err));
    if (checkpoint->container == NIB_CONTAINER_GGUF) {
        NIB_TRY(nib_read_gguf(checkpoint, path, err));
    } else {
        checkpoint->json_budget.limit =
            (nib_json_size){.bytes = NIB_MAX_JSON_SIZE, .values = NIB_MAX_JSON_VALUES, .objects = NIB_MAX_JSON_OBJECTS};
        NIB_TRY(nib_read_config(checkpoint, path, err));
        NIB_TRY(nib_read_safetensors(checkpoint, path, err));
        NIB_TRY(nib_read_sentence_modules(checkpoint, path, err));
        NIB_TRY(nib_read_older_scheme(checkpoint, path, err));
    }
    NIB_TRY(nib_sort_stored(checkpoint, path, err));
    if (checkpoint->container == NIB_CONTAINER_GGUF)
        nib_follow_gguf_tensors(checkpoint);
    return nib_bind_roles(checkpoint, path, err);
}

nib_status nib_checkpoint_open(const nib_source *source, const char *path, nib_checkpoint **checkpoint,
                               nib_error *err) {
    *checkpoint = NIB_NEW(nib_checkpoint, 1);
    nib_status status = *checkpoint ? describe(*checkpoint, source, path, err) : nib_out_of_memory(err);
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
    for (uint32_t layer = 0; checkpoint->layers && layer <= checkpoint->settings.layers; layer++)
        nib_free_layer_tensors(&checkpoint->layers[layer]);
    free(checkpoint->stored);
    free(checkpoint->layers);
    free(checkpoint);
}

void nib_checkpoint_log_warnings(const nib_checkpoint *checkpoint, nib_log_fn *log, void *log_user) {
    nib_warnings_log(&checkpoint->warnings, log, log_user);
}

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint) {
    return &checkpoint->settings;
}

bool nib_checkpoint_is_float_folder(const nib_checkpoint *checkpoint) {
    return checkpoint->container == NIB_CONTAINER_FOLDER && !checkpoint->scheme;
}

uint32_t nib_checkpoint_skipped(const nib_checkpoint *checkpoint) {
    return checkpoint->skipped_tensors;
}

const nib_tensor *nib_checkpoint_weight(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    return checkpoint->layers[layer].weights[role];
}

const nib_tensor *nib_checkpoint_bias(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    return checkpoint->layers[layer].biases[role];
}

const nib_family *nib_checkpoint_family(const nib_checkpoint *checkpoint) {
    return checkpoint->family;
}

uint64_t nib_checkpoint_values(const nib_checkpoint *checkpoint) {
    uint64_t values = 0;
    for (const nib_stored *stored = checkpoint->stored; stored < checkpoint->stored + checkpoint->stored_count;
         stored++)
        values += stored->planes * stored->rows * stored->cols;
    return values;
}

static nib_status add_to_identity(const nib_tensor *matrix, uint64_t *identity, nib_error *err) {
    uint8_t start[256];
    size_t size = (size_t)NIB_MIN((uint64_t)matrix->rows * matrix->cols / 8, sizeof start); // a value has a bit or more
    NIB_TRY(nib_file_read(matrix->places[NIB_DATA].file, matrix->places[NIB_DATA].offset, start, size, err));
    *identity += nib_xxh64(start, size, nib_xxh64(matrix->name, strlen(matrix->name), 0));
    return NIB_OK;
}

nib_status nib_checkpoint_identity(const nib_checkpoint *checkpoint, uint64_t *identity, nib_error *err) {
    *identity = 0;
    for (uint32_t layer = 0; layer < checkpoint->settings.layers; layer++) {
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
            const nib_tensor *tensor = checkpoint->layers[layer].weights[role];
            if (tensor && nib_role_is_in_layer(role) && nib_role_is_matrix(role))
                NIB_TRY(add_to_identity(tensor, identity, err));
        }
    }
    return NIB_OK;
}
