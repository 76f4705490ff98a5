// Preparing a weight and multiplying by it, in every layout, against float64.
#include <stdio.h>

#include "base/arith.h"
#include "base/half.h"
#include "base/layouts.h"
#include "gpu/harness.h"
#include "gpu/reference_kernels.h"
#include "kernels/plans.h"

typedef struct linear_case {
    nib_layout layout;
    uint32_t rows, cols, m;
    nib_type x_type, y_type;
    uint32_t group_size;
    nib_type scale_type;
    uint32_t batch;
    float alpha;
    bool is_ordered;
    bool is_subnormal; // the weight's f16 values are
    bool allows_f16;
} linear_case;

// A normal deviate times this is all but always a subnormal f16.
#define SUBNORMAL 0x1p-16F

typedef struct weight {
    nib_weight_shape shape;
    uint8_t *arrays[NIB_ARRAYS];
    uint32_t *order;
    nib_span prepared, order_span;
} weight;

static void *encode(const float *values, size_t count, nib_type type) {
    void *array = must_alloc((size_t)nib_array_size(type, count), 1);
    if (type == NIB_TYPE_F32)
        memcpy(array, values, 4 * count);
    else if (type == NIB_TYPE_Q8_1 || type == NIB_TYPE_Q8_1_X4)
        nib_reference_quantize(values, count, type, array);
    else
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)array)[i] = type == NIB_TYPE_F16 ? nib_to_f16(values[i]) : nib_to_bf16(values[i]);
    return array;
}

static void *random_array(uint64_t *seed, size_t count, nib_type type, float size) {
    float *values = random_floats(seed, count);
    for (size_t i = 0; i < count; i++)
        values[i] *= size;
    void *array = encode(values, count, type);
    free(values);
    return array;
}

// An E4M3 with all seven low bits set is NaN, and most powers of two would overflow a sum.
static void tame_small_floats(nib_layout layout, size_t array, uint8_t *data, size_t size) {
    const nib_layout_traits *traits = nib_layout_traits_of(layout);
    size_t scale_bytes = layout == NIB_LAYOUT_NVFP4 ? 4 : 1;
    for (size_t i = 0; i < size; i++) {
        bool is_scale = traits->block_bytes ? i % traits->block_bytes < scale_bytes : array == NIB_SCALES;
        if (is_scale && traits->scaling == NIB_SCALING_POWER)
            data[i] = (uint8_t)(120 + data[i] % 8);
        else if (is_scale && traits->scaling == NIB_SCALING_HALF_FP8)
            data[i] %= 127;
        else if (traits->codes == NIB_CODES_FP8 && data[i] % 128 == 127)
            data[i]--;
    }
}

// Random bits, but for the f16 fields, which have to be finite.
static uint8_t *random_codes(uint64_t *seed, nib_layout layout, size_t size, bool is_subnormal) {
    float scale = is_subnormal ? SUBNORMAL : 1.0F / 256, minimum = is_subnormal ? SUBNORMAL : 1.0F / 32;
    uint8_t *data = must_alloc(size, 1);
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)random_u64(seed);
    size_t block = nib_layout_traits_of(layout)->block_bytes;
    static const uint8_t last_fields[] = {[NIB_LAYOUT_Q2_K] = 80, [NIB_LAYOUT_Q3_K] = 108, [NIB_LAYOUT_Q6_K] = 208};
    nib_scaling scaling = nib_layout_traits_of(layout)->scaling;
    if (nib_layout_traits_of(layout)->codes == NIB_CODES_FP4)
        return data;
    bool paired = scaling == NIB_SCALING_MINIMUM || scaling == NIB_SCALING_MINIMA || scaling == NIB_SCALING_HALF_MINIMA;
    for (size_t at = scaling >= NIB_SCALING_HALF_STEPS ? last_fields[layout] : 0; block && at < size; at += block) {
        uint16_t halves[2] = {nib_to_f16(random_normal(seed) * scale), nib_to_f16(random_normal(seed) * minimum)};
        memcpy(data + at, halves, paired ? 4 : 2);
    }
    return data;
}

