#include "text/jinja/scope.h"

typedef struct nib_binding {
    nib_chars name;
    nib_value value;
    struct nib_binding *next;
} nib_binding;

struct nib_closure {
    nib_scope *scope; // NULL once it has ended
};

nib_value *nib_scope_find(nib_jinja *j, const nib_scope *scope, nib_chars name) {
    size_t compared = 0;
    nib_binding *binding = scope->bindings;
    for (; binding && !nib_chars_equal(binding->name, name); binding = binding->next)
        compared += 1 + (binding->name.length == name.length ? name.length : 0);
    nib_jinja_spend_bytes(j, compared + (binding ? name.length : 0));
    return binding ? &binding->value : NULL;
}

void nib_scope_set(nib_jinja *j, nib_scope *scope, nib_chars name, nib_value value) {
    nib_value *known = nib_scope_find(j, scope, name);
    if (known) {
        *known = value;
        return;
    }
    nib_binding *binding = j->spare_bindings ? j->spare_bindings : NIB_JINJA_NEW(j, nib_binding, 1);
    j->spare_bindings = binding->next;
    *binding = (nib_binding){.name = name, .value = value, .next = scope->bindings};
    scope->bindings = binding;
}

void nib_scope_end(nib_jinja *j, nib_scope *scope) {
    while (scope->bindings) { // They are used again, so that a loop's memory does not grow with its turns.
        nib_binding *binding = scope->bindings;
        scope->bindings = binding->next;
        binding->next = j->spare_bindings;
        j->spare_bindings = binding;
    }
    if (scope->closure)
        scope->closure->scope = NULL;
    scope->closure = NULL;
}

nib_closure *nib_closure_of(nib_jinja *j, nib_scope *scope) {
    if (!scope->closure) {
        scope->closure = NIB_JINJA_NEW(j, nib_closure, 1);
        scope->closure->scope = scope;
    }
    return scope->closure;
}

nib_scope *nib_closure_scope(nib_jinja *j, const nib_closure *closure) {
    if (!closure->scope)
        nib_jinja_fail(j, "using a macro or a loop after the end of the block that defined it is not supported");
    return closure->scope;
}
