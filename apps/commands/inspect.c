// nibble inspect: what a model is, and the memory that it needs. Of the files' own text, only what the library's
// messages quote is printed, and those hold no control codes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/cli.h"
#include "hub/hub.h"

enum { CACHE_PAGE_TOKENS = 32 };

typedef struct inspection {
    const char *model_name;
    uint32_t quant, context_tokens;
    cli_gpu settings;

    char *path;
    nib_description *description;
    nib_gpu *gpu;
} inspection;

static double megabytes(double bytes) {
    return bytes / 1e6;
}

static void print_shape(const nib_description *d) {
    const nib_model_info *info = d->info;
    printf("family      %s\n", info->family);
    printf("shape       %u layers, width %u, feed-forward %u, %u heads of %u, %u KV heads\n", info->layers, info->width,
           d->ffn_width, d->heads, d->head_size, d->kv_heads);
    printf("tokens      a vocabulary of %u, a context of up to %u\n", info->vocabulary, info->trained_context);
    uint64_t values = 0;
    for (uint32_t i = 0; i < d->type_count; i++)
        values += d->types[i]->values;
    printf("parameters  %" PRIu64 "\n", values);
    for (uint32_t i = 0; i < d->type_count; i++)
        printf("  %-9s %" PRIu64 " in %" PRIu64 " tensor%s\n", d->types[i]->name, d->types[i]->values,
               d->types[i]->tensors, d->types[i]->tensors == 1 ? "" : "s");
}

static void print_text_support(const char *path) {
    nib_tokenizer *tokenizer;
    nib_token *tokens = NULL;
    size_t count;
    nib_error why;
    if (nib_tokenizer_open(path, &tokenizer, &why))
        printf("input       token ids only: %s\n", why.message);
    else if (nib_encode_chat(tokenizer, &(nib_message){sizeof(nib_message), "user", "Hello"}, 1, 0, &tokens, &count,
                             &why))
        printf("input       plain text only: %s\n", why.message);
    else
        puts("input       text and chats");
    nib_free(tokens);
    nib_tokenizer_close(tokenizer);
}

static void print_fit(const nib_gpu_info *device, const nib_model_info *info, double cache) {
    double spare = (double)device->memory_bytes - (double)info->weight_bytes - cache;
    bool is_known = device->memory_bytes != UINT64_MAX;
    printf("device      %s", device->name);
    if (is_known)
        printf(", with %.1f MB", megabytes((double)device->memory_bytes));
    putchar('\n');
    if (spare < 0)
        printf("fits        no: %.1f MB too large\n", megabytes(-spare));
    else if (cache / info->layers > (double)device->max_binding_bytes)
        printf("fits        no: one layer's cache is %.1f MB, and the device binds at most %.1f MB\n",
               megabytes(cache / info->layers), megabytes((double)device->max_binding_bytes));
    else if (!is_known)
        puts("fits        not known: WebGPU does not tell how much memory a GPU has");
    else
        printf("fits        yes, leaving %.1f MB for working memory and other programs\n", megabytes(spare));
}

static nib_status inspect(inspection *job, nib_error *err) {
    static const char *const forms[] = {
        [NIB_QUANT_Q4] = "with --quant q4", [NIB_QUANT_Q8] = "with --quant q8", [NIB_QUANT_NONE] = "as stored"};
    if (!hub_resolve(job->model_name, true, &job->path, err))
        return err->status;
    nib_model_options options = {sizeof options, (nib_quant)job->quant};
    TRY(nib_model_describe(job->path, &options, &job->description, err));
    nib_gpu_options gpu_options = cli_gpu_options(&job->settings);
    // A model can be described anywhere, but a device that was asked for has to be there.
    if (nib_gpu_open(&gpu_options, &job->gpu, err) && (err->status != NIB_NO_DEVICE || gpu_options.device))
        return err->status;

    const nib_model_info *info = job->description->info;
    uint32_t tokens = cli_context_tokens(info, job->context_tokens, CLI_USUAL_CONTEXT);
    uint64_t pages = ((uint64_t)tokens + CACHE_PAGE_TOKENS - 1) / CACHE_PAGE_TOKENS;
    double cache = (double)(pages * CACHE_PAGE_TOKENS) * (double)info->cache_bytes_per_token;
    print_shape(job->description);
    print_text_support(job->path);
    printf("weights     %.1f MB %s\n", megabytes((double)info->weight_bytes), forms[job->description->quant]);
    printf("cache       %.1f MB for %u tokens\n", megabytes(cache), tokens);
    if (job->gpu)
        print_fit(nib_gpu_get_info(job->gpu), info, cache);
    else
        printf("fits        unknown: %s\n", err->message);
    return NIB_OK;
}

int inspect_command(int count, char **args) {
    inspection job = {0};
    const cli_option options[] = {
        CLI_MODEL_OPTION(&job.model_name),
        {"--ctx", "N", CLI_U32, &job.context_tokens, "the context to count memory for (4096)"},
        CLI_QUANT_OPTION(&job.quant),
        CLI_GPU_OPTIONS(&job.settings),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    nib_error err;
    status = inspect(&job, &err) ? cli_report(&err) : 0;
    nib_gpu_close(job.gpu);
    nib_free(job.description);
    free(job.path);
    return status;
}
