// Planning the engine's ops. For a few tokens a layer is five dispatches, since each writes the next one's feed.
#include "ops/feeds.h"

#include "base/arith.h"
#include "ops/attention/shaders.h"
#include "ops/shaders.h"

void nib_scratch_sizes(nib_gpu *gpu, const nib_dimensions *dims, uint32_t rows, uint32_t samples, uint64_t *sizes) {
    uint64_t queries = (uint64_t)dims->heads * dims->head_size,
             hidden = NIB_MAX(NIB_MAX(queries, dims->ffn_width), dims->width);
    uint64_t feed_rows = rows + (gpu->knows_fragments ? NIB_MAX_TILE_TOKENS : 0); // whole tiles are read
    sizes[NIB_SCRATCH_FEED_A] = sizes[NIB_SCRATCH_FEED_B] = feed_rows * nib_activation_row_bytes(hidden);
    sizes[NIB_SCRATCH_QUERIES] = rows * queries * 4;
    sizes[NIB_SCRATCH_HIDDEN] = rows * NIB_MAX(hidden, queries + 2 * (uint64_t)dims->kv_heads * dims->head_size) * 4;
    sizes[NIB_SCRATCH_PARTS] = nib_parts_size(gpu, dims);
    sizes[NIB_SCRATCH_SCORES] = (uint64_t)samples * dims->vocabulary * 4;
    sizes[NIB_SCRATCH_LIST] = (uint64_t)samples * dims->vocabulary * 8;
    sizes[NIB_SCRATCH_SAMPLER_STATE] = samples * nib_sampler_state_size(dims->vocabulary);
}

// One token is bound by memory, which leaves time for twice the digits. Several are not.
static nib_activation_format wanted_feed(const nib_step *step, nib_reader reader, uint32_t tokens) {
    if (!reader.matrix)
        return NIB_ACT_NONE;
    if (!nib_is_matvec(step->plan, tokens) && nib_has_matrix_product(step->plan->gpu))
        return NIB_ACT_F16;
    bool bytes = step->plan->gpu->info.features & NIB_FEATURE_INTEGER_DOT;
    for (size_t i = 0; i < reader.matrix->slab_count; i++)
        bytes &= nib_weight_has_bytes(&reader.matrix->slabs[i].format);
    return !bytes ? NIB_ACT_F32 : tokens == 1 ? NIB_ACT_I16 : NIB_ACT_I8;
}

static nib_span order_of(nib_reader reader) {
    return reader.matrix ? reader.matrix->slabs[0].order.sources : (nib_span){0};
}

// A scattered block has many writers, so none can round it. For one token the reader does that as it loads.
nib_activation_format nib_feed_for(const nib_step *step, nib_reader reader, uint32_t tokens) {
    if (order_of(reader).size)
        return tokens == 1 ? NIB_ACT_F32 : NIB_ACT_NONE;
    return wanted_feed(step, reader, tokens);
}

nib_span nib_begin_feed(nib_step *step, nib_reader reader, nib_activation_format format, bool owes_norm) {
    step->feed.scratch = step->feed.scratch == NIB_SCRATCH_FEED_A ? NIB_SCRATCH_FEED_B : NIB_SCRATCH_FEED_A;
    step->feed.format = format;
    step->feed.owes_norm = owes_norm;
    step->feed.norm = reader.norm;
    step->feed.order = order_of(reader);
    return step->memory->scratch[step->feed.scratch];
}

