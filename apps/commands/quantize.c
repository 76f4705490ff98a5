// nibble quantize: a float model to a GGUF file.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "hub/hub.h"

static volatile sig_atomic_t caught;

static void on_signal(int number) {
    caught = number;
}

// So that the unfinished file is removed first.
static void catch_signals(void) {
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (signal(endings[i], SIG_IGN) != SIG_IGN)
            sigaction(endings[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGXFSZ, SIG_IGN);
}

static nib_status show_progress(void *user, uint64_t done, uint64_t total) {
    *(uint64_t *)user = total;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "%3.0f%%\r", 100 * (double)done / (double)total);
    return caught ? NIB_IO_ERROR : NIB_OK;
}

static nib_status quantize(const char *model_name, const char *out_path, nib_quant quant, char **path, nib_error *err) {
    if (!hub_resolve(model_name, true, path, err))
        return err->status;
    struct stat in, out;
    if (stat(*path, &in) == 0 && stat(out_path, &out) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s is the model itself, whose weights would be lost", out_path);
    uint64_t size = 0;
    catch_signals();
    TRY(nib_model_write(*path, out_path, &(nib_write_options){sizeof(nib_write_options), quant, show_progress, &size},
                        err));
    fprintf(stderr, "Wrote %.1f MB.\n", (double)size / 1e6);
    return NIB_OK;
}

int quantize_command(int count, char **args) {
    const char *model_name = NULL, *out_path = NULL;
    uint32_t quant = NIB_QUANT_Q4;
    const cli_option options[] = {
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
    char *path = NULL;
    nib_error err;
    status = quantize(model_name, out_path, (nib_quant)quant, &path, &err) ? cli_report(&err) : 0;
    free(path);
    if (status && caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
    return status;
}
