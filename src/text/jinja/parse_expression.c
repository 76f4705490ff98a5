// Parsing expressions.
#include "base/arith.h"
#include "text/jinja/parser.h"

// Operators from the loosest to the tightest.
typedef enum level { CHOICE, OR, AND, NOT, COMPARISON, SUM, JOIN, PRODUCT, POWER, UNARY } level;

typedef struct infix {
    const char *text;
    level level;
    nib_operator operation;
} infix;

static const infix infixes[] = {
    {"or", OR},
    {"and", AND},
    {"==", COMPARISON, NIB_EQUAL},
    {"!=", COMPARISON, NIB_NOT_EQUAL},
    {"<", COMPARISON, NIB_BELOW},
    {"<=", COMPARISON, NIB_AT_MOST},
    {">", COMPARISON, NIB_ABOVE},
    {">=", COMPARISON, NIB_AT_LEAST},
    {"in", COMPARISON, NIB_IN},
    {"not", COMPARISON, NIB_NOT_IN},
    {"+", SUM, NIB_ADD},
    {"-", SUM, NIB_SUBTRACT},
    {"~", JOIN},
    {"*", PRODUCT, NIB_MULTIPLY},
    {"/", PRODUCT, NIB_DIVIDE},
    {"//", PRODUCT, NIB_FLOOR_DIVIDE},
    {"%", PRODUCT, NIB_MODULO},
    {"**", POWER, NIB_POWER},
};

static nib_node *parse_at_level(nib_parser *p, level loosest);

nib_node *nib_parse_expression(nib_parser *p) {
    return parse_at_level(p, CHOICE);
}

static void expect_comma_or(nib_parser *p, const char *closing) {
    if (!take(p, ",") && !spells(p->next, closing))
        fail_expecting(p, closing);
}

// The items of a list, or the keys and values of a dict.
static nib_node *parse_container(nib_parser *p, nib_node_kind kind, const char *closing) {
    nib_node *node = make(p, kind, NULL);
    for (nib_node **tail = &node->list; !take(p, closing); tail = &(*tail)->next) {
        *tail = nib_parse_expression(p);
        if (kind == NIB_NODE_DICT) {
            expect(p, ":");
            tail = &(*tail)->next;
            *tail = nib_parse_expression(p);
        }
        expect_comma_or(p, closing);
    }
    return node;
}

static nib_node *parse_argument(nib_parser *p) {
    if (take(p, "*"))
        return make(p, NIB_NODE_SPREAD, nib_parse_expression(p));
    if (take(p, "**"))
        return make(p, NIB_NODE_SPREAD_KEYWORDS, nib_parse_expression(p));
    if (p->next->kind != NIB_LEX_WORD || !spells(p->next->next, "="))
        return nib_parse_expression(p);
    nib_chars keyword = advance(p);
    advance(p);
    return make_named(p, NIB_NODE_KEYWORD, keyword, nib_parse_expression(p));
}

// Plain arguments come first, then keywords and at most one *, and then at most one **.
static nib_node *parse_arguments(nib_parser *p) {
    nib_node *first = NULL;
    bool has_special = false, has_spread = false, is_complete = false;
    for (nib_node **tail = &first; !take(p, ")"); tail = &(*tail)->next) {
        nib_node_kind kind = (*tail = parse_argument(p))->kind;
        bool is_special = kind == NIB_NODE_KEYWORD || kind == NIB_NODE_SPREAD || kind == NIB_NODE_SPREAD_KEYWORDS;
        if (is_complete || (has_special && !is_special) || (has_spread && kind == NIB_NODE_SPREAD))
            nib_jinja_fail(p->j, "a call's arguments are in the wrong order");
        has_special |= is_special;
        has_spread |= kind == NIB_NODE_SPREAD;
        is_complete = kind == NIB_NODE_SPREAD_KEYWORDS;
        expect_comma_or(p, ")");
    }
    return first;
}

