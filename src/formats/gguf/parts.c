// Opening a GGUF file, and the other parts of one that is split: NAME-00001-of-00003.gguf and so on.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "formats/reader.h"

enum { SUFFIX_LENGTH = sizeof "-00001-of-00003.gguf" - 1 };

static int64_t integer_or(const nib_gguf *gguf, const char *key, int64_t fallback) {
    int64_t integer;
    return nib_gguf_integer(nib_gguf_get(gguf, key), &integer) ? integer : fallback;
}

static nib_status open_part(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    NIB_TRY(nib_refuse_lookalike(checkpoint->source, path, err));
    const nib_gguf *previous = checkpoint->part_count ? checkpoint->parts[checkpoint->part_count - 1] : NULL;
    NIB_TRY(nib_gguf_open_after(previous, checkpoint->source, path, &checkpoint->parts[checkpoint->part_count], err));
    checkpoint->part_count++;
    return NIB_OK;
}

// `path` is the first part's, and is overwritten.
static nib_status open_later_parts(nib_checkpoint *checkpoint, char *path, uint16_t count, nib_error *err) {
    char suffix[SUFFIX_LENGTH + 1];
    size_t length = strlen(path);
    snprintf(suffix, sizeof suffix, "-00001-of-%05u.gguf", count);
    if (length < SUFFIX_LENGTH || strcmp(path + length - SUFFIX_LENGTH, suffix) != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s is the first of %u parts, so its name has to end in %s", path, count,
                        suffix);
    for (uint16_t part = 1; part < count; part++) {
        snprintf(path + length - SUFFIX_LENGTH, sizeof suffix, "-%05u-of-%05u.gguf", (uint16_t)(part + 1), count);
        if (nib_source_kind_of(checkpoint->source, path) == NIB_PATH_MISSING)
            return nib_fail(err, NIB_IO_ERROR, "part %u of %u is missing: %s does not exist", part + 1, count, path);
        NIB_TRY(open_part(checkpoint, path, err));
        const nib_gguf *gguf = checkpoint->parts[part];
        if (integer_or(gguf, "split.no", -1) != part || integer_or(gguf, "split.count", -1) != count)
            return nib_fail(err, NIB_BAD_FILE, "%s is not part %u of %u, as its name says", path, part + 1, count);
    }
    return NIB_OK;
}

nib_status nib_open_gguf_parts(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    NIB_TRY(open_part(checkpoint, path, err));
    int64_t count = integer_or(checkpoint->parts[0], "split.count", 1);
    if (count <= 1)
        return NIB_OK;
    if (count > NIB_MAX_SHARDS)
        return nib_fail(err, NIB_BAD_FILE, "%s is one of %" PRId64 " parts, past the limit of %d", path, count,
                        NIB_MAX_SHARDS);
    if (integer_or(checkpoint->parts[0], "split.no", 0) != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s is a later part of a split GGUF file: give the first", path);
    char *copy = nib_copy_text(path, strlen(path));
    nib_status status = copy ? open_later_parts(checkpoint, copy, (uint16_t)count, err) : nib_out_of_memory(err);
    free(copy);
    return status;
}
