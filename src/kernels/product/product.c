#include "kernels/product/product.h"

#include "base/arith.h"
#include "base/half.h"

extern const nib_shader nib_shader_matvec, nib_shader_matmul;

// Where matvec.comp has its constants in nib_call.
enum {
    EMIT = NIB_PRODUCT_OWN_CONSTANTS,
    EMITS_NORM,
    OWES_NORM,
    LANES,
    ROWS,
    TOKENS,
    PASSES,
    ALL_TOKENS,
    SPLITS_INPUT,
    SCATTERS
};

enum { SUM_BYTES = 8192, SPLIT_BLOCK_BYTES = 36 }; // of shared memory

bool nib_is_matvec(const nib_plan *plan, uint32_t tokens) {
    return tokens <= plan->gpu->tuning.matvec_tokens;
}

static bool has_bytes(const nib_plan *plan, const nib_weight_format *format) {
    return plan->gpu->info.features & NIB_FEATURE_INTEGER_DOT && nib_weight_has_bytes(format);
}

static bool uses_bytes(const nib_plan *plan, const nib_product *p) {
    return has_bytes(plan, p->format) && (p->input == NIB_TYPE_Q8_1 || p->input == NIB_TYPE_Q8_1_X4 ||
                                          p->input == NIB_FEED_I8 || p->input == NIB_FEED_I16);
}

// A workgroup's rows, where no feed fixes them. If tiles of a modest size let the device hold every workgroup at once,
// none starts late. Otherwise small ones end most evenly.
static uint32_t free_tile(nib_matvec_tuning want, uint32_t rows, uint32_t lanes, uint32_t parts, uint32_t quad_rows) {
    uint32_t threads = NIB_MAX(lanes, want.threads);
    uint32_t step = NIB_MAX(nib_pow2_ceil(threads / lanes) * want.rows, quad_rows);
    uint32_t tile = NIB_ROUND_UP(NIB_DIV_UP(rows, NIB_MAX(want.resident / threads, 1)), step);
    return tile <= want.threads / 2 && (uint64_t)tile * parts * sizeof(float) <= SUM_BYTES
               ? tile
               : NIB_MAX(want.tile, quad_rows);
}

// The fewest lanes that cover a row in the fewest rounds.
static uint32_t count_lanes(const nib_plan *plan, uint32_t blocks, uint32_t most) {
    uint32_t subgroup = NIB_MAX(plan->gpu->info.subgroup_size, 1);
    most = NIB_MIN(most, 16 * subgroup); // each subgroup of a team leaves its sums in shared memory
    most = NIB_MIN(most, nib_plan_threads(plan, most));
    if (NIB_MIN(blocks, most) <= subgroup || subgroup < 8)
        return NIB_MIN(most, nib_pow2_ceil(blocks));
    return NIB_ROUND_UP(NIB_DIV_UP(blocks, NIB_DIV_UP(blocks, most)), subgroup);
}

// See split.glsl: a team has to be as wide as a row.
static bool can_split(const nib_plan *plan, const nib_product *p) {
    uint32_t blocks = NIB_DIV_UP(p->format->cols, 32);
    return p->tokens == 1 && blocks > 0 && has_bytes(plan, p->format) &&
           count_lanes(plan, blocks, plan->gpu->tuning.split.lanes) >= blocks &&
           blocks * SPLIT_BLOCK_BYTES + SUM_BYTES * 5 / 4 <= plan->gpu->info.max_shared_bytes;
}

