// Planning sorts, histograms and top-k.
#include "kernels/sort/plans.h"

#include "base/arith.h"

enum {
    ALIGNMENT = 256,                    // the largest span_alignment
    TABLE_BYTES = 4 * NIB_DIGIT_VALUES, // one digit's histogram, or one tile's states
    TICKET_BYTES = ALIGNMENT,           // a word for each pass
    SHORT_ROW = 128,                    // keys; see sort_short.comp
    CLEAR_THREADS = 256,
    COPY_THREADS = 128,
    COPY_ITEMS = 8, // for each thread
};

static nib_key_order order_of(const nib_key_rows *keys) {
    uint32_t all = keys->descending ? UINT32_MAX : 0, top = all ^ (keys->is_signed ? 1U << 31 : 0);
    return (nib_key_order){.negative = keys->is_float ? UINT32_MAX : 0,
                           .low = keys->words == 2 ? all : top,
                           .high = keys->words == 2 ? top : 0};
}

static nib_key_range range_of(const nib_key_rows *keys, uint32_t first_bit, uint32_t bits) {
    uint32_t count_at = keys->gpu_count.size ? (uint32_t)(keys->gpu_count.size / 4 - 1) : NIB_NO_GPU_COUNT;
    return (nib_key_range){.count = keys->count, .count_at = count_at, .first_bit = first_bit, .bits = bits};
}

static nib_span take_bytes(nib_span *scratch, uint64_t size) {
    nib_span taken = nib_subspan(*scratch, 0, size);
    scratch->offset += NIB_ROUND_UP(size, ALIGNMENT);
    return taken;
}

static void plan_clear(nib_plan *plan, nib_span counters) {
    uint32_t threads = nib_plan_threads(plan, CLEAR_THREADS), quads = (uint32_t)(counters.size / 16);
    nib_radix_clear_args args = {.params.quads = quads, .bindings.counters = counters};
    nib_plan_call(plan, &(nib_call){NIB_SHADER(radix_clear, &args), .threads = threads,
                                    .groups = NIB_DIV_UP(quads, threads), .bytes = (double)counters.size});
}

// Adds the digits of keys->rows rows from `first_row` on to `counts`.
static void plan_counting(nib_plan *plan, const nib_key_rows *keys, uint32_t first_row, nib_span counts) {
    enum { BANKS = 32 }; // of shared memory. Each gets a column of counters, or each two where there is no room
    nib_read_shape shape = nib_histogram_shape(plan->gpu, keys);
    nib_radix_histogram_args args = {
        .constants = {.key_words = keys->words,
                      .digits = keys->words * 32 / NIB_DIGIT_BITS,
                      .columns = plan->gpu->info.max_shared_bytes >= BANKS * TABLE_BYTES ? BANKS : BANKS / 2,
                      .items = shape.items},
        .params = {.keys = range_of(keys, keys->first_bit, keys->bits),
                   .order = order_of(keys),
                   .first_row = first_row,
                   .parts = shape.parts},
        .bindings = {.keys = keys->span, .gpu_count = keys->gpu_count, .counts = counts},
    };
    nib_plan_call(plan, &(nib_call){NIB_SHADER(radix_histogram, &args), .threads = shape.threads,
                                    .groups = (uint64_t)keys->rows * shape.parts,
                                    .bytes = (double)nib_bytes_for_keys(keys, keys->words)});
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
    nib_sort_short_args args = {
        .constants = {.key_words = keys->words, .value_words = job->value_words, .argsort = job->argsort},
        .params = {.keys = range_of(keys, keys->first_bit, keys->bits), .order = order_of(keys), .rows = keys->rows},
        .bindings = {.keys = keys->span,
                     .gpu_count = keys->gpu_count,
                     .values = job->values,
                     .keys_out = or_else(!job->argsort, keys->span, job->values),
                     .values_out = or_else(job->value_words, job->values, keys->span)},
    };
    nib_plan_call(plan, &(nib_call){NIB_SHADER(sort_short, &args), .threads = threads,
                                    .groups = NIB_DIV_UP(keys->rows, threads / keys->count),
                                    .bytes = 2.0 * (double)nib_bytes_for_keys(keys, keys->words + job->value_words)});
}

