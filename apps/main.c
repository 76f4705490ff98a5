// The nibble command: picks one of the commands below.
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/cli.h"
#include "common/spelling.h"

static const struct {
    const char *name;
    int (*run)(int count, char **args);
    const char *summary;
} commands[] = {
    {"run", run_command, "stream a model's reply to a prompt"},
    {"chat", chat_command, "hold a conversation in the terminal"},
    {"serve", serve_command, "answer OpenAI's and Anthropic's APIs over HTTP, with a chat page"},
    {"embed", embed_command, "turn each line of standard input into a vector, as .npy"},
    {"pull", pull_command, "download a model from the Hugging Face hub, or update it"},
    {"list", list_command, "list the models that have been downloaded"},
    {"rm", rm_command, "remove a downloaded model"},
    {"perplexity", perplexity_command, "score how well a model predicts a text"},
    {"inspect", inspect_command, "describe a model, and say whether it fits a GPU"},
    {"quantize", quantize_command, "write a float model as a Q4_0 or Q8_0 GGUF file"},
    {"logits", logits_command, "write the logits that follow some token ids, as .npy"},
    {"tokenize", tokenize_command, "turn the text on standard input into token ids"},
    {"sort", sort_command, "sort the numbers in a .npy file"},
    {"bench", bench_command, "measure a model, or the kernels"},
    {"tune", tune_command, "find the quickest settings for a GPU, and keep them"},
    {"check", check_command, "test every kernel on a GPU, and print a report"},
    {"devices", devices_command, "list the GPUs, and the variants that each gets"},
};

static void print_usage(FILE *out) {
    fputs("Usage: nibble COMMAND [ARGUMENTS]\n"
          "Example: nibble run model.gguf \"Name three rivers.\"\n"
          "Example: nibble chat owner/name-GGUF:Q4_K_M\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\n'nibble help COMMAND' shows a command's common options, and 'nibble COMMAND --help-all' all of them.\n",
          out);
}

// What other programs call some of the commands.
static const char *own_command_name(const char *name) {
    static const char *const aliases[][2] = {
        {"ls", "list"},       {"remove", "rm"},    {"delete", "rm"},
        {"download", "pull"}, {"show", "inspect"}, {"server", "serve"},
    };
    for (size_t i = 0; i < COUNT(aliases); i++)
        if (strcmp(name, aliases[i][0]) == 0)
            return aliases[i][1];
    return name;
}

static int run_named(int count, char **args) {
    cli_guess guess = {.typed = args[0]};
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(own_command_name(args[0]), commands[i].name) == 0)
            return commands[i].run(count, args);
        cli_offer(&guess, commands[i].name);
    }
    if (strpbrk(args[0], "/.") || cli_own_option_name(args[0]))
        return cli_wrong_call(
            "a command has to come before '%s', as in 'nibble run MODEL PROMPT' or 'nibble chat MODEL'", args[0]);
    if (guess.best)
        return cli_wrong_call("no such command as '%s'; did you mean %s?", args[0], guess.best);
    return cli_wrong_call("no such command as '%s'; see 'nibble --help'", args[0]);
}

static bool asks_for_help(const char *arg) {
    return strcmp(arg, "help") == 0 || strcmp(arg, "--help") == 0 || strcmp(arg, "-h") == 0 ||
           strcmp(arg, "--help-all") == 0;
}

static int dispatch(int count, char **args) {
    if (asks_for_help(args[0]) && count > 1 && !asks_for_help(args[1]))
        return run_named(2, (char *[]){args[1], strcmp(args[0], "--help-all") == 0 ? args[0] : "--help"});
    if (asks_for_help(args[0])) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(args[0], "--version") == 0 || strcmp(args[0], "-v") == 0 || strcmp(args[0], "version") == 0) {
        printf("nibble %s\n", nib_version());
        return 0;
    }
    return run_named(count, args);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_WRONG_CALL;
    }
    signal(SIGXFSZ, SIG_IGN); // A write past the limit on file sizes then fails, and is reported.
    nib_error err;
    int status = dispatch(argc - 1, argv + 1);
    return status == 0 && cli_flush_stdout(&err) ? cli_report(&err) : status;
}
