// The global functions: Jinja's own, and the two that transformers adds.
#include "base/arith.h"
#include "text/jinja/builtin.h"
#include "text/jinja/scope.h"

static nib_value make_range(nib_jinja *j, const nib_call *call) {
    enum { LONGEST_RANGE = 100000 }; // the limit of Jinja's sandbox
    const nib_value *arguments = call->arguments;
    bool has_start = arguments[1].kind != NIB_VALUE_OMITTED;
    int64_t start = has_start ? nib_value_as_integer(j, arguments[0]) : 0;
    int64_t stop = nib_value_as_integer(j, arguments[has_start]), step = nib_integer_or(j, arguments[2], 1);
    if (step == 0)
        nib_jinja_fail(j, "a range's step is 0");
    // Unsigned, because the distance between two integers may not fit in one.
    uint64_t distance = step > 0 ? (uint64_t)stop - (uint64_t)start : (uint64_t)start - (uint64_t)stop;
    uint64_t stride = step > 0 ? (uint64_t)step : 0 - (uint64_t)step;
    uint64_t count = (step > 0 ? start < stop : start > stop) ? NIB_DIV_UP(distance, stride) : 0;
    if (count > LONGEST_RANGE)
        nib_jinja_fail(j, "a range has more than %d items", LONGEST_RANGE);
    return (nib_value){.kind = NIB_VALUE_RANGE,
                       .is_marked = (has_start && arguments[0].is_marked) || arguments[2].is_marked,
                       .count = (size_t)count,
                       .start = start,
                       .step = step};
}

// Takes a dict or a list of pairs, and then keywords.
static nib_value make_dict(nib_jinja *j, const nib_call *call) {
    nib_arguments given = call->given;
    nib_value source = nib_value_or(nib_arguments_shift(&given), nib_value_container(j, NIB_VALUE_LIST, 0));
    if (given.positional.count > 0)
        nib_jinja_fail(j, "\"%s\" takes only one argument without a keyword", call->builtin->name);
    if (source.kind == NIB_VALUE_UNDEFINED)
        nib_value_reject(j, source, "a dict");
    if (source.kind == NIB_VALUE_DICT)
        source.kind = NIB_VALUE_PAIRS;
    nib_value pairs = nib_value_list(j, source);
    nib_value dict = nib_value_container(j, NIB_VALUE_DICT, pairs.count + given.keywords.count);
    for (size_t i = 0; i < pairs.count; i++) {
        const nib_value *pair = nib_value_unpack(j, pairs.items[i], 2);
        nib_dict_set(j, &dict, pair[0], pair[1]);
    }
    for (size_t i = 0; i < given.keywords.count; i++)
        nib_dict_set(j, &dict, given.keywords.items[2 * i], given.keywords.items[2 * i + 1]);
    return dict;
}

static nib_value make_namespace(nib_jinja *j, const nib_call *call) {
    nib_value dict = make_dict(j, call);
    nib_scope *members = NIB_JINJA_NEW(j, nib_scope, 1);
    for (size_t i = 0; i < dict.count; i++)
        nib_scope_set(j, members, nib_value_as_string(j, dict.items[2 * i]).chars, dict.items[2 * i + 1]);
    return (nib_value){.kind = NIB_VALUE_NAMESPACE, .members = members};
}

static nib_value cycler_of(nib_jinja *j, const nib_value *items, size_t count) {
    nib_cursor *cycler = NIB_JINJA_NEW(j, nib_cursor, 1);
    cycler->source = nib_value_tuple(j, items, count);
    return (nib_value){.kind = NIB_VALUE_CYCLER, .cycler = cycler};
}

static nib_value make_cycler(nib_jinja *j, const nib_call *call) {
    nib_refuse_keywords(j, call);
    if (call->given.positional.count == 0)
        nib_jinja_fail(j, "\"cycler\" needs an argument");
    return cycler_of(j, call->given.positional.items, call->given.positional.count);
}

// A joiner is a method of a cycler that goes from "" to the separator, and stays there.
static nib_value call_joiner(nib_jinja *j, const nib_call *call) {
    (void)j;
    nib_cursor *cycler = call->subject.cycler;
    nib_value current = cycler->source.items[cycler->at];
    cycler->at = 1;
    return current;
}

static nib_value make_joiner(nib_jinja *j, const nib_call *call) {
    static const nib_builtin joiner = {"joiner", call_joiner};
    nib_value texts[] = {nib_value_string(nib_trusted("")),
                         nib_value_or(call->arguments[0], nib_value_string(nib_trusted(", ")))};
    nib_value cycler = cycler_of(j, texts, NIB_COUNT(texts));
    return (nib_value){
        .kind = NIB_VALUE_FUNCTION, .builtin = &joiner, .receiver = nib_value_tuple(j, &cycler, 1).items};
}

static nib_value raise_exception(nib_jinja *j, const nib_call *call) {
    enum { LONGEST_QUOTE = 400 };
    nib_chars text = nib_value_text(j, call->arguments[0]).chars;
    nib_jinja_leave(j, nib_fail(j->err, NIB_BAD_ARGUMENT, "the chat template refuses this conversation: %.*s",
                                (int)nib_utf8_floor(text, LONGEST_QUOTE), text.bytes));
}

const nib_builtin nib_functions[] = {
    {"cycler", make_cycler, .parameters = "*"},
    {"dict", make_dict, .parameters = "*"},
    {"joiner", make_joiner, .parameters = "sep?"},
    {"lipsum"},
    {"namespace", make_namespace, .parameters = "*"},
    {"raise_exception", raise_exception, .parameters = "message"},
    {"range", make_range, .parameters = "start stop? step? /"},
    {"self"},
    {"strftime_now", nib_format_now, .parameters = "format"},
    {0},
};
