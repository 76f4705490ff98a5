// nibble inspect: what a model is, and the memory that it needs. Of the files' own text, only what the library's
// messages quote is printed, and those hold no control codes.
#include <inttypes.h>
#include <stdio.h>

#include "common/cli.h"
#include "hub/hub.h"
#include "hub/text.h"

typedef struct inspection {
    const char *model_name;
    cli_weights weights;
    uint32_t context_tokens;
    cli_gpu settings;

    hub_model found;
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
    if (d->experts)
        printf("experts     %u of %u for each token, of width %u\n", d->used_experts, d->experts, d->expert_width);
    if (d->recurrent_layers)
        printf("recurrent   %u of the layers, which keep a state in place of a cache\n", d->recurrent_layers);
    if (d->skipped_tensors)
        printf("skipped     %u tensors for images or sound: nibble runs the text alone\n", d->skipped_tensors);
    printf("tokens      a vocabulary of %u, a context of up to %u\n", info->vocabulary, info->trained_context);
    if (info->embedding_size)
        printf("%-12s%s of up to %u tokens, as %u number%s\n", info->scores ? "scores" : "embeds",
               info->scores ? "pairs" : "texts", info->text_tokens, info->embedding_size,
               info->embedding_size == 1 ? "" : "s");
    uint64_t values = 0;
    for (uint32_t i = 0; i < d->type_count; i++)
        values += d->types[i]->values;
    printf("parameters  %" PRIu64 "\n", values);
    for (uint32_t i = 0; i < d->type_count; i++)
        printf("  %-9s %" PRIu64 " in %" PRIu64 " tensor%s\n", d->types[i]->name, d->types[i]->values,
               d->types[i]->tensors, d->types[i]->tensors == 1 ? "" : "s");
}

static void print_text_support(const hub_model *found) {
    nib_tokenizer *tokenizer = NULL;
    nib_token *tokens = NULL;
    size_t count;
    nib_error why;
    if (nib_tokenizer_open_from(found->source, found->path, &tokenizer, &why) == NIB_OK)
        nib_tokenizer_log_warnings(tokenizer, cli_log_warning, NULL);
    if (!tokenizer)
        printf("input       token ids only: %s\n", why.message);
    else if (nib_encode_chat(tokenizer, &(nib_message){sizeof(nib_message), "user", "Hello"}, 1, 0, &tokens, &count,
                             &why))
        printf("input       plain text only: %s\n", why.message);
    else
        puts("input       text and chats");
    nib_free(tokens);
    nib_tokenizer_close(tokenizer);
}

static void print_gpu(const nib_gpu_info *device, const nib_memory_estimate *needs) {
    printf("device      %s", device->name);
    if (needs->available_bytes != UINT64_MAX)
        printf(", with %.1f MB", megabytes((double)needs->available_bytes));
    putchar('\n');
}

static void print_fit(const nib_gpu_info *device, const nib_memory_estimate *needs) {
    double spare = (double)needs->available_bytes - (double)needs->peak_bytes;
    printf("working     %.1f MB for steps of up to %u token%s\n", megabytes((double)needs->working_bytes), needs->batch,
           needs->batch == 1 ? "" : "s");
    print_gpu(device, needs);
    if (needs->peak_bytes > needs->available_bytes)
        printf("fits        no: %.1f MB too large\n", megabytes(-spare));
    else if (needs->binding_bytes > device->max_binding_bytes)
        printf("fits        no: one layer's cache is %.1f MB, and the device binds at most %.1f MB\n",
               megabytes((double)needs->binding_bytes), megabytes((double)device->max_binding_bytes));
    else if (needs->available_bytes == UINT64_MAX)
        puts("fits        not known: WebGPU does not tell how much memory a GPU has");
    else if (needs->host_bytes)
        printf("fits        only with %.1f MB of the weights in host memory\n", megabytes((double)needs->host_bytes));
    else
        printf("fits        yes, leaving %.1f MB for other programs\n", megabytes(spare));
}

// For the context that `nibble run` would make.
static void print_memory(const inspection *job, const nib_model_options *model_options, const char *why_no_gpu) {
    uint32_t tokens = cli_context_tokens(job->description->info, job->context_tokens, CLI_USUAL_CONTEXT);
    nib_context_options options = {
        .struct_size = sizeof options, .tokens = tokens, .sequence_tokens = tokens, .kv = (nib_kv)job->weights.kv};
    nib_memory_estimate *needs;
    nib_error why;
    if (nib_estimate_memory(job->gpu, job->found.path, model_options, &options, &needs, &why)) {
        printf("fits        no: %s\n", why.message);
        return;
    }
    printf("cache       %.1f MB for %u tokens\n", megabytes((double)needs->cache_bytes), tokens);
    if (job->gpu)
        print_fit(nib_gpu_get_info(job->gpu), needs);
    else
        printf("fits        unknown: %s\n", why_no_gpu);
    nib_free(needs);
}

static nib_status inspect(inspection *job, nib_error *err) {
    static const char *const forms[] = {
        [NIB_QUANT_Q4] = "with --quant q4", [NIB_QUANT_Q8] = "with --quant q8", [NIB_QUANT_NONE] = "as stored"};
    hub_options fetching = {
        .need = HUB_HEADERS, .check = cli_check_model, .user = &(cli_needs){.weights = job->weights}};
    if (!hub_open(job->model_name, &fetching, &job->found, err))
        return err->status;
    nib_model_options options = cli_model_options(job->weights);
    options.source = job->found.source;
    TRY(nib_model_describe(job->found.path, &options, &job->description, err));
    nib_gpu_options gpu_options = cli_gpu_options(&job->settings);
    // A model can be described anywhere, but a device that was asked for has to be there.
    if (nib_gpu_open(&gpu_options, &job->gpu, err) && (err->status != NIB_NO_DEVICE || gpu_options.device))
        return err->status;

    const nib_model_info *info = job->description->info;
    print_shape(job->description);
    print_text_support(&job->found);
    if (job->found.source)
        printf("download    %s, not yet fetched\n", hub_size_text(job->found.unfetched_bytes).text);
    printf("weights     %.1f MB %s\n", megabytes((double)info->weight_bytes), forms[job->description->quant]);
    options.log = NULL; // the warnings have been printed
    print_memory(job, &options, err->message);
    return NIB_OK;
}

int inspect_command(int count, char **args) {
    inspection job = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("owner/name --ctx 32k"),
        CLI_MODEL_OPTION(&job.model_name),
        {"--ctx", "N", CLI_U32, &job.context_tokens, "the context to count memory for (4096)"},
        CLI_KV_OPTION(&job.weights),
        CLI_WEIGHT_OPTIONS(&job.weights),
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
    hub_close(&job.found);
    return status;
}
