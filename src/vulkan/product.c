#include "vulkan/product.h"

#include "base/arith.h"
#include "base/half.h"

extern const nib_vk_shader nib_shader_matvec, nib_shader_matmul;

// Where shaders/matvec.comp has its constants in nib_vk_call.
enum { EMIT = NIB_VK_OWN_CONSTANTS, EMITS_NORM, OWES_NORM, LANES, ROWS, TOKENS, UNROLL, PASSES, ALL_TOKENS };

bool nib_vk_is_matvec(const nib_plan *plan, uint32_t tokens) {
    return tokens <= nib_vk_of(plan->gpu)->tuning.matvec_tokens;
}

static bool uses_bytes(const nib_plan *plan, const nib_vk_product *p) {
    return plan->gpu->info.features & NIB_FEATURE_INTEGER_DOT && !nib_layout_is_float(p->format->layout) &&
           (p->input == NIB_TYPE_Q8_1 || p->input == NIB_TYPE_Q8_1_X4 || p->input == NIB_VK_FEED_I8);
}

static void shape_matvec(const nib_plan *plan, const nib_vk_product *p, nib_vk_call *call) {
    const nib_vk_tuning *tuning = &nib_vk_of(plan->gpu)->tuning;
    bool bytes = uses_bytes(plan, p);
    nib_vk_matvec_tuning want = p->tokens > 1 ? tuning->several : bytes ? tuning->bytes : tuning->floats;
    uint32_t subgroup = NIB_MAX(plan->gpu->info.subgroup_size, 1), blocks = NIB_DIV_UP(p->format->cols, 32);
    uint32_t quad_rows = p->output == NIB_VK_Y_GLU ? 8 : 4;
    uint32_t tokens = NIB_MIN(nib_pow2_ceil(p->tokens), bytes ? 8 : 4);
    uint32_t tile = p->emit ? 8 * quad_rows : NIB_MAX(want.tile, quad_rows);
    uint32_t lanes = NIB_MIN(want.lanes, nib_pow2_floor(blocks));
    lanes = NIB_MIN(lanes, 8 * subgroup); // each subgroup of a team leaves its sums in shared memory

    // As many threads as a tile can use, but no more than the device runs at once: later passes follow without a gap.
    uint32_t tiles = NIB_DIV_UP(p->rows, tile) * NIB_DIV_UP(p->tokens, tokens);
    uint32_t threads = NIB_MIN(tile / want.rows * lanes, tuning->max_threads);
    threads = NIB_MIN(threads, NIB_MAX(nib_pow2_floor(tuning->busy_threads / tiles), 128));
    threads = nib_vk_threads(plan, NIB_MAX(threads, NIB_MAX(lanes, tile / quad_rows * tokens)));
    uint32_t rows = NIB_MIN(want.rows, NIB_MAX(tile * lanes / threads, 1));
    tile = NIB_MAX(tile, threads / lanes * rows);
    while (tokens > 1 && tile * tokens * NIB_DIV_UP(lanes, subgroup) * sizeof(float) > 8192)
        tokens /= 2;
    uint32_t unroll = NIB_MIN(want.unroll, nib_pow2_ceil(NIB_DIV_UP(blocks, lanes)));

    call->shader = &nib_shader_matvec;
    call->threads = threads;
    call->groups = (uint64_t)NIB_DIV_UP(p->rows, tile) * NIB_DIV_UP(p->tokens, tokens);
    call->constants[EMIT] = p->emit;
    call->constants[EMITS_NORM] = p->emit && p->norm.size;
    call->constants[OWES_NORM] = p->owes_norm;
    call->constants[LANES] = lanes;
    call->constants[ROWS] = rows;
    call->constants[TOKENS] = tokens;
    call->constants[UNROLL] = unroll;
    call->constants[PASSES] = tile / (threads / lanes * rows);
    call->constants[ALL_TOKENS] = p->tokens <= tokens;
    call->constants[NIB_VK_WHOLE_TILES] = p->rows % tile == 0;
}

nib_vk_call nib_vk_product_call(const nib_vk_product *p) {
    const nib_weight_format *format = p->format;
    bool is_qkv = p->output == NIB_VK_Y_QKV, reads_y = p->output == NIB_VK_Y_ADD || p->output == NIB_VK_Y_GATED;
    return (nib_vk_call){
        .constants = {format->layout, format->group_size, format->scale_type, format->cols, format->row_bytes / 16,
                      p->input, p->output, p->bias.size != 0, NIB_MAX(p->head_size, 1)},
        .params = {p->rows, NIB_DIV_UP(format->cols, 32), p->tokens, p->weight.skip, p->x.skip, p->y.skip, p->y_stride,
                   p->first_row, nib_float_bits(p->alpha), nib_float_bits(p->epsilon), p->kv_heads},
        .spans = {p->weight.span, p->x.span, p->y.span, reads_y ? p->y.span : p->step_rows,
                  is_qkv    ? p->cache
                  : p->emit ? p->feed
                            : p->y.span,
                  p->bias, is_qkv ? p->rope : p->norm},
        .concurrent = p->concurrent,
        .bytes = (double)p->rows * format->row_bytes,
        .operations = 2.0 * p->rows * format->cols * p->tokens,
    };
}

void nib_vk_plan_product(nib_plan *plan, const nib_vk_product *p) {
    nib_vk_call call = nib_vk_product_call(p);
    if (nib_vk_is_matvec(plan, p->tokens)) {
        shape_matvec(plan, p, &call);
    } else {
        call.shader = &nib_shader_matmul;
        call.threads = 128;
        call.groups = (uint64_t)NIB_DIV_UP(p->rows, 64) * NIB_DIV_UP(p->tokens, 64);
    }
    nib_vk_dispatch(plan, &call);
}
