// Sorts, histograms and top-k against a stable sort on the CPU. tests/sort/test_command.py holds the sort to numpy.
#include "base/arith.h"
#include "gpu/backend.h"
#include "gpu/harness.h"
#include "kernels/sort/plans.h"
#include "sort/reference.h"

typedef struct sort_case {
    nib_sort_params params; // without spans
    key_pattern pattern;
    const uint32_t *gpu_count; // NULL if the count is the host's
    uint32_t stall_every;
} sort_case;

// What the tests sort: each of these is one pipeline.
static const struct {
    nib_key_type key_type;
    nib_sort_values value_type;
} kinds[] = {
    {NIB_KEY_U32, NIB_VALUES_NONE}, {NIB_KEY_U32, NIB_VALUES_32}, {NIB_KEY_U32, NIB_VALUES_64},
    {NIB_KEY_U64, NIB_VALUES_NONE}, {NIB_KEY_U64, NIB_VALUES_32}, {NIB_KEY_U64, NIB_VALUES_64},
};

static size_t value_size(nib_sort_values type) {
    return type == NIB_VALUES_NONE ? 0 : type == NIB_VALUES_64 ? 8 : 4;
}

static bool fits(const harness *h, const nib_sort_params *p) {
    size_t size = NIB_MAX(key_size(p->key_type), value_size(p->value_type));
    return NIB_MAX(p->rows, 1) * p->count * size <= h->info->max_binding_bytes;
}

static uint32_t tile_of(const harness *h, const nib_sort_params *p) {
    nib_sort_job job = {.keys = {.count = (uint32_t)p->count,
                                 .rows = NIB_MAX(p->rows, 1),
                                 .words = (uint32_t)key_size(p->key_type) / 4},
                        .value_words = (uint32_t)value_size(p->value_type) / 4};
    nib_pass_shape shape = nib_pass_shape_for(h->gpu, &job);
    return shape.threads * shape.items;
}

// The count is the second word of its buffer, as in an indirect draw.
static nib_span upload_count(harness *h, const uint32_t *count) {
    return count ? nib_subspan(harness_upload(h, (uint32_t[]){0, *count}, 8), 4, 4) : (nib_span){0};
}

static void expect_items(harness *h, nib_span span, const void *expected, size_t count, size_t size, const char *name,
                         const sort_case *c) {
    uint8_t *got = harness_download(h, span, count * size);
    const nib_sort_params *p = &c->params;
    for (size_t i = 0; i < count && size; i++)
        if (item_at(got, i, size) != item_at(expected, i, size))
            STOP("%s[%zu] is %#jx, expected %#jx: %u rows of %ju, key type %d, value type %d, bits %u:%u, descending "
                 "%d, pattern %d",
                 name, i, (uintmax_t)item_at(got, i, size), (uintmax_t)item_at(expected, i, size), p->rows,
                 (uintmax_t)p->count, p->key_type, p->value_type, p->first_bit, p->end_bit, p->descending, c->pattern);
    free(got);
}

static void record_sort(harness *h, const nib_sort_params *p, uint32_t stall_every) {
    if (!stall_every) {
        ASSERT_OK(nib_cmd_sort(h->cmd, p, &err));
        return;
    }
    nib_sort_job job;
    ASSERT_OK(nib_read_sort_job(h->gpu, p, &job, &err));
    job.stall_every = stall_every;
    nib_plan_sort(&h->cmd->plan, &job);
    ASSERT_OK(nib_cmd_flush_plan(h->cmd, &err));
}

