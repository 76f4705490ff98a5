#include "text/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"

enum { LONGEST_DECOMPOSITION = 18, POINT_BITS = 21, CLASS_SHIFT = 56 };

typedef struct workspace {
    utf8proc_int32_t *points;
    size_t count, capacity;
    uint64_t *keys;
    size_t key_capacity;
} workspace;

static uint64_t combining_class(utf8proc_int32_t point) {
    return (uint64_t)utf8proc_get_property(point)->combining_class;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

// Orders each run of combining marks by class, stably. utf8proc's own ordering is quadratic in a run's length.
static bool order_marks(workspace *w) {
    for (size_t start = 0, run; start < w->count; start += run + 1) {
        utf8proc_int32_t *marks = w->points + start;
        for (run = 0; start + run < w->count && combining_class(marks[run]) != 0;)
            run++;
        if (run < 2)
            continue;
        if (!NIB_RESERVE(w->keys, w->key_capacity, run))
            return false;
        for (size_t i = 0; i < run; i++)
            w->keys[i] = combining_class(marks[i]) << CLASS_SHIFT | (uint64_t)i << POINT_BITS | (uint64_t)marks[i];
        qsort(w->keys, run, sizeof *w->keys, compare_keys);
        for (size_t i = 0; i < run; i++)
            marks[i] = (utf8proc_int32_t)(w->keys[i] & ((1U << POINT_BITS) - 1));
    }
    return true;
}

static bool normalize_part(workspace *w, nib_chars text, nib_normal_form form, nib_char_buffer *out) {
    // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): the options are flags
    static const utf8proc_option_t options_of_form[] = {
        [NIB_NFC] = UTF8PROC_STABLE | UTF8PROC_COMPOSE,
        [NIB_NFD] = UTF8PROC_DECOMPOSE,
        [NIB_NFKC] = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
        [NIB_NFKD] = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
    };
    // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
    utf8proc_option_t options = options_of_form[form];
    w->count = 0;
    for (size_t at = 0; at < text.length;) {
        if (!NIB_RESERVE(w->points, w->capacity, w->count + LONGEST_DECOMPOSITION))
            return false;
        utf8proc_ssize_t made = utf8proc_decompose_char((utf8proc_int32_t)nib_utf8_next(text.bytes, &at),
                                                        w->points + w->count, LONGEST_DECOMPOSITION, options, NULL);
        if (made < 0 || made > LONGEST_DECOMPOSITION)
            return false;
        w->count += (size_t)made;
    }
    if (!order_marks(w))
        return false;
    utf8proc_ssize_t count = utf8proc_normalize_utf32(w->points, (utf8proc_ssize_t)w->count, options);
    for (utf8proc_ssize_t i = 0; i < count; i++)
        if (!nib_append_point(out, (uint32_t)w->points[i]))
            return false;
    return count >= 0;
}

// U+11A7 combines with nothing, but utf8proc 2.8 drops it after a Hangul syllable. So it starts a part.
static bool is_u11a7(nib_chars text, size_t at) {
    return text.length - at >= 3 && memcmp(text.bytes + at, "\xE1\x86\xA7", 3) == 0;
}

bool nib_unicode_normalize(nib_chars text, nib_normal_form form, nib_char_buffer *out) {
    workspace w = {0};
    bool ok = true;
    // Nothing combines with what stands before an ASCII character, so only the last one of a run needs a look.
    for (size_t at = 0; ok && at < text.length;) {
        size_t start = at;
        while (start + 1 < text.length && (uint8_t)(text.bytes[start] | text.bytes[start + 1]) < 0x80)
            start++;
        size_t end = start + 1;
        while (end < text.length && (uint8_t)text.bytes[end] >= 0x80 && !is_u11a7(text, end))
            end++;
        ok = nib_append(out, nib_chars_cut(text, at, start)) &&
             normalize_part(&w, nib_chars_cut(text, start, end), form, out);
        at = end;
    }
    free(w.points);
    free(w.keys);
    return ok;
}

// utf8proc has only the capitals of one code point. The longer ones are the capitals of what the letter folds to.
size_t nib_unicode_upper(uint32_t point, uint32_t upper[NIB_LONGEST_UPPER]) {
    utf8proc_int32_t folded[NIB_LONGEST_UPPER];
    utf8proc_ssize_t count =
        utf8proc_decompose_char((utf8proc_int32_t)point, folded, NIB_LONGEST_UPPER, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > NIB_LONGEST_UPPER || nib_unicode_category_of(point) == NIB_UPPER_LETTER) {
        folded[0] = (utf8proc_int32_t)point;
        count = 1;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++)
        upper[i] = (uint32_t)utf8proc_toupper(folded[i]);
    return (size_t)count;
}

uint32_t nib_unicode_lower(uint32_t point) {
    return (uint32_t)utf8proc_tolower((utf8proc_int32_t)point);
}

nib_unicode_category nib_unicode_category_of(uint32_t point) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)point);
    switch (category) {
    case UTF8PROC_CATEGORY_LU:
        return NIB_UPPER_LETTER;
    case UTF8PROC_CATEGORY_LL:
        return NIB_LOWER_LETTER;
    case UTF8PROC_CATEGORY_LT:
        return NIB_TITLE_LETTER;
    case UTF8PROC_CATEGORY_LM:
        return NIB_MODIFIER_LETTER;
    case UTF8PROC_CATEGORY_LO:
        return NIB_OTHER_LETTER;
    case UTF8PROC_CATEGORY_ND:
        return NIB_DECIMAL_DIGIT;
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO:
        return NIB_OTHER_NUMBER;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_SK:
        return NIB_MODIFIER;
    case UTF8PROC_CATEGORY_CF:
        return NIB_FORMAT_CONTROL;
    default: // utf8proc numbers Cn first, and Z and the rest of C last.
        return category == UTF8PROC_CATEGORY_CN || category >= UTF8PROC_CATEGORY_ZS ? NIB_INVISIBLE : NIB_OTHER_VISIBLE;
    }
}

nib_unicode_role nib_unicode_role_of(uint32_t point) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)point);
    switch (category) {
    case UTF8PROC_CATEGORY_MN:
        return NIB_NONSPACING_MARK;
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ME:
        return NIB_OTHER_MARK;
    case UTF8PROC_CATEGORY_CC:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_CO:
        return NIB_CONTROL_CHARACTER;
    default:
        return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO ? NIB_PUNCTUATION
                                                                                    : NIB_OTHER_CHARACTER;
    }
}

size_t nib_unicode_cluster(nib_chars text) {
    size_t end = 0;
    utf8proc_int32_t state = 0, last = (utf8proc_int32_t)nib_utf8_next(text.bytes, &end);
    for (size_t at = end; at < text.length; end = at) {
        utf8proc_int32_t point = (utf8proc_int32_t)nib_utf8_next(text.bytes, &at);
        if (utf8proc_grapheme_break_stateful(last, point, &state))
            break;
        last = point;
    }
    return end;
}
