#include "formats/gguf/gguf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/half.h"

enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, TYPE_COUNT };

// For a string, the least that it takes.
static const uint8_t type_sizes[TYPE_COUNT] = {
    [U8] = 1,  [I8] = 1,   [U16] = 2,    [I16] = 2, [U32] = 4, [I32] = 4,
    [F32] = 4, [BOOL] = 1, [STRING] = 8, [U64] = 8, [I64] = 8, [F64] = 8,
};

struct nib_gguf_value {
    char *key; // first, for compare_names
    const nib_gguf *gguf;
    bool is_array;
    uint32_t type, count; // of the items; a lone value is one item
    uint32_t at;          // numbers: where they start in the header
    uint32_t *strings;    // strings: where each starts
};

// What earlier parts have left of the limits.
typedef struct allowance {
    size_t header;
    uint32_t keys, tensors;
} allowance;

struct nib_gguf {
    allowance allowed;
    nib_file *file;
    // The start of the file. It moves as it grows, so values hold offsets. Each string is rewritten in place as a
    // native u32 length, its bytes and a NUL.
    uint8_t *header;
    size_t loaded, capacity, position;
    nib_gguf_value *values;
    nib_gguf_tensor *tensors;
    size_t value_count, tensor_count;
};

static uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

// Makes sure that the next `size` bytes are in memory.
static nib_status load(nib_gguf *gguf, uint64_t size, nib_error *err) {
    enum { READ_AHEAD = 256 << 10 };
    uint64_t end = nib_sat_add(gguf->position, size), file_size = nib_file_size(gguf->file);
    if (end <= gguf->loaded)
        return NIB_OK;
    const char *path = nib_file_path(gguf->file);
    if (end > file_size)
        return nib_fail(err, NIB_BAD_FILE, "%s is cut short or damaged: it ends at byte %" PRIu64 ", inside its header",
                        path, file_size);
    if (end > gguf->allowed.header)
        return nib_fail(err, NIB_BAD_FILE, "%s takes the header past the limit of %d MiB", path,
                        NIB_GGUF_MAX_HEADER >> 20);
    uint64_t ahead = NIB_MIN(end, READ_AHEAD); // little for a small header, since a model may have hundreds
    size_t wanted = (size_t)NIB_MIN(NIB_MIN(end + ahead, file_size), gguf->allowed.header);
    if (!NIB_RESERVE(gguf->header, gguf->capacity, wanted))
        return nib_out_of_memory(err);
    NIB_TRY(nib_file_read(gguf->file, gguf->loaded, gguf->header + gguf->loaded, wanted - gguf->loaded, err));
    gguf->loaded = wanted;
    return NIB_OK;
}

static nib_status take_integer(nib_gguf *gguf, size_t size, uint64_t *value, nib_error *err) {
    NIB_TRY(load(gguf, size, err));
    *value = little_endian(gguf->header + gguf->position, size);
    gguf->position += size;
    return NIB_OK;
}

static nib_status take_count(nib_gguf *gguf, size_t size, uint32_t limit, const char *what, uint32_t *count,
                             nib_error *err) {
    uint64_t value;
    NIB_TRY(take_integer(gguf, size, &value, err));
    if (value > limit)
        return nib_fail(err, NIB_BAD_FILE, "%s claims %" PRIu64 " %s, more than the limit of %" PRIu32,
                        nib_file_path(gguf->file), value, what, limit);
    *count = (uint32_t)value;
    return NIB_OK;
}

// Of keys or tensors: `left` is what the earlier parts have left of `limit`.
static nib_status take_share(nib_gguf *gguf, uint32_t limit, uint32_t left, const char *what, uint32_t *count,
                             nib_error *err) {
    NIB_TRY(take_count(gguf, 8, limit, what, count, err));
    if (*count > left)
        return nib_fail(err, NIB_BAD_FILE, "%s takes the model past the limit of %" PRIu32 " %s",
                        nib_file_path(gguf->file), limit, what);
    return NIB_OK;
}

static nib_status take_string(nib_gguf *gguf, uint32_t *at, nib_error *err) {
    *at = (uint32_t)gguf->position;
    uint64_t claimed;
    NIB_TRY(take_integer(gguf, 8, &claimed, err));
    NIB_TRY(load(gguf, claimed, err));
    uint32_t length = (uint32_t)claimed;
    uint8_t *start = gguf->header + *at;
    memcpy(start, &length, sizeof length);
    memmove(start + sizeof length, start + 8, length);
    start[sizeof length + length] = '\0';
    gguf->position += length;
    return NIB_OK;
}

