// The engine: open a model on a GPU, give a sequence some tokens, and take the tokens that it generates.
//
//   nib_model     The weights. It never changes once open, so contexts on several threads may share it.
//   nib_context   A KV cache and working memory. It and its sequences belong to one thread at a time.
//   nib_sequence  A list of tokens in a context. The sequences of a context run together, in one batch, and can
//                 be created, changed and destroyed while the others run.
//
// Nothing waits for the GPU unless it says so: call nib_context_poll and nib_sequence_take once a frame, or
// nib_sequence_next in a loop; or, to share the GPU with drawing, record slices. The first step of each size compiles
// its pipelines, in the call that starts it, unless nib_context_compile has. Destroy contexts before their model, and
// models before their GPU.
#ifndef NIBBLE_NIBBLE_H
#define NIBBLE_NIBBLE_H

#include "constraint.h"
#include "file.h"
#include "gpu.h"
#include "text.h"

typedef struct nib_model nib_model;
typedef struct nib_context nib_context;
typedef struct nib_sequence nib_sequence;

// What becomes of float matrices as they load. One whose rows are not whole blocks of 32 stays as it is.
typedef enum nib_quant {
    NIB_QUANT_AUTO = 0, // Q4 for a folder of floats, unless it embeds and has under a billion weights; else NONE
    NIB_QUANT_Q4 = 1,   // Q4_0 in the layers; Q8_0 for the embedding and the output
    NIB_QUANT_Q8 = 2,
    NIB_QUANT_NONE = 3,
} nib_quant;

typedef struct nib_model_options {
    size_t struct_size;
    nib_quant quant;
    nib_log_fn *log; // gets a warning for each fault in the files that opening makes up for; may be NULL
    void *log_user;
    // Gemma 4 E2B and E4B have a table of gigabytes, of which a token needs one row. This leaves it in the file, which
    // then stays open and must not change. Decoding is slower, since each step waits for the last one's token.
    bool per_layer_in_file;
    const nib_source *source; // where the path leads; NULL is the disk
    // Weights that do not fit go to host memory: see nib_gpu_options. Enough of them go to leave this much of the GPU's
    // memory for contexts, which nib_estimate_memory can work out. With 0, none go if all fit, and otherwise enough to
    // leave a sixteenth of it.
    uint64_t spare_bytes;
    bool skips_draft_head; // leaves out Qwen's MTP layer, which only NIB_DRAFT_AUTO and NIB_DRAFT_SELF use
} nib_model_options;

// Later releases may add members at the end.
typedef struct nib_model_info {
    const char *family;
    uint32_t layers, width, vocabulary;
    uint32_t trained_context; // in tokens
    uint64_t weight_bytes;    // on the GPU
    // The most that a token can take. Layers with a sliding window keep few tokens: nib_estimate_memory is exact.
    uint64_t cache_bytes_per_token;
    // For embed.h, or 0: the floats that a text gives, and the most tokens that it may have.
    uint32_t embedding_size, text_tokens;
    bool scores;         // it is a cross-encoder, and those floats are a pair's scores
    bool generates;      // false for one that only embeds or scores
    uint64_t host_bytes; // of weights that are in host memory, and not among the weight_bytes
} nib_model_info;

// `path` is a GGUF file or a Hugging Face folder; `options` may be NULL. Submits, and blocks until all is loaded.
NIB_API nib_status nib_model_open(nib_gpu *gpu, const char *path, const nib_model_options *options, nib_model **model,
                                  nib_error *err);
NIB_API void nib_model_close(nib_model *model);
NIB_API const nib_model_info *nib_model_get_info(const nib_model *model);

// nib_model_open in pieces, for a program that shows progress or keeps drawing. Starting checks the files and allocates
// the GPU's memory. Each poll reads at most 32 MB or so, and none while the GPU is behind. It sets *share, which may be
// NULL, to how much has been read, from 0 to 1; and *model to NULL, or at the end to the model, which is then yours.
// Both calls submit. Some polls compile, and on a GPU with cooperative matrices one waits for a test of them.
typedef struct nib_loading nib_loading;

NIB_API nib_status nib_loading_start(nib_gpu *gpu, const char *path, const nib_model_options *options,
                                     nib_loading **loading, nib_error *err);
NIB_API nib_status nib_loading_poll(nib_loading *loading, float *share, nib_model **model, nib_error *err);
NIB_API void nib_loading_destroy(nib_loading *loading);

// Later releases may add members at the end of these two.
typedef struct nib_type_total {
    const char *name; // such as "BF16" or "Q4_K"
    uint64_t tensors, values;
} nib_type_total;

