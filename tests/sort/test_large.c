// Sorts at sizes that need a real GPU. Merging on the CPU would take minutes, so the results are checked in other ways.
#include "base/arith.h"
#include "gpu/backend.h"
#include "gpu/call.h"
#include "gpu/harness.h"
#include "sort/reference.h"
#include "sort/shaders/shaders.h"

// `bytes` is the size of the largest array.
static void skip_unless_it_fits(const harness *h, uint64_t bytes, uint32_t copies) {
    if (h->info->is_software || bytes > h->info->max_binding_bytes || bytes / 4 * 7 > h->info->max_buffer_bytes ||
        copies * bytes > h->info->memory_bytes) {
        print_message("needs a real GPU with room for %u arrays of %ju bytes\n", copies, (uintmax_t)bytes);
        skip();
    }
}

static nib_span create_span(harness *h, uint64_t size) {
    ASSERT_OK(nib_buffer_create(h->gpu, size, &h->buffers[h->buffer_count], &err));
    return nib_subspan(nib_buffer_span(h->buffers[h->buffer_count++]), 0, size);
}

static void add_scratch(harness *h, nib_sort_params *p) {
    uint64_t size;
    ASSERT_OK(nib_sort_scratch_size(h->gpu, p, &size, &err));
    p->scratch = create_span(h, size);
}

enum { LARGEST_BITS = 29, LARGEST = 1 << LARGEST_BITS };

static uint32_t key_at_place(uint32_t place) {
    return place << (32 - LARGEST_BITS) | place * 0x9E3779B9 >> LARGEST_BITS;
}

// A permutation, since each step can be undone.
static uint32_t shuffled(uint32_t i) {
    i = i * 0x2C1B3C6D % LARGEST;
    i = (i ^ i >> 15) * 0x297A2D39 % LARGEST;
    return i ^ i >> 14;
}

static void half_a_billion_keys(void **state) {
    harness *h = *state;
    size_t size = sizeof(uint32_t) * LARGEST;
    skip_unless_it_fits(h, size, 3);
    uint32_t *keys = must_alloc(size, 1);
    for (uint32_t i = 0; i < LARGEST; i++)
        keys[i] = key_at_place(shuffled(i));
    nib_sort_params p = {sizeof p, create_span(h, size), .count = LARGEST};
    add_scratch(h, &p);
    ASSERT_OK(nib_gpu_write(h->gpu, p.keys, keys, size, &err));
    ASSERT_OK(nib_cmd_sort(h->cmd, &p, &err));
    harness_run(h);
    ASSERT_OK(nib_gpu_read(h->gpu, p.keys, keys, size, &err));
    for (uint32_t i = 0; i < LARGEST; i++)
        if (keys[i] != key_at_place(i))
            STOP("keys[%u] is %#x, expected %#x", i, keys[i], key_at_place(i));
    free(keys);
    harness_release(h);
}

// The values were the keys' indices. If pairs of a key and its index only go up, they are the stable sort.
static void expect_stable_sort(harness *h, const nib_sort_params *p, const void *input) {
    size_t count = (size_t)p->count, size = key_size(p->key_type);
    void *keys = must_alloc(count, size);
    uint32_t *indices = must_alloc(count, sizeof *indices);
    ASSERT_OK(nib_gpu_read(h->gpu, p->keys, keys, count * size, &err));
    ASSERT_OK(nib_gpu_read(h->gpu, p->values, indices, count * sizeof *indices, &err));
    for (size_t i = 0; i < count; i++) {
        uint64_t key = item_at(keys, i, size), before = item_at(keys, i ? i - 1 : 0, size);
        if (indices[i] >= count || key != item_at(input, indices[i], size))
            STOP("keys[%zu] is not the key that its value %u came with", i, indices[i]);
        if (i > 0 && (key < before || (key == before && indices[i] <= indices[i - 1])))
            STOP("keys[%zu] is out of order", i);
    }
    free(keys);
    free(indices);
}

