#include "formats/schemes/scheme.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "formats/schemes/checks.h"

static const nib_scheme *const schemes[] = {
    &nib_compressed_scheme, &nib_gptq_scheme,  &nib_awq_scheme, &nib_auto_round_scheme, &nib_mlx_scheme,
    &nib_torchao_scheme,    &nib_mxfp4_scheme, &nib_fp8_scheme, &nib_modelopt_scheme,   &nib_bitsandbytes_scheme,
};

static nib_status read_method(nib_checkpoint *checkpoint, const nib_keys *settings, const char *usual, nib_error *err) {
    const nib_json *named = nib_key(settings, "quant_method");
    const char *method = named ? nib_spelling(named) : usual;
    for (size_t i = 0; i < NIB_COUNT(schemes); i++) {
        if (nib_spells(method, schemes[i]->method) ||
            (schemes[i]->older_method && nib_spells(method, schemes[i]->older_method))) {
            checkpoint->scheme = schemes[i];
            return schemes[i]->read_settings(checkpoint, settings, err);
        }
    }
    return nib_fail(err, NIB_UNSUPPORTED,
                    "%s describes quantized weights (%.64s); nibble runs compressed-tensors, gptq, awq, auto-round, "
                    "mlx, torchao, mxfp4, fp8, modelopt and bitsandbytes",
                    settings->path, method);
}

static nib_status read_own_file(nib_checkpoint *checkpoint, const char *path, const char *method, nib_error *err) {
    nib_json *root;
    if (nib_source_kind_of(checkpoint->source, path) == NIB_PATH_MISSING)
        return NIB_OK;
    NIB_TRY(nib_load_json(checkpoint, path, &root, err));
    nib_status status = read_method(checkpoint, &(nib_keys){.object = root, .path = path}, method, err);
    nib_json_free(root);
    return status;
}

nib_status nib_read_scheme(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    static const struct {
        const char *key, *usual_method; // the method holds where the settings name none
    } keys[] = {
        {.key = "quantization", .usual_method = "mlx"},
        {.key = "quantization_config", .usual_method = "no quant_method"},
        {.key = "compression_config", .usual_method = "compressed-tensors"},
    };
    for (size_t i = 0; i < NIB_COUNT(keys); i++) {
        nib_keys settings = nib_keys_in(config, keys[i].key);
        if (settings.object)
            return read_method(checkpoint, &settings, keys[i].usual_method, err);
    }
    return NIB_OK;
}

nib_status nib_read_older_scheme(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    bool is_packed = false; // a model that was made floats again may still have the file
    for (size_t i = 0; i < checkpoint->stored_count; i++)
        is_packed |=
            strstr(checkpoint->stored[i].name, ".qweight") || strstr(checkpoint->stored[i].name, ".weight_scale");
    for (size_t i = 0; i < NIB_COUNT(schemes) && is_packed && !checkpoint->scheme; i++) {
        if (!schemes[i]->own_file)
            continue;
        char *path = nib_path_join(folder, schemes[i]->own_file);
        nib_status status = path ? read_own_file(checkpoint, path, schemes[i]->method, err) : nib_out_of_memory(err);
        free(path);
        NIB_TRY(status);
    }
    return NIB_OK;
}
