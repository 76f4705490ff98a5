#include "formats/binding.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/blocks.h"
#include "base/error.h"

nib_type nib_float_type_of(nib_layout layout) {
    return layout == NIB_LAYOUT_F32 ? NIB_TYPE_F32 : layout == NIB_LAYOUT_F16 ? NIB_TYPE_F16 : NIB_TYPE_BF16;
}

void nib_bind_array(nib_binding *b, size_t array, nib_stored *stored) {
    stored->used = true;
    b->tensor.places[array] = (nib_file_place){.file = stored->file, .offset = stored->offset};
    b->plane_bytes[array] = stored->size / NIB_MAX(b->planes, 1);
    if (array == NIB_DATA)
        b->tensor.name = stored->name;
}

static uint64_t count_values(const nib_stored *stored) {
    return stored->planes * stored->rows * stored->cols;
}

nib_status nib_bind_factors(nib_binding *b, nib_stored *stored, bool divide, nib_error *err) {
    if (!nib_layout_is_float(stored->layout) ||
        (count_values(stored) != 1 && count_values(stored) != NIB_MAX(b->planes, 1)))
        return nib_fail(err, NIB_BAD_FILE, "tensor %s needs to be one float for each matrix", stored->name);
    stored->used = true;
    b->factors = stored;
    b->factors_divide = divide;
    return NIB_OK;
}

nib_status nib_need_stored(const nib_binding *b, const char *suffix, nib_stored **stored, nib_error *err) {
    *stored = nib_find_stored(b->checkpoint, b->module, suffix);
    return *stored ? NIB_OK : nib_fail(err, NIB_BAD_FILE, "it lacks tensor %s.%s", b->module, suffix);
}

void nib_ignore_stored(const nib_binding *b, const char *suffix) {
    nib_stored *stored = nib_find_stored(b->checkpoint, b->module, suffix);
    if (stored)
        stored->used = true;
}

static bool has_shape(const nib_stored *stored, uint64_t planes, uint64_t rows, uint64_t cols) {
    return stored->planes == planes && stored->rows == rows && stored->cols == cols;
}

static nib_status check_shape(nib_binding *b, const nib_stored *stored, nib_transposition transposition,
                              nib_error *err) {
    nib_tensor *tensor = &b->tensor;
    uint32_t planes = NIB_MAX(b->planes, 1), rows = tensor->stored_rows, cols = tensor->cols;
    if (cols == 1) { // a vector is a row, and those of experts make a matrix
        cols = rows;
        rows = planes;
        planes = 1;
    } else if (transposition == NIB_TRANSPOSED || (transposition && !has_shape(stored, planes, rows, cols))) {
        tensor->is_transposed = true;
        rows = cols;
        cols = tensor->stored_rows;
    }
    // PyTorch and MLX each give a convolution one more axis, of length 1.
    bool has_taps =
        cols <= NIB_MAX_TAPS && !b->planes && (has_shape(stored, rows, 1, cols) || has_shape(stored, rows, cols, 1));
    if (has_taps || has_shape(stored, planes, rows, cols))
        return NIB_OK;
    if (planes > 1)
        return nib_fail(err, NIB_BAD_FILE,
                        "tensor %s is %" PRIu64 " x %" PRIu64 " x %" PRIu64 ", but the settings call for %u x %u x %u",
                        stored->name, stored->planes, stored->rows, stored->cols, planes, rows, cols);
    return nib_fail(err, NIB_BAD_FILE, "tensor %s is %s%" PRIu64 " x %" PRIu64 ", but the settings call for %u x %u",
                    stored->name, stored->planes != 1 ? "a stack of " : "", stored->rows, stored->cols, rows, cols);
}

nib_status nib_bind_plain(nib_binding *b, nib_stored *stored, nib_transposition transposition, nib_error *err) {
    nib_tensor *tensor = &b->tensor;
    bool is_fp8 = strcmp(stored->type, NIB_FP8_TYPE) == 0;
    if (!stored->layout && !is_fp8)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is %s, a type that nibble does not run", stored->name,
                        stored->type);
    NIB_TRY(check_shape(b, stored, transposition, err));
    if (tensor->is_transposed && is_fp8)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is FP8 and transposed, which nibble does not run",
                        stored->name);
    nib_bind_array(b, NIB_DATA, stored);
    tensor->layout = is_fp8 ? NIB_LAYOUT_FP8 : stored->layout;
    if (is_fp8) {
        tensor->group_size = NIB_ROUND_UP(tensor->cols, 4);
        tensor->scale_type = NIB_TYPE_F32;
        tensor->scale_rows = UINT32_MAX;
    }
    return NIB_OK;
}

nib_status nib_bound_plane(const nib_binding *b, uint32_t plane, nib_tensor *tensor, nib_error *err) {
    *tensor = b->tensor;
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        tensor->places[i].offset += plane * b->plane_bytes[i];
    if (!b->factors)
        return NIB_OK;
    uint8_t bytes[sizeof(float)];
    size_t size = nib_layout_traits_of(b->factors->layout)->block_bytes;
    NIB_TRY(nib_file_read(b->factors->file, b->factors->offset + plane % count_values(b->factors) * size, bytes, size,
                          err));
    nib_blocks_decode(b->factors->layout, bytes, 1, &tensor->factor);
    if (!isfinite(tensor->factor) || (b->factors_divide && tensor->factor == 0))
        return nib_fail(err, NIB_BAD_FILE, "tensor %s has the scale %g", b->factors->name, tensor->factor);
    tensor->factor = b->factors_divide ? 1 / tensor->factor : tensor->factor;
    return NIB_OK;
}