static uint32_t *random_order(uint64_t *seed, const nib_weight_shape *shape) {
    int32_t *groups = must_alloc(shape->cols, sizeof *groups);
    uint32_t *order = must_alloc(shape->cols, sizeof *order);
    for (uint32_t k = 0; k < shape->cols; k++) {
        size_t other = random_u64(seed) % (k + 1);
        groups[k] = groups[other];
        groups[other] = (int32_t)(k / shape->group_size);
    }
    ASSERT_OK(nib_weight_order(shape, groups, order, &err));
    for (uint32_t k = 0; k < shape->cols; k++)
        assert_int_equal(groups[order[k]], k / shape->group_size);
    free(groups);
    return order;
}

static weight prepare_random(harness *h, const linear_case *c, uint64_t *seed) {
    weight w = {{sizeof w.shape, c->layout, c->rows, c->cols, c->group_size, c->scale_type}};
    nib_weight_format format;
    nib_span spans[NIB_ARRAYS];
    uint64_t size;
    ASSERT_OK(nib_weight_format_of(&w.shape, &format, &err));
    ASSERT_OK(nib_weight_size(&w.shape, &size, &err));
    for (size_t i = 0; i < NIB_ARRAYS; i++) {
        size_t bytes = (size_t)nib_array_bytes(&format.arrays[i], c->rows);
        nib_type type = i == NIB_DATA ? (nib_type)(c->layout - NIB_LAYOUT_F32) : c->scale_type;
        if (i == NIB_DATA ? nib_layout_is_float(c->layout) : format.arrays[i].bits > 8)
            w.arrays[i] =
                random_array(seed, bytes / (type == NIB_TYPE_F32 ? 4 : 2), type, c->is_subnormal ? SUBNORMAL : 1);
        else
            w.arrays[i] = random_codes(seed, c->layout, bytes, c->is_subnormal);
        if (format.arrays[i].bits <= 8)
            tame_small_floats(c->layout, i, w.arrays[i], bytes);
        for (size_t k = 0; k < bytes && c->layout == NIB_LAYOUT_TORCHAO_UNPACKED && i == NIB_DATA; k++)
            w.arrays[i][k] = (uint8_t)(w.arrays[i][k] % 16 - 8);
        spans[i] = harness_upload(h, w.arrays[i], bytes);
    }
    if (c->is_ordered) {
        w.order = random_order(seed, &w.shape);
        w.order_span = harness_upload(h, w.order, 4 * (size_t)c->cols);
    }
    w.prepared = harness_upload(h, NULL, (size_t)size);
    nib_prepare_params params = {sizeof params, &w.shape, spans[0], spans[1], w.prepared, spans[2], w.order_span};
    ASSERT_OK(nib_cmd_prepare_weight(h->cmd, &params, &err));
    ASSERT_OK(nib_cmd_barrier(h->cmd, &err));
    return w;
}

static void free_weight(weight *w) {
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        free(w->arrays[i]);
    free(w->order);
}

// Runs twice: the same call must give the same bits.
static float *multiply(harness *h, nib_linear_params p, const void *x) {
    size_t tokens = (size_t)p.m * NIB_MAX(p.batch, 1), count = tokens * p.shape->rows;
    size_t size = (size_t)nib_array_size(p.y_type, count);
    void *raw[2];
    p.x = harness_upload(h, x, (size_t)nib_array_size(p.x_type, tokens * p.shape->cols));
    for (size_t run = 0; run < 2; run++) {
        p.y = harness_upload(h, NULL, size);
        ASSERT_OK(nib_cmd_linear(h->cmd, &p, &err));
        harness_run(h);
        raw[run] = harness_download(h, p.y, size);
    }
    assert_true(memcmp(raw[0], raw[1], size) == 0);
    float *y = must_alloc(count, sizeof *y);
    for (size_t i = 0; i < count; i++)
        y[i] = (float)nib_reference_element(p.y_type, raw[0], i);
    free(raw[0]);
    free(raw[1]);
    return y;
}

