#include "formats/state.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/checksum.h"
#include "base/error.h"

static const char MAGIC[8] = {'N', 'I', 'B', 'S', 'T', 'A', 'T', 'E'};

// The head is this, the layers, the tokens and the messages.
typedef struct header {
    char magic[sizeof MAGIC];
    uint64_t version;
    uint64_t head_checksum; // of the rest of the head
    uint64_t cache_checksum, cache_size, messages_size;
    uint32_t token_count, cached_count, layer_count, unused;
    nib_state_origin origin;
} header;

_Static_assert(sizeof(header) == 160 && sizeof(nib_state_layer) == 16, "these are stored as they are");

static uint64_t tokens_at(const header *h) {
    return sizeof *h + h->layer_count * (uint64_t)sizeof(nib_state_layer);
}

static uint64_t messages_at(const header *h) {
    return tokens_at(h) + h->token_count * (uint64_t)sizeof(nib_token);
}

static uint64_t head_size(const header *h) {
    return nib_sat_add(messages_at(h), h->messages_size);
}

static uint64_t checksum_head(const uint8_t *bytes, const header *h) {
    size_t start = offsetof(header, cache_checksum);
    return nib_xxh64(bytes + start, (size_t)head_size(h) - start, 0);
}

static nib_status fail_as_cut(size_t size, uint64_t whole, nib_error *err) {
    return nib_fail(err, NIB_BAD_FILE, "the saved state is cut short: it has %zu bytes, and needs at least %" PRIu64,
                    size, whole);
}

static nib_status read_header(const uint8_t *bytes, size_t size, header *h, nib_error *err) {
    if (!bytes || size == 0)
        return nib_fail(err, NIB_BAD_FILE, "the saved state is empty");
    if (memcmp(bytes, MAGIC, NIB_MIN(size, sizeof MAGIC)) != 0)
        return nib_fail(err, NIB_BAD_FILE, "this is not a state that nibble saved");
    if (size < sizeof *h)
        return fail_as_cut(size, sizeof *h, err);
    memcpy(h, bytes, sizeof *h);
    if (h->version != NIB_STATE_VERSION)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "the saved state has version %" PRIu64
                        ", and this release reads %d: it is damaged, or a later one's",
                        h->version, NIB_STATE_VERSION);
    if (size < head_size(h))
        return fail_as_cut(size, head_size(h), err);
    if (checksum_head(bytes, h) != h->head_checksum)
        return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: its head does not match its checksum");
    if (h->cached_count > h->token_count || h->origin.name[NIB_STATE_NAME_BYTES - 1])
        return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: its head contradicts itself");
    return NIB_OK;
}

static nib_state state_of(const uint8_t *bytes, const header *h) {
    return (nib_state){
        .origin = h->origin,
        .token_count = h->token_count,
        .cached_count = h->cached_count,
        .layer_count = h->layer_count,
        .layers = bytes + sizeof *h,
        .tokens = bytes + tokens_at(h),
        .messages = bytes + messages_at(h),
        .cache = bytes + head_size(h),
        .messages_size = h->messages_size,
        .cache_size = h->cache_size,
    };
}

nib_status nib_state_read_head(const void *bytes, size_t size, nib_state *state, nib_error *err) {
    header h;
    NIB_TRY(read_header(bytes, size, &h, err));
    *state = state_of(bytes, &h);
    return NIB_OK;
}

nib_status nib_state_read(const void *bytes, size_t size, nib_state *state, nib_error *err) {
    header h;
    NIB_TRY(read_header(bytes, size, &h, err));
    *state = state_of(bytes, &h);
    uint64_t whole = nib_sat_add(head_size(&h), h.cache_size);
    if (size < whole)
        return fail_as_cut(size, whole, err);
    if (size > whole)
        return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: it has %zu bytes, and says %" PRIu64, size,
                        whole);
    if (nib_checksum_in_parts(state->cache, (size_t)h.cache_size) != h.cache_checksum)
        return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: its cache does not match its checksum");
    return NIB_OK;
}

nib_status nib_state_create(const nib_state *state, uint8_t **bytes, size_t *size, nib_error *err) {
    header h = {
        .version = NIB_STATE_VERSION,
        .cache_size = state->cache_size,
        .messages_size = state->messages_size,
        .token_count = state->token_count,
        .cached_count = state->cached_count,
        .layer_count = state->layer_count,
        .origin = state->origin,
    };
    memcpy(h.magic, MAGIC, sizeof MAGIC);
    *bytes = NIB_NEW(uint8_t, nib_sat_add(head_size(&h), h.cache_size));
    if (!*bytes)
        return nib_out_of_memory(err);
    *size = (size_t)(head_size(&h) + h.cache_size);
    memcpy(*bytes, &h, sizeof h);
    memcpy(*bytes + sizeof h, state->layers, h.layer_count * sizeof(nib_state_layer));
    memcpy(*bytes + tokens_at(&h), state->tokens, h.token_count * sizeof(nib_token));
    if (h.messages_size)
        memcpy(*bytes + messages_at(&h), state->messages, (size_t)h.messages_size);
    return NIB_OK;
}

void nib_state_seal(uint8_t *bytes) {
    header h;
    memcpy(&h, bytes, sizeof h);
    h.cache_checksum = nib_checksum_in_parts(bytes + head_size(&h), (size_t)h.cache_size);
    memcpy(bytes, &h, sizeof h);
    h.head_checksum = checksum_head(bytes, &h);
    memcpy(bytes, &h, sizeof h);
}
