// What a dot or a pair of brackets finds in a value: an item, an attribute or a method.
#ifndef NIB_TEXT_JINJA_MEMBERS_H
#define NIB_TEXT_JINJA_MEMBERS_H

#include "text/jinja/builtin.h"

// NULL if the value has no such method.
const nib_builtin *nib_method_find(nib_value subject, nib_chars name);

// subject.key looks for an attribute and then for an item, and subject[key] the other way round. So `schema.items` is
// a dict's method even if the dict has that key.
nib_value nib_member(nib_jinja *j, nib_value subject, nib_value key, bool is_attribute);

// An attribute or a method, and never an item.
nib_value nib_attribute(nib_jinja *j, nib_value subject, nib_chars name);

// For a filter's `attribute` argument: subject["a"][0] for the path "a.0", and the subject itself for an absent one.
// Unless `usual` is absent, it stands in for whatever is undefined on the way.
nib_value nib_member_at_path(nib_jinja *j, nib_value subject, nib_value path, nib_value usual);

#endif
