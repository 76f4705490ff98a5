// Reading the arrays of a grouped tensor. The destination may be write-combined memory, so it is only ever written.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/source.h"
#include "formats/rows.h"

enum { PACKED_ROWS = 8 }; // some layouts keep so many together

// Where a tensor has only every other row, those count as its stored ones.
nib_rows nib_tensor_cover(const nib_tensor *tensor, nib_rows rows, uint32_t *skipped) {
    *skipped = 0;
    if (tensor->row_step > 1)
        return rows;
    rows.first += tensor->first_row;
    nib_rows cover = nib_cover_rows(rows, tensor->rope.head ? tensor->rope.head : PACKED_ROWS, tensor->stored_rows);
    *skipped = rows.first - cover.first;
    return cover;
}

static nib_status read_array(const nib_tensor *tensor, const nib_array *shape, nib_file_place place, nib_rows stored,
                             uint8_t *array, nib_error *err) {
    if (tensor->row_step > 1) {
        size_t size = (size_t)nib_array_bytes(shape, 1);
        place.offset += (uint64_t)tensor->first_row * size;
        return nib_read_rows(place, size, tensor->row_step, stored, array, err);
    }
    uint64_t offset = place.offset + nib_array_line_bytes(shape, stored.first);
    uint64_t stride = nib_array_line_bytes(shape, tensor->stored_rows);
    size_t size = (size_t)nib_array_line_bytes(shape, stored.count), lines = nib_array_lines(shape);
    size_t together = size == stride ? lines : 1;
    for (size_t line = 0; line < lines; line += together)
        NIB_TRY(nib_file_read(place.file, offset + line * stride, array + line * size, together * size, err));
    return NIB_OK;
}

// Gives each row its own copy of the scales that it shares with others.
static nib_status read_shared_scales(const nib_tensor *tensor, size_t size, nib_rows stored, uint8_t *array,
                                     nib_error *err) {
    const nib_file_place *place = &tensor->places[NIB_SCALES];
    uint8_t *scales = NIB_NEW(uint8_t, size);
    nib_status status = scales ? NIB_OK : nib_out_of_memory(err);
    if (scales && !place->file)
        memcpy(scales, &tensor->factor, sizeof tensor->factor);
    for (uint32_t i = 0, held = UINT32_MAX; i < stored.count && !status; i++) {
        uint32_t row =
            tensor->row_step > 1 ? tensor->first_row + (stored.first + i) * tensor->row_step : stored.first + i;
        if (place->file && row / tensor->scale_rows != held) {
            held = row / tensor->scale_rows;
            status = nib_file_read(place->file, place->offset + (uint64_t)held * size, scales, size, err);
        }
        memcpy(array + i * size, scales, size);
    }
    free(scales);
    return status;
}

static nib_status read_nested_scales(const nib_tensor *tensor, uint64_t first, size_t count, uint8_t *array,
                                     nib_error *err) {
    enum { TABLE_SIZE = 256, PIECE = 256 };
    const nib_nested_scales *nested = &tensor->nested;
    const nib_file_place *place = &tensor->places[NIB_SCALES];
    float table[TABLE_SIZE], scales[PIECE], outer;
    uint8_t codes[PIECE];
    NIB_TRY(nib_file_read(nested->table.file, nested->table.offset, table, sizeof table, err));
    for (size_t done = 0, size; done < count; done += size) {
        uint64_t at = first + done;
        size = (size_t)NIB_MIN(NIB_MIN(count - done, PIECE), nested->block - at % nested->block);
        NIB_TRY(nib_file_read(place->file, place->offset + at, codes, size, err));
        NIB_TRY(nib_file_read(nested->scales.file, nested->scales.offset + at / nested->block * sizeof outer, &outer,
                              sizeof outer, err));
        for (size_t i = 0; i < size; i++)
            scales[i] = table[codes[i]] * outer;
        for (size_t i = 0; i < size; i++) // apart, since bitsandbytes rounds the product
            scales[i] += nested->offset;
        memcpy(array + done * sizeof *scales, scales, size * sizeof *scales);
    }
    return NIB_OK;
}

nib_status nib_tensor_read_arrays(const nib_tensor *tensor, nib_rows stored, uint8_t *const *arrays, nib_error *err) {
    nib_array shapes[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, tensor->group_size, tensor->scale_type, shapes);
    for (size_t i = 0; i < NIB_ARRAYS && shapes[i].arrangement; i++) {
        const nib_array *shape = &shapes[i];
        if (i == NIB_SCALES && tensor->nested.block)
            NIB_TRY(read_nested_scales(tensor, (uint64_t)stored.first * shape->columns,
                                       (size_t)stored.count * shape->columns, arrays[i], err));
        else if (i == NIB_SCALES && tensor->scale_rows > 1)
            NIB_TRY(read_shared_scales(tensor, (size_t)nib_array_bytes(shape, 1), stored, arrays[i], err));
        else
            NIB_TRY(read_array(tensor, shape, tensor->places[i], stored, arrays[i], err));
    }
    return NIB_OK;
}
