// The input is a saved state. Its checksums are mended first, since no mutation would keep them right.
#include "formats/state.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "chat/saved_messages.h"
#include "fuzz.h"

// In words of 8 bytes: see docs/state.md.
enum { HEAD_CHECKSUM = 2, CACHE_CHECKSUM = 3, CACHE_SIZE = 4, HEADER_WORDS = 20 };

static void mend(uint64_t *words, size_t size) {
    if (size < HEADER_WORDS * sizeof *words || words[CACHE_SIZE] > size - HEADER_WORDS * sizeof *words)
        return;
    size_t head = size - (size_t)words[CACHE_SIZE];
    words[CACHE_CHECKSUM] = nib_checksum_in_parts((uint8_t *)words + head, size - head);
    words[HEAD_CHECKSUM] = nib_xxh64(words + CACHE_CHECKSUM, head - CACHE_CHECKSUM * sizeof *words, 0);
}

// What is read can be written again, and is no larger then but for an empty content in place of none.
static void check_messages(nib_chars saved) {
    nib_arena arena = {0};
    nib_char_buffer again = {0};
    nib_message *messages;
    size_t count;
    nib_error err = {0};
    if (fuzz_succeeded(nib_messages_restore(saved, &arena, &messages, &count, &err), &err))
        REQUIRE(nib_messages_save(messages, count, &again) && again.length <= saved.length + count);
    free(again.bytes);
    nib_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t *copy = malloc(size + !size);
    REQUIRE(copy);
    memcpy(copy, data, size);
    mend(copy, size);
    nib_state state;
    nib_error err = {0};
    if (fuzz_succeeded(nib_state_read(copy, size, &state, &err), &err)) {
        REQUIRE((const uint8_t *)state.cache + state.cache_size == (uint8_t *)copy + size);
        nib_xxh64(state.layers, state.layer_count * sizeof(nib_state_layer), 0);
        nib_xxh64(state.tokens, state.token_count * sizeof(nib_token), 0);
        REQUIRE(strlen(state.origin.name) < sizeof state.origin.name && state.cached_count <= state.token_count);
        if (state.messages_size)
            check_messages((nib_chars){state.messages, (size_t)state.messages_size});
    }
    free(copy);
    return 0;
}
