// nibble check: tests every kernel on a GPU, and prints a report for a bug ticket.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "check/check.h"
#include "common/gpu_cache.h"
#include "nibble/layout.h"

static const struct {
    const char *name;
    void (*run)(trial *t, uint32_t number);
    uint32_t number;
    double bound; // docs/architecture.md has them
} trials[] = {
    {"quantize to Q8_1", check_quantize, NIB_TYPE_Q8_1, 0},
    {"quantize to Q8_1 x4", check_quantize, NIB_TYPE_Q8_1_X4, 0},
    {"linear, one row of f32", check_linear, 1, 1e-5},
    {"linear, 70 rows of f32", check_linear, 70, 1e-5},
    {"linear, one row of Q8_1", check_linear_bytes, 1, 1e-2},
    {"linear, 70 rows of Q8_1", check_linear_bytes, 70, 1e-2},
    {"strided mat-vec, aligned", check_matvec, 1024, 1e-5},
    {"strided mat-vec, unaligned", check_matvec, 333, 1e-5},
    {"sort, 100 pairs", check_sort, 100, 0},
    {"sort, 16,000 pairs", check_sort, 16000, 0},
    {"histogram", check_histogram, 16000, 0},
    {"top-k", check_top_k, 16000, 0},
    {"a model's prompt", check_logits, 50, 5e-2},
    {"a model's decoding", check_logits, 1, 1e-2},
    {"sampling", check_sampler, 3, 0},
};

static bool run_trial(nib_gpu *gpu, size_t index, bool prints_statistics) {
    trial t = {gpu, .random = index};
    printf(prints_statistics ? "%s:\n" : "%-30s", trials[index].name);
    fflush(stdout); // if the driver crashes, the report ends with the culprit
    CHECK(&t, nib_cmd_create, gpu, &t.cmd);
    trials[index].run(&t, trials[index].number);
    double error = sqrt(t.distance / t.size);
    bool passed = !t.err.status && error <= trials[index].bound;
    if (t.err.status)
        printf("FAILED  %s\n", t.err.message);
    else if (passed && error == 0)
        puts("ok      exact");
    else
        printf("%-8serror %.1e, bound %.0e\n", passed ? "ok" : "FAILED", error, trials[index].bound);
    nib_cmd_destroy(t.cmd);
    while (t.buffer_count)
        nib_buffer_destroy(t.buffers[--t.buffer_count]);
    while (t.block_count)
        free(t.blocks[--t.block_count]);
    return passed;
}

static void report_message(void *user, nib_log_level level, const char *message) {
    (void)user;
    if (level == NIB_LOG_WARNING)
        cli_print_line(stdout, "warning: %s", message);
    else if (level == NIB_LOG_INFO)
        cli_print_line(stdout, "    %s", message);
}

int check_command(int count, char **args) {
    cli_gpu settings = {0};
    int status;
    const cli_option table[] = {CLI_EXAMPLE("--device 1"), CLI_GPU_OPTIONS(&settings), {0}};
    if (!cli_parse(count, args, table, &status))
        return status;
    struct utsname system = {0};
    uname(&system);
    printf("nibble %s on %s %s, %s\n", nib_version(), system.sysname, system.release, system.machine);
    nib_gpu_options options = cli_gpu_options(&settings);
    options.log = report_message;
    nib_gpu *gpu;
    nib_error err;
    if (nib_gpu_open(&options, &gpu, &err))
        return cli_report(&err);
    cli_load_cache(gpu); // so that a measured tuning is checked
    print_device(options.device, nib_gpu_get_info(gpu));
    size_t failed = 0;
    for (size_t i = 0; i < COUNT(trials); i++)
        failed += !run_trial(gpu, i, options.logs_statistics);
    nib_gpu_close(gpu);
    if (failed)
        printf("%zu of %zu failed. The options that start with --no- show which fast variant is at fault.\n", failed,
               COUNT(trials));
    else
        printf("All %zu passed.\n", COUNT(trials));
    return failed ? EXIT_FAILED : 0;
}
