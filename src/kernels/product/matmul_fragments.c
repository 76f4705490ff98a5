#include "kernels/product/matmul_fragments.h"

#include <math.h>

#include "kernels/product/matrices.h"

enum {
    RUN_ROWS = 2 * NIB_FRAGMENT_SIDE,
    STEP_COLS = 4 * NIB_BLOCK_VALUES,
    FEWEST_TOKENS = 8, // in any shape
    MOST_PARTS = 8,
    PART_FLOATS_A_CORE = 32 << 10, // two of the largest tiles
};

// On an H100. Times are in nanoseconds.
static const double dispatch_time = 4500, bytes_a_nanosecond = 2700, part_floats_a_nanosecond = 400;

// The shader's constants, and what a workgroup takes on an H100, in nanoseconds.
typedef struct shape {
    uint32_t tokens, runs, row_subgroups, column_splits;
    nib_lookahead lookahead;
    struct {
        uint32_t alone, shared; // for a step: with a core to itself, and as its share of a core that is busy
        uint32_t first, ends;   // for the dispatch, and for starting and finishing each workgroup
    } time;
} shape;

#define SHAPE(tokens, runs, row_subgroups, column_splits, lookahead, ...) \
    { \
        tokens, runs, row_subgroups, column_splits, NIB_AHEAD_##lookahead, { \
            __VA_ARGS__ \
        } \
    }

static const shape shapes[] = {
    SHAPE(8, 1, 1, 16, STEP, 1980, 1980, 5000, 240),     SHAPE(8, 1, 1, 8, STEP, 1240, 850, 4600, 100),
    SHAPE(8, 2, 1, 4, NONE, 1300, 750, 3170, 1020),      SHAPE(16, 1, 1, 16, NONE, 2360, 1890, 3700, 3440),
    SHAPE(16, 1, 1, 8, NONE, 1570, 900, 3000, 1970),     SHAPE(16, 1, 2, 4, STEP, 960, 940, 5110, 0),
    SHAPE(16, 1, 4, 2, STEP, 880, 810, 5050, 310),       SHAPE(32, 1, 2, 4, STEP, 1280, 1110, 3120, 2090),
    SHAPE(32, 1, 4, 2, STEP, 1090, 1090, 4460, 930),     SHAPE(32, 1, 4, 1, STEP, 830, 580, 5000, 0),
    SHAPE(64, 1, 4, 2, STEP, 1550, 1550, 3000, 2550),    SHAPE(64, 1, 4, 1, STEP, 1030, 770, 3000, 1340),
    SHAPE(96, 1, 4, 1, WEIGHTS, 1440, 1030, 3000, 2070), SHAPE(128, 1, 4, 1, HALF, 1570, 1320, 6000, 830),
};

// It has two sets of sums, which leave registers for no more tokens.
static const shape chaining = SHAPE(64, 1, 4, 1, HALF, 1500, 1000, 4000, 2000);

static uint32_t tile_rows(const shape *s) {
    return RUN_ROWS * s->runs * s->row_subgroups;
}

static uint32_t count_steps(const nib_product *p) {
    return NIB_DIV_UP(p->format->cols, STEP_COLS);
}

static uint32_t steps_a_part(const nib_product *p, const shape *s) {
    return NIB_ROUND_UP(NIB_DIV_UP(count_steps(p), NIB_MAX(p->parts, 1)), s->column_splits);
}

static uint64_t count_groups(const nib_product *p, const shape *s) {
    return (uint64_t)NIB_DIV_UP(p->rows, tile_rows(s)) * nib_count_token_tiles(p, s->tokens) * NIB_MAX(p->parts, 1);
}

// Until the busiest core ends; infinite if the shape does not suit the product.
static double time_of(const nib_gpu *gpu, const nib_product *p, const shape *s) {
    uint32_t steps = steps_a_part(p, s), turns = steps / s->column_splits;
    bool cuts_blocks = p->output == NIB_Y_GLU && tile_rows(s) % (2 * NIB_BLOCK_VALUES) != 0;
    if (cuts_blocks || NIB_DIV_UP(count_steps(p), steps) < p->parts)
        return INFINITY;
    uint64_t groups = NIB_DIV_UP(count_groups(p, s), gpu->tuning.cores);
    return (double)(s->time.first + groups * s->time.ends + turns * NIB_MAX(s->time.alone, groups * s->time.shared));
}

