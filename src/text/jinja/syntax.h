// A template's tree.
#ifndef NIB_TEXT_JINJA_SYNTAX_H
#define NIB_TEXT_JINJA_SYNTAX_H

#include "text/jinja/operators.h"
#include "text/jinja/scope.h"

// The comments say what a node's members hold. A list is chained by `next`.
typedef enum nib_node_kind {
    NIB_NODE_CONSTANT,   // value
    NIB_NODE_NAME,       // text; as a parameter, text=a
    NIB_NODE_LIST,       // [list]
    NIB_NODE_TUPLE,      // (list)
    NIB_NODE_DICT,       // {list}: keys and values in turn
    NIB_NODE_ATTRIBUTE,  // a.text
    NIB_NODE_ITEM,       // a[b]
    NIB_NODE_SLICE,      // a[list]: three bounds
    NIB_NODE_CALL,       // a(list)
    NIB_NODE_FILTER,     // a | text(list)
    NIB_NODE_TEST,       // a is text(list)
    NIB_NODE_NOT,        // not a
    NIB_NODE_SIGN,       // +a or -a, by operation
    NIB_NODE_AND,        // a and b
    NIB_NODE_OR,         // a or b
    NIB_NODE_OPERATOR,   // a operation b
    NIB_NODE_COMPARISON, // a list, as in a < b < c: operators that have only b
    NIB_NODE_JOIN,       // a ~ list
    NIB_NODE_CHOICE,     // b if a else otherwise
    // Among arguments.
    NIB_NODE_KEYWORD,         // text=a
    NIB_NODE_SPREAD,          // *a
    NIB_NODE_SPREAD_KEYWORDS, // **a
    // Statements.
    NIB_NODE_BLOCK,      // list: statements with a scope of their own, in which the names a start undefined
    NIB_NODE_PRINT,      // {{ list }}, and plain text
    NIB_NODE_IF,         // list of branches
    NIB_NODE_BRANCH,     // if a: list. An else has no a
    NIB_NODE_FOR,        // for a in b if condition: body, else: otherwise
    NIB_NODE_SET,        // set a = b
    NIB_NODE_CAPTURE,    // set a | b: body. A filter block has no a. The expression b starts from NIB_CAPTURED
    NIB_NODE_WITH,       // with a = b: body, where a and b are lists
    NIB_NODE_MACRO,      // macro text(a): body
    NIB_NODE_CALL_BLOCK, // call(a) b: body. A generation block has no b
    NIB_NODE_BREAK,
    NIB_NODE_CONTINUE,
} nib_node_kind;

// The variable that holds the output of a capture's body. No template can spell it.
#define NIB_CAPTURED "the block's text"

typedef struct nib_node {
    nib_node_kind kind;
    uint32_t line;
    nib_operator operation;
    bool is_target : 1;    // of a name that is given a value
    bool is_recursive : 1; // of a loop
    // Which of Jinja's special variables the body of a loop or a macro reads.
    bool reads_loop : 1, reads_caller : 1, reads_varargs : 1, reads_kwargs : 1;
    union {
        nib_chars text;
        const nib_value *value;
    };
    struct nib_node *a, *b, *list, *condition, *body, *otherwise, *next;
} nib_node;

static inline size_t nib_node_count(const nib_node *list) {
    size_t count = 0;
    for (; list; list = list->next)
        count++;
    return count;
}

// The stages of rendering, each in the file of its name.

// Gives a block.
nib_node *nib_jinja_parse(nib_jinja *j, nib_chars source);

// Works out what Jinja decides about variables before it runs a template.
void nib_jinja_resolve(nib_jinja *j, nib_node *block, const nib_scope *variables);

nib_marked_text nib_jinja_evaluate(nib_jinja *j, const nib_node *block, nib_scope *variables);

// macro.c: gives a macro's parameters and special variables their values. A parameter with no argument becomes
// NIB_VALUE_OMITTED.
void nib_macro_bind(nib_jinja *j, const nib_node *macro, nib_arguments arguments, nib_scope *scope);

#endif
