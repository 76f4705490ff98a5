#include "check/llama_file.h"

#include <stdlib.h>
#include <string.h>

#include "common/report.h"

enum {
    GGUF_VERSION = 3,
    GGUF_U32 = 4,
    GGUF_F32 = 6,
    GGUF_STRING = 8,
    GGML_F32 = 0,
    GGML_Q4_0 = 2,
    GGUF_ALIGNMENT = 32
};
enum { BLOCK_VALUES = 32, BLOCK_BYTES = 18, LAYER_MATRICES = 7, LAYER_NORMS = 2 };

static void put_number(FILE *file, uint64_t number, size_t size) {
    for (size_t i = 0; i < size; i++)
        fputc((int)(number >> 8 * i & 255), file);
}

static void put_name(FILE *file, const char *first, const char *second) {
    put_number(file, strlen(first) + strlen(second), 8);
    fprintf(file, "%s%s", first, second);
}

// A norm has 0 rows, and a tensor outside the layers the layer -1.
static void put_tensor(FILE *file, int layer, const char *name, uint32_t cols, uint32_t rows, uint64_t *offset) {
    char whole[64];
    snprintf(whole, sizeof whole, "blk.%d.%s", layer, name);
    put_name(file, layer < 0 ? name : whole, ".weight");
    put_number(file, rows ? 2 : 1, 4);
    put_number(file, cols, 8);
    if (rows)
        put_number(file, rows, 8);
    put_number(file, rows ? GGML_Q4_0 : GGML_F32, 4);
    put_number(file, *offset, 8);
    *offset += rows ? (uint64_t)rows * cols / BLOCK_VALUES * BLOCK_BYTES : cols * sizeof(float);
}

static void put_keys(FILE *file, const llama_shape *s) {
    const struct {
        const char *key;
        uint32_t value;
    } sizes[] = {{"block_count", s->layers},         {"context_length", s->context},
                 {"embedding_length", s->width},     {"feed_forward_length", s->ffn_width},
                 {"attention.head_count", s->heads}, {"attention.head_count_kv", s->kv_heads}};
    put_number(file, COUNT(sizes) + 2, 8);
    put_name(file, "general.", "architecture");
    put_number(file, GGUF_STRING, 4);
    put_name(file, "llama", "");
    put_name(file, "llama.", "attention.layer_norm_rms_epsilon");
    put_number(file, GGUF_F32, 4);
    fwrite(&(float){LLAMA_NORM_EPSILON}, sizeof(float), 1, file);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        put_name(file, "llama.", sizes[i].key);
        put_number(file, GGUF_U32, 4);
        put_number(file, sizes[i].value, 4);
    }
}

uint64_t llama_put_header(FILE *file, const llama_shape *s) {
    uint32_t width = s->width, kv_width = width / s->heads * s->kv_heads;
    uint64_t offset = 0;
    fputs("GGUF", file);
    put_number(file, GGUF_VERSION, 4);
    put_number(file, (uint64_t)s->layers * (LAYER_MATRICES + LAYER_NORMS) + 3, 8);
    put_keys(file, s);
    put_tensor(file, -1, "token_embd", width, s->vocabulary, &offset);
    for (int layer = 0; layer < (int)s->layers; layer++) {
        put_tensor(file, layer, "attn_q", width, width, &offset);
        put_tensor(file, layer, "attn_k", width, kv_width, &offset);
        put_tensor(file, layer, "attn_v", width, kv_width, &offset);
        put_tensor(file, layer, "attn_output", width, width, &offset);
        put_tensor(file, layer, "ffn_gate", width, s->ffn_width, &offset);
        put_tensor(file, layer, "ffn_up", width, s->ffn_width, &offset);
        put_tensor(file, layer, "ffn_down", s->ffn_width, width, &offset);
    }
    put_tensor(file, -1, "output", width, s->vocabulary, &offset);
    uint64_t matrix_bytes = offset;
    for (int layer = 0; layer < (int)s->layers; layer++) {
        put_tensor(file, layer, "attn_norm", width, 0, &offset);
        put_tensor(file, layer, "ffn_norm", width, 0, &offset);
    }
    put_tensor(file, -1, "output_norm", width, 0, &offset);
    for (long at = ftell(file); at % GGUF_ALIGNMENT; at++)
        fputc(0, file);
    return matrix_bytes;
}

