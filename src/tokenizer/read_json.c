// Reading tokenizer.json, the format of the `tokenizers` library.
#include <math.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "tokenizer/json_parts.h"

static nib_status read_added_token(nib_vocabulary *vocabulary, const nib_json *token, nib_error *err) {
    nib_chars spelling = nib_part_text(token, "content");
    if (nib_part_sets(token, "single_word"))
        return nib_fail(err, NIB_UNSUPPORTED, "the added token \"%.*s\" sets single_word, which is not supported",
                        NIB_QUOTED(spelling));
    nib_token id = nib_vocabulary_find(vocabulary, spelling);
    if (id == NIB_NO_TOKEN)
        NIB_TRY(nib_read_token_id(nib_json_get(token, "id"), spelling, vocabulary->count, &id, err));
    unsigned flags = NIB_TOKEN_ADDED;
    flags |= nib_part_sets(token, "special") ? NIB_TOKEN_CONTROL : 0;
    flags |= nib_part_sets(token, "normalized") ? NIB_TOKEN_NORMALIZED : 0;
    flags |= nib_part_sets(token, "lstrip") ? NIB_TOKEN_STRIP_LEFT : 0;
    flags |= nib_part_sets(token, "rstrip") ? NIB_TOKEN_STRIP_RIGHT : 0;
    return nib_vocabulary_define(vocabulary, id, spelling, flags, err);
}

// `highest` is the largest id of a piece.
static nib_status create_vocabulary(nib_vocabulary *vocabulary, size_t highest, const nib_json *added, nib_error *err) {
    if (nib_json_kind_of(added) != NIB_JSON_ARRAY && nib_json_kind_of(added) != NIB_JSON_NULL)
        return nib_fail(err, NIB_BAD_FILE, "added_tokens is not a list");
    for (size_t i = 0; i < nib_json_count(added); i++) {
        const nib_json *token = nib_json_at(added, i);
        nib_token id;
        NIB_TRY(
            nib_read_token_id(nib_json_get(token, "id"), nib_part_text(token, "content"), NIB_MAX_TOKENS, &id, err));
        highest = NIB_MAX(highest, id);
    }
    return nib_vocabulary_create(vocabulary, (uint64_t)highest + 1, err);
}

static nib_status read_added_tokens(nib_vocabulary *vocabulary, const nib_json *added, nib_error *err) {
    for (size_t i = 0; i < nib_json_count(added); i++)
        NIB_TRY(read_added_token(vocabulary, nib_json_at(added, i), err));
    return NIB_OK;
}

// `pieces` gives the id of each spelling.
static nib_status read_vocabulary(nib_vocabulary *vocabulary, const nib_json *pieces, const nib_json *added,
                                  nib_error *err) {
    if (nib_json_kind_of(pieces) != NIB_JSON_OBJECT || nib_json_count(pieces) == 0)
        return nib_fail(err, NIB_BAD_FILE, "the model has no vocabulary");
    nib_token id, highest = 0;
    for (nib_json_member m = {0}; nib_json_next(pieces, &m);) {
        NIB_TRY(nib_read_token_id(m.value, (nib_chars){m.key, m.key_length}, NIB_MAX_TOKENS, &id, err));
        highest = NIB_MAX(highest, id);
    }
    NIB_TRY(create_vocabulary(vocabulary, highest, added, err));
    for (nib_json_member m = {0}; nib_json_next(pieces, &m);) {
        nib_chars spelling = {m.key, m.key_length};
        NIB_TRY(nib_read_token_id(m.value, spelling, vocabulary->count, &id, err));
        NIB_TRY(nib_vocabulary_define(vocabulary, id, spelling, NIB_TOKEN_PIECE, err));
    }
    return read_added_tokens(vocabulary, added, err);
}

static nib_status read_merges(nib_encoder *encoder, const nib_json *merges, nib_error *err) {
    if (nib_json_kind_of(merges) != NIB_JSON_ARRAY)
        return nib_fail(err, NIB_BAD_FILE, "the model has no list of merges");
    if (!nib_pair_map_reserve(&encoder->bpe.merges, nib_json_count(merges)))
        return nib_out_of_memory(err);
    for (uint32_t rank = 0; rank < nib_json_count(merges); rank++) {
        const nib_json *merge = nib_json_at(merges, rank);
        if (nib_json_count(merge) == 2)
            NIB_TRY(nib_bpe_add_merge(&encoder->bpe, &encoder->vocabulary, nib_json_chars(nib_json_at(merge, 0)),
                                      nib_json_chars(nib_json_at(merge, 1)), rank, err));
        else
            NIB_TRY(nib_bpe_add_merge_line(&encoder->bpe, &encoder->vocabulary, nib_json_chars(merge), rank, err));
    }
    return NIB_OK;
}

