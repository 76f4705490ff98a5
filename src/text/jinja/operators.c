// Arithmetic, joining and repeating, and comparisons. Python's integers have no limit; ours fail past 64 bits.
#include "text/jinja/operators.h"

#include <math.h>

#include "base/arith.h"

static int64_t multiply(nib_jinja *j, int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        nib_fail_overflow(j);
    return product;
}

static int64_t raise_integer(nib_jinja *j, int64_t base, int64_t exponent) {
    int64_t power = 1;
    for (; exponent > 0; exponent /= 2) {
        nib_jinja_spend(j, 1);
        if (exponent % 2)
            power = multiply(j, power, base);
        if (exponent > 1)
            base = multiply(j, base, base);
    }
    return power;
}

static int64_t calculate_integers(nib_jinja *j, nib_operator operation, int64_t a, int64_t b) {
    if (operation == NIB_ADD || operation == NIB_SUBTRACT) {
        int64_t result;
        if (operation == NIB_ADD ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result))
            nib_fail_overflow(j);
        return result;
    }
    if (operation == NIB_MULTIPLY)
        return multiply(j, a, b);
    if (operation == NIB_POWER)
        return raise_integer(j, a, b);
    if (b == 0)
        nib_jinja_fail(j, "it divides by zero");
    if (b == -1) // In C, dividing the lowest integer by -1 traps.
        return operation == NIB_MODULO ? 0 : multiply(j, a, b);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0); // C rounds towards zero, and Python down
    return operation == NIB_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

static double calculate_floats(nib_jinja *j, nib_operator operation, double a, double b) {
    enum { STEPS_OF_FMOD = 64 }; // it is slow when the two exponents are far apart
    if (operation == NIB_ADD || operation == NIB_SUBTRACT)
        return operation == NIB_ADD ? a + b : a - b;
    if (operation == NIB_MULTIPLY)
        return a * b;
    if (operation == NIB_POWER) {
        double power = pow(a, b);
        if (!isfinite(power) && isfinite(a) && isfinite(b))
            nib_jinja_fail(j, "a power is too large, or is no real number");
        return power;
    }
    if (b == 0)
        nib_jinja_fail(j, "it divides by zero");
    if (operation == NIB_DIVIDE)
        return a / b;
    nib_jinja_spend(j, STEPS_OF_FMOD);
    double remainder = fmod(a, b);
    bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if (operation == NIB_MODULO)
        return remainder == 0 ? copysign(0, b) : rounded_up ? remainder + b : remainder;
    // The quotient is whole but for its rounding, which Python undoes with halves going down.
    double quotient = (a - remainder) / b - rounded_up, whole = floor(quotient);
    return quotient == 0 ? copysign(0, a / b) : whole + (quotient - whole > 0.5);
}

static nib_value calculate(nib_jinja *j, nib_operator operation, nib_value a, nib_value b) {
    double x = nib_value_as_float(j, a), y = nib_value_as_float(j, b);
    bool integers = a.kind != NIB_VALUE_FLOAT && b.kind != NIB_VALUE_FLOAT;
    if (integers && operation == NIB_DIVIDE && (fabs(x) >= 0x1p53 || fabs(y) >= 0x1p53)) // it would be rounded twice
        nib_jinja_fail(j, "the operator / is not supported for integers of more than 53 bits");
    bool stays_whole = integers && operation != NIB_DIVIDE && (operation != NIB_POWER || b.integer >= 0);
    nib_value result = stays_whole ? nib_value_integer(calculate_integers(j, operation, a.integer, b.integer))
                                   : nib_value_float(calculate_floats(j, operation, x, y));
    return nib_value_marked(result, a.is_marked || b.is_marked);
}

static nib_value join_strings(nib_jinja *j, nib_value a, nib_value b) {
    nib_value_as_string(j, b);
    if (a.is_markup || b.is_markup) {
        a = nib_value_escape(j, a);
        b = nib_value_escape(j, b);
    }
    return nib_value_string_like(a, nib_text_join(j, a.string, b.string));
}

static void append_items(nib_value *array, nib_value more) {
    for (size_t i = 0; i < more.count; i++)
        array->items[array->count++] = more.items[i];
}

