// The bytes that a host keeps between runs: a header with the measured settings, and then the driver's pipeline cache.
// Drivers have crashed on damaged caches, so they get only bytes that pass the checksum.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/error.h"
#include "gpu/measured.h"

static const char MAGIC[] = "nibble\1";

// In the machine's byte order, since it suits only one machine. Later releases keep the first three members.
typedef struct header {
    char magic[sizeof MAGIC];
    uint64_t checksum; // of all that follows it
    uint64_t identity;
    nib_knob_settings settings;
} header;

static uint64_t identity_of(const nib_gpu *gpu) {
    const char *texts[] = {nib_version(), gpu->info.name, gpu->info.driver, gpu->info.tuning};
    uint64_t hash = nib_knobs_hash() + gpu->info.backend;
    for (size_t i = 0; i < NIB_COUNT(texts); i++)
        hash = nib_xxh64(texts[i], strlen(texts[i]), hash);
    return hash;
}

static uint64_t checksum_of(const uint8_t *bytes, size_t size) {
    return nib_xxh64(bytes + offsetof(header, identity), size - offsetof(header, identity), 0);
}

// Leaves room for the header.
static nib_status read_pipelines(nib_gpu *gpu, uint8_t **bytes, size_t *size, nib_error *err) {
    if (gpu->ops->save_pipelines)
        NIB_TRY(gpu->ops->save_pipelines(gpu, NULL, size, err));
    *bytes = NIB_NEW(uint8_t, sizeof(header) + *size);
    if (!*bytes)
        return nib_out_of_memory(err);
    return *size ? gpu->ops->save_pipelines(gpu, *bytes + sizeof(header), size, err) : NIB_OK;
}

nib_status nib_gpu_save_cache(nib_gpu *gpu, void **bytes, size_t *size, nib_error *err) {
    uint8_t *made = NULL;
    size_t pipeline_bytes = 0;
    *bytes = NULL;
    *size = 0;
    nib_mutex_lock(gpu->pipelines.compiling);
    nib_status status = read_pipelines(gpu, &made, &pipeline_bytes, err);
    nib_mutex_unlock(gpu->pipelines.compiling);
    if (status) {
        free(made);
        return status;
    }
    *bytes = made;
    *size = sizeof(header) + pipeline_bytes;
    header *head = *bytes;
    memcpy(head->magic, MAGIC, sizeof MAGIC);
    head->identity = identity_of(gpu);
    head->settings = nib_gpu_measured(gpu);
    head->checksum = checksum_of(made, *size);
    return NIB_OK;
}

// NULL if it has none.
static const char *find_fault(const nib_gpu *gpu, const uint8_t *bytes, size_t size, header *head) {
    if (size < sizeof *head)
        return "it is cut short";
    memcpy(head, bytes, sizeof *head);
    if (memcmp(head->magic, MAGIC, sizeof MAGIC) != 0 || head->checksum != checksum_of(bytes, size))
        return "it is damaged";
    if (head->identity != identity_of(gpu))
        return "it is from another GPU, driver, tuning or version of nibble";
    return nib_are_valid_settings(&head->settings) ? NULL : "it is damaged";
}

nib_status nib_gpu_load_cache(nib_gpu *gpu, const void *bytes, size_t size, bool *is_used, nib_error *err) {
    header head;
    if (is_used)
        *is_used = false;
    if (!bytes && size)
        return nib_fail(err, NIB_BAD_ARGUMENT, "load cache: bytes is NULL");
    const char *fault = find_fault(gpu, bytes, size, &head);
    if (fault) {
        char message[sizeof(nib_error)];
        snprintf(message, sizeof message, "ignoring the stored cache of pipelines and tuning: %s", fault);
        nib_gpu_warn(gpu, message);
        return NIB_OK;
    }
    if (gpu->ops->load_pipelines && size > sizeof head) {
        nib_mutex_lock(gpu->pipelines.compiling);
        nib_status status =
            gpu->ops->load_pipelines(gpu, (const uint8_t *)bytes + sizeof head, size - sizeof head, err);
        nib_mutex_unlock(gpu->pipelines.compiling);
        NIB_TRY(status);
    }
    nib_gpu_set_measured(gpu, &head.settings);
    if (is_used)
        *is_used = true;
    return NIB_OK;
}
