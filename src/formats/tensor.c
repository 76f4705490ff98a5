// Reading a tensor's rows. The destination may be write-combined memory, so it is only ever written, and in order.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/blocks.h"
#include "base/error.h"
#include "base/file.h"
#include "base/layouts.h"
#include "formats/checkpoint.h"

enum { PIECE_VALUES = 32 << 10 }; // a piece's three forms stay in the processor's cache

static size_t row_size(nib_layout layout, uint32_t cols) {
    const nib_layout_traits *traits = nib_layout_traits_of(layout);
    return (size_t)(cols / traits->block_values) * traits->block_bytes;
}

static nib_status read_as_stored(const nib_tensor *tensor, uint32_t first_row, uint32_t count, uint8_t *bytes,
                                 nib_error *err) {
    size_t size = row_size(tensor->layout, tensor->cols);
    uint32_t head = tensor->rope_head;
    const nib_file *file = tensor->places[NIB_DATA].file;
    uint64_t offset = tensor->places[NIB_DATA].offset + (uint64_t)tensor->first_row * size;
    if (head == 0)
        return nib_file_read(file, offset + (uint64_t)first_row * size, bytes, count * size, err);
    for (uint32_t row = first_row; row < first_row + count; row++, bytes += size) {
        uint64_t stored_row = row - row % head + row % 2 * (head / 2) + row % head / 2;
        NIB_TRY(nib_file_read(file, offset + stored_row * size, bytes, size, err));
    }
    return NIB_OK;
}

static nib_status read_converted(const nib_tensor *tensor, uint32_t first_row, uint32_t count, nib_layout layout,
                                 uint8_t *bytes, nib_error *err) {
    uint32_t piece_rows = NIB_MIN(NIB_DIV_UP(PIECE_VALUES, tensor->cols), count);
    size_t piece_values = (size_t)piece_rows * tensor->cols, size = row_size(layout, tensor->cols);
    float *values = NIB_NEW(float, 2 * piece_values);
    if (!values)
        return nib_out_of_memory(err);
    uint8_t *packed = (uint8_t *)(values + piece_values); // no layout is larger than f32
    nib_status status = NIB_OK;
    for (uint32_t done = 0; done < count; done += piece_rows) {
        uint32_t rows = NIB_MIN(piece_rows, count - done);
        status = read_as_stored(tensor, first_row + done, rows, packed, err);
        if (status != NIB_OK)
            break;
        nib_blocks_decode(tensor->layout, packed, (size_t)rows * tensor->cols, values);
        for (size_t i = 0; tensor->lacks_one && i < rows; i++)
            values[i] += 1;
        if (layout != NIB_LAYOUT_F32)
            nib_blocks_encode(layout, values, (size_t)rows * tensor->cols, packed);
        memcpy(bytes + done * size, layout == NIB_LAYOUT_F32 ? (uint8_t *)values : packed, rows * size);
    }
    free(values);
    return status;
}

static bool can_convert(const nib_tensor *tensor, nib_layout layout) {
    if (layout != NIB_LAYOUT_Q4_0 && layout != NIB_LAYOUT_Q8_0)
        return layout == NIB_LAYOUT_F32;
    return nib_layout_traits_of(tensor->layout)->block_values == 1 &&
           tensor->cols % nib_layout_traits_of(layout)->block_values == 0;
}

nib_status nib_tensor_read(const nib_tensor *tensor, uint32_t first_row, uint32_t count, nib_layout layout, void *bytes,
                           nib_error *err) {
    if (first_row > tensor->rows || count > tensor->rows - first_row)
        return nib_fail(err, NIB_BAD_ARGUMENT, "tensor %s has %" PRIu32 " rows, not %" PRIu32 " from row %" PRIu32,
                        tensor->name, tensor->rows, count, first_row);
    if (layout == tensor->layout && !tensor->lacks_one)
        return read_as_stored(tensor, first_row, count, bytes, err);
    if (can_convert(tensor, layout))
        return read_converted(tensor, first_row, count, layout, bytes, err);
    const nib_layout_traits *wanted = nib_layout_traits_of(layout);
    return nib_fail(err, NIB_BAD_ARGUMENT, "tensor %s is %s with rows of %" PRIu32 ", and cannot be read as %s",
                    tensor->name, nib_layout_traits_of(tensor->layout)->name, tensor->cols,
                    wanted ? wanted->name : "an unknown layout");
}

nib_rows nib_tensor_cover(const nib_tensor *tensor, nib_rows rows, uint32_t *skipped) {
    rows.first += tensor->first_row;
    nib_rows cover = nib_cover_rows(rows, tensor->rope_head ? tensor->rope_head : 8, tensor->stored_rows);
    *skipped = rows.first - cover.first;
    return cover;
}

nib_status nib_tensor_read_arrays(const nib_tensor *tensor, nib_rows stored, uint8_t *const *arrays, nib_error *err) {
    nib_array shapes[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, tensor->group_size, tensor->scale_type, shapes);
    for (size_t i = 0; i < NIB_ARRAYS; i++) {
        uint64_t offset = tensor->places[i].offset + nib_array_line_bytes(&shapes[i], stored.first);
        uint64_t stride = nib_array_line_bytes(&shapes[i], tensor->stored_rows);
        size_t size = (size_t)nib_array_line_bytes(&shapes[i], stored.count), lines = nib_array_lines(&shapes[i]);
        size_t together = size == stride ? lines : 1;
        for (size_t line = 0; line < lines; line += together)
            NIB_TRY(nib_file_read(tensor->places[i].file, offset + line * stride, arrays[i] + line * size,
                                  together * size, err));
    }
    return NIB_OK;
}

nib_tensor nib_tensor_as_stored(const nib_tensor *tensor) {
    nib_tensor whole = *tensor;
    whole.rows = tensor->stored_rows;
    whole.first_row = whole.rope_head = 0;
    return whole;
}