// `added_norm`, unless it is empty, is for the hidden rows, which are first added to the source.
static void stage_rows(nib_step *step, nib_span source, nib_reader reader, bool picks, nib_span added_norm) {
    if (!reader.matrix && !added_norm.size)
        return;
    uint32_t tokens = picks ? step->shape.outputs : step->shape.rows;
    uint32_t cols = reader.matrix ? reader.matrix->cols : step->dims->width;
    nib_activation_format format = wanted_feed(step, reader, tokens);
    nib_span feed = nib_begin_feed(step, reader, format, false), none = {0};
    const nib_tuning *tuning = &step->plan->gpu->tuning;
    uint32_t threads = NIB_MIN(NIB_MAX(tuning->busy_threads / tokens, 256), NIB_MIN(tuning->max_threads, cols / 4));
    bool adds = added_norm.size != 0;
    const char *stage = step->plan->stage;
    step->plan->stage = "norm and round";
    nib_stage_args args = {
        .constants = {.emit = format,
                      .has_norm = reader.norm.size != 0,
                      .picks = picks,
                      .gathers = order_of(reader).size != 0,
                      .adds = adds},
        .params = {.cols = cols, .epsilon = step->dims->norm_epsilon},
        .bindings = {.source = source,
                     .norm_weights = reader.norm,
                     .outputs = step->memory->outputs,
                     .added = adds ? step->memory->scratch[NIB_SCRATCH_HIDDEN] : none,
                     .emitted = feed,
                     .added_weights = added_norm,
                     .total = adds ? source : feed,
                     .order = order_of(reader)},
    };
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(stage, &args), .threads = nib_plan_threads(step->plan, NIB_MAX(threads, 8)),
                              .groups = tokens, .bytes = 6.0 * tokens * cols});
    step->plan->stage = stage;
}

void nib_stage_feed(nib_step *step, nib_span source, nib_reader reader) {
    stage_rows(step, source, reader, false, (nib_span){0});
}

void nib_op_pick(nib_step *step, nib_reader next) {
    stage_rows(step, step->memory->residual, next, true, (nib_span){0});
}

void nib_op_embed(nib_step *step, const nib_matrix *embedding, nib_reader next) {
    const nib_step_memory *memory = step->memory;
    for (const nib_slab *slab = embedding->slabs; slab < embedding->slabs + embedding->slab_count; slab++) {
        nib_embed_args args = {
            .constants = nib_weight_constants_of(&slab->format),
            .params = {.first_token = slab->first_row,
                       .tokens = slab->rows,
                       .history_stride = memory->history_stride,
                       .page_stride = memory->page_stride,
                       .gain = step->dims->embedding_gain},
            .bindings = {.weight = slab->span,
                         .rows = memory->rows,
                         .history = memory->history,
                         .pages = memory->pages,
                         .residual = memory->residual},
        };
        nib_plan_call(step->plan, &(nib_call){NIB_SHADER(embed, &args),
                                              .threads = nib_plan_threads(step->plan, slab->format.cols / 8),
                                              .groups = step->shape.rows});
    }
    nib_stage_feed(step, memory->residual, next);
}

// Joined matrices nearly always have one order. Where they do not, their input, the residual, is staged again.
static bool take_feed(nib_step *step, const nib_matrix *matrix, nib_slab *slab, nib_product *product) {
    nib_span order = slab->order.sources;
    bool differs = order.size != step->feed.order.size || order.offset != step->feed.order.offset;
    if (differs)
        nib_stage_feed(step, step->memory->residual,
                       (nib_reader){&(nib_matrix){slab, 1, slab->rows, matrix->cols}, step->feed.norm});
    product->x.span = step->memory->scratch[step->feed.scratch];
    product->input = step->feed.format;
    product->norm_pending = step->feed.owes_norm;
    return differs;
}

// Multiplies the feed by each slab, finishing as `product` says, and hands product.y on to `next`.
static void multiply(nib_step *step, const nib_matrix *matrix, nib_product product, nib_reader next) {
    take_feed(step, matrix, matrix->slabs, &product);
    product.epsilon = step->dims->norm_epsilon;
    product.alpha = 1;
    product.bias = matrix->bias;
    if (next.matrix && nib_is_matvec(step->plan, product.tokens))
        product.emit = nib_feed_for(step, next, product.tokens);
    if (product.emit) {
        product.norm = next.norm;
        product.scatter = next.matrix->slabs[0].order.places;
        product.emitted = nib_begin_feed(step, next, product.emit, next.norm.size != 0);
    }
    for (size_t i = 0; i < matrix->slab_count; i++) {
        bool restaged = !product.emit && take_feed(step, matrix, &matrix->slabs[i], &product);
        product.format = &matrix->slabs[i].format;
        product.weight.span = matrix->slabs[i].span;
        product.first_row = matrix->slabs[i].first_row;
        product.rows = matrix->slabs[i].rows;
        // Slabs write apart, so none needs a barrier. Validation sees only whole bindings, and keeps those that read y.
        product.concurrent = i > 0 && !restaged && product.output == NIB_Y_QKV;
        (product.input == NIB_ACT_F16 ? nib_plan_matrix_product : nib_plan_product)(step->plan, &product);
    }
    if (!product.emit)
        nib_stage_feed(step, product.y.span, next);
}

