// Lexemes to a tree, by recursive descent.
#include "base/arith.h"
#include "text/jinja/syntax.h"

typedef struct parser {
    nib_jinja *j;
    const nib_lexeme *next;
    bool in_loop;
} parser;

// Operators from the loosest to the tightest.
typedef enum level { CHOICE, OR, AND, NOT, COMPARISON, SUM, JOIN, PRODUCT, POWER, UNARY } level;

static const struct {
    const char *text;
    level level;
} operators[] = {{"or", OR},         {"and", AND},      {"==", COMPARISON}, {"!=", COMPARISON}, {"<", COMPARISON},
                 {"<=", COMPARISON}, {">", COMPARISON}, {">=", COMPARISON}, {"in", COMPARISON}, {"not", COMPARISON},
                 {"+", SUM},         {"-", SUM},        {"~", JOIN},        {"*", PRODUCT},     {"/", PRODUCT},
                 {"//", PRODUCT},    {"%", PRODUCT},    {"**", POWER}};

static bool spells(const nib_lexeme *lexeme, const char *text) {
    return (lexeme->kind == NIB_LEX_WORD || lexeme->kind == NIB_LEX_SIGN) && nib_chars_are(lexeme->text, text);
}

static nib_chars advance(parser *p) {
    nib_chars text = p->next->text;
    p->j->line = p->next->line;
    p->next = p->next->next;
    return text;
}

static bool take(parser *p, const char *text) {
    bool there = spells(p->next, text);
    if (there)
        advance(p);
    return there;
}

static _Noreturn void fail_expecting(parser *p, const char *wanted) {
    nib_chars found = advance(p);
    nib_jinja_fail(p->j, "expected %s, found %.*s", wanted, NIB_QUOTED(found));
}

static void expect(parser *p, const char *text) {
    if (!take(p, text))
        fail_expecting(p, text);
}

static nib_chars expect_word(parser *p) {
    if (p->next->kind != NIB_LEX_WORD)
        fail_expecting(p, "a name");
    return advance(p);
}

static nib_node *make(parser *p, nib_node_kind kind, nib_node *a) {
    nib_node *node = NIB_JINJA_NEW(p->j, nib_node, 1);
    *node = (nib_node){.kind = kind, .line = p->j->line, .a = a};
    return node;
}

static nib_node *make_named(parser *p, nib_node_kind kind, nib_chars text, nib_node *a) {
    nib_node *node = make(p, kind, a);
    node->text = text;
    return node;
}

static nib_node *parse_expression(parser *p, level loosest);

// The items up to `closing`: plain ones for a list, pairs for a dict, and perhaps keywords for a call.
static nib_node *parse_items(parser *p, nib_node_kind kind, const char *closing) {
    nib_node *first = NULL, **tail = &first;
    while (!take(p, closing)) {
        if (kind == NIB_NODE_CALL && p->next->kind == NIB_LEX_WORD && spells(p->next->next, "=")) {
            *tail = make_named(p, NIB_NODE_KEYWORD, advance(p), NULL);
            advance(p);
            (*tail)->a = parse_expression(p, CHOICE);
        } else {
            *tail = parse_expression(p, CHOICE);
        }
        tail = &(*tail)->next;
        if (kind == NIB_NODE_DICT) {
            expect(p, ":");
            *tail = parse_expression(p, CHOICE);
            tail = &(*tail)->next;
        }
        if (!take(p, ",") && !spells(p->next, closing))
            fail_expecting(p, closing);
    }
    return first;
}

// Strings that stand side by side are one.
static nib_node *parse_strings(parser *p) {
    size_t length = 0;
    for (const nib_lexeme *l = p->next; l->kind == NIB_LEX_STRING; l = l->next)
        length += l->text.length;
    char *bytes = NIB_JINJA_NEW(p->j, char, length);
    for (size_t at = 0; p->next->kind == NIB_LEX_STRING; at += advance(p).length)
        memcpy(bytes + at, p->next->text.bytes, p->next->text.length);
    return make_named(p, NIB_NODE_STRING, (nib_chars){bytes, length}, NULL);
}

