// engine_script MODEL [QUANT]: makes the calls that standard input lists, one on each line, and answers each with a
// line of JSON. A failure is {"error": message}. scripts.py has the commands.
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/source.h"
#include "engine/schedule.h"
#include "engine/steps.h"
#include "gpu/harness.h"
#include "nibble/adapter.h"
#include "nibble/embed.h"
#include "nibble/state.h"

enum { MOST = 8, MOST_TOKENS = 4096 };

// Until it has been timed, work is taken to be slow, so the first slices end inside a step even on a real GPU.
static const double SLICE_SECONDS = 2e-3;

static harness h;
static nib_model_options model_options = {.struct_size = sizeof model_options};
static nib_model *model, *draft_model;
static nib_context *context;
static bool is_sliced;
static nib_sequence *sequences[MOST];
static nib_adapter *adapters[MOST];
static size_t adapter_count;
static nib_token prediction[MOST_TOKENS];
static nib_generate_params params = {sizeof params, .temperature = 1, .seed = 1, .logprobs = true,
                                     .prediction = prediction};

static char *word(void) {
    return strtok(NULL, " \n");
}

static uint32_t number(void) {
    return (uint32_t)strtoul(word(), NULL, 10);
}

static size_t numbers(nib_token *tokens) {
    size_t count = 0;
    for (const char *text; count < MOST_TOKENS && (text = word());)
        tokens[count++] = (nib_token)strtoul(text, NULL, 10);
    return count;
}

static void print_floats(const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        printf("%c%.9g", i ? ',' : '[', (double)values[i]);
    putchar(']');
}

static void print_tokens(const nib_token *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        printf("%c%u", i ? ',' : '[', tokens[i]);
    putchar(']');
}

static nib_status advance(nib_error *err) {
    if (!is_sliced)
        return nib_context_wait(context, NULL, err);
    NIB_TRY(nib_context_record(context, h.cmd, SLICE_SECONDS, NULL, err));
    NIB_TRY(nib_cmd_submit(h.cmd, err));
    NIB_TRY(nib_cmd_wait(h.cmd, err));
    NIB_TRY(nib_context_retire(context, h.cmd, NULL, err));
    return nib_cmd_reset(h.cmd, err);
}

static nib_status start_context(nib_error *err) {
    nib_context_options options = {.struct_size = sizeof options, .tokens = number(), .reuses_prefixes = true};
    options.sequences = number();
    options.adapters = number();
    options.embeds = number();
    is_sliced = options.is_sliced = number();
    options.draft = (nib_draft)number();
    options.is_deterministic = number();
    options.kv = (nib_kv)number();
    options.draft_model = draft_model;
    nib_context_destroy(context);
    h.gpu->tuning.row_cost = 0; // or a software driver would never draft
    NIB_TRY(nib_context_create(model, &options, &context, err));
    context->draft_costs.row = context->draft_costs.model_step = 0.02F; // so that any device drafts as readily
    context->draft_costs.wait = is_sliced ? context->draft_costs.wait : 0.05F;
    for (size_t i = 0; i < options.sequences; i++)
        NIB_TRY(nib_sequence_create(context, &sequences[i], err));
    printf("%llu", (unsigned long long)nib_gpu_memory_in_use(h.gpu));
    return NIB_OK;
}

static nib_status open_draft_model(nib_error *err) {
    NIB_TRY(nib_model_open(h.gpu, word(), &model_options, &draft_model, err));
    printf("null");
    return NIB_OK;
}

static nib_status set_sampling(nib_error *err) {
    (void)err;
    params.seed = number();
    params.frequency_penalty = strtof(word(), NULL);
    params.repeat_penalty = 1 + params.frequency_penalty;
    params.prediction_count = (uint32_t)numbers(prediction);
    printf("null");
    return NIB_OK;
}

static nib_status set_temperature(nib_error *err) {
    (void)err;
    params.temperature = strtof(word(), NULL);
    printf("null");
    return NIB_OK;
}

