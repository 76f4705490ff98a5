// The trials of the engine's kernels: a random Llama of one layer, in a temporary GGUF file, beside a plain forward
// pass.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check/check.h"
#include "check/llama_file.h"

// Every matrix is square.
enum { WIDTH = 128, HEADS = 2, HEAD_SIZE = WIDTH / HEADS, TOKENS = 50, MATRIX_BYTES = WIDTH * WIDTH / 32 * 18 };
enum { EMBEDDING, Q, K, V, ATTENDED, GATE, UP, DOWN, OUTPUT, MATRICES, TENSORS = MATRICES + 3 };
static const float ROPE_BASE = 10000;

typedef struct tiny_model {
    uint8_t blocks[MATRICES][MATRIX_BYTES];
    float norms[TENSORS - MATRICES][WIDTH]; // ones
    float weights[MATRICES][WIDTH * WIDTH];
    double keys[TOKENS][WIDTH], values[TOKENS][WIDTH];
} tiny_model;

static void put_gguf(FILE *file, const tiny_model *m) {
    llama_put_header(file, &(llama_shape){.layers = 1,
                                          .width = WIDTH,
                                          .ffn_width = WIDTH,
                                          .heads = HEADS,
                                          .kv_heads = HEADS,
                                          .vocabulary = WIDTH,
                                          .context = 2 * TOKENS});
    fwrite(m->blocks, sizeof m->blocks, 1, file);
    fwrite(m->norms, sizeof m->norms, 1, file);
}

// The file is a draft that is never committed, so it is removed however the command ends.
static void load_from_draft(trial *t, const tiny_model *m, nib_model **model) {
    char *bytes = NULL, path[4096];
    size_t size = 0;
    FILE *memory = open_memstream(&bytes, &size);
    if (memory)
        put_gguf(memory, m);
    if (!memory || (ferror(memory) | fclose(memory)))
        cli_fail(&t->err, NIB_NO_MEMORY, "out of host memory");
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/nibble-check-%ld.gguf", folder && *folder ? folder : "/tmp", (long)getpid());
    nib_new_file *file = NULL;
    CHECK(t, cli_create_output, path, &file);
    CHECK(t, nib_new_file_write, file, bytes, size);
    CHECK(t, nib_model_open, t->gpu, nib_new_file_draft(file), NULL, model);
    cli_close_output(file);
    free(bytes);
}

static tiny_model *open_model(trial *t, uint32_t batch, cli_session *session) {
    tiny_model *m = check_alloc(t, 1, sizeof *m);
    if (!m)
        return NULL;
    for (size_t i = 0; i < MATRICES; i++)
        check_make_weight(t, COUNT(m->weights[i]), CHECK_USUAL_EXPONENT, m->blocks[i], m->weights[i]);
    for (size_t i = 0; i < COUNT(m->norms) * WIDTH; i++)
        m->norms[i / WIDTH][i % WIDTH] = 1;
    load_from_draft(t, m, &session->model);
    CHECK(t, cli_start_sequence, session, 2 * TOKENS, batch);
    for (uint32_t i = 0; i < TOKENS; i++)
        CHECK(t, nib_sequence_append, session->sequence, &(nib_token){check_random(t) % WIDTH}, 1);
    return t->err.status ? NULL : m;
}

// y += the matrix times x, which first goes through a norm if `is_normed`.
static void add_product(const float *matrix, const double *x, bool is_normed, double *y) {
    double squares = 0;
    for (size_t k = 0; k < WIDTH; k++)
        squares += x[k] * x[k];
    double factor = is_normed ? 1 / sqrt(squares / (double)WIDTH + LLAMA_NORM_EPSILON) : 1;
    for (size_t i = 0; i < (size_t)WIDTH * WIDTH; i++)
        y[i / WIDTH] += matrix[i] * x[i % WIDTH] * factor;
}

static void rotate(double *v, size_t position) {
    for (size_t i = 0; i < WIDTH; i += 2) {
        double angle = (double)position * pow(ROPE_BASE, -(double)(i % HEAD_SIZE) / (double)HEAD_SIZE), first = v[i];
        v[i] = first * cos(angle) - v[i + 1] * sin(angle);
        v[i + 1] = first * sin(angle) + v[i + 1] * cos(angle);
    }
}