static const char *string_at(const nib_gguf *gguf, uint32_t at, size_t *length) {
    uint32_t stored;
    memcpy(&stored, gguf->header + at, sizeof stored);
    if (length)
        *length = stored;
    return (const char *)gguf->header + at + sizeof stored;
}

static nib_status take_name(nib_gguf *gguf, char **name, nib_error *err) {
    uint32_t at;
    NIB_TRY(take_string(gguf, &at, err));
    size_t length;
    const char *text = string_at(gguf, at, &length);
    if (length == 0 || strlen(text) != length)
        return nib_fail(err, NIB_BAD_FILE, "%s is damaged: the name at byte %" PRIu32 " is empty or holds a NUL",
                        nib_file_path(gguf->file), at);
    *name = nib_copy_text(text, length);
    return *name ? NIB_OK : nib_out_of_memory(err);
}

static nib_status take_value(nib_gguf *gguf, nib_gguf_value *value, nib_error *err) {
    *value = (nib_gguf_value){.gguf = gguf, .count = 1};
    NIB_TRY(take_name(gguf, &value->key, err));
    uint64_t type;
    NIB_TRY(take_integer(gguf, 4, &type, err));
    value->is_array = type == ARRAY;
    if (value->is_array) {
        NIB_TRY(take_integer(gguf, 4, &type, err));
        NIB_TRY(take_count(gguf, 8, NIB_GGUF_MAX_ITEMS, "items in an array", &value->count, err));
    }
    if (type == ARRAY)
        return nib_fail(err, NIB_UNSUPPORTED, "%s holds an array of arrays, %s, which nibble does not read",
                        nib_file_path(gguf->file), value->key);
    if (type >= TYPE_COUNT)
        return nib_fail(err, NIB_BAD_FILE, "%s is damaged: key %s has the unknown type %" PRIu64,
                        nib_file_path(gguf->file), value->key, type);
    value->type = (uint32_t)type;
    value->at = (uint32_t)gguf->position;
    size_t least_size = (size_t)value->count * type_sizes[type];
    NIB_TRY(load(gguf, least_size, err));
    if (type != STRING) {
        gguf->position += least_size;
        return NIB_OK;
    }
    value->strings = NIB_NEW(uint32_t, value->count);
    if (!value->strings)
        return nib_out_of_memory(err);
    for (uint32_t i = 0; i < value->count; i++)
        NIB_TRY(take_string(gguf, &value->strings[i], err));
    return NIB_OK;
}

static nib_status take_tensor(nib_gguf *gguf, nib_gguf_tensor *tensor, nib_error *err) {
    char *name;
    NIB_TRY(take_name(gguf, &name, err));
    *tensor = (nib_gguf_tensor){.name = name, .dims = {1, 1, 1, 1}};
    uint32_t rank;
    NIB_TRY(take_count(gguf, 4, NIB_GGUF_MAX_RANK, "dimensions for a tensor", &rank, err));
    for (uint32_t i = 0; i < rank; i++)
        NIB_TRY(take_integer(gguf, 8, &tensor->dims[i], err));
    uint64_t type;
    NIB_TRY(take_integer(gguf, 4, &type, err));
    tensor->type = (uint32_t)type;
    return take_integer(gguf, 8, &tensor->offset, err);
}

// For structs whose first member is their name.
static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static nib_status sort_by_name(const nib_gguf *gguf, void *items, size_t count, size_t size, nib_error *err) {
    qsort(items, count, size, compare_names);
    for (size_t i = 1; i < count; i++) {
        const void *item = (const char *)items + i * size;
        if (compare_names((const char *)item - size, item) == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s is damaged: it lists %s twice", nib_file_path(gguf->file),
                            *(const char *const *)item);
    }
    return NIB_OK;
}