static void record_comparison(harness *h, nib_span got, nib_span expected, nib_span total) {
    uint32_t quads = (uint32_t)(got.size / 16);
    nib_differences_args args = {.params.quads = quads, .bindings = {.got = got, .expected = expected, .total = total}};
    nib_plan_call(&h->cmd->plan,
                  &(nib_call){NIB_SHADER(differences, &args), .threads = 128, .groups = NIB_DIV_UP(quads, 128)});
    ASSERT_OK(nib_cmd_flush_plan(h->cmd, &err));
    ASSERT_OK(nib_cmd_barrier(h->cmd, &err));
}

static uint32_t read_word(harness *h, nib_span span) {
    uint32_t word;
    ASSERT_OK(nib_gpu_read(h->gpu, span, &word, sizeof word, &err));
    return word;
}

static void record_fresh_sort(harness *h, const nib_sort_params *p, nib_span keys, nib_span values) {
    ASSERT_OK(nib_cmd_copy(h->cmd, keys, p->keys, &err));
    ASSERT_OK(nib_cmd_copy(h->cmd, values, p->values, &err));
    ASSERT_OK(nib_cmd_barrier(h->cmd, &err));
    ASSERT_OK(nib_cmd_sort(h->cmd, p, &err));
    ASSERT_OK(nib_cmd_barrier(h->cmd, &err));
}

// One sort with values is checked on the CPU. The repeats, half of them with values, are compared with it on the GPU.
static void check_repeats(harness *h, nib_key_type type, key_pattern pattern) {
    enum { COUNT = 1 << 26, REPEATS = 200 };
    size_t keys_size = COUNT * key_size(type), values_size = COUNT * sizeof(uint32_t);
    skip_unless_it_fits(h, keys_size, 9);
    void *input = must_alloc(keys_size, 1);
    uint32_t *indices = must_alloc(values_size, 1);
    fill_keys(input, COUNT, type, pattern, 7);
    for (uint32_t i = 0; i < COUNT; i++)
        indices[i] = i;
    nib_span keys = create_span(h, keys_size), values = create_span(h, values_size);
    nib_span total = harness_upload(h, &(uint32_t){0}, 4);
    ASSERT_OK(nib_gpu_write(h->gpu, keys, input, keys_size, &err));
    ASSERT_OK(nib_gpu_write(h->gpu, values, indices, values_size, &err));
    nib_sort_params first = {sizeof first,   create_span(h, keys_size), create_span(h, values_size),
                             .count = COUNT, .key_type = type,          .value_type = NIB_VALUES_32};
    add_scratch(h, &first);
    record_fresh_sort(h, &first, keys, values);
    harness_run(h);
    expect_stable_sort(h, &first, input);

    nib_sort_params again = first;
    again.keys = create_span(h, keys_size);
    again.values = create_span(h, values_size);
    for (uint32_t repeat = 0; repeat < REPEATS; repeat++) {
        again.value_type = repeat % 2 ? NIB_VALUES_32 : NIB_VALUES_NONE;
        record_fresh_sort(h, &again, keys, values);
        record_comparison(h, again.keys, first.keys, total);
        if (again.value_type)
            record_comparison(h, again.values, first.values, total);
        if (repeat % 20 == 19)
            harness_run(h);
    }
    assert_int_equal(read_word(h, total), 0);
    // The comparison can fail.
    record_comparison(h, keys, first.keys, total);
    harness_run(h);
    assert_int_not_equal(read_word(h, total), 0);
    free(input);
    free(indices);
    harness_release(h);
}

static void repeats_of_uniform_keys(void **state) {
    check_repeats(*state, NIB_KEY_U32, KEYS_UNIFORM);
}

static void repeats_of_wide_keys_with_low_entropy(void **state) {
    check_repeats(*state, NIB_KEY_U64, KEYS_LOW_ENTROPY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_a_billion_keys),
        cmocka_unit_test(repeats_of_uniform_keys),
        cmocka_unit_test(repeats_of_wide_keys_with_low_entropy),
    };
    return harness_main(tests, NIB_COUNT(tests));
}
