// The engine's ops on Vulkan. For a few tokens a layer is five dispatches, since each writes the next one's feed.
#include "vulkan/model_ops.h"

#include "base/arith.h"
#include "base/half.h"

extern const nib_vk_shader nib_shader_embed, nib_shader_stage;

static void scratch_sizes(nib_gpu *gpu, const nib_dimensions *dims, uint32_t rows, uint32_t samples, uint64_t *sizes) {
    uint64_t queries = (uint64_t)dims->heads * dims->head_size, hidden = NIB_MAX(queries, dims->ffn_width);
    uint64_t feed_rows = rows + (nib_vk_of(gpu)->knows_fragments ? NIB_VK_MAX_TILE_TOKENS : 0); // whole tiles are read
    sizes[NIB_VK_FEED_A] = sizes[NIB_VK_FEED_B] =
        feed_rows * (NIB_DIV_UP(NIB_MAX(hidden, dims->width), 32) + 2) * 9 * 16;
    sizes[NIB_VK_QUERIES] = rows * queries * 4;
    sizes[NIB_VK_HIDDEN] = rows * hidden * 4;
    sizes[NIB_VK_PARTS] = nib_vk_parts_size(gpu, dims);
    sizes[NIB_VK_SCORES] = (uint64_t)samples * dims->vocabulary * 4;
    sizes[NIB_VK_LIST] = (uint64_t)samples * dims->vocabulary * 8;
    sizes[NIB_VK_SAMPLER_STATE] = samples * nib_vk_sampler_state_size(dims->vocabulary);
}

nib_vk_feed nib_vk_feed_for(const nib_step *step, nib_reader reader, uint32_t tokens) {
    if (!reader.matrix)
        return NIB_VK_FEED_NONE;
    if (!nib_vk_is_matvec(step->plan, tokens) && nib_vk_has_matrix_product(step->plan->gpu))
        return NIB_VK_FEED_F16;
    bool bytes = step->plan->gpu->info.features & NIB_FEATURE_INTEGER_DOT;
    for (size_t i = 0; i < reader.matrix->slab_count; i++)
        bytes &= !nib_layout_is_float(reader.matrix->slabs[i].format.layout);
    return bytes ? NIB_VK_FEED_I8 : NIB_VK_FEED_F32;
}

nib_span nib_vk_begin_feed(nib_step *step, nib_vk_feed format, bool owes_norm) {
    step->feed.scratch = step->feed.scratch == NIB_VK_FEED_A ? NIB_VK_FEED_B : NIB_VK_FEED_A;
    step->feed.format = format;
    step->feed.owes_norm = owes_norm;
    return step->memory->scratch[step->feed.scratch];
}

static void stage_rows(nib_step *step, nib_span source, nib_reader reader, bool picks) {
    if (!reader.matrix)
        return;
    uint32_t tokens = picks ? step->shape.outputs : step->shape.rows, cols = reader.matrix->cols;
    nib_vk_feed format = nib_vk_feed_for(step, reader, tokens);
    const nib_vk_tuning *tuning = &nib_vk_of(step->plan->gpu)->tuning;
    uint32_t threads = NIB_MIN(NIB_MAX(tuning->busy_threads / tokens, 256), NIB_MIN(tuning->max_threads, cols / 4));
    const char *stage = step->plan->stage;
    step->plan->stage = "norm and round";
    nib_vk_dispatch(step->plan, &(nib_vk_call){
                                    .shader = &nib_shader_stage,
                                    .threads = nib_vk_threads(step->plan, NIB_MAX(threads, 8)),
                                    .groups = tokens,
                                    .constants = {format, reader.norm.size != 0, picks},
                                    .params = {cols, nib_float_bits(step->dims->norm_epsilon)},
                                    .spans = {source, reader.norm, step->memory->outputs,
                                              [4] = nib_vk_begin_feed(step, format, false)},
                                    .bytes = 6.0 * tokens * cols,
                                });
    step->plan->stage = stage;
}

void nib_vk_stage(nib_step *step, nib_span source, nib_reader reader) {
    stage_rows(step, source, reader, false);
}

static void pick(nib_step *step, nib_reader next) {
    stage_rows(step, step->memory->residual, next, true);
}

