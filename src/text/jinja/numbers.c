// Reading and spelling numbers as Python does.
//
// The C library does the rounding. Its decimal point depends on the host's locale, so strtod is never given one, and
// the one that snprintf writes is replaced.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "text/jinja/text.h"
#include "text/unicode.h"

enum {
    STEPS_PER_CONVERSION = 32, // one call of snprintf or strtod takes about as long as this many steps
    EXPONENT_SIZE = 32,        // room for "e" and any integer
    HIGHEST_PRECISION = 400,
};

void nib_fail_overflow(nib_jinja *j) {
    nib_jinja_fail(j, "an integer of more than 64 bits is not supported");
}

int nib_digit_value(char c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 10;
    return c >= 'A' && c <= 'Z' ? c - 'A' + 10 : NIB_LARGEST_BASE;
}

// Unicode keeps the digits of each script in a run of ten, from 0 up.
static char ascii_digit(nib_jinja *j, uint32_t point) {
    uint32_t first = point;
    while (nib_unicode_category_of(first - 1) == NIB_DECIMAL_DIGIT)
        first--;
    nib_jinja_spend(j, point - first);
    return (char)('0' + (point - first) % 10);
}

// A number's text in lower-case ASCII and with a NUL after it, without the white space around it or its sign. NULL if
// it has a character that no number has.
static const char *normalize(nib_jinja *j, nib_chars text, bool *negative) {
    nib_jinja_spend_bytes(j, text.length);
    for (size_t i = 0; i < text.length; i++) // Here Python does not count ASCII's separators as white space.
        if (nib_is_one_of((uint8_t)text.bytes[i], "\x1c\x1d\x1e\x1f"))
            return NULL;
    text = nib_text_strip(j, (nib_marked_text){.chars = text}, NULL, NIB_SIDE_BOTH).chars;
    char *plain = NIB_JINJA_NEW(j, char, text.length + 1), *end = plain;
    for (size_t at = 0; at < text.length;) {
        nib_jinja_spend(j, 1);
        uint32_t point = nib_utf8_next(text.bytes, &at);
        if (point > ' ' && point < 0x80)
            *end++ = (char)(point >= 'A' && point <= 'Z' ? point - 'A' + 'a' : point);
        else if (nib_unicode_category_of(point) == NIB_DECIMAL_DIGIT)
            *end++ = ascii_digit(j, point);
        else
            return NULL;
    }
    *negative = *plain == '-';
    return plain + (*plain == '-' || *plain == '+');
}

// Takes the next digit, or returns -1. One underscore may stand between two digits.
static int take_digit(const char **at, int64_t base, bool is_first) {
    const char *digit = *at + (**at == '_' && !is_first);
    if (nib_digit_value(*digit) >= base)
        return -1;
    *at = digit + 1;
    return nib_digit_value(*digit);
}

// Takes a run of digits, and returns their number. Their value sticks at UINT64_MAX.
static size_t take_digits(const char **at, int64_t base, uint64_t *value) {
    size_t count = 0;
    *value = 0;
    for (int digit; (digit = take_digit(at, base, count == 0)) >= 0; count++)
        *value = nib_sat_add(nib_sat_mul(*value, (uint64_t)base), (uint64_t)digit);
    return count;
}