// Among those with so many splits, unless that is 0.
static const shape *quickest(const nib_gpu *gpu, const nib_product *p, uint32_t splits) {
    const shape *best = splits ? &chaining : shapes;
    for (const shape *s = shapes; s < shapes + NIB_COUNT(shapes); s++)
        if ((!splits || s->column_splits == splits) && time_of(gpu, p, s) < time_of(gpu, p, best))
            best = s;
    return best;
}

// The splits that suit one stream, which any other batch then has too, or chains.
static uint32_t invariant_splits(const nib_gpu *gpu, const nib_product *p) {
    nib_product few = *p;
    few.tokens = FEWEST_TOKENS;
    return quickest(gpu, &few, 0)->column_splits;
}

uint64_t nib_room_for_parts(const nib_gpu *gpu, uint64_t outputs) {
    return NIB_MIN(MOST_PARTS * outputs, (uint64_t)gpu->tuning.cores * PART_FLOATS_A_CORE) * sizeof(float);
}

uint32_t nib_count_parts(const nib_gpu *gpu, const nib_product *product, bool adding_is_free) {
    uint64_t outputs = (uint64_t)product->rows * product->tokens;
    nib_product p = *product;
    double least = time_of(gpu, &p, quickest(gpu, &p, 0));
    double reading = (double)p.rows * p.format->row_bytes / bytes_a_nanosecond + dispatch_time;
    uint32_t best = 1;
    for (p.parts = 2; p.parts * outputs * sizeof(float) <= nib_room_for_parts(gpu, outputs); p.parts *= 2) {
        double adding = (double)(p.parts * outputs) / part_floats_a_nanosecond + (adding_is_free ? 0 : dispatch_time);
        double time = fmax(time_of(gpu, &p, quickest(gpu, &p, 0)), reading) + adding;
        if (time < least) {
            least = time;
            best = p.parts;
        }
    }
    return best;
}

// There are always enough experts to fill the device.
static shape routed_shape(const nib_product *p) {
    enum { ROW_SUBGROUPS = 4 };
    uint32_t tokens = p->routes.tile;
    return (shape){.tokens = tokens,
                   .runs = 1,
                   .row_subgroups = ROW_SUBGROUPS,
                   .column_splits = 1,
                   .lookahead = tokens == NIB_MAX_TILE_TOKENS ? NIB_AHEAD_HALF : NIB_AHEAD_WEIGHTS};
}

void nib_plan_matmul_fragments(nib_plan *plan, const nib_product *p) {
    uint32_t splits = plan->is_batch_invariant ? invariant_splits(plan->gpu, p) : 0;
    shape s = p->routes.tile ? routed_shape(p) : *quickest(plan->gpu, p, splits);
    nib_product_common common = nib_product_args(p);
    common.constants.whole_tiles = p->rows % tile_rows(&s) == 0;
    common.params.part_steps = steps_a_part(p, &s);
    nib_matmul_fragments_args args = {
        .constants = {.product = common.constants,
                      .emit = p->emit,
                      .emits_norm = p->emit && p->norm.size,
                      .norm_pending = p->norm_pending,
                      .tokens = s.tokens,
                      .runs = s.runs,
                      .row_subgroups = s.row_subgroups,
                      .column_splits = s.column_splits,
                      .shares_input = s.row_subgroups > 1,
                      .lookahead = s.lookahead,
                      .chains = splits ? splits / s.column_splits : 1},
        .params = common.params,
        .bindings = common.bindings,
    };
    uint32_t threads = NIB_FRAGMENT_LANES * s.row_subgroups * s.column_splits;
    nib_plan_product_call(
        plan, p, (nib_call){NIB_SHADER(matmul_fragments, &args), .threads = threads, .groups = count_groups(p, &s)});
}