// Sets what differs from one pass to the next.
static void set_pass(nib_sort_pass_args *args, const nib_sort_job *job, const sort_places *places, uint32_t pass) {
    const nib_key_rows *keys = &job->keys;
    uint32_t passes = args->params.passes;
    bool first = pass == 0, last = pass + 1 == passes;
    uint32_t done = pass * NIB_DIGIT_BITS, bits = NIB_MIN(keys->bits - done, NIB_DIGIT_BITS);
    // The power of two that brings the digit to the top of a word, for whichever of the key's words it ends in.
    uint32_t end_bit = keys->first_bit + done + bits, scale = 1U << (64 - end_bit) % 32;
    args->constants.keeps_keys = !(job->argsort && last);
    args->constants.straddles = end_bit > 32 && end_bit - bits < 32;
    args->params.this_pass = pass;
    args->params.keys = range_of(keys, keys->first_bit + done, bits);
    args->params.order = first ? order_of(keys) : (nib_key_order){0};
    args->params.restore = last ? order_of(keys) : (nib_key_order){0};
    args->params.numbers_values = job->argsort && first;
    args->params.low_scale = end_bit <= 32 ? scale : 0;
    args->params.high_scale = end_bit <= 32 ? 0 : scale;

    // Argsort's first pass reads no values, so they can start from the side that ends in the caller's.
    uint32_t from = pass % 2, values_from = (job->argsort ? passes + pass : pass) % 2;
    args->bindings.keys = first ? keys->span : places->keys[from];
    args->bindings.values = places->values[values_from];
    args->bindings.keys_out = places->keys[!from];
    args->bindings.values_out = or_else(job->value_words, places->values[!values_from], args->bindings.tickets);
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
    nib_sort_pass_args args = {
        .constants = {.key_words = keys.words,
                      .value_words = job->value_words,
                      .items = shape.items,
                      .look_ahead = shape.look_ahead,
                      .tickets = shape.tickets,
                      .rounds = shape.rounds},
        .params = {.first_row = first_row,
                   .tiles = tiles,
                   .passes = passes,
                   .patience = shape.patience,
                   .stall_every = job->stall_every,
                   .minus_one = UINT32_MAX},
        .bindings = {.gpu_count = keys.gpu_count, .histogram = histogram, .tickets = tickets, .states = states},
    };
    for (uint32_t pass = 0; pass < passes; pass++) {
        set_pass(&args, job, places, pass);
        nib_plan_call(plan,
                      &(nib_call){NIB_SHADER(sort_pass, &args), .threads = shape.threads,
                                  .groups = (uint64_t)rows * tiles, .checks_bounds = shape.checks_bounds,
                                  .bytes = 2.0 * (double)nib_bytes_for_keys(&keys, keys.words + job->value_words)});
    }
}

static void plan_copy(nib_plan *plan, const nib_key_rows *keys, uint32_t words, const nib_span sides[2],
                      bool concurrent) {
    uint32_t threads = nib_plan_threads(plan, COPY_THREADS), parts = NIB_DIV_UP(keys->count, threads * COPY_ITEMS);
    nib_sort_copy_args args = {
        .constants = {.key_words = words, .items = COPY_ITEMS},
        .params = {.keys = range_of(keys, 0, 0), .parts = parts},
        .bindings = {.keys = sides[1], .gpu_count = keys->gpu_count, .keys_out = sides[0]},
    };
    nib_plan_call(plan,
                  &(nib_call){NIB_SHADER(sort_copy, &args), .threads = threads, .groups = (uint64_t)keys->rows * parts,
                              .concurrent = concurrent, .bytes = 2.0 * (double)nib_bytes_for_keys(keys, words)});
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

// In words: a histogram for each digit, and two counts for each part, padded to 16 bytes. See top_k.comp.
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
    nib_top_k_args args = {
        .constants = {.key_words = keys->words, .items = shape.items},
        .params = {.keys = range_of(keys, 0, keys->bits),
                   .order = order_of(keys),
                   .k = job->k,
                   .parts = parts,
                   .part_size = part_size,
                   .row_tallies = row_tallies(keys, parts)},
        .bindings = {.keys = keys->span,
                     .tallies = or_else(parts > 1, tallies, job->top_indices),
                     .keys_out = job->top_keys,
                     .indices = job->top_indices},
    };
    plan_clear(plan, tallies);
    for (args.params.step = parts > 1 ? 0 : gather; args.params.step <= gather; args.params.step++)
        nib_plan_call(plan, &(nib_call){NIB_SHADER(top_k, &args), .threads = shape.threads,
                                        .groups = (uint64_t)keys->rows * parts,
                                        .bytes = (double)nib_bytes_for_keys(keys, keys->words)});
    nib_sort_job sort = final_sort(job);
    nib_plan_sort(plan, &sort);
}
