// nib_encode_input: one text or a pair, cut to fit and framed by the model's special tokens.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "tokenizer/tokenizer.h"

// One allocation, so that nib_free frees it all.
typedef struct result {
    nib_encoded_input outside;
    nib_token tokens[];
} result;

// As in `tokenizers`: the longer text is cut first. If both have to be, each gets half, and an odd token goes to the
// one that was longer, or on a tie to the second.
static void cut_longest_first(size_t *first, size_t *second, size_t room) {
    if (*first + *second <= room)
        return;
    size_t *longer = *first > *second ? first : second, *shorter = longer == first ? second : first;
    *shorter = NIB_MIN(*shorter, room / 2);
    *longer = room - *shorter;
}

static void append(result *r, const nib_token *tokens, size_t count) {
    if (count)
        memcpy(r->tokens + r->outside.count, tokens, count * sizeof *tokens);
    r->outside.count += count;
}

static void frame_one(const nib_tokenizer *tokenizer, const nib_token_list *text, result *r) {
    append(r, tokenizer->prefix.ids, tokenizer->prefix.count);
    append(r, text->ids, text->count);
    append(r, tokenizer->suffix.ids, tokenizer->suffix.count);
    r->outside.second_start = r->outside.count;
}

static void frame_pair(const nib_pair_template *pair, const nib_token_list texts[2], result *r) {
    for (size_t i = 0; i < pair->items.count; i++) {
        const nib_token *item = &pair->items.ids[i];
        if (*item == NIB_FIRST_TEXT || *item == NIB_SECOND_TEXT)
            append(r, texts[*item - NIB_FIRST_TEXT].ids, texts[*item - NIB_FIRST_TEXT].count);
        else
            append(r, item, 1);
        if (i < pair->first_count)
            r->outside.second_start = r->outside.count;
    }
}

static nib_status encode_input(const nib_tokenizer *tokenizer, const nib_input *input, nib_token_list texts[2],
                               nib_encoded_input **encoded, nib_error *err) {
    if (input->second && tokenizer->pair.items.count == 0)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "the tokenizer's template for a pair needs each text once, and token types 0 and then 1");
    size_t special =
        input->second ? tokenizer->pair.items.count - 2 : tokenizer->prefix.count + tokenizer->suffix.count;
    if (input->most_tokens && input->most_tokens < special)
        return nib_fail(err, NIB_BAD_ARGUMENT, "most_tokens is %zu, and the special tokens alone are %zu",
                        input->most_tokens, special);
    NIB_TRY(nib_tokenizer_encode(tokenizer, (nib_chars){input->text, input->length}, "the text", input->flags,
                                 &texts[0], err));
    NIB_TRY(nib_tokenizer_encode(tokenizer, (nib_chars){input->second, input->second_length}, "the second text",
                                 input->flags, &texts[1], err));
    size_t uncut_count = special + texts[0].count + texts[1].count;
    if (input->most_tokens)
        cut_longest_first(&texts[0].count, &texts[1].count, input->most_tokens - special);

    uint64_t count = (uint64_t)special + texts[0].count + texts[1].count;
    result *r = nib_alloc(sizeof *r + count * sizeof *r->tokens, 1);
    if (!r)
        return nib_out_of_memory(err);
    r->outside = (nib_encoded_input){.tokens = r->tokens, .uncut_count = uncut_count};
    if (input->second)
        frame_pair(&tokenizer->pair, texts, r);
    else
        frame_one(tokenizer, &texts[0], r);
    *encoded = &r->outside;
    return NIB_OK;
}

nib_status nib_encode_input(const nib_tokenizer *tokenizer, const nib_input *input, nib_encoded_input **encoded,
                            nib_error *err) {
    if (encoded)
        *encoded = NULL;
    if (!tokenizer || !encoded)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_encode_input needs a tokenizer and a place for the result");
    nib_input ours;
    NIB_TRY(NIB_READ_STRUCT(nib_input, &ours, input, err));
    ours.flags &= ~(uint32_t)NIB_ENCODE_ADD_SPECIAL;
    NIB_TRY(nib_refuse_flags(ours.flags & ~(uint32_t)NIB_ENCODE_PARSE_SPECIAL, err));
    nib_token_list texts[2] = {{0}, {0}};
    nib_status status = encode_input(tokenizer, &ours, texts, encoded, err);
    free(texts[0].ids);
    free(texts[1].ids);
    return status;
}