// `values` may be NULL, for normal ones. Returns the error.
static double run_case(harness *h, linear_case c, const float *values, bool against_unrounded) {
    uint64_t seed = (uint64_t)c.layout << 48 | (uint64_t)c.cols << 24 | c.rows;
    size_t tokens = (size_t)c.m * NIB_MAX(c.batch, 1), count = tokens * c.rows;
    weight w = prepare_random(h, &c, &seed);
    float *normal = random_floats(&seed, tokens * c.cols);
    void *x = encode(values ? values : normal, tokens * c.cols, c.x_type);
    nib_linear_params p = {sizeof p, &w.shape, w.prepared, .x_type = c.x_type, c.y_type,
                           c.m,      c.batch,  c.alpha,    w.order_span,       c.allows_f16};
    float *y = multiply(h, p, x);
    double *expected = must_alloc(count, sizeof *expected);
    p.x_type = against_unrounded ? NIB_TYPE_F32 : c.x_type;
    nib_reference_weight source = {&w.shape, {w.arrays[0], w.arrays[1], w.arrays[2]}, w.order};
    assert_true(nib_reference_linear(&p, &source, against_unrounded ? normal : x, expected));
    double error = worst_row_error(y, expected, tokens, c.rows);
    void *owned[] = {harness_download(h, w.prepared, (size_t)w.prepared.size), normal, x, y, expected};
    for (size_t i = 0; i < NIB_COUNT(owned); i++)
        free(owned[i]);
    free_weight(&w);
    harness_release(h);
    return error;
}

static void check(harness *h, linear_case c) {
    double error = run_case(h, c, NULL, false), bound = c.y_type == NIB_TYPE_F16 || c.allows_f16 ? 2e-3 : 1e-5;
    if (!(error <= bound))
        STOP("%s %u x %u in groups of %u, m %u, types %d %d %d: error %g", nib_layout_traits_of(c.layout)->name, c.rows,
             c.cols, c.group_size, c.m, c.scale_type, c.x_type, c.y_type, error);
}

#define F32 NIB_TYPE_F32
#define F16 NIB_TYPE_F16
#define BF16 NIB_TYPE_BF16
#define Q8_1 NIB_TYPE_Q8_1
#define X4 NIB_TYPE_Q8_1_X4

static void ggml_blocks_and_floats_match(void **state) {
    for (nib_layout layout = NIB_LAYOUT_F32; layout <= NIB_LAYOUT_Q6_K; layout++) {
        bool is_float = nib_layout_is_float(layout);
        uint32_t cols = is_float ? 77 : 3 * nib_layout_traits_of(layout)->block_values;
        check(*state, (linear_case){layout, 67, cols, 1, F32});
        check(*state, (linear_case){layout, 37, is_float ? 96 : cols, 1, Q8_1});
        check(*state, (linear_case){layout, 70, is_float ? 96 : cols, 67, layout % 2 ? X4 : F32});
    }
    check(*state, (linear_case){NIB_LAYOUT_Q4_0, 131, 1184, 3, X4, F16});
    check(*state, (linear_case){NIB_LAYOUT_Q4_0, 9, 4096, 8, Q8_1});
    check(*state, (linear_case){NIB_LAYOUT_Q6_K, 65, 512, 33, Q8_1});
}

// Lavapipe takes a second to compile each case, so unless it is thorough a layout gets only one path.
static void check_paths(harness *h, linear_case c) {
    static const struct {
        uint32_t m;
        nib_type x_type;
    } paths[] = {{1, F32}, {1, Q8_1}, {67, X4}, {3, F16}, {67, F32}};
    for (size_t i = 0; i < NIB_COUNT(paths); i++) {
        c.m = paths[i].m;
        c.x_type = paths[i].x_type;
        if (!h->info->is_software || getenv("NIBBLE_TEST_THOROUGH") || i == c.layout % 3)
            check(h, c);
    }
}

static void other_ggml_blocks_match(void **state) {
    for (nib_layout layout = NIB_LAYOUT_Q5_0; layout <= NIB_LAYOUT_IQ4_XS; layout++)
        check_paths(*state, (linear_case){layout, 67, 3 * nib_layout_traits_of(layout)->block_values});
    check(*state, (linear_case){NIB_LAYOUT_Q2_K, 9, 256, 1, F32});
}

