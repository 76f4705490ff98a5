// Scopes, containers and look-ups.
#include "text/jinja/value.h"

#include "base/arith.h"

nib_value *nib_scope_find(nib_jinja *j, const nib_jinja_scope *scope, nib_chars name) {
    size_t compared = 0;
    nib_jinja_binding *binding = scope->bindings;
    for (; binding && !nib_chars_equal(binding->name, name); binding = binding->next)
        compared += 1 + (binding->name.length == name.length ? name.length : 0);
    nib_jinja_spend_bytes(j, compared + name.length);
    return binding ? &binding->value : NULL;
}

nib_jinja_binding *nib_binding_make(nib_jinja *j, nib_chars name, nib_value value) {
    nib_jinja_binding *binding = j->spare_bindings ? j->spare_bindings : NIB_JINJA_NEW(j, nib_jinja_binding, 1);
    j->spare_bindings = binding->next;
    *binding = (nib_jinja_binding){name, value};
    return binding;
}

void nib_scope_set(nib_jinja *j, nib_jinja_scope *scope, nib_chars name, nib_value value) {
    nib_value *known = nib_scope_find(j, scope, name);
    if (known) {
        *known = value;
        return;
    }
    nib_jinja_binding *binding = nib_binding_make(j, name, value);
    binding->next = scope->bindings;
    scope->bindings = binding;
}

void nib_scope_clear(nib_jinja *j, nib_jinja_scope *scope) {
    while (scope->bindings) {
        nib_jinja_binding *binding = scope->bindings;
        scope->bindings = binding->next;
        binding->next = j->spare_bindings;
        j->spare_bindings = binding;
    }
}

void nib_arguments_check(nib_jinja *j, nib_chars callee, nib_arguments arguments, const char *keywords) {
    size_t place = 0;
    for (const nib_jinja_binding *argument = arguments.first; argument; argument = argument->next, place++) {
        bool known = false;
        const char *word = keywords;
        for (size_t i = 0; *word && !known; i++) {
            size_t length = strcspn(word, " ");
            known = argument->name.length ? nib_chars_equal(argument->name, (nib_chars){word, length}) : i == place;
            word += length + (word[length] == ' ');
        }
        if (!known)
            nib_jinja_fail(j, "argument %zu of \"%.*s\" is not supported", place + 1, NIB_QUOTED(callee));
    }
}

nib_value nib_argument(nib_jinja *j, nib_arguments arguments, size_t place, const char *keyword, nib_value usual) {
    for (const nib_jinja_binding *argument = arguments.first; argument; argument = argument->next) {
        nib_jinja_spend(j, 1);
        if (argument->name.length ? nib_chars_are(argument->name, keyword) : place-- == 0)
            return argument->value;
    }
    return usual;
}

nib_value nib_value_array(nib_jinja *j, nib_value_kind kind, uint64_t capacity) {
    return (nib_value){kind, .items = NIB_JINJA_NEW(j, nib_value, capacity)};
}

nib_value *nib_dict_find(nib_jinja *j, nib_value dict, nib_value key) {
    for (size_t i = 0; i < dict.count; i += 2)
        if (nib_value_equal(j, dict.items[i], key))
            return &dict.items[i + 1];
    return NULL;
}

void nib_dict_set(nib_jinja *j, nib_value *dict, nib_value key, nib_value value) {
    nib_value *place = nib_dict_find(j, *dict, key);
    if (!place) {
        dict->items[dict->count++] = key;
        place = &dict->items[dict->count++];
    }
    *place = value;
}

void nib_value_reject(nib_jinja *j, nib_value value, const char *wanted) {
    static const char *const names[] = {
        [NIB_VALUE_NONE] = "none",       [NIB_VALUE_BOOL] = "a boolean",      [NIB_VALUE_INTEGER] = "an integer",
        [NIB_VALUE_STRING] = "a string", [NIB_VALUE_LIST] = "a list",         [NIB_VALUE_TUPLE] = "a tuple",
        [NIB_VALUE_DICT] = "a dict",     [NIB_VALUE_LOOP] = "a loop",         [NIB_VALUE_GENERATOR] = "a generator",
        [NIB_VALUE_MACRO] = "a macro",   [NIB_VALUE_FUNCTION] = "a function", [NIB_VALUE_NAMESPACE] = "a namespace"};
    if (value.kind == NIB_VALUE_UNDEFINED && value.string.chars.length)
        nib_jinja_fail(j, "\"%.*s\" is undefined", NIB_QUOTED(value.string.chars));
    nib_jinja_fail(j, "expected %s, found %s", wanted, value.kind ? names[value.kind] : "nothing");
}

int64_t nib_value_as_integer(nib_jinja *j, nib_value value) {
    if (!nib_value_is_number(value))
        nib_value_reject(j, value, "an integer");
    return value.integer;
}

nib_marked_text nib_value_as_string(nib_jinja *j, nib_value value) {
    if (value.kind != NIB_VALUE_STRING)
        nib_value_reject(j, value, "a string");
    return value.string;
}

bool nib_value_truth(nib_value value) {
    if (nib_value_is_number(value))
        return value.integer != 0;
    if (value.kind == NIB_VALUE_STRING)
        return value.string.chars.length > 0;
    if (nib_value_is_array(value) || value.kind == NIB_VALUE_DICT)
        return value.count > 0;
    return !nib_value_is_absent(value);
}

