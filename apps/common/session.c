#include "common/session.h"

#include <stdlib.h>
#include <string.h>

#include "common/activity.h"
#include "common/clock.h"
#include "common/report.h"
#include "hub/hub.h"
#include "hub/text.h"

enum { SMALLEST_CONTEXT = 32 };
static const double LOADING_PAUSE_SECONDS = 0.0005;

static nib_status compare_memory(const nib_memory_estimate *needed, uint32_t tokens, const nib_gpu_info *device,
                                 nib_error *err) {
    if (needed->weight_bytes > needed->available_bytes)
        return cli_fail(err, NIB_NO_MEMORY, "too little GPU memory: the weights need %s, and %s has %s",
                        hub_size_text(needed->weight_bytes).text, device->name,
                        hub_size_text(needed->available_bytes).text);
    if (needed->peak_bytes > needed->available_bytes)
        return cli_fail(err, NIB_NO_MEMORY,
                        "too little GPU memory: a context of %u tokens needs %s beside %s of weights, and %s has %s",
                        tokens, hub_size_text(needed->peak_bytes - needed->weight_bytes).text,
                        hub_size_text(needed->weight_bytes).text, device->name,
                        hub_size_text(needed->available_bytes).text);
    if (needed->binding_bytes > device->max_binding_bytes)
        return cli_fail(err, NIB_NO_MEMORY,
                        "a context of %u tokens needs a buffer of %s, and this GPU binds at most %s", tokens,
                        hub_size_text(needed->binding_bytes).text, hub_size_text(device->max_binding_bytes).text);
    return NIB_OK;
}

static nib_status check_fit(const cli_needs *needs, const char *path, const nib_model_options *options,
                            const nib_model_info *info, nib_error *err) {
    nib_context_options context = needs->context;
    context.struct_size = sizeof context;
    context.draft = cli_draft_of(needs->weights);
    context.is_deterministic = needs->weights.is_deterministic;
    context.kv = (nib_kv)needs->weights.kv;
    context.adapters = needs->weights.adapter != NULL;
    context.sequence_tokens =
        cli_context_tokens(info, needs->context_tokens, needs->usual_context ? needs->usual_context : SMALLEST_CONTEXT);
    context.tokens = context.tokens > context.sequence_tokens ? context.tokens : context.sequence_tokens;
    nib_memory_estimate *needed;
    // Whatever else is wrong with the context is for the command to report.
    if (nib_estimate_memory(needs->gpu, path, options, &context, &needed, err))
        return err->status == NIB_BAD_ARGUMENT ? NIB_OK : err->status;
    nib_status status = compare_memory(needed, context.tokens, nib_gpu_get_info(needs->gpu), err);
    if (needs->spare_bytes && (needs->context_tokens || needs->usual_context))
        *needs->spare_bytes = needed->spare_bytes;
    nib_free(needed);
    return status && options->source ? cli_fail(err, status, "%s, so the model was not fetched", err->message) : status;
}

nib_status cli_check_generates(const nib_model_info *info, nib_error *err) {
    return info->generates
               ? NIB_OK
               : cli_fail(err, NIB_UNSUPPORTED, "this model embeds texts, and does not generate: see 'nibble embed'");
}

nib_status cli_check_model(void *user, const nib_source *source, const char *path, nib_error *err) {
    const cli_needs *needs = user;
    nib_model_options options = cli_model_options(needs->weights);
    options.source = source;
    options.log = NULL; // Loading will give the same warnings.
    nib_description *description;
    TRY(nib_model_describe(path, &options, &description, err));
    nib_status status = needs->generates ? cli_check_generates(description->info, err) : NIB_OK;
    if (!status && needs->gpu)
        status = check_fit(needs, path, &options, description->info, err);
    nib_free(description);
    nib_tokenizer *tokenizer = NULL;
    if (!status && needs->tokenizer)
        status = nib_tokenizer_open_from(source, path, &tokenizer, err);
    nib_tokenizer_close(tokenizer);
    return status;
}

nib_status cli_find_model(cli_session *session, const cli_gpu *settings, const char *name, cli_needs needs,
                          nib_error *err) {
    if (!session->gpu)
        TRY(cli_open_gpu(settings, &session->gpu, err));
    needs.gpu = session->gpu;
    needs.spare_bytes = &session->spare_bytes;
    hub_options options = {.needs_modules = needs.embeddings, .check = cli_check_model, .user = &needs};
    hub_model found;
    bool is_found = hub_open(name, &options, &found, err);
    session->was_downloaded = found.was_downloaded;
    session->path = found.path;
    found.path = NULL;
    hub_close(&found);
    return is_found ? NIB_OK : err->status;
}

