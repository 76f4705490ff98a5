// nibble logits: a model's raw output, to compare with another engine's.
#include <stdlib.h>

#include "common/cli.h"
#include "common/npy.h"

enum { PIECE_TOKENS = 512 };

typedef struct logits_job {
    const char *model_name, *out_path;
    cli_list ids;
    bool step;
    cli_weights weights;
    uint32_t batch;
    cli_gpu gpu;

    cli_session session;
    float *logits;
    nib_new_file *output;
} logits_job;

static nib_status write_logits(logits_job *job, nib_error *err) {
    size_t count = job->ids.count, batch = job->batch ? job->batch : PIECE_TOKENS;
    size_t piece = (PIECE_TOKENS + batch - 1) / batch * batch; // of whole batches
    piece = count < piece ? count : piece;
    cli_needs needs = {.weights = job->weights,
                       .context_tokens = (uint32_t)count,
                       .context.batch = job->step ? 1 : job->batch,
                       .generates = true};
    TRY(cli_find_model(&job->session, &job->gpu, job->model_name, needs, err));
    TRY(cli_create_output(job->out_path, &job->output, err));
    TRY(nib_model_check_output(job->session.path, job->output, err));
    TRY(cli_check_fit(&job->session, needs, err));
    TRY(cli_load_model(&job->session, job->weights, err));
    TRY(cli_start_sequence(&job->session, (uint32_t)count, job->step ? 1 : job->batch, err));
    TRY(nib_sequence_append(job->session.sequence, job->ids.items, count, err));

    size_t vocabulary = nib_model_get_info(job->session.model)->vocabulary;
    job->logits = calloc(piece, vocabulary * sizeof(float));
    if (!job->logits)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    TRY(npy_write_header(job->output, NPY_F32, (npy_shape){.axes = 2, .rows = count, .cols = vocabulary}, err));
    for (size_t first = 0; first < count; first += piece) {
        piece = count - first < piece ? count - first : piece;
        TRY(nib_sequence_logits(job->session.sequence, first, piece, job->logits, err));
        TRY(npy_write_values(job->output, NPY_F32, job->logits, piece * vocabulary, err));
    }
    return nib_new_file_commit(job->output, err);
}

int logits_command(int count, char **args) {
    logits_job job = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf --ids 1,2,3 -o logits.npy"),
        CLI_MODEL_OPTION(&job.model_name),
        {"--ids", "1,2,3", CLI_LIST, &job.ids, "the tokens"},
        {"-o", "OUT.npy", CLI_TEXT, &job.out_path, "gets f32 [ids, vocabulary]"},
        {"--step", NULL, CLI_FLAG, &job.step, "feed one token at a time, as decoding does"},
        {"--batch", "N", CLI_U32, &job.batch, "feed this many at a time (512)"},
        CLI_DETERMINISTIC_OPTION(&job.weights),
        CLI_INT8_OPTION(&job.weights),
        CLI_ADAPTER_OPTIONS(&job.weights),
        CLI_KV_OPTION(&job.weights),
        CLI_WEIGHT_OPTIONS(&job.weights),
        CLI_GPU_OPTIONS(&job.gpu),
        {0},
    };
    int status;
    nib_error err;
    if (cli_parse(count, args, options, &status)) {
        if (job.ids.count == 0 || !job.out_path)
            status = cli_wrong_call("logits needs --ids and -o");
        else
            status = write_logits(&job, &err) ? cli_report(&err) : 0;
    }
    cli_close_output(job.output);
    cli_close(&job.session);
    free(job.logits);
    free(job.ids.items);
    return status;
}