typedef struct nib_description {
    const nib_model_info *info;         // what nib_model_open would give
    const nib_type_total *const *types; // as the files store them
    uint32_t type_count;
    uint32_t ffn_width, heads, kv_heads, head_size; // the largest in any layer
    nib_quant quant;                                // the one in force: never AUTO
    uint32_t experts, used_experts, expert_width;   // in a layer that has them; `used` is for each token
    uint32_t recurrent_layers;                      // that keep a state in place of keys and values
    uint32_t skipped_tensors;                       // for images and sound, which nibble does not run
} nib_description;

// Checks a model's files as nib_model_open does, but needs no GPU and reads no weights. Free *description with
// nib_free.
NIB_API nib_status nib_model_describe(const char *path, const nib_model_options *options, nib_description **description,
                                      nib_error *err);

// Gets counts of bytes, on the caller's thread. Any status but NIB_OK stops the work, which then returns that status.
typedef nib_status nib_progress_fn(void *user, uint64_t done, uint64_t total);

typedef struct nib_write_options {
    size_t struct_size;
    nib_quant quant;           // Q4 or Q8; AUTO means Q4
    nib_progress_fn *progress; // may be NULL
    void *user;
    nib_log_fn *log; // as in nib_model_options, for the tokenizer's files too
    void *log_user;
    const nib_source *source; // of the model; NULL is the disk. The output is then not checked against its files
} nib_write_options;

// Writes a float model and its tokenizer as a GGUF file, with the weights that nib_model_open would make of it. Needs
// no GPU, and blocks. It writes as file.h does, so after a failure `out_path` is as it was, and it refuses to replace
// a file of the model. `options` may be NULL.
NIB_API nib_status nib_model_write(const char *path, const char *out_path, const nib_write_options *options,
                                   nib_error *err);

// The same, into a file that you have created, and then commit.
NIB_API nib_status nib_model_write_into(const char *path, nib_new_file *output, const nib_write_options *options,
                                        nib_error *err);

// Fails if committing `output` would damage the model at `path`: if it is, under any name, a part of its GGUF file, or
// one of the weights, settings or tokenizer files in its folder. Reads the model's headers.
NIB_API nib_status nib_model_check_output(const char *path, const nib_new_file *output, nib_error *err);

// Speculative decoding: a step checks several guessed tokens, or drafts, for little more than the time of one. The
// tokens are those that the same seed gives with no drafts, but for rounding, as between batches of different sizes.
typedef enum nib_draft {
    NIB_DRAFT_NONE = 0,
    NIB_DRAFT_AUTO = 1,   // the next, and the one after it if the model has such a head
    NIB_DRAFT_LOOKUP = 2, // from the sequence's own tokens, and from a generation's `prediction`
    NIB_DRAFT_SELF = 3,   // from the checkpoint's own draft head: Qwen's MTP layer
} nib_draft;

// The format of the KV cache.
typedef enum nib_kv {
    NIB_KV_AUTO = 0, // today, the next
    NIB_KV_F16 = 1,
    NIB_KV_Q8 = 2, // 8 bits after a Hadamard rotation: little over half the memory, and quicker at depth
} nib_kv;

typedef struct nib_context_options {
    size_t struct_size;
    uint32_t tokens;    // that the sequences hold between them; 0 means 4,096, or the trained context if that is less
    uint32_t sequences; // 0 means 1
    uint32_t batch;     // the most tokens in one step; 0 means 512. Less if the GPU's limits or memory call for it
    bool profile;       // time every dispatch, which slows it, for nib_context_stage
    // The most in one sequence; 0 means `tokens`. For a model with longrope 0 means no more than its original length,
    // and any more than that gives every sequence the long factors.
    uint32_t sequence_tokens;
    // A sequence that starts as another does, or as one did whose pages are still in the cache, takes those keys and
    // values, in whole pages of 32 tokens. They count against `tokens` for each sequence that has them.
    bool reuses_prefixes;
    bool is_sliced; // it runs through nib_context_record, and the calls that submit steps refuse it
    // How many different adapters one step can have, up to 16; sequences with yet others take turns. 0 allows none.
    uint32_t adapters;
    // It is for embed.h, and has no sequences. `tokens` is then the most in one step, and 0 means from 4,096 to 8,192,
    // by the model's texts. A model that does not generate needs no telling.
    bool embeds;
    // A token's logits have the same bits on this device whatever else is in the batch, however its prompt was cut or
    // cached, and with or without drafts. It is slower, and on some GPUs prompts take several times as long.
    bool is_deterministic;
    // Steps of several rows round activations to int8 if they can use integer dot products. That is less accurate, and
    // quicker on a GPU with no cooperative matrices. Otherwise only such a GPU's long prompts do.
    bool prefers_int8;
    nib_draft draft;
    // A smaller model with the same tokens, on the same GPU, which drafts where the look-up has less to offer. It gets
    // a cache as long as this one, and has to outlast the context. May be NULL; otherwise `draft` NONE means LOOKUP.
    // It takes the place of the checkpoint's own head. Gemma 4's assistant is such a model, and needs no cache.
    const nib_model *draft_model;
    nib_kv kv; // the draft model's too. A context that embeds keeps no cache, and ignores it
} nib_context_options;