static void check_sort(harness *h, sort_case c) {
    nib_sort_params p = c.params;
    size_t count = (size_t)p.count, total = NIB_MAX(p.rows, 1) * count;
    size_t keys_size = key_size(p.key_type), values_size = value_size(p.value_type);
    size_t sorted = c.gpu_count ? NIB_MIN(*c.gpu_count, count) : count;
    bool argsort = p.value_type == NIB_VALUES_ARGSORT;
    uint8_t *keys = must_alloc(total, 8), *values = must_alloc(total, 8);
    uint8_t *want_keys = must_alloc(total, 8), *want_values = must_alloc(total, 8);
    uint32_t *order = must_alloc(count, sizeof *order);
    fill_keys(keys, total, p.key_type, c.pattern, total + 1);
    fill_keys(values, total, NIB_KEY_U64, KEYS_UNIFORM, total + 2);
    memcpy(want_keys, keys, 8 * total);
    memcpy(want_values, values, 8 * total);
    for (size_t start = 0; start < total; start += count) {
        assert_true(stable_order(keys + start * keys_size, sorted, &p, order));
        for (size_t i = 0; i < sorted; i++) {
            if (!argsort)
                set_item(want_keys, start + i, keys_size, item_at(keys, start + order[i], keys_size));
            if (values_size)
                set_item(want_values, start + i, values_size,
                         argsort ? order[i] : item_at(values, start + order[i], values_size));
        }
    }

    uint64_t scratch_size;
    p.struct_size = sizeof p;
    ASSERT_OK(nib_sort_scratch_size(h->gpu, &p, &scratch_size, &err));
    p.keys = harness_upload(h, keys, total * keys_size);
    p.values = harness_upload(h, values, total * values_size);
    p.scratch = harness_upload(h, NULL, (size_t)scratch_size);
    p.gpu_count = upload_count(h, c.gpu_count);
    record_sort(h, &p, c.stall_every);
    harness_run(h);
    expect_items(h, p.keys, want_keys, total, keys_size, "keys", &c);
    expect_items(h, p.values, want_values, total, values_size, "values", &c);
    free(harness_download(h, p.scratch, (size_t)scratch_size));
    harness_release(h);
    free(keys);
    free(values);
    free(want_keys);
    free(want_values);
    free(order);
}

// Two passes, so that the order of equal keys shows; and cheap enough to try often on a driver that runs on the CPU.
static nib_sort_params two_passes(size_t kind, uint64_t count) {
    return (nib_sort_params){.count = count,
                             .key_type = kinds[kind].key_type,
                             .value_type = kinds[kind].value_type,
                             .first_bit = 3,
                             .end_bit = 14};
}

static void sizes_around_tile_boundaries(void **state) {
    static const uint32_t small[] = {0, 1, 2, 127, 128, 129};
    harness *h = *state;
    for (size_t kind = 0; kind < NIB_COUNT(kinds); kind++) {
        for (size_t i = 0; i < NIB_COUNT(small); i++)
            check_sort(h, (sort_case){two_passes(kind, small[i])});
        // A device may have larger tiles for larger sorts.
        uint32_t last_tile = 0;
        for (uint32_t count = 256; count <= (h->info->is_software ? 256 : 1U << 23); count *= 2) {
            nib_sort_params p = two_passes(kind, count);
            uint32_t tile = tile_of(h, &p), first = NIB_MAX(count / tile, 1);
            for (uint32_t i = 0; i < 9 && tile != last_tile; i++) {
                p.count = (first + i / 3) * tile + i % 3 - 1;
                if (fits(h, &p))
                    check_sort(h, (sort_case){p});
            }
            last_tile = tile;
        }
    }
}

static void every_type_in_both_directions(void **state) {
    for (uint32_t i = 0; i < 24; i++) {
        nib_sort_params p = {.count = i / 12 ? 2500 : 100, .key_type = i / 2 % 6, .descending = i % 2};
        p.value_type = (i + i / 4 + i / 12) % 4;
        check_sort(*state, (sort_case){p, KEYS_SPECIAL});
    }
}

