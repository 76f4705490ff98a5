// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_NIBBLE_H
#define NIBBLE_NIBBLE_H

#include "gpu.h"
#include "text.h"

typedef struct nib_model nib_model;
typedef struct nib_context nib_context;
typedef struct nib_sequence nib_sequence;

typedef enum nib_quant {
    NIB_QUANT_AUTO = 0,
    NIB_QUANT_Q4 = 1,
    NIB_QUANT_Q8 = 2,
    NIB_QUANT_NONE = 3,
} nib_quant;

typedef struct nib_model_options {
    size_t struct_size;
    nib_quant quant;
} nib_model_options;

typedef struct nib_model_info {
    const char *family;
    uint32_t layers, width, vocabulary;
    uint32_t trained_context;
    uint64_t weight_bytes;
    uint64_t cache_bytes_per_token;
} nib_model_info;
NIB_API nib_status nib_model_open(nib_gpu *gpu, const char *path, const nib_model_options *options, nib_model **model,
                                  nib_error *err);
NIB_API void nib_model_close(nib_model *model);
NIB_API const nib_model_info *nib_model_get_info(const nib_model *model);

typedef struct nib_loading nib_loading;
NIB_API nib_status nib_loading_start(nib_gpu *gpu, const char *path, const nib_model_options *options,
                                     nib_loading **loading, nib_error *err);
NIB_API nib_status nib_loading_poll(nib_loading *loading, float *share, nib_model **model, nib_error *err);
NIB_API void nib_loading_destroy(nib_loading *loading);

typedef struct nib_type_total {
    const char *name;
    uint64_t tensors, values;
} nib_type_total;

typedef struct nib_description {
    const nib_model_info *info;
    const nib_type_total *const *types;
    uint32_t type_count;
    uint32_t ffn_width, heads, kv_heads, head_size;
    nib_quant quant;
} nib_description;
NIB_API nib_status nib_model_describe(const char *path, const nib_model_options *options, nib_description **description,
                                      nib_error *err);

typedef nib_status nib_progress_fn(void *user, uint64_t done, uint64_t total);

typedef struct nib_write_options {
    size_t struct_size;
    nib_quant quant;
    nib_progress_fn *progress;
    void *user;
} nib_write_options;
NIB_API nib_status nib_model_write(const char *path, const char *out_path, const nib_write_options *options,
                                   nib_error *err);

typedef struct nib_context_options {
    size_t struct_size;
    uint32_t tokens;
    uint32_t sequences;
    uint32_t batch;
    bool profile;
    uint32_t sequence_tokens;
    bool reuses_prefixes;
    bool is_sliced;
} nib_context_options;
NIB_API nib_status nib_context_create(const nib_model *model, const nib_context_options *options, nib_context **context,
                                      nib_error *err);
NIB_API void nib_context_destroy(nib_context *context);
NIB_API nib_status nib_context_poll(nib_context *context, bool *busy, nib_error *err);
NIB_API nib_status nib_context_wait(nib_context *context, bool *busy, nib_error *err);
NIB_API nib_status nib_context_compile(nib_context *context, nib_error *err);
NIB_API nib_status nib_context_record(nib_context *context, nib_cmd *cmd, double budget, bool *busy, nib_error *err);
NIB_API nib_status nib_context_retire(nib_context *context, nib_cmd *cmd, double *seconds, nib_error *err);

typedef struct nib_stage {
    const char *name;
    uint64_t dispatches;
    double seconds, bytes, operations;
} nib_stage;
NIB_API const nib_stage *nib_context_stage(const nib_context *context, size_t index);
NIB_API void nib_context_clear_stages(nib_context *context);
NIB_API nib_status nib_sequence_create(nib_context *context, nib_sequence **sequence, nib_error *err);
NIB_API void nib_sequence_destroy(nib_sequence *sequence);
NIB_API const nib_token *nib_sequence_tokens(const nib_sequence *sequence, size_t *count);
NIB_API size_t nib_sequence_reused(const nib_sequence *sequence);
NIB_API nib_status nib_sequence_append(nib_sequence *sequence, const nib_token *tokens, size_t count, nib_error *err);
NIB_API void nib_sequence_truncate(nib_sequence *sequence, size_t length);

enum { NIB_MAX_ALTERNATIVES = 20 };

typedef struct nib_generate_params {
    size_t struct_size;
    float repeat_penalty;
    uint32_t repeat_window;
    float temperature;
    uint32_t top_k;
    float top_p;
    float min_p;
    uint64_t seed;
    const nib_token *stop_tokens;
    uint32_t stop_count;
    uint32_t max_tokens;
    float presence_penalty, frequency_penalty;
    uint32_t resumed;
    uint32_t alternatives;
    bool logprobs;
} nib_generate_params;
NIB_API nib_status nib_sequence_generate(nib_sequence *sequence, const nib_generate_params *params, nib_error *err);

typedef enum nib_outcome {
    NIB_OUTCOME_IDLE = 0,
    NIB_OUTCOME_WAITING = 1,
    NIB_OUTCOME_TOKEN = 2,
    NIB_OUTCOME_STOP = 3,
    NIB_OUTCOME_LIMIT = 4,
    NIB_OUTCOME_FULL = 5,
} nib_outcome;
NIB_API nib_status nib_sequence_take(nib_sequence *sequence, nib_outcome *outcome, nib_token *token, nib_error *err);
NIB_API nib_status nib_sequence_next(nib_sequence *sequence, nib_outcome *outcome, nib_token *token, nib_error *err);

typedef struct nib_logprob {
    nib_token token;
    float value;
} nib_logprob;
NIB_API const nib_logprob *nib_sequence_logprobs(const nib_sequence *sequence, size_t *count);
NIB_API nib_status nib_sequence_logits(nib_sequence *sequence, size_t first, size_t count, float *logits,
                                       nib_error *err);

#endif
