// What sentence-transformers adds to a folder: pooling, dense layers, a limit on a text's length, and prompts.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "formats/safetensors/keys.h"
#include "formats/safetensors/shard.h"

typedef nib_status settings_fn(nib_checkpoint *checkpoint, const nib_keys *config, const char *folder, nib_error *err);

static nib_status read_file(nib_checkpoint *checkpoint, const char *folder, const char *name, settings_fn *read,
                            nib_error *err) {
    char *path = nib_path_join(folder, name);
    nib_json *root = NULL;
    nib_status status = path ? nib_load_json(checkpoint, path, &root, err) : nib_out_of_memory(err);
    if (!status)
        status = read(checkpoint, &(nib_keys){.object = root, .path = path}, folder, err);
    nib_json_free(root);
    free(path);
    return status;
}

static nib_status read_if_there(nib_checkpoint *checkpoint, const char *folder, const char *name, settings_fn *read,
                                nib_error *err) {
    bool found;
    NIB_TRY(nib_source_has(checkpoint->source, folder, name, &found, err));
    return found ? read_file(checkpoint, folder, name, read, err) : NIB_OK;
}

// Older files have a flag for each mode, and newer ones its name.
static nib_status read_pooling(nib_checkpoint *checkpoint, const nib_keys *config, const char *folder, nib_error *err) {
    static const struct {
        const char *name, *flag;
        nib_pooling pooling;
    } modes[] = {
        {"mean", "pooling_mode_mean_tokens", NIB_POOL_MEAN},
        {"cls", "pooling_mode_cls_token", NIB_POOL_FIRST},
        {"lasttoken", "pooling_mode_lasttoken", NIB_POOL_LAST},
        {"max", "pooling_mode_max_tokens", NIB_POOL_MAX},
        {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", NIB_POOL_NONE},
        {"weightedmean", "pooling_mode_weightedmean_tokens", NIB_POOL_NONE},
    };
    (void)folder;
    nib_embedding_settings *e = &checkpoint->settings.embedding;
    const nib_json *name = nib_key(config, "pooling_mode");
    name = nib_json_count(name) == 1 ? nib_json_at(name, 0) : name;
    size_t chosen = 0;
    for (size_t i = 0; i < NIB_COUNT(modes); i++) {
        if (name ? nib_json_equals(name, modes[i].name) : nib_flag_or(config, modes[i].flag, i == 0)) {
            e->pooling = modes[i].pooling;
            chosen++;
        }
    }
    if (chosen != 1 || !e->pooling)
        return nib_fail(err, NIB_UNSUPPORTED, "%s asks for another pooling than one of mean, cls, lasttoken and max",
                        config->path);
    if (e->prompt_bytes && e->pooling != NIB_POOL_LAST && !nib_flag_or(config, "include_prompt", true))
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s leaves prompts out of its pooling (include_prompt), which nibble does not do",
                        config->path);
    return NIB_OK;
}

// Each module's file calls its matrix "linear", so the tensors get the module's place before their names.
static nib_status list_dense_tensors(nib_checkpoint *checkpoint, const char *folder, const char *place,
                                     nib_error *err) {
    size_t first = checkpoint->stored_count;
    char *path = nib_path_join(folder, "model.safetensors");
    nib_status status = path ? nib_read_shard(checkpoint, path, err) : nib_out_of_memory(err);
    free(path);
    for (nib_stored *stored = checkpoint->stored + first; !status && first < checkpoint->stored_count;
         stored++, first++) {
        char name[NIB_MAX_NAME];
        snprintf(name, sizeof name, "%s.%s", place, stored->name);
        char *copy = nib_copy_text(name, strlen(name));
        if (!copy)
            return nib_out_of_memory(err);
        free((char *)stored->name);
        stored->name = copy;
    }
    return status;
}

// The last part of a Python class's full name, whose start differs between releases.
static bool is_class(const nib_json *name, const char *class) {
    const char *dot = strrchr(nib_spelling(name), '.');
    return dot && strcmp(dot + 1, class) == 0;
}

