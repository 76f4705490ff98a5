// The trials of the sort, the histogram and top-k.
#include <stdlib.h>

#include "check/check.h"
#include "nibble/sort.h"

static int compare(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

// Uploads keys, many of them equal. Returns each above its index, in sorted order, or NULL.
static const uint64_t *make_keys(trial *t, uint32_t count, nib_span *span) {
    uint32_t *keys = check_alloc(t, count, sizeof *keys);
    uint64_t *sorted = check_alloc(t, count, sizeof *sorted);
    if (!keys || !sorted)
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        keys[i] = i % 3 == 2 ? keys[check_random(t) % i] : check_random(t);
        sorted[i] = (uint64_t)keys[i] << 32 | i;
    }
    qsort(sorted, count, sizeof *sorted, compare);
    *span = check_upload(t, keys, sizeof *keys * count);
    return sorted;
}

static void compare_pairs(trial *t, nib_span key_span, nib_span index_span, const uint64_t *sorted, uint32_t count) {
    const uint32_t *keys = check_download(t, key_span), *indices = check_download(t, index_span);
    for (uint32_t i = 0; sorted && keys && indices && i < count; i++) {
        check_compare(t, keys[i], (uint32_t)(sorted[i] >> 32));
        check_compare(t, indices[i], (uint32_t)sorted[i]);
    }
}

void check_sort(trial *t, uint32_t count) {
    nib_sort_params p = {sizeof p, .count = count, .value_type = NIB_VALUES_32};
    const uint64_t *sorted = make_keys(t, count, &p.keys);
    uint32_t *values = check_alloc(t, count, sizeof *values);
    for (uint32_t i = 0; values && i < count; i++)
        values[i] = i;
    p.values = check_upload(t, values, sizeof *values * count);
    uint64_t size = 0;
    CHECK(t, nib_sort_scratch_size, t->gpu, &p, &size);
    p.scratch = check_upload(t, NULL, size);
    CHECK(t, nib_cmd_sort, t->cmd, &p);
    compare_pairs(t, p.keys, p.values, sorted, count);
}

void check_histogram(trial *t, uint32_t count) {
    uint32_t expected[4 * 256] = {0};
    nib_histogram_params p = {sizeof p, .counts = check_upload(t, NULL, sizeof expected), .count = count};
    const uint64_t *sorted = make_keys(t, count, &p.keys);
    for (uint32_t i = 0; sorted && i < 4 * count; i++)
        expected[(size_t)(i % 4 * 256) + (sorted[i / 4] >> (32 + i % 4 * 8) & 255)]++;
    CHECK(t, nib_cmd_histogram, t->cmd, &p);
    const uint32_t *counts = check_download(t, p.counts);
    for (size_t i = 0; counts && i < COUNT(expected); i++)
        check_compare(t, counts[i], expected[i]);
}

void check_top_k(trial *t, uint32_t count) {
    enum { K = 40 };
    nib_top_k_params p = {sizeof p,
                          .top_keys = check_upload(t, NULL, sizeof(uint32_t[K])),
                          check_upload(t, NULL, sizeof(uint32_t[K])),
                          .count = count,
                          .k = K,
                          .smallest = true};
    const uint64_t *sorted = make_keys(t, count, &p.keys);
    uint64_t size = 0;
    CHECK(t, nib_top_k_scratch_size, t->gpu, &p, &size);
    p.scratch = check_upload(t, NULL, size);
    CHECK(t, nib_cmd_top_k, t->cmd, &p);
    compare_pairs(t, p.top_keys, p.top_indices, sorted, K);
}
