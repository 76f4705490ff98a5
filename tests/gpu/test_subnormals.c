// What the self-test makes of a driver that keeps subnormal f16 values, or flushes them. test_subnormals.py runs it.
#include "base/half.h"
#include "gpu/backend.h"
#include "gpu/harness.h"
#include "nibble/kernels.h"

static bool driver_flushes(void) {
    return getenv("NIBBLE_FLUSH_F16") != NULL;
}

// A matrix of one column, times 1, gives back its values. They are every finite f16 and both infinities.
static uint32_t count_wrong_f16(harness *h) {
    enum { INFINITE = 0x7C00, NEGATIVE = 0x8000, COUNT = 2 * (INFINITE + 1), PIECE = COUNT / 5 };
    _Static_assert(COUNT % PIECE == 0, "the pieces are equal");
    uint32_t wrong = 0;
    for (uint32_t first = 0; first < COUNT; first += PIECE) { // a piece's results fit the least binding
        uint16_t a[PIECE];
        for (uint32_t i = 0; i < PIECE; i++)
            a[i] = (uint16_t)((first + i) / 2 | (first + i) % 2 * NEGATIVE);
        nib_matvec_params p = {.struct_size = sizeof p, .rows = PIECE, .cols = 1};
        p.a = harness_upload(h, a, sizeof a);
        p.x = harness_upload(h, &(float){1}, sizeof(float));
        p.y = harness_upload(h, NULL, sizeof(float) * PIECE);
        ASSERT_OK(nib_cmd_matvec(h->cmd, &p, &err));
        harness_run(h);
        float *y = harness_download(h, p.y, sizeof(float) * PIECE);
        for (uint32_t i = 0; i < PIECE; i++)
            wrong += y[i] != nib_from_f16(a[i]);
        free(y);
        harness_release(h);
    }
    return wrong;
}

static void every_f16_is_read_exactly(void **state) {
    harness *h = *state;
    assert_int_equal(count_wrong_f16(h), 0);
    // Lavapipe keeps subnormals, and so has to get the quick conversions.
    if (driver_flushes() || h->info->is_software)
        assert_int_equal(h->gpu->keeps_f16_subnormals, !driver_flushes());
}

static void trusting_a_driver_that_flushes_loses_them(void **state) {
    enum { SUBNORMALS = 2 * 1023 };
    harness *h = *state;
    bool keeps = h->gpu->keeps_f16_subnormals;
    h->gpu->keeps_f16_subnormals = true;
    if (keeps || driver_flushes())
        assert_int_equal(count_wrong_f16(h), keeps ? 0 : SUBNORMALS);
    h->gpu->keeps_f16_subnormals = keeps;
}

static void matrices_that_flush_are_given_up(void **state) {
    harness *h = *state;
    bool has_matrices = h->info->features & NIB_FEATURE_MATRIX;
    ASSERT_OK(nib_gpu_verify_matrices(h->gpu, &err));
    assert_int_equal((h->info->features & NIB_FEATURE_MATRIX) != 0, has_matrices && !driver_flushes());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_f16_is_read_exactly),
        cmocka_unit_test(trusting_a_driver_that_flushes_loses_them),
        cmocka_unit_test(matrices_that_flush_are_given_up),
    };
    return harness_main(tests, sizeof tests / sizeof *tests);
}