static void multiply_to_hidden(nib_step *step, const nib_matrix *matrix) {
    nib_product product = {.tokens = step->shape.rows,
                           .output = NIB_Y_F32,
                           .y.span = step->memory->scratch[NIB_SCRATCH_HIDDEN],
                           .y_stride = matrix->rows};
    multiply(step, matrix, product, (nib_reader){0});
}

static void finish_heads(nib_step *step, uint32_t rows, nib_span norms, const nib_product *p) {
    uint32_t lanes = nib_pow2_ceil(p->head_size / 4), threads = nib_plan_threads(step->plan, 128);
    uint32_t heads = p->tokens * (rows / p->head_size);
    nib_heads_args args = {
        .constants = {.head_size = p->head_size, .lanes = lanes},
        .params = {.rows = rows,
                   .y_stride = p->y_stride,
                   .kv_heads = p->kv_heads,
                   .heads = heads,
                   .epsilon = step->dims->norm_epsilon},
        .bindings = {.source = step->memory->scratch[NIB_SCRATCH_HIDDEN],
                     .norm_weights = norms,
                     .y = p->y.span,
                     .step_rows = p->step_rows,
                     .cache = p->cache,
                     .rope = p->rope},
    };
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(heads, &args), .threads = threads,
                              .groups = NIB_DIV_UP(heads, threads / lanes), .bytes = 8.0 * p->tokens * rows});
}

void nib_op_qkv(nib_step *step, const nib_matrix *matrix, nib_span head_norms, nib_span rope, nib_span cache) {
    const nib_dimensions *dims = step->dims;
    nib_product product = {
        .tokens = step->shape.rows,
        .output = NIB_Y_QKV,
        .y.span = step->memory->scratch[NIB_SCRATCH_QUERIES],
        .y_stride = dims->heads * dims->head_size,
        .step_rows = step->memory->rows,
        .cache = cache,
        .rope = rope,
        .head_size = dims->head_size,
        .kv_heads = dims->kv_heads,
    };
    if (head_norms.size) {
        multiply_to_hidden(step, matrix);
        finish_heads(step, matrix->rows, head_norms, &product);
    } else {
        multiply(step, matrix, product, (nib_reader){0});
    }
}

void nib_op_add_linear(nib_step *step, const nib_matrix *matrix, nib_span norm, nib_reader next) {
    nib_product product = {
        .tokens = step->shape.rows, .output = NIB_Y_ADD, .y.span = step->memory->residual, .y_stride = matrix->rows};
    if (norm.size) {
        multiply_to_hidden(step, matrix);
        stage_rows(step, step->memory->residual, next, false, norm);
    } else {
        multiply(step, matrix, product, next);
    }
}

void nib_op_glu(nib_step *step, const nib_matrix *gate, const nib_matrix *up, nib_reader next) {
    nib_product product = {.tokens = step->shape.rows,
                           .output = up->rows ? NIB_Y_GATED : NIB_Y_GLU,
                           .y.span = step->memory->scratch[NIB_SCRATCH_HIDDEN],
                           .y_stride = step->dims->ffn_width,
                           .is_gelu = step->dims->is_gelu};
    if (up->rows)
        multiply_to_hidden(step, gate);
    multiply(step, up->rows ? up : gate, product, next);
}

void nib_op_logits(nib_step *step, const nib_matrix *output) {
    nib_product product = {
        .tokens = step->shape.outputs, .output = NIB_Y_F32, .y.span = step->memory->logits, .y_stride = output->rows};
    multiply(step, output, product, (nib_reader){0});
}
