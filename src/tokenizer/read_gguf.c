// Reading the tokenizer of a GGUF file.
#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/gguf.h"
#include "tokenizer/gguf_keys.h"
#include "tokenizer/gguf_quirks.h"
#include "tokenizer/recommendation.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/splitters.h"

static nib_chars text_of(const nib_gguf *gguf, const char *key) {
    size_t length;
    const char *bytes = nib_gguf_string(nib_gguf_get(gguf, key), &length);
    return bytes ? (nib_chars){bytes, length} : nib_chars_of("");
}

static bool flag_of(const nib_gguf *gguf, const char *key, bool usual) {
    bool truth;
    return nib_gguf_bool(nib_gguf_get(gguf, key), &truth) ? truth : usual;
}

static nib_token token_of(const nib_gguf *gguf, const char *key, const nib_vocabulary *vocabulary) {
    int64_t id;
    bool valid = nib_gguf_integer(nib_gguf_get(gguf, key), &id) && id >= 0 && (uint64_t)id < vocabulary->count;
    return valid ? (nib_token)id : NIB_NO_TOKEN;
}

static nib_status read_vocabulary(nib_vocabulary *vocabulary, const nib_gguf *gguf, nib_error *err) {
    static const unsigned flags_of_type[] = {[TYPE_NORMAL] = NIB_TOKEN_PIECE,
                                             [TYPE_UNKNOWN] = NIB_TOKEN_ADDED | NIB_TOKEN_CONTROL,
                                             [TYPE_CONTROL] = NIB_TOKEN_ADDED | NIB_TOKEN_CONTROL,
                                             [TYPE_USER_DEFINED] = NIB_TOKEN_ADDED,
                                             [TYPE_BYTE] = NIB_TOKEN_BYTE};
    const nib_gguf_value *tokens = nib_gguf_get(gguf, KEY("tokens")), *types = nib_gguf_get(gguf, KEY("token_type"));
    if (!nib_gguf_string_at(tokens, 0, NULL))
        return nib_fail(err, NIB_BAD_FILE, KEY("tokens") " needs to be a list of strings");
    NIB_TRY(nib_vocabulary_create(vocabulary, nib_gguf_count(tokens), err));
    for (nib_token id = 0; id < vocabulary->count; id++) {
        int64_t type = TYPE_NORMAL;
        if (types && (!nib_gguf_integer_at(types, id, &type) || type < 0 || type > TYPE_BYTE))
            return nib_fail(err, NIB_BAD_FILE, KEY("token_type") " has no known type for token %" PRIu32, id);
        nib_chars spelling;
        spelling.bytes = nib_gguf_string_at(tokens, id, &spelling.length);
        NIB_TRY(nib_vocabulary_define(vocabulary, id, spelling, flags_of_type[type], err));
    }
    return NIB_OK;
}

static nib_status read_merges(nib_encoder *encoder, const nib_gguf *gguf, nib_error *err) {
    const nib_gguf_value *merges = nib_gguf_get(gguf, KEY("merges"));
    if (!nib_gguf_string_at(merges, 0, NULL))
        return nib_fail(err, NIB_BAD_FILE, KEY("merges") " needs to be a list of strings");
    if (!nib_pair_map_reserve(&encoder->bpe.merges, nib_gguf_count(merges)))
        return nib_out_of_memory(err);
    for (uint32_t rank = 0; rank < nib_gguf_count(merges); rank++) {
        nib_chars line;
        line.bytes = nib_gguf_string_at(merges, rank, &line.length);
        NIB_TRY(nib_bpe_add_merge_line(&encoder->bpe, &encoder->vocabulary, line, rank, err));
    }
    return NIB_OK;
}

static nib_status read_byte_level(nib_tokenizer *tokenizer, const nib_gguf *gguf, bool *adds_bos, nib_error *err) {
    nib_chars name = text_of(gguf, KEY("pre"));
    if (name.length == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "the tokenizer's splitter is not named: " KEY("pre") " is missing");
    const nib_named_splitter *splitter = nib_splitter_named(name);
    if (!splitter)
        return nib_fail(err, NIB_UNSUPPORTED, "the splitter \"%.*s\" is not supported", NIB_QUOTED(name));
    NIB_TRY(nib_tokenizer_use_splitter(tokenizer, splitter, err));
    tokenizer->decoding.byte_level = true;
    *adds_bos = splitter->adds_bos;
    return read_merges(&tokenizer->encoder, gguf, err);
}

