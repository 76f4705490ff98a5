// Reading the tokenizer of a GGUF file.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/gguf.h"
#include "tokenizer/gguf_keys.h"
#include "tokenizer/gguf_quirks.h"
#include "tokenizer/named_steps.h"
#include "tokenizer/recommendation.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/splitters.h"

// The values of tokenizer.ggml.model.
typedef enum gguf_model { GPT2, LLAMA, GEMMA4, BERT, T5, MODEL_COUNT } gguf_model;
static const char *const model_names[] = {
    [GPT2] = "gpt2", [LLAMA] = "llama", [GEMMA4] = "gemma4", [BERT] = "bert", [T5] = "t5"};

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

// llama.cpp's converter marks the pieces that start a word with a metaspace, in place of the others with "##". It
// leaves control tokens alone, and its early releases left all in brackets.
static nib_status define_word_piece(nib_vocabulary *vocabulary, nib_token id, nib_chars spelling, unsigned flags,
                                    nib_error *err) {
    nib_chars mark = nib_chars_of(NIB_METASPACE);
    if (!(flags & NIB_TOKEN_CONTROL) && nib_chars_at(spelling, 0, mark) && spelling.length > mark.length)
        return nib_vocabulary_define(vocabulary, id, nib_chars_cut(spelling, mark.length, spelling.length), flags, err);
    bool is_in_brackets = spelling.length > 1 && spelling.bytes[0] == '[' && spelling.bytes[spelling.length - 1] == ']';
    if (flags != NIB_TOKEN_PIECE || is_in_brackets)
        return nib_vocabulary_define(vocabulary, id, spelling, flags, err);
    nib_char_buffer marked = {0};
    nib_status status = nib_append(&marked, nib_chars_of(NIB_CONTINUATION)) && nib_append(&marked, spelling)
                            ? nib_vocabulary_define(vocabulary, id, nib_contents(&marked), flags, err)
                            : nib_out_of_memory(err);
    free(marked.bytes);
    return status;
}

