// Finding and checking the tensors that make up one quantized matrix of a folder.
#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "formats/schemes/scheme.h"

// Of a tensor of 32- or 64-bit integers. One that does not fit becomes INT32_MAX.
static nib_status read_integers(nib_stored *stored, uint32_t count, int32_t *values, nib_error *err) {
    uint32_t size = stored->integer_bytes;
    if (size < 4 || stored->size != (uint64_t)count * size)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s needs to be %" PRIu32 " integers", stored->name, count);
    stored->used = true;
    if (size == 4)
        return nib_file_read(stored->file, stored->offset, values, (size_t)stored->size, err);
    int64_t *wide = NIB_NEW(int64_t, count);
    if (!wide)
        return nib_out_of_memory(err);
    nib_status status = nib_file_read(stored->file, stored->offset, wide, (size_t)stored->size, err);
    for (uint32_t i = 0; i < count; i++)
        values[i] = wide[i] >= INT32_MIN && wide[i] <= INT32_MAX ? (int32_t)wide[i] : INT32_MAX;
    free(wide);
    return status;
}

static nib_status check_shape(nib_stored *stored, const nib_tensor *tensor, nib_error *err) {
    int32_t shape[2] = {0};
    NIB_TRY(read_integers(stored, 2, shape, err));
    if ((uint32_t)shape[0] != tensor->stored_rows || (uint32_t)shape[1] != tensor->cols)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s says %d x %d, but the settings call for %u x %u", stored->name,
                        shape[0], shape[1], tensor->stored_rows, tensor->cols);
    return NIB_OK;
}

static nib_status sort_columns(nib_stored *stored, int32_t *groups, nib_tensor *tensor, nib_error *err) {
    bool in_order = true;
    NIB_TRY(read_integers(stored, tensor->cols, groups, err));
    for (uint32_t k = 0; k < tensor->cols; k++) {
        if (groups[k] == -1) // compressed-tensors' mark of one that was never filled in
            return NIB_OK;
        in_order &= (uint32_t)groups[k] == k / tensor->group_size;
    }
    if (in_order)
        return NIB_OK;
    stored->order = stored->order ? stored->order : NIB_NEW(uint32_t, tensor->cols);
    tensor->order = stored->order;
    if (!stored->order)
        return nib_out_of_memory(err);
    nib_error why;
    if (!nib_order_by_group(groups, tensor->cols, tensor->group_size, stored->order, &why))
        return NIB_OK;
    return nib_fail(err, why.status == NIB_NO_MEMORY ? NIB_NO_MEMORY : NIB_BAD_FILE, "tensor %s: %s", stored->name,
                    why.message);
}

static nib_status read_order(nib_stored *stored, nib_tensor *tensor, nib_error *err) {
    int32_t *groups = NIB_NEW(int32_t, tensor->cols);
    nib_status status = groups ? sort_columns(stored, groups, tensor, err) : nib_out_of_memory(err);
    free(groups);
    return status;
}

static bool fits_group_size(const nib_stored *scales, const nib_tensor *tensor, uint32_t size) {
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, size, tensor->scale_type, arrays);
    return nib_array_bytes(&arrays[NIB_SCALES], tensor->stored_rows) == scales->size;
}

// Settings may give some modules a size of their own, in ways that differ by library. The scales always show it.
static nib_status find_group_size(const nib_stored *scales, uint32_t usual, nib_tensor *tensor, nib_error *err) {
    if (!nib_layout_is_float(scales->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is not of floats, and nibble reads no other scales",
                        scales->name);
    tensor->scale_type = scales->layout == NIB_LAYOUT_F32   ? NIB_TYPE_F32
                         : scales->layout == NIB_LAYOUT_F16 ? NIB_TYPE_F16
                                                            : NIB_TYPE_BF16;
    uint32_t size = usual && fits_group_size(scales, tensor, usual) ? usual : 0;
    for (uint32_t other = 4; !size && other < tensor->cols; other *= 2)
        size = tensor->cols % other == 0 && fits_group_size(scales, tensor, other) ? other : 0;
    tensor->group_size = size ? size : tensor->cols;
    if (tensor->group_size % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is for groups of %u; nibble needs a multiple of 4",
                        scales->name, tensor->group_size);
    return NIB_OK;
}

static nib_status bind_array(nib_stored *stored, size_t index, nib_tensor *tensor, nib_error *err) {
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, tensor->group_size, tensor->scale_type, arrays);
    const nib_array *array = &arrays[index];
    uint64_t size = nib_array_bytes(array, tensor->stored_rows);
    uint32_t outermost = array->arrangement >= NIB_BY_COLUMN ? nib_array_lines(array)
                                                             : NIB_DIV_UP(tensor->stored_rows, array->row_multiple);
    bool is_float = array->bits > 8, is_bytes = array->bits == 8;
    if (is_float ? (int)stored->layout != NIB_LAYOUT_F32 + (int)tensor->scale_type
                 : !stored->integer_bytes || (is_bytes && stored->integer_bytes != 1))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is %s, which is not its type in %s", stored->name,
                        stored->type, nib_layout_traits_of(tensor->layout)->name);
    if (index == NIB_DATA && array->bits == 4 && stored->size != size && stored->size * 4 % size == 0)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "tensor %s has %" PRIu64 " bits for each weight; nibble runs this scheme with 4", stored->name,
                        stored->size * 4 / size);
    if (stored->size != size || stored->outermost != outermost)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s does not have the shape of %s for %u x %u in groups of %u",
                        stored->name, nib_layout_traits_of(tensor->layout)->name, tensor->stored_rows, tensor->cols,
                        tensor->group_size);
    stored->used = true;
    tensor->places[index].file = stored->file;
    tensor->places[index].offset = stored->offset;
    return NIB_OK;
}

static nib_status find_array(const nib_checkpoint *checkpoint, const char *module, const char *suffix,
                             nib_stored **stored, nib_error *err) {
    *stored = nib_find_stored(checkpoint, module, suffix);
    return *stored ? NIB_OK : nib_fail(err, NIB_BAD_FILE, "it lacks tensor %s.%s", module, suffix);
}

nib_status nib_bind_grouped(const nib_checkpoint *checkpoint, const char *module, nib_tensor *tensor, nib_error *err) {
    nib_packing packing = {.layout = NIB_LAYOUT_F32};
    nib_stored *stored;
    NIB_TRY(checkpoint->scheme->describe(checkpoint, module, &packing, err));
    if (nib_layout_is_float(packing.layout))
        return NIB_OK;
    tensor->layout = packing.layout;
    NIB_TRY(find_array(checkpoint, module, packing.arrays[NIB_SCALES], &stored, err));
    NIB_TRY(find_group_size(stored, packing.group_size, tensor, err));
    for (size_t i = 0; i < NIB_ARRAYS && nib_layout_traits_of(packing.layout)->arrays[i].arrangement; i++) {
        NIB_TRY(find_array(checkpoint, module, packing.arrays[i], &stored, err));
        NIB_TRY(bind_array(stored, i, tensor, err));
        tensor->name = i == NIB_DATA ? stored->name : tensor->name;
    }
    stored = packing.shape ? nib_find_stored(checkpoint, module, packing.shape) : NULL;
    if (stored)
        NIB_TRY(check_shape(stored, tensor, err));
    stored = packing.groups ? nib_find_stored(checkpoint, module, packing.groups) : NULL;
    return stored ? read_order(stored, tensor, err) : NIB_OK;
}