// `options` may be NULL. Allocates all the GPU memory that the context will use. Destroying it waits for its work, and
// destroys its sequences.
NIB_API nib_status nib_context_create(const nib_model *model, const nib_context_options *options, nib_context **context,
                                      nib_error *err);
NIB_API void nib_context_destroy(nib_context *context);

// In bytes of GPU memory. Later releases may add members at the end.
typedef struct nib_memory_estimate {
    uint64_t weight_bytes, cache_bytes, working_bytes;
    uint64_t peak_bytes;      // the most at any time, loading included; it has to be within available_bytes
    uint64_t binding_bytes;   // the context's largest buffer, which has to be within the GPU's max_binding_bytes
    uint32_t batch;           // the one that the context would use
    uint64_t available_bytes; // what the driver's budget allows now
    uint64_t host_bytes;      // of weights that would go to host memory
    uint64_t spare_bytes;     // for nib_model_options, so that the weights leave room for this context
} nib_memory_estimate;

// What nib_model_open and then nib_context_create would allocate, on a GPU that holds nothing else. It reads no
// weights. Either set of options may be NULL. So may `gpu`, and working memory is then left out. Free *estimate with
// nib_free.
NIB_API nib_status nib_estimate_memory(nib_gpu *gpu, const char *path, const nib_model_options *model_options,
                                       const nib_context_options *context_options, nib_memory_estimate **estimate,
                                       nib_error *err);

// Collects finished steps and submits new ones. *busy, which may be NULL, says whether work remains. After a failure
// the context can only be destroyed.
NIB_API nib_status nib_context_poll(nib_context *context, bool *busy, nib_error *err);

// The same, but first blocks until a step finishes, if one is running.
NIB_API nib_status nib_context_wait(nib_context *context, bool *busy, nib_error *err);

// Compiles the pipelines for steps of every size, so that none is compiled later, but for nib_sequence_logits,
// prompt_logprobs, and an adapter that no sequence has yet. It blocks, for seconds on the first run.
NIB_API nib_status nib_context_compile(nib_context *context, nib_error *err);

// Records about `budget` seconds of a sliced context's work into `cmd`, with the barriers that it needs: a slice. It
// never waits, and submits nothing. You have to submit every slice, in order, to one queue of the GPU's family; at most
// 8 may be under way, each in a nib_cmd of its own. It takes up to all of the nib_cmd's marks. *busy, which may be
// NULL, says whether work remains. If `cmd` cannot be recorded into, as after a submit with no reset or with a WebGPU
// encoder of yours, or anything else fails once the arguments have been checked, the context can only be destroyed.
NIB_API nib_status nib_context_record(nib_context *context, nib_cmd *cmd, double budget, bool *busy, nib_error *err);

// Once the work in `cmd` has finished, and before `cmd` is reset: hands its tokens to nib_sequence_take. Slices are
// retired in order. *seconds, which may be NULL, is the GPU's time for the slice, or 0 if `cmd` has none. Wait for
// slices before you destroy the context.
NIB_API nib_status nib_context_retire(nib_context *context, nib_cmd *cmd, double *seconds, nib_error *err);

// Totals over finished steps. Later releases may add members at the end.
typedef struct nib_stage {
    const char *name;
    uint64_t dispatches;
    double seconds, bytes, operations;
} nib_stage;

// NULL past the last stage.
NIB_API const nib_stage *nib_context_stage(const nib_context *context, size_t index);
NIB_API void nib_context_clear_stages(nib_context *context);

NIB_API nib_status nib_sequence_create(nib_context *context, nib_sequence **sequence, nib_error *err);
NIB_API void nib_sequence_destroy(nib_sequence *sequence);

// The tokens that were appended or taken. The array lasts as long as the sequence. `count` may not be NULL.
NIB_API const nib_token *nib_sequence_tokens(const nib_sequence *sequence, size_t *count);

// How many of its tokens, over its life, were found in the cache and not run.
NIB_API size_t nib_sequence_reused(const nib_sequence *sequence);

// How many drafts, over its life, became its tokens, and how many were run in vain.
NIB_API void nib_sequence_count_drafts(const nib_sequence *sequence, size_t *accepted, size_t *rejected);

