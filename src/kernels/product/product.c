// Planning products without cooperative matrices: the shape of matvec.comp's workgroups, and matmul.comp.
#include "kernels/product/product.h"

#include "base/arith.h"
#include "kernels/product/tiles.h"

// What matvec.comp may take of shared memory, which has to fit the 16 KiB that every device has.
enum {
    SUM_BYTES = 8192,       // for the tile's sums
    OTHER_BYTES = 2048,     // beside those: the sums of squares, and reduce.glsl's 16 bytes for each subgroup
    SPLIT_BLOCK_BYTES = 36, // and for each block that split.glsl splits: 32 digits and their unit
    MOST_SUBGROUPS = 256,   // in a workgroup, which bounds reduce.glsl's share
    MOST_PARTS = 16,        // subgroups in a cluster, each of which leaves its own sums
};

// A thread finishes four outputs, so a block of activations is the work of eight threads.
enum { QUAD = 4, BLOCK_QUADS = NIB_BLOCK_VALUES / QUAD };

uint64_t nib_activation_row_bytes(uint64_t cols) {
    // NIB_ACT_F32 is the largest: each block has its floats and a header of 16 bytes. Two more blocks cover the padding
    // and the tail of a very short row of NIB_ACT_F16.
    return (NIB_DIV_UP(cols, NIB_BLOCK_VALUES) + 2) * (NIB_BLOCK_VALUES * sizeof(float) + 16);
}

bool nib_is_matvec(const nib_plan *plan, uint32_t tokens) {
    return plan->is_batch_invariant || tokens <= plan->gpu->tuning.matvec_tokens;
}

static uint32_t count_blocks(const nib_product *p) {
    return NIB_DIV_UP(p->format->cols, NIB_BLOCK_VALUES);
}

// Routed slots have weights of their own, so each is a product with one token.
static uint32_t tokens_sharing_weights(const nib_product *p) {
    return p->routes.all_experts ? 1 : p->tokens;
}

// How many of the weight's rows make four outputs.
static uint32_t rows_per_quad(const nib_product *p) {
    return p->output == NIB_Y_GLU ? 2 * QUAD : QUAD;
}

// Whether the weight can be an operand of packed int8 dot products.
static bool has_bytes(const nib_plan *plan, const nib_weight_format *format) {
    return plan->gpu->info.features & NIB_FEATURE_INTEGER_DOT && nib_weight_has_bytes(format);
}

// Whether the input can be too.
static bool uses_bytes(const nib_plan *plan, const nib_product *p) {
    return has_bytes(plan, p->format) && (p->input == NIB_ACT_Q8_1 || p->input == NIB_ACT_Q8_1_X4 ||
                                          p->input == NIB_ACT_I8 || p->input == NIB_ACT_I16);
}

// How many rows a workgroup takes, where it emits no activations, whose blocks would decide that. If tiles of a modest
// size let the device hold every workgroup at once, none starts late. Otherwise small tiles end most evenly.
static uint32_t free_tile(nib_matvec_tuning want, uint32_t rows, uint32_t lanes, uint32_t parts, uint32_t quad_rows) {
    uint32_t threads = NIB_MAX(lanes, want.threads), modest = want.threads / 2;
    uint32_t step = NIB_MAX(nib_pow2_ceil(threads / lanes) * want.rows, quad_rows);
    uint32_t tile = NIB_ROUND_UP(NIB_DIV_UP(rows, NIB_MAX(want.resident / threads, 1)), step);
    return tile <= modest && (uint64_t)tile * parts * sizeof(float) <= SUM_BYTES ? tile : NIB_MAX(want.tile, quad_rows);
}

