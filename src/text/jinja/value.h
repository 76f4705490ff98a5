// A template's values, which behave like Python's. Only a namespace ever changes.
#ifndef NIB_TEXT_JINJA_VALUE_H
#define NIB_TEXT_JINJA_VALUE_H

#include "text/added.h"
#include "text/jinja/syntax.h"

typedef enum nib_value_kind {
    NIB_VALUE_UNDEFINED,
    NIB_VALUE_NONE,
    NIB_VALUE_BOOL,
    NIB_VALUE_INTEGER,
    NIB_VALUE_STRING,
    NIB_VALUE_LIST,
    NIB_VALUE_TUPLE,
    NIB_VALUE_GENERATOR, // what select and its like give: true even when empty
    NIB_VALUE_DICT,
    NIB_VALUE_NAMESPACE,
    NIB_VALUE_LOOP,
    NIB_VALUE_MACRO,
    NIB_VALUE_FUNCTION,
} nib_value_kind;

typedef struct nib_value {
    nib_value_kind kind;
    union {
        int64_t integer;        // also a bool
        nib_marked_text string; // valid UTF-8, marked where it came from a message. Also a function's name, or what is
                                // undefined
        struct {
            struct nib_value *items; // in a dict, keys and values in turn
            size_t count;
            size_t index; // of a loop's turn
        };
        struct nib_jinja_scope *members; // of a namespace
        const nib_node *macro;
    };
} nib_value;

typedef struct nib_jinja_binding {
    nib_chars name;
    nib_value value;
    struct nib_jinja_binding *next;
} nib_jinja_binding;

typedef struct nib_jinja_scope {
    struct nib_jinja_scope *outer;
    nib_jinja_binding *bindings;
} nib_jinja_scope;

// The arguments of a call. Those without a keyword have an empty name.
typedef struct nib_arguments {
    const nib_jinja_binding *first;
} nib_arguments;

static inline nib_value nib_value_bool(bool truth) {
    return (nib_value){NIB_VALUE_BOOL, .integer = truth};
}

static inline nib_value nib_value_integer(int64_t integer) {
    return (nib_value){NIB_VALUE_INTEGER, .integer = integer};
}

static inline nib_value nib_value_string(nib_marked_text text) {
    return (nib_value){NIB_VALUE_STRING, .string = text};
}

static inline nib_marked_text nib_trusted(const char *text) {
    return (nib_marked_text){nib_chars_of(text)};
}

static inline nib_value nib_value_undefined(nib_chars name) {
    return (nib_value){NIB_VALUE_UNDEFINED, .string = {name}};
}

static inline bool nib_value_is_number(nib_value value) {
    return value.kind == NIB_VALUE_BOOL || value.kind == NIB_VALUE_INTEGER;
}

static inline bool nib_value_is_array(nib_value value) {
    return value.kind == NIB_VALUE_LIST || value.kind == NIB_VALUE_TUPLE;
}

static inline bool nib_value_is_absent(nib_value value) {
    return value.kind == NIB_VALUE_UNDEFINED || value.kind == NIB_VALUE_NONE;
}

// value.c: scopes, containers and look-ups.

// NULL if this scope has no such name, whatever the outer ones have.
nib_value *nib_scope_find(nib_jinja *j, const nib_jinja_scope *scope, nib_chars name);
void nib_scope_set(nib_jinja *j, nib_jinja_scope *scope, nib_chars name, nib_value value);
nib_jinja_binding *nib_binding_make(nib_jinja *j, nib_chars name, nib_value value);
void nib_scope_clear(nib_jinja *j, nib_jinja_scope *scope);

// Fails if there are more arguments than `keywords`, which has spaces between them, or one with another keyword.
void nib_arguments_check(nib_jinja *j, nib_chars callee, nib_arguments arguments, const char *keywords);

// The argument with this keyword, or else the one in this place among those without, or else `usual`.
nib_value nib_argument(nib_jinja *j, nib_arguments arguments, size_t place, const char *keyword, nib_value usual);

// Empty, with room for `capacity` items.
nib_value nib_value_array(nib_jinja *j, nib_value_kind kind, uint64_t capacity);
void nib_dict_set(nib_jinja *j, nib_value *dict, nib_value key, nib_value value);
nib_value *nib_dict_find(nib_jinja *j, nib_value dict, nib_value key);

// Fails, saying what was found where `wanted` was needed.
_Noreturn void nib_value_reject(nib_jinja *j, nib_value value, const char *wanted);
int64_t nib_value_as_integer(nib_jinja *j, nib_value value);
nib_marked_text nib_value_as_string(nib_jinja *j, nib_value value);

bool nib_value_truth(nib_value value);

// What a loop over the value would see, as a list.
nib_value nib_value_items(nib_jinja *j, nib_value value);
size_t nib_value_length(nib_jinja *j, nib_value value);

// subject[key], which is also subject.key.
nib_value nib_value_get(nib_jinja *j, nib_value subject, nib_value key);
nib_value nib_value_slice(nib_jinja *j, nib_value subject, const nib_value bounds[3]);

// operators.c

bool nib_value_equal(nib_jinja *j, nib_value a, nib_value b);
nib_value nib_value_operate(nib_jinja *j, nib_chars sign, nib_value a, nib_value b);

// strings.c

// A string that grows. Starts from zeros.
typedef struct nib_writer {
    char *bytes, *marks;
    size_t length, capacity;
} nib_writer;

void nib_write(nib_jinja *j, nib_writer *writer, nib_marked_text text);
// Writes up to 16 bytes with the mark of the character that they stand for.
void nib_write_in_place_of(nib_jinja *j, nib_writer *writer, nib_chars text, nib_marked_text original);
nib_value nib_written(const nib_writer *writer);

// False for anything but 1 to 18 digits.
bool nib_read_digits(nib_chars text, int64_t *integer);

// SIZE_MAX if `part` is not in `text` from offset `from` on.
size_t nib_string_find(nib_jinja *j, nib_chars text, nib_chars part, size_t from);

// A method of Python's str. False if there is none of that name here.
bool nib_string_method(nib_jinja *j, nib_chars name, nib_marked_text text, nib_arguments arguments, nib_value *result);

// print.c

// Python's str() and json.dumps().
nib_marked_text nib_value_text(nib_jinja *j, nib_value value);
nib_value nib_value_json(nib_jinja *j, nib_value value, nib_arguments arguments);

// builtins.c

// Undefined if there is no such function.
nib_value nib_jinja_global(nib_chars name);
nib_value nib_jinja_function(nib_jinja *j, nib_chars name, nib_arguments arguments);
nib_value nib_jinja_method(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments);
nib_value nib_jinja_filter(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments);
bool nib_jinja_test(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments);

// evaluate.c

nib_marked_text nib_jinja_evaluate(nib_jinja *j, const nib_node *statements, nib_jinja_scope *globals);

#endif
