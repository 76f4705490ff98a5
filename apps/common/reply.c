#include "common/reply.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/sampling.h"

cli_option *reply_table(replier *r) {
    nib_generate_params *p = &r->params;
    *p = (nib_generate_params){.struct_size = sizeof *p,
                               .repeat_penalty = 1,
                               .temperature = 0.7F,
                               .top_k = 40,
                               .top_p = 0.95F,
                               .max_tokens = UINT32_MAX};
    p->seed = (uint64_t)time(NULL) << 32 ^ (uint64_t)(cli_seconds() * 1e9);
    r->given.temperature = r->given.top_p = r->given.min_p = r->given.repeat_penalty = -1;
    r->given.top_k = UINT32_MAX;
    const cli_option table[COUNT(r->table)] = {
        {"--temp", "T", CLI_FLOAT, &r->given.temperature, "0 always takes the best token (the model's own, or 0.7)"},
        {"--top-k", "K", CLI_U32, &r->given.top_k, "0 keeps all (the model's own, or 40)"},
        {"--top-p", "P", CLI_SHARE, &r->given.top_p, "1 keeps all (the model's own, or 0.95)"},
        {"--min-p", "P", CLI_SHARE, &r->given.min_p,
         "as a share of the best token's probability (the model's own, or 0)"},
        {"--repeat-penalty", "R", CLI_FLOAT, &r->given.repeat_penalty, "on the last 64 tokens (the model's own, or 1)"},
        {"--seed", "N", CLI_U64, &p->seed, "the same seed gives the same text (random)"},
        {"--stop", "TEXT", CLI_TEXTS, &r->given.stops,
         "end the reply before this text or control token; may be repeated"},
        {"--schema", "FILE", CLI_TEXT, &r->given.schema_path,
         "hold the reply to this JSON Schema; reasoning goes to stderr"},
        {"--think", "on|off", CLI_CHOICE, &r->given.thinking,
         "whether the model reasons first; reasoning goes to stderr"},
    };
    return memcpy(r->table, table, sizeof table);
}

static void settle_sampling(replier *r) {
    nib_generate_params *p = &r->params;
    cli_recommend(r->tokenizer, p, r->biases);
    p->temperature = r->given.temperature < 0 ? p->temperature : r->given.temperature;
    p->top_k = r->given.top_k == UINT32_MAX ? p->top_k : r->given.top_k;
    p->top_p = r->given.top_p < 0 ? p->top_p : r->given.top_p;
    p->min_p = r->given.min_p < 0 ? p->min_p : r->given.min_p;
    p->repeat_penalty = r->given.repeat_penalty < 0 ? p->repeat_penalty : r->given.repeat_penalty;
    if (p->top_p == 0) // keeps only the best token, where the library's 0 would keep all
        p->temperature = 0;
}

// A decoder checks them, whichever way the reply comes.
static nib_status add_stops(const replier *r, nib_decoder *decoder, nib_error *err) {
    for (size_t i = 0; i < r->given.stops.count; i++)
        if (nib_decoder_add_stop(decoder, r->given.stops.items[i], strlen(r->given.stops.items[i]), err))
            return cli_fail(err, err->status, "--stop: %s", err->message);
    return NIB_OK;
}

static nib_status check_stops(const replier *r, nib_error *err) {
    nib_decoder *decoder;
    TRY(nib_decoder_create(r->tokenizer, &decoder, err));
    nib_status status = add_stops(r, decoder, err);
    nib_decoder_destroy(decoder);
    return status;
}

// Such a model has no chat template either, which would be the lesser complaint.
static nib_status refuse_encoder(const replier *r, nib_error *err) {
    nib_token *tokens = NULL;
    nib_description *description = NULL;
    bool is_suspect = nib_encode_chat(r->tokenizer, &(nib_message){sizeof(nib_message), "user", "Hello"}, 1, 0, &tokens,
                                      &(size_t){0}, NULL) &&
                      !nib_model_describe(r->session.path, NULL, &description, NULL);
    nib_status status = is_suspect ? cli_check_generates(description->info, err) : NIB_OK;
    nib_free(tokens);
    nib_free(description);
    return status;
}

