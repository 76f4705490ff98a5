// The local date and time as text. Not by strftime: the host's locale would change the names of the months.
#include <stdio.h>
#include <time.h>

#include "base/arith.h"
#include "base/system.h"
#include "text/jinja/builtin.h"

enum { FIELD_SIZE = 16, ABBREVIATION = 3, FIRST_YEAR = 1900 };

// A minus after the percent sign, as in %-d, leaves out the padding.
static bool spell_number(const struct tm *now, char letter, bool is_padded, char field[FIELD_SIZE]) {
    const struct {
        char letter;
        int width, value;
    } numbers[] = {
        {'Y', 4, now->tm_year + FIRST_YEAR},
        {'y', 2, now->tm_year % 100},
        {'m', 2, now->tm_mon + 1},
        {'d', 2, now->tm_mday},
        {'e', 2, now->tm_mday},
        {'j', 3, now->tm_yday + 1},
        {'w', 1, now->tm_wday},
        {'u', 1, now->tm_wday ? now->tm_wday : 7},
        {'H', 2, now->tm_hour},
        {'I', 2, now->tm_hour % 12 ? now->tm_hour % 12 : 12},
        {'M', 2, now->tm_min},
        {'S', 2, now->tm_sec},
    };
    for (size_t i = 0; i < NIB_COUNT(numbers); i++) {
        if (numbers[i].letter == letter) {
            snprintf(field, FIELD_SIZE, letter == 'e' ? "%*d" : "%0*d", is_padded ? numbers[i].width : 0,
                     numbers[i].value);
            return true;
        }
    }
    return false;
}

static bool spell_word(const struct tm *now, char letter, char field[FIELD_SIZE]) {
    static const char *const months[] = {"January", "February", "March",     "April",   "May",      "June",
                                         "July",    "August",   "September", "October", "November", "December"};
    static const char *const days[] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
    const char *word = NULL;
    if (letter == 'B' || letter == 'b')
        word = months[now->tm_mon];
    else if (letter == 'A' || letter == 'a')
        word = days[now->tm_wday];
    else if (letter == 'p')
        word = now->tm_hour < 12 ? "AM" : "PM";
    else if (letter == 'Z' || letter == 'z') // The time that transformers formats has no zone.
        word = "";
    else if (letter == '%')
        word = "%";
    if (word)
        snprintf(field, FIELD_SIZE, "%.*s", letter == 'a' || letter == 'b' ? ABBREVIATION : FIELD_SIZE - 1, word);
    return word != NULL;
}

// The format that a field such as %F stands for, or NULL.
static const char *expansion_of(char letter) {
    static const char letters[] = "FDxTXRc";
    static const char *const formats[] = {"%Y-%m-%d", "%m/%d/%y", "%m/%d/%y",      "%H:%M:%S",
                                          "%H:%M:%S", "%H:%M",    "%a %b %e %T %Y"};
    return nib_is_one_of((uint8_t)letter, letters) ? formats[strchr(letters, letter) - letters] : NULL;
}

// A field gives marked text if a message wrote it, or the field that it is part of.
static void write_time(nib_jinja *j, nib_writer *out, const struct tm *now, nib_marked_text format, bool is_marked) {
    const char *bytes = format.chars.bytes;
    for (size_t at = 0; at < format.chars.length; at++) {
        size_t start = at;
        if (bytes[at] != '%' || at + 1 == format.chars.length) {
            nib_write_chars(j, out, (nib_chars){bytes + at, 1}, is_marked || (format.marks && format.marks[at]));
            continue;
        }
        bool is_padded = bytes[at + 1] != '-' || at + 2 == format.chars.length;
        at += is_padded ? 1 : 2;
        bool marks_field = is_marked || nib_text_is_marked(j, nib_marked_cut(format, start, at + 1));
        const char *expansion = is_padded ? expansion_of(bytes[at]) : NULL;
        char field[FIELD_SIZE];
        if (expansion)
            write_time(j, out, now, nib_trusted(expansion), marks_field);
        else if (spell_number(now, bytes[at], is_padded, field) || (is_padded && spell_word(now, bytes[at], field)))
            nib_write_chars(j, out, nib_chars_of(field), marks_field);
        else
            nib_jinja_fail(j, "\"strftime_now\" does not support the field at \"%.*s\"",
                           NIB_QUOTED(nib_text_from(format, start).chars));
    }
}

nib_value nib_format_now(nib_jinja *j, const nib_call *call) {
    enum { STEPS_OF_CLOCK = 64 }; // the C library may look at the zone's file each time
    struct tm now;
    nib_jinja_spend(j, STEPS_OF_CLOCK);
    if (!nib_local_time(&now))
        nib_jinja_fail(j, "the date is not known");
    nib_writer out = {0};
    write_time(j, &out, &now, nib_value_as_string(j, call->arguments[0]), false);
    return nib_value_string(nib_written(&out));
}
