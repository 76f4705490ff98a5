#include "kernels/product/matmul_fragments.h"

#include <math.h>

#include "kernels/product/matrices.h"

enum {
    RUN_ROWS = 2 * NIB_FRAGMENT_SIDE,
    STEP_COLS = 4 * NIB_BLOCK_VALUES,
    LINE_TOKENS = 8, // the columns that a lane's first two sums are among
    MOST_PARTS = 8,
    MOST_ARRAY_TOKENS = 64,        // in a tile, since reading a caller's array takes more registers
    PART_FLOATS_A_CORE = 32 << 10, // two of the largest tiles
};

// On an H100. Times are in nanoseconds.
static const double dispatch_time = 4500, bytes_a_nanosecond = 2700, part_floats_a_nanosecond = 400;
// What it costs to start reading each plane of a row's codes somewhere new, in steps' worth of reading.
static const double seek_steps = 0.6;

// What a shape is for.
typedef enum use {
    ANY,
    PLAIN,  // weights with few words to a block, since others would not leave it enough registers
    CHAINS, // sums that have to be in another shape's order
} use;

// The shader's constants, and how its workgroups fare on an H100.
typedef struct shape {
    uint32_t tokens, runs, row_subgroups, column_splits;
    nib_lookahead lookahead;
    bool shares_input;
    use use;
    uint32_t resident;      // how many a core holds
    uint32_t alone, shared; // the time of a step: with a core to itself, and as its share of a core that is busy
    uint32_t first, ends;   // that of the dispatch, and of starting and finishing each workgroup
} shape;

#define OWN(lookahead) NIB_AHEAD_##lookahead, false
#define SHARED(lookahead) NIB_AHEAD_##lookahead, true

// clang-format off
static const shape shapes[] = {
    // tokens, runs, row subgroups, splits           resident  alone shared  first  ends
    {  1, 1,  2,  8, OWN(NONE),       ANY,           12,       1090,   240,  3710,    30},
    {  1, 1,  8,  8, OWN(NONE),       ANY,            3,       1020,   660,  5100,   420},
    {  1, 1,  8, 16, OWN(STEP),       PLAIN,          1,       1800,  1800,  4550,     0},
    {  1, 2,  8,  8, OWN(NONE),       PLAIN,          1,       1400,  1400,  5000,   300},
    {  4, 1,  1,  8, OWN(NONE),       ANY,            6,       1230,   480,  3820,   270},
    {  4, 1,  1,  8, OWN(STEP),       PLAIN,          4,       1130,   470,  4120,   130},
    {  4, 1,  1, 16, OWN(NONE),       ANY,            3,       1700,   950,  4200,     0},
    {  4, 1,  2,  4, OWN(NONE),       ANY,            6,        950,   450,  4310,     0},
    {  4, 1,  2,  8, OWN(NONE),       ANY,            3,       1280,   900,  4000,   200},
    {  4, 1,  2, 16, OWN(NONE),       ANY,            1,       1720,  1720,  4390,  1490},
    {  4, 1,  2, 16, OWN(STEP),       PLAIN,          1,       1950,  1950,  4780,     0},
    {  4, 1,  4,  2, OWN(NONE),       ANY,            6,        930,   460,  4200,   100},
    {  4, 2,  2,  4, OWN(NONE),       PLAIN,          4,       1200,   750,  4400,   125},
    {  4, 2,  2,  8, OWN(NONE),       PLAIN,          2,       1780,  1500,  4400,   250},
    {  8, 1,  1,  8, OWN(NONE),       ANY,            3,       1440,   880,  4100,   210},
    {  8, 1,  1,  8, OWN(STEP),       PLAIN,          2,       1270,   860,  3760,   160},
    {  8, 1,  1, 16, OWN(STEP),       PLAIN,          1,       2000,  2000,  4710,   100},
    {  8, 1,  2,  2, OWN(NONE),       ANY,            6,        960,   470,  3780,    30},
    {  8, 2,  1,  4, OWN(NONE),       PLAIN,          4,       1280,   810,  4170,   120},
    { 16, 1,  1,  8, OWN(NONE),       ANY,            2,       1440,   880,  4360,   520},
    { 16, 1,  1, 16, OWN(NONE),       PLAIN,          1,       2110,  2110,  5130,   890},
    { 16, 1,  2,  4, OWN(NONE),       ANY,            2,       1290,  1040,  4780,     0},
    { 16, 1,  2,  8, SHARED(STEP),    ANY,            1,       1750,  1750,  3000,  3010},
    { 16, 1,  4,  2, SHARED(STEP),    ANY,            2,        880,   810,  5050,   310},
    { 32, 1,  2,  4, SHARED(STEP),    ANY,            1,       1280,  1280,  3120,  1400},
    { 32, 1,  4,  1, SHARED(STEP),    ANY,            4,        830,   580,  5000,     0},
    { 32, 1,  4,  2, SHARED(STEP),    ANY,            1,       1090,  1090,  4460,   930},
    { 64, 1,  4,  1, SHARED(STEP),    ANY,            2,       1020,   750,  3000,  1340},
    { 64, 1,  4,  2, SHARED(STEP),    ANY,            1,       1550,  1550,  3000,  2410},
    { 96, 1,  4,  1, SHARED(WEIGHTS), ANY,            2,       1420,  1030,  4940,   300},
    {128, 1,  4,  1, SHARED(HALF),    ANY,            2,       1550,  1310,  6000,   430},
    { 64, 1,  4,  1, SHARED(WEIGHTS), CHAINS,         2,       1400,   850,  6000,     0},
};
// clang-format on

