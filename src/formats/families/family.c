#include "formats/families/family.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

static const nib_family *const families[] = {
    &nib_llama_family,  &nib_mistral_family, &nib_qwen2_family, &nib_qwen3_family,
    &nib_gemma3_family, &nib_smollm3_family, &nib_phi3_family,
};

const nib_dialect *nib_family_dialect(const nib_family *family, nib_container container) {
    return container == NIB_CONTAINER_GGUF ? &family->gguf : &family->folder;
}

static bool is_named(const char *name, const char *wanted) {
    return name && strcmp(name, wanted) == 0;
}

static bool answers_to(const nib_family *family, nib_container container, const char *architecture) {
    if (is_named(nib_family_dialect(family, container)->architecture, architecture))
        return true;
    return container == NIB_CONTAINER_FOLDER &&
           (is_named(family->other_model_type, architecture) || is_named(family->vision_model_type, architecture));
}

nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err) {
    char known[sizeof err->message] = "";
    for (size_t i = 0; i < NIB_COUNT(families); i++) {
        if (answers_to(families[i], container, architecture)) {
            *family = families[i];
            return NIB_OK;
        }
        const char *name = nib_family_dialect(families[i], container)->architecture;
        size_t used = strlen(known);
        if (name)
            snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", name);
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s has the architecture \"%.64s\"; nibble runs %s", path, architecture,
                    known);
}

const nib_stack *nib_dialect_stack(const nib_dialect *dialect, nib_role role) {
    for (const nib_stack *stack = dialect->stacks; stack < dialect->stacks + NIB_MAX_STACKS; stack++)
        for (uint32_t i = 0; i < stack->count; i++)
            if (stack->roles[i] == role)
                return stack;
    return NULL;
}

void nib_family_name_tensor(const nib_family *family, nib_container container, nib_role role, uint32_t layer,
                            char *name, size_t size) {
    const nib_dialect *dialect = nib_family_dialect(family, container);
    const nib_stack *stack = nib_dialect_stack(dialect, role);
    const char *own = stack ? stack->name : dialect->names[role];
    own = own ? own : nib_role_usual_name(role, container);
    if (nib_role_is_in_layer(role))
        snprintf(name, size, "%s.%" PRIu32 ".%s", container == NIB_CONTAINER_GGUF ? "blk" : "model.layers", layer, own);
    else
        snprintf(name, size, "%s", own);
}