static void other_libraries_layouts_match(void **state) {
    for (nib_layout layout = NIB_LAYOUT_COMPRESSED; layout <= NIB_LAYOUT_NBITS_FLOAT_ZEROS; layout++)
        check_paths(*state, (linear_case){layout, 37, 160, .group_size = 64, F16});
    static const linear_case cases[] = {
        {NIB_LAYOUT_GPTQ_V1, 40, 200, 1, F32, F32, 64, BF16, .is_ordered = true},
        {NIB_LAYOUT_COMPRESSED_ZEROS, 1100, 100, 19, F16, F32, 32, F32, .is_ordered = true},
        {NIB_LAYOUT_NBITS_ZEROS, 21, 77, 2, F32, F32, 16, F32},
        {NIB_LAYOUT_MLX, 5, 96, 1, F32, F32, 96, F32},
    };
    for (size_t i = 0; i < NIB_COUNT(cases); i++)
        check(*state, cases[i]);
}

static void small_floats_and_bytes_match(void **state) {
    for (nib_layout layout = NIB_LAYOUT_MXFP4; layout <= NIB_LAYOUT_GPTQ_V2_8; layout++) {
        uint32_t group_size = layout < NIB_LAYOUT_NF4 ? 0 : 64;
        check_paths(*state, (linear_case){layout, 37, 192, .group_size = group_size, F16});
    }
}

static void preparing_adds_little(void **state) {
    (void)state;
    static const uint32_t widths[] = {768, 1024, 3584, 4096, 14336};
    for (nib_layout layout = NIB_LAYOUT_F32; layout <= NIB_LAYOUT_NBITS_FLOAT_ZEROS; layout++) {
        for (size_t i = 0; i < 4 * NIB_COUNT(widths); i++) {
            nib_weight_shape shape = {sizeof shape, layout, 8, widths[i / 4], 32U << i % 4, F16};
            nib_weight_format format;
            uint64_t given = 0;
            ASSERT_OK(nib_weight_format_of(&shape, &format, &err));
            for (size_t a = 0; a < NIB_ARRAYS; a++)
                given += nib_array_bytes(&format.arrays[a], shape.rows);
            if ((uint64_t)format.row_bytes * shape.rows * 100 > given * 105)
                STOP("%s, %u columns in groups of %u", nib_layout_traits_of(layout)->name, shape.cols,
                     shape.group_size);
        }
    }
}

static void executorch_matches(void **state) {
    static const linear_case cases[] = {
        {NIB_LAYOUT_EXECUTORCH, 33, 256, 1, F32, F32, 32, F32},
        {NIB_LAYOUT_EXECUTORCH, 5, 768, 2, F16, F16, 128, F16},
        {NIB_LAYOUT_EXECUTORCH, 64, 288, 1, Q8_1, F32, 96, F32},
        {NIB_LAYOUT_EXECUTORCH, 7, 100, 1, F32, F32, 100, F32},
        {NIB_LAYOUT_EXECUTORCH, 1, 4, 1, F32, F32, 4, F32},
        {NIB_LAYOUT_EXECUTORCH, 19, 132, 1, F16, F32, 12, F16, .batch = 2},
        {NIB_LAYOUT_EXECUTORCH, 19, 96, 1, X4, F32, 48, BF16},
        {NIB_LAYOUT_EXECUTORCH, 71, 120, 23, F16, F16, 20, F32, .batch = 3},
        {NIB_LAYOUT_EXECUTORCH, 130, 256, 40, F32, F32, 64, F32},
    };
    for (size_t i = 0; i < NIB_COUNT(cases); i++)
        check(*state, cases[i]);
}

static void w4a16_matches(void **state) {
    static const linear_case cases[] = {
        {NIB_LAYOUT_W4A16, 33, 96, 1, F16, F16, 0, F16, .alpha = 0.25F},
        {NIB_LAYOUT_W4A16, 17, 77, 1, F16, F32, 0, BF16, .alpha = -3},
        {NIB_LAYOUT_W4A16, 3, 1, 3, F16, F16, 0, F32},
        {NIB_LAYOUT_W4A16, 35, 333, 2, F32, F32, 128, F16},
        {NIB_LAYOUT_W4A16, 21, 50, 1, F32, F32, 8, F16},
        {NIB_LAYOUT_W4A16, 65, 161, 65, F16, F16, 0, BF16, .alpha = 0.5F},
    };
    for (size_t i = 0; i < NIB_COUNT(cases); i++)
        check(*state, cases[i]);
}

