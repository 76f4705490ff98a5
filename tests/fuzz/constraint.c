// The input is a byte for the kind of constraint, and then its source.
#include "chat/constraint.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "text/pair_map.h"

enum { LONGEST_WALK = 60 };

// Until the grammar is met, some token is allowed, and taking it works.
static void walk(const nib_constraint *constraint, uint64_t seed) {
    nib_token_matcher *matcher = NULL;
    const uint32_t *mask;
    nib_status status = nib_token_matcher_create(&constraint->grammar, constraint->index, &matcher, NULL);
    for (size_t i = 0; !status && i < LONGEST_WALK && !nib_token_matcher_accepts(matcher); i++) {
        status = nib_token_matcher_mask(matcher, &mask, NULL);
        if (status)
            break;
        size_t tried = 0, count = constraint->index->vocabulary->count;
        nib_token token = (nib_token)(nib_scramble(seed + i) % count);
        for (; !(mask[token / NIB_MASK_BITS] >> token % NIB_MASK_BITS & 1); token = (nib_token)((token + 1) % count))
            REQUIRE(++tried < count);
        status = nib_token_matcher_take(matcher, token, NULL);
    }
    REQUIRE(status == NIB_OK || status == NIB_UNSUPPORTED);
    nib_token_matcher_destroy(matcher);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static nib_tokenizer *tokenizer;
    tokenizer = tokenizer ? tokenizer : fuzz_open_letters("", (const char *[]){"<s>"}, 1);
    if (size == 0)
        return 0;
    char *source = nib_copy_text((const char *)data + 1, size - 1);
    nib_constraint *constraint;
    nib_error err = {0};
    if (fuzz_succeeded(nib_constraint_create(tokenizer, (nib_constraint_kind)(data[0] % 8), source, &constraint, &err),
                       &err))
        walk(constraint, size);
    nib_constraint_destroy(constraint);
    free(source);
    return 0;
}
