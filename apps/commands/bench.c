// nibble bench: its options, and the report.
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"

static int measure(bench_settings settings) {
    static uint32_t defaults[] = {512, 128, 0, 1};
    cli_list *lists[] = {&settings.prompts, &settings.decodes, &settings.depths, &settings.sequences};
    if (settings.sampling.top_p == 0) // as in `nibble run`
        settings.sampling.temperature = 0;
    for (size_t i = 0; i < COUNT(lists); i++) {
        if (!settings.model_name && (lists[i]->count || settings.profile || settings.slice > 0))
            return cli_wrong_call("-p, -n, -d, --sequences, --profile and --slice need a MODEL");
        if (lists[i]->count == 0)
            *lists[i] = (cli_list){&defaults[i], 1};
    }
    for (size_t i = 0; i < settings.sequences.count; i++)
        if (settings.sequences.items[i] == 0)
            return cli_wrong_call("--sequences needs numbers from 1 up");
    if (settings.repeats == 0 || settings.repeats > BENCH_MOST_REPEATS)
        return cli_wrong_call("-r is %u, needs a number from 1 to 1000", settings.repeats);
    if (settings.slice > 0 && (!settings.prompts.items[0] || !settings.decodes.items[0] ||
                               settings.prompts.count + settings.decodes.count > 2))
        return cli_wrong_call("--slice needs one number from 1 up for each of -p and -n");
    if (settings.schema_path && (!settings.model_name || settings.slice > 0))
        return cli_wrong_call("--schema needs a MODEL, and no --slice");
    int modes =
        (settings.slice > 0) + settings.restores + (settings.texts_path != NULL) + (settings.schema_path != NULL);
    if (modes > 1 || (modes && !settings.model_name))
        return cli_wrong_call("--slice, --restore, --texts and --schema each need a MODEL, and none of the others");
    if (cli_draft_of(settings.weights) &&
        (!settings.model_name || settings.restores || settings.texts_path || settings.slice > 0))
        return cli_wrong_call("--draft needs a MODEL, and none of --slice, --restore and --texts");
    nib_error err;
    json_object *report = json_object_new_object();
    nib_status status = (settings.slice > 0    ? bench_slices
                         : settings.restores   ? bench_state
                         : settings.texts_path ? bench_texts
                         : settings.model_name ? bench_model
                                               : bench_kernels)(&settings, report, &err);
    if (!status && settings.json) {
        const char *text = json_print(report, true);
        if (text)
            puts(text);
        else
            status = cli_fail(&err, NIB_NO_MEMORY, "out of host memory");
    }
    json_object_put(report);
    return status ? cli_report(&err) : 0;
}

int bench_command(int count, char **args) {
    bench_settings s = {
        .repeats = 5, .warm_up = 1, .sampling = {sizeof s.sampling, .temperature = 0.8F, .top_k = 40, .top_p = 0.95F}};
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf -p 512,4k -n 128"),
        {"[MODEL]", NULL, CLI_TEXT, &s.model_name, "without one, each kernel is timed beside the device's bandwidth"},
        {"-p", "N,...", CLI_LIST, &s.prompts, "prompt tokens; 0 for none (512)"},
        {"-n", "N,...", CLI_LIST, &s.decodes, "tokens to generate; 0 for none (128)"},
        {"-d", "N,...", CLI_LIST, &s.depths, "tokens already in the context (0)"},
        {"--sequences", "N,...", CLI_LIST, &s.sequences, "sequences that generate together (1)"},
        {"-r", "N", CLI_U32, &s.repeats, "timed runs of each test, after warming up (5)"},
        {"--warm-up", "SECONDS", CLI_FLOAT, &s.warm_up, "untimed work before each test; 0 times compiling too (1)"},
        {"--batch", "N", CLI_U32, &s.batch, "the most tokens in a step (512)"},
        {"--rows", "N", CLI_U32, &s.rows, "of the linear kernel's weight, whose columns are 4096 (28672)"},
        {"--temp", "T", CLI_FLOAT, &s.sampling.temperature, "sampling is part of the time (0.8)"},
        {"--top-k", "K", CLI_U32, &s.sampling.top_k, "0 keeps all tokens (40)"},
        {"--top-p", "P", CLI_SHARE, &s.sampling.top_p, "(0.95)"},
        {"--schema", "FILE", CLI_TEXT, &s.schema_path,
         "decode under this JSON Schema, which must allow no reply shorter than -n"},
        {"--tokenizer", "PATH", CLI_TEXT, &s.tokenizer_path, "for --schema, where the model has none"},
        {"--profile", NULL, CLI_FLAG, &s.profile, "also give each stage's time and its share of the bandwidth"},
        {"--slice", "MS", CLI_FLOAT, &s.slice, "run a prompt and its reply at 60 Hz, with this budget a frame"},
        {"--restore", NULL, CLI_FLAG, &s.restores, "time saving and restoring -p tokens, beside running them"},
        {"--texts", "FILE", CLI_TEXT, &s.texts_path, "time embedding its lines, tokenizing included"},
        {"--json", NULL, CLI_FLAG, &s.json, "print JSON"},
        CLI_DRAFT_OPTION(&s.weights, "none"),
        CLI_DETERMINISTIC_OPTION(&s.weights),
        CLI_INT8_OPTION(&s.weights),
        CLI_ADAPTER_OPTIONS(&s.weights),
        CLI_KV_OPTION(&s.weights),
        CLI_WEIGHT_OPTIONS(&s.weights),
        CLI_GPU_OPTIONS(&s.gpu),
        {0},
    };
    int status;
    if (cli_parse(count, args, options, &status))
        status = measure(s);
    free(s.prompts.items);
    free(s.decodes.items);
    free(s.depths.items);
    free(s.sequences.items);
    return status;
}