static nib_status read_scores(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    const nib_gguf_value *scores = nib_gguf_get(gguf, KEY("scores"));
    for (nib_token id = 0; id < encoder->vocabulary.count; id++) {
        double score;
        if (!nib_gguf_number_at(scores, id, &score) || isnan(score))
            return nib_fail(err, NIB_BAD_FILE, KEY("scores") " has no number for token %" PRIu32, id);
        encoder->vocabulary.entries[id].score = (float)score;
    }
    encoder->bpe.by_score = true;
    nib_gguf_restore_quirks(tokenizer, text_of(gguf, "general.architecture"), text_of(gguf, "general.name"));
    return NIB_OK;
}

// Gemma 4's has merges in place of scores.
static nib_status read_sentencepiece(nib_tokenizer *tokenizer, const nib_gguf *gguf, bool has_merges, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    NIB_TRY(has_merges ? read_merges(encoder, gguf, err) : read_scores(tokenizer, gguf, err));
    encoder->bpe.byte_fallback = encoder->bpe.fuse_unknown = true;
    encoder->bpe.unknown = tokenizer->named[NIB_UNK];
    bool adds_space = flag_of(gguf, KEY("add_space_prefix"), !has_merges);
    tokenizer->decoding = (nib_decoding){.metaspace = true, .byte_tokens = true, .strip_space = adds_space};
    if (adds_space)
        NIB_TRY(nib_steps_add(&encoder->normalizer, (nib_step){.kind = NIB_STEP_PREPEND, .to = " "}, err));
    return nib_steps_add(&encoder->normalizer, (nib_step){.kind = NIB_STEP_REPLACE, .from = " ", .to = NIB_METASPACE},
                         err);
}

static nib_status read_keys(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err) {
    nib_chars model = text_of(gguf, KEY("model"));
    if (model.length == 0 || nib_chars_are(model, "none") || nib_chars_are(model, "no_vocab"))
        return nib_fail(err, NIB_UNSUPPORTED, "the file has no tokenizer, so it can only be given token ids");
    bool byte_level = nib_chars_are(model, "gpt2"), is_gemma4 = nib_chars_are(model, "gemma4"), adds_bos = true;
    if (!byte_level && !is_gemma4 && !nib_chars_are(model, "llama"))
        return nib_fail(err, NIB_UNSUPPORTED, "the tokenizer model \"%.*s\" is not supported", NIB_QUOTED(model));

    nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    NIB_TRY(read_vocabulary(vocabulary, gguf, err));
    for (size_t i = 0; i < NIB_NAMED_TOKEN_COUNT; i++)
        tokenizer->named[i] = token_of(gguf, nib_gguf_named_keys[i], vocabulary);
    NIB_TRY(nib_tokenizer_add_end(tokenizer, tokenizer->named[NIB_EOS], err));
    for (size_t i = 0; i < NIB_COUNT(nib_gguf_end_keys); i++)
        NIB_TRY(nib_tokenizer_add_end(tokenizer, token_of(gguf, nib_gguf_end_keys[i], vocabulary), err));
    nib_tokenizer_repair_markers(tokenizer);
    if (!nib_append(&tokenizer->chat_template, text_of(gguf, "tokenizer.chat_template")) ||
        !nib_append(&tokenizer->tool_template, text_of(gguf, "tokenizer.chat_template.tool_use")))
        return nib_out_of_memory(err);
    NIB_TRY(nib_recommendation_read_gguf(tokenizer, gguf, err));
    NIB_TRY(byte_level ? read_byte_level(tokenizer, gguf, &adds_bos, err)
                       : read_sentencepiece(tokenizer, gguf, is_gemma4, err));

    // The first files of Gemma 4 said that it has none, and it does not work without.
    if ((flag_of(gguf, KEY("add_bos_token"), adds_bos) || is_gemma4) && tokenizer->named[NIB_BOS] != NIB_NO_TOKEN) {
        NIB_TRY(nib_token_list_add(&tokenizer->prefix, tokenizer->named[NIB_BOS], err));
        tokenizer->chat_needs_prefix = true;
    }
    if (flag_of(gguf, KEY("add_eos_token"), false) && tokenizer->named[NIB_EOS] != NIB_NO_TOKEN)
        NIB_TRY(nib_token_list_add(&tokenizer->suffix, tokenizer->named[NIB_EOS], err));
    return NIB_OK;
}

nib_status nib_tokenizer_read_gguf(nib_tokenizer *tokenizer, const nib_source *source, const char *path,
                                   nib_error *err) {
    nib_gguf *gguf;
    NIB_TRY(nib_gguf_open(source, path, &gguf, err));
    nib_status status = read_keys(tokenizer, gguf, err);
    nib_gguf_close(gguf);
    if (status != NIB_OK)
        nib_error_prefix(err, "%s", path);
    return status;
}