static nib_status read_vocabulary(nib_vocabulary *vocabulary, const nib_gguf *gguf, gguf_model model, nib_error *err) {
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
        NIB_TRY((model == BERT ? define_word_piece : nib_vocabulary_define)(vocabulary, id, spelling,
                                                                            flags_of_type[type], err));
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

static nib_status read_scores(nib_encoder *encoder, const nib_gguf *gguf, nib_error *err) {
    const nib_gguf_value *scores = nib_gguf_get(gguf, KEY("scores"));
    for (nib_token id = 0; id < encoder->vocabulary.count; id++) {
        double score;
        if (!nib_gguf_number_at(scores, id, &score) || isnan(score))
            return nib_fail(err, NIB_BAD_FILE, KEY("scores") " has no number for token %" PRIu32, id);
        encoder->vocabulary.entries[id].score = (float)score;
    }
    return NIB_OK;
}

// Gemma 4's has merges in place of scores.
static nib_status read_sentencepiece(nib_tokenizer *tokenizer, const nib_gguf *gguf, bool has_merges, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    NIB_TRY(has_merges ? read_merges(encoder, gguf, err) : read_scores(encoder, gguf, err));
    encoder->bpe.by_score = !has_merges;
    if (!has_merges)
        nib_gguf_restore_quirks(tokenizer, text_of(gguf, "general.architecture"), text_of(gguf, "general.name"));
    encoder->bpe.byte_fallback = encoder->bpe.fuse_unknown = true;
    encoder->bpe.unknown = tokenizer->named[NIB_UNK];
    bool adds_space = flag_of(gguf, KEY("add_space_prefix"), !has_merges);
    tokenizer->decoding = (nib_decoding){.metaspace = true, .byte_tokens = true, .strip_space = adds_space};
    if (adds_space)
        NIB_TRY(nib_steps_add(&encoder->normalizer, (nib_step){.kind = NIB_STEP_PREPEND, .to = " "}, err));
    return nib_steps_add(&encoder->normalizer, (nib_step){.kind = NIB_STEP_REPLACE, .from = " ", .to = NIB_METASPACE},
                         err);
}

static nib_status read_wordpiece(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    encoder->model = NIB_WORDPIECE;
    encoder->wordpiece = (nib_wordpiece){.unknown = tokenizer->named[NIB_UNK], .longest_word = NIB_USUAL_LONGEST_WORD};
    if (encoder->wordpiece.unknown == NIB_NO_TOKEN)
        return nib_fail(err, NIB_BAD_FILE, "WordPiece needs an unknown token: " KEY("unknown_token_id") " is missing");
    tokenizer->decoding = (nib_decoding){.word_pieces = true, .tidies = true, .strip_space = true};
    bool lowercases = flag_of(gguf, KEY("normalizer.lowercase"), true);
    nib_bert_normalizer bert = {.cleans = true,
                                .spaces_chinese = true,
                                .strips_accents = flag_of(gguf, KEY("normalizer.strip_accents"), lowercases),
                                .lowercases = lowercases};
    NIB_TRY(nib_steps_add_bert_normalizer(&encoder->normalizer, bert, err));
    return nib_steps_add_bert_splitter(&encoder->splitter, err);
}

static nib_status read_charsmap(nib_steps *normalizer, const nib_gguf *gguf, nib_error *err) {
    const nib_gguf_value *array = nib_gguf_get(gguf, KEY("precompiled_charsmap"));
    size_t size = nib_gguf_count(array), done = 0;
    char *table = NIB_NEW(char, size);
    if (!table)
        return nib_out_of_memory(err);
    for (int64_t byte; nib_gguf_integer_at(array, done, &byte) && byte >= INT8_MIN && byte <= UINT8_MAX;)
        table[done++] = (char)byte;
    nib_status status = done == size
                            ? nib_steps_add_charsmap(normalizer, (nib_chars){table, size}, err)
                            : nib_fail(err, NIB_BAD_FILE, KEY("precompiled_charsmap") " needs to be a list of bytes");
    free(table);
    return status;
}

// The steps are those of the model's tokenizer.json, so that both containers give the same ids.
static nib_status add_unigram_steps(nib_encoder *encoder, bool adds_space, bool removes_spaces, nib_error *err) {
    if (removes_spaces && adds_space) {
        NIB_TRY(nib_steps_add_space_splitter(&encoder->splitter, err));
    } else if (removes_spaces) {
        nib_step strip = {.kind = NIB_STEP_STRIP, .strips_left = true, .strips_right = true};
        nib_step shorten = {.kind = NIB_STEP_REPLACE_MATCHES, .to = " "};
        NIB_TRY(nib_steps_add(&encoder->normalizer, strip, err));
        NIB_TRY(nib_regex_compile(nib_chars_of(" {2,}"), false, &shorten.regex, err));
        NIB_TRY(nib_steps_add(&encoder->normalizer, shorten, err));
    }
    return nib_steps_add_metaspace(&encoder->splitter, (nib_metaspace){.adds_prefix = adds_space, .splits = true}, err);
}

static nib_status read_unigram(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    NIB_TRY(read_scores(encoder, gguf, err));
    encoder->model = NIB_UNIGRAM;
    encoder->unigram =
        (nib_unigram){.scores = NIB_NEW(double, encoder->vocabulary.count), .unknown = tokenizer->named[NIB_UNK]};
    if (!encoder->unigram.scores)
        return nib_out_of_memory(err);
    for (nib_token id = 0; id < encoder->vocabulary.count; id++) {
        encoder->unigram.scores[id] = encoder->vocabulary.entries[id].score;
        encoder->unigram.byte_fallback |= nib_flags_of(&encoder->vocabulary, id) == NIB_TOKEN_BYTE;
    }
    bool adds_space = flag_of(gguf, KEY("add_space_prefix"), false);
    tokenizer->decoding =
        (nib_decoding){.metaspace = true, .byte_tokens = encoder->unigram.byte_fallback, .strip_space = adds_space};
    NIB_TRY(read_charsmap(&encoder->normalizer, gguf, err));
    return add_unigram_steps(encoder, adds_space, flag_of(gguf, KEY("remove_extra_whitespaces"), false), err);
}

static nib_token first_of(nib_token preferred, nib_token other) {
    return preferred != NIB_NO_TOKEN ? preferred : other;
}

// The key's name is misspelled in every file.
static nib_token separator_of(const nib_gguf *gguf, const nib_vocabulary *vocabulary) {
    return token_of(gguf, KEY("seperator_token_id"), vocabulary);
}

static void read_named_tokens(nib_tokenizer *tokenizer, const nib_gguf *gguf, gguf_model model) {
    const nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    nib_token *named = tokenizer->named;
    for (size_t i = 0; i < NIB_NAMED_TOKEN_COUNT; i++)
        named[i] = token_of(gguf, nib_gguf_named_keys[i], vocabulary);
    if (model != BERT)
        return;
    // Converters have named BERT's tokens under several keys, or left them out.
    named[NIB_BOS] = first_of(token_of(gguf, KEY("cls_token_id"), vocabulary), named[NIB_BOS]);
    named[NIB_EOS] = first_of(separator_of(gguf, vocabulary), named[NIB_EOS]);
    static const char *const usual[] = {[NIB_BOS] = "[CLS]", [NIB_EOS] = "[SEP]", [NIB_UNK] = "[UNK]"};
    for (size_t i = 0; i < NIB_COUNT(usual); i++)
        named[i] = first_of(named[i], nib_vocabulary_find(vocabulary, nib_chars_of(usual[i])));
}

static nib_status read_tokens_around(nib_tokenizer *tokenizer, const nib_gguf *gguf, gguf_model model, bool adds_bos,
                                     nib_error *err) {
    // The first files of Gemma 4 said that it has no beginning token, and it does not work without. BERT's may too.
    adds_bos = flag_of(gguf, KEY("add_bos_token"), adds_bos) || model == GEMMA4 || model == BERT;
    if (adds_bos && tokenizer->named[NIB_BOS] != NIB_NO_TOKEN) {
        NIB_TRY(nib_token_list_add(&tokenizer->prefix, tokenizer->named[NIB_BOS], err));
        tokenizer->chat_needs_prefix = true;
    }
    bool adds_eos = flag_of(gguf, KEY("add_eos_token"), model == T5) || model == BERT;
    if (adds_eos && tokenizer->named[NIB_EOS] != NIB_NO_TOKEN)
        NIB_TRY(nib_token_list_add(&tokenizer->suffix, tokenizer->named[NIB_EOS], err));

    // RoBERTa and its kin put a second separator between two texts, and have no use for token types.
    bool adds_separator = flag_of(gguf, KEY("add_sep_token"), model == T5 && adds_bos);
    nib_pair_style style = {.separator =
                                adds_separator ? separator_of(gguf, &tokenizer->encoder.vocabulary) : NIB_NO_TOKEN,
                            .repeats_prefix = model != BERT && model != T5,
                            .has_types = model != T5 && !adds_separator};
    return nib_pair_template_make(&tokenizer->pair, &tokenizer->prefix, &tokenizer->suffix, style, err);
}

static nib_status read_keys(nib_tokenizer *tokenizer, const nib_gguf *gguf, nib_error *err) {
    nib_chars name = text_of(gguf, KEY("model"));
    if (name.length == 0 || nib_chars_are(name, "none") || nib_chars_are(name, "no_vocab"))
        return nib_fail(err, NIB_UNSUPPORTED, "the file has no tokenizer, so it can only be given token ids");
    gguf_model model = 0;
    while (model < MODEL_COUNT && !nib_chars_are(name, model_names[model]))
        model++;
    if (model == MODEL_COUNT)
        return nib_fail(err, NIB_UNSUPPORTED, "the tokenizer model \"%.*s\" is not supported", NIB_QUOTED(name));

    nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    NIB_TRY(read_vocabulary(vocabulary, gguf, model, err));
    read_named_tokens(tokenizer, gguf, model);
    NIB_TRY(nib_tokenizer_add_end(tokenizer, tokenizer->named[NIB_EOS], err));
    for (size_t i = 0; i < NIB_COUNT(nib_gguf_end_keys); i++)
        NIB_TRY(nib_tokenizer_add_end(tokenizer, token_of(gguf, nib_gguf_end_keys[i], vocabulary), err));
    nib_tokenizer_repair_markers(tokenizer);
    if (!nib_append(&tokenizer->chat_template, text_of(gguf, "tokenizer.chat_template")) ||
        !nib_append(&tokenizer->tool_template, text_of(gguf, "tokenizer.chat_template.tool_use")))
        return nib_out_of_memory(err);
    NIB_TRY(nib_recommendation_read_gguf(tokenizer, gguf, err));
    bool adds_bos = model != T5;
    if (model == GPT2)
        NIB_TRY(read_byte_level(tokenizer, gguf, &adds_bos, err));
    else if (model == BERT)
        NIB_TRY(read_wordpiece(tokenizer, gguf, err));
    else if (model == T5)
        NIB_TRY(read_unigram(tokenizer, gguf, err));
    else
        NIB_TRY(read_sentencepiece(tokenizer, gguf, model == GEMMA4, err));
    return read_tokens_around(tokenizer, gguf, model, adds_bos, err);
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