nib_status reply_open(replier *r, const cli_gpu *gpu, const char *model_name, cli_needs needs, nib_error *err) {
    if (r->given.schema_path)
        TRY(cli_read_text(r->given.schema_path, &r->schema, err));
    needs.tokenizer = needs.generates = true;
    TRY(cli_find_model(&r->session, gpu, model_name, needs, err));
    if (cli_open_tokenizer(r->session.path, &r->tokenizer, err)) {
        nib_error of_model; // Its complaints say more about a wrong file than the tokenizer's.
        *err = cli_check_fit(&r->session, needs, &of_model) ? of_model : *err;
        return err->status;
    }
    TRY(refuse_encoder(r, err));
    settle_sampling(r);
    r->options = (nib_chat_options){.struct_size = sizeof r->options,
                                    .thinking = (nib_thinking)r->given.thinking,
                                    .constraint = r->schema ? NIB_CONSTRAINT_SCHEMA : NIB_CONSTRAINT_NONE,
                                    .constraint_source = r->schema,
                                    .stops = r->given.stops.items,
                                    .stop_count = (uint32_t)r->given.stops.count,
                                    .inline_reasoning = !r->schema && !r->given.thinking};
    return check_stops(r, err);
}

nib_status reply_load(replier *r, cli_needs needs, nib_error *err) {
    TRY(cli_check_fit(&r->session, needs, err));
    TRY(cli_open_draft(&r->session, needs.weights, err));
    return cli_load_model(&r->session, needs.weights, err);
}

nib_status reply_follow_raw(replier *r, const nib_token *prompt, size_t count, nib_error *err) {
    size_t stop_count;
    r->params.stop_tokens = nib_tokenizer_end_tokens(r->tokenizer, &stop_count);
    r->params.stop_count = (uint32_t)stop_count;
    if (r->schema)
        TRY(nib_constraint_create(r->tokenizer, NIB_CONSTRAINT_SCHEMA, r->schema, &r->constraint, err));
    r->params.constraint = r->constraint;
    TRY(nib_decoder_create(r->tokenizer, &r->decoder, err));
    for (size_t i = 0; i < count; i++) // before the stops, so that none is found in it
        nib_decoder_push(r->decoder, prompt[i], NULL);
    return add_stops(r, r->decoder, err);
}

void reply_close(replier *r) {
    nib_conversation_destroy(r->conversation);
    cli_close(&r->session);
    nib_constraint_destroy(r->constraint);
    nib_decoder_destroy(r->decoder);
    nib_tokenizer_close(r->tokenizer);
    free(r->schema);
}

// A model's text is not trusted with a terminal's control codes. A carriage return could hide what came before it.
static void print_for_terminal(FILE *out, const char *text, size_t length) {
    for (size_t start = 0, end; start < length; start = end + 1) {
        for (end = start; end < length && text[end] != '\n' && text[end] != '\t' && text[end] != '\r';)
            end++;
        cli_print_escaped(out, text + start, end - start);
        if (end < length && text[end] != '\r')
            fputc(text[end], out);
    }
}

static nib_status print_text(FILE *out, const char *text, size_t length, nib_error *err) {
    if (length > 0)
        cli_activity_end();
    if (isatty(fileno(out)))
        print_for_terminal(out, text, length);
    else
        fwrite(text, 1, length, out);
    return cli_flush_stdout(err);
}

// These two print what has come, and set result->ending to TOKEN if there may be more.
static nib_status take_raw(replier *r, reply *result, nib_error *err) {
    nib_token token;
    size_t length = 0;
    TRY(nib_sequence_take(r->session.sequence, &result->ending, &token, err));
    result->tokens += result->ending == NIB_OUTCOME_TOKEN || result->ending == NIB_OUTCOME_STOP;
    const char *text = result->ending == NIB_OUTCOME_TOKEN ? nib_decoder_push(r->decoder, token, &length) : "";
    TRY(print_text(stdout, text, length, err));
    result->ending = nib_decoder_stopped(r->decoder) ? NIB_OUTCOME_STOP : result->ending;
    if (result->ending == NIB_OUTCOME_TOKEN || result->ending == NIB_OUTCOME_WAITING)
        return NIB_OK;
    text = nib_decoder_flush(r->decoder, &length);
    return print_text(stdout, text, length, err);
}

