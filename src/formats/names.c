#include "formats/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

static const char MODEL[] = "model.";

static bool has_any_under(const nib_checkpoint *checkpoint, const char *prefix) {
    size_t count;
    nib_stored_under(checkpoint, prefix, &count);
    return count != 0;
}

nib_naming nib_naming_of(const nib_checkpoint *checkpoint) {
    nib_naming naming = {
        .family = checkpoint->family, .container = checkpoint->container, .draft_layer = checkpoint->settings.layers};
    static const char *const inners[] = {"model.language_model.", MODEL, "bert.", "roberta.", "nomic_bert."};
    if (has_any_under(checkpoint, "language_model.")) {
        naming.outer = "language_model.";
        return naming;
    }
    naming.inner = ""; // a model that was saved without a head
    for (size_t i = NIB_COUNT(inners); i-- > 0;)
        if (has_any_under(checkpoint, inners[i]))
            naming.inner = inners[i];
    return naming;
}

static void append(nib_module_name *name, const char *text, size_t length) {
    size_t used = strlen(name->text);
    snprintf(name->text + used, sizeof name->text - used, "%.*s", (int)length, text);
}

static void append_text(nib_module_name *name, const char *text) {
    append(name, text, strlen(text));
}

static void append_number(nib_module_name *name, uint32_t number) {
    char digits[sizeof "4294967295"];
    snprintf(digits, sizeof digits, "%" PRIu32, number);
    append_text(name, digits);
}

static nib_module_name name_prefix(const nib_naming *naming, nib_role role, uint32_t layer, bool is_in_model) {
    const nib_dialect *dialect = nib_family_dialect(naming->family, naming->container);
    bool is_gguf = naming->container == NIB_CONTAINER_GGUF, is_in_layer = nib_role_is_in_layer(role);
    nib_module_name name = {0};
    if (!is_gguf && layer && layer == naming->draft_layer) {
        append_text(&name,
                    nib_role_is_draft_heads_own(role) ? NIB_DRAFT_HEAD_PREFIX : NIB_DRAFT_HEAD_PREFIX "layers.0.");
        return name;
    }
    append_text(&name, naming->outer ? naming->outer : "");
    if (!is_gguf && (is_in_layer || is_in_model))
        append_text(&name, naming->inner ? naming->inner : MODEL);
    if (is_in_layer) {
        append_text(&name, is_gguf ? "blk." : dialect->layers ? dialect->layers : "layers.");
        append_number(&name, layer);
        append_text(&name, ".");
    }
    return name;
}

nib_module_name nib_name_module(const nib_naming *naming, const nib_form *form, uint32_t layer, uint32_t expert) {
    const char *mixture = nib_family_dialect(naming->family, naming->container)->mixture, *own = form->name;
    bool is_in_model = strncmp(own, MODEL, strlen(MODEL)) == 0;
    nib_module_name name = name_prefix(naming, form->roles[0], layer, is_in_model);
    for (own += is_in_model ? strlen(MODEL) : 0; *own; own++) {
        if (*own == '@')
            append_text(&name, mixture ? mixture : "mlp.");
        else if (*own == '#')
            append_number(&name, expert);
        else
            append(&name, own, 1);
    }
    return name;
}

bool nib_has_module(const nib_checkpoint *checkpoint, nib_module_name name) {
    if (nib_find_stored(checkpoint, name.text, NULL) || nib_find_stored(checkpoint, name.text, "weight"))
        return true;
    if (name.text[strlen(name.text) - 1] != '_')
        append_text(&name, ".");
    return has_any_under(checkpoint, name.text);
}

nib_form nib_find_form(const nib_checkpoint *checkpoint, const nib_naming *naming, nib_role role, uint32_t layer) {
    nib_form form;
    for (size_t i = 0; nib_family_form(naming->family, naming->container, role, i, &form); i++)
        if (nib_has_module(checkpoint, nib_name_module(naming, &form, layer, 0)))
            return form;
    nib_family_form(naming->family, naming->container, role, 0, &form);
    return form;
}
