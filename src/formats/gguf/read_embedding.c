// An embedding model's settings from a GGUF file. The sizes of its tables and of its head show only in its tensors.
#include <string.h>

#include "base/error.h"
#include "formats/gguf/read_settings.h"

// Leaves *rows alone if the file has no tensor in this role.
static nib_status take_rows(const nib_checkpoint *checkpoint, nib_role role, uint32_t limit, const char *path,
                            uint32_t *rows, nib_error *err) {
    const char *module = nib_role_usual_name(role, NIB_CONTAINER_GGUF);
    for (const nib_stored *s = checkpoint->stored; s < checkpoint->stored + checkpoint->stored_count; s++)
        if (strncmp(s->name, module, strlen(module)) == 0 && strcmp(s->name + strlen(module), ".weight") == 0)
            return nib_take_count((double)s->rows, limit, s->name, path, rows, err);
    return NIB_OK;
}

static nib_status read_tables(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    nib_settings *s = &checkpoint->settings;
    s->segments = 1;
    NIB_TRY(take_rows(checkpoint, NIB_ROLE_SEGMENTS, NIB_MAX_SEGMENTS, path, &s->segments, err));
    if (!checkpoint->family->has_positions)
        return NIB_OK;
    s->positions = s->trained_context;
    NIB_TRY(take_rows(checkpoint, NIB_ROLE_POSITIONS, NIB_MAX_CONTEXT, path, &s->positions, err));
    s->trained_context = s->positions < s->trained_context ? s->positions : s->trained_context;
    return NIB_OK;
}

static nib_status read_head(nib_checkpoint *checkpoint, const char *path, nib_error *err) {
    nib_embedding_settings *e = &checkpoint->settings.embedding;
    for (size_t i = 0; i < NIB_HEAD_LAYERS; i++) {
        NIB_TRY(take_rows(checkpoint, nib_head_role(i), NIB_MAX_WIDTH, path, &e->head[i].size, err));
        if (e->head[i].size && nib_size_before(&checkpoint->settings, i) % 4 != 0)
            return nib_fail(err, NIB_UNSUPPORTED, "%s has a head whose sizes are not multiples of 4", path);
    }
    e->head[NIB_POOLER].has_tanh = true;
    if (e->head[NIB_CLASSIFIER].size)
        e->pooling = NIB_POOL_FIRST;
    if (e->head[NIB_CLASSIFIER].size && !e->head[NIB_POOLER].size)
        nib_warn(&checkpoint->warnings, "%s has lost its pooler, so its scores are not the original model's", path);
    if (checkpoint->family->two_way_architecture && !e->head[NIB_FIRST_DENSE].size)
        nib_warn(&checkpoint->warnings, "%s has no dense layers; if the original model has, its embeddings differ",
                 path);
    return NIB_OK;
}

nib_status nib_read_gguf_embedding(const nib_gguf_keys *from, nib_checkpoint *checkpoint, nib_error *err) {
    const nib_family *family = checkpoint->family;
    nib_settings *s = &checkpoint->settings;
    bool is_encoder =
        family->layer.mixer.attention.is_two_way || strcmp(from->architecture, family->gguf.architecture) != 0;
    if (family->layer.has_layer_norms)
        NIB_TRY(read_tables(checkpoint, from->path, err));
    if (is_encoder)
        nib_make_encoder(s, family);
    bool is_causal = true;
    nib_gguf_bool(nib_gguf_key(from, "attention.causal"), &is_causal);
    if (!is_encoder && (!is_causal || !nib_can_embed(s)))
        return NIB_OK;
    double pooling = nib_gguf_number_or(from, "pooling_type", NIB_POOL_NONE);
    if (pooling == (double)NIB_POOL_MEAN || pooling == (double)NIB_POOL_FIRST || pooling == (double)NIB_POOL_LAST)
        s->embedding.pooling = (nib_pooling)pooling;
    return is_encoder ? read_head(checkpoint, from->path, err) : NIB_OK;
}
