#include "formats/schemes/scheme.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static const nib_scheme *const schemes[] = {&nib_compressed_scheme, &nib_gptq_scheme, &nib_awq_scheme, &nib_mlx_scheme,
                                            &nib_torchao_scheme};

nib_status nib_need_four_bits(const nib_keys *settings, const char *key, nib_error *err) {
    double bits = nib_number_or(settings, key, 4);
    if (bits != 4)
        return nib_fail(err, NIB_UNSUPPORTED, "%s describes weights of %g bits; nibble runs this scheme with 4",
                        settings->path, bits);
    return NIB_OK;
}

// Writers differ in case.
static bool spells(const char *given, const char *text) {
    for (; *given && (*given | 0x20) == (*text | 0x20) && *text; given++)
        text++;
    return !*given && !*text;
}

nib_status nib_need_text(const nib_keys *settings, const char *key, const char *text, nib_error *err) {
    const nib_json *value = nib_key(settings, key);
    if (value && !spells(nib_spelling(value), text))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has the quantization %s \"%.64s\"; nibble runs \"%s\"",
                        settings->path, key, nib_spelling(value), text);
    return NIB_OK;
}

nib_status nib_take_group_size(nib_checkpoint *checkpoint, const nib_keys *settings, const char *key, nib_error *err) {
    if (nib_number_or(settings, key, -1) == -1)
        return NIB_OK;
    return nib_key_count(settings, key, NAN, NIB_MAX_WIDTH, &checkpoint->usual_group_size, err);
}

static nib_status read_method(nib_checkpoint *checkpoint, const nib_keys *settings, const char *usual, nib_error *err) {
    const nib_json *named = nib_key(settings, "quant_method");
    const char *method = named ? nib_spelling(named) : usual;
    for (size_t i = 0; i < NIB_COUNT(schemes); i++) {
        if (spells(method, schemes[i]->method)) {
            checkpoint->scheme = schemes[i];
            return schemes[i]->read_settings(checkpoint, settings, err);
        }
    }
    return nib_fail(
        err, NIB_UNSUPPORTED,
        "%s describes quantized weights (%.64s); nibble runs compressed-tensors, gptq, awq, mlx and torchao",
        settings->path, method);
}

static nib_status read_own_file(nib_checkpoint *checkpoint, const char *path, const char *method, nib_error *err) {
    nib_json *root;
    if (nib_path_kind_of(path) == NIB_PATH_MISSING)
        return NIB_OK;
    NIB_TRY(nib_load_json(checkpoint, path, &root, err));
    nib_status status = read_method(checkpoint, &(nib_keys){root, path}, method, err);
    nib_json_free(root);
    return status;
}

nib_status nib_read_scheme(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    static const char *const keys[][2] = {{"quantization", "mlx"},
                                          {"quantization_config", "no quant_method"},
                                          {"compression_config", "compressed-tensors"}};
    for (size_t i = 0; i < NIB_COUNT(keys); i++) {
        nib_keys settings = nib_keys_in(config, keys[i][0]);
        if (settings.object)
            return read_method(checkpoint, &settings, keys[i][1], err);
    }
    return NIB_OK;
}

nib_status nib_read_older_scheme(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    bool is_packed = false; // a model that was made floats again may still have the file
    for (size_t i = 0; i < checkpoint->stored_count; i++)
        is_packed |= strstr(checkpoint->stored[i].name, ".qweight") != NULL;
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
