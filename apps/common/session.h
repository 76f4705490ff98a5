// Finding a model, loading it, and starting a sequence.
#ifndef NIB_APPS_COMMON_SESSION_H
#define NIB_APPS_COMMON_SESSION_H

#include "common/device.h"
#include "nibble/adapter.h"

#define CLI_MODEL_OPTION(name) \
    {"MODEL", NULL, CLI_TEXT, name, "a GGUF file, a Hugging Face folder, or owner/name[:Q4_K_M] on the hub"}

// How a model's weights are to be loaded.
typedef struct cli_weights {
    uint32_t quant, kv;
    bool per_layer_in_file;
    const char *adapter; // a path, or NULL
    float strength;
    bool is_deterministic, prefers_int8;
    const char *draft; // see draft.h; may be NULL
} cli_weights;

#define CLI_WEIGHT_OPTIONS(weights) \
    {"--quant", "q4|q8|none", CLI_CHOICE, &(weights)->quant, "what float weights become as they load"}, \
        {"--per-layer-in-file", NULL, CLI_FLAG, &(weights)->per_layer_in_file, \
         "keep Gemma 4's per-layer embeddings off the GPU"}

#define CLI_KV_OPTION(weights) \
    {"--kv", "f16|q8", CLI_CHOICE, &(weights)->kv, "the KV cache's format; q8 takes about half the memory (f16)"}

#define CLI_DETERMINISTIC_OPTION(weights) \
    {"--deterministic", NULL, CLI_FLAG, &(weights)->is_deterministic, \
     "the same logits in any batch, cached or not; it is slower"}

#define CLI_INT8_OPTION(weights) \
    {"--int8", NULL, CLI_FLAG, &(weights)->prefers_int8, \
     "round a batch's activations to int8: less accurate, but quicker without cooperative matrices"}

// The strength starts as 1.
#define CLI_ADAPTER_OPTIONS(weights) \
    {"--lora", "PATH", CLI_TEXT, &(weights)->adapter, "an adapter: a PEFT folder or a GGUF file"}, \
        {"--lora-strength", "X", CLI_FLOAT, cli_usual_strength(weights), "how much of it to apply (1)"}

static inline float *cli_usual_strength(cli_weights *weights) {
    weights->strength = 1;
    return &weights->strength;
}

// What `draft` asks for. With a model's name, that is the look-up beside it.
nib_draft cli_draft_of(cli_weights weights);
bool cli_names_draft_model(cli_weights weights);

// With a log that prints warnings.
nib_model_options cli_model_options(cli_weights weights);

// What a command needs of a model. One that is still on the hub is fetched only if it will do.
typedef struct cli_needs {
    cli_weights weights;
    uint32_t context_tokens;     // as --ctx gives them
    uint64_t usual_context;      // without --ctx; 0 while it is not known
    nib_context_options context; // its other members, and `tokens` if that is more than one sequence's
    bool tokenizer, generates;
    bool embeddings;       // by sentence-transformers' modules, if it has any
    nib_gpu *gpu;          // that it has to fit; may be NULL. cli_find_model sets it
    uint64_t *spare_bytes; // gets the room that the weights have to leave, once the context is known; likewise
} cli_needs;

// Refuses a model that only embeds or scores.
nib_status cli_check_generates(const nib_model_info *info, nib_error *err);

// A hub_check_fn, whose `user` is a cli_needs.
nib_status cli_check_model(void *user, const nib_source *source, const char *path, nib_error *err);

// A model on a GPU, and one sequence. Each step sets members that cli_close frees.
typedef struct cli_session {
    char *path;
    bool was_downloaded; // just now, so a log that shows the download should show the steps after it too
    nib_gpu *gpu;
    uint64_t spare_bytes; // for the context, if some weights have to go to host memory
    nib_model *model;
    nib_kv kv;
    nib_adapter *adapter;
    float strength;
    bool is_deterministic, prefers_int8;
    nib_draft draft;
    nib_model *draft_model;
    nib_context *context;
    nib_sequence *sequence;
} cli_session;

// Opens the GPU first, unless it has one, so that nothing is downloaded for a machine that cannot run it.
nib_status cli_find_model(cli_session *session, const cli_gpu *settings, const char *name, cli_needs needs,
                          nib_error *err);
// Refuses a model that will not fit with its context, before the time goes into loading it.
nib_status cli_check_fit(cli_session *session, cli_needs needs, nib_error *err);
nib_status cli_load_model(cli_session *session, cli_weights weights, nib_error *err);

// Makes the session's context anew, with these options and its own for adapters and drafts.
nib_status cli_create_context(cli_session *session, nib_context_options options, nib_error *err);
nib_status cli_start_sequence(cli_session *session, uint32_t tokens, uint32_t batch, nib_error *err);

// Adds a sequence, with any adapter, to the context.
nib_status cli_add_sequence(const cli_session *session, nib_sequence **sequence, nib_error *err);
void cli_close(cli_session *session);

// nib_tokenizer_open, which also prints the tokenizer's warnings.
nib_status cli_open_tokenizer(const char *path, nib_tokenizer **tokenizer, nib_error *err);

// What --ctx asked for or, if that is 0, `wanted` within what the model was trained on.
enum { CLI_USUAL_CONTEXT = 4096 };
uint32_t cli_context_tokens(const nib_model_info *info, uint32_t asked, uint64_t wanted);

size_t cli_common_prefix(const nib_token *a, size_t a_count, const nib_token *b, size_t b_count);

#endif
