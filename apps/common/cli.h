// What the commands share: reading the command line, reporting failures, and opening a GPU and a model.
#ifndef NIB_APPS_COMMON_CLI_H
#define NIB_APPS_COMMON_CLI_H

#include "nibble/nibble.h"

enum { EXIT_FAILED = 1, EXIT_WRONG_CALL = 2 };

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef enum cli_kind {
    CLI_FLAG,   // bool
    CLI_TEXT,   // const char *
    CLI_U32,    // uint32_t
    CLI_U64,    // uint64_t
    CLI_FLOAT,  // float, from 0 up
    CLI_SHARE,  // float, from 0 to 1
    CLI_LIST,   // cli_list: numbers between commas
    CLI_CHOICE, // uint32_t: 1 for the first of the words in `value`, which has "|" between them, and so on
    CLI_GROUP,  // the target is more options
} cli_kind;

typedef struct cli_list {
    uint32_t *items; // to be freed
    size_t count;
} cli_list;

// A list of options ends with one of all zeros. One with no dash in its name is positional, and optional if in
// brackets.
typedef struct cli_option {
    const char *name;
    const char *value; // what the help calls its value
    cli_kind kind;
    void *target;
    const char *help;
} cli_option;

// args[0] is the command's name. Returns false, with the status to exit with, after a wrong call or --help.
bool cli_parse(int count, char **args, const cli_option *options, int *status);

// These print one line and return the exit status.
int cli_wrong_call(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_report(const nib_error *err);

// Fills *err and returns its status.
nib_status cli_fail(nib_error *err, nib_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

#define TRY(call) \
    do { \
        nib_status tried_ = (call); \
        if (tried_ != NIB_OK) \
            return tried_; \
    } while (0)

// All of a file, or of stdin if `path` is NULL, with a NUL after it. Free *text after a failure too.
nib_status cli_read(const char *path, char **text, size_t *length, nib_error *err);

// Drops a byte-order mark and the CR of each CRLF, and refuses UTF-16 and NULs. `name` is for the message.
nib_status cli_clean_text(char *text, size_t *length, const char *name, nib_error *err);

nib_status cli_flush_stdout(nib_error *err);

double cli_seconds(void);

size_t cli_common_prefix(const nib_token *a, size_t a_count, const nib_token *b, size_t b_count);

// What --ctx asked for or, if that is 0, `wanted` within what the model was trained on.
enum { CLI_USUAL_CONTEXT = 4096 };
uint32_t cli_context_tokens(const nib_model_info *info, uint32_t asked, uint64_t wanted);

// The options of every GPU command. Put CLI_GPU_OPTIONS(&settings) among a command's own.
typedef struct cli_gpu {
    nib_gpu_options options;
    uint32_t backend;
    bool no_subgroups, no_integer_dot, no_matrix, no_f16;
    cli_option table[13];
} cli_gpu;

cli_option *cli_gpu_table(cli_gpu *settings);
#define CLI_GPU_OPTIONS(settings) {"", NULL, CLI_GROUP, cli_gpu_table(settings)}
#define CLI_MODEL_OPTION(name) \
    {"MODEL", NULL, CLI_TEXT, name, "a GGUF file, a Hugging Face folder, or owner/name[:file]"}
#define CLI_QUANT_OPTION(quant) {"--quant", "q4|q8|none", CLI_CHOICE, quant, "what float weights become as they load"}

nib_gpu_options cli_gpu_options(const cli_gpu *settings);

// Says so on stderr if the GPU is a software one.
nib_status cli_open_gpu(const cli_gpu *settings, nib_gpu **gpu, nib_error *err);

// A model on a GPU, and one sequence. Each step sets members that cli_close frees.
typedef struct cli_session {
    char *path;
    nib_gpu *gpu;
    nib_model *model;
    nib_context *context;
    nib_sequence *sequence;
} cli_session;

// Opens the GPU first, so that nothing is downloaded for a machine that cannot run it.
nib_status cli_find_model(cli_session *session, const cli_gpu *settings, const char *name, nib_error *err);
nib_status cli_load_model(cli_session *session, uint32_t quant, nib_error *err);
nib_status cli_start_sequence(cli_session *session, uint32_t tokens, uint32_t batch, nib_error *err);
void cli_close(cli_session *session);

int run_command(int count, char **args);
int chat_command(int count, char **args);
int serve_command(int count, char **args);
int perplexity_command(int count, char **args);
int inspect_command(int count, char **args);
int quantize_command(int count, char **args);
int logits_command(int count, char **args);
int tokenize_command(int count, char **args);
int sort_command(int count, char **args);
int devices_command(int count, char **args);
int bench_command(int count, char **args);
int check_command(int count, char **args);

// As `nibble devices` does.
void print_device(uint32_t index, const nib_gpu_info *info);

#endif
