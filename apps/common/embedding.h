// Embedding each line of a file.
#ifndef NIB_APPS_COMMON_EMBEDDING_H
#define NIB_APPS_COMMON_EMBEDDING_H

#include "common/session.h"
#include "nibble/embed.h"

// Starts from zeros but for the first three.
typedef struct embedding {
    nib_embed_input usual; // for a cross-encoder, its text is the query, and each line is a document
    uint32_t dimensions;   // 0 for all, until it is opened
    uint32_t batch;

    char *text; // the lines, each ending in NUL
    size_t count, tokens;
    cli_session session;
    nib_tokenizer *tokenizer;
    float *values; // [count][dimensions]
} embedding;

nib_status embedding_read(embedding *e, const char *path, nib_error *err);

// The session has found its model. Starting makes the context, in place of any other.
nib_status embedding_load(embedding *e, cli_weights weights, nib_error *err);
nib_status embedding_start(embedding *e, bool profile, nib_error *err);

nib_status embedding_run(embedding *e, nib_error *err);
void embedding_close(embedding *e);

#endif