static nib_node *parse_primary(parser *p) {
    if (p->next->kind == NIB_LEX_STRING)
        return parse_strings(p);
    if (p->next->kind == NIB_LEX_NUMBER || p->next->kind == NIB_LEX_WORD) {
        nib_node_kind kind = p->next->kind == NIB_LEX_WORD ? NIB_NODE_NAME : NIB_NODE_NUMBER;
        return make_named(p, kind, advance(p), NULL);
    }
    nib_node *node = make(p, NIB_NODE_TUPLE, NULL);
    if (take(p, "[")) {
        node->kind = NIB_NODE_LIST;
        node->list = parse_items(p, NIB_NODE_LIST, "]");
    } else if (take(p, "{")) {
        node->kind = NIB_NODE_DICT;
        node->list = parse_items(p, NIB_NODE_DICT, "}");
    } else if (!take(p, "(")) {
        fail_expecting(p, "a value");
    } else if (!take(p, ")")) {
        node->list = parse_expression(p, CHOICE);
        if (!take(p, ",")) {
            expect(p, ")");
            return node->list;
        }
        node->list->next = parse_items(p, NIB_NODE_TUPLE, ")");
    }
    return node;
}

static nib_node *parse_bound(parser *p) {
    if (spells(p->next, ":") || spells(p->next, "]"))
        return make_named(p, NIB_NODE_NAME, nib_chars_of("none"), NULL);
    return parse_expression(p, CHOICE);
}

static nib_node *parse_subscript(parser *p, nib_node *subject) {
    nib_node *node = make(p, NIB_NODE_ITEM, subject);
    node->b = spells(p->next, ":") ? parse_bound(p) : parse_expression(p, CHOICE);
    if (take(p, ":")) {
        node->kind = NIB_NODE_SLICE;
        node->list = node->b;
        node->list->next = parse_bound(p);
        if (!spells(p->next, "]"))
            expect(p, ":");
        node->list->next->next = parse_bound(p);
    }
    expect(p, "]");
    return node;
}

static nib_node *parse_postfixes(parser *p, nib_node *node) {
    for (;;) {
        if (take(p, "[")) {
            node = parse_subscript(p, node);
        } else if (take(p, "(")) {
            node = make(p, NIB_NODE_CALL, node);
            node->list = parse_items(p, NIB_NODE_CALL, ")");
        } else if (!take(p, ".")) {
            return node;
        } else if (p->next->kind == NIB_LEX_NUMBER) {
            node = make(p, NIB_NODE_ITEM, node);
            node->b = parse_primary(p);
        } else {
            node = make_named(p, NIB_NODE_ATTRIBUTE, expect_word(p), node);
        }
    }
}

// As in `x is divisibleby 3`.
static bool starts_bare_argument(const nib_lexeme *l) {
    if (l->kind == NIB_LEX_WORD)
        return !spells(l, "else") && !spells(l, "or") && !spells(l, "and");
    return l->kind == NIB_LEX_STRING || l->kind == NIB_LEX_NUMBER || spells(l, "[") || spells(l, "{");
}

static nib_node *parse_filters_and_tests(parser *p, nib_node *node) {
    for (bool is_test; (is_test = take(p, "is")) || take(p, "|");) {
        bool negated = is_test && take(p, "not");
        node = make_named(p, is_test ? NIB_NODE_TEST : NIB_NODE_FILTER, expect_word(p), node);
        if (take(p, "("))
            node->list = parse_items(p, NIB_NODE_CALL, ")");
        else if (is_test && starts_bare_argument(p->next))
            node->list = parse_postfixes(p, parse_primary(p));
        if (negated)
            node = make(p, NIB_NODE_NOT, node);
    }
    return node;
}