// Each piece ends its own style, so that Ctrl-C cannot leave the terminal dim.
static nib_status print_reasoning(const char *text, size_t length, nib_error *err) {
    const char *no_color = getenv("NO_COLOR");
    bool dims = isatty(STDERR_FILENO) && !(no_color && *no_color);
    fputs(dims ? "\033[2m" : "", stderr);
    nib_status status = print_text(stderr, text, length, err);
    fputs(dims ? "\033[0m" : "", stderr);
    return status;
}

static nib_status take_piece(replier *r, reply *result, bool *is_reasoning, nib_error *err) {
    const nib_piece *piece;
    if (result->interrupted && *result->interrupted)
        nib_conversation_stop(r->conversation);
    TRY(nib_conversation_take(r->conversation, &result->ending, &piece, err));
    result->tokens = (uint32_t)nib_conversation_turn(r->conversation)->reply_tokens;
    if (result->ending == NIB_OUTCOME_WAITING)
        return NIB_OK;
    cli_activity_end();
    bool was_reasoning = *is_reasoning;
    *is_reasoning = piece && piece->kind == NIB_PIECE_REASONING;
    if (was_reasoning && !*is_reasoning)
        fputs("\n\n", stderr);
    if (!*is_reasoning)
        return piece ? print_text(stdout, piece->text, piece->length, err) : NIB_OK;
    if (!was_reasoning && isatty(STDERR_FILENO))
        fputs("Thinking...\n", stderr);
    return print_reasoning(piece->text, piece->length, err);
}

// It waits a step at a time, so that Ctrl-C is seen between the steps of a long prompt too.
static nib_status print_reply(replier *r, reply *result, nib_error *err) {
    double start = cli_seconds(), first = start;
    bool is_reasoning = false;
    result->tokens = 0;
    do {
        bool has_begun = result->tokens > 0;
        TRY(r->conversation ? take_piece(r, result, &is_reasoning, err) : take_raw(r, result, err));
        first = has_begun ? first : cli_seconds();
        if (result->ending == NIB_OUTCOME_WAITING)
            TRY(nib_context_wait(r->session.context, NULL, err));
    } while (result->ending == NIB_OUTCOME_TOKEN || result->ending == NIB_OUTCOME_WAITING);
    result->first_seconds = first - start;
    result->later_seconds = cli_seconds() - first;
    return NIB_OK;
}

// Pipelines are compiled as the first steps need them.
nib_status reply_stream(replier *r, reply *result, nib_error *err) {
    cli_activity_start(r->has_replied ? "Reading the prompt" : "Compiling shaders and reading the prompt",
                       r->session.was_downloaded && !r->has_replied);
    r->has_replied = true;
    size_t accepted_before, rejected_before;
    nib_sequence_count_drafts(r->session.sequence, &accepted_before, &rejected_before);
    nib_status status = print_reply(r, result, err);
    cli_activity_end();
    nib_sequence_count_drafts(r->session.sequence, &result->accepted_drafts, &result->rejected_drafts);
    result->accepted_drafts -= accepted_before;
    result->rejected_drafts -= rejected_before;
    return status;
}

void reply_print_speed(const reply *result, size_t prompt_tokens) {
    fprintf(stderr, "%zu prompt tokens in %.2f s; %u new tokens", prompt_tokens, result->first_seconds, result->tokens);
    if (result->tokens > 1)
        fprintf(stderr, " at %.1f a second", (result->tokens - 1) / result->later_seconds);
    size_t drafts = result->accepted_drafts + result->rejected_drafts;
    if (drafts)
        fprintf(stderr, ", with %zu of %zu drafts accepted", result->accepted_drafts, drafts);
}
