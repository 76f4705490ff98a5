// nibble sort: sorts a .npy file, or each of its rows, on the GPU.
#include <ctype.h>
#include <stdlib.h>

#include "nibble/sort.h"

#include "common/cli.h"
#include "common/npy.h"

typedef struct sort_job {
    const char *in_path, *out_path, *bits;
    bool argsort;
    nib_sort_params params;
    cli_gpu settings;

    npy_array array;
    nib_new_file *output;
    nib_gpu *gpu;
    nib_cmd *cmd;
    nib_buffer *keys, *indices, *scratch;
} sort_job;

static bool parse_bits(const char *text, nib_sort_params *params) {
    char *end;
    unsigned long first = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || end[0] != ':' || !isdigit((unsigned char)end[1]))
        return false;
    unsigned long last = strtoul(end + 1, &end, 10);
    params->first_bit = (uint32_t)first;
    params->end_bit = (uint32_t)last;
    return *end == '\0' && first < last && last <= 64;
}

static nib_key_type key_type_of(npy_dtype dtype) {
    if (dtype.size == 4)
        return dtype.kind == 'u' ? NIB_KEY_U32 : dtype.kind == 'i' ? NIB_KEY_I32 : NIB_KEY_F32;
    return dtype.kind == 'u' ? NIB_KEY_U64 : dtype.kind == 'i' ? NIB_KEY_I64 : NIB_KEY_F64;
}

static npy_dtype result_dtype(const sort_job *job) {
    return job->argsort ? NPY_U32 : job->array.dtype;
}

// At least one, and few enough that their keys fit in a binding and their scratch in a buffer.
static uint32_t rows_at_once(const sort_job *job) {
    const nib_gpu_info *info = nib_gpu_get_info(job->gpu);
    uint64_t room =
        info->max_buffer_bytes / 8 < info->max_binding_bytes ? info->max_buffer_bytes / 8 : info->max_binding_bytes;
    uint64_t rows = (room < 1 << 28 ? room : 1 << 28) / job->array.dtype.size / job->array.shape.cols;
    return (uint32_t)(rows < 1 ? 1 : rows < job->array.shape.rows ? rows : job->array.shape.rows);
}

static nib_status create_span(sort_job *job, uint64_t size, nib_buffer **buffer, nib_span *span, nib_error *err) {
    TRY(nib_buffer_create(job->gpu, size, buffer, err));
    *span = nib_buffer_span(*buffer);
    return NIB_OK;
}

static nib_status sort_rows(sort_job *job, nib_error *err) {
    nib_sort_params *p = &job->params;
    uint64_t scratch_size, all_rows = job->array.shape.rows;
    size_t key_size = job->array.dtype.size;
    p->count = job->array.shape.cols;
    p->rows = rows_at_once(job);
    TRY(nib_sort_scratch_size(job->gpu, p, &scratch_size, err));
    TRY(create_span(job, p->rows * p->count * key_size, &job->keys, &p->keys, err));
    TRY(create_span(job, job->argsort ? p->rows * p->count * 4 : 0, &job->indices, &p->values, err));
    TRY(create_span(job, scratch_size, &job->scratch, &p->scratch, err));
    TRY(nib_cmd_create(job->gpu, &job->cmd, err));
    for (uint64_t row = 0; row < all_rows; row += p->rows) {
        p->rows = all_rows - row < p->rows ? (uint32_t)(all_rows - row) : p->rows;
        size_t count = (size_t)(p->rows * p->count);
        void *piece = (char *)job->array.data + row * p->count * key_size; // the result replaces it
        TRY(nib_gpu_write(job->gpu, p->keys, piece, count * key_size, err));
        TRY(nib_cmd_reset(job->cmd, err));
        TRY(nib_cmd_sort(job->cmd, p, err));
        TRY(nib_cmd_submit(job->cmd, err));
        TRY(nib_gpu_read(job->gpu, job->argsort ? p->values : p->keys, piece, count * (job->argsort ? 4 : key_size),
                         err));
        TRY(npy_write_values(job->output, result_dtype(job), piece, count, err));
    }
    return NIB_OK;
}

static nib_status sort_file(sort_job *job, nib_error *err) {
    TRY(npy_read(job->in_path, &job->array, err));
    uint32_t width = 8 * job->array.dtype.size;
    if (job->params.end_bit > width)
        return cli_fail(err, NIB_BAD_ARGUMENT, "--bits %s goes past the %u bits of the numbers in %s", job->bits, width,
                        job->in_path);
    job->params.key_type = key_type_of(job->array.dtype);
    job->params.value_type = job->argsort ? NIB_VALUES_ARGSORT : NIB_VALUES_NONE;
    TRY(cli_open_gpu(&job->settings, &job->gpu, err));
    TRY(cli_create_output(job->out_path, &job->output, err));
    TRY(npy_write_header(job->output, result_dtype(job), job->array.shape, err));
    if (job->array.shape.rows && job->array.shape.cols)
        TRY(sort_rows(job, err));
    return nib_new_file_commit(job->output, err);
}

int sort_command(int count, char **args) {
    sort_job job = {.params = {sizeof job.params}};
    const cli_option options[] = {
        CLI_EXAMPLE("keys.npy -o sorted.npy"),
        {"IN.npy", NULL, CLI_TEXT, &job.in_path, "32- or 64-bit integers or floats; with two axes, each row is sorted"},
        {"-o", "OUT.npy", CLI_TEXT, &job.out_path, "gets the result; equal keys keep their order"},
        {"--descending", NULL, CLI_FLAG, &job.params.descending, "largest first"},
        {"--argsort", NULL, CLI_FLAG, &job.argsort, "write the keys' u32 indices in place of the keys"},
        {"--bits", "LO:HI", CLI_TEXT, &job.bits, "order by bits LO to HI-1 alone"},
        CLI_GPU_OPTIONS(&job.settings),
        {0},
    };
    int status;
    nib_error err;
    if (cli_parse(count, args, options, &status)) {
        if (!job.out_path)
            status = cli_wrong_call("sort needs -o");
        else if (job.bits && !parse_bits(job.bits, &job.params))
            status = cli_wrong_call("--bits is '%s', needs LO:HI with LO < HI <= 64", job.bits);
        else
            status = sort_file(&job, &err) ? cli_report(&err) : 0;
    }
    cli_close_output(job.output);
    nib_cmd_destroy(job.cmd);
    nib_buffer_destroy(job.keys);
    nib_buffer_destroy(job.indices);
    nib_buffer_destroy(job.scratch);
    cli_close_gpu(job.gpu);
    free(job.array.data);
    return status;
}