// The matrices repeat so many blocks. It is a prime, so that no two nearby rows are the same.
enum { POOL_BLOCKS = 65521 };

static const char FILE_NAME[] = "random.gguf";

typedef struct random_file {
    char *header;
    size_t header_bytes;
    uint64_t matrix_bytes, norm_bytes;
    uint8_t pool[POOL_BLOCKS * BLOCK_BYTES];
    float ones[BLOCK_VALUES];
} random_file;

static nib_status open_file(void *user, const char *path, void **file, uint64_t *size, nib_error *err) {
    const random_file *f = user;
    (void)err;
    *file = strcmp(path, FILE_NAME) == 0 ? user : NULL;
    *size = f->header_bytes + f->matrix_bytes + f->norm_bytes;
    return NIB_OK;
}

// Reads from a stretch of `length` bytes that repeats a pattern.
static size_t read_pattern(const void *pattern, size_t period, uint64_t length, uint64_t offset, void *bytes,
                           size_t size) {
    size_t start = (size_t)(offset % period), count = size < period - start ? size : period - start;
    count = count < length - offset ? count : (size_t)(length - offset);
    memcpy(bytes, (const char *)pattern + start, count);
    return count;
}

static nib_status read_file(void *user, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                            nib_error *err) {
    const random_file *f = file;
    uint64_t norms_at = f->header_bytes + f->matrix_bytes;
    (void)user;
    (void)err;
    if (offset < f->header_bytes)
        *count = read_pattern(f->header, f->header_bytes, f->header_bytes, offset, bytes, size);
    else if (offset < norms_at)
        *count = read_pattern(f->pool, sizeof f->pool, f->matrix_bytes, offset - f->header_bytes, bytes, size);
    else
        *count = read_pattern(f->ones, sizeof f->ones, f->norm_bytes, offset - norms_at, bytes, size);
    return NIB_OK;
}

// Each scale is 2^-8 with a random sign, which gives a row of 4,096 weights about unit length.
static void fill_patterns(random_file *f) {
    enum { SCALE_HIGH_BYTE = 0x1C, SIGN_BIT = 0x80 };
    uint64_t state = 1;
    for (size_t i = 0; i < sizeof f->pool; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U; // Knuth's generator
        uint8_t random = (uint8_t)(state >> 56);
        f->pool[i] = i % BLOCK_BYTES == 0 ? 0 : i % BLOCK_BYTES == 1 ? SCALE_HIGH_BYTE | (random & SIGN_BIT) : random;
    }
    for (size_t i = 0; i < COUNT(f->ones); i++)
        f->ones[i] = 1;
}

static nib_status open_from(nib_gpu *gpu, random_file *f, const llama_shape *shape, nib_model **model, nib_error *err) {
    FILE *memory = open_memstream(&f->header, &f->header_bytes);
    if (memory)
        f->matrix_bytes = llama_put_header(memory, shape);
    if (!memory || (ferror(memory) | fclose(memory)))
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    f->norm_bytes = ((uint64_t)shape->layers * LAYER_NORMS + 1) * shape->width * sizeof(float);
    fill_patterns(f);
    nib_source_callbacks callbacks = {
        .struct_size = sizeof callbacks, .user = f, .open = open_file, .read = read_file, .is_thread_safe = true};
    nib_source *source;
    TRY(nib_source_from_callbacks(&callbacks, &source, err));
    nib_model_options options = {.struct_size = sizeof options, .source = source};
    nib_status status = nib_model_open(gpu, FILE_NAME, &options, model, err);
    nib_source_destroy(source);
    return status;
}

nib_status llama_open_random(nib_gpu *gpu, const llama_shape *shape, nib_model **model, nib_error *err) {
    random_file *f = calloc(1, sizeof *f);
    if (!f)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    nib_status status = open_from(gpu, f, shape, model, err);
    free(f->header);
    free(f);
    return status;
}
