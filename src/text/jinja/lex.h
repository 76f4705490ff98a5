// A template's lexemes.
#ifndef NIB_TEXT_JINJA_LEX_H
#define NIB_TEXT_JINJA_LEX_H

#include "text/jinja/run.h"

typedef enum nib_lexeme_kind {
    NIB_LEX_END,
    NIB_LEX_TEXT,   // outside tags or inside `raw`, with the white space that tags take already removed
    NIB_LEX_WORD,   // a name or a keyword
    NIB_LEX_SIGN,   // an operator, a bracket, or one of {{ }} {% %}
    NIB_LEX_STRING, // with its escapes resolved
    NIB_LEX_INTEGER,
    NIB_LEX_FLOAT,
} nib_lexeme_kind;

// The list ends with NIB_LEX_END, which is its own next.
typedef struct nib_lexeme {
    nib_lexeme_kind kind;
    uint32_t line;
    nib_chars text;
    struct nib_lexeme *next;
} nib_lexeme;

const nib_lexeme *nib_jinja_lex(nib_jinja *j, nib_chars source);

#endif