nib_node *nib_parse_tuple(nib_parser *p, bool with_choices) {
    nib_node *last = parse_at_level(p, with_choices ? CHOICE : OR);
    if (!spells(p->next, ","))
        return last;
    nib_node *tuple = make(p, NIB_NODE_TUPLE, NULL);
    tuple->list = last;
    for (; take(p, ",") && !spells(p->next, ")") && !spells(p->next, "}}") && !spells(p->next, "%}"); last = last->next)
        last->next = parse_at_level(p, with_choices ? CHOICE : OR);
    return tuple;
}

// Strings that stand side by side are one.
static nib_node *parse_strings(nib_parser *p) {
    nib_writer text = {0};
    while (p->next->kind == NIB_LEX_STRING)
        nib_write_chars(p->j, &text, advance(p), false);
    return make_constant(p, nib_value_string(nib_written(&text)));
}

static nib_node *parse_number(nib_parser *p) {
    nib_value number = {.kind = p->next->kind == NIB_LEX_FLOAT ? NIB_VALUE_FLOAT : NIB_VALUE_INTEGER};
    nib_chars text = advance(p);
    if (number.kind == NIB_VALUE_FLOAT ? !nib_read_float(p->j, text, &number.real)
                                       : !nib_read_integer(p->j, text, 0, &number.integer))
        nib_jinja_fail(p->j, "%.*s is no number", NIB_QUOTED(text));
    return make_constant(p, number);
}

nib_node *nib_parse_word(nib_parser *p) {
    if (take(p, "true") || take(p, "True"))
        return make_constant(p, nib_value_bool(true));
    if (take(p, "false") || take(p, "False"))
        return make_constant(p, nib_value_bool(false));
    if (take(p, "none") || take(p, "None"))
        return make_constant(p, nib_value_none());
    return make_named(p, NIB_NODE_NAME, expect_word(p), NULL);
}

static nib_node *parse_primary(nib_parser *p) {
    if (p->next->kind == NIB_LEX_STRING)
        return parse_strings(p);
    if (p->next->kind == NIB_LEX_INTEGER || p->next->kind == NIB_LEX_FLOAT)
        return parse_number(p);
    if (p->next->kind == NIB_LEX_WORD)
        return nib_parse_word(p);
    if (take(p, "["))
        return parse_container(p, NIB_NODE_LIST, "]");
    if (take(p, "{"))
        return parse_container(p, NIB_NODE_DICT, "}");
    if (!take(p, "("))
        fail_expecting(p, "a value");
    nib_node *node = spells(p->next, ")") ? make(p, NIB_NODE_TUPLE, NULL) : nib_parse_tuple(p, true);
    expect(p, ")");
    return node;
}

static nib_node *parse_bound(nib_parser *p) {
    return spells(p->next, ":") || spells(p->next, "]") ? make_constant(p, nib_value_none()) : nib_parse_expression(p);
}

static nib_node *parse_subscript(nib_parser *p, nib_node *subject) {
    nib_node *node = make(p, NIB_NODE_ITEM, subject);
    nib_node *first = spells(p->next, ":") ? parse_bound(p) : nib_parse_expression(p);
    if (take(p, ":")) {
        node->kind = NIB_NODE_SLICE;
        node->list = first;
        first->next = parse_bound(p);
        if (!spells(p->next, "]"))
            expect(p, ":");
        first->next->next = parse_bound(p);
    } else {
        node->b = first;
    }
    expect(p, "]");
    return node;
}

static nib_node *parse_call(nib_parser *p, nib_node *callee) {
    nib_node *node = make(p, NIB_NODE_CALL, callee);
    node->list = parse_arguments(p);
    return node;
}

static nib_node *parse_postfixes(nib_parser *p, nib_node *node) {
    for (;;) {
        if (take(p, "[")) {
            node = parse_subscript(p, node);
        } else if (take(p, "(")) {
            node = parse_call(p, node);
        } else if (!take(p, ".")) {
            return node;
        } else if (p->next->kind == NIB_LEX_INTEGER) {
            node = make(p, NIB_NODE_ITEM, node);
            node->b = parse_number(p);
        } else {
            node = make_named(p, NIB_NODE_ATTRIBUTE, expect_word(p), node);
        }
    }
}

