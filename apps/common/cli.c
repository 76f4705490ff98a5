#include "common/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hub/hub.h"

enum { MAX_TEXT_BYTES = 1 << 30 };

// Messages quote arguments, which may hold anything.
static void print_line(const char *message) {
    fputs("nibble: ", stderr);
    for (const unsigned char *c = (const unsigned char *)message; *c; c++)
        fputc(*c < 0x20 || *c == 0x7F ? '?' : *c, stderr);
    fputc('\n', stderr);
}

int cli_wrong_call(const char *format, ...) {
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    print_line(message);
    return EXIT_WRONG_CALL;
}

int cli_report(const nib_error *err) {
    print_line(err->message);
    return EXIT_FAILED;
}

nib_status cli_fail(nib_error *err, nib_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    return err->status = status;
}

static nib_status read_all(FILE *file, const char *name, char **text, size_t *length, nib_error *err) {
    for (size_t capacity = 1 << 16; capacity <= MAX_TEXT_BYTES; capacity *= 2) {
        char *grown = realloc(*text, capacity + 1);
        if (!grown)
            return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
        *text = grown;
        memset(grown + *length, 0, capacity + 1 - *length);
        *length += fread(grown + *length, 1, capacity - *length, file);
        if (ferror(file))
            return cli_fail(err, NIB_IO_ERROR, "could not read %s: %s", name, strerror(errno));
        if (feof(file))
            return NIB_OK;
    }
    return cli_fail(err, NIB_UNSUPPORTED, "%s holds 1 GiB or more", name);
}

nib_status cli_read(const char *path, char **text, size_t *length, nib_error *err) {
    *text = NULL;
    *length = 0;
    if (!path)
        return read_all(stdin, "standard input", text, length, err);
    FILE *file = fopen(path, "rb");
    if (!file)
        return cli_fail(err, NIB_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    nib_status status = read_all(file, path, text, length, err);
    fclose(file);
    return status;
}

nib_status cli_clean_text(char *text, size_t *length, const char *name, nib_error *err) {
    if (strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s is UTF-16: it needs to be saved as UTF-8", name);
    if (strlen(text) != *length)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s holds a NUL byte: it needs to be UTF-8 text", name);
    *length = 0;
    for (const char *c = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0); *c; c++)
        if (c[0] != '\r' || c[1] != '\n')
            text[(*length)++] = *c;
    text[*length] = '\0';
    return NIB_OK;
}

nib_status cli_flush_stdout(nib_error *err) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_fail(err, NIB_IO_ERROR, "could not write to standard output: %s", strerror(errno));
    return NIB_OK;
}

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

size_t cli_common_prefix(const nib_token *a, size_t a_count, const nib_token *b, size_t b_count) {
    size_t count = 0;
    while (count < a_count && count < b_count && a[count] == b[count])
        count++;
    return count;
}

uint32_t cli_context_tokens(const nib_model_info *info, uint32_t asked, uint64_t wanted) {
    return asked ? asked : wanted < info->trained_context ? (uint32_t)wanted : info->trained_context;
}

cli_option *cli_gpu_table(cli_gpu *s) {
    nib_gpu_options *o = &s->options;
    const cli_option table[COUNT(s->table)] = {
        {"--backend", "vulkan|webgpu", CLI_CHOICE, &s->backend, "the API that reaches the GPU (vulkan)"},
        {"--device", "N", CLI_U32, &o->device, "as 'nibble devices' numbers them (0)"},
        {"--no-subgroups", NULL, CLI_FLAG, &s->no_subgroups, "switch off the variants that use subgroups"},
        {"--no-integer-dot", NULL, CLI_FLAG, &s->no_integer_dot, "... packed dot products, and so integer activations"},
        {"--no-matrix", NULL, CLI_FLAG, &s->no_matrix, "... cooperative matrices, and so f16 operands"},
        {"--no-f16", NULL, CLI_FLAG, &s->no_f16, "... WebGPU's f16"},
        {"--max-binding", "BYTES", CLI_U64, &o->max_binding_bytes, "lower one of the device's limits"},
        {"--max-buffer", "BYTES", CLI_U64, &o->max_buffer_bytes, "..."},
        {"--max-memory", "BYTES", CLI_U64, &o->max_memory_bytes, "..."},
        {"--max-shared", "BYTES", CLI_U32, &o->max_shared_bytes, "..."},
        {"--max-invocations", "N", CLI_U32, &o->max_invocations, "..."},
        {"--max-workgroups", "N", CLI_U32, &o->max_workgroups, "..."},
    };
    return memcpy(s->table, table, sizeof table);
}

static void log_warning(void *user, nib_log_level level, const char *message) {
    (void)user;
    if (level == NIB_LOG_WARNING)
        print_line(message);
}

nib_gpu_options cli_gpu_options(const cli_gpu *settings) {
    nib_gpu_options options = settings->options;
    options.struct_size = sizeof options;
    options.backend = (nib_backend)settings->backend;
    options.disabled_features = (settings->no_subgroups ? NIB_FEATURE_SUBGROUPS : 0) |
                                (settings->no_integer_dot ? NIB_FEATURE_INTEGER_DOT : 0) |
                                (settings->no_matrix ? NIB_FEATURE_MATRIX : 0) |
                                (settings->no_f16 ? NIB_FEATURE_F16 : 0);
    options.log = log_warning;
    return options;
}

nib_status cli_open_gpu(const cli_gpu *settings, nib_gpu **gpu, nib_error *err) {
    nib_gpu_options options = cli_gpu_options(settings);
    TRY(nib_gpu_open(&options, gpu, err));
    const nib_gpu_info *info = nib_gpu_get_info(*gpu);
    if (info->is_software)
        fprintf(stderr, "%sRunning on the CPU through %s, which is slow.\n", options.device ? "" : "No GPU was found. ",
                info->name);
    return NIB_OK;
}

nib_status cli_find_model(cli_session *session, const cli_gpu *settings, const char *name, nib_error *err) {
    TRY(cli_open_gpu(settings, &session->gpu, err));
    return hub_resolve(name, true, &session->path, err) ? NIB_OK : err->status;
}

nib_status cli_load_model(cli_session *session, uint32_t quant, nib_error *err) {
    nib_model_options options = {sizeof options, (nib_quant)quant};
    return nib_model_open(session->gpu, session->path, &options, &session->model, err);
}

nib_status cli_start_sequence(cli_session *session, uint32_t tokens, uint32_t batch, nib_error *err) {
    nib_context_options options = {sizeof options, .tokens = tokens, .batch = batch, .sequence_tokens = tokens};
    TRY(nib_context_create(session->model, &options, &session->context, err));
    return nib_sequence_create(session->context, &session->sequence, err);
}

void cli_close(cli_session *session) {
    nib_context_destroy(session->context);
    nib_model_close(session->model);
    nib_gpu_close(session->gpu);
    free(session->path);
}
