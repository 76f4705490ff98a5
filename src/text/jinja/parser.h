// What the parser of statements and the parser of expressions share. Both work by recursive descent.
#ifndef NIB_TEXT_JINJA_PARSER_H
#define NIB_TEXT_JINJA_PARSER_H

#include "text/jinja/lex.h"
#include "text/jinja/syntax.h"

typedef struct nib_parser {
    nib_jinja *j;
    const nib_lexeme *next;
    bool in_loop; // whether break and continue may stand here
} nib_parser;

static inline bool spells(const nib_lexeme *lexeme, const char *text) {
    return (lexeme->kind == NIB_LEX_WORD || lexeme->kind == NIB_LEX_SIGN) && nib_chars_are(lexeme->text, text);
}

static inline nib_chars advance(nib_parser *p) {
    nib_chars text = p->next->text;
    p->j->line = p->next->line;
    p->next = p->next->next;
    return text;
}

static inline bool take(nib_parser *p, const char *text) {
    bool there = spells(p->next, text);
    if (there)
        advance(p);
    return there;
}

static inline _Noreturn void fail_expecting(nib_parser *p, const char *wanted) {
    nib_chars found = advance(p);
    nib_jinja_fail(p->j, "expected %s, found %.*s", wanted, NIB_QUOTED(found));
}

static inline void expect(nib_parser *p, const char *text) {
    if (!take(p, text))
        fail_expecting(p, text);
}

static inline nib_chars expect_word(nib_parser *p) {
    if (p->next->kind != NIB_LEX_WORD)
        fail_expecting(p, "a name");
    return advance(p);
}

static inline nib_node *make(nib_parser *p, nib_node_kind kind, nib_node *a) {
    nib_node *node = NIB_JINJA_NEW(p->j, nib_node, 1);
    *node = (nib_node){.kind = kind, .line = p->j->line, .a = a};
    return node;
}

static inline nib_node *make_named(nib_parser *p, nib_node_kind kind, nib_chars text, nib_node *a) {
    nib_node *node = make(p, kind, a);
    node->text = text;
    return node;
}

static inline nib_node *make_constant(nib_parser *p, nib_value value) {
    nib_node *node = make(p, NIB_NODE_CONSTANT, NULL);
    node->value = nib_value_tuple(p->j, &value, 1).items;
    return node;
}

// parse_expression.c

// A name, or a constant such as `true` that is spelled like one.
nib_node *nib_parse_word(nib_parser *p);
nib_node *nib_parse_expression(nib_parser *p);

// One expression, or several with commas between them, which make a tuple. In the tags `if` and `for`, an `if` that
// follows is not part of the expression.
nib_node *nib_parse_tuple(nib_parser *p, bool with_choices);

// What follows a bar: a filter's name and its arguments.
nib_node *nib_parse_filter(nib_parser *p, nib_node *subject);

#endif
