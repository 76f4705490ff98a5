#include "formats/gguf/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/half.h"
#include "base/layouts.h"
#include "base/system.h"

enum {
    VERSION = 3,
    // The preamble is the magic word, the version, and the counts of tensors and of keys.
    TENSOR_COUNT_AT = 8,
    KEY_COUNT_AT = 16,
    PREAMBLE_BYTES = 24,
    ALIGNMENT = 32, // of each tensor's data: GGUF's default
    // Rows are converted in this many pieces at once, a thread for each.
    PIECES = 8,
    PIECE_BYTES = 1 << 20,
};

// In the top 16 bits of a float. One whose exponent has every bit set is not finite.
enum { F16_EXPONENT = 0x7C00, F32_EXPONENT = 0x7F80 };

static const struct {
    uint32_t ggml_type;
    uint32_t exponent_at, exponent; // the byte of a block where those 16 bits of its value or scale are, and the mask
} types[] = {
    [NIB_LAYOUT_F32] = {.ggml_type = 0, .exponent_at = 2, .exponent = F32_EXPONENT},
    [NIB_LAYOUT_F16] = {.ggml_type = 1, .exponent = F16_EXPONENT},
    [NIB_LAYOUT_BF16] = {.ggml_type = 30, .exponent = F32_EXPONENT},
    [NIB_LAYOUT_Q4_0] = {.ggml_type = 2, .exponent = F16_EXPONENT},
    [NIB_LAYOUT_Q8_0] = {.ggml_type = 8, .exponent = F16_EXPONENT},
};

typedef struct nib_gguf_entry {
    char name[64];
    nib_tensor tensor;
    const float *values; // if set, these are the data, and not `tensor`
    nib_layout layout;
    nib_gguf_shape shape; // all zeros if it goes on with the tensor before
} entry;

void nib_gguf_writer_free(nib_gguf_writer *writer) {
    free(writer->header);
    free(writer->entries);
}

void nib_gguf_put_bytes(nib_gguf_writer *writer, const void *bytes, size_t size) {
    writer->out_of_memory |= !NIB_RESERVE(writer->header, writer->capacity, writer->length + size);
    if (writer->out_of_memory || size == 0)
        return;
    memcpy(writer->header + writer->length, bytes, size);
    writer->length += size;
}