static void shape_matvec(const nib_plan *plan, const nib_product *p, nib_call *call) {
    const nib_tuning *tuning = &plan->gpu->tuning;
    bool bytes = uses_bytes(plan, p);
    bool splits = !bytes && can_split(plan, p);
    nib_matvec_tuning want = p->tokens > 1 ? tuning->several : bytes ? tuning->bytes : tuning->floats;
    if (splits) // a feed's tiles are small, and too many to share out evenly in large workgroups
        want = p->emit ? tuning->bytes : tuning->split;
    want.threads = NIB_MIN(want.threads, plan->gpu->info.max_invocations);
    uint32_t subgroup = NIB_MAX(plan->gpu->info.subgroup_size, 1), quad_rows = p->output == NIB_Y_GLU ? 8 : 4;
    uint32_t tokens = NIB_MIN(nib_pow2_ceil(p->tokens), bytes ? 8 : 4);
    uint32_t lanes = count_lanes(plan, NIB_DIV_UP(p->format->cols, 32), want.lanes);
    lanes = NIB_MAX(lanes, 1); // it is already, but static analysis cannot see that
    uint32_t parts = NIB_DIV_UP(lanes, subgroup);
    uint32_t tile = p->emit ? 8 * quad_rows : free_tile(want, p->rows, lanes, parts, quad_rows);

    // As many teams as a tile can use, but no more than the device runs at once: later passes follow without a gap.
    uint32_t tiles = NIB_MAX(NIB_DIV_UP(p->rows, tile) * NIB_DIV_UP(p->tokens, tokens), 1);
    uint32_t threads =
        NIB_MIN(NIB_MAX(want.resident / tiles, want.threads), nib_plan_threads(plan, tuning->max_threads));
    threads = NIB_MIN(threads, 256 * subgroup); // reduce.glsl has 16 bytes of shared memory for each subgroup
    uint32_t teams = nib_pow2_floor(NIB_MIN(threads / lanes, tile / want.rows));
    while (teams * lanes < NIB_MAX(subgroup, tile / quad_rows * tokens) &&
           2 * teams * lanes <= plan->gpu->info.max_invocations)
        teams *= 2;
    // IQ4 is bound by arithmetic, so where a team has many rows it pays to sum them in fewer passes.
    if (p->format->form % 16 == NIB_CODES_TABLE && tile / teams >= 32)
        want.rows = NIB_MAX(want.rows, 4);
    uint32_t rows = nib_pow2_floor(NIB_MIN(want.rows, tile / teams));
    tile = NIB_ROUND_UP(tile, teams * rows);
    threads = teams * lanes;
    while (tokens > 1 && (tile / quad_rows * tokens > threads || tile * tokens * parts * sizeof(float) > SUM_BYTES))
        tokens /= 2;

    call->shader = &nib_shader_matvec;
    call->threads = threads;
    call->groups = (uint64_t)NIB_DIV_UP(p->rows, tile) * NIB_DIV_UP(p->tokens, tokens);
    call->constants[EMIT] = p->emit;
    call->constants[EMITS_NORM] = p->emit && p->norm.size;
    call->constants[OWES_NORM] = p->owes_norm;
    call->constants[LANES] = lanes;
    call->constants[ROWS] = rows;
    call->constants[TOKENS] = tokens;
    call->constants[PASSES] = tile / (teams * rows);
    call->constants[ALL_TOKENS] = p->tokens <= tokens;
    call->constants[SPLITS_INPUT] = splits && 32 * lanes >= p->format->cols && threads % 8 == 0;
    call->constants[SCATTERS] = p->scatter.size != 0;
    call->constants[NIB_PRODUCT_WHOLE_TILES] = p->rows % tile == 0;
}

nib_call nib_product_call(const nib_product *p) {
    const nib_weight_format *format = p->format;
    bool is_qkv = p->output == NIB_Y_QKV, reads_y = p->output == NIB_Y_ADD || p->output == NIB_Y_GATED;
    return (nib_call){
        .constants = {format->form, format->group_size, format->scale_type, format->cols, format->row_bytes / 16,
                      p->input, p->output, p->bias.size != 0, NIB_MAX(p->head_size, 1),
                      [NIB_PRODUCT_GATHERS] = p->gather.size != 0, p->is_gelu},
        .params = {p->rows, NIB_DIV_UP(format->cols, 32), p->tokens, p->weight.skip, p->x.skip, p->y.skip, p->y_stride,
                   p->first_row, nib_float_bits(p->alpha), nib_float_bits(p->epsilon), p->kv_heads},
        .spans = {p->weight.span, p->x.span, p->y.span, reads_y ? p->y.span : p->step_rows,
                  is_qkv    ? p->cache
                  : p->emit ? p->feed
                            : p->y.span,
                  p->bias, is_qkv ? p->rope : p->norm, p->gather.size ? p->gather : p->scatter},
        .concurrent = p->concurrent,
        .bytes = (double)p->rows * format->row_bytes,
        .operations = 2.0 * p->rows * format->cols * p->tokens,
    };
}

void nib_plan_product(nib_plan *plan, const nib_product *p) {
    nib_call call = nib_product_call(p);
    if (nib_is_matvec(plan, p->tokens)) {
        shape_matvec(plan, p, &call);
    } else {
        call.shader = &nib_shader_matmul;
        call.threads = 128;
        call.groups = (uint64_t)NIB_DIV_UP(p->rows, 64) * NIB_DIV_UP(p->tokens, 64);
    }
    nib_plan_call(plan, &call);
}