static void embed(nib_step *step, const nib_matrix *embedding, nib_reader next) {
    const nib_step_memory *memory = step->memory;
    for (const nib_slab *slab = embedding->slabs; slab < embedding->slabs + embedding->slab_count; slab++) {
        const nib_weight_format *format = &slab->format;
        nib_vk_dispatch(step->plan,
                        &(nib_vk_call){
                            .shader = &nib_shader_embed,
                            .threads = nib_vk_threads(step->plan, format->cols / 8),
                            .groups = step->shape.rows,
                            .constants = {format->layout, format->group_size, format->scale_type, format->cols,
                                          format->row_bytes / 16},
                            .params = {slab->first_row, slab->rows, memory->history_stride, memory->page_stride},
                            .spans = {slab->span, memory->rows, memory->history, memory->pages, memory->residual},
                        });
    }
    nib_vk_stage(step, memory->residual, next);
}

// Multiplies the feed by each slab, finishing as `product` says, and hands product.y on to `next`.
static void multiply(nib_step *step, const nib_matrix *matrix, nib_vk_product product, nib_reader next) {
    product.x.span = step->memory->scratch[step->feed.scratch];
    product.input = step->feed.format;
    product.owes_norm = step->feed.owes_norm;
    product.epsilon = step->dims->norm_epsilon;
    product.alpha = 1;
    product.bias = matrix->bias;
    if (next.matrix && nib_vk_is_matvec(step->plan, product.tokens)) {
        product.emit = nib_vk_feed_for(step, next, product.tokens);
        product.norm = next.norm;
        product.feed = nib_vk_begin_feed(step, product.emit, next.norm.size != 0);
    }
    for (size_t i = 0; i < matrix->slab_count; i++) {
        product.format = &matrix->slabs[i].format;
        product.weight.span = matrix->slabs[i].span;
        product.first_row = matrix->slabs[i].first_row;
        product.rows = matrix->slabs[i].rows;
        // Slabs write apart, so none needs a barrier. Validation sees only whole bindings, and keeps those that read y.
        product.concurrent = i > 0 && product.output == NIB_VK_Y_QKV;
        (product.input == NIB_VK_FEED_F16 ? nib_vk_plan_matrix_product : nib_vk_plan_product)(step->plan, &product);
    }
    if (!product.emit)
        nib_vk_stage(step, product.y.span, next);
}

static void qkv(nib_step *step, const nib_matrix *matrix, nib_span rope, nib_span cache) {
    const nib_dimensions *dims = step->dims;
    nib_vk_product product = {
        .tokens = step->shape.rows,
        .output = NIB_VK_Y_QKV,
        .y.span = step->memory->scratch[NIB_VK_QUERIES],
        .y_stride = dims->heads * dims->head_size,
        .step_rows = step->memory->rows,
        .cache = cache,
        .rope = rope,
        .head_size = dims->head_size,
        .kv_heads = dims->kv_heads,
    };
    multiply(step, matrix, product, (nib_reader){0});
}

static void add_linear(nib_step *step, const nib_matrix *matrix, nib_reader next) {
    nib_vk_product product = {
        .tokens = step->shape.rows, .output = NIB_VK_Y_ADD, .y.span = step->memory->residual, .y_stride = matrix->rows};
    multiply(step, matrix, product, next);
}

static void glu(nib_step *step, const nib_matrix *gate, const nib_matrix *up, nib_reader next) {
    nib_vk_product product = {.tokens = step->shape.rows,
                              .output = up->rows ? NIB_TYPE_F32 : NIB_VK_Y_GLU,
                              .y.span = step->memory->scratch[NIB_VK_HIDDEN],
                              .y_stride = step->dims->ffn_width};
    if (up->rows) {
        multiply(step, gate, product, (nib_reader){0});
        product.output = NIB_VK_Y_GATED;
    }
    multiply(step, up->rows ? up : gate, product, next);
}

static void logits(nib_step *step, const nib_matrix *output) {
    nib_vk_product product = {.tokens = step->shape.outputs,
                              .output = NIB_TYPE_F32,
                              .y.span = step->memory->logits,
                              .y_stride = output->rows};
    multiply(step, output, product, (nib_reader){0});
}

const nib_model_ops nib_vulkan_model_ops = {
    .set_up = nib_vk_probe_fragments,
    .scratch_sizes = scratch_sizes,
    .embed = embed,
    .qkv = qkv,
    .attend = nib_vk_attend,
    .add_linear = add_linear,
    .glu = glu,
    .pick = pick,
    .logits = logits,
    .sample = nib_vk_sample,
};
