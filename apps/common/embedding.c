#include "common/embedding.h"

#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

// Large steps pay on a large GPU, and a small one loses nothing by them.
enum { USUAL_BATCH = 16384 };

nib_status embedding_read(embedding *e, const char *path, nib_error *err) {
    TRY(cli_read_text(path, &e->text, err));
    for (char *line = e->text; *line; e->count++) {
        line += strcspn(line, "\n");
        if (*line)
            *line++ = '\0';
    }
    return NIB_OK;
}

nib_status embedding_load(embedding *e, cli_weights weights, nib_error *err) {
    TRY(cli_load_model(&e->session, weights, err));
    const nib_model_info *info = nib_model_get_info(e->session.model);
    if (info->embedding_size && info->scores != (e->usual.text != NULL))
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s",
                        info->scores ? "this is a cross-encoder, which scores each line beside a --query"
                                     : "--query is for cross-encoders, and this model embeds single texts");
    if (info->embedding_size && e->dimensions > info->embedding_size)
        return cli_fail(err, NIB_BAD_ARGUMENT, "--dimensions is %u, and the model has %u", e->dimensions,
                        info->embedding_size);
    e->dimensions = e->dimensions ? e->dimensions : info->embedding_size;
    e->values = calloc(e->count * e->dimensions + 1, sizeof *e->values);
    return e->values ? NIB_OK : cli_fail(err, NIB_NO_MEMORY, "out of host memory");
}

nib_status embedding_start(embedding *e, bool profile, nib_error *err) {
    uint64_t most = (uint64_t)(e->count ? e->count : 1) * nib_model_get_info(e->session.model)->text_tokens;
    e->batch = e->batch ? e->batch : most < USUAL_BATCH ? (uint32_t)most : USUAL_BATCH;
    nib_context_options options = {sizeof options, .tokens = e->batch, .profile = profile, .embeds = true};
    nib_context_destroy(e->session.context);
    TRY(nib_context_create(e->session.model, &options, &e->session.context, err));
    return e->tokenizer ? NIB_OK : cli_open_tokenizer(e->session.path, &e->tokenizer, err);
}

// Whenever a step's worth is waiting, the GPU starts on it, and the next lines are tokenized meanwhile.
nib_status embedding_run(embedding *e, nib_error *err) {
    nib_context *context = e->session.context;
    const char *line = e->text;
    size_t waiting = 0, longest = 0;
    e->tokens = 0;
    for (size_t i = 0; i < e->count; i++, line += strlen(line) + 1) {
        nib_embed_input input = e->usual;
        size_t tokens;
        input.struct_size = sizeof input;
        *(input.text ? &input.second : &input.text) = line;
        if (nib_embed_add(context, e->tokenizer, &input, &tokens, err))
            return cli_fail(err, err->status, "line %zu: %s%s", i + 1, err->message,
                            err->status == NIB_CONTEXT_FULL ? " (see --truncate)" : "");
        e->tokens += tokens;
        waiting += tokens;
        longest = tokens > longest ? tokens : longest;
        if (waiting + longest > e->batch) {
            TRY(nib_context_poll(context, NULL, err));
            waiting = 0;
        }
    }
    for (size_t i = 0; i < e->count; i++)
        TRY(nib_embed_next(context, e->values + i * e->dimensions, e->dimensions, err));
    return NIB_OK;
}

void embedding_close(embedding *e) {
    nib_tokenizer_close(e->tokenizer);
    cli_close(&e->session);
    free(e->values);
    free(e->text);
}
