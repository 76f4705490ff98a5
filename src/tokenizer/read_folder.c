// Reading the tokenizer of a Hugging Face folder.
#include <stdlib.h>

#include "base/error.h"
#include "base/source.h"
#include "formats/json_limits.h"
#include "tokenizer/recommendation.h"
#include "tokenizer/special_tokens.h"

// For each file. Gemma 3's tokenizer.json has 33 MB and about 2 million values; an added token is an object.
enum { LARGEST_FILE = 128 << 20, MOST_VALUES = 8000000, MOST_OBJECTS = 500000 };

typedef struct folder_place {
    const nib_source *source;
    const char *path;
} folder_place;

// *text is NULL if the folder has no such file.
static nib_status load_text(const folder_place *folder, const char *name, size_t limit, char **text, size_t *length,
                            nib_error *err) {
    *text = NULL;
    char *path = nib_path_join(folder->path, name);
    if (!path)
        return nib_out_of_memory(err);
    nib_status status = NIB_OK;
    if (nib_source_kind_of(folder->source, path) != NIB_PATH_MISSING)
        status = nib_file_load(folder->source, path, limit, text, length, err);
    free(path);
    return status;
}

typedef nib_status read_fn(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err);

// Does nothing if the folder has no such file.
static nib_status read_file(nib_tokenizer *tokenizer, const folder_place *folder, const char *name, read_fn *read,
                            nib_error *err) {
    char *text;
    size_t length;
    NIB_TRY(load_text(folder, name, LARGEST_FILE, &text, &length, err));
    if (!text)
        return NIB_OK;
    nib_json *root;
    nib_json_budget budget = {.limit = {.bytes = LARGEST_FILE, .values = MOST_VALUES, .objects = MOST_OBJECTS}};
    nib_status status = nib_json_parse_within(&budget, text, length, "the file", &root, err);
    free(text);
    if (status == NIB_OK) {
        status = read(tokenizer, root, err);
        nib_json_free(root);
    }
    if (status != NIB_OK)
        nib_error_prefix(err, "%s/%s", folder->path, name);
    return status;
}

static nib_status read_named_tokens(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    (void)err;
    for (nib_named_token name = 0; name < NIB_NAMED_TOKEN_COUNT; name++) {
        const nib_json *token = nib_json_get(root, nib_name_of_token(name));
        if (nib_json_kind_of(token) == NIB_JSON_OBJECT)
            token = nib_json_get(token, "content");
        if (token)
            tokenizer->named[name] = nib_vocabulary_find(&tokenizer->encoder.vocabulary, nib_json_chars(token));
    }
    return NIB_OK;
}

static nib_status keep_template(nib_char_buffer *kept, nib_chars source, nib_error *err) {
    kept->length = 0;
    return nib_append(kept, source) ? NIB_OK : nib_out_of_memory(err);
}

static nib_status read_tokenizer_config(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    const nib_json *templates = nib_json_get(root, "chat_template");
    NIB_TRY(keep_template(&tokenizer->chat_template, nib_json_chars(templates), err));
    for (size_t i = 0; i < nib_json_count(templates); i++) {
        const nib_json *named = nib_json_at(templates, i), *name = nib_json_get(named, "name");
        bool is_default = nib_json_equals(name, "default");
        if (is_default || nib_json_equals(name, "tool_use"))
            NIB_TRY(keep_template(is_default ? &tokenizer->chat_template : &tokenizer->tool_template,
                                  nib_json_chars(nib_json_get(named, "template")), err));
    }
    return read_named_tokens(tokenizer, root, err);
}

static nib_status read_template_file(nib_char_buffer *kept, const folder_place *folder, const char *name,
                                     nib_error *err) {
    char *text;
    size_t length;
    NIB_TRY(load_text(folder, name, NIB_JSON_MAX_TEXT, &text, &length, err));
    nib_status status = text ? keep_template(kept, (nib_chars){text, length}, err) : NIB_OK;
    free(text);
    return status;
}

static nib_status read_end_tokens(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    const nib_json *ids = nib_json_get(root, "eos_token_id");
    bool is_list = nib_json_kind_of(ids) == NIB_JSON_ARRAY;
    size_t count = is_list ? nib_json_count(ids) : nib_json_kind_of(ids) != NIB_JSON_NULL;
    for (size_t i = 0; i < count; i++) {
        int64_t id;
        if (!nib_json_integer(is_list ? nib_json_at(ids, i) : ids, &id))
            return nib_fail(err, NIB_BAD_FILE, "eos_token_id needs to be a whole number or a list of them");
        NIB_TRY(nib_tokenizer_add_end(tokenizer, id, err));
    }
    return NIB_OK;
}

static nib_status read_generation_config(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    NIB_TRY(nib_recommendation_read_json(tokenizer, root, err));
    return read_end_tokens(tokenizer, root, err);
}

nib_status nib_tokenizer_read_folder(nib_tokenizer *tokenizer, const nib_source *source, const char *path,
                                     nib_error *err) {
    const folder_place *folder = &(folder_place){.source = source, .path = path};
    NIB_TRY(read_file(tokenizer, folder, "tokenizer.json", nib_tokenizer_read_json, err));
    if (tokenizer->encoder.vocabulary.count == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has no tokenizer: tokenizer.json is missing", path);
    NIB_TRY(read_file(tokenizer, folder, "special_tokens_map.json", read_named_tokens, err));
    NIB_TRY(read_file(tokenizer, folder, "tokenizer_config.json", read_tokenizer_config, err));
    NIB_TRY(read_file(tokenizer, folder, "generation_config.json", read_generation_config, err));
    if (tokenizer->end_tokens.count == 0)
        NIB_TRY(read_file(tokenizer, folder, "config.json", read_end_tokens, err));
    nib_tokenizer_repair_markers(tokenizer);
    NIB_TRY(read_template_file(&tokenizer->chat_template, folder, "chat_template.jinja", err));
    return read_template_file(&tokenizer->tool_template, folder, "additional_chat_templates/tool_use.jinja", err);
}
