// Planning sorts, histograms and top-k.
#include "kernels/sort/plans.h"

#include "base/arith.h"

extern const nib_shader nib_shader_radix_clear, nib_shader_radix_histogram, nib_shader_sort_pass, nib_shader_sort_short,
    nib_shader_sort_copy, nib_shader_top_k;

enum {
    ALIGNMENT = 256,                    // the largest span_alignment
    TABLE_BYTES = 4 * NIB_DIGIT_VALUES, // one digit's histogram, or one tile's states
    TICKET_BYTES = ALIGNMENT,           // a word for each pass
    SHORT_ROW = 128,                    // keys; see sort_short.comp
};

// radix.glsl's Order.
typedef struct key_order {
    uint32_t negative, low, high;
} key_order;

static key_order order_of(const nib_key_rows *keys) {
    uint32_t all = keys->descending ? UINT32_MAX : 0, top = all ^ (keys->is_signed ? 1U << 31 : 0);
    return (key_order){keys->is_float ? UINT32_MAX : 0, keys->words == 2 ? all : top, keys->words == 2 ? top : 0};
}

// What radix.glsl's KEY_PARAMS start with.
#define KEY_PARAMS(keys, order, first_bit, bits) \
    (keys)->count, (uint32_t)((keys)->gpu_count.size / 4 - 1), (order).negative, (order).low, (order).high, first_bit, \
        bits

static nib_span take_bytes(nib_span *scratch, uint64_t size) {
    nib_span taken = nib_subspan(*scratch, 0, size);
    scratch->offset += NIB_ROUND_UP(size, ALIGNMENT);
    return taken;
}

static void plan_clear(nib_plan *plan, nib_span counters) {
    uint32_t threads = nib_plan_threads(plan, 256), quads = (uint32_t)(counters.size / 16);
    nib_plan_call(plan, &(nib_call){.shader = &nib_shader_radix_clear,
                                    .threads = threads,
                                    .groups = NIB_DIV_UP(quads, threads),
                                    .params = {quads},
                                    .spans = {counters},
                                    .bytes = (double)counters.size});
}

// Adds the digits of keys->rows rows from `first_row` on to `counts`.
static void plan_counting(nib_plan *plan, const nib_key_rows *keys, uint32_t first_row, nib_span counts) {
    nib_read_shape shape = nib_histogram_shape(plan->gpu, keys);
    uint32_t columns = plan->gpu->info.max_shared_bytes >= 32 * TABLE_BYTES ? 32 : 16;
    key_order order = order_of(keys);
    nib_plan_call(plan, &(nib_call){
                            .shader = &nib_shader_radix_histogram,
                            .threads = shape.threads,
                            .groups = (uint64_t)keys->rows * shape.parts,
                            .constants = {keys->words, 4 * keys->words, columns, shape.items},
                            .params = {KEY_PARAMS(keys, order, keys->first_bit, keys->bits), first_row, shape.parts},
                            .spans = {keys->span, keys->gpu_count, counts},
                            .bytes = (double)nib_bytes_for_keys(keys, keys->words),
                        });
}

void nib_plan_histogram(nib_plan *plan, const nib_key_rows *keys, nib_span counts) {
    plan_clear(plan, counts);
    plan_counting(plan, keys, 0, counts);
}

// A sort's scratch. Keys and values go back and forth between two places; argsort may not use the caller's keys as one.
typedef struct sort_places {
    nib_span tables; // the tickets, and the histograms and states of as many rows as fit
    nib_span keys[2], values[2];
    uint64_t size;
} sort_places;

static uint64_t row_table_bytes(const nib_key_rows *keys, uint32_t tile) {
    return (uint64_t)(nib_digit_count(keys) + (keys->count - 1) / tile) * TABLE_BYTES;
}

// This never shrinks as the count grows, though the tiles grow too, and always has room for one row.
static uint64_t table_bytes(const nib_gpu *gpu, const nib_sort_job *job) {
    const nib_key_rows *keys = &job->keys;
    uint64_t tiles = (uint64_t)keys->rows * keys->count / nib_assured_tile(gpu, job);
    uint64_t ample = keys->rows * row_table_bytes(keys, NIB_SORT_LEAST_TILE);
    uint64_t allowed = (tiles + NIB_SORT_FEW_TILES + nib_digit_count(keys)) * TABLE_BYTES;
    return NIB_MIN(TICKET_BYTES + NIB_MIN(ample, allowed), gpu->info.max_binding_bytes);
}

