#include "text/grammar/pattern.h"

#include "base/arith.h"
#include "text/grammar/scanner.h"
#include "text/unicode.h"

typedef enum part_kind { SET, SEQUENCE, CHOICE, REPEAT, AHEAD, NOT_AHEAD, START, FINISH, FINISH_OR_NEWLINE } part_kind;

typedef struct part {
    part_kind kind;
    nib_words items; // a set's ranges, or the parts inside
    uint32_t least, most;
} part;

typedef struct parser {
    nib_compiler *c;
    nib_scanner source;
    bool is_wide; // a doubtful character matches. A negation turns it round
} parser;

static _Noreturn void fail(parser *p, nib_status status, const char *what) {
    nib_compiler_fail(p->c, status, "has %s, at byte %zu of the pattern \"%.*s\"", what, p->source.at,
                      NIB_QUOTED(p->source.text));
}

static bool take(parser *p, const char *word) {
    return nib_scan_word(&p->source, word);
}

static uint32_t take_character(parser *p) {
    if (nib_scan_peek(&p->source) < 0)
        fail(p, NIB_BAD_ARGUMENT, "an end that comes too soon");
    return nib_utf8_next(p->source.text.bytes, &p->source.at);
}

// Each two characters of `pairs` are a range.
static nib_words ranges_of(parser *p, const char *pairs) {
    nib_words ranges = {0};
    for (size_t at = 0; pairs[at];) {
        uint32_t first = nib_utf8_next(pairs, &at);
        nib_words_add(p->c, &ranges, nib_symbol_range(first, nib_utf8_next(pairs, &at)));
    }
    return ranges;
}

static nib_words category_ranges(parser *p, bool is_wide) {
    static const struct {
        const char *name;
        nib_unicode_category first, last;
    } names[] = {{"{L}", NIB_UPPER_LETTER, NIB_OTHER_LETTER},  {"{Letter}", NIB_UPPER_LETTER, NIB_OTHER_LETTER},
                 {"{Lu}", NIB_UPPER_LETTER, NIB_UPPER_LETTER}, {"{Ll}", NIB_LOWER_LETTER, NIB_LOWER_LETTER},
                 {"{N}", NIB_DECIMAL_DIGIT, NIB_OTHER_NUMBER}, {"{Nd}", NIB_DECIMAL_DIGIT, NIB_DECIMAL_DIGIT}};
    enum { PLANES_WITH_LETTERS = 4 << 16 };
    size_t i = 0;
    while (i < NIB_COUNT(names) && !take(p, names[i].name))
        i++;
    if (i == NIB_COUNT(names))
        fail(p, NIB_UNSUPPORTED, "a Unicode property other than L, Lu, Ll, N and Nd");
    nib_interned *known = NIB_INTERN(p->c, NIB_TAG_CATEGORY, i, is_wide);
    if (!known->note) {
        nib_words *ranges = known->note = NIB_MAKE(p->c, nib_words, 1);
        for (uint32_t point = 0, first = 0; point < PLANES_WITH_LETTERS; point++) {
            nib_unicode_category category = nib_unicode_category_of(point);
            if (category >= names[i].first && category <= names[i].last)
                continue;
            if (first < point)
                nib_words_add(p->c, ranges, nib_symbol_range(first, point - 1));
            first = point + 1;
        }
    }
    return *(nib_words *)known->note;
}