static void attend(const tiny_model *m, const double *query, size_t position, double *result) {
    for (size_t head = 0; head < WIDTH; head += HEAD_SIZE) {
        double total = 0;
        for (size_t key = 0; key <= position; key++) {
            double score = 0;
            for (size_t i = head; i < head + HEAD_SIZE; i++)
                score += query[i] * m->keys[key][i] / sqrt(HEAD_SIZE);
            total += exp(score);
            for (size_t i = head; i < head + HEAD_SIZE; i++)
                result[i] += exp(score) * m->values[key][i];
        }
        for (size_t i = head; i < head + HEAD_SIZE; i++)
            result[i] /= total;
    }
}

static void forward(tiny_model *m, nib_token token, size_t position, double *logits) {
    double x[WIDTH], query[WIDTH] = {0}, attended[WIDTH] = {0}, gate[WIDTH] = {0}, up[WIDTH] = {0};
    for (size_t i = 0; i < WIDTH; i++)
        x[i] = m->weights[EMBEDDING][(size_t)token * WIDTH + i];
    add_product(m->weights[Q], x, true, query);
    add_product(m->weights[K], x, true, m->keys[position]);
    add_product(m->weights[V], x, true, m->values[position]);
    rotate(query, position);
    rotate(m->keys[position], position);
    attend(m, query, position, attended);
    add_product(m->weights[ATTENDED], attended, false, x);
    add_product(m->weights[GATE], x, true, gate);
    add_product(m->weights[UP], x, true, up);
    for (size_t i = 0; i < WIDTH; i++)
        up[i] *= gate[i] / (1 + exp(-gate[i]));
    add_product(m->weights[DOWN], up, false, x);
    add_product(m->weights[OUTPUT], x, true, logits);
}

void check_logits(trial *t, uint32_t batch) {
    cli_session session = {0};
    tiny_model *m = open_model(t, batch, &session);
    float *logits = check_alloc(t, (size_t)TOKENS * WIDTH, sizeof *logits);
    CHECK(t, nib_sequence_logits, session.sequence, 0, TOKENS, logits);
    for (size_t position = 0; m && logits && !t->err.status && position < TOKENS; position++) {
        double expected[WIDTH] = {0};
        forward(m, nib_sequence_tokens(session.sequence, &(size_t){0})[position], position, expected);
        for (size_t i = 0; i < WIDTH; i++)
            check_compare(t, logits[position * WIDTH + i], expected[i]);
    }
    cli_close(&session);
}

// Each draw has to be among the best few by the GPU's own logits, which the logprobs have to list; and all get drawn.
void check_sampler(trial *t, uint32_t top_k) {
    cli_session session = {0};
    float logits[WIDTH] = {0};
    uint32_t ranks_drawn = 0;
    open_model(t, 1, &session);
    CHECK(t, nib_sequence_logits, session.sequence, TOKENS - 1, 1, logits);
    for (uint64_t seed = 0; seed < 40 && !t->err.status; seed++) {
        nib_generate_params p = {sizeof p,        .temperature = 5,      top_k, .seed = seed,
                                 .max_tokens = 1, .alternatives = top_k, true};
        nib_token token = 0;
        nib_sequence_truncate(session.sequence, TOKENS);
        CHECK(t, nib_sequence_generate, session.sequence, &p);
        CHECK(t, nib_sequence_next, session.sequence, &(nib_outcome){0}, &token);
        uint32_t rank = 0;
        for (size_t i = 0; i < WIDTH; i++)
            rank += logits[i] > logits[token % WIDTH];
        size_t listed;
        const nib_logprob *logprobs = nib_sequence_logprobs(session.sequence, &listed);
        check_compare(t, rank + 1 < listed && logprobs[rank + 1].token == token, true);
        ranks_drawn |= 1U << rank % 32;
    }
    check_compare(t, ranks_drawn, (1U << top_k) - 1);
    cli_close(&session);
}