nib_node *nib_parse_filter(nib_parser *p, nib_node *subject) {
    nib_node *node = make_named(p, NIB_NODE_FILTER, expect_word(p), subject);
    if (take(p, "("))
        node->list = parse_arguments(p);
    return node;
}

// As in `x is divisibleby 3`.
static bool starts_bare_argument(const nib_lexeme *l) {
    if (l->kind == NIB_LEX_SIGN)
        return spells(l, "[") || spells(l, "{");
    return !spells(l, "else") && !spells(l, "or") && !spells(l, "and");
}

static nib_node *parse_test(nib_parser *p, nib_node *subject) {
    bool negated = take(p, "not");
    nib_node *node = make_named(p, NIB_NODE_TEST, expect_word(p), subject);
    if (take(p, "("))
        node->list = parse_arguments(p);
    else if (starts_bare_argument(p->next))
        node->list = parse_postfixes(p, parse_primary(p));
    return negated ? make(p, NIB_NODE_NOT, node) : node;
}

static nib_node *parse_filters_and_tests(nib_parser *p, nib_node *node) {
    for (;;) {
        if (take(p, "|"))
            node = nib_parse_filter(p, node);
        else if (take(p, "is"))
            node = parse_test(p, node);
        else if (take(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

static nib_node *parse_signed(nib_parser *p) {
    bool negates = take(p, "-");
    if (!negates && !take(p, "+"))
        return parse_postfixes(p, parse_primary(p));
    nib_jinja_enter(p->j);
    nib_node *node = make(p, NIB_NODE_SIGN, parse_signed(p));
    node->operation = negates ? NIB_SUBTRACT : NIB_ADD;
    nib_jinja_exit(p->j);
    return node;
}

// The operator that comes next, or NULL.
static const infix *next_infix(const nib_parser *p) {
    for (size_t i = 0; i < NIB_COUNT(infixes); i++)
        if (spells(p->next, infixes[i].text))
            return &infixes[i];
    return NULL;
}

static nib_node *parse_operation(nib_parser *p, const infix *sign, nib_node *left) {
    advance(p);
    if (sign->operation == NIB_NOT_IN)
        expect(p, "in");
    nib_node *node = make(p,
                          sign->level == OR    ? NIB_NODE_OR
                          : sign->level == AND ? NIB_NODE_AND
                                               : NIB_NODE_OPERATOR,
                          left);
    node->operation = sign->operation;
    node->b = parse_at_level(p, sign->level < UNARY ? sign->level + 1 : UNARY);
    return node;
}

// A run of comparisons, or of joins, is one node.
static nib_node *parse_run(nib_parser *p, level at, nib_node *left) {
    nib_node *node = make(p, at == JOIN ? NIB_NODE_JOIN : NIB_NODE_COMPARISON, left), **tail = &node->list;
    for (const infix *sign; (sign = next_infix(p)) && sign->level == at; tail = &(*tail)->next)
        *tail = take(p, "~") ? parse_at_level(p, JOIN + 1) : parse_operation(p, sign, NULL);
    return node;
}

static nib_node *parse_at_level(nib_parser *p, level loosest) {
    nib_jinja_enter(p->j);
    nib_node *node = loosest <= NOT && take(p, "not") ? make(p, NIB_NODE_NOT, parse_at_level(p, NOT))
                                                      : parse_filters_and_tests(p, parse_signed(p));
    for (const infix *sign; (sign = next_infix(p)) && sign->level >= loosest;) {
        bool starts_run = sign->level == JOIN || sign->level == COMPARISON;
        node = starts_run ? parse_run(p, sign->level, node) : parse_operation(p, sign, node);
    }
    while (loosest == CHOICE && take(p, "if")) {
        nib_node *choice = make(p, NIB_NODE_CHOICE, parse_at_level(p, OR));
        choice->b = node;
        choice->otherwise = take(p, "else") ? parse_at_level(p, CHOICE) : NULL;
        node = choice;
    }
    nib_jinja_exit(p->j);
    return node;
}