// The size of a cluster: the fewest lanes that cover a row's blocks in the fewest rounds. That is whole subgroups, or
// else a power of two: where one subgroup is enough, or subgroups are too small to hold a block's threads.
static uint32_t count_lanes(const nib_plan *plan, uint32_t blocks, uint32_t most) {
    uint32_t subgroup = NIB_MAX(plan->gpu->info.subgroup_size, 1);
    most = NIB_MIN(most, MOST_PARTS * subgroup);
    most = NIB_MIN(most, nib_plan_threads(plan, most));
    if (NIB_MIN(blocks, most) <= subgroup || subgroup < BLOCK_QUADS)
        return NIB_MIN(most, nib_pow2_ceil(blocks));
    return NIB_ROUND_UP(NIB_DIV_UP(blocks, NIB_DIV_UP(blocks, most)), subgroup);
}

// Whether split.glsl can turn one token's floats into integers. For that, a cluster has to be as wide as a row.
static bool can_split(const nib_plan *plan, const nib_product *p) {
    uint32_t blocks = count_blocks(p);
    return tokens_sharing_weights(p) == 1 && blocks > 0 && has_bytes(plan, p->format) &&
           count_lanes(plan, blocks, plan->gpu->tuning.split.lanes) >= blocks &&
           blocks * SPLIT_BLOCK_BYTES + SUM_BYTES + OTHER_BYTES <= plan->gpu->info.max_shared_bytes;
}

static nib_matvec_tuning wanted_shape(const nib_plan *plan, const nib_product *p, bool bytes, bool splits) {
    const nib_tuning *tuning = &plan->gpu->tuning;
    nib_matvec_tuning want = tokens_sharing_weights(p) > 1 ? tuning->several : bytes ? tuning->bytes : tuning->floats;
    if (splits) // tiles that emit are small, and too many to share out evenly in large workgroups
        want = p->emit ? tuning->bytes : tuning->split;
    want.threads = NIB_MIN(want.threads, plan->gpu->info.max_invocations);
    return want;
}

// A workgroup of matvec.comp: `clusters` of `lanes` threads, each on `rows` rows at a time, take `tile` rows.
typedef struct matvec_shape {
    uint32_t lanes, clusters, rows, tile, tokens;
    bool splits_input;
} matvec_shape;

