#include "formats/safetensors/peft.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/safetensors/keys.h"
#include "formats/safetensors/shard.h"

static nib_status check_config(const nib_keys *config, nib_error *err) {
    // These change what the two matrices mean, or need more of them.
    static const char *const refused[] = {"use_dora",          "lora_bias",    "layer_replication",       "use_qalora",
                                          "target_parameters", "arrow_config", "alora_invocation_tokens", "kasa_config",
                                          "use_bdlora"};
    // After these, training goes on from changed weights of the model.
    static const char *const changing[] = {"pissa", "olora", "OLoRA", "corda", "loftq", "astra", "lora_ga"};
    if (!nib_json_equals(nib_key(config, "peft_type"), "LORA"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has the peft_type \"%.64s\"; nibble runs LORA", config->path,
                        nib_spelling(nib_key(config, "peft_type")));
    for (size_t i = 0; i < NIB_COUNT(refused); i++)
        NIB_TRY(nib_need_unset(config, refused[i], err));
    const char *start = nib_spelling(nib_key(config, "init_lora_weights"));
    for (size_t i = 0; i < NIB_COUNT(changing); i++)
        if (strncmp(start, changing[i], strlen(changing[i])) == 0)
            return nib_fail(err, NIB_UNSUPPORTED,
                            "%s was made with %s, which changes the model: have PEFT save it as plain LoRA",
                            config->path, changing[i]);
    return NIB_OK;
}

// Of a model that also takes images or sound, only the text's modules are run.
static void rename_tensors(nib_checkpoint *files) {
    static const char WRAPPER[] = "base_model.model.", TEXT[] = "language_model.";
    bool has_other_parts = false;
    for (nib_stored *s = files->stored; s < files->stored + files->stored_count; s++) {
        if (strncmp(s->name, WRAPPER, strlen(WRAPPER)) == 0)
            memmove((char *)s->name, s->name + strlen(WRAPPER), strlen(s->name) - strlen(WRAPPER) + 1);
        has_other_parts |= strstr(s->name, TEXT) != NULL;
    }
    for (nib_stored *s = files->stored; has_other_parts && s < files->stored + files->stored_count; s++)
        s->used = !strstr(s->name, TEXT) && !strstr(s->name, "lm_head.");
}

static nib_status read_files(nib_checkpoint *files, const char *config_path, const char *weights_path,
                             nib_json **config, nib_error *err) {
    files->json_budget.limit =
        (nib_json_size){.bytes = NIB_MAX_JSON_SIZE, .values = NIB_MAX_JSON_VALUES, .objects = NIB_MAX_JSON_OBJECTS};
    NIB_TRY(nib_load_json(files, config_path, config, err));
    NIB_TRY(check_config(&(nib_keys){.object = *config, .path = config_path}, err));
    NIB_TRY(nib_read_shard(files, weights_path, err));
    rename_tensors(files);
    return NIB_OK;
}

nib_status nib_read_peft(nib_checkpoint *files, const char *folder, nib_json **config, nib_error *err) {
    char *config_path = nib_path_join(folder, NIB_PEFT_CONFIG);
    char *weights_path = nib_path_join(folder, "adapter_model.safetensors");
    nib_status status = config_path && weights_path ? read_files(files, config_path, weights_path, config, err)
                                                    : nib_out_of_memory(err);
    free(config_path);
    free(weights_path);
    return status;
}

static bool ends_with_part(const char *module, const char *part) {
    size_t length = strlen(module), part_length = strlen(part);
    return length >= part_length && strcmp(module + length - part_length, part) == 0 &&
           (length == part_length || module[length - part_length - 1] == '.');
}

nib_status nib_peft_scale(const nib_json *config, const char *module, uint32_t rank, double *scale, nib_error *err) {
    enum { USUAL_ALPHA = 8 };
    nib_keys keys = {.object = config, .path = NIB_PEFT_CONFIG}, patterns = nib_keys_in(&keys, "alpha_pattern");
    double alpha = nib_number_or(&keys, "lora_alpha", USUAL_ALPHA);
    for (nib_json_member pattern = {0}; nib_json_next(patterns.object, &pattern);) {
        bool is_whole_name = *pattern.key == '^';
        if (strpbrk(pattern.key + is_whole_name, "\\^$*+?()[]{}|"))
            return nib_fail(err, NIB_UNSUPPORTED,
                            "its alpha_pattern has \"%.64s\"; nibble takes only modules' names there", pattern.key);
        if (is_whole_name ? strcmp(module, pattern.key + 1) == 0 : ends_with_part(module, pattern.key)) {
            alpha = nib_number_or(&patterns, pattern.key, alpha);
            break;
        }
    }
    *scale = alpha / (nib_flag_or(&keys, "use_rslora", false) ? sqrt(rank) : rank);
    return isfinite(*scale) ? NIB_OK : nib_fail(err, NIB_BAD_FILE, "its lora_alpha is not a number");
}
