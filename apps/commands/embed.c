// nibble embed: each line of standard input as a vector, or as a score beside a query.
#include "common/cli.h"
#include "common/embedding.h"
#include "common/npy.h"

typedef struct embed_job {
    const char *model_name, *out_path;
    cli_weights weights;
    cli_gpu gpu;
    embedding embedding;
    nib_new_file *output;
} embed_job;

static nib_status write_embeddings(embed_job *job, nib_error *err) {
    embedding *e = &job->embedding;
    TRY(cli_find_model(&e->session, &job->gpu, job->model_name,
                       (cli_needs){.weights = job->weights, .tokenizer = true, .embeddings = true}, err));
    TRY(cli_create_output(job->out_path, &job->output, err));
    TRY(nib_model_check_output(e->session.path, job->output, err));
    TRY(embedding_read(e, CLI_STDIN, err));
    TRY(embedding_load(e, job->weights, err));
    TRY(embedding_start(e, false, err));
    TRY(embedding_run(e, err));
    TRY(npy_write_header(job->output, NPY_F32, (npy_shape){.axes = 2, .rows = e->count, .cols = e->dimensions}, err));
    TRY(npy_write_values(job->output, NPY_F32, e->values, e->count * e->dimensions, err));
    return nib_new_file_commit(job->output, err);
}

int embed_command(int count, char **args) {
    embed_job job = {0};
    embedding *e = &job.embedding;
    const cli_option options[] = {
        CLI_EXAMPLE("sentence-transformers/all-MiniLM-L6-v2 -o vectors.npy < lines.txt"),
        CLI_MODEL_OPTION(&job.model_name),
        {"-o", "OUT.npy", CLI_TEXT, &job.out_path, "gets f32 [lines, width], each row of length 1"},
        {"--truncate", NULL, CLI_FLAG, &e->usual.cuts,
         "cut a text that is too long for the model, and do not refuse it"},
        {"--prompt", "NAME", CLI_TEXT, &e->usual.prompt,
         "put this prompt of the model's, such as query, before each text"},
        {"--dimensions", "N", CLI_U32, &e->dimensions, "keep only the first so many (all)"},
        {"--query", "TEXT", CLI_TEXT, &e->usual.text, "for a cross-encoder: write each line's score beside this"},
        {"--batch", "N", CLI_U32, &e->batch, "the most tokens in a step (16k)"},
        CLI_WEIGHT_OPTIONS(&job.weights),
        CLI_GPU_OPTIONS(&job.gpu),
        {0},
    };
    int status;
    nib_error err;
    if (cli_parse(count, args, options, &status)) {
        if (!job.out_path)
            status = cli_wrong_call("embed needs -o");
        else
            status = write_embeddings(&job, &err) ? cli_report(&err) : 0;
    }
    cli_close_output(job.output);
    embedding_close(e);
    return status;
}
