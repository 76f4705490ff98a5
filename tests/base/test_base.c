#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/half.h"
#include "base/system.h"
#include "unit.h"

static void every_half_survives_a_round_trip(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float value = nib_from_f16((uint16_t)bits);
        uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
        if (exponent == 31 && fraction != 0) {
            assert_true(isnan(value) && isnan(nib_from_f16(nib_to_f16(value))));
            continue;
        }
        if (exponent != 31)
            assert_true(fabsf(value) == (exponent ? ldexp(1024 + fraction, (int)exponent - 25) : ldexp(fraction, -24)));
        assert_int_equal(nib_to_f16(value), bits);
    }
}

static void narrowing_rounds_to_nearest_and_ties_to_even(void **state) {
    (void)state;
    for (uint16_t low = 0; low < 0x7BFF; low++) {
        float tie = (nib_from_f16(low) + nib_from_f16((uint16_t)(low + 1))) / 2;
        assert_int_equal(nib_to_f16(tie), low + low % 2);
        assert_int_equal(nib_to_f16(nextafterf(tie, 0)), low);
        assert_int_equal(nib_to_f16(nextafterf(tie, INFINITY)), low + 1);
    }
    assert_int_equal(nib_to_f16(65519.0F), 0x7BFF);
    assert_int_equal(nib_to_f16(-65520.0F), 0xFC00);
    assert_int_equal(nib_to_bf16(nib_bits_float(0x3F808000)), 0x3F80);
    assert_int_equal(nib_to_bf16(nib_bits_float(0x3F818000)), 0x3F82);
}

static void sizes_that_overflow_are_refused(void **state) {
    (void)state;
    assert_true(nib_sat_add(nib_sat_mul(1ULL << 32, 1ULL << 32), 1) == UINT64_MAX);
    assert_null(nib_alloc(1ULL << 62, 8));
    int *items = NULL;
    size_t capacity = 0;
    assert_false(NIB_RESERVE(items, capacity, SIZE_MAX / 2));
    assert_true(NIB_RESERVE(items, capacity, 100) && capacity >= 100);
    free(items);
}

static void messages_are_safe_to_print(void **state) {
    (void)state;
    nib_error err;
    nib_error_set(&err, NIB_BAD_FILE, "tensor %s", "a\x1b[2J\nb\xC2\x9B");
    nib_error_prefix(&err, "file %d", 7);
    assert_string_equal(err.message, "file 7: tensor a\\x1B[2J\\x0Ab\\xC2\\x9B");

    char accents[801] = {0};
    for (size_t i = 0; i < 800; i++)
        accents[i] = "\xC3\xA9"[i % 2];
    nib_error_set(&err, NIB_BAD_FILE, "%s", accents);
    assert_int_equal(strlen(err.message), 506);
}

static void structs_from_other_releases_are_read(void **state) {
    (void)state;
    typedef struct {
        size_t struct_size;
        uint64_t a, b;
    } current;
    struct {
        size_t struct_size;
        uint64_t a, b, c;
    } theirs = {sizeof theirs, 1, 2, 0};
    current ours;
    ASSERT_OK(NIB_READ_STRUCT(current, &ours, &theirs, &err));
    assert_true(ours.a == 1 && ours.b == 2 && ours.struct_size == sizeof ours);
    theirs.c = 3;
    ASSERT_FAILS(NIB_READ_STRUCT(current, &ours, &theirs, &err), NIB_UNSUPPORTED, "does not have");
    theirs.struct_size = offsetof(current, b);
    ASSERT_OK(NIB_READ_STRUCT(current, &ours, &theirs, &err));
    assert_true(ours.a == 1 && ours.b == 0);
    theirs.struct_size = 0;
    ASSERT_FAILS(NIB_READ_STRUCT(current, &ours, &theirs, &err), NIB_BAD_ARGUMENT, "sizeof(current)");
}

static void count_visit(void *visits, size_t index) {
    ((int *)visits)[index]++;
}

static void parallel_tasks_each_run_once(void **state) {
    (void)state;
    int visits[1000] = {0};
    nib_parallel_for(NIB_COUNT(visits), 8, count_visit, visits);
    for (size_t i = 0; i < NIB_COUNT(visits); i++)
        assert_int_equal(visits[i], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_survives_a_round_trip),
        cmocka_unit_test(narrowing_rounds_to_nearest_and_ties_to_even),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(messages_are_safe_to_print),
        cmocka_unit_test(structs_from_other_releases_are_read),
        cmocka_unit_test(parallel_tasks_each_run_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