bool nib_read_integer(nib_jinja *j, nib_chars text, int64_t base, int64_t *integer) {
    bool negative;
    const char *at = normalize(j, text, &negative);
    if (!at || base < 0 || base == 1 || base > NIB_LARGEST_BASE)
        return false;
    int named_base = at[0] != '0' ? 0 : at[1] == 'b' ? 2 : at[1] == 'o' ? 8 : at[1] == 'x' ? 16 : 0;
    if (named_base && (base == 0 || base == named_base)) {
        base = named_base;
        at += at[2] == '_' ? 3 : 2;
    }
    bool only_zero = base == 0 && *at == '0'; // as a literal, 010 is neither ten nor eight
    uint64_t magnitude;
    if (take_digits(&at, base ? base : 10, &magnitude) == 0 || *at || (only_zero && magnitude != 0))
        return false;
    if (magnitude > (uint64_t)INT64_MAX + negative)
        nib_fail_overflow(j);
    *integer = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool nib_read_index(nib_jinja *j, nib_chars text, int64_t *index) {
    for (size_t i = 0; i < text.length; i++)
        if (nib_digit_value(text.bytes[i]) >= 10)
            return false;
    return nib_read_integer(j, text, 10, index);
}

static size_t copy_digits(const char **at, char *digits) {
    size_t count = 0;
    for (int digit; (digit = take_digit(at, 10, count == 0)) >= 0; count++)
        digits[count] = (char)('0' + digit);
    return count;
}

static bool read_decimal(nib_jinja *j, const char *at, double *real) {
    char *digits = NIB_JINJA_NEW(j, char, strlen(at) + EXPONENT_SIZE);
    size_t whole = copy_digits(&at, digits), fraction = 0;
    if (*at == '.') {
        at++;
        fraction = copy_digits(&at, digits + whole);
    }
    int64_t exponent = 0;
    if (*at == 'e') {
        bool negative = *++at == '-';
        at += *at == '-' || *at == '+';
        uint64_t magnitude;
        if (take_digits(&at, 10, &magnitude) == 0)
            return false;
        exponent = (int64_t)NIB_MIN(magnitude, INT32_MAX) * (negative ? -1 : 1);
    }
    snprintf(digits + whole + fraction, EXPONENT_SIZE, "e%" PRId64, exponent - (int64_t)fraction);
    nib_jinja_spend(j, STEPS_PER_CONVERSION);
    *real = strtod(digits, NULL);
    return whole + fraction > 0 && !*at;
}

bool nib_read_float(nib_jinja *j, nib_chars text, double *real) {
    bool negative;
    const char *at = normalize(j, text, &negative);
    if (!at)
        return false;
    if (strcmp(at, "inf") == 0 || strcmp(at, "infinity") == 0)
        *real = INFINITY;
    else if (strcmp(at, "nan") == 0)
        *real = NAN;
    else if (!read_decimal(j, at, real))
        return false;
    *real = negative ? -*real : *real;
    return true;
}

nib_chars nib_spell_integer(nib_jinja *j, int64_t integer, unsigned base) {
    char digits[64];
    size_t length = 0;
    uint64_t rest = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
    do
        digits[sizeof digits - ++length] = "0123456789abcdef"[rest % base];
    while ((rest /= base) > 0);
    return (nib_chars){memcpy(NIB_JINJA_NEW(j, char, length), digits + sizeof digits - length, length), length};
}

// The number d.ddd times ten to the power of `exponent`.
typedef struct decimal {
    char digits[DBL_MAX_10_EXP + HIGHEST_PRECISION + EXPONENT_SIZE];
    int count, exponent;
} decimal;

// Rounds to this many places after the point, or with `scientific` after the first digit.
static void round_to(nib_jinja *j, double real, bool scientific, int places, decimal *d) {
    snprintf(d->digits, sizeof d->digits, scientific ? "%.*e" : "%.*f", places, real);
    const char *at = d->digits;
    for (d->count = 0; *at && *at != 'e'; at++)
        if (nib_digit_value(*at) < 10)
            d->digits[d->count++] = *at;
    d->exponent = *at ? (int)strtol(at + 1, NULL, 10) : d->count - places - 1;
    nib_jinja_spend(j, STEPS_PER_CONVERSION + (uint64_t)d->count);
}

static bool reads_back(decimal *d, double real) {
    snprintf(d->digits + d->count, EXPONENT_SIZE, "e%d", d->exponent - d->count + 1);
    return strtod(d->digits, NULL) == real;
}

// The result may end in zeros. Any number of DBL_DIG digits survives as a normal float, so fewer need no try.
static void round_to_shortest(nib_jinja *j, double real, decimal *d) {
    int exponent;
    bool is_power_of_two = frexp(real, &exponent) == 0.5;
    for (int count = real < DBL_MIN ? 1 : DBL_DIG;; count++) {
        round_to(j, real, true, count - 1, d);
        if (count == DBL_DECIMAL_DIG || reads_back(d, real))
            return;
        // Floats lie twice as far apart above a power of two as below it, so the next number up may still do.
        if (is_power_of_two && d->digits[count - 1]++ != '9' && reads_back(d, real))
            return;
    }
}

// Writes the digits with a point after the first `whole`, and with zeros where they do not reach the point.
static void write_digits(nib_jinja *j, nib_writer *out, const decimal *d, int whole, const char *empty_fraction) {
    int before = NIB_MAX(0, NIB_MIN(whole, d->count));
    nib_write_chars(j, out, (nib_chars){d->digits, (size_t)before}, false);
    nib_write_repeated(j, out, nib_trusted("0"), whole > 0 ? whole - before : 1);
    nib_write_trusted(j, out, before < d->count ? "." : empty_fraction);
    nib_write_repeated(j, out, nib_trusted("0"), -whole);
    nib_write_chars(j, out, (nib_chars){d->digits + before, (size_t)(d->count - before)}, false);
}

nib_chars nib_spell_float(nib_jinja *j, double real, char type, int64_t precision, bool alternate) {
    enum { LOWEST_PLAIN_EXPONENT = -4, SHORTEST_PLAIN_DIGITS = 16 };
    if (!isfinite(real))
        return nib_chars_of(isnan(real) ? "nan" : "inf");
    if (precision > HIGHEST_PRECISION)
        nib_jinja_fail(j, "a precision above %d is not supported", HIGHEST_PRECISION);
    decimal d;
    bool scientific = type == 'e';
    if (type == 'e' || type == 'f') {
        round_to(j, fabs(real), scientific, (int)precision, &d);
    } else {
        int significant = NIB_MAX((int)precision, 1);
        if (precision < 0)
            round_to_shortest(j, fabs(real), &d);
        else
            round_to(j, fabs(real), true, significant - 1, &d);
        while ((!alternate || precision < 0) && d.count > 1 && d.digits[d.count - 1] == '0')
            d.count--;
        // With no type, the ".0" after a whole number counts as one of the digits.
        int plain_digits = precision < 0 ? SHORTEST_PLAIN_DIGITS : significant - (type == 0);
        scientific = d.exponent < LOWEST_PLAIN_EXPONENT || d.exponent >= plain_digits;
    }
    nib_writer out = {0};
    write_digits(j, &out, &d, scientific ? 1 : d.exponent + 1, type == 0 && !scientific ? ".0" : alternate ? "." : "");
    if (scientific) {
        char exponent[EXPONENT_SIZE];
        snprintf(exponent, sizeof exponent, "e%+03d", d.exponent);
        nib_write_trusted(j, &out, exponent);
    }
    return nib_written(&out).chars;
}
