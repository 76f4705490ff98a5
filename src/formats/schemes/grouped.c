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

static bool fits_group_size(const nib_binding *b, const nib_stored *scales, uint32_t size) {
    const nib_tensor *tensor = &b->tensor;
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, size, tensor->scale_type, arrays);
    return nib_sat_mul(nib_array_bytes(&arrays[NIB_SCALES], tensor->stored_rows), NIB_MAX(b->planes, 1)) ==
           scales->size;
}

// Settings may give some modules a size of their own, in ways that differ by library. The scales always show it.
static nib_status find_group_size(nib_binding *b, const nib_stored *scales, uint32_t usual, nib_error *err) {
    nib_tensor *tensor = &b->tensor;
    tensor->group_size = nib_layout_traits_of(tensor->layout)->group_size;
    if (tensor->group_size)
        return NIB_OK;
    if (!nib_layout_is_float(scales->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is not of floats, and nibble reads no other scales",
                        scales->name);
    tensor->scale_type = nib_float_type_of(scales->layout);
    uint32_t size = usual && fits_group_size(b, scales, usual) ? usual : 0;
    for (uint32_t other = 4; !size && other < tensor->cols; other *= 2)
        size = tensor->cols % other == 0 && fits_group_size(b, scales, other) ? other : 0;
    tensor->group_size = size ? size : tensor->cols;
    if (tensor->group_size % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is for groups of %u; nibble needs a multiple of 4",
                        scales->name, tensor->group_size);
    return NIB_OK;
}

static uint64_t data_bytes(const nib_binding *b, nib_layout layout) {
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(layout, b->tensor.cols, b->tensor.cols, NIB_TYPE_F32, arrays);
    return nib_sat_mul(nib_array_bytes(&arrays[NIB_DATA], b->tensor.stored_rows), NIB_MAX(b->planes, 1));
}

static nib_status bind_array(nib_binding *b, const nib_packing *packing, size_t index, nib_stored *stored,
                             nib_error *err) {
    const nib_tensor *tensor = &b->tensor;
    const char *layout_name = nib_layout_traits_of(tensor->layout)->name;
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, tensor->group_size, tensor->scale_type, arrays);
    const nib_array *array = &arrays[index];
    uint64_t size = nib_sat_mul(nib_array_bytes(array, tensor->stored_rows), NIB_MAX(b->planes, 1));
    uint32_t outermost = b->planes                              ? b->planes
                         : nib_is_by_column(array->arrangement) ? nib_array_lines(array)
                                                                : NIB_DIV_UP(tensor->stored_rows, array->row_multiple);
    bool is_float = array->bits > 8, is_bytes = array->bits == 8 && !packing->wide_layout;
    if (is_float ? (int)stored->layout != NIB_LAYOUT_F32 + (int)tensor->scale_type
                 : !stored->integer_bytes || (is_bytes && stored->integer_bytes != 1))
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s is %s, which is not its type in %s", stored->name,
                        stored->type, layout_name);
    if (index == NIB_DATA && array->bits == 4 && stored->size != size && stored->size * 4 % size == 0)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "tensor %s has %" PRIu64 " bits for each weight; nibble runs this scheme with 4%s",
                        stored->name, stored->size * 4 / size, packing->wide_layout ? " or 8" : "");
    if (stored->size != size || stored->outermost != outermost)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s does not have the shape of %s for %u x %u in groups of %u",
                        stored->name, layout_name, tensor->stored_rows, tensor->cols, tensor->group_size);
    nib_bind_array(b, index, stored);
    return NIB_OK;
}

static nib_status bind_arrays(nib_binding *b, const nib_packing *packing, nib_error *err) {
    nib_stored *stored;
    NIB_TRY(nib_need_stored(b, packing->arrays[NIB_DATA], &stored, err));
    bool is_wide = packing->wide_layout && stored->size == data_bytes(b, packing->wide_layout);
    b->tensor.layout = is_wide ? packing->wide_layout : packing->layout;
    NIB_TRY(nib_need_stored(b, packing->arrays[NIB_SCALES], &stored, err));
    NIB_TRY(find_group_size(b, stored, packing->group_size, err));
    const nib_array *arrays = nib_layout_traits_of(b->tensor.layout)->arrays;
    for (size_t i = 0; i < NIB_ARRAYS && arrays[i].arrangement; i++) {
        if (b->tensor.row_step > 1 && arrays[i].arrangement != NIB_BY_ROW)
            return nib_fail(err, NIB_UNSUPPORTED, "%s has gate and up interleaved, which nibble does not run in %s",
                            b->module, nib_layout_traits_of(b->tensor.layout)->name);
        NIB_TRY(nib_need_stored(b, packing->arrays[i], &stored, err));
        NIB_TRY(bind_array(b, packing, i, stored, err));
    }
    return NIB_OK;
}

nib_status nib_bind_grouped(nib_binding *b, nib_error *err) {
    nib_packing packing = {.layout = NIB_LAYOUT_F32};
    nib_stored *stored;
    NIB_TRY(b->checkpoint->scheme->describe(b->checkpoint, b->module, &packing, err));
    if (nib_layout_is_float(packing.layout))
        return NIB_OK;
    NIB_TRY(packing.bind ? packing.bind(b, &packing, err) : bind_arrays(b, &packing, err));
    if (packing.factors) {
        NIB_TRY(nib_need_stored(b, packing.factors, &stored, err));
        NIB_TRY(nib_bind_factors(b, stored, packing.factors_divide, err));
    }
    // These are for rounding activations and the KV cache to 8 or 4 bits. nibble keeps more.
    static const char *const unused[] = {"input_scale", "input_global_scale", "activation_scale", "k_scale", "v_scale"};
    for (size_t i = 0; packing.rounds_activations && i < NIB_COUNT(unused); i++)
        nib_ignore_stored(b, unused[i]);
    stored = packing.shape ? nib_find_stored(b->checkpoint, b->module, packing.shape) : NULL;
    if (stored)
        NIB_TRY(check_shape(stored, &b->tensor, err));
    stored = packing.groups ? nib_find_stored(b->checkpoint, b->module, packing.groups) : NULL;
    return stored ? read_order(stored, &b->tensor, err) : NIB_OK;
}
