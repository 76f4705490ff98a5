#include "serve/embeddings.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "serve/fields.h"

enum { MOST_BYTES_A_TOKEN = 32 }; // on average, in any real text

static bool start_job(embedding_job *job, json_object *body, size_t count, size_t dimensions, refusal *why) {
    nib_embed_input usual = {.struct_size = sizeof usual};
    if (count == 0 || count > MOST_EMBEDDED_TEXTS)
        return refuse(why, BAD_REQUEST, job->member, "'%s' needs from 1 to %d texts, and has %zu", job->member,
                      MOST_EMBEDDED_TEXTS, count);
    if (!read_flag(body, "truncate", &usual.cuts, why) || !read_text(body, "prompt_name", &usual.prompt, why))
        return false;
    job->inputs = calloc(count, sizeof *job->inputs);
    job->values = calloc(count * dimensions, sizeof *job->values);
    if (!job->inputs || !job->values)
        return refuse_for_memory(why);
    job->dimensions = dimensions;
    while (job->count < count)
        job->inputs[job->count++] = usual;
    return true;
}

static void free_job(embedding_job *job) {
    for (size_t i = 0; i < job->count; i++)
        free((void *)job->inputs[i].tokens);
    free(job->inputs);
    free(job->values);
}

static bool read_input(json_object *value, nib_embed_input *input, refusal *why) {
    static const char FORMS[] = "'input' needs to be a string, a list of token ids, or a list of either";
    input->text = json_get_text(value);
    input->length = json_get_length(value);
    if (input->text)
        return true;
    input->token_count = json_count_items(value);
    if (!input->token_count)
        return refuse(why, BAD_REQUEST, "input", "%s", FORMS);
    nib_token *tokens = calloc(input->token_count, sizeof *tokens);
    input->tokens = tokens;
    if (!tokens)
        return refuse_for_memory(why);
    for (size_t i = 0; i < input->token_count; i++) {
        json_object *item = json_get_item(value, i);
        int64_t id = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
        if (id < 0 || id > UINT32_MAX)
            return refuse(why, BAD_REQUEST, "input", "%s", FORMS);
        tokens[i] = (nib_token)id;
    }
    return true;
}

static bool read_embedding_request(const embedder *e, json_object *body, embedding_job *job, bool *is_base64,
                                   refusal *why) {
    json_object *input = json_get(body, "input");
    const char *format = "float";
    int dimensions = (int)e->info->embedding_size;
    if (!read_text(body, "encoding_format", &format, why) ||
        !read_integer(body, "dimensions", 1, dimensions, &dimensions, why))
        return false;
    *is_base64 = strcmp(format, "base64") == 0;
    if (!*is_base64 && strcmp(format, "float") != 0)
        return refuse(why, BAD_REQUEST, "encoding_format", "'encoding_format' needs to be float or base64");
    bool is_list =
        json_object_is_type(input, json_type_array) && !json_object_is_type(json_get_item(input, 0), json_type_int);
    if (!start_job(job, body, is_list ? json_count_items(input) : 1, (size_t)dimensions, why))
        return false;
    for (size_t i = 0; i < job->count; i++)
        if (!read_input(is_list ? json_get_item(input, i) : input, &job->inputs[i], why))
            return false;
    return true;
}

static json_object *as_base64(const float *values, size_t count) {
    unsigned char *text = malloc((count * sizeof *values + 2) / 3 * 4 + 1);
    if (text)
        EVP_EncodeBlock(text, (const unsigned char *)values, (int)(count * sizeof *values));
    json_object *string = text ? json_text((const char *)text) : NULL;
    free(text);
    return string;
}

// As text, since an answer may have millions. Nine digits give each float back exactly.
static json_object *as_floats(const float *values, size_t count) {
    text_buffer text = {0};
    bool is_written = true;
    for (size_t i = 0; is_written && i < count; i++) {
        char number[32];
        snprintf(number, sizeof number, "%c%.9g", i ? ',' : '[', (double)values[i]);
        is_written = text_add(&text, number);
    }
    json_object *array = is_written && text_add(&text, "]") ? json_verbatim(text.bytes) : NULL;
    text_free(&text);
    return array;
}

// Takes over `items`.
static bool write_answer(const embedder *e, const embedding_job *job, const char *key, json_object *items,
                         text_buffer *out, refusal *why) {
    json_object *usage =
        JSON_OBJECT({"prompt_tokens", json_integer(job->tokens)}, {"total_tokens", json_integer(job->tokens)});
    json_object *body =
        JSON_OBJECT({"object", json_text("list")}, {"model", json_text(e->name)}, {key, items}, {"usage", usage});
    bool is_written = text_add(out, json_print(body, false)) && text_add(out, "\n");
    json_object_put(body);
    return is_written || refuse_for_memory(why);
}

