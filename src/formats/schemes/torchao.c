// torchao's int4 tensors. Each has its class and settings in the safetensors metadata, as JSON in a string.
#include <math.h>
#include <stdio.h>

#include "formats/schemes/scheme.h"

enum { LONGEST_DESCRIPTION = 64 << 10 };

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err) {
    (void)checkpoint, (void)settings, (void)err;
    return NIB_OK;
}

static nib_status read_class(const nib_keys *tensor, nib_packing *packing, nib_error *err) {
    nib_keys data = nib_keys_in(tensor, "_data");
    const nib_json *name = nib_key(tensor, "_type"), *type = nib_json_get(nib_key(&data, "target_dtype"), "_data");
    *packing = (nib_packing){.layout = NIB_LAYOUT_TORCHAO_INT8,
                             .arrays = {"_weight_qdata", "_weight_scale", "_weight_zero_point"}};
    if (nib_json_equals(name, "Int4Tensor")) {
        packing->layout = NIB_LAYOUT_TORCHAO_PLAIN;
    } else if (nib_json_equals(name, "Int4TilePackedTo4dTensor")) {
        packing->layout = NIB_LAYOUT_TORCHAO_TILED;
        packing->arrays[NIB_SCALES] = "_weight_scale_and_zero";
    } else if (nib_json_equals(name, "IntxUnpackedToInt8Tensor")) {
        packing->layout = nib_json_equals(type, "int4") ? NIB_LAYOUT_TORCHAO_UNPACKED : NIB_LAYOUT_TORCHAO_INT8;
    } else {
        return nib_fail(err, NIB_UNSUPPORTED, "%s is torchao's %.64s, which nibble does not run", tensor->path,
                        nib_spelling(name));
    }
    double size = NAN;
    nib_json_number(nib_json_at(nib_key(&data, "block_size"), 1), &size);
    return nib_take_count(size, NIB_MAX_WIDTH, "block_size", tensor->path, &packing->group_size, err);
}

static nib_status describe(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err) {
    if (!nib_find_stored(checkpoint, module, "_weight_qdata"))
        return NIB_OK;
    char key[NIB_MAX_NAME];
    snprintf(key, sizeof key, "%s.weight", module);
    if (nib_find_stored(checkpoint, module, "_weight_act_pre_scale"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has an act_pre_scale, which nibble does not run", key);
    const char *text = NULL;
    size_t length = 0;
    for (size_t i = 0; i < checkpoint->shard_count && !text; i++)
        text = nib_json_string(nib_json_get(nib_json_get(checkpoint->headers[i], "__metadata__"), key), &length);
    if (!text)
        return nib_fail(err, NIB_BAD_FILE, "the metadata does not describe %s", key);
    nib_json *root;
    nib_json_budget budget = {
        .limit = {.bytes = LONGEST_DESCRIPTION, .values = LONGEST_DESCRIPTION, .objects = LONGEST_DESCRIPTION}};
    NIB_TRY(nib_json_parse_within(&budget, text, length, key, &root, err));
    nib_status status = read_class(&(nib_keys){.object = root, .path = key}, packing, err);
    nib_json_free(root);
    return status;
}

const nib_scheme nib_torchao_scheme = {.method = "torchao", .read_settings = read_settings, .describe = describe};
