#include "text/grammar/gbnf.h"

#include "base/arith.h"
#include "text/grammar/scanner.h"

typedef struct named_rule {
    nib_interned *name;
    nib_place start;
    bool is_defined;
} named_rule;

typedef struct parser {
    nib_compiler *c;
    nib_scanner source;
    nib_words rules;
} parser;

// A part of a rule, which is entered at `start` and left at `end`.
typedef struct fragment {
    nib_place start, end;
} fragment;

static _Noreturn void fail(parser *p, const char *what) {
    unsigned line = 1;
    for (size_t i = 0; i < p->source.at; i++)
        line += p->source.text.bytes[i] == '\n';
    nib_compiler_fail(p->c, NIB_BAD_ARGUMENT, "has %s, on line %u", what, line);
}

static void skip_space(nib_scanner *s) {
    for (bool in_comment = false;; s->at++) {
        int next = nib_scan_peek(s);
        in_comment = next == '#' || (in_comment && next != '\n' && next != '\r' && next >= 0);
        if (!in_comment && next != ' ' && next != '\t' && next != '\n' && next != '\r')
            return;
    }
}

static nib_chars take_name(nib_scanner *s) {
    size_t start = s->at;
    for (int next; (next = nib_ascii_lower((char)nib_scan_peek(s))) == '-' || next == '_' ||
                   (next >= '0' && next <= '9') || (next >= 'a' && next <= 'z');)
        s->at++;
    return nib_chars_cut(s->text, start, s->at);
}

static named_rule *rule_named(parser *p, nib_chars text) {
    nib_interned *name = nib_intern_text(p->c, text), *known = NIB_INTERN(p->c, NIB_TAG_GBNF_RULE, nib_word_of(name));
    if (!known->note) {
        named_rule *rule = known->note = NIB_MAKE(p->c, named_rule, 1);
        *rule = (named_rule){.name = name, .start = nib_new_place(p->c)};
        nib_name_rule(p->c, rule->start, name);
        nib_words_add(p->c, &p->rules, nib_word_of(rule));
    }
    return known->note;
}

static uint32_t take_character(parser *p) {
    nib_scanner *s = &p->source;
    bool is_escaped = nib_scan_word(s, "\\");
    if (nib_scan_peek(s) < 0)
        fail(p, "a string or a set that is not closed");
    uint32_t point = nib_utf8_next(s->text.bytes, &s->at);
    if (!is_escaped || (point && point < 0x80 && strchr("\\\"[]-^", (int)point)))
        return point;
    if (point == 'n' || point == 'r' || point == 't')
        return point == 'n' ? '\n' : point == 'r' ? '\r' : '\t';
    size_t digits = point == 'x' ? 2 : point == 'u' ? 4 : point == 'U' ? 8 : 0;
    if (!digits || !nib_scan_hex(s, digits, &point) || point > NIB_LAST_CHARACTER)
        fail(p, "a bad escape");
    return point;
}

// After [.
static nib_language *take_set(parser *p) {
    nib_words ranges = {0};
    bool is_negated = nib_scan_word(&p->source, "^");
    while (!nib_scan_word(&p->source, "]")) {
        uint32_t first = take_character(p), last = first;
        if (!nib_chars_at(p->source.text, p->source.at, nib_chars_of("-]")) && nib_scan_word(&p->source, "-"))
            last = take_character(p);
        if (last < first)
            fail(p, "a range that is out of order");
        nib_words_add(p->c, &ranges, nib_symbol_range(first, last));
    }
    nib_ranges_merge(p->c, &ranges);
    if (is_negated)
        ranges = nib_ranges_invert(p->c, ranges);
    return nib_language_step(p->c, &ranges, nib_language_end(p->c));
}

// After the opening quote.
static nib_place take_string(parser *p, nib_place end) {
    nib_place start = nib_new_place(p->c), from = start;
    while (!nib_scan_word(&p->source, "\"")) {
        uint32_t point = take_character(p);
        if (point >= 0xD800 && point <= 0xDFFF)
            fail(p, "half a surrogate pair");
        nib_place to = nib_new_place(p->c);
        nib_connect_symbols(p->c, from, point, point, to);
        from = to;
    }
    nib_connect(p->c, from, end);
    return start;
}

// <spelling> or <[id]>. A token that is not a control token stands for its text.
static nib_place take_token(parser *p, nib_place end) {
    nib_scanner *s = &p->source;
    size_t start = s->at;
    nib_token token = NIB_NO_TOKEN;
    if (!nib_scan_word(s, "<[") || !nib_scan_decimal(s, &token) || !nib_scan_word(s, "]>")) {
        while (nib_scan_peek(s) >= 0 && !nib_scan_word(s, ">"))
            s->at++;
        token = nib_vocabulary_find(p->c->vocabulary, nib_chars_cut(s->text, start, s->at));
    }
    unsigned flags = nib_flags_of(p->c->vocabulary, token);
    if (!(flags & (NIB_TOKEN_CONTROL | NIB_TOKEN_ADDED)))
        fail(p, "a token that is not one of the model's special tokens");
    if (!(flags & NIB_TOKEN_CONTROL))
        return nib_then_text(p->c, nib_spelling_of(p->c->vocabulary, token), end);
    nib_place from = nib_new_place(p->c);
    nib_connect_symbols(p->c, from, NIB_FIRST_CONTROL + token, NIB_FIRST_CONTROL + token, end);
    return from;
}

