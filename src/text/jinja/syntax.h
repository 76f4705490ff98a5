// A template's lexemes and its tree.
#ifndef NIB_TEXT_JINJA_SYNTAX_H
#define NIB_TEXT_JINJA_SYNTAX_H

#include "text/jinja/run.h"

typedef enum nib_lexeme_kind {
    NIB_LEX_END,
    NIB_LEX_TEXT,   // outside tags, with the white space that tags take already removed
    NIB_LEX_WORD,   // a name or a keyword
    NIB_LEX_SIGN,   // an operator, a bracket, or one of {{ }} {% %}
    NIB_LEX_STRING, // with its escapes resolved
    NIB_LEX_NUMBER,
} nib_lexeme_kind;

// The list ends with NIB_LEX_END, which is its own next.
typedef struct nib_lexeme {
    nib_lexeme_kind kind;
    uint32_t line;
    nib_chars text;
    struct nib_lexeme *next;
} nib_lexeme;

const nib_lexeme *nib_jinja_lex(nib_jinja *j, nib_chars source);

// The comments say what a node's members hold. A list is chained by `next`.
typedef enum nib_node_kind {
    NIB_NODE_STRING,    // text
    NIB_NODE_NUMBER,    // text
    NIB_NODE_NAME,      // text
    NIB_NODE_LIST,      // [list]
    NIB_NODE_TUPLE,     // (list)
    NIB_NODE_DICT,      // {list}: keys and values in turn
    NIB_NODE_ATTRIBUTE, // a.text
    NIB_NODE_ITEM,      // a[b]
    NIB_NODE_SLICE,     // a[list]: three bounds
    NIB_NODE_CALL,      // a(list)
    NIB_NODE_FILTER,    // a | text(list)
    NIB_NODE_TEST,      // a is text(list)
    NIB_NODE_KEYWORD,   // text=a, among arguments
    NIB_NODE_NOT,       // not a
    NIB_NODE_AND,       // a and b
    NIB_NODE_OR,        // a or b
    NIB_NODE_OPERATOR,  // a text b
    NIB_NODE_CHOICE,    // b if a else c
    NIB_NODE_CAPTURE,   // the output of the statements in list
    // Statements.
    NIB_NODE_PRINT,    // {{ a }}, and plain text
    NIB_NODE_IF,       // if a: list, else: c
    NIB_NODE_FOR,      // for a in b if condition: list, else: c
    NIB_NODE_SET,      // set a = b
    NIB_NODE_MACRO,    // macro text(a): list
    NIB_NODE_BREAK,    //
    NIB_NODE_CONTINUE, //
} nib_node_kind;

typedef struct nib_node {
    nib_node_kind kind;
    uint32_t line;
    nib_chars text;
    struct nib_node *a, *b, *c, *condition, *list, *next;
} nib_node;

// The template's statements; NULL if it has none.
const nib_node *nib_jinja_parse(nib_jinja *j, const nib_lexeme *lexemes);

#endif
