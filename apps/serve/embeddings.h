// OpenAI's /v1/embeddings, and /v1/rerank as Cohere and Jina have it.
#ifndef NIB_APPS_SERVE_EMBEDDINGS_H
#define NIB_APPS_SERVE_EMBEDDINGS_H

#include "common/json.h"
#include "serve/embedder.h"
#include "serve/text_buffer.h"

enum { MOST_EMBEDDED_TEXTS = 2048 }; // in a request

// Each runs a request, and writes its answer's body.
bool answer_embeddings(embedder *e, json_object *body, text_buffer *out, refusal *why);
bool answer_reranking(embedder *e, json_object *body, text_buffer *out, refusal *why);

#endif