static void floats_go_in_total_order(void **state) {
    // -NaN twice, -Inf, -1, a subnormal, -0, and their opposites.
    static const uint32_t ordered[] = {0xFFFFFFFF, 0xFF800001, 0xFF800000, 0xBF800000, 0x80000001, 0x80000000,
                                       0,          1,          0x3F800000, 0x7F800000, 0x7F800001, 0x7FFFFFFF};
    enum { KINDS = NIB_COUNT(ordered), EACH = 200, COUNT = KINDS * EACH };
    harness *h = *state;
    uint32_t keys[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        keys[i] = ordered[i * 5 % KINDS];
    nib_sort_params p = {sizeof p, harness_upload(h, keys, sizeof keys), .count = COUNT, .key_type = NIB_KEY_F32};
    uint64_t size;
    ASSERT_OK(nib_sort_scratch_size(h->gpu, &p, &size, &err));
    p.scratch = harness_upload(h, NULL, (size_t)size);
    ASSERT_OK(nib_cmd_sort(h->cmd, &p, &err));
    harness_run(h);
    uint32_t *got = harness_download(h, p.keys, sizeof keys);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(got[i], ordered[i / EACH]);
    free(got);
    harness_release(h);
}

static void every_pattern(void **state) {
    harness *h = *state;
    uint64_t count = h->info->is_software || h->clamped ? 6000 : 3000017;
    for (key_pattern pattern = 0; pattern < KEY_PATTERN_COUNT; pattern++) {
        check_sort(h, (sort_case){{.count = count, .value_type = NIB_VALUES_32}, pattern});
        if (!h->info->is_software) {
            check_sort(h, (sort_case){{.count = count}, pattern});
            check_sort(h, (sort_case){{.count = count, .key_type = NIB_KEY_U64}, pattern});
        }
    }
}

static void random_calls(void **state) {
    harness *h = *state;
    uint64_t seed = 4;
    for (int i = 0; i < (h->info->is_software ? 50 : 300); i++) {
        nib_sort_params p = {.key_type = random_below(&seed, 6),
                             .value_type = random_below(&seed, 4),
                             .descending = random_below(&seed, 2),
                             .rows = random_below(&seed, 4)};
        uint32_t width = 8 * (uint32_t)key_size(p.key_type), most = h->info->is_software || h->clamped ? 2700 : 60000;
        p.first_bit = random_below(&seed, width);
        p.end_bit = p.first_bit + 1 + random_below(&seed, width - p.first_bit);
        p.count = random_below(&seed, most > 2700 && i % 25 == 1 ? 2000000 : i % 4 ? most : 140);
        uint32_t gpu_count = random_below(&seed, (uint32_t)p.count + 1);
        check_sort(h, (sort_case){p, random_below(&seed, KEY_PATTERN_COUNT), i % 3 ? NULL : &gpu_count});
    }
}

// Keys with a payload in their low bits, which stays in its order.
static void only_the_needed_passes_run(void **state) {
    harness *h = *state;
    check_sort(h, (sort_case){{.count = 5000, .key_type = NIB_KEY_U64, .first_bit = 32}, KEYS_LOW_ENTROPY});
    for (uint32_t bits = 1; bits <= 64; bits++) {
        nib_sort_job job = {
            .keys = {.count = 200, .rows = 1, .words = 2, .bits = bits}, .value_words = 1, .argsort = true};
        nib_plan_sort(&h->cmd->plan, &job);
        assert_int_equal(h->cmd->plan.count, (bits + 7) / 8);
        nib_plan_clear(&h->cmd->plan);
    }
}

static void counts_from_the_gpu(void **state) {
    harness *h = *state;
    nib_sort_params p = {.count = 7000, .value_type = NIB_VALUES_32, .first_bit = 8};
    uint32_t tile = tile_of(h, &p);
    const uint32_t counts[] = {0, 1, tile - 1, tile, tile + 1, 7000, 7001, UINT32_MAX};
    for (size_t i = 0; i < NIB_COUNT(counts); i++)
        check_sort(h, (sort_case){p, .gpu_count = &counts[i]});
}

static void many_rows(void **state) {
    static const uint32_t shapes[][2] = {{1000, 1}, {1000, 3}, {61, 100},    {9, 128},
                                         {40, 129}, {3, 2500}, {1200, 1800}, {2000, 9000}};
    harness *h = *state;
    for (size_t i = 0; i < NIB_COUNT(shapes); i++) {
        nib_sort_params p = two_passes(1, shapes[i][1]);
        p.rows = shapes[i][0];
        p.value_type = i % 2 ? NIB_VALUES_ARGSORT : NIB_VALUES_32;
        if (fits(h, &p) && (!h->info->is_software || p.rows * p.count < 10000))
            check_sort(h, (sort_case){p});
    }
    // Rows just over a tile long have more tables than the scratch holds at once.
    nib_sort_params p = {.count = 256, .key_type = NIB_KEY_U64, .rows = h->info->is_software ? 70 : 3000};
    for (uint32_t tile = tile_of(h, &p); tile >= p.count; tile = tile_of(h, &p))
        p.count = tile + 1;
    p.rows = (uint32_t)NIB_MIN(p.rows, h->info->max_binding_bytes / 8 / p.count);
    check_sort(h, (sort_case){p});
}

// A stalled tile starts only once every other has. A sort that waited for it would hang on any device that cannot run
// all the tiles at once.
static void stalled_tiles_do_not_hang_it(void **state) {
    static const uint32_t periods[] = {1, 2, 5, 1000000};
    harness *h = *state;
    for (size_t i = 0; i < 2 * NIB_COUNT(periods); i++) {
        bool wide = i % 2;
        nib_sort_params p = two_passes(wide ? 4 : 1, h->clamped ? 8000 : h->info->is_software ? 16000 : 6000000);
        p.key_type = wide ? NIB_KEY_F64 : NIB_KEY_I32;
        p.descending = wide;
        p.rows = wide ? 1 : 2;
        check_sort(h, (sort_case){p, .stall_every = periods[i / 2]});
    }
}

static void scratch_is_bounded_and_grows_with_the_count(void **state) {
    static const uint32_t rows[] = {1, 7, 5000};
    harness *h = *state;
    for (uint32_t i = 0; i < 8 * NIB_COUNT(rows); i++) {
        nib_sort_params p = {sizeof p, .rows = rows[i / 8], .key_type = i & 4 ? NIB_KEY_U64 : NIB_KEY_U32,
                             .value_type = i % 4};
        uint64_t size, last = 0;
        for (; fits(h, &p) && p.rows * p.count < 1 << 30; p.count += p.count / 16 + 1) {
            ASSERT_OK(nib_sort_scratch_size(h->gpu, &p, &size, &err));
            uint64_t keys = p.rows * p.count * key_size(p.key_type),
                     copy = keys + p.rows * p.count * value_size(p.value_type);
            assert_true(size <= copy + copy * 15 / 100 + 1000000 + (p.value_type == NIB_VALUES_ARGSORT ? keys : 0));
            assert_true(size >= last);
            uint32_t lanes = h->gpu->info.subgroup_size;
            h->gpu->info.subgroup_size = 0; // as after a fallback
            ASSERT_OK(nib_sort_scratch_size(h->gpu, &p, &last, &err));
            h->gpu->info.subgroup_size = lanes;
            assert_true(last <= size);
            last = size;
        }
    }
}

static void histograms_count_every_digit(void **state) {
    static const uint32_t counts[] = {0, 1, 255, 256, 257, 2049, 2700, 100003, 5000000};
    harness *h = *state;
    uint64_t seed = 5;
    for (uint32_t i = 0; i < 4 * NIB_COUNT(counts); i++) {
        nib_sort_params as_sort = {.count = counts[i / 4], .rows = 1 + i % 3, .key_type = random_below(&seed, 6)};
        if (!fits(h, &as_sort) || (h->info->is_software && as_sort.count > 200000))
            continue;
        size_t size = key_size(as_sort.key_type), count = (size_t)as_sort.count, total = as_sort.rows * count;
        uint32_t width = 8 * (uint32_t)size, used = i % 4 == 3 ? (uint32_t)count / 2 : (uint32_t)count;
        as_sort.first_bit = i % 2 ? random_below(&seed, width) : 0;
        as_sort.end_bit = i % 2 ? as_sort.first_bit + 1 + random_below(&seed, width - as_sort.first_bit) : width;
        size_t digits = (as_sort.end_bit - as_sort.first_bit + 7) / 8, entries = as_sort.rows * digits * 256;
        uint8_t *keys = must_alloc(total, size);
        uint32_t *expected = must_alloc(entries, sizeof *expected);
        fill_keys(keys, total, as_sort.key_type, i % KEY_PATTERN_COUNT, i);
        for (size_t at = 0; at < total; at++)
            for (size_t d = 0; d < digits && at % count < used; d++)
                expected[(at / count * digits + d) * 256 +
                         (sort_bits(item_at(keys, at, size), &as_sort) >> 8 * d & 255)]++;
        nib_histogram_params p = {sizeof p,
                                  harness_upload(h, keys, total * size),
                                  harness_upload(h, NULL, 4 * entries),
                                  upload_count(h, i % 4 == 3 ? &used : NULL),
                                  count,
                                  as_sort.rows,
                                  as_sort.key_type,
                                  as_sort.first_bit,
                                  as_sort.end_bit};
        ASSERT_OK(nib_cmd_histogram(h->cmd, &p, &err));
        harness_run(h);
        expect_items(h, p.counts, expected, entries, 4, "counts", &(sort_case){as_sort});
        harness_release(h);
        free(keys);
        free(expected);
    }
}

static void check_top_k(harness *h, sort_case c, uint32_t k) {
    const nib_sort_params *s = &c.params;
    size_t size = key_size(s->key_type), count = (size_t)s->count, kept = (size_t)s->rows * k;
    uint8_t *keys = must_alloc(s->rows * count, size), *want_keys = must_alloc(kept, size);
    uint32_t *order = must_alloc(count, sizeof *order), *want_indices = must_alloc(kept, sizeof *want_indices);
    fill_keys(keys, s->rows * count, s->key_type, c.pattern, count);
    for (size_t row = 0; row < s->rows; row++) {
        assert_true(stable_order(keys + row * count * size, count, s, order));
        for (size_t i = 0; i < k; i++) {
            want_indices[row * k + i] = order[i];
            set_item(want_keys, row * k + i, size, item_at(keys, row * count + order[i], size));
        }
    }
    nib_top_k_params p = {sizeof p,
                          harness_upload(h, keys, s->rows * count * size),
                          harness_upload(h, NULL, kept * size),
                          harness_upload(h, NULL, 4 * kept),
                          .count = count,
                          .rows = s->rows,
                          .k = k,
                          .key_type = s->key_type,
                          .smallest = !s->descending};
    uint64_t scratch_size;
    ASSERT_OK(nib_top_k_scratch_size(h->gpu, &p, &scratch_size, &err));
    p.scratch = harness_upload(h, NULL, (size_t)scratch_size);
    ASSERT_OK(nib_cmd_top_k(h->cmd, &p, &err));
    harness_run(h);
    expect_items(h, p.top_keys, want_keys, kept, size, "top_keys", &c);
    expect_items(h, p.top_indices, want_indices, kept, 4, "top_indices", &c);
    free(harness_download(h, p.scratch, (size_t)scratch_size));
    harness_release(h);
    free(keys);
    free(want_keys);
    free(order);
    free(want_indices);
}

static void top_k_is_the_start_of_a_stable_sort(void **state) {
    static const uint32_t shapes[][3] = {{1, 0, 0},     {1, 1, 1},       {2, 9, 0},        {20, 50, 7},
                                         {1, 256, 256}, {1, 257, 129},   {2, 4000, 1},     {1, 8000, 2500},
                                         {7, 1100, 40}, {1, 128256, 40}, {1500, 5000, 10}, {1, 5000000, 100000}};
    harness *h = *state;
    uint64_t seed = 6;
    for (uint32_t i = 0; i < 3 * NIB_COUNT(shapes); i++) {
        const uint32_t *shape = shapes[i / 3];
        nib_sort_params p = {
            .rows = shape[0], .count = shape[1], .key_type = random_below(&seed, 6), .descending = i % 2};
        if (fits(h, &p) && (!h->info->is_software || p.rows * p.count < 200000))
            check_top_k(h, (sort_case){p, i % KEY_PATTERN_COUNT}, shape[2]);
    }
}

static void wrong_calls_are_refused(void **state) {
    harness *h = *state;
    nib_span a = harness_upload(h, NULL, 4096), b = harness_upload(h, NULL, 4096), c = harness_upload(h, NULL, 32768);
    const nib_sort_params good = {sizeof good, a, b, c, .count = 1024, .value_type = NIB_VALUES_32};
    nib_sort_params p;
#define REFUSED(change, status, words) \
    do { \
        p = good; \
        change; \
        ASSERT_FAILS(nib_cmd_sort(h->cmd, &p, &err), status, words); \
    } while (0)
    REFUSED(p.count = 1025, NIB_BAD_ARGUMENT, "keys has 4096 bytes, needs 4100");
    REFUSED(p.count = UINT64_MAX, NIB_UNSUPPORTED, "the most is 1073741823");
    REFUSED(p.rows = 1 << 20, NIB_UNSUPPORTED, "there are 1073741824 keys");
    REFUSED(p.value_type = NIB_VALUES_64, NIB_BAD_ARGUMENT, "values has 4096 bytes, needs 8192");
    REFUSED(p.values = a, NIB_BAD_ARGUMENT, "values overlaps keys");
    REFUSED(p.scratch.size = 8192, NIB_BAD_ARGUMENT, "scratch has 8192 bytes");
    // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): that is the test
    REFUSED(p.key_type = 6, NIB_BAD_ARGUMENT, "key_type is 6");
    REFUSED(p.value_type = 4, NIB_BAD_ARGUMENT, "value_type is 4");
    // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
    REFUSED(p.end_bit = 33, NIB_BAD_ARGUMENT, "the bit range is 0:33");
    REFUSED(p.first_bit = 32, NIB_BAD_ARGUMENT, "the bit range is 32:32");
    REFUSED(p.gpu_count = nib_subspan(b, 4092, 4), NIB_BAD_ARGUMENT, "gpu_count overlaps values");
    REFUSED(p.gpu_count = nib_subspan(c, 32002, 4), NIB_BAD_ARGUMENT, "needs 4 at a multiple of 4");
    REFUSED(p.struct_size = 0, NIB_BAD_ARGUMENT, "struct_size");
    REFUSED((p.key_type = NIB_KEY_U64, p.count = h->info->max_binding_bytes / 8 + 1), NIB_UNSUPPORTED, "one binding");
    nib_histogram_params histogram = {sizeof histogram, a, b, .count = 512, .key_type = NIB_KEY_U64};
    ASSERT_FAILS(nib_cmd_histogram(h->cmd, &histogram, &err), NIB_BAD_ARGUMENT, "counts has 4096 bytes, needs 8192");
    nib_top_k_params top = {sizeof top, a, b, b, c, .count = 1024, .k = 1025};
    ASSERT_FAILS(nib_cmd_top_k(h->cmd, &top, &err), NIB_BAD_ARGUMENT, "k is 1025, and a row has 1024 keys");
    top.k = 5;
    ASSERT_FAILS(nib_cmd_top_k(h->cmd, &top, &err), NIB_BAD_ARGUMENT, "top_indices overlaps top_keys");
    harness_release(h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_around_tile_boundaries),
        cmocka_unit_test(every_type_in_both_directions),
        cmocka_unit_test(floats_go_in_total_order),
        cmocka_unit_test(every_pattern),
        cmocka_unit_test(random_calls),
        cmocka_unit_test(only_the_needed_passes_run),
        cmocka_unit_test(counts_from_the_gpu),
        cmocka_unit_test(many_rows),
        cmocka_unit_test(stalled_tiles_do_not_hang_it),
        cmocka_unit_test(scratch_is_bounded_and_grows_with_the_count),
        cmocka_unit_test(histograms_count_every_digit),
        cmocka_unit_test(top_k_is_the_start_of_a_stable_sort),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return harness_main(tests, NIB_COUNT(tests));
}
