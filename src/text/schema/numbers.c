#include "text/schema/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"

enum {
    DOUBLE_DIGITS = 17,
    EXACT_DIGITS = 15, // a double tells apart any two numbers of this many
    MOST_PLACES = 345, // after the point: the smallest double's zeros, and its digits
    MOST_REMAINDERS = 1024,
    MOST_FACTOR_PLACES = 3,
};

// A magnitude, with no zeros at the end of its fraction.
typedef struct decimal {
    char whole[24], fraction[MOST_PLACES];
} decimal;

// The shortest that reads back as `value`, which is below 2^63. Only the digits are taken, so the locale's point does
// not matter.
static decimal decimal_of(double value) {
    char text[40];
    for (int places = 0; places < DOUBLE_DIGITS; places++)
        if (snprintf(text, sizeof text, "%.*e", places, value) > 0 && strtod(text, NULL) == value)
            break;
    const char *exponent = strchr(text, 'e');
    long before_point = strtol(exponent + 1, NULL, 10) + 1;
    decimal d = {.whole = "0"};
    memset(before_point > 0 ? d.whole : d.fraction, '0', (size_t)labs(before_point));
    long at = 0;
    for (const char *digit = text; digit < exponent; digit++) {
        if (*digit < '0' || *digit > '9')
            continue;
        *(at < before_point ? &d.whole[at] : &d.fraction[at - before_point]) = *digit;
        at++;
    }
    return d;
}

static nib_language *digits(nib_compiler *c, size_t least, size_t most, nib_language *next) {
    nib_language *rest = next;
    for (size_t count = most; count > 0; count--) {
        rest = nib_language_range(c, '0', '9', rest);
        rest = count > least ? nib_language_or(c, next, rest) : rest;
    }
    return rest;
}

static nib_language *then(nib_compiler *c, const char *text, nib_language *next) {
    return nib_language_text(c, nib_chars_of(text), next);
}

static nib_language *not_zero(nib_compiler *c) {
    nib_interned *known = NIB_INTERN(c, NIB_TAG_NOT_ZERO);
    if (!known->note)
        known->note = nib_pattern_whole(c, nib_chars_of("[0.]*[1-9].*"));
    return known->note;
}

// Of texts with no sign and no leading zero, those that are at least the decimal, or are above it.
static nib_language *magnitudes_from(nib_compiler *c, const decimal *d, bool is_exclusive) {
    nib_language *anything = nib_language_anything(c), *rest = is_exclusive ? not_zero(c) : anything;
    for (size_t i = strlen(d->fraction); i-- > 0;) {
        uint32_t digit = (uint8_t)d->fraction[i];
        rest = nib_language_or(c, nib_language_range(c, digit, digit, rest),
                               nib_language_range(c, digit + 1, '9', anything));
    }
    rest = d->fraction[0] ? then(c, ".", rest) : rest;
    nib_language *as_long = anything;
    for (size_t i = strlen(d->whole); i-- > 0; as_long = digits(c, 1, 1, as_long)) {
        uint32_t digit = (uint8_t)d->whole[i];
        rest = nib_language_or(c, nib_language_range(c, digit, digit, rest),
                               nib_language_range(c, digit + 1, '9', as_long));
    }
    return nib_language_or(c, rest, digits(c, 1, 1, as_long));
}

// *places grows to the digits that the bound has after its point.
static nib_language *within(nib_compiler *c, nib_bound bound, size_t *places) {
    if (!bound.is_integer && fabs(bound.value) >= 0x1p63)
        return (bound.value > 0) == bound.is_upper ? nib_language_anything(c) : nib_language_nothing(c);
    // A text that is just beyond the bound would be read as the bound itself.
    if (bound.is_exclusive && bound.value != 0 && fabs(bound.value) < 0x1p53)
        bound = (nib_bound){.value = nextafter(bound.value, bound.is_upper ? -INFINITY : INFINITY),
                            .is_upper = bound.is_upper};
    decimal d = {0};
    if (bound.is_integer)
        snprintf(d.whole, sizeof d.whole, "%" PRIu64,
                 bound.integer < 0 ? 0 - (uint64_t)bound.integer : (uint64_t)bound.integer);
    else
        d = decimal_of(fabs(bound.value));
    *places = NIB_MAX(*places, strlen(d.fraction));
    bool leaves_bound_out = bound.is_exclusive != bound.is_upper; // of the numbers from it up
    nib_language *upwards = bound.value >= 0
                                ? magnitudes_from(c, &d, leaves_bound_out)
                                : nib_language_not(c, then(c, "-", magnitudes_from(c, &d, !leaves_bound_out)));
    return bound.is_upper ? nib_language_not(c, upwards) : upwards;
}

// After the point, with `places` digits to go, where the digits so far leave `remainder`.
static nib_language *last_places(nib_compiler *c, uint64_t modulus, uint64_t remainder, size_t places, bool may_end) {
    uint64_t scaled = remainder;
    for (size_t i = 0; i < places; i++)
        scaled = scaled * 10 % modulus;
    nib_language *ways = may_end && scaled == 0 ? nib_language_end(c) : nib_language_nothing(c);
    for (uint32_t digit = 0; places > 0 && digit <= 9; digit++) {
        nib_language *rest = last_places(c, modulus, (remainder * 10 + digit) % modulus, places - 1, true);
        ways = nib_language_or(c, ways, nib_language_range(c, '0' + digit, '0' + digit, rest));
    }
    return ways;
}

