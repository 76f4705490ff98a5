// Parsing statements.
#include "base/arith.h"
#include "text/jinja/parser.h"

static nib_node *parse_statements(nib_parser *p);

static nib_node *parse_target_name(nib_parser *p) {
    nib_node *node = nib_parse_word(p);
    if (node->kind != NIB_NODE_NAME)
        nib_jinja_fail(p->j, "a constant cannot be given a value");
    node->is_target = true;
    return node;
}

static nib_node *parse_target(nib_parser *p, bool with_members);

static nib_node *parse_one_target(nib_parser *p, bool with_members) {
    if (with_members && spells(p->next->next, ".")) {
        nib_node *space = nib_parse_word(p);
        advance(p);
        return make_named(p, NIB_NODE_ATTRIBUTE, expect_word(p), space);
    }
    if (!take(p, "("))
        return parse_target_name(p);
    nib_jinja_enter(p->j);
    nib_node *node = parse_target(p, false);
    nib_jinja_exit(p->j);
    expect(p, ")");
    return node;
}

// A name, with `with_members` a namespace's member, or a tuple of targets to unpack into.
static nib_node *parse_target(nib_parser *p, bool with_members) {
    nib_node *last = parse_one_target(p, with_members);
    if (!spells(p->next, ","))
        return last;
    nib_node *tuple = make(p, NIB_NODE_TUPLE, NULL);
    for (tuple->list = last; take(p, ",") && !spells(p->next, ")"); last = last->next)
        last->next = parse_one_target(p, with_members);
    return tuple;
}

static bool take_tag(nib_parser *p, const char *word) {
    return spells(p->next, "{%") && spells(p->next->next, word) && take(p, "{%") && take(p, word);
}

static void expect_tag(nib_parser *p, const char *word) {
    take(p, "{%");
    expect(p, word);
    expect(p, "%}");
}

// The rest of a tag, and the statements up to the next tag that closes or continues something.
static nib_node *parse_body(nib_parser *p) {
    take(p, ":"); // Jinja allows Python's colon here.
    expect(p, "%}");
    return parse_statements(p);
}

static nib_node *parse_block(nib_parser *p, bool in_loop) {
    nib_node *block = make(p, NIB_NODE_BLOCK, NULL);
    bool outer = p->in_loop;
    p->in_loop = in_loop;
    block->list = parse_body(p);
    p->in_loop = outer;
    return block;
}

static nib_node *parse_if(nib_parser *p) {
    nib_node *node = make(p, NIB_NODE_IF, NULL), **tail = &node->list;
    do {
        *tail = make(p, NIB_NODE_BRANCH, nib_parse_tuple(p, false));
        (*tail)->list = parse_body(p);
        tail = &(*tail)->next;
    } while (take_tag(p, "elif"));
    if (take_tag(p, "else")) {
        *tail = make(p, NIB_NODE_BRANCH, NULL);
        (*tail)->list = parse_body(p);
    }
    expect_tag(p, "endif");
    return node;
}

static nib_node *parse_for(nib_parser *p) {
    nib_node *node = make(p, NIB_NODE_FOR, parse_target(p, false));
    expect(p, "in");
    node->b = nib_parse_tuple(p, false);
    if (take(p, "if"))
        node->condition = nib_parse_expression(p);
    node->is_recursive = take(p, "recursive");
    node->body = parse_block(p, true);
    if (take_tag(p, "else"))
        node->otherwise = parse_block(p, p->in_loop && !node->is_recursive);
    expect_tag(p, "endfor");
    return node;
}

// The filters of a `set` block or a `filter` block, and its body.
static nib_node *parse_capture(nib_parser *p, nib_node *target) {
    nib_node *node = make(p, NIB_NODE_CAPTURE, target);
    node->b = make_named(p, NIB_NODE_NAME, nib_chars_of(NIB_CAPTURED), NULL);
    if (!target)
        node->b = nib_parse_filter(p, node->b);
    while (take(p, "|"))
        node->b = nib_parse_filter(p, node->b);
    node->body = parse_block(p, p->in_loop);
    expect_tag(p, target ? "endset" : "endfilter");
    return node;
}

static nib_node *parse_filter_block(nib_parser *p) {
    return parse_capture(p, NULL);
}

static nib_node *parse_set(nib_parser *p) {
    nib_node *target = parse_target(p, true);
    if (!take(p, "="))
        return parse_capture(p, target);
    nib_node *node = make(p, NIB_NODE_SET, target);
    node->b = nib_parse_tuple(p, true);
    expect(p, "%}");
    return node;
}

static nib_node *parse_with(nib_parser *p) {
    nib_node *node = make(p, NIB_NODE_WITH, NULL), **target = &node->a, **value = &node->b;
    for (; !spells(p->next, "%}"); target = &(*target)->next, value = &(*value)->next) {
        if (target != &node->a)
            expect(p, ",");
        *target = parse_target(p, false);
        expect(p, "=");
        *value = nib_parse_expression(p);
    }
    node->body = parse_block(p, p->in_loop);
    expect_tag(p, "endwith");
    return node;
}