static nib_status read_bpe(nib_tokenizer *tokenizer, const nib_json *model, const nib_json *added, nib_error *err) {
    double dropout = 0;
    nib_json_number(nib_json_get(model, "dropout"), &dropout);
    if (dropout != 0)
        return nib_refuse_part("BPE option", nib_chars_of("dropout"), err);
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < NIB_COUNT(affixes); i++)
        if (nib_part_text(model, affixes[i]).length)
            return nib_refuse_part("BPE option", nib_chars_of(affixes[i]), err);
    nib_encoder *encoder = &tokenizer->encoder;
    NIB_TRY(read_vocabulary(&encoder->vocabulary, nib_json_get(model, "vocab"), added, err));
    NIB_TRY(read_merges(encoder, nib_json_get(model, "merges"), err));
    encoder->bpe.whole_words = nib_part_sets(model, "ignore_merges");
    encoder->bpe.fuse_unknown = nib_part_sets(model, "fuse_unk");
    encoder->bpe.byte_fallback = tokenizer->decoding.byte_tokens = nib_part_sets(model, "byte_fallback");
    encoder->bpe.unknown = nib_vocabulary_find(&encoder->vocabulary, nib_part_text(model, "unk_token"));
    return NIB_OK;
}

static nib_status read_wordpiece(nib_encoder *encoder, const nib_json *model, const nib_json *added, nib_error *err) {
    if (!nib_chars_are(nib_part_text(model, "continuing_subword_prefix"), NIB_CONTINUATION))
        return nib_fail(err, NIB_UNSUPPORTED, "WordPiece needs the continuing_subword_prefix " NIB_CONTINUATION);
    int64_t longest;
    if (!nib_json_integer(nib_json_get(model, "max_input_chars_per_word"), &longest) || longest < 0)
        return nib_fail(err, NIB_BAD_FILE, "max_input_chars_per_word needs to be a whole number from 0 up");
    encoder->wordpiece.longest_word = (size_t)NIB_MIN(longest, INT32_MAX);
    NIB_TRY(read_vocabulary(&encoder->vocabulary, nib_json_get(model, "vocab"), added, err));
    nib_chars unknown = nib_part_text(model, "unk_token");
    encoder->wordpiece.unknown = nib_vocabulary_find(&encoder->vocabulary, unknown);
    if (encoder->wordpiece.unknown == NIB_NO_TOKEN)
        return nib_fail(err, NIB_BAD_FILE, "the unk_token \"%.*s\" is not in the vocabulary", NIB_QUOTED(unknown));
    return NIB_OK;
}

// Its vocabulary is a list of [spelling, score], in the order of the ids.
static nib_status read_unigram(nib_tokenizer *tokenizer, const nib_json *model, const nib_json *added, nib_error *err) {
    nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    nib_unigram *unigram = &tokenizer->encoder.unigram;
    const nib_json *pieces = nib_json_get(model, "vocab"), *unknown = nib_json_get(model, "unk_id");
    size_t count = nib_json_count(pieces);
    if (nib_json_kind_of(pieces) != NIB_JSON_ARRAY || count == 0)
        return nib_fail(err, NIB_BAD_FILE, "the model has no vocabulary that lists pieces and their scores");
    NIB_TRY(create_vocabulary(vocabulary, count - 1, added, err));
    unigram->scores = NIB_NEW(double, vocabulary->count);
    if (!unigram->scores)
        return nib_out_of_memory(err);
    for (nib_token id = 0; id < count; id++) {
        const nib_json *piece = nib_json_at(pieces, id), *spelling = nib_json_at(piece, 0);
        if (nib_json_kind_of(spelling) != NIB_JSON_STRING ||
            !nib_json_number(nib_json_at(piece, 1), &unigram->scores[id]) || isnan(unigram->scores[id]))
            return nib_fail(err, NIB_BAD_FILE, "piece %zu needs to be a spelling and a score", (size_t)id);
        NIB_TRY(nib_vocabulary_define(vocabulary, id, nib_json_chars(spelling), NIB_TOKEN_PIECE, err));
    }
    unigram->byte_fallback = tokenizer->decoding.byte_tokens = nib_part_sets(model, "byte_fallback");
    unigram->unknown = NIB_NO_TOKEN;
    if (nib_json_kind_of(unknown) != NIB_JSON_NULL)
        NIB_TRY(nib_read_token_id(unknown, nib_chars_of("unk_id"), count, &unigram->unknown, err));
    return read_added_tokens(vocabulary, added, err);
}

// Early files name no type, and are known by a key that only one type has.
static bool model_is(const nib_json *model, const char *type, const char *own_key) {
    return nib_json_get(model, "type") ? nib_part_is(model, type) : nib_json_get(model, own_key) != NULL;
}

static nib_status read_model(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    const nib_json *model = nib_json_get(root, "model"), *added = nib_json_get(root, "added_tokens");
    if (model_is(model, "BPE", "merges"))
        return read_bpe(tokenizer, model, added, err);
    if (model_is(model, "WordPiece", "max_input_chars_per_word")) {
        encoder->model = NIB_WORDPIECE;
        return read_wordpiece(encoder, model, added, err);
    }
    if (model_is(model, "Unigram", "unk_id")) {
        encoder->model = NIB_UNIGRAM;
        return read_unigram(tokenizer, model, added, err);
    }
    return nib_refuse_part("tokenizer model", nib_part_text(model, "type"), err);
}

nib_status nib_tokenizer_read_json(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    NIB_TRY(read_model(tokenizer, root, err));
    NIB_TRY(nib_read_json_steps(tokenizer, root, err));
    return nib_read_json_processor(tokenizer, root, err);
}