static sort_places lay_out(const nib_gpu *gpu, const nib_sort_job *job) {
    uint64_t key_bytes = nib_bytes_for_keys(&job->keys, job->keys.words);
    nib_span rest = job->scratch;
    sort_places places = {.keys = {job->keys.span}, .values = {job->values}};
    places.tables = take_bytes(&rest, table_bytes(gpu, job));
    places.keys[1] = take_bytes(&rest, key_bytes);
    if (job->argsort)
        places.keys[0] = take_bytes(&rest, key_bytes);
    places.values[1] = take_bytes(&rest, nib_bytes_for_keys(&job->keys, job->value_words));
    places.size = rest.offset - job->scratch.offset;
    return places;
}

uint64_t nib_sort_scratch(const nib_gpu *gpu, const nib_sort_job *job) {
    return job->keys.count <= SHORT_ROW ? 0 : lay_out(gpu, job).size;
}

// Validation cannot tell that a shader leaves a binding alone, so one that is not written gets a span that is.
static nib_span or_else(bool used, nib_span span, nib_span stand_in) {
    return used ? span : stand_in;
}

static void plan_short_rows(nib_plan *plan, const nib_sort_job *job) {
    const nib_key_rows *keys = &job->keys;
    uint32_t threads = nib_plan_threads(plan, 2 * SHORT_ROW);
    key_order order = order_of(keys);
    nib_plan_call(
        plan, &(nib_call){
                  .shader = &nib_shader_sort_short,
                  .threads = threads,
                  .groups = NIB_DIV_UP(keys->rows, threads / keys->count),
                  .constants = {keys->words, job->value_words, job->argsort},
                  .params = {KEY_PARAMS(keys, order, keys->first_bit, keys->bits), keys->rows},
                  .spans = {keys->span, keys->gpu_count, job->values, or_else(!job->argsort, keys->span, job->values),
                            or_else(job->value_words, job->values, keys->span)},
                  .bytes = 2.0 * (double)nib_bytes_for_keys(keys, keys->words + job->value_words),
              });
}

// Every pass over `rows` rows from `first_row` on.
static void plan_passes(nib_plan *plan, const nib_sort_job *job, const sort_places *places, nib_pass_shape shape,
                        uint32_t first_row, uint32_t rows) {
    nib_key_rows keys = job->keys;
    keys.rows = rows;
    uint32_t passes = nib_digit_count(&keys), tiles = NIB_DIV_UP(keys.count, shape.threads * shape.items);
    nib_span rest = places->tables, tickets = take_bytes(&rest, TICKET_BYTES), histogram = {0}, states = tickets;
    if (tiles > 1) {
        histogram = take_bytes(&rest, (uint64_t)rows * passes * TABLE_BYTES);
        states = take_bytes(&rest, (uint64_t)rows * (tiles - 1) * TABLE_BYTES);
        plan_clear(plan, nib_subspan(places->tables, 0, rest.offset - places->tables.offset));
        plan_counting(plan, &keys, first_row, histogram);
    }
    for (uint32_t pass = 0; pass < passes; pass++) {
        bool first = pass == 0, last = pass + 1 == passes;
        key_order order = first ? order_of(&keys) : (key_order){0}, restore = last ? order_of(&keys) : (key_order){0};
        uint32_t done = pass * NIB_DIGIT_BITS, bits = NIB_MIN(keys.bits - done, NIB_DIGIT_BITS);
        uint32_t end_bit = keys.first_bit + done + bits, scale = 1U << (64 - end_bit) % 32;
        bool keeps_keys = !(job->argsort && last);
        // Argsort's first pass reads no values, so they can start from the side that ends in the caller's.
        uint32_t from = pass % 2, values_from = (job->argsort ? passes + pass : pass) % 2;
        nib_plan_call(
            plan, &(nib_call){
                      .shader = &nib_shader_sort_pass,
                      .threads = shape.threads,
                      .groups = (uint64_t)rows * tiles,
                      .constants = {keys.words, job->value_words, shape.items, shape.look_ahead, shape.tickets,
                                    keeps_keys, shape.rounds},
                      .params = {KEY_PARAMS(&keys, order, keys.first_bit + done, bits), first_row, tiles, pass, passes,
                                 restore.negative, restore.low, restore.high, job->argsort && first, shape.patience,
                                 job->stall_every, end_bit <= 32 ? scale : 0, end_bit <= 32 ? 0 : scale, UINT32_MAX},
                      .spans = {first ? keys.span : places->keys[from], keys.gpu_count, places->values[values_from],
                                places->keys[!from], or_else(job->value_words, places->values[!values_from], tickets),
                                histogram, tickets, states},
                      .bytes = 2.0 * (double)nib_bytes_for_keys(&keys, keys.words + job->value_words),
                  });
    }
}

