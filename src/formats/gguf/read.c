// A model's family and tensors from a GGUF file.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/read_settings.h"
#include "formats/names.h"

// By ggml's number. nibble runs those that have a layout of the same name.
static const char type_names[][8] = {
    "F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
    "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
    "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4",   "Q1_0",  "Q2_0",   NIB_FP8_TYPE,
};

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// Most files leave these to a second one, whose name starts with mmproj.
static bool is_for_images_or_sound(const char *name) {
    return starts_with(name, "v.") || starts_with(name, "a.") || starts_with(name, "mm.");
}

static bool is_in_draft_head(const nib_gguf_keys *from, const nib_settings *settings, const char *name) {
    return starts_with(name, "blk.") && nib_gguf_number_or(from, "nextn_predict_layers", 0) != 0 &&
           strtoul(name + strlen("blk."), NULL, 10) >= settings->layers;
}

static nib_status read_tensor(nib_checkpoint *checkpoint, const nib_gguf_keys *from, const nib_file *file,
                              const nib_gguf_tensor *record, nib_error *err) {
    const char *path = nib_file_path(file);
    checkpoint->skipped_tensors += is_for_images_or_sound(record->name);
    bool is_draft_heads = is_in_draft_head(from, &checkpoint->settings, record->name);
    bool is_known = record->type < NIB_COUNT(type_names) && *type_names[record->type];
    if (is_for_images_or_sound(record->name))
        return NIB_OK;
    if (is_draft_heads && (!checkpoint->family->may_have_draft_head || !is_known ||
                           nib_take_layout(type_names[record->type], path, &(nib_stored){.name = record->name}, NULL)))
        return NIB_OK;
    if (!is_known)
        return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s has the unknown type %" PRIu32, path, record->name,
                        record->type);
    nib_stored stored = {
        .name = record->name,
        .planes = nib_sat_mul(record->dims[3], record->dims[2]),
        .rows = record->dims[1],
        .cols = record->dims[0],
        .file = file,
        .offset = record->offset,
        .used = is_draft_heads, // the model does not depend on those
    };
    NIB_TRY(nib_take_layout(type_names[record->type], path, &stored, err));
    NIB_TRY(nib_read_gguf_rope_tensor(from, &stored, &checkpoint->settings, err));
    // The key for the vocabulary's size is optional, and so is the tokenizer.
    if (strcmp(stored.name, "token_embd.weight") == 0)
        NIB_TRY(nib_take_count((double)stored.rows, NIB_MAX_VOCABULARY, "the vocabulary's size", path,
                               &checkpoint->settings.vocabulary, err));
    return nib_add_stored(checkpoint, &stored, err);
}

static nib_gguf_keys keys_of(const nib_checkpoint *checkpoint, const char *path) {
    const nib_gguf *gguf = checkpoint->parts[0];
    return (nib_gguf_keys){
        .gguf = gguf, .architecture = nib_gguf_string(nib_gguf_get(gguf, "general.architecture"), NULL), .path = path};
}

nib_status nib_list_gguf_tensors(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    nib_gguf_keys from = keys_of(checkpoint, path);
    for (size_t part = 0; part < checkpoint->part_count; part++) {
        size_t count;
        const nib_gguf_tensor *records = nib_gguf_tensors(checkpoint->parts[part], &count);
        for (size_t i = 0; i < count; i++)
            NIB_TRY(read_tensor(checkpoint, &from, nib_gguf_file(checkpoint->parts[part]), &records[i], err));
    }
    return NIB_OK;
}

nib_status nib_read_gguf(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    NIB_TRY(nib_open_gguf_parts(checkpoint, path, err));
    nib_gguf_keys from = keys_of(checkpoint, path);
    if (!from.architecture)
        return nib_fail(err, NIB_BAD_FILE, "%s holds no model: it has no general.architecture", path);
    if (nib_gguf_equals(nib_gguf_get(from.gguf, "general.type"), "adapter"))
        return nib_fail(err, NIB_BAD_FILE, "%s is an adapter, which goes beside a model", path);
    NIB_TRY(nib_family_find(NIB_CONTAINER_GGUF, from.architecture, path, &checkpoint->family, err));
    if (nib_gguf_key_under(from.gguf, "prism.hadamard."))
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s needs its activations rotated (prism.hadamard), which nibble does not do", path);
    NIB_TRY(nib_read_gguf_layers(&from, checkpoint->family, &checkpoint->settings, err));
    NIB_TRY(nib_read_gguf_rope(&from, checkpoint->family, &checkpoint->settings, err));
    // GGUF has no keys for these: the tensors that are there decide.
    checkpoint->may_be_tied = checkpoint->takes_any_bias = true;
    NIB_TRY(nib_list_gguf_tensors(checkpoint, path, err));
    if (checkpoint->settings.vocabulary == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s lacks tensor token_embd.weight", path);
    return nib_read_gguf_embedding(&from, checkpoint, err);
}

static bool has_role(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer) {
    nib_naming naming = nib_naming_of(checkpoint);
    nib_form form = nib_find_form(checkpoint, &naming, role, layer);
    return nib_has_module(checkpoint, nib_name_module(&naming, &form, layer, 0));
}

void nib_follow_gguf_tensors(nib_checkpoint *checkpoint) {
    const nib_family *family = checkpoint->family;
    for (uint32_t i = 0; i < checkpoint->settings.layers; i++) {
        nib_layer_settings *layer = &checkpoint->settings.layer[i];
        nib_attention_settings *attention = &layer->mixer.attention;
        layer->has_scale &= has_role(checkpoint, NIB_ROLE_LAYER_SCALE, i);
        layer->feed_forward.experts.has_choice_bias &= has_role(checkpoint, NIB_ROLE_CHOICE_BIAS, i);
        attention->values_are_keys = family->defaults.global_head_dim && !attention->window &&
                                     !attention->shares_cache && !has_role(checkpoint, NIB_ROLE_V, i);
    }
}
