// Variables: those of a template, a macro's call or a loop's turn, and the members of a namespace.
#ifndef NIB_TEXT_JINJA_SCOPE_H
#define NIB_TEXT_JINJA_SCOPE_H

#include "text/jinja/value.h"

// Starts from zeros, but for `outer`.
typedef struct nib_scope {
    struct nib_scope *outer;
    struct nib_binding *bindings;
    struct nib_closure *closure;
} nib_scope;

// How a value, such as a macro, refers to a scope. Scopes live on the C stack, and the value may outlive them.
typedef struct nib_closure nib_closure;

// NULL if this scope has no such name, whatever the outer ones have.
nib_value *nib_scope_find(nib_jinja *j, const nib_scope *scope, nib_chars name);
void nib_scope_set(nib_jinja *j, nib_scope *scope, nib_chars name, nib_value value);

// Forgets the variables, and cuts off the scope's closure. The scope can then be used again.
void nib_scope_end(nib_jinja *j, nib_scope *scope);

nib_closure *nib_closure_of(nib_jinja *j, nib_scope *scope);

// Fails if the scope has ended.
nib_scope *nib_closure_scope(nib_jinja *j, const nib_closure *closure);

#endif