static void plan_copy(nib_plan *plan, const nib_key_rows *keys, uint32_t words, const nib_span sides[2],
                      bool concurrent) {
    enum { ITEMS = 8 };
    uint32_t threads = nib_plan_threads(plan, 128), parts = NIB_DIV_UP(keys->count, threads * ITEMS);
    nib_plan_call(plan, &(nib_call){.shader = &nib_shader_sort_copy,
                                    .threads = threads,
                                    .groups = (uint64_t)keys->rows * parts,
                                    .constants = {words, ITEMS},
                                    .params = {KEY_PARAMS(keys, (key_order){0}, 0, 0), parts},
                                    .spans = {sides[1], keys->gpu_count, sides[0]},
                                    .concurrent = concurrent,
                                    .bytes = 2.0 * (double)nib_bytes_for_keys(keys, words)});
}

void nib_plan_sort(nib_plan *plan, const nib_sort_job *job) {
    const nib_key_rows *keys = &job->keys;
    if (keys->count <= SHORT_ROW) {
        plan_short_rows(plan, job);
        return;
    }
    sort_places places = lay_out(plan->gpu, job);
    nib_pass_shape shape = nib_pass_shape_for(plan->gpu, job);
    uint32_t tile = shape.threads * shape.items, batch = keys->rows;
    if (keys->count > tile)
        batch = (uint32_t)((places.tables.size - TICKET_BYTES) / row_table_bytes(keys, tile));
    for (uint32_t row = 0; row < keys->rows; row += batch)
        plan_passes(plan, job, &places, shape, row, NIB_MIN(batch, keys->rows - row));
    if (nib_digit_count(keys) % 2 == 0 || job->argsort)
        return;
    plan_copy(plan, keys, keys->words, places.keys, false);
    if (job->value_words)
        plan_copy(plan, keys, job->value_words, places.values, true);
}

// The sort of what was selected. It reuses the scratch.
static nib_sort_job final_sort(const nib_top_k_job *job) {
    nib_sort_job sort = {.keys = job->keys, .values = job->top_indices, .scratch = job->scratch, .value_words = 1};
    sort.keys.span = job->top_keys;
    sort.keys.count = job->k;
    return sort;
}

// In words; see top_k.comp.
static uint32_t row_tallies(const nib_key_rows *keys, uint32_t parts) {
    return parts > 1 ? nib_digit_count(keys) * NIB_DIGIT_VALUES + NIB_ROUND_UP(2 * parts, 4) : 0;
}

static uint64_t tally_bytes(const nib_gpu *gpu, const nib_key_rows *keys) {
    return 4 * (uint64_t)keys->rows * row_tallies(keys, nib_top_k_shape(gpu, keys).parts);
}

uint64_t nib_top_k_scratch(const nib_gpu *gpu, const nib_top_k_job *job) {
    nib_sort_job sort = final_sort(job);
    return NIB_MAX(tally_bytes(gpu, &job->keys), nib_sort_scratch(gpu, &sort));
}

void nib_plan_top_k(nib_plan *plan, const nib_top_k_job *job) {
    const nib_key_rows *keys = &job->keys;
    nib_read_shape shape = nib_top_k_shape(plan->gpu, keys);
    uint32_t block = shape.threads * shape.items, gather = nib_digit_count(keys) + 1;
    uint32_t part_size = NIB_DIV_UP(NIB_DIV_UP(keys->count, block), shape.parts) * block;
    uint32_t parts = NIB_DIV_UP(keys->count, part_size);
    nib_span tallies = nib_subspan(job->scratch, 0, 4 * (uint64_t)keys->rows * row_tallies(keys, parts));
    key_order order = order_of(keys);
    plan_clear(plan, tallies);
    for (uint32_t step = parts > 1 ? 0 : gather; step <= gather; step++)
        nib_plan_call(plan, &(nib_call){
                                .shader = &nib_shader_top_k,
                                .threads = shape.threads,
                                .groups = (uint64_t)keys->rows * parts,
                                .constants = {keys->words, shape.items},
                                .params = {KEY_PARAMS(keys, order, 0, keys->bits), job->k, parts, part_size,
                                           row_tallies(keys, parts), step},
                                .spans = {keys->span,
                                          {0},
                                          or_else(parts > 1, tallies, job->top_indices),
                                          job->top_keys,
                                          job->top_indices},
                                .bytes = (double)nib_bytes_for_keys(keys, keys->words),
                            });
    nib_sort_job sort = final_sort(job);
    nib_plan_sort(plan, &sort);
}