static nib_status read_dense(nib_checkpoint *checkpoint, const nib_keys *config, const char *folder, nib_error *err) {
    nib_head_layer *head = checkpoint->settings.embedding.head;
    size_t index = head[NIB_FIRST_DENSE].size ? NIB_SECOND_DENSE : NIB_FIRST_DENSE;
    const nib_json *activation = nib_key(config, "activation_function");
    if (head[index].size || nib_size_before(&checkpoint->settings, index) % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%s: nibble runs up to two dense layers, whose inputs are multiples of 4",
                        config->path);
    head[index].has_bias = nib_flag_or(config, "bias", true);
    head[index].has_tanh = !activation || is_class(activation, "Tanh");
    if (!head[index].has_tanh && !is_class(activation, "Identity"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has the activation %.64s; nibble runs Tanh and Identity there",
                        config->path, nib_spelling(activation));
    const nib_json *result = nib_key(config, "module_output_name");
    if (result && !nib_json_equals(result, "sentence_embedding"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s gives %.64s; nibble runs dense layers only for embeddings",
                        config->path, nib_spelling(result));
    NIB_TRY(nib_need_unset(config, "use_residual", err));
    NIB_TRY(nib_key_count(config, "out_features", NAN, NIB_MAX_WIDTH, &head[index].size, err));
    return list_dense_tensors(checkpoint, folder, index == NIB_FIRST_DENSE ? "first_dense" : "second_dense", err);
}

static nib_status read_module(nib_checkpoint *checkpoint, const nib_keys *module, const char *folder, settings_fn *read,
                              nib_error *err) {
    const char *name = nib_json_string(nib_key(module, "path"), NULL);
    if (!name || !*name || strpbrk(name, "/\\") || strcmp(name, "..") == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s does not name a folder inside its own for each module", module->path);
    char *path = nib_path_join(folder, name);
    nib_status status = path ? read_file(checkpoint, path, "config.json", read, err) : nib_out_of_memory(err);
    free(path);
    return status;
}

// Every embedding is given a length of 1 at its end, so Normalize is only out of place before a dense layer.
static nib_status read_modules(nib_checkpoint *checkpoint, const nib_keys *list, const char *folder, nib_error *err) {
    size_t count = nib_json_count(list->object);
    for (size_t i = 0; i < count; i++) {
        nib_keys module = {.object = nib_json_at(list->object, i), .path = list->path};
        const nib_json *type = nib_key(&module, "type");
        if (i == 1 && is_class(type, "Pooling"))
            NIB_TRY(read_module(checkpoint, &module, folder, read_pooling, err));
        else if (i > 1 && is_class(type, "Dense"))
            NIB_TRY(read_module(checkpoint, &module, folder, read_dense, err));
        else if (!(i == 0 && is_class(type, "Transformer")) && !(i + 1 == count && is_class(type, "Normalize")))
            return nib_fail(err, NIB_UNSUPPORTED, "%s has %.96s as module %zu, which nibble does not run", list->path,
                            nib_spelling(type), i);
    }
    return NIB_OK;
}

static nib_status add_prompt(nib_embedding_settings *e, const char *name, const nib_json *prompt, const char *path,
                             nib_error *err) {
    const char *text = nib_json_string(prompt, NULL);
    if (!text)
        return nib_fail(err, NIB_BAD_FILE, "%s has no text for the prompt \"%.64s\"", path,
                        *name ? name : "by default");
    size_t name_size = strlen(name) + 1, text_size = strlen(text) + 1;
    if (name_size + text_size > sizeof e->prompts - e->prompt_bytes)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has more than %zu bytes of prompts", path, sizeof e->prompts);
    memcpy(e->prompts + e->prompt_bytes, name, name_size);
    memcpy(e->prompts + e->prompt_bytes + name_size, text, text_size);
    e->prompt_bytes += name_size + text_size;
    return NIB_OK;
}

static nib_status read_defaults(nib_checkpoint *checkpoint, const nib_keys *config, const char *folder,
                                nib_error *err) {
    (void)folder;
    nib_embedding_settings *e = &checkpoint->settings.embedding;
    const nib_json *prompts = nib_key(config, "prompts");
    const char *usual = nib_json_string(nib_key(config, "default_prompt_name"), NULL);
    if (usual)
        NIB_TRY(add_prompt(e, "", nib_json_get(prompts, usual), config->path, err));
    for (nib_json_member prompt = {0}; nib_json_next(prompts, &prompt);)
        NIB_TRY(add_prompt(e, prompt.key, prompt.value, config->path, err));
    return nib_key_count_or_zero(config, "truncate_dim", 0, NIB_MAX_WIDTH, &e->most_dimensions, err);
}

// A tokenizer with no limit has a huge one.
static nib_status read_limit(nib_checkpoint *checkpoint, const nib_keys *config, const char *key, nib_error *err) {
    nib_settings *settings = &checkpoint->settings;
    if (!nib_key(config, key) || settings->embedding.most_tokens ||
        nib_number_or(config, key, 0) > settings->trained_context)
        return NIB_OK;
    return nib_key_count(config, key, NAN, NIB_MAX_CONTEXT, &settings->embedding.most_tokens, err);
}

static nib_status read_text_settings(nib_checkpoint *checkpoint, const nib_keys *config, const char *folder,
                                     nib_error *err) {
    (void)folder;
    if (nib_json_get(nib_key(config, "modality_config"), "message"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s puts each text into the chat template, which nibble does not do",
                        config->path);
    if (nib_json_count(nib_key(config, "processing_kwargs")))
        nib_warn(&checkpoint->warnings, "%s sets processing_kwargs, which are not applied", config->path);
    if (nib_flag_or(config, "do_lower_case", false))
        nib_warn(&checkpoint->warnings, "%s sets do_lower_case; texts go to the tokenizer as they are", config->path);
    return read_limit(checkpoint, config, "max_seq_length", err);
}

static nib_status read_tokenizers_limit(nib_checkpoint *checkpoint, const nib_keys *config, const char *folder,
                                        nib_error *err) {
    (void)folder;
    return read_limit(checkpoint, config, "model_max_length", err);
}

static nib_status read_all(nib_checkpoint *checkpoint, const char *folder, bool has_modules, nib_error *err) {
    if (!nib_can_embed(&checkpoint->settings))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has layers that nibble runs only to generate", folder);
    NIB_TRY(read_if_there(checkpoint, folder, "config_sentence_transformers.json", read_defaults, err));
    NIB_TRY(read_if_there(checkpoint, folder, "sentence_bert_config.json", read_text_settings, err));
    NIB_TRY(read_if_there(checkpoint, folder, "tokenizer_config.json", read_tokenizers_limit, err));
    if (has_modules)
        return read_file(checkpoint, folder, "modules.json", read_modules, err);
    // transformers does not download that file, so a model that has it on the hub may lack it here.
    if (!checkpoint->settings.embedding.head[NIB_CLASSIFIER].size)
        nib_warn(&checkpoint->warnings, "%s has no modules.json to name its pooling, so the mean is taken", folder);
    return NIB_OK;
}

static bool has_output_matrix(const nib_checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->stored_count; i++)
        if (strstr(checkpoint->stored[i].name, nib_role_usual_name(NIB_ROLE_OUTPUT, NIB_CONTAINER_FOLDER)))
            return true;
    return checkpoint->may_be_tied;
}

nib_status nib_read_sentence_modules(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    nib_embedding_settings *e = &checkpoint->settings.embedding;
    bool has_modules;
    NIB_TRY(nib_source_has(checkpoint->source, folder, "modules.json", &has_modules, err));
    if (e->is_only_use || (has_modules && !has_output_matrix(checkpoint)))
        return read_all(checkpoint, folder, has_modules, err);
    // A model that may generate still does, whatever is wrong with these files.
    size_t own_tensors = checkpoint->stored_count;
    nib_error why;
    if (!has_modules || !read_all(checkpoint, folder, true, &why))
        return NIB_OK;
    nib_warn(&checkpoint->warnings, "the model cannot embed: %s", why.message);
    memset(e, 0, sizeof *e);
    while (checkpoint->stored_count > own_tensors)
        checkpoint->stored[own_tensors++].used = true;
    return NIB_OK;
}