static nib_status open_adapter(nib_error *err) {
    nib_adapter **adapter = &adapters[adapter_count];
    NIB_TRY(nib_adapter_open(model, word(), &(nib_adapter_options){sizeof(nib_adapter_options), .is_polled = true},
                             adapter, err));
    for (bool is_ready = false; !is_ready;)
        NIB_TRY(nib_adapter_poll(*adapter, &is_ready, err));
    printf("%zu", adapter_count++);
    return NIB_OK;
}

static nib_status use_adapter(nib_error *err) {
    nib_sequence *sequence = sequences[number()];
    const nib_adapter *adapter = adapters[number()];
    NIB_TRY(nib_sequence_set_adapter(sequence, adapter, strtof(word(), NULL), err));
    printf("null");
    return NIB_OK;
}

static nib_status assign(nib_error *err) {
    nib_token tokens[MOST_TOKENS];
    nib_sequence *sequence = sequences[number()];
    NIB_TRY(nib_sequence_assign(sequence, tokens, numbers(tokens), NULL, err));
    printf("null");
    return NIB_OK;
}

static nib_status print_reply(nib_sequence *sequence, nib_error *err) {
    size_t count;
    printf("{\"logprobs\":[");
    for (size_t taken = 0;;) {
        nib_outcome outcome;
        nib_token token;
        NIB_TRY(nib_sequence_take(sequence, &outcome, &token, err));
        if (outcome == NIB_OUTCOME_TOKEN)
            printf("%s%.9g", taken++ ? "," : "", (double)nib_sequence_logprobs(sequence, &count)->value);
        else if (outcome == NIB_OUTCOME_WAITING)
            NIB_TRY(advance(err));
        else
            break;
    }
    const nib_token *tokens = nib_sequence_tokens(sequence, &count);
    size_t accepted, rejected;
    nib_sequence_count_drafts(sequence, &accepted, &rejected);
    printf("],\"accepted\":%zu,\"rejected\":%zu,\"reused\":%zu,\"tokens\":", accepted, rejected,
           nib_sequence_reused(sequence));
    print_tokens(tokens, count);
    putchar('}');
    return NIB_OK;
}

static nib_status generate(nib_error *err) {
    params.max_tokens = number();
    nib_token which[MOST_TOKENS];
    size_t count = numbers(which);
    for (size_t i = 0; i < count; i++)
        NIB_TRY(nib_sequence_generate(sequences[which[i]], &params, err));
    for (size_t i = 0; i < count; i++) {
        putchar(i ? ',' : '[');
        NIB_TRY(print_reply(sequences[which[i]], err));
    }
    putchar(']');
    return NIB_OK;
}

// The logits that a head's step leaves are those of its last draft.
static nib_status print_head_step(const nib_slot *slot, nib_error *err) {
    size_t vocabulary = model->info.vocabulary;
    float *logits = must_alloc(slot->shape.rows * vocabulary, sizeof *logits);
    nib_status status =
        nib_gpu_read(h.gpu, context->memory.logits, logits, slot->shape.rows * vocabulary * sizeof *logits, err);
    for (size_t i = 0; i < slot->shape.rows; i++) {
        const nib_sequence *s = slot->claims[i].sequence;
        printf("{\"known\":%u,\"tokens\":", s->known);
        print_tokens(s->tokens, s->known + slot->shape.head_drafts);
        printf(",\"logits\":");
        print_floats(logits + i * vocabulary, vocabulary);
        printf("},");
    }
    free(logits);
    return status;
}

// Generates in every sequence, a step at a time, and shows what the draft head did.
static nib_status watch_head(nib_error *err) {
    params.max_tokens = number();
    while (nib_context_is_busy(context))
        NIB_TRY(advance(err));
    for (size_t i = 0; i < context->options.sequences; i++)
        NIB_TRY(nib_sequence_generate(sequences[i], &params, err));
    putchar('[');
    for (nib_slot *slot; (slot = nib_fill_step(context, false));) {
        NIB_TRY(nib_step_start(context, slot, err));
        NIB_TRY(nib_step_collect(context, true, &slot, err));
        nib_deliver_step(context, slot);
        if (slot->shape.head_drafts)
            NIB_TRY(print_head_step(slot, err));
    }
    printf("null]");
    return NIB_OK;
}

