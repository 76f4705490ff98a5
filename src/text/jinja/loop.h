// The state of a `for` loop, which a template sees as the variable `loop`.
#ifndef NIB_TEXT_JINJA_LOOP_H
#define NIB_TEXT_JINJA_LOOP_H

#include "text/jinja/builtin.h"

// Starts from zeros, but for `items` and the last three members.
typedef struct nib_loop {
    nib_cursor items;
    int64_t turns; // that have begun
    // Each of these is NIB_VALUE_OMITTED while there is none. `next` is fetched only if the template asks about it,
    // because a loop's condition can depend on what the earlier turns did.
    nib_value previous, current, next;
    nib_value last_changed; // the arguments of the latest loop.changed()
    int64_t depth;          // of recursion, from 0
    const struct nib_node *statement;
    struct nib_closure *closure; // where the statement stands, if it is recursive
} nib_loop;

// Begins the next turn. False if there is none.
bool nib_loop_advance(nib_jinja *j, nib_loop *loop);

// loop.index and its like. False if there is no such attribute.
bool nib_loop_attribute(nib_jinja *j, nib_loop *loop, nib_chars name, nib_value *value);

extern const nib_builtin nib_loop_methods[];

#endif