size_t nib_value_length(nib_jinja *j, nib_value value) {
    if (nib_value_is_array(value))
        return value.count;
    if (value.kind == NIB_VALUE_DICT)
        return value.count / 2;
    if (value.kind == NIB_VALUE_UNDEFINED)
        return 0;
    if (value.kind != NIB_VALUE_STRING)
        nib_value_reject(j, value, "a string, a list or a dict");
    size_t length = 0;
    nib_jinja_spend_bytes(j, value.string.chars.length);
    for (size_t at = 0; at < value.string.chars.length; length++)
        nib_utf8_next(value.string.chars.bytes, &at);
    return length;
}

nib_value nib_value_items(nib_jinja *j, nib_value value) {
    if (nib_value_is_array(value) || value.kind == NIB_VALUE_GENERATOR)
        return (nib_value){NIB_VALUE_LIST, .items = value.items, .count = value.count};
    size_t count = nib_value_length(j, value);
    nib_value list = nib_value_array(j, NIB_VALUE_LIST, count);
    for (size_t at = 0; list.count < count; list.count++) {
        if (value.kind == NIB_VALUE_DICT) {
            list.items[list.count] = value.items[2 * list.count];
        } else {
            size_t start = at;
            nib_utf8_next(value.string.chars.bytes, &at);
            list.items[list.count] = nib_value_string(nib_marked_cut(value.string, start, at));
        }
    }
    return list;
}

// The offset of a string's character.
static size_t offset_of(nib_marked_text text, int64_t index) {
    size_t at = 0;
    for (; index > 0; index--)
        nib_utf8_next(text.chars.bytes, &at);
    return at;
}

static nib_value substring(nib_marked_text text, int64_t start, int64_t count) {
    text = nib_marked_cut(text, offset_of(text, start), text.chars.length);
    return nib_value_string(nib_marked_cut(text, 0, offset_of(text, count)));
}

static nib_value loop_member(nib_value loop, nib_chars name) {
    int64_t index = (int64_t)loop.index, count = (int64_t)loop.count;
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {{"index0", index},
                   {"index", index + 1},
                   {"revindex0", count - index - 1},
                   {"revindex", count - index},
                   {"length", count},
                   {"depth0", 0},
                   {"depth", 1}};
    for (size_t i = 0; i < NIB_COUNT(numbers); i++)
        if (nib_chars_are(name, numbers[i].name))
            return nib_value_integer(numbers[i].value);
    if (nib_chars_are(name, "first"))
        return nib_value_bool(index == 0);
    if (nib_chars_are(name, "last"))
        return nib_value_bool(index == count - 1);
    if (nib_chars_are(name, "previtem") && index > 0)
        return loop.items[index - 1];
    if (nib_chars_are(name, "nextitem") && index < count - 1)
        return loop.items[index + 1];
    return nib_value_undefined(name);
}

nib_value nib_value_get(nib_jinja *j, nib_value subject, nib_value key) {
    if (subject.kind == NIB_VALUE_UNDEFINED)
        nib_value_reject(j, subject, "something with members");
    nib_chars name = key.kind == NIB_VALUE_STRING ? key.string.chars : nib_chars_of("");
    const nib_value *found = NULL;
    if (subject.kind == NIB_VALUE_LOOP)
        return loop_member(subject, name);
    if (subject.kind == NIB_VALUE_DICT) {
        found = nib_dict_find(j, subject, key);
    } else if (subject.kind == NIB_VALUE_NAMESPACE) {
        found = nib_scope_find(j, subject.members, name);
    } else if (nib_value_is_number(key) && (subject.kind == NIB_VALUE_STRING || nib_value_is_array(subject))) {
        int64_t length = (int64_t)nib_value_length(j, subject), at = key.integer + (key.integer < 0 ? length : 0);
        if (at >= 0 && at < length)
            return subject.kind == NIB_VALUE_STRING ? substring(subject.string, at, 1) : subject.items[at];
    }
    return found ? *found : nib_value_undefined(name);
}

static int64_t slice_bound(nib_jinja *j, nib_value bound, int64_t length, bool backwards, int64_t usual) {
    if (bound.kind == NIB_VALUE_NONE)
        return usual;
    int64_t at = nib_value_as_integer(j, bound), lowest = backwards ? -1 : 0;
    at += at < 0 ? length : 0;
    return NIB_MAX(lowest, NIB_MIN(at, length + lowest));
}

nib_value nib_value_slice(nib_jinja *j, nib_value subject, const nib_value bounds[3]) {
    if (subject.kind != NIB_VALUE_STRING && !nib_value_is_array(subject))
        nib_value_reject(j, subject, "a string or a list");
    int64_t length = (int64_t)nib_value_length(j, subject);
    int64_t step = bounds[2].kind == NIB_VALUE_NONE ? 1 : nib_value_as_integer(j, bounds[2]);
    if (step == 0)
        nib_jinja_fail(j, "a slice's step is 0");
    bool backwards = step < 0;
    int64_t start = slice_bound(j, bounds[0], length, backwards, backwards ? length - 1 : 0);
    int64_t span = slice_bound(j, bounds[1], length, backwards, backwards ? -1 : length) - start;
    int64_t count = (backwards ? span < 0 : span > 0) ? NIB_DIV_UP(span, step) : 0;
    if (step == 1 && subject.kind == NIB_VALUE_STRING)
        return substring(subject.string, start, count);
    if (step == 1)
        return (nib_value){subject.kind, .items = subject.items + start, .count = (size_t)count};
    nib_value all = nib_value_items(j, subject), part = nib_value_array(j, subject.kind, (uint64_t)count);
    nib_writer writer = {0};
    for (int64_t i = 0; i < count; i++) {
        if (subject.kind == NIB_VALUE_STRING)
            nib_write(j, &writer, all.items[start + i * step].string);
        else
            part.items[part.count++] = all.items[start + i * step];
    }
    return subject.kind == NIB_VALUE_STRING ? nib_written(&writer) : part;
}