static nib_status save(nib_error *err) {
    nib_sequence *sequence = sequences[number()];
    void *bytes = NULL;
    size_t size = 0;
    NIB_TRY(nib_sequence_save(sequence, err));
    while (nib_sequence_is_transferring(sequence))
        NIB_TRY(advance(err));
    NIB_TRY(nib_sequence_take_state(sequence, &bytes, &size, err));
    FILE *file = fopen(word(), "wb");
    assert_true(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    nib_free(bytes);
    printf("%zu", size);
    return NIB_OK;
}

static nib_status restore(nib_error *err) {
    nib_sequence *sequence = sequences[number()];
    char *bytes;
    size_t size;
    bool has_cache = false;
    NIB_TRY(nib_file_load(NULL, word(), SIZE_MAX / 2, &bytes, &size, err));
    nib_status status = nib_sequence_restore(sequence, bytes, size, &has_cache, err);
    while (!status && nib_sequence_is_transferring(sequence))
        status = advance(err);
    free(bytes);
    if (!status)
        printf("%s", has_cache ? "true" : "false");
    return status;
}

static nib_status add_text(nib_error *err) {
    nib_token tokens[MOST_TOKENS];
    nib_embed_input input = {.struct_size = sizeof input, .tokens = tokens, .token_count = numbers(tokens)};
    NIB_TRY(nib_embed_add(context, NULL, &input, NULL, err));
    printf("null");
    return NIB_OK;
}

static nib_status take_text(nib_error *err) {
    float values[MOST_TOKENS];
    size_t count = nib_model_get_info(model)->embedding_size;
    for (bool is_ready;;) {
        NIB_TRY(nib_embed_take(context, values, count, &is_ready, err));
        if (is_ready)
            break;
        NIB_TRY(advance(err));
    }
    print_floats(values, count);
    return NIB_OK;
}

// What is dropped has been started.
static nib_status clear_texts(nib_error *err) {
    NIB_TRY(advance(err));
    nib_embed_clear(context);
    printf("null");
    return NIB_OK;
}

static void warn(void *user, nib_log_level level, const char *message) {
    (void)user;
    if (level == NIB_LOG_WARNING)
        fprintf(stderr, "%s\n", message);
}

static void print_failure(const nib_error *err) {
    printf("{\"error\":\"");
    for (const char *c = err->message; *c; c++)
        putchar(*c == '"' || *c == '\\' ? '\'' : *c);
    printf("\"}");
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        nib_status (*run)(nib_error *err);
    } commands[] = {{"context", start_context},    {"adapter", open_adapter},
                    {"use", use_adapter},          {"assign", assign},
                    {"generate", generate},        {"save", save},
                    {"restore", restore},          {"add", add_text},
                    {"take", take_text},           {"clear", clear_texts},
                    {"drafter", open_draft_model}, {"sampling", set_sampling},
                    {"watch", watch_head},         {"temperature", set_temperature}};
    model_options.quant = argc > 2 ? (nib_quant)strtoul(argv[2], NULL, 10) : NIB_QUANT_NONE;
    harness_open(&h, (nib_gpu_options){.log = warn});
    uint64_t own_memory = nib_gpu_memory_in_use(h.gpu);
    ASSERT_OK(nib_model_open(h.gpu, argv[1], &model_options, &model, &err));
    for (char line[8 * MOST_TOKENS]; fgets(line, sizeof line, stdin); putchar('\n')) {
        const char *name = strtok(line, " \n");
        nib_error err;
        for (size_t i = 0; i < NIB_COUNT(commands); i++)
            if (strcmp(name, commands[i].name) == 0 && commands[i].run(&err))
                print_failure(&err);
    }
    nib_context_destroy(context);
    for (size_t i = 0; i < adapter_count; i++)
        nib_adapter_close(adapters[i]);
    nib_model_close(draft_model);
    nib_model_close(model);
    nib_cmd_destroy(h.cmd);
    assert_int_equal(nib_gpu_memory_in_use(h.gpu), own_memory);
    nib_gpu_close(h.gpu);
    return 0;
}
