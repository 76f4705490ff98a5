#include "formats/rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/source.h"

enum { PIECE_BYTES = 256 << 10 };

// Reading the rows between too, and dropping them, is quicker than a read for each row.
nib_status nib_read_rows(nib_file_place place, size_t size, uint32_t step, nib_rows rows, uint8_t *bytes,
                         nib_error *err) {
    size_t stride = size * step;
    place.offset += (uint64_t)rows.first * stride;
    if (step == 1 || rows.count == 0)
        return nib_file_read(place.file, place.offset, bytes, rows.count * size, err);
    size_t piece_rows = NIB_MIN(NIB_DIV_UP(PIECE_BYTES, stride), rows.count);
    uint8_t *piece = NIB_NEW(uint8_t, piece_rows *stride);
    nib_status status = piece ? NIB_OK : nib_out_of_memory(err);
    for (size_t done = 0; done < rows.count && !status; done += piece_rows) {
        size_t count = NIB_MIN(piece_rows, rows.count - done);
        status =
            nib_file_read(place.file, place.offset + (uint64_t)done * stride, piece, (count - 1) * stride + size, err);
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + (done + i) * size, piece + i * stride, size);
    }
    free(piece);
    return status;
}
