// Writing a GGUF file. The keys are gathered in memory; tensors go from their files to the new one in bounded pieces.
#ifndef NIB_FORMATS_GGUF_WRITER_H
#define NIB_FORMATS_GGUF_WRITER_H

#include "formats/checkpoint.h"
#include "nibble/nibble.h"

typedef enum nib_gguf_kind {
    NIB_GGUF_U32 = 4,
    NIB_GGUF_I32 = 5,
    NIB_GGUF_F32 = 6,
    NIB_GGUF_BOOL = 7,
    NIB_GGUF_STRING = 8,
    NIB_GGUF_ARRAY = 9,
} nib_gguf_kind;

// Starts from zeros. Running out of memory is remembered, and reported by nib_gguf_write.
typedef struct nib_gguf_writer {
    uint8_t *header;
    size_t length, capacity, key_count, tensor_count;
    struct nib_gguf_entry *entries; // the tensors' parts
    size_t entry_count, entry_capacity;
    bool out_of_memory;
} nib_gguf_writer;

void nib_gguf_writer_free(nib_gguf_writer *writer);

void nib_gguf_set_u32(nib_gguf_writer *writer, const char *key, uint32_t value);
void nib_gguf_set_f32(nib_gguf_writer *writer, const char *key, float value);
void nib_gguf_set_bool(nib_gguf_writer *writer, const char *key, bool value);
void nib_gguf_set_text(nib_gguf_writer *writer, const char *key, const char *text);

// The caller puts the value, or the array's items, next. A string is its length in 8 bytes, and then its bytes.
void nib_gguf_start_key(nib_gguf_writer *writer, const char *key, nib_gguf_kind kind);
void nib_gguf_start_array(nib_gguf_writer *writer, const char *key, nib_gguf_kind kind, size_t count);
void nib_gguf_put_integer(nib_gguf_writer *writer, uint64_t value, size_t size);
void nib_gguf_put_bytes(nib_gguf_writer *writer, const void *bytes, size_t size);
void nib_gguf_put_string(nib_gguf_writer *writer, const char *bytes, size_t length);

typedef struct nib_gguf_shape {
    uint32_t rank, dims[3]; // fastest first
} nib_gguf_shape;

// Starts a tensor with its first part. Further parts follow it until they fill the shape. Names have under 64 bytes,
// and the files and `values` have to last until the file is written. `layout` is a float one, Q4_0 or Q8_0, that
// nib_tensor_read gives.
void nib_gguf_add_tensor(nib_gguf_writer *writer, const char *name, nib_gguf_shape shape, const nib_tensor *part,
                         nib_layout layout);
void nib_gguf_add_part(nib_gguf_writer *writer, const nib_tensor *part, nib_layout layout);
void nib_gguf_add_floats(nib_gguf_writer *writer, const char *name, const float *values, uint32_t count);

// Call it once. It leaves committing to the caller. Refuses weights that are not finite, or too large for their layout.
// Of `options`, only `progress` is used.
nib_status nib_gguf_write(nib_gguf_writer *writer, nib_new_file *file, const nib_write_options *options,
                          nib_error *err);

#endif
