// Reading rows that lie evenly apart in a file.
#ifndef NIB_FORMATS_ROWS_H
#define NIB_FORMATS_ROWS_H

#include "formats/checkpoint.h"

// Row i has `size` bytes, from byte i * step * size of the place on. `bytes` is written in order, and never read.
nib_status nib_read_rows(nib_file_place place, size_t size, uint32_t step, nib_rows rows, uint8_t *bytes,
                         nib_error *err);

#endif
