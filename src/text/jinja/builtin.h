// The filters, tests, methods and global functions. Each is a row of a table, and all are called in the same way.
#ifndef NIB_TEXT_JINJA_BUILTIN_H
#define NIB_TEXT_JINJA_BUILTIN_H

#include "text/jinja/value.h"

enum { NIB_MOST_PARAMETERS = 4 };

typedef struct nib_call {
    const struct nib_builtin *builtin;
    nib_value subject;                        // what is filtered or tested, or whose method this is
    nib_value arguments[NIB_MOST_PARAMETERS]; // in the order of the parameters; NIB_VALUE_OMITTED if not given
    nib_arguments given;                      // valid only during the call
} nib_call;

// A table ends with a row of zeros.
typedef struct nib_builtin {
    const char *name;
    nib_value (*run)(nib_jinja *j, const nib_call *call); // NULL if Jinja has this one and nibble refuses it
    // Names with spaces between them, or NULL for none. A ? follows an optional one, and as in Python a last / forbids
    // keywords. "*" takes any arguments, and leaves them in `given`.
    const char *parameters;
    unsigned variant; // tells apart the rows that share a function
} nib_builtin;

// builtin.c

// NULL if the table has no such row.
const nib_builtin *nib_builtin_find(const nib_builtin *table, nib_chars name);
nib_value nib_builtin_call(nib_jinja *j, const nib_builtin *builtin, nib_value subject, nib_arguments arguments);

// The items have to outlive the result.
nib_arguments nib_arguments_over(nib_value *positional, size_t count);

// Removes the first positional argument and returns it, or NIB_VALUE_OMITTED if there is none.
nib_value nib_arguments_shift(nib_arguments *arguments);
nib_arguments nib_arguments_copy(nib_jinja *j, nib_arguments arguments);
void nib_refuse_keywords(nib_jinja *j, const nib_call *call);

// An optional argument that has to be an integer.
int64_t nib_integer_or(nib_jinja *j, nib_value argument, int64_t usual);

// The generator of a filter that does its work only as its items are asked for. It starts at the subject's first item.
typedef struct nib_lazy_call {
    nib_generator generator;
    nib_call call;
    nib_value state; // for the filter's own use; starts as NIB_VALUE_OMITTED
} nib_lazy_call;

nib_value nib_call_lazily(nib_jinja *j, const nib_call *call,
                          bool (*next)(nib_jinja *j, nib_generator *self, nib_value *item));

// The tables, each in the file of its name.
extern const nib_builtin nib_string_methods[], nib_text_filters[], nib_number_filters[], nib_list_filters[],
    nib_value_tests[], nib_functions[];

// string_methods.c: calls the method of this name, which has to exist.
nib_value nib_string_call(nib_jinja *j, const char *method, nib_value string, nib_value *arguments, size_t count);

// json.c: the filter tojson.
nib_value nib_filter_json(nib_jinja *j, const nib_call *call);

// date.c: the function strftime_now.
nib_value nib_format_now(nib_jinja *j, const nib_call *call);

// by_name.c: these fail if there is no such filter or test.
nib_value nib_apply_filter(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments);
nib_value nib_apply_test(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments);

#endif