static nib_place take_choice(parser *p, nib_place end);

static fragment take_atom(parser *p) {
    nib_compiler *c = p->c;
    nib_scanner *s = &p->source;
    nib_place end = nib_new_place(c);
    if (nib_scan_word(s, "\""))
        return (fragment){take_string(p, end), end};
    if (nib_scan_word(s, "["))
        return (fragment){nib_then_language(c, take_set(p), NIB_LAST_CHARACTER, end), end};
    if (nib_scan_peek(s) == '<')
        return (fragment){take_token(p, end), end};
    if (nib_scan_word(s, "!<"))
        fail(p, "a negated token, which nibble does not take");
    if (nib_scan_word(s, ".")) {
        nib_place start = nib_new_place(c);
        nib_connect_symbols(c, start, 0, NIB_LAST_CHARACTER, end);
        return (fragment){start, end};
    }
    if (nib_scan_word(s, "(")) {
        nib_place start = take_choice(p, end);
        if (!nib_scan_word(s, ")"))
            fail(p, "a group that is not closed");
        return (fragment){start, end};
    }
    nib_chars name = take_name(s);
    if (name.length == 0)
        fail(p, "a character that starts no item");
    return (fragment){nib_then_call(c, rule_named(p, name)->start, end), end};
}

static fragment repeat(nib_compiler *c, fragment body, uint32_t least, uint32_t most) {
    fragment whole = {nib_new_place(c), nib_new_place(c)};
    if (least == 0)
        nib_connect(c, whole.start, whole.end);
    if (least <= 1 && (most == 1 || most == NIB_UNBOUNDED)) {
        nib_connect(c, whole.start, body.start);
        nib_connect(c, body.end, most == 1 ? whole.end : nib_either(c, body.start, whole.end));
        return whole;
    }
    nib_connect(c, body.end, NIB_RETURN); // it becomes a rule, to be called many times
    nib_place from = whole.start;
    for (uint32_t done = 1; done <= (most == NIB_UNBOUNDED ? least : most); done++) {
        nib_place to = nib_new_place(c);
        nib_connect_call(c, from, body.start, to);
        if (done >= least)
            nib_connect(c, to, whole.end);
        from = to;
    }
    if (most == NIB_UNBOUNDED)
        nib_connect_call(c, from, body.start, from);
    return whole;
}

// A rule ends where the next one's name and ::= stand.
static bool ends_sequence(nib_scanner ahead) {
    int next = nib_scan_peek(&ahead);
    take_name(&ahead);
    skip_space(&ahead);
    return next < 0 || next == '|' || next == ')' || nib_scan_word(&ahead, "::=");
}

static nib_place take_choice(parser *p, nib_place end) {
    nib_compiler_enter(p->c);
    nib_place start = nib_new_place(p->c);
    do {
        nib_place from = start;
        for (skip_space(&p->source); !ends_sequence(p->source);) {
            fragment item = take_atom(p);
            uint32_t least, most;
            for (skip_space(&p->source); nib_scan_quantifier(&p->source, &least, &most); skip_space(&p->source)) {
                if (least > most)
                    fail(p, "a quantifier that is out of order");
                item = repeat(p->c, item, least, most);
            }
            nib_connect(p->c, from, item.start);
            from = item.end;
        }
        nib_connect(p->c, from, end);
    } while (nib_scan_word(&p->source, "|"));
    nib_compiler_exit(p->c);
    return start;
}

nib_place nib_gbnf_rule(nib_compiler *c, nib_chars source) {
    parser p = {.c = c, .source = {.text = source}};
    nib_place root = rule_named(&p, nib_chars_of("root"))->start;
    nib_scan_word(&p.source, "\uFEFF");
    for (skip_space(&p.source); nib_scan_peek(&p.source) >= 0;) {
        nib_chars name = take_name(&p.source);
        skip_space(&p.source);
        if (name.length == 0 || !nib_scan_word(&p.source, "::="))
            fail(&p, "something other than a name and ::= where a rule should start");
        named_rule *rule = rule_named(&p, name);
        if (rule->is_defined)
            fail(&p, "a second rule of the same name");
        rule->is_defined = true;
        nib_connect(c, rule->start, take_choice(&p, NIB_RETURN));
    }
    for (size_t i = 0; i < p.rules.count; i++) {
        const named_rule *rule = nib_pointer_in(p.rules.items[i]);
        if (!rule->is_defined)
            nib_compiler_fail(c, NIB_BAD_ARGUMENT, "has no rule named %.*s", NIB_QUOTED(nib_interned_text(rule->name)));
    }
    return root;
}