// These two end any generation, and drop what it made that was not taken. Appending gives NIB_CONTEXT_FULL, and adds
// nothing, if the tokens do not fit. Truncating keeps the first `length` tokens, and their place in the cache; but
// layers with a sliding window keep only the last tokens, so after a long cut some or all may be run again.
NIB_API nib_status nib_sequence_append(nib_sequence *sequence, const nib_token *tokens, size_t count, nib_error *err);
NIB_API void nib_sequence_truncate(nib_sequence *sequence, size_t length);

// Truncates it to what it shares with `tokens`, and appends the rest. *kept, which may be NULL, gets the shared length.
NIB_API nib_status nib_sequence_assign(nib_sequence *sequence, const nib_token *tokens, size_t count, size_t *kept,
                                       nib_error *err);

enum { NIB_MAX_ALTERNATIVES = 20, NIB_MAX_BIASES = 1024 };

typedef struct nib_logit_bias {
    nib_token token;
    float value; // from -100 to 100, or -INFINITY for a token that is never drawn
} nib_logit_bias;

// Penalties, biases and the constraint come first, and then the rest in this order, as in transformers. Tokens that tie
// at a cut are all kept. Zeros give greedy decoding. What it points to need not outlast the call.
typedef struct nib_generate_params {
    size_t struct_size;
    float repeat_penalty;   // divides the positive logits of recent tokens and multiplies the others; 0 means 1
    uint32_t repeat_window; // how many tokens are recent; 0 means 64
    float temperature;      // 0 takes the best token
    uint32_t top_k;         // 0 keeps all
    float top_p;            // 0 means 1, which keeps all
    float min_p;            // the least probability kept, as a share of the largest
    uint64_t seed;          // a draw depends on the seed and the token's position alone
    const nib_token *stop_tokens;
    uint32_t stop_count;
    uint32_t max_tokens; // 0 means until the context is full
    // Taken from the logit of a token that has been generated: once, and for each time. From -100 to 100.
    float presence_penalty, frequency_penalty;
    uint32_t resumed; // how many of the sequence's last tokens count as generated, for those two and the constraint
    uint32_t alternatives; // for nib_sequence_logprobs, if the next is set
    bool logprobs;
    // Only tokens that keep to it are drawn, and a stop token only where the reply may end. May be NULL.
    const nib_constraint *constraint;
    const nib_logit_bias *biases; // added to the logits
    uint32_t bias_count;
    bool prompt_logprobs; // with `logprobs`: run the sequence again from its start, for nib_sequence_logprobs_at
    // What the reply is likely to be, such as the text that it edits. A context that drafts gets quicker by it.
    const nib_token *prediction;
    uint32_t prediction_count;
} nib_generate_params;

// Starts generating after the sequence's tokens, of which there must be one or more.
NIB_API nib_status nib_sequence_generate(nib_sequence *sequence, const nib_generate_params *params, nib_error *err);

// Later releases may add values. Any that you do not know ends the generation, with no token.
typedef enum nib_outcome {
    NIB_OUTCOME_IDLE = 0,     // nothing is being generated
    NIB_OUTCOME_WAITING = 1,  // poll again
    NIB_OUTCOME_TOKEN = 2,    // *token is the next one, and is now part of the sequence
    NIB_OUTCOME_STOP = 3,     // the same, but it is a stop token, and the last
    NIB_OUTCOME_LIMIT = 4,    // max_tokens have been taken
    NIB_OUTCOME_FULL = 5,     // the context has no room for another
    NIB_OUTCOME_COMPLETE = 6, // the constraint is met, and allows nothing more
} nib_outcome;

// A failure that is this sequence's alone, such as logits that are not finite, ends only its generation.
NIB_API nib_status nib_sequence_take(nib_sequence *sequence, nib_outcome *outcome, nib_token *token, nib_error *err);

// The same, but runs the context and blocks, so that the outcome is never WAITING.
NIB_API nib_status nib_sequence_next(nib_sequence *sequence, nib_outcome *outcome, nib_token *token, nib_error *err);

typedef struct nib_logprob {
    nib_token token;
    float value; // the natural logarithm of its probability by the model's logits, before any penalty or cut
} nib_logprob;

// For the token that was taken last: its own, and then the alternatives, the best first. NULL, with a count of 0, if
// there are none. The array lasts until the next call that changes the sequence.
NIB_API const nib_logprob *nib_sequence_logprobs(const nib_sequence *sequence, size_t *count);

// The same for the token at `position`, if the last generation made it, or had prompt_logprobs and is past its prompt.
// The first token of a sequence has none.
NIB_API const nib_logprob *nib_sequence_logprobs_at(const nib_sequence *sequence, size_t position, size_t *count);

// Writes f32 [count][vocabulary]: the logits that follow each of the tokens from `first` on. Ends any generation in
// this sequence, and blocks.
NIB_API nib_status nib_sequence_logits(nib_sequence *sequence, size_t first, size_t count, float *logits,
                                       nib_error *err);

#endif
