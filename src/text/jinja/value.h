// A template's values, which behave like Python's. Strings, lists and dicts never change, so they share their parts.
#ifndef NIB_TEXT_JINJA_VALUE_H
#define NIB_TEXT_JINJA_VALUE_H

#include "text/jinja/text.h"

typedef enum nib_value_kind {
    NIB_VALUE_OMITTED, // stands for an argument that was not given. A template never sees it
    NIB_VALUE_UNDEFINED,
    NIB_VALUE_NONE,
    NIB_VALUE_BOOL,
    NIB_VALUE_INTEGER,
    NIB_VALUE_FLOAT,
    NIB_VALUE_STRING,
    NIB_VALUE_LIST,
    NIB_VALUE_TUPLE,
    NIB_VALUE_RANGE,
    NIB_VALUE_DICT,
    NIB_VALUE_KEYS, // these three are views of a dict, and have its members
    NIB_VALUE_VALUES,
    NIB_VALUE_PAIRS,
    NIB_VALUE_GENERATOR,
    NIB_VALUE_NAMESPACE,
    NIB_VALUE_LOOP,
    NIB_VALUE_CYCLER,
    NIB_VALUE_MACRO,
    NIB_VALUE_FUNCTION,
} nib_value_kind;

// Sets of kinds.
#define NIB_KIND(name) (1 << NIB_VALUE_##name)
enum {
    NIB_INTEGERS = NIB_KIND(BOOL) | NIB_KIND(INTEGER),
    NIB_NUMBERS = NIB_INTEGERS | NIB_KIND(FLOAT),
    NIB_ARRAYS = NIB_KIND(LIST) | NIB_KIND(TUPLE),
    NIB_INDEXED = NIB_ARRAYS | NIB_KIND(RANGE) | NIB_KIND(STRING),
    NIB_VIEWS = NIB_KIND(KEYS) | NIB_KIND(VALUES) | NIB_KIND(PAIRS),
    NIB_COUNTED = NIB_ARRAYS | NIB_KIND(RANGE) | NIB_KIND(DICT) | NIB_VIEWS, // those that have the member `count`
    NIB_ITERABLES = NIB_COUNTED | NIB_KIND(STRING) | NIB_KIND(GENERATOR) | NIB_KIND(UNDEFINED),
    NIB_ABSENT = NIB_KIND(OMITTED) | NIB_KIND(NONE), // an optional argument that is left out, or given as none
};

typedef struct nib_value {
    nib_value_kind kind;
    bool is_marked; // of a number, a boolean or none: it came from a message, so its text will be marked
    bool is_markup; // of a string that `safe` or `escape` gave: it escapes for HTML the strings that are added to it
    bool is_group;  // of a pair that `groupby` gave: its items are also named grouper and list
    union {
        int64_t integer; // also a boolean
        double real;
        nib_marked_text string; // also the name of what is undefined
        struct {
            size_t count; // of items, or of a dict's pairs
            union {
                struct nib_value *items; // in a dict, keys and values in turn
                struct {
                    int64_t start, step; // of a range
                };
            };
        };
        struct nib_generator *generator;
        struct nib_scope *members; // of a namespace
        struct nib_loop *loop;
        struct nib_cursor *cycler;
        struct {
            const struct nib_node *macro;
            struct nib_closure *closure; // where the macro was defined
        };
        struct {
            const struct nib_builtin *builtin;
            const struct nib_value *receiver; // of a method; NULL for a global function
        };
    };
} nib_value;

// A place among the items of an iterable value.
typedef struct nib_cursor {
    nib_value source;
    size_t at;
} nib_cursor;

// Makes its items one at a time, as they are asked for, and can be gone through only once. A filter that needs more
// state puts this first in a struct of its own.
typedef struct nib_generator {
    bool (*next)(nib_jinja *j, struct nib_generator *self, nib_value *item);
    nib_cursor from;
} nib_generator;

// The arguments of a call: a tuple of those without a keyword, and a dict of the others.
typedef struct nib_arguments {
    nib_value positional, keywords;
} nib_arguments;

static inline bool nib_value_is(nib_value value, unsigned kinds) {
    return kinds >> value.kind & 1;
}

static inline nib_value nib_value_none(void) {
    return (nib_value){.kind = NIB_VALUE_NONE};
}

static inline nib_value nib_value_undefined(nib_chars name) {
    return (nib_value){.kind = NIB_VALUE_UNDEFINED, .string = {.chars = name}};
}

static inline nib_value nib_value_bool(bool truth) {
    return (nib_value){.kind = NIB_VALUE_BOOL, .integer = truth};
}

static inline nib_value nib_value_integer(int64_t integer) {
    return (nib_value){.kind = NIB_VALUE_INTEGER, .integer = integer};
}

static inline nib_value nib_value_float(double real) {
    return (nib_value){.kind = NIB_VALUE_FLOAT, .real = real};
}

static inline nib_value nib_value_string(nib_marked_text text) {
    return (nib_value){.kind = NIB_VALUE_STRING, .string = text};
}

static inline nib_value nib_value_trusted(nib_chars text) {
    return nib_value_string((nib_marked_text){.chars = text});
}