// A sign becomes a sum with 0.
static nib_node *parse_signed(parser *p) {
    if (!spells(p->next, "-") && !spells(p->next, "+"))
        return parse_postfixes(p, parse_primary(p));
    nib_node *zero = make_named(p, NIB_NODE_NUMBER, nib_chars_of("0"), NULL);
    nib_node *node = make_named(p, NIB_NODE_OPERATOR, advance(p), zero);
    nib_jinja_enter(p->j);
    node->b = parse_signed(p);
    nib_jinja_exit(p->j);
    return node;
}

// The level of the binary operator that comes next, or CHOICE if none does.
static level next_level(const parser *p) {
    for (size_t i = 0; i < NIB_COUNT(operators); i++)
        if (spells(p->next, operators[i].text))
            return operators[i].level;
    return CHOICE;
}

static nib_node *parse_operators(parser *p, nib_node *node, level loosest) {
    nib_node *compared = NULL; // in a < b < c, b is compared twice
    for (level at; (at = next_level(p)) != CHOICE && at >= loosest;) {
        bool negated = take(p, "not");
        if (negated && !spells(p->next, "in"))
            fail_expecting(p, "in");
        nib_node_kind kind = at == OR ? NIB_NODE_OR : at == AND ? NIB_NODE_AND : NIB_NODE_OPERATOR;
        bool chained = at == COMPARISON && compared;
        nib_node *operation = make_named(p, kind, advance(p), chained ? compared : node);
        operation->b = parse_expression(p, at + 1);
        compared = at == COMPARISON ? operation->b : NULL;
        if (negated)
            operation = make(p, NIB_NODE_NOT, operation);
        if (chained) {
            node = make(p, NIB_NODE_AND, node);
            node->b = operation;
        } else {
            node = operation;
        }
    }
    return node;
}

static nib_node *parse_expression(parser *p, level loosest) {
    nib_jinja_enter(p->j);
    nib_node *node = loosest <= NOT && take(p, "not") ? make(p, NIB_NODE_NOT, parse_expression(p, NOT))
                                                      : parse_filters_and_tests(p, parse_signed(p));
    node = parse_operators(p, node, loosest);
    while (loosest == CHOICE && take(p, "if")) {
        nib_node *choice = make(p, NIB_NODE_CHOICE, parse_expression(p, OR));
        choice->b = node;
        choice->c = take(p, "else") ? parse_expression(p, CHOICE) : NULL;
        node = choice;
    }
    nib_jinja_exit(p->j);
    return node;
}

// A name, a namespace's member, or names to unpack into.
static nib_node *parse_target(parser *p) {
    bool bracketed = take(p, "(");
    nib_node *node = make_named(p, NIB_NODE_NAME, expect_word(p), NULL);
    if (take(p, ".")) {
        node = make_named(p, NIB_NODE_ATTRIBUTE, expect_word(p), node);
    } else if (spells(p->next, ",")) {
        nib_node *last = node;
        node = make(p, NIB_NODE_TUPLE, NULL);
        for (node->list = last; take(p, ","); last = last->next)
            last->next = make_named(p, NIB_NODE_NAME, expect_word(p), NULL);
    }
    if (bracketed)
        expect(p, ")");
    return node;
}

static nib_node *parse_statements(parser *p);

static bool take_tag(parser *p, const char *word) {
    return spells(p->next, "{%") && spells(p->next->next, word) && take(p, "{%") && take(p, word);
}

static void expect_tag(parser *p, const char *word) {
    take(p, "{%");
    expect(p, word);
    expect(p, "%}");
}

// The rest of a tag, and the statements up to the next tag that closes or continues something.
static nib_node *parse_body(parser *p, bool in_loop) {
    bool outer = p->in_loop;
    expect(p, "%}");
    p->in_loop = in_loop;
    nib_node *statements = parse_statements(p);
    p->in_loop = outer;
    return statements;
}

static nib_node *parse_if(parser *p) {
    nib_node *first = NULL, **otherwise = &first;
    do {
        nib_node *branch = *otherwise = make(p, NIB_NODE_IF, parse_expression(p, OR));
        branch->list = parse_body(p, p->in_loop);
        otherwise = &branch->c;
    } while (take_tag(p, "elif"));
    if (take_tag(p, "else"))
        *otherwise = parse_body(p, p->in_loop);
    expect_tag(p, "endif");
    return first;
}

