// Planning the product that makes queries, keys and values. It also applies rope and writes the cache, unless heads
// have norms or the cache is in q8: no workgroup of a product sees a whole head, so heads.comp then does all of that.
// Every family with gates or shared caches has such norms.
#include "ops/attention/attention.h"

#include "base/arith.h"
#include "ops/attention/shaders.h"
#include "ops/linear.h"

enum { THREADS = 128, VALUES_A_LANE = 4 };

static void finish_heads(nib_step *step, const nib_attention_settings *settings, const nib_qkv *weights,
                         nib_span source, const nib_product *p, bool is_q8) {
    uint32_t lanes = nib_pow2_ceil(p->head_size / VALUES_A_LANE), threads = nib_plan_threads(step->plan, THREADS);
    uint32_t values = p->y_stride + 2 * p->kv_heads * p->head_size, heads = step->shape.rows * (values / p->head_size);
    nib_heads_args args = {
        .constants = {.head_size = p->head_size,
                      .lanes = lanes,
                      .has_window_pages = p->has_window_pages,
                      .has_norms = weights->head_norms.size != 0,
                      .norms_values = settings->norms_values,
                      .is_q8 = is_q8},
        .params = {.rows = values,
                   .source_stride = nib_result_stride(&weights->matrix),
                   .gates_a_head = settings->gate == NIB_GATE_IN_QUERIES ? p->head_size : 0,
                   .y_stride = p->y_stride,
                   .kv_heads = p->kv_heads,
                   .heads = heads,
                   .epsilon = step->norm_epsilon},
        .bindings = {.source = source,
                     .norm_weights = weights->head_norms,
                     .y = p->y.span,
                     .step_rows = p->step_rows,
                     .cache = p->cache,
                     .rope = p->rope},
    };
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(heads, &args), .threads = threads,
                                          .groups = NIB_DIV_UP(heads, threads / lanes),
                                          .bytes = 2.0 * sizeof(float) * step->shape.rows * values});
}

nib_queries nib_op_qkv(nib_step *step, const nib_attention_settings *settings, const nib_qkv *weights,
                       const nib_layer_cache *cache, nib_activations input) {
    uint32_t query_values = settings->heads * settings->head_size;
    nib_product product = {
        .output = NIB_Y_QKV,
        .y.span = nib_step_take_rows(step, query_values),
        .y_stride = query_values,
        .step_rows = step->rows.table,
        .cache = cache->keys_and_values,
        .has_window_pages = cache->has_window_pages,
        .rope = weights->rope,
        .head_size = settings->head_size,
        .kv_heads = settings->shares_cache ? 0 : settings->kv_heads,
    };
    if (!weights->head_norms.size && !cache->is_q8) {
        nib_multiply(step, &weights->matrix, input, product, (nib_reader){0});
        return (nib_queries){.span = product.y.span};
    }
    nib_span projected = nib_op_linear(step, &weights->matrix, input);
    finish_heads(step, settings, weights, projected, &product, cache->is_q8);
    return (nib_queries){.span = product.y.span, .gates = settings->gate ? projected : (nib_span){0}};
}
