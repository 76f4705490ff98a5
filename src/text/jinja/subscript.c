// Indexes and slices.
#include "base/arith.h"
#include "text/jinja/value.h"

bool nib_value_subscript(nib_jinja *j, nib_value subject, nib_value key, nib_value *item) {
    if (subject.kind == NIB_VALUE_DICT) {
        const nib_value *found = nib_dict_find(j, subject, key);
        if (found)
            *item = *found;
        return found != NULL;
    }
    if (!nib_value_is(subject, NIB_INDEXED) || !nib_value_is(key, NIB_INTEGERS))
        return false;
    int64_t at = key.integer + (key.integer < 0 ? nib_value_length(j, subject) : 0);
    if (at < 0)
        return false;
    if (subject.kind == NIB_VALUE_STRING) {
        *item = nib_value_string_like(subject, nib_text_part(j, subject.string, at, 1));
        return item->string.chars.length > 0;
    }
    if (at >= (int64_t)subject.count)
        return false;
    *item = nib_value_at(subject, (size_t)at);
    return true;
}

// Going backwards, -1 stands for the place before the first item.
static int64_t clamp_bound(nib_jinja *j, nib_value bound, int64_t length, bool backwards, int64_t usual) {
    if (nib_value_is(bound, NIB_ABSENT))
        return usual;
    int64_t at = nib_value_as_integer(j, bound), lowest = backwards ? -1 : 0;
    at += at < 0 ? length : 0;
    return NIB_MAX(lowest, NIB_MIN(at, length + lowest));
}

static nib_marked_text slice_text(nib_jinja *j, nib_marked_text text, int64_t first, int64_t count, int64_t step) {
    if (step == 1)
        return nib_text_part(j, text, first, count);
    nib_writer writer = {0};
    size_t at = nib_text_part(j, text, 0, first).chars.length;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t moved = 0; i > 0 && moved < step; moved++)
            nib_utf8_next(text.chars.bytes, &at);
        for (int64_t moved = 0; i > 0 && moved > step; moved--)
            nib_utf8_previous(text.chars.bytes, &at);
        nib_write(j, &writer, nib_text_part(j, nib_text_from(text, at), 0, 1));
    }
    return nib_written(&writer);
}

static bool may_bound_slice(nib_value bound) {
    return nib_value_is(bound, NIB_ABSENT) || bound.kind == NIB_VALUE_INTEGER || bound.kind == NIB_VALUE_BOOL;
}

nib_value nib_value_slice(nib_jinja *j, nib_value subject, nib_value start, nib_value stop, nib_value step) {
    if (!nib_value_is(subject, NIB_INDEXED))
        nib_value_reject(j, subject, "a string or a list");
    // Jinja fails on these too, or gives Undefined if they are constants.
    if (!may_bound_slice(start) || !may_bound_slice(stop) || !may_bound_slice(step))
        nib_jinja_fail(j, "a slice by something other than integers is not supported");
    int64_t length = nib_value_length(j, subject);
    int64_t stride = nib_value_is(step, NIB_ABSENT) ? 1 : nib_value_as_integer(j, step);
    if (stride == 0)
        nib_jinja_fail(j, "a slice's step is 0");
    bool backwards = stride < 0;
    int64_t first = clamp_bound(j, start, length, backwards, backwards ? length - 1 : 0);
    int64_t span = clamp_bound(j, stop, length, backwards, backwards ? -1 : length) - first;
    int64_t count = (backwards ? span < 0 : span > 0) ? NIB_DIV_UP(span, stride) : 0;
    if (subject.kind == NIB_VALUE_STRING)
        return nib_value_string_like(subject, slice_text(j, subject.string, first, count, stride));
    if (subject.kind == NIB_VALUE_RANGE) {
        subject.start = nib_value_at(subject, (size_t)NIB_MAX(first, 0)).integer;
        subject.step = (int64_t)((uint64_t)subject.step * (uint64_t)stride);
        subject.count = (size_t)count;
        return subject;
    }
    if (stride == 1)
        return nib_value_over(subject.kind, subject.items + first, (size_t)count);
    nib_value part = nib_value_container(j, subject.kind, (uint64_t)count);
    for (int64_t i = 0; i < count; i++)
        part.items[part.count++] = subject.items[first + i * stride];
    return part;
}