// How many splits one subgroup is.
static uint32_t spread(const shape *s) {
    return NIB_DIV_UP(LINE_TOKENS, s->tokens);
}

static uint32_t tile_rows(const shape *s) {
    return RUN_ROWS / spread(s) * s->runs * s->row_subgroups;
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

static bool is_plain(const nib_weight_format *format) {
    const nib_layout_traits *traits = nib_layout_traits_of(format->layout);
    return traits->codes == NIB_CODES_INTEGER && traits->code_bits <= 4 && traits->scaling < NIB_SCALING_STEPS;
}

// Whether a shape can do the product, with sums in the order of so many splits unless that is 0.
static bool suits(const shape *s, const nib_product *p, uint32_t splits) {
    uint32_t block_rows = NIB_BLOCK_VALUES * (p->output == NIB_Y_GLU ? 2 : 1);
    if ((p->emit && tile_rows(s) % block_rows) || (s->use == PLAIN && !is_plain(p->format)))
        return false;
    if (s->tokens > MOST_ARRAY_TOKENS && (p->input == NIB_ACT_ARRAY_F16 || p->input == NIB_ACT_ARRAY_F32))
        return false;
    if (splits)
        return s->use == CHAINS || s->column_splits == splits;
    return s->use != CHAINS && NIB_DIV_UP(count_steps(p), steps_a_part(p, s)) >= p->parts;
}

static double reading_time(const nib_product *p) {
    return (double)p->rows * p->format->row_bytes / bytes_a_nanosecond;
}

// Until the busiest core ends. The table is for codes of 4 bits. With few tokens wider ones are bound by memory, and
// then it counts how long a stretch of a row the splits read together.
static double time_of(const nib_gpu *gpu, const nib_product *p, const shape *s) {
    uint64_t groups = NIB_DIV_UP(count_groups(p, s), gpu->tuning.cores), last = groups % s->resident;
    uint64_t step = groups / s->resident * NIB_MAX(s->alone, (uint64_t)s->resident * s->shared) +
                    (last ? NIB_MAX(s->alone, last * s->shared) : 0);
    uint32_t turns = steps_a_part(p, s) / s->column_splits;
    double busy = (double)(groups * s->ends + turns * step);
    if (p->tokens <= LINE_TOKENS / 2 && nib_layout_traits_of(p->format->layout)->code_bits > 4)
        busy = fmax(busy, reading_time(p) * (1 + seek_steps / s->column_splits));
    return s->first + busy;
}

// NULL only if the product has more parts than steps.
static const shape *quickest(const nib_gpu *gpu, const nib_product *p, uint32_t splits) {
    const shape *best = NULL;
    for (const shape *s = shapes; s < shapes + NIB_COUNT(shapes); s++)
        if (suits(s, p, splits) && (!best || time_of(gpu, p, s) < time_of(gpu, p, best)))
            best = s;
    return best;
}

// The splits that suit one stream, which any other batch then has too, or chains.
static uint32_t invariant_splits(const nib_gpu *gpu, const nib_product *p) {
    nib_product one = *p;
    one.tokens = 1;
    return quickest(gpu, &one, 0)->column_splits;
}

uint64_t nib_room_for_parts(const nib_gpu *gpu, uint64_t outputs) {
    return NIB_MIN(MOST_PARTS * outputs, (uint64_t)gpu->tuning.cores * PART_FLOATS_A_CORE) * sizeof(float);
}

uint32_t nib_count_parts(const nib_gpu *gpu, const nib_product *product, bool adding_is_free) {
    uint64_t outputs = (uint64_t)product->rows * product->tokens;
    double least = time_of(gpu, product, quickest(gpu, product, 0));
    double reading = reading_time(product) + dispatch_time;
    nib_product p = {.format = product->format, .rows = product->rows, .tokens = product->tokens};
    uint32_t best = 1;
    for (p.parts = 2; p.parts * outputs * sizeof(float) <= nib_room_for_parts(gpu, outputs); p.parts *= 2) {
        const shape *s = quickest(gpu, &p, 0);
        double adding = (double)(p.parts * outputs) / part_floats_a_nanosecond + (adding_is_free ? 0 : dispatch_time);
        double time = s ? fmax(time_of(gpu, &p, s), reading) + adding : least;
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
                   .shares_input = true,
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
                      .shares_input = s.shares_input,
                      .lookahead = s.lookahead,
                      .chains = splits ? splits / s.column_splits : 1},
        .params = common.params,
        .bindings = common.bindings,
    };
    uint32_t threads = NIB_FRAGMENT_LANES * s.row_subgroups * s.column_splits / spread(&s);
    nib_plan_product_call(
        plan, p, (nib_call){NIB_SHADER(matmul_fragments, &args), .threads = threads, .groups = count_groups(p, &s)});
}
