// nibble tune: measures a GPU, and keeps the result in the user's cache folder, where later commands find it.
#include <stdio.h>

#include "check/llama_file.h"
#include "common/cli.h"
#include "common/gpu_cache.h"
#include "nibble/tune.h"

// Long enough for whole steps, and far under any watchdog's limit.
static const double SLICE_SECONDS = 0.1, PAUSE_SECONDS = 0.0002;

typedef struct tuning {
    const char *model_name;
    cli_weights weights;
    cli_gpu settings;
    cli_session session;
    nib_tuner *tuner;
} tuning;

static void print_message(void *user, nib_log_level level, const char *message) {
    if (level == NIB_LOG_INFO) {
        cli_print_line(stdout, "%s", message);
        fflush(stdout);
    }
    cli_log_warning(user, level, message);
}

// Four layers of Llama 3.1 8B's shape take 570 MB, which is far more than any GPU's cache holds.
static llama_shape shape_for(const nib_gpu_info *device) {
    enum { LARGE_MEGABYTES = 1500 };
    if (device->is_software)
        return (llama_shape){
            .layers = 1, .width = 256, .ffn_width = 256, .heads = 4, .kv_heads = 2, .vocabulary = 256, .context = 2048};
    return (llama_shape){.layers = device->memory_bytes >> 20 >= LARGE_MEGABYTES ? 4 : 1,
                         .width = 4096,
                         .ffn_width = 14336,
                         .heads = 32,
                         .kv_heads = 8,
                         .vocabulary = 16384,
                         .context = 2048};
}

static nib_status open_model(tuning *job, nib_error *err) {
    cli_session *session = &job->session;
    if (!job->model_name) {
        llama_shape shape = shape_for(nib_gpu_get_info(session->gpu));
        return llama_open_random(session->gpu, &shape, &session->model, err);
    }
    cli_needs needs = {.weights = job->weights, .generates = true};
    TRY(cli_find_model(session, &job->settings, job->model_name, needs, err));
    return cli_load_model(session, job->weights, err);
}

// The stored result is not loaded, so that a feature which it dropped is tried again.
static nib_status tune(tuning *job, nib_error *err) {
    char path[HUB_PATH_SIZE];
    nib_gpu_options options = cli_gpu_options(&job->settings);
    options.log = print_message;
    TRY(nib_gpu_open(&options, &job->session.gpu, err));
    if (!cli_cache_path(job->session.gpu, path))
        return cli_fail(err, NIB_IO_ERROR, "there is nowhere to keep the result: set NIBBLE_CACHE to a folder");
    print_device(options.device, nib_gpu_get_info(job->session.gpu));
    double start = cli_seconds();
    TRY(open_model(job, err));
    TRY(nib_tuner_create(job->session.model, &job->tuner, err));
    for (bool finished = false; !finished; cli_sleep(PAUSE_SECONDS))
        TRY(nib_tuner_poll(job->tuner, SLICE_SECONDS, NULL, &finished, err));
    TRY(cli_store_cache(job->session.gpu, path, err));
    cli_print_line(stdout, "Tuned in %.0f s. The result is in %s", cli_seconds() - start, path);
    return NIB_OK;
}

int tune_command(int count, char **args) {
    tuning job = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf"),
        {"[MODEL]", NULL, CLI_TEXT, &job.model_name,
         "to measure with; without one, random layers of an 8B Llama's shape"},
        CLI_WEIGHT_OPTIONS(&job.weights),
        CLI_GPU_OPTIONS(&job.settings),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    nib_error err;
    status = tune(&job, &err) ? cli_report(&err) : 0;
    nib_tuner_destroy(job.tuner);
    cli_close(&job.session);
    return status;
}
