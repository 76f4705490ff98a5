// bitsandbytes' NF4. Its arrays are flat, and each module has its own settings, as JSON in a tensor of bytes.
#include <math.h>

#include "base/arith.h"
#include "formats/schemes/checks.h"

enum { LONGEST_STATE = 4096, NESTED_TABLE_SIZE = 256 };

static const char STATE[] = "weight.quant_state.bitsandbytes__nf4";

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    (void)checkpoint;
    NIB_TRY(nib_need_unset(settings, "load_in_8bit", err));
    return nib_need_text(settings, "bnb_4bit_quant_type", "nf4", err);
}

static nib_status need_floats(nib_binding *b, const char *suffix, uint64_t count, nib_stored **stored, nib_error *err) {
    NIB_TRY(nib_need_stored(b, suffix, stored, err));
    if ((*stored)->layout != NIB_LAYOUT_F32 || (*stored)->size != count * sizeof(float))
        return nib_fail(err, NIB_BAD_FILE, "tensor %s needs to be %.0f F32 values", (*stored)->name, (double)count);
    (*stored)->used = true;
    return NIB_OK;
}

static nib_status bind_nested_scales(nib_binding *b, const nib_keys *state, uint64_t count, nib_error *err) {
    nib_nested_scales *nested = &b->tensor.nested;
    nib_stored *codes, *table, *scales;
    nested->offset = (float)nib_number_or(state, "nested_offset", NAN);
    NIB_TRY(nib_key_count(state, "nested_blocksize", NAN, NIB_MAX_WIDTH, &nested->block, err));
    NIB_TRY(nib_need_stored(b, "weight.absmax", &codes, err));
    if (codes->integer_bytes != 1 || codes->size != count || !isfinite(nested->offset))
        return nib_fail(err, NIB_BAD_FILE, "tensor %s needs to be %.0f bytes, with a nested_offset", codes->name,
                        (double)count);
    NIB_TRY(need_floats(b, "weight.nested_quant_map", NESTED_TABLE_SIZE, &table, err));
    NIB_TRY(need_floats(b, "weight.nested_absmax", NIB_DIV_UP(count, nested->block), &scales, err));
    nested->table = (nib_file_place){.file = table->file, .offset = table->offset};
    nested->scales = (nib_file_place){.file = scales->file, .offset = scales->offset};
    nib_bind_array(b, NIB_SCALES, codes);
    return NIB_OK;
}

static nib_status bind_by_state(nib_binding *b, const nib_keys *state, nib_error *err) {
    nib_tensor *tensor = &b->tensor;
    nib_stored *data, *scales;
    int64_t rows = 0, cols = 0;
    nib_json_integer(nib_json_at(nib_key(state, "shape"), 0), &rows);
    nib_json_integer(nib_json_at(nib_key(state, "shape"), 1), &cols);
    NIB_TRY(nib_key_count(state, "blocksize", NAN, NIB_MAX_WIDTH, &tensor->group_size, err));
    NIB_TRY(nib_need_stored(b, "weight", &data, err));
    uint64_t values = (uint64_t)tensor->stored_rows * tensor->cols;
    if (b->planes || rows != tensor->stored_rows || cols != tensor->cols || data->size != values / 2)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s does not have the shape of NF4 for %u x %u", data->name,
                        tensor->stored_rows, tensor->cols);
    if (tensor->cols % tensor->group_size != 0 || tensor->group_size % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "tensor %s has blocks of %u that run across its rows of %u", data->name,
                        tensor->group_size, tensor->cols);
    tensor->layout = NIB_LAYOUT_NF4;
    tensor->scale_type = NIB_TYPE_F32;
    nib_bind_array(b, NIB_DATA, data);
    nib_ignore_stored(b, "weight.quant_map"); // NF4's own table
    if (nib_key(state, "nested_blocksize"))
        return bind_nested_scales(b, state, values / tensor->group_size, err);
    NIB_TRY(need_floats(b, "weight.absmax", values / tensor->group_size, &scales, err));
    nib_bind_array(b, NIB_SCALES, scales);
    return NIB_OK;
}

static nib_status bind_nf4(nib_binding *b, const nib_packing *packing, nib_error *err) {
    (void)packing;
    nib_stored *stored;
    char text[LONGEST_STATE];
    NIB_TRY(nib_need_stored(b, STATE, &stored, err));
    if (stored->size > sizeof text)
        return nib_fail(err, NIB_BAD_FILE, "tensor %s is longer than %d bytes", stored->name, LONGEST_STATE);
    NIB_TRY(nib_file_read(stored->file, stored->offset, text, (size_t)stored->size, err));
    stored->used = true;
    nib_json *root;
    nib_json_budget budget = {.limit = {.bytes = LONGEST_STATE, .values = LONGEST_STATE, .objects = LONGEST_STATE}};
    NIB_TRY(nib_json_parse_within(&budget, text, (size_t)stored->size, stored->name, &root, err));
    nib_status status = bind_by_state(b, &(nib_keys){.object = root, .path = stored->name}, err);
    nib_json_free(root);
    return status;
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    (void)err;
    if (nib_find_stored(checkpoint, module, "weight.absmax"))
        *packing = (nib_packing){.layout = NIB_LAYOUT_NF4, .bind = bind_nf4};
    return NIB_OK;
}

const nib_scheme nib_bitsandbytes_scheme = {
    .method = "bitsandbytes", .read_settings = read_settings, .describe = describe};
