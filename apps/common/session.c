#include "common/session.h"

#include <stdlib.h>

#include "common/report.h"
#include "hub/hub.h"

nib_status cli_find_model(cli_session *session, const cli_gpu *settings, const char *name, nib_error *err) {
    TRY(cli_open_gpu(settings, &session->gpu, err));
    return hub_resolve(name, true, &session->path, err) ? NIB_OK : err->status;
}

nib_model_options cli_model_options(cli_weights weights) {
    return (nib_model_options){.struct_size = sizeof(nib_model_options),
                               .quant = (nib_quant)weights.quant,
                               .log = cli_log_warning,
                               .per_layer_in_file = weights.per_layer_in_file};
}

nib_status cli_load_model(cli_session *session, cli_weights weights, nib_error *err) {
    nib_model_options options = cli_model_options(weights);
    return nib_model_open(session->gpu, session->path, &options, &session->model, err);
}

nib_status cli_start_sequence(cli_session *session, uint32_t tokens, uint32_t batch, nib_error *err) {
    nib_context_options options = {sizeof options, .tokens = tokens, .batch = batch, .sequence_tokens = tokens};
    TRY(nib_context_create(session->model, &options, &session->context, err));
    return nib_sequence_create(session->context, &session->sequence, err);
}

void cli_close(cli_session *session) {
    nib_context_destroy(session->context);
    nib_model_close(session->model);
    nib_gpu_close(session->gpu);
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