// After a backslash: \d, \s, \w, \p{...}, or one of their capitals.
static bool take_class(parser *p, nib_words *ranges) {
    int letter = nib_scan_peek(&p->source), lower = nib_ascii_lower((char)letter);
    if (lower != 'd' && lower != 's' && lower != 'w' && lower != 'p')
        return false;
    p->source.at++;
    bool is_wide = p->is_wide == (letter == lower);
    nib_words class = lower == 'd'   ? ranges_of(p, is_wide ? "09\u00A0\U0010FFFF" : "09")
                      : lower == 'w' ? ranges_of(p, is_wide ? "09AZ__az\u00A0\U0010FFFF" : "09AZ__az")
                      : lower == 's' ? ranges_of(p, "\t\r  \u00A0\u00A0\u1680\u1680\u2000\u200A\u2028\u2029\u202F\u202F"
                                                    "\u205F\u205F\u3000\u3000")
                                     : category_ranges(p, is_wide);
    if (lower == 's' && is_wide) {
        nib_words_add(p->c, &class, nib_symbol_range(0x1C, 0x1F));
        nib_words_add(p->c, &class, nib_symbol_range(0x85, 0x85));
        nib_words_add(p->c, &class, nib_symbol_range(0xFEFF, 0xFEFF));
    }
    if (letter != lower)
        class = nib_ranges_invert(p->c, class);
    nib_compiler_spend(p->c, class.count);
    for (size_t i = 0; i < class.count; i++)
        nib_words_add(p->c, ranges, class.items[i]);
    return true;
}

// After \u.
static uint32_t take_code_point(parser *p) {
    uint32_t point = 0, low;
    if (take(p, "{")) {
        for (uint32_t digit; point <= NIB_LAST_CHARACTER && nib_scan_hex(&p->source, 1, &digit);)
            point = point << 4 | digit;
        if (point > NIB_LAST_CHARACTER || !take(p, "}"))
            fail(p, NIB_BAD_ARGUMENT, "a bad \\u{...}");
        return point;
    }
    if (!nib_scan_hex(&p->source, 4, &point))
        fail(p, NIB_BAD_ARGUMENT, "a \\u without four digits");
    nib_scanner ahead = p->source;
    if (point >> 10 == 0x36 && nib_scan_word(&ahead, "\\u") && nib_scan_hex(&ahead, 4, &low) && low >> 10 == 0x37) {
        p->source = ahead;
        return 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
    }
    return point;
}

// After a backslash.
static uint32_t take_escaped(parser *p, bool in_set) {
    static const char letters[] = "tnvfr"; // in the order of their codes
    uint32_t point = take_character(p);
    const char *letter = point && point < 0x80 ? strchr(letters, (int)point) : NULL;
    if (letter)
        return '\t' + (uint32_t)(letter - letters);
    if (point == 'u')
        return take_code_point(p);
    if (point == 'x' && nib_scan_hex(&p->source, 2, &point))
        return point;
    if (point == 'b' && in_set)
        return '\b';
    if (point == '0' && (nib_scan_peek(&p->source) < '0' || nib_scan_peek(&p->source) > '9'))
        return 0;
    if (point == 'b' || point == 'B')
        fail(p, NIB_UNSUPPORTED, "a word boundary, which cannot be enforced");
    if (point >= '0' && point <= '9')
        fail(p, NIB_UNSUPPORTED, "a back reference, which cannot be enforced");
    if (point < 0x80 && nib_ascii_lower((char)point) >= 'a' && nib_ascii_lower((char)point) <= 'z')
        fail(p, NIB_UNSUPPORTED, "an escape that nibble does not know");
    return point;
}

// After [.
static nib_words take_set(parser *p) {
    bool is_negated = take(p, "^");
    if (nib_scan_peek(&p->source) == ']')
        fail(p, NIB_UNSUPPORTED, "a set that starts with ], which JavaScript and Python read differently");
    p->is_wide ^= is_negated;
    nib_words ranges = {0};
    while (!take(p, "]")) {
        bool is_escaped = take(p, "\\");
        if (is_escaped && take_class(p, &ranges))
            continue;
        uint32_t first = is_escaped ? take_escaped(p, true) : take_character(p), last = first;
        if (!nib_chars_at(p->source.text, p->source.at, nib_chars_of("-]")) && take(p, "-")) {
            is_escaped = take(p, "\\");
            if (is_escaped && take_class(p, &ranges)) // as in [a-\d], where the dash is itself
                nib_words_add(p->c, &ranges, nib_symbol_range('-', '-'));
            else
                last = is_escaped ? take_escaped(p, true) : take_character(p);
        }
        if (last < first)
            fail(p, NIB_BAD_ARGUMENT, "a range that is out of order");
        nib_words_add(p->c, &ranges, nib_symbol_range(first, last));
    }
    p->is_wide ^= is_negated;
    return is_negated ? nib_ranges_invert(p->c, ranges) : ranges;
}