// Frees the array, and makes it NULL, if memory runs out.
static void add_item(json_object **array, json_object *item) {
    if (json_append(*array, item))
        return;
    json_object_put(*array);
    *array = NULL;
}

static json_object *list_embeddings(const embedding_job *job, bool is_base64) {
    json_object *items = json_object_new_array();
    for (size_t i = 0; items && i < job->count; i++) {
        json_object *values = (is_base64 ? as_base64 : as_floats)(job->values + i * job->dimensions, job->dimensions);
        add_item(&items,
                 JSON_OBJECT({"object", json_text("embedding")}, {"index", json_integer(i)}, {"embedding", values}));
    }
    return items;
}

bool answer_embeddings(embedder *e, json_object *body, text_buffer *out, refusal *why) {
    if (!e->context)
        return refuse(why, BAD_REQUEST, "model", "this server has no model that embeds: see --embed");
    embedding_job job = {.member = "input"};
    bool is_base64 = false;
    bool is_answered = read_embedding_request(e, body, &job, &is_base64, why) && embedder_run(e, &job, why) &&
                       write_answer(e, &job, "data", list_embeddings(&job, is_base64), out, why);
    free_job(&job);
    return is_answered;
}

static bool read_documents(const embedder *e, json_object *body, embedding_job *job, refusal *why) {
    json_object *query = json_get(body, "query"), *documents = json_get(body, "documents");
    if (!json_get_text(query))
        return refuse(why, BAD_REQUEST, "query", "'query' needs to be a string");
    if (!start_job(job, body, json_count_items(documents), e->info->embedding_size, why))
        return false;
    // The query is tokenized with each document, so a long one would cost far more than its body.
    if (json_get_length(query) / MOST_BYTES_A_TOKEN > e->info->text_tokens)
        return refuse(why, BAD_REQUEST, "query", "'query' has %zu bytes, and the model takes %u tokens for a pair",
                      json_get_length(query), e->info->text_tokens);
    for (size_t i = 0; i < job->count; i++) {
        json_object *item = json_get_item(documents, i), *text = json_get_text(item) ? item : json_get(item, "text");
        nib_embed_input *input = &job->inputs[i];
        input->text = json_get_text(query);
        input->length = json_get_length(query);
        input->second = json_get_text(text);
        input->second_length = json_get_length(text);
        if (!input->second)
            return refuse(why, BAD_REQUEST, "documents", "documents[%zu] needs to be a string, or to have a 'text'", i);
    }
    return true;
}

typedef struct ranked {
    size_t index;
    double relevance;
} ranked;

// From 0 to 1. Of several labels, the last is taken to mean relevant.
static double relevance_of(const float *logits, size_t count) {
    double others = count == 1 ? exp(-(double)logits[0]) : 0;
    for (size_t i = 0; i + 1 < count; i++)
        others += exp((double)logits[i] - logits[count - 1]);
    return 1 / (1 + others);
}

static int compare_ranked(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    if (a->relevance != b->relevance)
        return a->relevance > b->relevance ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static json_object *list_ranking(const embedding_job *job, size_t most, bool has_documents) {
    ranked order[MOST_EMBEDDED_TEXTS];
    for (size_t i = 0; i < job->count; i++)
        order[i] = (ranked){i, relevance_of(job->values + i * job->dimensions, job->dimensions)};
    qsort(order, job->count, sizeof *order, compare_ranked);
    json_object *items = json_object_new_array();
    for (const ranked *r = order; items && r < order + (most < job->count ? most : job->count); r++) {
        const nib_embed_input *input = &job->inputs[r->index];
        json_object *document =
            has_documents ? JSON_OBJECT({"text", json_bytes(input->second, input->second_length)}) : json_null();
        add_item(&items, JSON_OBJECT({"index", json_integer(r->index)}, {"relevance_score", json_real(r->relevance)},
                                     {"document", document}));
    }
    return items;
}

bool answer_reranking(embedder *e, json_object *body, text_buffer *out, refusal *why) {
    if (!e->context)
        return refuse(why, BAD_REQUEST, "model", "this server has no cross-encoder: see --rerank");
    embedding_job job = {.member = "documents"};
    int most = MOST_EMBEDDED_TEXTS;
    bool has_documents = true;
    bool is_answered = read_integer(body, "top_n", 1, INT32_MAX, &most, why) &&
                       read_flag(body, "return_documents", &has_documents, why) && read_documents(e, body, &job, why) &&
                       embedder_run(e, &job, why) &&
                       write_answer(e, &job, "results", list_ranking(&job, (size_t)most, has_documents), out, why);
    free_job(&job);
    return is_answered;
}