nib_status cli_check_fit(cli_session *session, cli_needs needs, nib_error *err) {
    needs.gpu = session->gpu;
    needs.spare_bytes = &session->spare_bytes;
    needs.tokenizer = false;
    return cli_check_model(&needs, NULL, session->path, err);
}

static const char *const DRAFT_WORDS[] = {
    [NIB_DRAFT_NONE] = "none", [NIB_DRAFT_AUTO] = "auto", [NIB_DRAFT_LOOKUP] = "lookup", [NIB_DRAFT_SELF] = "self"};

nib_draft cli_draft_of(cli_weights weights) {
    for (size_t i = 0; i < COUNT(DRAFT_WORDS); i++)
        if (!weights.draft || strcmp(weights.draft, DRAFT_WORDS[i]) == 0)
            return (nib_draft)i;
    return NIB_DRAFT_LOOKUP;
}

bool cli_names_draft_model(cli_weights weights) {
    return weights.draft && strcmp(weights.draft, DRAFT_WORDS[cli_draft_of(weights)]) != 0;
}

nib_model_options cli_model_options(cli_weights weights) {
    nib_draft draft = cli_draft_of(weights);
    return (nib_model_options){.struct_size = sizeof(nib_model_options),
                               .quant = (nib_quant)weights.quant,
                               .log = cli_log_warning,
                               .per_layer_in_file = weights.per_layer_in_file,
                               .skips_draft_head = draft != NIB_DRAFT_AUTO && draft != NIB_DRAFT_SELF};
}

nib_status cli_load_model(cli_session *session, cli_weights weights, nib_error *err) {
    nib_model_options options = cli_model_options(weights);
    options.spare_bytes = session->spare_bytes;
    nib_loading *loading = NULL;
    cli_activity_start("Loading the model", session->was_downloaded);
    nib_status status = nib_loading_start(session->gpu, session->path, &options, &loading, err);
    for (float share = 0, before = 0; !status && !session->model; before = share) {
        status = nib_loading_poll(loading, &share, &session->model, err);
        cli_activity_set_share(share);
        if (share == before) // The GPU is behind.
            cli_sleep(LOADING_PAUSE_SECONDS);
    }
    nib_loading_destroy(loading);
    cli_activity_end();
    TRY(status);
    session->kv = (nib_kv)weights.kv;
    session->strength = weights.strength;
    session->is_deterministic = weights.is_deterministic;
    session->prefers_int8 = weights.prefers_int8;
    return weights.adapter ? nib_adapter_open(session->model, weights.adapter, NULL, &session->adapter, err) : NIB_OK;
}

nib_status cli_create_context(cli_session *session, nib_context_options options, nib_error *err) {
    options.struct_size = sizeof options;
    options.kv = session->kv;
    options.adapters = session->adapter != NULL;
    options.is_deterministic = session->is_deterministic;
    options.prefers_int8 = session->prefers_int8;
    options.draft = session->draft;
    options.draft_model = session->draft_model;
    nib_context_destroy(session->context);
    return nib_context_create(session->model, &options, &session->context, err);
}

nib_status cli_start_sequence(cli_session *session, uint32_t tokens, uint32_t batch, nib_error *err) {
    TRY(cli_create_context(session, (nib_context_options){.tokens = tokens, .batch = batch, .sequence_tokens = tokens},
                           err));
    return cli_add_sequence(session, &session->sequence, err);
}

nib_status cli_add_sequence(const cli_session *session, nib_sequence **sequence, nib_error *err) {
    TRY(nib_sequence_create(session->context, sequence, err));
    return nib_sequence_set_adapter(*sequence, session->adapter, session->strength, err);
}

void cli_close(cli_session *session) {
    nib_context_destroy(session->context);
    nib_adapter_close(session->adapter);
    nib_model_close(session->draft_model);
    nib_model_close(session->model);
    cli_close_gpu(session->gpu);
    free(session->path);
}

nib_status cli_open_tokenizer(const char *path, nib_tokenizer **tokenizer, nib_error *err) {
    TRY(nib_tokenizer_open(path, tokenizer, err));
    nib_tokenizer_log_warnings(*tokenizer, cli_log_warning, NULL);
    return NIB_OK;
}

uint32_t cli_context_tokens(const nib_model_info *info, uint32_t asked, uint64_t wanted) {
    return asked ? asked : wanted < info->trained_context ? (uint32_t)wanted : info->trained_context;
}

size_t cli_common_prefix(const nib_token *a, size_t a_count, const nib_token *b, size_t b_count) {
    size_t count = 0;
    while (count < a_count && count < b_count && a[count] == b[count])
        count++;
    return count;
}