static matvec_shape shape_matvec(const nib_plan *plan, const nib_product *p) {
    const nib_gpu_info *info = &plan->gpu->info;
    bool bytes = uses_bytes(plan, p), splits = !bytes && can_split(plan, p);
    nib_matvec_tuning want = wanted_shape(plan, p, bytes, splits);
    uint32_t subgroup = NIB_MAX(info->subgroup_size, 1), quad_rows = rows_per_quad(p);
    const nib_register_tuning *most = &plan->gpu->tuning.registers;
    uint32_t tokens =
        NIB_MIN(nib_pow2_ceil(tokens_sharing_weights(p)), bytes ? most->integer_tokens : most->float_tokens);
    uint32_t lanes = count_lanes(plan, count_blocks(p), want.lanes);
    lanes = NIB_MAX(lanes, 1); // these are already, but static analysis cannot see that
    tokens = NIB_MAX(tokens, 1);
    uint32_t parts = NIB_DIV_UP(lanes, subgroup);
    uint32_t all_rows = p->rows * (p->tokens / NIB_MAX(tokens_sharing_weights(p), 1));
    uint32_t tile = p->emit ? BLOCK_QUADS * quad_rows : free_tile(want, all_rows, lanes, parts, quad_rows);
    tile = NIB_MAX(tile, 1);

    // As many clusters as a tile can use, but no more than the device runs at once: later passes follow without a gap.
    uint32_t tiles = NIB_MAX(NIB_DIV_UP(p->rows, tile) * NIB_DIV_UP(p->tokens, tokens), 1);
    uint32_t threads =
        NIB_MIN(NIB_MAX(want.resident / tiles, want.threads), nib_plan_threads(plan, plan->gpu->tuning.max_threads));
    threads = NIB_MIN(threads, MOST_SUBGROUPS * subgroup);
    uint32_t clusters = nib_pow2_floor(NIB_MIN(threads / lanes, tile / want.rows));
    // Emitted blocks fix the tiles. Where some cores get two, the second workgroup must not wait for the first.
    uint32_t cores = plan->gpu->tuning.cores;
    if (p->emit && tiles > cores && tiles <= 2 * cores && 2 * clusters * lanes > plan->gpu->tuning.max_threads &&
        clusters > 1) {
        clusters /= 2;
        want.rows *= 2;
    }
    // There has to be a whole subgroup, and a thread for each four outputs.
    while (clusters * lanes < NIB_MAX(subgroup, tile / quad_rows * tokens) &&
           2 * clusters * lanes <= info->max_invocations)
        clusters *= 2;
    // IQ4 and FP4 are bound by arithmetic, so where a cluster has many rows it pays to sum them in fewer passes.
    enum { MANY_ROWS = 32, TABLE_ROWS = 4 };
    nib_codes codes = nib_layout_traits_of(p->format->layout)->codes;
    if ((codes == NIB_CODES_TABLE || codes == NIB_CODES_FP4) && tile / clusters >= MANY_ROWS)
        want.rows = NIB_MAX(want.rows, TABLE_ROWS);
    uint32_t rows = nib_pow2_floor(NIB_MIN(want.rows, tile / clusters));
    tile = NIB_ROUND_UP(tile, clusters * rows);
    threads = clusters * lanes;
    while (tokens > 1 && (tile / quad_rows * tokens > threads || tile * tokens * parts * sizeof(float) > SUM_BYTES))
        tokens /= 2;
    return (matvec_shape){.lanes = lanes,
                          .clusters = clusters,
                          .rows = rows,
                          .tile = tile,
                          .tokens = tokens,
                          .splits_input = splits && lanes >= count_blocks(p) && threads % BLOCK_QUADS == 0};
}

static nib_product_bindings bindings_of(const nib_product *p) {
    nib_product_bindings bindings = {.weight = p->weight.span, .x = p->x.span, .y = p->y.span, .bias = p->bias};
    if (p->output == NIB_Y_QKV) {
        bindings.step_rows = p->step_rows;
        bindings.cache = p->cache;
        bindings.rope = p->rope;
    } else {
        if (p->output == NIB_Y_ADD || p->output == NIB_Y_GATED || p->output == NIB_Y_GATES)
            bindings.y_before = p->y.span;
        else if (p->output == NIB_Y_ADAPTED)
            bindings.step_rows = p->step_rows;
        // Validation cannot tell that a shader leaves a binding alone, so this one always gets a span that is written.
        bindings.emitted = p->emit ? p->emitted : p->y.span;
        if (p->routes.all_experts)
            bindings.routes = p->routes.table;
        else
            bindings.norm_weights = p->norm;
    }
    if (p->codebook.size)
        bindings.codebook = p->codebook;
    else if (p->gather.size)
        bindings.input_order = p->gather;
    else
        bindings.places = p->scatter;
    return bindings;
}

nib_product_common nib_product_args(const nib_product *p) {
    return (nib_product_common){
        .constants = {.weight = nib_weight_constants_of(p->format),
                      .input = p->input,
                      .gathers = p->gather.size != 0,
                      .output = p->output,
                      .has_bias = p->bias.size != 0,
                      .bias_by_token = p->bias_stride != 0,
                      .activation = p->activation,
                      .has_gain = p->output == NIB_Y_ADD && p->alpha != 1,
                      .has_cap = p->cap != 0,
                      .is_routed = p->routes.all_experts != 0,
                      .head_size = NIB_MAX(p->head_size, 1),
                      .has_window_pages = p->has_window_pages},
        .params = {.rows = p->rows,
                   .blocks = count_blocks(p),
                   .tokens = p->routes.tile ? p->routes.tiles * p->routes.tile : p->tokens,
                   .weight_skip = p->weight.skip,
                   .x_skip = p->x.skip,
                   .y_skip = p->y.skip,
                   .y_stride = p->y_stride,
                   .first_row = p->first_row,
                   .alpha = p->alpha,
                   .epsilon = p->epsilon,
                   .cap = p->cap,
                   .kv_heads = p->kv_heads,
                   .first_expert = p->routes.first_expert,
                   .experts = p->routes.experts,
                   .slots_per_input = p->routes.slots_per_input,
                   .bias_stride = p->bias_stride,
                   .adapter = p->adapter},
        .bindings = bindings_of(p),
    };
}