static void empty_shapes_work(void **state) {
    check(*state, (linear_case){NIB_LAYOUT_W4A16, 0, 64, 3, F16, F32, 0, F16});
    check(*state, (linear_case){NIB_LAYOUT_W4A16, 5, 64, 0, F16, F32, 0, F16});
    check(*state, (linear_case){NIB_LAYOUT_EXECUTORCH, 5, 0, 1, F32, F32, 32, F32});
    check(*state, (linear_case){NIB_LAYOUT_Q4_0, 5, 0, 30, F32});
}

// Under clamped limits each of these is split.
static void large_arrays_match(void **state) {
    check(*state, (linear_case){NIB_LAYOUT_Q4_0, 3001, 96, 1, Q8_1});
    check(*state, (linear_case){NIB_LAYOUT_W4A16, 1501, 161, 65, F16, F16, 0, BF16});
    check(*state, (linear_case){NIB_LAYOUT_EXECUTORCH, 1030, 256, 90, F32, F32, 64, F32});
    check(*state, (linear_case){NIB_LAYOUT_Q8_0, 70, 96, 1301, X4});
    if (!((harness *)*state)->clamped)
        check(*state, (linear_case){NIB_LAYOUT_Q4_0, 262144 + 3, 96, 1, Q8_1});
}

static void real_sizes_match(void **state) {
    harness *h = *state;
    if (h->clamped)
        return;
    uint32_t rows = h->info->is_software ? 40 : 4096;
    check(h, (linear_case){NIB_LAYOUT_Q4_0, rows, 14336, 1, X4});
    check(h, (linear_case){NIB_LAYOUT_Q4_K, rows, 4096, 7, Q8_1});
    check(h, (linear_case){NIB_LAYOUT_W4A16, rows, 14336, 1, F16, F32, 0, F16});
    check(h, (linear_case){NIB_LAYOUT_EXECUTORCH, rows, 4096, 33, F32, F32, 128, F32});
}

// A row of the identity picks out single weights, which must come back with every bit.
static void preparing_changes_no_value(void **state) {
    enum { COLS = 256 };
    float *identity = must_alloc((size_t)COLS * COLS, sizeof *identity);
    for (size_t i = 0; i < COLS; i++)
        identity[i * COLS + i] = 1;
    static const nib_layout layouts[] = {NIB_LAYOUT_BF16, NIB_LAYOUT_Q4_0, NIB_LAYOUT_Q8_0, NIB_LAYOUT_Q6_K,
                                         NIB_LAYOUT_W4A16};
    for (size_t i = 0; i < NIB_COUNT(layouts); i++)
        assert_true(run_case(*state, (linear_case){layouts[i], 9, COLS, COLS, F32, F32, 0, F16}, identity, false) == 0);
    free(identity);
}

static void int8_activations_stay_close_to_floats(void **state) {
    assert_true(run_case(*state, (linear_case){NIB_LAYOUT_Q4_0, 200, 96, 1, Q8_1}, NULL, true) < 1e-2);
}

static void an_overflowed_q8_1_sum_does_no_harm(void **state) {
    float x[96];
    for (size_t i = 0; i < NIB_COUNT(x); i++)
        x[i] = i < 32 ? 2048 : i < 64 ? -6e4F : 0;
    assert_true(run_case(*state, (linear_case){NIB_LAYOUT_Q4_1, 37, 96, 1, Q8_1}, x, false) < 1e-5);
}

// test_subnormals.py also runs these three on a driver that flushes. One layout stands for each way to read a scale.
static void subnormal_weights_match(void **state) {
    static const nib_layout layouts[] = {NIB_LAYOUT_F16,  NIB_LAYOUT_Q4_1,   NIB_LAYOUT_Q4_K, NIB_LAYOUT_Q6_K,
                                         NIB_LAYOUT_Q2_K, NIB_LAYOUT_IQ4_XS, NIB_LAYOUT_MLX};
    for (size_t i = 0; i < NIB_COUNT(layouts); i++)
        check(*state,
              (linear_case){layouts[i], .rows = 8, .cols = 256, .m = 1, .scale_type = F16, .is_subnormal = true});
}