static nib_node *parse_parameters(nib_parser *p) {
    nib_node *first = NULL;
    bool has_default = false;
    expect(p, "(");
    for (nib_node **tail = &first; !take(p, ")"); tail = &(*tail)->next) {
        *tail = parse_target_name(p);
        if (take(p, "="))
            (*tail)->a = nib_parse_expression(p);
        else if (has_default)
            nib_jinja_fail(p->j, "a parameter with no default follows one that has a default");
        has_default = (*tail)->a != NULL;
        if (!take(p, ",") && !spells(p->next, ")"))
            fail_expecting(p, ")");
    }
    return first;
}

static nib_node *parse_macro(nib_parser *p) {
    nib_node *node = make_named(p, NIB_NODE_MACRO, parse_target_name(p)->text, NULL);
    node->a = parse_parameters(p);
    node->body = parse_block(p, false);
    expect_tag(p, "endmacro");
    return node;
}

static nib_node *parse_call_block(nib_parser *p) {
    nib_node *node = make_named(p, NIB_NODE_CALL_BLOCK, nib_chars_of("caller"), NULL);
    if (spells(p->next, "("))
        node->a = parse_parameters(p);
    node->b = nib_parse_expression(p);
    if (node->b->kind != NIB_NODE_CALL)
        nib_jinja_fail(p->j, "the tag \"call\" needs a call");
    node->body = parse_block(p, false);
    expect_tag(p, "endcall");
    return node;
}

// transformers adds this tag, to mark the assistant's text for training. It prints its body.
static nib_node *parse_generation(nib_parser *p) {
    nib_node *node = make_named(p, NIB_NODE_CALL_BLOCK, nib_chars_of("generation"), NULL);
    node->body = parse_block(p, false);
    expect_tag(p, "endgeneration");
    return node;
}

static nib_node *parse_print(nib_parser *p) {
    nib_node *node = make(p, NIB_NODE_PRINT, NULL);
    for (nib_node **tail = &node->list; !take(p, "%}"); tail = &(*tail)->next) {
        if (tail != &node->list)
            expect(p, ",");
        *tail = nib_parse_expression(p);
    }
    return node;
}

static nib_node *parse_tag(nib_parser *p) {
    static const struct {
        const char *word;
        nib_node *(*parse)(nib_parser *p);
    } tags[] = {
        {"if", parse_if},       {"for", parse_for},         {"set", parse_set},
        {"macro", parse_macro}, {"call", parse_call_block}, {"filter", parse_filter_block},
        {"with", parse_with},   {"print", parse_print},     {"generation", parse_generation},
    };
    nib_chars word = expect_word(p);
    for (size_t i = 0; i < NIB_COUNT(tags); i++)
        if (nib_chars_are(word, tags[i].word))
            return tags[i].parse(p);
    if (!p->in_loop || (!nib_chars_are(word, "break") && !nib_chars_are(word, "continue")))
        nib_jinja_fail(p->j, "the tag \"%.*s\" is not supported here", NIB_QUOTED(word));
    expect(p, "%}");
    return make(p, nib_chars_are(word, "break") ? NIB_NODE_BREAK : NIB_NODE_CONTINUE, NULL);
}

static nib_node *parse_statement(nib_parser *p) {
    if (take(p, "{%"))
        return parse_tag(p);
    nib_node *node = make(p, NIB_NODE_PRINT, NULL);
    if (take(p, "{{")) {
        node->list = nib_parse_tuple(p, true);
        expect(p, "}}");
    } else {
        node->list = make_constant(p, nib_value_trusted(advance(p)));
    }
    return node;
}

static bool ends_statements(const nib_lexeme *l) {
    return l->kind == NIB_LEX_END || (spells(l, "{%") && (nib_chars_at(l->next->text, 0, nib_chars_of("end")) ||
                                                          spells(l->next, "else") || spells(l->next, "elif")));
}

static nib_node *parse_statements(nib_parser *p) {
    nib_jinja_enter(p->j);
    nib_node *first = NULL;
    for (nib_node **tail = &first; !ends_statements(p->next); tail = &(*tail)->next)
        *tail = parse_statement(p);
    nib_jinja_exit(p->j);
    return first;
}

nib_node *nib_jinja_parse(nib_jinja *j, nib_chars source) {
    nib_parser p = {.j = j, .next = nib_jinja_lex(j, source)};
    nib_node *block = make(&p, NIB_NODE_BLOCK, NULL);
    block->list = parse_statements(&p);
    if (take(&p, "{%"))
        fail_expecting(&p, "a statement");
    return block;
}