// A validator divides doubles, so only a factor that a double holds exactly can be relied on.
static nib_language *multiples_of(nib_compiler *c, double factor) {
    double eighths = ldexp(factor, MOST_FACTOR_PLACES), scaled = factor;
    size_t places = 0, zeros = 0;
    for (; places < MOST_FACTOR_PLACES && scaled != trunc(scaled); places++)
        scaled *= 10;
    for (; scaled < 0x1p53 && fmod(scaled, 10) == 0; zeros++)
        scaled /= 10;
    if (eighths != trunc(eighths) || scaled > (double)MOST_REMAINDERS)
        nib_compiler_fail(c, NIB_UNSUPPORTED,
                          "has a multipleOf of %g, which cannot be enforced: it needs to be a whole "
                          "number of eighths, with digits that make at most %d",
                          factor, MOST_REMAINDERS);
    uint64_t modulus = (uint64_t)scaled;
    nib_language **states = NIB_MAKE(c, nib_language *, modulus), *end = nib_language_end(c), *zero_filled = end;
    for (size_t i = 0; i < zeros; i++)
        zero_filled = then(c, "0", zero_filled);
    for (uint64_t remainder = 0; remainder < modulus; remainder++)
        states[remainder] = nib_language_loop(c);
    for (uint64_t remainder = 0; remainder < modulus; remainder++) {
        nib_language *ways = then(c, ".", last_places(c, modulus, remainder, places, false));
        if (remainder * (uint64_t)pow(10, (double)places) % modulus == 0)
            ways = nib_language_or(c, ways, zero_filled);
        for (uint32_t digit = 0; digit <= 9; digit++)
            ways = nib_language_or(
                c, ways, nib_language_range(c, '0' + digit, '0' + digit, states[(remainder * 10 + digit) % modulus]));
        nib_language_define(states[remainder], ways);
    }
    return nib_language_or(c, then(c, "0", end), nib_language_or(c, states[0], then(c, "-", states[0])));
}

static nib_language *wholes(nib_compiler *c, size_t most_digits, nib_language *next) {
    return nib_language_or(c, then(c, "0", next), nib_language_range(c, '1', '9', digits(c, 0, most_digits - 1, next)));
}

static nib_language *magnitudes(nib_compiler *c, unsigned types, size_t places, bool has_factor, bool takes_exponent) {
    enum { INTEGER_DIGITS = 19, SAFE_WHOLE_DIGITS = 6 };
    nib_language *end = nib_language_end(c);
    if (types == NIB_IS_FRACTION) // so few digits that it cannot be rounded to an integer
        return wholes(
            c, SAFE_WHOLE_DIGITS,
            then(c, ".", nib_language_and(c, not_zero(c), digits(c, 1, EXACT_DIGITS - SAFE_WHOLE_DIGITS, end))));
    size_t whole_digits = has_factor ? EXACT_DIGITS - 1 : EXACT_DIGITS;
    nib_language *too_large = magnitudes_from(c, &(decimal){.whole = "9223372036854775807"}, true);
    nib_language *integers = has_factor
                                 ? wholes(c, whole_digits, end)
                                 : nib_language_and(c, wholes(c, INTEGER_DIGITS, end), nib_language_not(c, too_large));
    if (types == NIB_IS_INTEGER)
        return integers;
    if (takes_exponent) {
        nib_language *power = digits(c, 1, 2, end);
        power = nib_language_or(c, power, nib_language_or(c, then(c, "-", power), then(c, "+", power)));
        end = nib_language_or(c, end, nib_language_or(c, then(c, "e", power), then(c, "E", power)));
    }
    return nib_language_or(c, integers,
                           wholes(c, whole_digits, nib_language_or(c, end, then(c, ".", digits(c, 1, places, end)))));
}

nib_language *nib_case_numbers(nib_compiler *c, const nib_case *one) {
    nib_language *allowed = nib_language_anything(c);
    size_t places = DOUBLE_DIGITS;
    bool has_factor = false, takes_exponent = true;
    for (size_t i = 0; i < one->fact_count; i++) {
        nib_term *fact = one->facts[i];
        if (nib_kind_of_term(fact) == NIB_TERM_BOUND) {
            allowed = nib_language_and(c, allowed, within(c, nib_bound_of(fact), &places));
            takes_exponent &= nib_bound_of(fact).value == 0;
        } else if (nib_kind_of_term(fact) == NIB_TERM_MULTIPLE) {
            double factor;
            memcpy(&factor, &fact->words[1], sizeof factor);
            if (!fact->note)
                fact->note = multiples_of(c, factor);
            allowed = nib_language_and(c, allowed, fact->note);
            has_factor = true;
        }
    }
    nib_language *positive =
        magnitudes(c, one->types & NIB_IS_NUMBER, places, has_factor, takes_exponent && !has_factor);
    nib_language *negative = then(c, "-", nib_language_and(c, positive, not_zero(c)));
    return nib_language_and(c, allowed, nib_language_or(c, positive, negative));
}
