// numpy's .npy files: arrays of 32- and 64-bit numbers with one or two axes. In memory an array is always row by row
// and in the host's byte order.
#ifndef NIB_APPS_COMMON_NPY_H
#define NIB_APPS_COMMON_NPY_H

#include "nibble/file.h"

typedef struct npy_dtype {
    char kind;     // 'u', 'i' or 'f'
    uint32_t size; // 4 or 8
    bool big_endian;
} npy_dtype;

#define NPY_F32 ((npy_dtype){'f', 4, false})
#define NPY_U32 ((npy_dtype){'u', 4, false})

typedef struct npy_shape {
    uint32_t axes; // 1 or 2; with 1, rows is 1
    uint64_t rows, cols;
} npy_shape;

typedef struct npy_array {
    npy_dtype dtype;
    npy_shape shape;
    void *data; // to be freed
} npy_array;

// Format versions 1 to 3, in either byte order, and in C's or Fortran's order of axes.
nib_status npy_read(const char *path, npy_array *array, nib_error *err);

// A file is its header and then all its values, in any number of pieces. Writing leaves them in the file's byte order.
nib_status npy_write_header(nib_new_file *file, npy_dtype dtype, npy_shape shape, nib_error *err);
nib_status npy_write_values(nib_new_file *file, npy_dtype dtype, void *values, size_t count, nib_error *err);

#endif
