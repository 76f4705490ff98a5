// The filters that work on a value's text.
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"

// Markup stays markup.
static nib_value to_string(nib_jinja *j, const nib_call *call) {
    return nib_value_string_like(call->subject, nib_value_text(j, call->subject));
}

static nib_value plain_string(nib_jinja *j, nib_value value) {
    return nib_value_string(nib_value_text(j, value));
}

static nib_value mark_safe(nib_jinja *j, const nib_call *call) {
    return (nib_value){.kind = NIB_VALUE_STRING, .is_markup = true, .string = nib_value_text(j, call->subject)};
}

static nib_value escape(nib_jinja *j, const nib_call *call) {
    return nib_value_escape(j, call->subject);
}

static nib_value force_escape(nib_jinja *j, const nib_call *call) {
    return nib_value_escape(j, plain_string(j, call->subject));
}

static nib_value call_method_of_same_name(nib_jinja *j, const nib_call *call) {
    return nib_string_call(j, call->builtin->name, to_string(j, call), NULL, 0);
}

static nib_value trim(nib_jinja *j, const nib_call *call) {
    nib_value set = nib_value_or(call->arguments[0], nib_value_none());
    return nib_string_call(j, "strip", to_string(j, call), &set, 1);
}

static nib_value center(nib_jinja *j, const nib_call *call) {
    enum { USUAL_WIDTH = 80 };
    nib_value width = nib_value_or(call->arguments[0], nib_value_integer(USUAL_WIDTH));
    return nib_string_call(j, "center", to_string(j, call), &width, 1);
}

static nib_value replace(nib_jinja *j, const nib_call *call) {
    nib_value count = call->arguments[2];
    nib_value arguments[] = {plain_string(j, call->arguments[0]), plain_string(j, call->arguments[1]), count};
    return nib_string_call(j, "replace", plain_string(j, call->subject), arguments,
                           nib_value_is(count, NIB_ABSENT) ? 2 : 3);
}

static nib_value format(nib_jinja *j, const nib_call *call) {
    nib_arguments given = call->given;
    if (given.positional.count > 0 && given.keywords.count > 0)
        nib_jinja_fail(j, "\"format\" takes arguments with keywords or without, and not both");
    return nib_format_percent(j, to_string(j, call), given.keywords.count > 0 ? given.keywords : given.positional);
}

static bool separates_words(uint32_t point) {
    return nib_is_one_of(point, "-({[<") || nib_jinja_is_space(point);
}

// Unlike the method of this name, the filter starts no word after a digit or an apostrophe.
static nib_value title(nib_jinja *j, const nib_call *call) {
    nib_writer out = {0};
    for (nib_marked_text rest = nib_value_text(j, call->subject); rest.chars.length > 0;) {
        uint32_t first;
        nib_write(j, &out, nib_text_change_case(j, nib_text_take(&rest, &first), NIB_CASE_UPPER));
        size_t end = 0;
        for (size_t at = 0; at < rest.chars.length; end = at)
            if (separates_words(nib_utf8_next(rest.chars.bytes, &at)) != separates_words(first))
                break;
        nib_write(j, &out, nib_text_change_case(j, nib_marked_cut(rest, 0, end), NIB_CASE_LOWER));
        rest = nib_text_from(rest, end);
    }
    return nib_value_string(nib_written(&out));
}

static nib_value indent(nib_jinja *j, const nib_call *call) {
    enum { USUAL_WIDTH = 4 };
    nib_value width = nib_value_or(call->arguments[0], nib_value_integer(USUAL_WIDTH));
    if (width.is_markup)
        nib_jinja_fail(j, "an indent that went through \"safe\" or \"escape\" is not supported");
    nib_marked_text margin = nib_value_as_indent(j, width);
    bool indents_first = nib_value_truth(call->arguments[1]), indents_blank = nib_value_truth(call->arguments[2]);
    nib_marked_text rest = nib_text_join(j, nib_value_as_string(j, call->subject), nib_trusted("\n")), end;
    nib_writer out = {0};
    for (bool is_first = true; rest.chars.length > 0; is_first = false) {
        nib_marked_text line = nib_text_take_line(j, &rest, &end);
        if (is_first ? indents_first : indents_blank || line.chars.length > 0)
            nib_write(j, &out, margin);
        nib_write(j, &out, line);
        if (rest.chars.length > 0)
            nib_write_chars(j, &out, nib_chars_of("\n"), nib_text_is_marked(j, end));
    }
    return nib_value_string_like(call->subject, nib_written(&out));
}

static nib_value truncate_text(nib_jinja *j, const nib_call *call) {
    enum { USUAL_LENGTH = 255, USUAL_LEEWAY = 5 };
    nib_value end = nib_value_or(call->arguments[2], nib_value_string(nib_trusted("...")));
    int64_t length = nib_integer_or(j, call->arguments[0], USUAL_LENGTH), end_length = nib_value_length(j, end);
    double leeway =
        nib_value_is(call->arguments[3], NIB_ABSENT) ? (double)USUAL_LEEWAY : nib_value_as_float(j, call->arguments[3]);
    if (length < end_length || leeway < 0)
        nib_jinja_fail(j, "\"truncate\" needs a length that holds its ending, and a leeway of 0 or more");
    if ((double)nib_value_length(j, call->subject) <= (double)length + leeway)
        return call->subject;
    nib_marked_text kept = nib_text_part(j, nib_value_as_string(j, call->subject), 0, length - end_length);
    size_t last_space = nib_text_find_last(j, kept.chars, nib_chars_of(" "));
    if (!nib_value_truth(call->arguments[1]) && last_space != SIZE_MAX)
        kept = nib_marked_cut(kept, 0, last_space);
    return nib_operate(j, NIB_ADD, nib_value_string_like(call->subject, kept), end);
}

static nib_value count_words(nib_jinja *j, const nib_call *call) {
    nib_chars text = nib_value_text(j, call->subject).chars;
    nib_jinja_spend(j, text.length);
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.length;) {
        bool was_in_word = in_word;
        in_word = nib_is_word_character(nib_utf8_next(text.bytes, &at));
        count += in_word && !was_in_word;
    }
    return nib_value_integer(count);
}

const nib_builtin nib_text_filters[] = {
    {"capitalize", call_method_of_same_name},
    {"center", center, .parameters = "width?"},
    {"e", escape},
    {"escape", escape},
    {"forceescape", force_escape},
    {"format", format, .parameters = "*"},
    {"indent", indent, .parameters = "width? first? blank?"},
    {"lower", call_method_of_same_name},
    {"pprint"},
    {"replace", replace, .parameters = "old new count?"},
    {"safe", mark_safe},
    {"string", to_string},
    {"striptags"},
    {"title", title},
    {"tojson", nib_filter_json, .parameters = "ensure_ascii? indent? separators? sort_keys?"},
    {"trim", trim, .parameters = "chars?"},
    {"truncate", truncate_text, .parameters = "length? killwords? end? leeway?"},
    {"upper", call_method_of_same_name},
    {"urlencode"},
    {"urlize"},
    {"wordcount", count_words},
    {"wordwrap"},
    {"xmlattr"},
    {0},
};