// A string that is markup if `original` is.
static inline nib_value nib_value_string_like(nib_value original, nib_marked_text text) {
    return (nib_value){.kind = NIB_VALUE_STRING, .is_markup = original.is_markup, .string = text};
}

static inline nib_value nib_value_marked(nib_value number, bool is_marked) {
    number.is_marked = is_marked;
    return number;
}

// A list, a tuple, a dict or a view, over items that exist already.
static inline nib_value nib_value_over(nib_value_kind kind, nib_value *items, size_t count) {
    return (nib_value){.kind = kind, .count = count, .items = items};
}

static inline nib_value nib_value_or(nib_value argument, nib_value usual) {
    return argument.kind == NIB_VALUE_OMITTED ? usual : argument;
}

// value.c: making values, checking their kinds, and going through their items.

// An empty list, tuple or dict, with room for `capacity` items or pairs.
nib_value nib_value_container(nib_jinja *j, nib_value_kind kind, uint64_t capacity);
nib_value nib_value_tuple(nib_jinja *j, const nib_value *items, size_t count);
nib_value nib_dict_copy(nib_jinja *j, nib_value dict);

// Adds an item to a list that is still being built, and that has room for *capacity items.
void nib_list_append(nib_jinja *j, nib_value *list, size_t *capacity, nib_value item);

// A generator that gives the items of an iterable value.
nib_value nib_value_generator(nib_jinja *j, nib_value source);

// Such as "a list".
const char *nib_value_kind_name(nib_value value);

// Fails, saying what was found where `wanted` was needed.
_Noreturn void nib_value_reject(nib_jinja *j, nib_value value, const char *wanted);
int64_t nib_value_as_integer(nib_jinja *j, nib_value value);
double nib_value_as_float(nib_jinja *j, nib_value value);
nib_marked_text nib_value_as_string(nib_jinja *j, nib_value value);

// A string as it is, or an integer as that many spaces.
nib_marked_text nib_value_as_indent(nib_jinja *j, nib_value value);

// Python's int() of a number: a float loses its fraction.
nib_value nib_value_truncate(nib_jinja *j, nib_value number);

bool nib_value_truth(nib_value value);
int64_t nib_value_length(nib_jinja *j, nib_value value);

// Of one of NIB_COUNTED. A dict's items are its keys.
nib_value nib_value_at(nib_value counted, size_t index);

nib_cursor nib_cursor_start(nib_jinja *j, nib_value iterable);
bool nib_cursor_next(nib_jinja *j, nib_cursor *cursor, nib_value *item);

// The items that are left, or all the items of a value, as a list.
nib_value nib_cursor_rest(nib_jinja *j, nib_cursor *cursor);
nib_value nib_value_list(nib_jinja *j, nib_value iterable);

// The items of a value that has to have exactly `count`.
const nib_value *nib_value_unpack(nib_jinja *j, nib_value iterable, size_t count);

// compare.c: equality and order, and the searching and sorting that rest on them.

typedef enum nib_order { NIB_LESS, NIB_SAME, NIB_GREATER, NIB_UNORDERED } nib_order;

bool nib_value_equal(nib_jinja *j, nib_value a, nib_value b);
// Only a NaN is unordered. Kinds that have no order fail.
nib_order nib_value_order(nib_jinja *j, nib_value a, nib_value b);
bool nib_value_contains(nib_jinja *j, nib_value whole, nib_value part);

// Fails for what Python cannot hash, such as a list.
void nib_check_key(nib_jinja *j, nib_value key);
// NULL if the dict has no such key.
nib_value *nib_dict_find(nib_jinja *j, nib_value dict, nib_value key);
// For a dict that is still being built, and has room.
void nib_dict_set(nib_jinja *j, nib_value *dict, nib_value key, nib_value value);

// A copy of a dict with its pairs in the order of their keys. Keys may repeat, and equal ones keep their order.
nib_value nib_dict_sorted(nib_jinja *j, nib_value dict, bool descending);

// subscript.c

// subject[key]. False if there is no such item.
bool nib_value_subscript(nib_jinja *j, nib_value subject, nib_value key, nib_value *item);
nib_value nib_value_slice(nib_jinja *j, nib_value subject, nib_value start, nib_value stop, nib_value step);

// print.c

// Python's str(), repr() and ascii().
nib_marked_text nib_value_text(nib_jinja *j, nib_value value);
nib_marked_text nib_value_repr(nib_jinja *j, nib_value value);
nib_marked_text nib_value_ascii(nib_jinja *j, nib_value value);

// The value's text, escaped for HTML, as markup. Markup stays as it is.
nib_value nib_value_escape(nib_jinja *j, nib_value value);

// format.c

// format % values
nib_value nib_format_percent(nib_jinja *j, nib_value format, nib_value values);

// Finds `.key` or `[key]` for a field such as {0.role}.
typedef nib_value nib_member_finder(nib_jinja *j, nib_value subject, nib_value key, bool is_attribute);

// format.format(arguments)
nib_value nib_format_braces(nib_jinja *j, nib_value format, nib_arguments arguments, nib_member_finder *find_member);

#endif