// As with text, a list that is built up with `set ns.list = ns.list + [item]` is continued in place.
enum { GROWING_LISTS = 4, SHORTEST_GROWING_LIST = 16 };

typedef struct nib_growing_list {
    nib_value list;
    size_t capacity;
} nib_growing_list;

static nib_value join_arrays(nib_jinja *j, nib_value a, nib_value b) {
    if (b.kind != a.kind)
        nib_value_reject(j, b, a.kind == NIB_VALUE_LIST ? "a list" : "a tuple");
    if (!j->growing_lists)
        j->growing_lists = NIB_JINJA_NEW(j, nib_growing_list, GROWING_LISTS);
    nib_growing_list *kept = j->growing_lists, sum;
    size_t found = 0;
    while (found < GROWING_LISTS && (kept[found].list.items != a.items || kept[found].list.count != a.count))
        found++;
    if (found < GROWING_LISTS) {
        sum = kept[found];
    } else {
        sum = (nib_growing_list){nib_value_container(j, a.kind, a.count + b.count), a.count + b.count};
        append_items(&sum.list, a);
    }
    for (size_t i = 0; i < b.count; i++)
        nib_list_append(j, &sum.list, &sum.capacity, b.items[i]);
    if (sum.list.count >= SHORTEST_GROWING_LIST) {
        memmove(kept + 1, kept, NIB_MIN(found, GROWING_LISTS - 1) * sizeof sum);
        kept[0] = sum;
    }
    return nib_value_over(a.kind, sum.list.items, sum.list.count);
}

static nib_value repeat(nib_jinja *j, nib_value sequence, int64_t times) {
    if (sequence.kind == NIB_VALUE_STRING) {
        nib_writer writer = {0};
        nib_write_repeated(j, &writer, sequence.string, times);
        return nib_value_string_like(sequence, nib_written(&writer));
    }
    uint64_t count = nib_sat_mul(sequence.count, (uint64_t)NIB_MAX(times, 0));
    nib_value array = nib_value_container(j, sequence.kind, count);
    while (array.count < count)
        append_items(&array, sequence);
    return array;
}

static bool compare(nib_jinja *j, nib_operator operation, nib_value a, nib_value b) {
    if (operation == NIB_EQUAL || operation == NIB_NOT_EQUAL)
        return nib_value_equal(j, a, b) == (operation == NIB_EQUAL);
    if (operation == NIB_IN || operation == NIB_NOT_IN)
        return nib_value_contains(j, b, a) == (operation == NIB_IN);
    nib_order order = nib_value_order(j, a, b);
    if (order == NIB_SAME)
        return operation == NIB_AT_MOST || operation == NIB_AT_LEAST;
    return order == (operation == NIB_BELOW || operation == NIB_AT_MOST ? NIB_LESS : NIB_GREATER);
}

nib_value nib_operate(nib_jinja *j, nib_operator operation, nib_value a, nib_value b) {
    enum { REPEATABLE = NIB_ARRAYS | NIB_KIND(STRING) };
    if (operation >= NIB_EQUAL)
        return nib_value_bool(compare(j, operation, a, b));
    if (operation == NIB_ADD && a.kind == NIB_VALUE_STRING)
        return join_strings(j, a, b);
    if (operation == NIB_ADD && nib_value_is(a, NIB_ARRAYS))
        return join_arrays(j, a, b);
    if (operation == NIB_MULTIPLY && nib_value_is(a, REPEATABLE))
        return repeat(j, a, nib_value_as_integer(j, b));
    if (operation == NIB_MULTIPLY && nib_value_is(b, REPEATABLE))
        return repeat(j, b, nib_value_as_integer(j, a));
    if (operation == NIB_MODULO && a.kind == NIB_VALUE_STRING)
        return nib_format_percent(j, a, b);
    return calculate(j, operation, a, b);
}

nib_value nib_apply_sign(nib_jinja *j, nib_value number, bool negate) {
    // A product, unlike a difference from 0, gives -0.0 for 0.0.
    return calculate(j, NIB_MULTIPLY, number, nib_value_integer(negate ? -1 : 1));
}