static part *make_part(parser *p, part_kind kind, const part *inside) {
    part *made = NIB_MAKE(p->c, part, 1);
    made->kind = kind;
    if (inside)
        nib_words_add(p->c, &made->items, nib_word_of(inside));
    return made;
}

static part *take_choice(parser *p);

// After (.
static part *take_group(parser *p) {
    part_kind kind = take(p, "?=") ? AHEAD : take(p, "?!") ? NOT_AHEAD : SEQUENCE;
    if (kind == SEQUENCE && (take(p, "?<=") || take(p, "?<!")))
        fail(p, NIB_UNSUPPORTED, "a lookbehind, which cannot be enforced");
    if (kind == SEQUENCE && (take(p, "?<") || take(p, "?P<")))
        while (take_character(p) != '>')
            ;
    else if (kind == SEQUENCE && !take(p, "?:") && take(p, "?"))
        fail(p, NIB_UNSUPPORTED, "flags, or a kind of group that nibble does not know");
    p->is_wide ^= kind == NOT_AHEAD;
    part *group = make_part(p, kind, take_choice(p));
    p->is_wide ^= kind == NOT_AHEAD;
    if (!take(p, ")"))
        fail(p, NIB_BAD_ARGUMENT, "a group that is not closed");
    return group;
}

static part *take_atom(parser *p) {
    if (take(p, "("))
        return take_group(p);
    if (take(p, "^") || take(p, "\\A"))
        return make_part(p, START, NULL);
    if (take(p, "$") || take(p, "\\Z") || take(p, "\\z"))
        return make_part(p, p->is_wide ? FINISH_OR_NEWLINE : FINISH, NULL);
    if (take(p, "*") || take(p, "+") || take(p, "?"))
        fail(p, NIB_BAD_ARGUMENT, "a quantifier with nothing to repeat");
    part *set = make_part(p, SET, NULL);
    bool is_escaped = take(p, "\\");
    if (!is_escaped && take(p, "[")) {
        set->items = take_set(p);
    } else if (!is_escaped && take(p, ".")) {
        set->items = nib_ranges_invert(p->c, ranges_of(p, p->is_wide ? "\n\n" : "\n\n\r\r\u2028\u2029"));
    } else if (!is_escaped || !take_class(p, &set->items)) {
        uint32_t point = is_escaped ? take_escaped(p, false) : take_character(p);
        nib_words_add(p->c, &set->items, nib_symbol_range(point, point));
    }
    nib_ranges_merge(p->c, &set->items);
    return set;
}

static part *take_repeat(parser *p) {
    part *atom = take_atom(p);
    size_t start = p->source.at;
    uint32_t least, most;
    if (!nib_scan_quantifier(&p->source, &least, &most))
        return atom;
    if (memchr(p->source.text.bytes + start, ' ', p->source.at - start)) { // braces with a space in them are text
        p->source.at = start;
        return atom;
    }
    if (least > most)
        fail(p, NIB_BAD_ARGUMENT, "a quantifier that is out of order");
    take(p, "?"); // lazy or greedy, the same texts match
    part *repeat = make_part(p, REPEAT, atom);
    repeat->least = least;
    repeat->most = most;
    return repeat;
}

static part *take_choice(parser *p) {
    nib_compiler_enter(p->c);
    part *choice = make_part(p, CHOICE, NULL);
    do {
        part *sequence = make_part(p, SEQUENCE, NULL);
        for (int next; (next = nib_scan_peek(&p->source)) >= 0 && next != '|' && next != ')';)
            nib_words_add(p->c, &sequence->items, nib_word_of(take_repeat(p)));
        nib_words_add(p->c, &choice->items, nib_word_of(sequence));
    } while (take(p, "|"));
    nib_compiler_exit(p->c);
    return choice;
}

// What follows a part: one language if it matched no symbol, and another if it did. A repeat goes round again only
// after a symbol, so (a*)* does not come back to itself with nothing taken.
typedef struct sequel {
    nib_language *unmoved, *moved;
} sequel;