static nib_status take_version(nib_gguf *gguf, nib_error *err) {
    const char *path = nib_file_path(gguf->file);
    uint64_t magic, version;
    NIB_TRY(take_integer(gguf, 4, &magic, err));
    if (magic != little_endian((const uint8_t *)"GGUF", 4))
        return nib_fail(err, NIB_BAD_FILE, "%s is not a GGUF file", path);
    NIB_TRY(take_integer(gguf, 4, &version, err));
    if (version != 0 && (version & 0xFFFF) == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%s is a big-endian GGUF file; nibble reads little-endian ones", path);
    if (version != 2 && version != 3)
        return nib_fail(err, NIB_UNSUPPORTED, "%s is GGUF version %" PRIu64 "; nibble reads 2 and 3", path, version);
    return NIB_OK;
}

// The records count from the start of the data, which is known only once they have all been read.
static nib_status place_tensors(nib_gguf *gguf, nib_error *err) {
    const char *path = nib_file_path(gguf->file);
    const nib_gguf_value *value = nib_gguf_get(gguf, "general.alignment");
    int64_t given = 32;
    if (value && (!nib_gguf_integer(value, &given) || given < 1 || (given & (given - 1)) != 0))
        return nib_fail(err, NIB_BAD_FILE, "%s is damaged: general.alignment is not a power of two", path);
    uint64_t alignment = (uint64_t)given, data = NIB_ROUND_UP(gguf->position, alignment);
    for (size_t i = 0; i < gguf->tensor_count; i++) {
        nib_gguf_tensor *tensor = &gguf->tensors[i];
        if (tensor->offset % alignment != 0)
            return nib_fail(err, NIB_BAD_FILE, "%s is damaged: tensor %s is not aligned to %" PRIu64 " bytes", path,
                            tensor->name, alignment);
        tensor->offset = nib_sat_add(tensor->offset, data);
    }
    return NIB_OK;
}

static nib_status read_header(nib_gguf *gguf, const nib_source *source, const char *path, nib_error *err) {
    NIB_TRY(nib_file_open(source, path, &gguf->file, err));
    NIB_TRY(take_version(gguf, err));
    uint32_t tensors, keys;
    NIB_TRY(take_share(gguf, NIB_GGUF_MAX_TENSORS, gguf->allowed.tensors, "tensors", &tensors, err));
    NIB_TRY(take_share(gguf, NIB_GGUF_MAX_KEYS, gguf->allowed.keys, "keys", &keys, err));
    gguf->values = NIB_NEW(nib_gguf_value, keys);
    gguf->tensors = NIB_NEW(nib_gguf_tensor, tensors);
    if (!gguf->values || !gguf->tensors)
        return nib_out_of_memory(err);
    while (gguf->value_count < keys)
        NIB_TRY(take_value(gguf, &gguf->values[gguf->value_count++], err));
    while (gguf->tensor_count < tensors)
        NIB_TRY(take_tensor(gguf, &gguf->tensors[gguf->tensor_count++], err));
    NIB_TRY(sort_by_name(gguf, gguf->values, keys, sizeof *gguf->values, err));
    NIB_TRY(sort_by_name(gguf, gguf->tensors, tensors, sizeof *gguf->tensors, err));
    return place_tensors(gguf, err);
}

static allowance left_by(const nib_gguf *gguf) {
    if (!gguf)
        return (allowance){NIB_GGUF_MAX_HEADER, NIB_GGUF_MAX_KEYS, NIB_GGUF_MAX_TENSORS};
    return (allowance){gguf->allowed.header - gguf->position, gguf->allowed.keys - (uint32_t)gguf->value_count,
                       gguf->allowed.tensors - (uint32_t)gguf->tensor_count};
}

nib_status nib_gguf_open(const nib_source *source, const char *path, nib_gguf **gguf, nib_error *err) {
    return nib_gguf_open_after(NULL, source, path, gguf, err);
}

nib_status nib_gguf_open_after(const nib_gguf *previous, const nib_source *source, const char *path, nib_gguf **gguf,
                               nib_error *err) {
    *gguf = NIB_NEW(nib_gguf, 1);
    if (!*gguf)
        return nib_out_of_memory(err);
    (*gguf)->allowed = left_by(previous);
    nib_status status = read_header(*gguf, source, path, err);
    if (status != NIB_OK) {
        nib_gguf_close(*gguf);
        *gguf = NULL;
    }
    return status;
}

void nib_gguf_close(nib_gguf *gguf) {
    if (!gguf)
        return;
    for (size_t i = 0; i < gguf->value_count; i++) {
        free(gguf->values[i].key);
        free(gguf->values[i].strings);
    }
    for (size_t i = 0; i < gguf->tensor_count; i++)
        free((char *)gguf->tensors[i].name);
    free(gguf->values);
    free(gguf->tensors);
    free(gguf->header);
    nib_file_close(gguf->file);
    free(gguf);
}

const nib_file *nib_gguf_file(const nib_gguf *gguf) {
    return gguf->file;
}

const nib_gguf_tensor *nib_gguf_tensors(const nib_gguf *gguf, size_t *count) {
    *count = gguf->tensor_count;
    return gguf->tensors;
}

const nib_gguf_value *nib_gguf_get(const nib_gguf *gguf, const char *key) {
    return bsearch((const void *)&key, gguf->values, gguf->value_count, sizeof *gguf->values, compare_names);
}

const char *nib_gguf_key_under(const nib_gguf *gguf, const char *prefix) {
    for (size_t i = 0; i < gguf->value_count; i++)
        if (strncmp(gguf->values[i].key, prefix, strlen(prefix)) == 0)
            return gguf->values[i].key;
    return NULL;
}

static bool is_lone(const nib_gguf_value *value) {
    return value && !value->is_array;
}

static uint64_t item_bits(const nib_gguf_value *value, size_t index) {
    size_t size = type_sizes[value->type];
    return little_endian(value->gguf->header + value->at + index * size, size);
}

static bool integer_item(const nib_gguf_value *value, size_t index, int64_t *integer) {
    uint32_t type = value->type;
    bool is_signed = type == I8 || type == I16 || type == I32 || type == I64;
    if (!is_signed && type != U8 && type != U16 && type != U32 && type != U64)
        return false;
    uint64_t bits = item_bits(value, index), sign = is_signed ? (uint64_t)1 << (8 * type_sizes[type] - 1) : 0;
    if (type == U64 && bits > INT64_MAX)
        return false;
    *integer = (int64_t)((bits ^ sign) - sign);
    return true;
}

static bool number_item(const nib_gguf_value *value, size_t index, double *number) {
    int64_t integer;
    if (value->type == F32) {
        *number = nib_bits_float((uint32_t)item_bits(value, index));
    } else if (value->type == F64) {
        uint64_t bits = item_bits(value, index);
        memcpy(number, &bits, sizeof bits);
    } else if (integer_item(value, index, &integer)) {
        *number = (double)integer;
    } else {
        return false;
    }
    return true;
}

static const char *string_item(const nib_gguf_value *value, bool present, size_t index, size_t *length) {
    if (length)
        *length = 0;
    return present && value->type == STRING ? string_at(value->gguf, value->strings[index], length) : NULL;
}

bool nib_gguf_integer(const nib_gguf_value *value, int64_t *integer) {
    return is_lone(value) && integer_item(value, 0, integer);
}

bool nib_gguf_number(const nib_gguf_value *value, double *number) {
    return is_lone(value) && number_item(value, 0, number);
}

bool nib_gguf_bool(const nib_gguf_value *value, bool *truth) {
    if (!is_lone(value) || value->type != BOOL)
        return false;
    *truth = item_bits(value, 0) != 0;
    return true;
}

const char *nib_gguf_string(const nib_gguf_value *value, size_t *length) {
    return string_item(value, is_lone(value), 0, length);
}

bool nib_gguf_equals(const nib_gguf_value *value, const char *text) {
    size_t length;
    const char *string = nib_gguf_string(value, &length);
    return string && length == strlen(text) && memcmp(string, text, length) == 0;
}

size_t nib_gguf_count(const nib_gguf_value *array) {
    return array && array->is_array ? array->count : 0;
}

bool nib_gguf_integer_at(const nib_gguf_value *array, size_t index, int64_t *integer) {
    return index < nib_gguf_count(array) && integer_item(array, index, integer);
}

bool nib_gguf_bool_at(const nib_gguf_value *array, size_t index, bool *truth) {
    int64_t integer;
    if (index >= nib_gguf_count(array) || (array->type != BOOL && !integer_item(array, index, &integer)))
        return false;
    *truth = item_bits(array, index) != 0;
    return true;
}

bool nib_gguf_number_at(const nib_gguf_value *array, size_t index, double *number) {
    return index < nib_gguf_count(array) && number_item(array, index, number);
}

const char *nib_gguf_string_at(const nib_gguf_value *array, size_t index, size_t *length) {
    return string_item(array, index < nib_gguf_count(array), index, length);
}