static void subnormal_activations_match(void **state) {
    enum { COLS = 64 };
    uint64_t seed = 1;
    float x[COLS];
    for (size_t i = 0; i < COLS; i++)
        x[i] = random_normal(&seed) * SUBNORMAL;
    // Whole blocks of f16, single values of it, and Q8_1's scales.
    static const linear_case cases[] = {
        {.cols = COLS, .x_type = F16}, {.cols = COLS - 1, .x_type = F16}, {.cols = COLS, .x_type = Q8_1}};
    for (size_t i = 0; i < NIB_COUNT(cases); i++) {
        linear_case c = {NIB_LAYOUT_W4A16, .rows = 8, .cols = cases[i].cols, .m = 1, .x_type = cases[i].x_type};
        assert_true(run_case(*state, c, x, false) <= 1e-5);
    }
}

// Most of the results are between 2^-16 and 2^-14, where an f16 still has nine or ten bits.
static void subnormal_results_match(void **state) {
    check(*state, (linear_case){NIB_LAYOUT_F32, .rows = 64, .cols = 64, .m = 1, .y_type = F16, .alpha = SUBNORMAL / 4});
}

// One token of floats may be split into integers, which has to follow each block's own size.
static void activations_of_any_size_match(void **state) {
    static const float sizes[] = {1e-30F, 1, 0.99999994F, 1e30F};
    linear_case c = {NIB_LAYOUT_EXECUTORCH, 37, 64, 1, F32, F32, 32, F32};
    uint64_t seed = 1;
    float x[64];
    for (size_t s = 0; s < NIB_COUNT(sizes); s++) {
        for (size_t i = 0; i < NIB_COUNT(x); i++)
            x[i] = sizes[s] * (i < 2 ? 1 - 2 * (float)i : i < 32 ? random_normal(&seed) / 1000 : 0);
        assert_true(run_case(*state, c, x, false) < 1e-6);
    }
}

static void a_nan_is_not_lost(void **state) {
    linear_case c = {NIB_LAYOUT_Q4_0, 5, 64};
    uint64_t seed = 1;
    float x[64] = {1, 2, [40] = NAN};
    weight w = prepare_random(*state, &c, &seed);
    float *y = multiply(*state, (nib_linear_params){sizeof(nib_linear_params), &w.shape, w.prepared, .m = 1}, x);
    for (size_t i = 0; i < c.rows; i++)
        assert_true(isnan(y[i]));
    free(y);
    free_weight(&w);
    harness_release(*state);
}

// What depends on the subgroup's size and on tuning: clusters narrower than a subgroup, wider, and than a row.
static void work_splits_match(void **state) {
    static const linear_case cases[] = {
        {NIB_LAYOUT_Q4_0, 300, 32, 7, Q8_1},
        {NIB_LAYOUT_Q4_0, 131, 1184, 1, X4, F16},
        {NIB_LAYOUT_Q4_K, 9, 5120, 2, Q8_1},
        {NIB_LAYOUT_EXECUTORCH, 33, 64, 1, F32, F32, 32, F32},
        {NIB_LAYOUT_W4A16, 35, 333, 1, F16, F32, 128, F16},
        {NIB_LAYOUT_W4A16, 5, 0, 1, F32, F32, 32, F32},
    };
    for (size_t i = 0; i < NIB_COUNT(cases); i++)
        check(*state, cases[i]);
}

