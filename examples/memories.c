// Finds a character's memories that bear most on what the player says. They are embedded once and kept on the GPU,
// where a mat-vec gives each one's cosine with the question, and top-k picks the best.
//
//   memories EMBEDDING_MODEL_FILE_OR_FOLDER "Who owes me money?"
#include <nibble/embed.h>
#include <nibble/kernels.h>
#include <nibble/sort.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const MEMORIES[] = {
    "The blacksmith borrowed forty gold pieces from me and never paid them back.",
    "A dragon flew over the northern pass three nights ago.",
    "My daughter is to marry the miller's son in the spring.",
    "The well behind the inn has run dry.",
    "Wolves took two of my sheep last winter.",
    "The king's tax collector comes at every new moon.",
};
enum { COUNT = sizeof MEMORIES / sizeof *MEMORIES, BEST = 2 };
enum { STORED, QUESTION, COSINES, BEST_COSINES, BEST_INDICES, SCRATCH, BUFFERS };

static nib_error err;
static nib_gpu *gpu;
static nib_buffer *buffers[BUFFERS];

static void check(nib_status status) {
    if (status) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
}

static nib_span new_span(size_t which, uint64_t size) {
    check(nib_buffer_create(gpu, size, &buffers[which], &err));
    return nib_buffer_span(buffers[which]);
}

// The mat-vec's matrix is f16. For values from -1 to 1, scaling by 2^-112 puts a float's bits where a half has them.
static uint16_t to_half(float value) {
    uint32_t bits;
    value *= 0x1p-112F;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits >> 16 & 0x8000) | ((bits & 0x7FFFFFFF) + 0x1000) >> 13);
}

static void find_best(nib_span stored, nib_span question, uint32_t size, uint32_t *best) {
    nib_matvec_params product = {.struct_size = sizeof product,
                                 .a = stored,
                                 .x = question,
                                 .y = new_span(COSINES, COUNT * sizeof(float)),
                                 .rows = COUNT,
                                 .cols = size};
    nib_top_k_params top = {.struct_size = sizeof top,
                            .keys = product.y,
                            .top_keys = new_span(BEST_COSINES, BEST * sizeof(float)),
                            .top_indices = new_span(BEST_INDICES, BEST * sizeof(uint32_t)),
                            .count = COUNT,
                            .k = BEST,
                            .key_type = NIB_KEY_F32};
    uint64_t scratch_size;
    check(nib_top_k_scratch_size(gpu, &top, &scratch_size, &err));
    top.scratch = new_span(SCRATCH, scratch_size);
    nib_cmd *cmd;
    check(nib_cmd_create(gpu, &cmd, &err));
    check(nib_cmd_matvec(cmd, &product, &err));
    check(nib_cmd_barrier(cmd, &err));
    check(nib_cmd_top_k(cmd, &top, &err));
    check(nib_cmd_submit(cmd, &err));
    check(nib_cmd_wait(cmd, &err));
    check(nib_gpu_read(gpu, top.top_indices, best, BEST * sizeof *best, &err));
    nib_cmd_destroy(cmd);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: memories EMBEDDING_MODEL QUESTION\n", stderr);
        return 2;
    }
    nib_model *model;
    nib_tokenizer *tokenizer;
    nib_context *context;
    check(nib_gpu_open(NULL, &gpu, &err));
    check(nib_model_open(gpu, argv[1], NULL, &model, &err));
    check(nib_tokenizer_open(argv[1], &tokenizer, &err));
    check(
        nib_context_create(model, &(nib_context_options){sizeof(nib_context_options), .embeds = true}, &context, &err));
    for (size_t i = 0; i <= COUNT; i++) {
        nib_embed_input input = {sizeof input, .text = i < COUNT ? MEMORIES[i] : argv[2], .cuts = true};
        check(nib_embed_add(context, tokenizer, &input, NULL, &err));
    }

    // A game would poll, and take each with nib_embed_take.
    size_t size = nib_model_get_info(model)->embedding_size;
    float *vector = calloc(size, sizeof *vector);
    uint16_t *halves = calloc(COUNT * size, sizeof *halves);
    if (!vector || !halves)
        abort();
    for (size_t i = 0; i <= COUNT; i++) {
        check(nib_embed_next(context, vector, size, &err));
        for (size_t k = 0; i < COUNT && k < size; k++)
            halves[i * size + k] = to_half(vector[k]);
    }
    nib_span stored = new_span(STORED, COUNT * size * sizeof *halves),
             question = new_span(QUESTION, size * sizeof *vector);
    check(nib_gpu_write(gpu, stored, halves, COUNT * size * sizeof *halves, &err));
    check(nib_gpu_write(gpu, question, vector, size * sizeof *vector, &err));
    uint32_t best[BEST];
    find_best(stored, question, (uint32_t)size, best);
    for (size_t i = 0; i < BEST; i++)
        puts(MEMORIES[best[i]]);

    free(halves);
    free(vector);
    for (size_t i = 0; i < BUFFERS; i++)
        nib_buffer_destroy(buffers[i]);
    nib_context_destroy(context);
    nib_tokenizer_close(tokenizer);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return 0;
}