static nib_node *parse_for(parser *p) {
    nib_node *node = make(p, NIB_NODE_FOR, parse_target(p));
    expect(p, "in");
    node->b = parse_expression(p, OR);
    if (take(p, "if"))
        node->condition = parse_expression(p, CHOICE);
    node->list = parse_body(p, true);
    if (take_tag(p, "else"))
        node->c = parse_body(p, p->in_loop);
    expect_tag(p, "endfor");
    return node;
}

static nib_node *parse_capture(parser *p, const char *closing) {
    nib_node *node = make(p, NIB_NODE_CAPTURE, NULL);
    node->list = parse_body(p, false);
    expect_tag(p, closing);
    return node;
}

static nib_node *parse_set(parser *p) {
    nib_node *node = make(p, NIB_NODE_SET, parse_target(p));
    if (take(p, "=")) {
        node->b = parse_expression(p, CHOICE);
        expect(p, "%}");
    } else {
        node->b = parse_capture(p, "endset");
    }
    return node;
}

static nib_node *parse_macro(parser *p) {
    nib_node *node = make_named(p, NIB_NODE_MACRO, expect_word(p), NULL);
    expect(p, "(");
    node->a = parse_items(p, NIB_NODE_CALL, ")");
    for (const nib_node *parameter = node->a; parameter; parameter = parameter->next)
        if (parameter->kind != NIB_NODE_NAME && parameter->kind != NIB_NODE_KEYWORD)
            nib_jinja_fail(p->j, "a macro's parameters need to be names");
    node->list = parse_body(p, false);
    expect_tag(p, "endmacro");
    return node;
}

static nib_node *parse_statement(parser *p) {
    if (p->next->kind == NIB_LEX_TEXT)
        return make(p, NIB_NODE_PRINT, make_named(p, NIB_NODE_STRING, advance(p), NULL));
    if (take(p, "{{")) {
        nib_node *node = make(p, NIB_NODE_PRINT, parse_expression(p, CHOICE));
        expect(p, "}}");
        return node;
    }
    expect(p, "{%");
    nib_chars word = expect_word(p);
    if (nib_chars_are(word, "if"))
        return parse_if(p);
    if (nib_chars_are(word, "for"))
        return parse_for(p);
    if (nib_chars_are(word, "set"))
        return parse_set(p);
    if (nib_chars_are(word, "macro"))
        return parse_macro(p);
    if (nib_chars_are(word, "generation")) // marks the assistant's text for training
        return make(p, NIB_NODE_PRINT, parse_capture(p, "endgeneration"));
    if (!p->in_loop || (!nib_chars_are(word, "break") && !nib_chars_are(word, "continue")))
        nib_jinja_fail(p->j, "the tag \"%.*s\" is not supported here", NIB_QUOTED(word));
    expect(p, "%}");
    return make(p, nib_chars_are(word, "break") ? NIB_NODE_BREAK : NIB_NODE_CONTINUE, NULL);
}

static bool ends_statements(const nib_lexeme *l) {
    return l->kind == NIB_LEX_END || (spells(l, "{%") && (nib_chars_at(l->next->text, 0, nib_chars_of("end")) ||
                                                          spells(l->next, "else") || spells(l->next, "elif")));
}

static nib_node *parse_statements(parser *p) {
    nib_jinja_enter(p->j);
    nib_node *first = NULL;
    for (nib_node **tail = &first; !ends_statements(p->next); tail = &(*tail)->next)
        *tail = parse_statement(p);
    nib_jinja_exit(p->j);
    return first;
}

const nib_node *nib_jinja_parse(nib_jinja *j, const nib_lexeme *lexemes) {
    parser p = {j, lexemes};
    const nib_node *statements = parse_statements(&p);
    if (take(&p, "{%"))
        fail_expecting(&p, "a statement");
    return statements;
}
