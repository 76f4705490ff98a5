#include "common/reply.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

cli_option *reply_table(replier *r) {
    nib_generate_params *p = &r->params;
    *p = (nib_generate_params){.struct_size = sizeof *p,
                               .repeat_penalty = 1,
                               .temperature = 0.7F,
                               .top_k = 40,
                               .top_p = 0.95F,
                               .max_tokens = UINT32_MAX};
    p->seed = (uint64_t)time(NULL) << 32 ^ (uint64_t)(cli_seconds() * 1e9);
    const cli_option table[COUNT(r->table)] = {
        {"--temp", "T", CLI_FLOAT, &p->temperature, "0 always takes the best token (0.7)"},
        {"--top-k", "K", CLI_U32, &p->top_k, "0 keeps all (40)"},
        {"--top-p", "P", CLI_SHARE, &p->top_p, "1 keeps all (0.95)"},
        {"--min-p", "P", CLI_SHARE, &p->min_p, "as a share of the best token's probability (0)"},
        {"--repeat-penalty", "R", CLI_FLOAT, &p->repeat_penalty, "on the last 64 tokens (1)"},
        {"--seed", "N", CLI_U64, &p->seed, "the same seed gives the same text (random)"},
        {"--stop", "TEXT", CLI_TEXTS, &r->stops, "end the reply before this text or control token; may be repeated"},
    };
    return memcpy(r->table, table, sizeof table);
}

nib_status reply_open(replier *r, const cli_gpu *gpu, const char *model_name, cli_weights weights, nib_error *err) {
    TRY(cli_find_model(&r->session, gpu, model_name, err));
    // The model comes first: its complaints say more about a wrong file than the tokenizer's.
    TRY(cli_load_model(&r->session, weights, err));
    TRY(cli_open_tokenizer(r->session.path, &r->tokenizer, err));
    size_t stop_count;
    r->params.stop_tokens = nib_tokenizer_end_tokens(r->tokenizer, &stop_count);
    r->params.stop_count = (uint32_t)stop_count;
    if (r->params.top_p == 0) // keeps only the best token, where the library's 0 would keep all
        r->params.temperature = 0;
    return nib_decoder_create(r->tokenizer, &r->decoder, err);
}

nib_status reply_add_stops(replier *r, nib_error *err) {
    for (size_t i = 0; i < r->stops.count; i++)
        if (nib_decoder_add_stop(r->decoder, r->stops.items[i], strlen(r->stops.items[i]), err))
            return cli_fail(err, err->status, "--stop: %s", err->message);
    return NIB_OK;
}

void reply_close(replier *r) {
    nib_decoder_destroy(r->decoder);
    nib_tokenizer_close(r->tokenizer);
    cli_close(&r->session);
}

// A model's text is not trusted with a terminal's control codes. A carriage return could hide what came before it.
static void print_for_terminal(const char *text, size_t length) {
    for (size_t start = 0, end; start < length; start = end + 1) {
        for (end = start; end < length && text[end] != '\n' && text[end] != '\t' && text[end] != '\r';)
            end++;
        cli_print_escaped(stdout, text + start, end - start);
        if (end < length && text[end] != '\r')
            putchar(text[end]);
    }
}

static nib_status print_text(const reply *result, const char *text, size_t length, nib_error *err) {
    if (isatty(STDOUT_FILENO))
        print_for_terminal(text, length);
    else
        fwrite(text, 1, length, stdout);
    if (result->copy && fputs(text, result->copy) == EOF)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    return cli_flush_stdout(err);
}

// Not nib_sequence_next: Ctrl-C has to be seen between the steps of a long prompt too.
static nib_status next_token(const cli_session *session, reply *result, nib_token *token, nib_error *err) {
    for (;;) {
        if (result->interrupted && *result->interrupted)
            nib_sequence_truncate(session->sequence, SIZE_MAX);
        TRY(nib_sequence_take(session->sequence, &result->ending, token, err));
        if (result->ending != NIB_OUTCOME_WAITING)
            return NIB_OK;
        TRY(nib_context_wait(session->context, NULL, err));
    }
}

nib_status reply_stream(replier *r, reply *result, nib_error *err) {
    size_t length;
    double start = cli_seconds(), first = start;
    TRY(nib_sequence_generate(r->session.sequence, &r->params, err));
    result->tokens = 0;
    for (nib_token token;; result->tokens++) {
        TRY(next_token(&r->session, result, &token, err));
        first = result->tokens ? first : cli_seconds();
        if (result->ending != NIB_OUTCOME_TOKEN)
            break;
        const char *text = nib_decoder_push(r->decoder, token, &length);
        TRY(print_text(result, text, length, err));
        if (nib_decoder_stopped(r->decoder)) {
            nib_sequence_truncate(r->session.sequence, SIZE_MAX); // This keeps every token, and ends the generation.
            result->ending = NIB_OUTCOME_STOP;
            break;
        }
    }
    result->tokens += result->ending == NIB_OUTCOME_STOP;
    result->first_seconds = first - start;
    result->later_seconds = cli_seconds() - first;
    const char *rest = nib_decoder_flush(r->decoder, &length);
    return print_text(result, rest, length, err);
}

void reply_print_speed(const reply *result, size_t prompt_tokens) {
    fprintf(stderr, "%zu prompt tokens in %.2f s; %u new tokens", prompt_tokens, result->first_seconds, result->tokens);
    if (result->tokens > 1)
        fprintf(stderr, " at %.1f a second", (result->tokens - 1) / result->later_seconds);
}
