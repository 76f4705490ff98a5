// Reading a tensor's rows. The destination may be write-combined memory, so it is only ever written, and in order.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/blocks.h"
#include "base/error.h"
#include "base/layouts.h"
#include "base/source.h"
#include "formats/checkpoint.h"
#include "formats/rows.h"

enum {
    PIECE_VALUES = 32 << 10, // a piece's three forms stay in the processor's cache
    TRANSPOSED_ROWS = 512,   // in a piece of a transposed tensor, which takes a read for each column
};

static size_t row_size(nib_layout layout, uint32_t cols) {
    const nib_layout_traits *traits = nib_layout_traits_of(layout);
    return (size_t)(cols / traits->block_values) * traits->block_bytes;
}

static uint32_t untiled(const nib_tensor *tensor, uint32_t index) {
    return nib_untiled_index(tensor->tiling, tensor->value_heads, index);
}

static nib_status read_transposed(const nib_tensor *tensor, uint32_t first_row, uint32_t count, uint8_t *bytes,
                                  nib_error *err) {
    size_t size = row_size(tensor->layout, 1), line_size = ((size_t)(count - 1) * tensor->row_step + 1) * size;
    const nib_file_place *place = &tensor->places[NIB_DATA];
    uint64_t offset = place->offset + (tensor->first_row + (uint64_t)first_row * tensor->row_step) * size;
    uint8_t *line = NIB_NEW(uint8_t, line_size);
    nib_status status = line ? NIB_OK : nib_out_of_memory(err);
    for (size_t column = 0; column < tensor->cols && !status; column++, offset += tensor->stored_rows * size) {
        status = nib_file_read(place->file, offset, line, line_size, err);
        for (size_t row = 0; row < count; row++)
            memcpy(bytes + (row * tensor->cols + column) * size, line + row * tensor->row_step * size, size);
    }
    free(line);
    return status;
}

static nib_status read_as_stored(const nib_tensor *tensor, uint32_t first_row, uint32_t count, uint8_t *bytes,
                                 nib_error *err) {
    size_t size = row_size(tensor->layout, tensor->cols);
    bool tiles_rows = tensor->tiling && !tensor->value_heads.are_columns;
    nib_file_place place = tensor->places[NIB_DATA];
    place.offset += (uint64_t)tensor->first_row * size;
    if (tensor->is_transposed)
        return read_transposed(tensor, first_row, count, bytes, err);
    if (tensor->rope.head == 0 && !tiles_rows)
        return nib_read_rows(place, size, tensor->row_step, (nib_rows){first_row, count}, bytes, err);
    for (uint32_t row = first_row; row < first_row + count; row++, bytes += size) {
        uint64_t stored_row = tiles_rows ? untiled(tensor, row) : nib_unpaired_row(tensor->rope, row);
        NIB_TRY(nib_file_read(place.file, place.offset + stored_row * size, bytes, size, err));
    }
    return NIB_OK;
}

// `spare` has room for the values too.
static void change_values(const nib_tensor *tensor, float *values, size_t count, float *spare) {
    for (size_t i = 0; tensor->change && i < count; i++)
        values[i] = tensor->change == NIB_ADD_ONE ? values[i] + 1 : -expf(values[i]);
    for (size_t i = 0; tensor->factor != 1 && i < count; i++)
        values[i] *= tensor->factor;
    if (!tensor->tiling || !tensor->value_heads.are_columns)
        return;
    memcpy(spare, values, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = spare[i - i % tensor->cols + untiled(tensor, (uint32_t)(i % tensor->cols))];
}

static nib_status read_converted(const nib_tensor *tensor, uint32_t first_row, uint32_t count, nib_layout layout,
                                 uint8_t *bytes, nib_error *err) {
    uint32_t piece_rows =
        NIB_MIN(tensor->is_transposed ? TRANSPOSED_ROWS : NIB_DIV_UP(PIECE_VALUES, tensor->cols), count);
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
        if (!nib_layout_is_float(layout) || layout != tensor->layout || layout == NIB_LAYOUT_F32) {
            nib_blocks_decode(tensor->layout, packed, (size_t)rows * tensor->cols, values);
            change_values(tensor, values, (size_t)rows * tensor->cols, values + piece_values);
        }
        if (!nib_layout_is_float(layout))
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
    // A transposed tensor is not read in order, so it goes through a buffer even in its own layout.
    if (layout == tensor->layout && !tensor->change && !tensor->is_transposed)
        return read_as_stored(tensor, first_row, count, bytes, err);
    if (layout == tensor->layout || can_convert(tensor, layout))
        return read_converted(tensor, first_row, count, layout, bytes, err);
    const nib_layout_traits *wanted = nib_layout_traits_of(layout);
    return nib_fail(err, NIB_BAD_ARGUMENT, "tensor %s is %s with rows of %" PRIu32 ", and cannot be read as %s",
                    tensor->name, nib_layout_traits_of(tensor->layout)->name, tensor->cols,
                    wanted ? wanted->name : "an unknown layout");
}
