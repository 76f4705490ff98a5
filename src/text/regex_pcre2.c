#include "text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum { LONGEST_PATTERN = 1 << 16, BASE_EFFORT = 1 << 20, EFFORT_PER_BYTE = 16, HEAP_KIB = 1 << 18 };

struct nib_matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
};

static pcre2_code *compile(nib_chars pattern, uint32_t options, int *problem) {
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)(pattern.length ? pattern.bytes : ""), pattern.length, options | PCRE2_UTF,
                         problem, &offset, NULL);
}

// The escapes that mean something else to PCRE2, whose \s takes in U+180E, and whose \w leaves out some marks.
#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
#define LONE_WORD WORD "\\xB2\\xB3\\xB9\\xBC-\\xBE" // outside a class, Oniguruma counts these numbers too
#define WORD_CLASS "[" LONE_WORD "]"

static const struct {
    char letter;
    const char *alone, *in_class; // NULL where there is no equal
} escapes[] = {
    {'s', "\\p{White_Space}", "\\p{White_Space}"},
    {'S', "\\P{White_Space}", "\\P{White_Space}"},
    {'w', WORD_CLASS, WORD},
    {'W', "[^" LONE_WORD "]"},
    {'b', "(?:(?<=" WORD_CLASS ")(?!" WORD_CLASS ")|(?<!" WORD_CLASS ")(?=" WORD_CLASS "))"},
    {'v', "\\x0B", "\\x0B"},
};

// Translates the escape at the start of `rest`, and returns its length, or 0 if PCRE2 has no equal.
static size_t translate_escape(nib_chars rest, bool in_class, char *out, size_t size) {
    if (rest.length < 2)
        return 0;
    char letter = rest.bytes[1];
    for (size_t i = 0; i < NIB_COUNT(escapes); i++) {
        const char *equal = in_class ? escapes[i].in_class : escapes[i].alone;
        if (letter == escapes[i].letter && equal) {
            snprintf(out, size, "%s", equal);
            return 2;
        }
    }
    if (letter == 'u' && rest.length >= 6) {
        snprintf(out, size, "\\x{%.4s}", rest.bytes + 2);
        return 6;
    }
    const char *close = memchr(rest.bytes, '}', NIB_MIN(rest.length, size / 2));
    if ((letter == 'p' || letter == 'P' || letter == 'x') && close && rest.bytes[2] == '{') {
        // To PCRE2 a script's bare name includes the characters that it shares with other scripts.
        int length = (int)(close - rest.bytes) + 1, problem;
        snprintf(out, size, "\\%c{sc:%.*s", letter, length - 3, rest.bytes + 3);
        pcre2_code *script = compile(nib_chars_of(out), 0, &problem);
        if (!script)
            snprintf(out, size, "%.*s", length, rest.bytes);
        pcre2_code_free(script);
        return (size_t)length;
    }
    if (strchr("bBhHWVKQyY", letter))
        return 0;
    snprintf(out, size, "\\%c", letter);
    return 2;
}

static nib_status translate(nib_chars pattern, nib_char_buffer *out, nib_error *err) {
    bool in_class = false;
    for (size_t at = 0, length; at < pattern.length; at += length) {
        nib_chars rest = nib_chars_cut(pattern, at, pattern.length), piece = nib_chars_cut(rest, 0, 1);
        char escape[512], c = rest.bytes[0];
        if (c == '\\') {
            length = translate_escape(rest, in_class, escape, sizeof escape);
            piece = nib_chars_of(length ? escape : "");
        } else if (in_class) {
            length = c != '[' && !nib_chars_at(rest, 0, nib_chars_of("&&"));
            in_class = c != ']';
        } else {
            length = !nib_chars_at(rest, 0, nib_chars_of("}+")) && !nib_chars_at(rest, 0, nib_chars_of("(*")) &&
                     !nib_chars_at(rest, 0, nib_chars_of("(?m"));
            in_class = c == '[';
        }
        if (length == 0)
            return nib_fail(err, NIB_UNSUPPORTED,
                            "the splitter's regex has syntax that nibble does not support, at %.*s", NIB_QUOTED(rest));
        if (!nib_append(out, piece))
            return nib_out_of_memory(err);
    }
    return NIB_OK;
}

nib_status nib_regex_compile(nib_chars pattern, bool literal, nib_regex **regex, nib_error *err) {
    *regex = NULL;
    if (pattern.length > LONGEST_PATTERN)
        return nib_fail(err, NIB_UNSUPPORTED, "the splitter's regex has %zu bytes, and the limit is %d", pattern.length,
                        LONGEST_PATTERN);
    nib_char_buffer translated = {0};
    nib_status status = literal ? NIB_OK : translate(pattern, &translated, err);
    if (status == NIB_OK) {
        int problem;
        uint32_t options = PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
        pcre2_code *code =
            literal ? compile(pattern, PCRE2_LITERAL, &problem) : compile(nib_contents(&translated), options, &problem);
        if (code) {
            pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); // where this fails, matching is interpreted
            *regex = (nib_regex *)code;
        } else {
            PCRE2_UCHAR reason[128];
            pcre2_get_error_message(problem, reason, sizeof reason);
            status = nib_fail(err, NIB_UNSUPPORTED, "the splitter's regex %.*s does not compile: %s",
                              NIB_QUOTED(pattern), (const char *)reason);
        }
    }
    free(translated.bytes);
    return status;
}

void nib_regex_free(nib_regex *regex) {
    pcre2_code_free((pcre2_code *)regex);
}

nib_matcher *nib_matcher_create(size_t text_length) {
    nib_matcher *matcher = NIB_NEW(nib_matcher, 1);
    if (!matcher)
        return NULL;
    matcher->data = pcre2_match_data_create(1, NULL);
    matcher->context = pcre2_match_context_create(NULL);
    if (!matcher->data || !matcher->context) {
        nib_matcher_destroy(matcher);
        return NULL;
    }
    uint64_t effort = nib_sat_add(BASE_EFFORT, nib_sat_mul(text_length, EFFORT_PER_BYTE));
    pcre2_set_match_limit(matcher->context, (uint32_t)NIB_MIN(effort, UINT32_MAX));
    pcre2_set_heap_limit(matcher->context, HEAP_KIB);
    return matcher;
}

void nib_matcher_destroy(nib_matcher *matcher) {
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    free(matcher);
}

static int search(const nib_regex *regex, nib_matcher *matcher, nib_chars text, size_t from, uint32_t options) {
    // Checking the UTF-8 at every search would be quadratic.
    return pcre2_match((const pcre2_code *)regex, (PCRE2_SPTR)text.bytes, text.length, from,
                       options | PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
}

nib_status nib_regex_find(const nib_regex *regex, nib_matcher *matcher, nib_chars text, size_t from, nib_match *match,
                          nib_error *err) {
    int result = search(regex, matcher, text, from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) // the interpreter backtracks on the heap
        result = search(regex, matcher, text, from, PCRE2_NO_JIT);
    *match = (nib_match){0};
    if (result == PCRE2_ERROR_NOMATCH)
        return NIB_OK;
    if (result == PCRE2_ERROR_NOMEMORY)
        return nib_out_of_memory(err);
    if (result < 0)
        return nib_fail(err, NIB_UNSUPPORTED, "the splitter's regex backtracks too much on this text");
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(matcher->data);
    *match = (nib_match){true, span[0], span[1]};
    return NIB_OK;
}