// Only a GPU with fragments takes up the offer, so any other gets one case.
static void f16_operands_match(void **state) {
    static const linear_case cases[] = {
        {NIB_LAYOUT_Q4_0, .rows = 67, .cols = 96, .m = 67},
        {NIB_LAYOUT_Q4_0, .rows = 131, .cols = 1184, .m = 3, .x_type = F16, .y_type = F16},
        {NIB_LAYOUT_Q4_K, .rows = 1024, .cols = 2304, .m = 13, .alpha = 0.5F},
        {NIB_LAYOUT_W4A16, .rows = 4099, .cols = 256, .m = 100, .x_type = F16, .scale_type = F16, .batch = 5},
        {NIB_LAYOUT_MXFP4, .rows = 37, .cols = 192, .m = 33, .x_type = F16},
        {NIB_LAYOUT_W4A16, .rows = 35, .cols = 333, .m = 9, .group_size = 128, .scale_type = F16},
    };
    harness *h = *state;
    ASSERT_OK(nib_gpu_verify_matrices(h->gpu, &err));
    for (size_t i = 0; i < (h->gpu->knows_fragments ? NIB_COUNT(cases) : 1); i++) {
        linear_case c = cases[i];
        c.allows_f16 = true;
        check(h, c);
        if (i == 0 && h->gpu->knows_fragments) // rounding shows that the matrices ran
            assert_true(run_case(h, c, NULL, false) > 1e-5);
    }
}

static void wrong_calls_are_refused(void **state) {
    harness *h = *state;
    uint64_t size;
    nib_weight_shape shape = {sizeof shape, NIB_LAYOUT_Q4_0, 4, 48};
    ASSERT_FAILS(nib_weight_size(&shape, &size, &err), NIB_BAD_ARGUMENT, "Q4_0 needs a multiple of 32");
    shape = (nib_weight_shape){sizeof shape, NIB_LAYOUT_IQ3_S, 4, 256};
    ASSERT_FAILS(nib_weight_size(&shape, &size, &err), NIB_UNSUPPORTED, "IQ3_S");
    shape = (nib_weight_shape){sizeof shape, NIB_LAYOUT_EXECUTORCH, 4, 48, 6};
    ASSERT_FAILS(nib_weight_size(&shape, &size, &err), NIB_BAD_ARGUMENT, "group_size is 6");
    shape.group_size = 32;
    ASSERT_FAILS(nib_weight_size(&shape, &size, &err), NIB_BAD_ARGUMENT, "multiple of group_size 32");
    shape.group_size = 16;
    nib_linear_params p = {
        sizeof p, &shape, harness_upload(h, NULL, 256), harness_upload(h, NULL, 192), harness_upload(h, NULL, 12),
        .m = 1};
    ASSERT_FAILS(nib_cmd_linear(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "y has 12 bytes, needs 16");
    p.x_type = Q8_1;
    ASSERT_FAILS(nib_cmd_linear(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "Q8_1 needs a multiple of 32");
    uint32_t order[8];
    shape = (nib_weight_shape){sizeof shape, NIB_LAYOUT_GPTQ_V2, 8, 8, 4};
    ASSERT_FAILS(nib_weight_order(&shape, (int32_t[8]){0, 2}, order, &err), NIB_BAD_ARGUMENT, "column 1 is in group 2");
    ASSERT_FAILS(nib_weight_order(&shape, (int32_t[8]){1}, order, &err), NIB_BAD_ARGUMENT, "more than its 4 columns");
    p.shape = NULL;
    ASSERT_FAILS(nib_cmd_linear(h->cmd, &p, &err), NIB_BAD_ARGUMENT, "nib_weight_shape is NULL");
    harness_release(h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ggml_blocks_and_floats_match),
        cmocka_unit_test(other_ggml_blocks_match),
        cmocka_unit_test(other_libraries_layouts_match),
        cmocka_unit_test(small_floats_and_bytes_match),
        cmocka_unit_test(preparing_adds_little),
        cmocka_unit_test(executorch_matches),
        cmocka_unit_test(w4a16_matches),
        cmocka_unit_test(empty_shapes_work),
        cmocka_unit_test(large_arrays_match),
        cmocka_unit_test(real_sizes_match),
        cmocka_unit_test(preparing_changes_no_value),
        cmocka_unit_test(int8_activations_stay_close_to_floats),
        cmocka_unit_test(an_overflowed_q8_1_sum_does_no_harm),
        cmocka_unit_test(subnormal_weights_match),
        cmocka_unit_test(subnormal_activations_match),
        cmocka_unit_test(subnormal_results_match),
        cmocka_unit_test(activations_of_any_size_match),
        cmocka_unit_test(a_nan_is_not_lost),
        cmocka_unit_test(work_splits_match),
        cmocka_unit_test(f16_operands_match),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return harness_main(tests, NIB_COUNT(tests));
}