static nib_language *build(nib_compiler *c, const part *from, sequel next);

static sequel precede(nib_compiler *c, const part *first, sequel next) {
    return (sequel){build(c, first, next), build(c, first, (sequel){next.moved, next.moved})};
}

static nib_language *build_repeat(nib_compiler *c, const part *repeat, sequel next) {
    const part *body = nib_pointer_in(repeat->items.items[0]);
    nib_language *nothing = nib_language_nothing(c);
    uint32_t optional = repeat->most == NIB_UNBOUNDED ? 1 : repeat->most - repeat->least;
    sequel rest = next;
    if (repeat->most == NIB_UNBOUNDED)
        rest.moved = nib_language_loop(c);
    for (uint32_t i = 0; i < optional; i++) {
        nib_language *again = build(c, body, (sequel){nothing, rest.moved});
        nib_language *moved = nib_language_or(c, next.moved, again);
        rest.moved = repeat->most == NIB_UNBOUNDED ? nib_language_define(rest.moved, moved) : moved;
        rest.unmoved = next.unmoved == next.moved ? rest.moved : nib_language_or(c, next.unmoved, again);
    }
    for (uint32_t i = 0; i < repeat->least; i++)
        rest = precede(c, body, rest);
    return rest.unmoved;
}

static nib_language *build_anew(nib_compiler *c, const part *from, sequel next) {
    const nib_words *items = &from->items;
    nib_language *end = nib_language_end(c), *anything = nib_language_anything(c), *ahead;
    nib_words choices = {0};
    switch (from->kind) {
    case SET:
        return nib_language_step(c, items, next.moved);
    case SEQUENCE:
        for (size_t i = items->count; i-- > 0;)
            next = precede(c, nib_pointer_in(items->items[i]), next);
        return next.unmoved;
    case CHOICE:
        for (size_t i = 0; i < items->count; i++)
            nib_words_add(c, &choices, nib_word_of(build(c, nib_pointer_in(items->items[i]), next)));
        return nib_language_any_of(c, &choices);
    case REPEAT:
        return build_repeat(c, from, next);
    case AHEAD:
    case NOT_AHEAD:
        ahead = build(c, nib_pointer_in(items->items[0]), (sequel){anything, anything});
        return nib_language_and(c, from->kind == AHEAD ? ahead : nib_language_not(c, ahead), next.unmoved);
    case START:
        return nib_language_at_start(c, next.unmoved);
    case FINISH:
        return nib_language_and(c, end, next.unmoved);
    default:
        return nib_language_and(c, nib_language_or(c, end, nib_language_range(c, '\n', '\n', end)), next.unmoved);
    }
}

static nib_language *build(nib_compiler *c, const part *from, sequel next) {
    nib_interned *known =
        NIB_INTERN(c, NIB_TAG_PATTERN_PART, nib_word_of(from), nib_word_of(next.unmoved), nib_word_of(next.moved));
    if (!known->note) {
        nib_compiler_enter(c);
        known->note = build_anew(c, from, next);
        nib_compiler_exit(c);
    }
    return known->note;
}

static nib_language *compile(nib_compiler *c, nib_chars pattern, nib_reading reading, nib_language *next) {
    parser p = {.c = c, .source = {.text = pattern}, .is_wide = reading == NIB_MAYBE};
    const part *whole = take_choice(&p);
    if (p.source.at < pattern.length)
        fail(&p, NIB_BAD_ARGUMENT, "a ) that closes nothing");
    return build(c, whole, (sequel){next, next});
}

nib_language *nib_pattern_whole(nib_compiler *c, nib_chars pattern) {
    return nib_language_begin(c, compile(c, pattern, NIB_SURELY, nib_language_end(c)));
}

nib_language *nib_pattern_within(nib_compiler *c, nib_chars pattern, nib_reading reading) {
    nib_interned *known = NIB_INTERN(c, NIB_TAG_PATTERN_PART, nib_word_of(nib_intern_text(c, pattern)), reading);
    if (!known->note)
        known->note =
            nib_language_begin(c, nib_language_search(c, compile(c, pattern, reading, nib_language_anything(c))));
    return known->note;
}
