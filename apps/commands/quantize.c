// nibble quantize: a float model to a GGUF file.
#include <stdio.h>
#include <unistd.h>

#include "common/cli.h"
#include "hub/hub.h"

static nib_status show_progress(void *user, uint64_t done, uint64_t total) {
    *(uint64_t *)user = total;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "%3.0f%%\r", 100 * (double)done / (double)total);
    return NIB_OK;
}

static nib_status quantize(const char *path, const char *out_path, nib_quant quant, nib_error *err) {
    uint64_t size = 0;
    nib_write_options options = {.struct_size = sizeof options,
                                 .quant = quant,
                                 .progress = show_progress,
                                 .user = &size,
                                 .log = cli_log_warning};
    nib_new_file *output;
    TRY(cli_create_output(out_path, &output, err));
    nib_status status = nib_model_write_into(path, output, &options, err);
    if (!status)
        status = nib_new_file_commit(output, err);
    cli_close_output(output);
    if (!status)
        fprintf(stderr, "Wrote %.1f MB.\n", (double)size / 1e6);
    return status;
}

int quantize_command(int count, char **args) {
    const char *model_name = NULL, *out_path = NULL;
    uint32_t quant = NIB_QUANT_Q4;
    const cli_option options[] = {
        CLI_EXAMPLE("owner/name -o model.gguf"),
        CLI_MODEL_OPTION(&model_name),
        {"-o", "OUT.gguf", CLI_TEXT, &out_path, "gets the weights, the tokenizer and the chat template"},
        {"--quant", "q4|q8", CLI_CHOICE, &quant, "Q4_0 or Q8_0 (q4)"},
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    if (!out_path || !*out_path)
        return cli_wrong_call("quantize needs -o and the name of a file to write");
    hub_options fetching = {.check = cli_check_model, .user = &(cli_needs){.tokenizer = true}};
    hub_model found;
    nib_error err;
    bool done =
        hub_open(model_name, &fetching, &found, &err) && !quantize(found.path, out_path, (nib_quant)quant, &err);
    hub_close(&found);
    return done ? 0 : cli_report(&err);
}
