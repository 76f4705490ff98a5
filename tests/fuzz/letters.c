#include <json-c/json.h>
#include <stdio.h>
#include <string.h>

#include "fuzz.h"
#include "text/vocabulary.h"

nib_tokenizer *fuzz_open_letters(const char *template, const char *const *markers, size_t marker_count) {
    json_object *root =
        json_tokener_parse("{\"model\": {\"type\": \"BPE\", \"vocab\": {}, \"merges\": []}, \"added_tokens\": [], "
                           "\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, "
                           "\"decoder\": {\"type\": \"ByteLevel\"}}");
    for (int byte = 0; byte < 256; byte++) {
        char spelling[5] = "";
        nib_utf8_put(nib_point_of_byte((uint8_t)byte), spelling);
        json_object_object_add(json_object_object_get(json_object_object_get(root, "model"), "vocab"), spelling,
                               json_object_new_int(byte));
    }
    for (size_t i = 0; i < marker_count; i++) {
        json_object *token = json_tokener_parse("{\"special\": true}");
        json_object_object_add(token, "id", json_object_new_uint64(256 + i));
        json_object_object_add(token, "content", json_object_new_string(markers[i]));
        json_object_array_add(json_object_object_get(root, "added_tokens"), token);
    }
    static char files[1 << 14];
    snprintf(files, sizeof files, "%s<NEXT FILE>%s", json_object_to_json_string(root), template);
    json_object_put(root);
    fuzz_write_files((const uint8_t *)files, strlen(files), (const char *[]){"tokenizer.json", "chat_template.jinja"},
                     2);
    nib_tokenizer *tokenizer;
    REQUIRE(nib_tokenizer_open(FUZZ_FOLDER, &tokenizer, NULL) == NIB_OK);
    return tokenizer;
}
