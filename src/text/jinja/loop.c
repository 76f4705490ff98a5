#include "text/jinja/loop.h"

static bool has_next(nib_jinja *j, nib_loop *loop) {
    nib_value item;
    if (loop->next.kind == NIB_VALUE_OMITTED && nib_cursor_next(j, &loop->items, &item))
        loop->next = item;
    return loop->next.kind != NIB_VALUE_OMITTED;
}

bool nib_loop_advance(nib_jinja *j, nib_loop *loop) {
    if (!has_next(j, loop))
        return false;
    loop->previous = loop->current;
    loop->current = loop->next;
    loop->next.kind = NIB_VALUE_OMITTED;
    loop->turns++;
    return true;
}

static int64_t turns_left(nib_jinja *j, nib_loop *loop) {
    if (!nib_value_is(loop->items.source, NIB_COUNTED))
        loop->items = (nib_cursor){.source = nib_cursor_rest(j, &loop->items)};
    return (int64_t)(loop->items.source.count - loop->items.at) + (loop->next.kind != NIB_VALUE_OMITTED);
}

bool nib_loop_attribute(nib_jinja *j, nib_loop *loop, nib_chars name, nib_value *value) {
    if (nib_chars_are(name, "index") || nib_chars_are(name, "index0"))
        *value = nib_value_integer(loop->turns - nib_chars_are(name, "index0"));
    else if (nib_chars_are(name, "revindex") || nib_chars_are(name, "revindex0"))
        *value = nib_value_integer(turns_left(j, loop) + nib_chars_are(name, "revindex"));
    else if (nib_chars_are(name, "depth") || nib_chars_are(name, "depth0"))
        *value = nib_value_integer(loop->depth + nib_chars_are(name, "depth"));
    else if (nib_chars_are(name, "length"))
        *value = nib_value_integer(turns_left(j, loop) + loop->turns);
    else if (nib_chars_are(name, "first"))
        *value = nib_value_bool(loop->turns == 1);
    else if (nib_chars_are(name, "last"))
        *value = nib_value_bool(!has_next(j, loop));
    else if (nib_chars_are(name, "previtem") && loop->turns > 1)
        *value = loop->previous;
    else if (nib_chars_are(name, "nextitem") && has_next(j, loop))
        *value = loop->next;
    else
        return false;
    return true;
}

static nib_value cycle(nib_jinja *j, const nib_call *call) {
    nib_value choices = call->given.positional;
    nib_refuse_keywords(j, call);
    if (choices.count == 0)
        nib_jinja_fail(j, "\"cycle\" needs an argument");
    return choices.items[(size_t)(call->subject.loop->turns - 1) % choices.count];
}

static nib_value changed(nib_jinja *j, const nib_call *call) {
    nib_loop *loop = call->subject.loop;
    nib_value values = call->given.positional;
    nib_refuse_keywords(j, call);
    bool differs = !nib_value_equal(j, loop->last_changed, values);
    if (differs)
        loop->last_changed = nib_value_tuple(j, values.items, values.count);
    return nib_value_bool(differs);
}

const nib_builtin nib_loop_methods[] = {
    {"changed", changed, .parameters = "*"},
    {"cycle", cycle, .parameters = "*"},
    {0},
};