static void store_integer(uint8_t *bytes, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

void nib_gguf_put_integer(nib_gguf_writer *writer, uint64_t value, size_t size) {
    uint8_t bytes[8];
    store_integer(bytes, value, sizeof bytes);
    nib_gguf_put_bytes(writer, bytes, size);
}

void nib_gguf_put_string(nib_gguf_writer *writer, const char *bytes, size_t length) {
    nib_gguf_put_integer(writer, length, 8);
    nib_gguf_put_bytes(writer, bytes, length);
}

void nib_gguf_start_key(nib_gguf_writer *writer, const char *key, nib_gguf_kind kind) {
    writer->key_count++;
    nib_gguf_put_string(writer, key, strlen(key));
    nib_gguf_put_integer(writer, kind, 4);
}

void nib_gguf_start_array(nib_gguf_writer *writer, const char *key, nib_gguf_kind kind, size_t count) {
    nib_gguf_start_key(writer, key, NIB_GGUF_ARRAY);
    nib_gguf_put_integer(writer, kind, 4);
    nib_gguf_put_integer(writer, count, 8);
}

void nib_gguf_set_u32(nib_gguf_writer *writer, const char *key, uint32_t value) {
    nib_gguf_start_key(writer, key, NIB_GGUF_U32);
    nib_gguf_put_integer(writer, value, 4);
}

void nib_gguf_set_f32(nib_gguf_writer *writer, const char *key, float value) {
    nib_gguf_start_key(writer, key, NIB_GGUF_F32);
    nib_gguf_put_integer(writer, nib_float_bits(value), 4);
}

void nib_gguf_set_bool(nib_gguf_writer *writer, const char *key, bool value) {
    nib_gguf_start_key(writer, key, NIB_GGUF_BOOL);
    nib_gguf_put_integer(writer, value, 1);
}

void nib_gguf_set_text(nib_gguf_writer *writer, const char *key, const char *text) {
    nib_gguf_start_key(writer, key, NIB_GGUF_STRING);
    nib_gguf_put_string(writer, text, strlen(text));
}

static void add_entry(nib_gguf_writer *writer, const char *name, entry added) {
    snprintf(added.name, sizeof added.name, "%s", name);
    writer->out_of_memory |= !NIB_RESERVE(writer->entries, writer->entry_capacity, writer->entry_count + 1);
    if (!writer->out_of_memory)
        writer->entries[writer->entry_count++] = added;
}

void nib_gguf_add_tensor(nib_gguf_writer *writer, const char *name, nib_gguf_shape shape, const nib_tensor *part,
                         nib_layout layout) {
    add_entry(writer, name, (entry){.tensor = *part, .layout = layout, .shape = shape});
}

void nib_gguf_add_part(nib_gguf_writer *writer, const nib_tensor *part, nib_layout layout) {
    add_entry(writer, "", (entry){.tensor = *part, .layout = layout});
}

void nib_gguf_add_floats(nib_gguf_writer *writer, const char *name, const float *values, uint32_t count) {
    add_entry(writer, name,
              (entry){.tensor = {.rows = 1, .cols = count},
                      .values = values,
                      .layout = NIB_LAYOUT_F32,
                      .shape = {.rank = 1, .dims = {count}}});
}

static size_t row_size(const entry *e) {
    const nib_layout_traits *traits = nib_layout_traits_of(e->layout);
    return (size_t)(e->tensor.cols / traits->block_values) * traits->block_bytes;
}

// Returns the size of the data.
static uint64_t put_records(nib_gguf_writer *writer) {
    uint64_t offset = 0;
    for (const entry *e = writer->entries; e < writer->entries + writer->entry_count; e++) {
        if (e->shape.rank) {
            offset = NIB_ROUND_UP(offset, ALIGNMENT);
            nib_gguf_put_string(writer, e->name, strlen(e->name));
            nib_gguf_put_integer(writer, e->shape.rank, 4);
            for (uint32_t i = 0; i < e->shape.rank; i++)
                nib_gguf_put_integer(writer, e->shape.dims[i], 8);
            nib_gguf_put_integer(writer, types[e->layout].ggml_type, 4);
            nib_gguf_put_integer(writer, offset, 8);
            writer->tensor_count++;
        }
        offset += (uint64_t)e->tensor.rows * row_size(e);
    }
    return NIB_ROUND_UP(offset, ALIGNMENT);
}

// The file being written, and the rows that threads are converting for it.
typedef struct stream {
    nib_new_file *file;
    const nib_write_options *options;
    uint64_t done, total;
    const entry *entry;
    uint32_t first_row, rows, piece_rows;
    uint8_t *bytes;
    size_t capacity;
    nib_error errors[PIECES];
} stream;

static nib_status emit(stream *s, const void *bytes, size_t size, nib_error *err) {
    NIB_TRY(nib_new_file_write(s->file, bytes, size, err));
    s->done += size;
    nib_status status = s->options->progress ? s->options->progress(s->options->user, s->done, s->total) : NIB_OK;
    return status ? nib_fail(err, status, "writing was stopped, and no file is left") : NIB_OK;
}

static nib_status pad(stream *s, nib_error *err) {
    static const uint8_t zeros[ALIGNMENT];
    return emit(s, zeros, (size_t)(NIB_ROUND_UP(s->done, ALIGNMENT) - s->done), err);
}

static void convert_piece(void *user, size_t index) {
    stream *s = user;
    const entry *e = s->entry;
    uint32_t start = (uint32_t)index * s->piece_rows, rows = NIB_MIN(s->piece_rows, s->rows - start);
    uint8_t *bytes = s->bytes + start * row_size(e);
    if (nib_tensor_read(&e->tensor, s->first_row + start, rows, e->layout, bytes, &s->errors[index]))
        return;
    const nib_layout_traits *traits = nib_layout_traits_of(e->layout);
    uint32_t mask = types[e->layout].exponent;
    for (size_t at = types[e->layout].exponent_at, end = rows * row_size(e); at < end; at += traits->block_bytes) {
        if (((uint32_t)(bytes[at] | bytes[at + 1] << 8) & mask) == mask) {
            nib_error_set(&s->errors[index], NIB_BAD_FILE, "tensor %s has a value that is not finite as %s",
                          e->tensor.name, traits->name);
            return;
        }
    }
}

static nib_status write_tensor(stream *s, const entry *e, nib_error *err) {
    size_t size = row_size(e);
    if (e->values)
        return emit(s, e->values, size, err);
    s->entry = e;
    s->piece_rows = (uint32_t)NIB_DIV_UP(PIECE_BYTES, size);
    for (s->first_row = 0; s->first_row < e->tensor.rows; s->first_row += s->rows) {
        s->rows = NIB_MIN(PIECES * s->piece_rows, e->tensor.rows - s->first_row);
        if (!NIB_RESERVE(s->bytes, s->capacity, s->rows * size))
            return nib_out_of_memory(err);
        nib_parallel_for(NIB_DIV_UP(s->rows, s->piece_rows), PIECES, convert_piece, s);
        for (size_t i = 0; i < PIECES; i++)
            if (s->errors[i].status)
                return nib_fail(err, s->errors[i].status, "%s", s->errors[i].message);
        NIB_TRY(emit(s, s->bytes, s->rows * size, err));
    }
    return NIB_OK;
}

static nib_status write_all(const nib_gguf_writer *writer, stream *s, nib_error *err) {
    uint8_t preamble[PREAMBLE_BYTES] = {'G', 'G', 'U', 'F', VERSION};
    store_integer(preamble + TENSOR_COUNT_AT, writer->tensor_count, 8);
    store_integer(preamble + KEY_COUNT_AT, writer->key_count, 8);
    NIB_TRY(emit(s, preamble, sizeof preamble, err));
    NIB_TRY(emit(s, writer->header, writer->length, err));
    for (size_t i = 0; i < writer->entry_count; i++) {
        if (writer->entries[i].shape.rank)
            NIB_TRY(pad(s, err));
        NIB_TRY(write_tensor(s, &writer->entries[i], err));
    }
    return pad(s, err);
}

nib_status nib_gguf_write(nib_gguf_writer *writer, nib_new_file *file, const nib_write_options *options,
                          nib_error *err) {
    stream s = {.file = file, .options = options, .total = put_records(writer)};
    if (writer->out_of_memory)
        return nib_out_of_memory(err);
    s.total += NIB_ROUND_UP(PREAMBLE_BYTES + writer->length, ALIGNMENT);
    nib_status status = write_all(writer, &s, err);
    free(s.bytes);
    return status;
}