void nib_plan_product_call(nib_plan *plan, const nib_product *p, nib_call call) {
    call.concurrent = p->concurrent;
    const nib_routes *routes = &p->routes;
    double share = routes->all_experts ? (double)routes->experts / routes->all_experts : 1;
    double matrices = routes->all_experts ? NIB_MIN(p->tokens, routes->all_experts) : 1;
    call.bytes = share * matrices * p->rows * p->format->row_bytes;
    call.operations = share * 2 * p->rows * p->format->cols * p->tokens;
    nib_plan_call(plan, &call);
}

static void plan_matvec(nib_plan *plan, const nib_product *p) {
    nib_product planned = *p;
    planned.tokens = nib_planned_rows(plan, p->tokens);
    matvec_shape shape = shape_matvec(plan, &planned);
    nib_product_common common = nib_product_args(p);
    common.constants.whole_tiles = p->rows % shape.tile == 0;
    nib_matvec_args args = {
        .constants = {.product = common.constants,
                      .emit = p->emit,
                      .emits_norm = p->emit && p->norm.size,
                      .scatters = p->scatter.size != 0,
                      .norm_pending = p->norm_pending,
                      .lanes = shape.lanes,
                      .rows = shape.rows,
                      .tokens = shape.tokens,
                      .passes = shape.tile / (shape.clusters * shape.rows),
                      .all_tokens = p->tokens <= shape.tokens && !plan->is_batch_invariant,
                      .splits_input = shape.splits_input},
        .params = common.params,
        .bindings = common.bindings,
    };
    nib_plan_product_call(
        plan, p,
        (nib_call){NIB_SHADER(matvec, &args), .threads = shape.clusters * shape.lanes,
                   .groups = (uint64_t)NIB_DIV_UP(p->rows, shape.tile) * NIB_DIV_UP(p->tokens, shape.tokens)});
}

static void plan_matmul(nib_plan *plan, const nib_product *p) {
    nib_tile tile = nib_shape_tile(plan->gpu, uses_bytes(plan, p) ? NIB_TILE_BYTES : NIB_TILE_FLOATS, p->rows,
                                   p->tokens, p->routes.tile);
    nib_product_common common = nib_product_args(p);
    nib_matmul_args args = {
        .constants = {.product = common.constants,
                      .row_patches = tile.shape.row_parts,
                      .token_patches = tile.shape.token_parts,
                      .thread_tokens = tile.shape.token_units,
                      .step_blocks = tile.shape.step_blocks},
        .params = common.params,
        .bindings = common.bindings,
    };
    uint64_t groups = (uint64_t)NIB_DIV_UP(p->rows, tile.rows) * nib_count_token_tiles(p, tile.tokens);
    nib_plan_product_call(plan, p, (nib_call){NIB_SHADER(matmul, &args), .threads = tile.threads, .groups = groups});
}

void nib_plan_product(nib_plan *plan, const nib_product *p) {
    enum { THIN_FACTOR = 8 };
    uint32_t tokens = p->is_thin ? NIB_DIV_UP(p->tokens, THIN_FACTOR) : p->tokens;
    if (p->routes.all_experts ? !p->routes.tile : nib_is_matvec(plan, tokens))
        plan_matvec(plan, p);
    else
        plan_matmul(plan, p);
}
