// Writing a tokenizer as GGUF's keys. They can say less than tokenizer.json, and what they cannot say is refused.
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/half.h"
#include "tokenizer/gguf_keys.h"
#include "tokenizer/gguf_quirks.h"
#include "tokenizer/recommendation.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/splitters.h"

typedef struct merge {
    uint32_t rank;
    nib_token left, right, result;
} merge;

typedef struct writing {
    const nib_tokenizer *tokenizer;
    const nib_vocabulary *vocabulary;
    const nib_bpe *bpe;
    uint32_t count; // of the model's ids, which may be more than the vocabulary's
    nib_gguf_writer *out;
    merge *merges;
    size_t merge_count, merge_capacity;
    nib_token unlisted; // a piece that two others spell, though no merge joins them
    bool is_phi3;       // a reader of the file will take it for Phi-3's tokenizer
    bool is_gemma4;
} writing;

static int compare_ranks(const void *a, const void *b) {
    uint32_t first = ((const merge *)a)->rank, second = ((const merge *)b)->rank;
    return (first > second) - (first < second);
}

static bool is_plain_piece(const writing *w, nib_token id) {
    return (nib_flags_of(w->vocabulary, id) & (NIB_TOKEN_PIECE | NIB_TOKEN_ADDED)) == NIB_TOKEN_PIECE;
}

// Every merge is a cut of the token that it gives.
static nib_status list_merges(writing *w, nib_error *err) {
    for (nib_token id = 0; id < w->vocabulary->count; id++) {
        nib_chars spelling = nib_spelling_of(w->vocabulary, id);
        for (size_t at = 1; at < spelling.length; at++) {
            nib_token left = nib_vocabulary_find(w->vocabulary, nib_chars_cut(spelling, 0, at));
            if (left == NIB_NO_TOKEN)
                continue;
            nib_token right = nib_vocabulary_find(w->vocabulary, nib_chars_cut(spelling, at, spelling.length));
            const nib_pair *listed =
                right == NIB_NO_TOKEN ? NULL : nib_pair_map_get(&w->bpe->merges, (nib_pair){left, right});
            if (!listed && is_plain_piece(w, id) && is_plain_piece(w, left) && is_plain_piece(w, right))
                w->unlisted = id;
            if (!listed || listed->second != id)
                continue;
            if (!NIB_RESERVE(w->merges, w->merge_capacity, w->merge_count + 1))
                return nib_out_of_memory(err);
            w->merges[w->merge_count++] = (merge){.rank = listed->first, .left = left, .right = right, .result = id};
        }
    }
    if (w->merge_count == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "it has no merges");
    qsort(w->merges, w->merge_count, sizeof *w->merges, compare_ranks);
    return NIB_OK;
}

static nib_status write_merges(writing *w, nib_error *err) {
    NIB_TRY(list_merges(w, err));
    nib_gguf_start_array(w->out, KEY("merges"), NIB_GGUF_STRING, w->merge_count);
    for (const merge *m = w->merges; m < w->merges + w->merge_count; m++) {
        nib_chars left = nib_spelling_of(w->vocabulary, m->left), right = nib_spelling_of(w->vocabulary, m->right);
        if (memchr(left.bytes, ' ', left.length))
            return nib_fail(err, NIB_UNSUPPORTED, "its merge of \"%.*s\" holds a space", NIB_QUOTED(left));
        nib_gguf_put_integer(w->out, left.length + 1 + right.length, 8);
        nib_gguf_put_bytes(w->out, left.bytes, left.length);
        nib_gguf_put_bytes(w->out, " ", 1);
        nib_gguf_put_bytes(w->out, right.bytes, right.length);
    }
    return NIB_OK;
}

static nib_status write_byte_level(writing *w, nib_error *err) {
    const nib_named_splitter *splitter = nib_splitter_of(w->tokenizer);
    if (!splitter)
        return nib_fail(err, NIB_UNSUPPORTED, "nibble knows no name for its normalizer and splitter");
    for (unsigned byte = 0; byte < 256 && (w->bpe->byte_fallback || w->bpe->unknown != NIB_NO_TOKEN); byte++)
        if (w->bpe->of_point[nib_point_of_byte((uint8_t)byte)] == NIB_NO_TOKEN)
            return nib_fail(err, NIB_UNSUPPORTED, "it needs its unk_token or byte_fallback for byte %u", byte);
    nib_gguf_set_text(w->out, KEY("model"), "gpt2");
    nib_gguf_set_text(w->out, KEY("pre"), splitter->name);
    return write_merges(w, err);
}

// tokenizer.json lists every cut of every piece, by the piece's score. So pieces whose merges are mingled had one
// score.
static nib_status score_by_merges(writing *w, float *scores, nib_error *err) {
    NIB_TRY(list_merges(w, err));
    if (w->unlisted != NIB_NO_TOKEN)
        return nib_fail(err, NIB_UNSUPPORTED, "scores cannot stand for its merges, which lack a way to make \"%.*s\"",
                        NIB_QUOTED(nib_spelling_of(w->vocabulary, w->unlisted)));
    size_t *last_merge = NIB_NEW(size_t, w->count), tied_until = 0, place = 0;
    if (!last_merge)
        return nib_out_of_memory(err);
    for (size_t i = 0; i < w->merge_count; i++)
        last_merge[w->merges[i].result] = i;
    for (size_t i = 0; i < w->merge_count; i++) {
        place += i > tied_until;
        scores[w->merges[i].result] = -(float)place;
        tied_until = NIB_MAX(tied_until, last_merge[w->merges[i].result]);
    }
    free(last_merge);
    return NIB_OK;
}

static nib_status write_sentencepiece(writing *w, nib_error *err) {
    const nib_steps *normalizer = &w->tokenizer->encoder.normalizer;
    const nib_step *first = normalizer->items;
    bool adds_space =
        first->kind == NIB_STEP_PREPEND && (strcmp(first->to, " ") == 0 || strcmp(first->to, NIB_METASPACE) == 0);
    const nib_step *last = first + adds_space;
    if (w->tokenizer->encoder.splitter.count)
        return nib_fail(err, NIB_UNSUPPORTED, "GGUF's SentencePiece has no splitter, Metaspace included");
    if (normalizer->count != 1U + adds_space || last->kind != NIB_STEP_REPLACE || strcmp(last->from, " ") != 0 ||
        strcmp(last->to, NIB_METASPACE) != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "its normalizer is not SentencePiece's");
    if (!w->bpe->byte_fallback || w->bpe->whole_words)
        return nib_fail(err, NIB_UNSUPPORTED, "GGUF's SentencePiece needs byte_fallback, and has no ignore_merges");
    nib_gguf_set_bool(w->out, KEY("add_space_prefix"), adds_space);
    if (w->is_gemma4 && !w->bpe->by_score && !adds_space) {
        nib_gguf_set_text(w->out, KEY("model"), "gemma4");
        return write_merges(w, err);
    }
    float *scores = NIB_NEW(float, w->count);
    if (!scores)
        return nib_out_of_memory(err);
    for (nib_token id = 0; id < w->vocabulary->count; id++)
        scores[id] = w->vocabulary->entries[id].score;
    nib_status status = w->bpe->by_score ? NIB_OK : score_by_merges(w, scores, err);
    nib_gguf_set_text(w->out, KEY("model"), "llama");
    nib_gguf_start_array(w->out, KEY("scores"), NIB_GGUF_F32, w->count);
    for (nib_token id = 0; id < w->count; id++)
        nib_gguf_put_integer(w->out, nib_float_bits(scores[id]), 4);
    free(scores);
    return status;
}

static uint32_t type_of(const writing *w, nib_token id) {
    unsigned flags = nib_flags_of(w->vocabulary, id);
    if (flags & NIB_TOKEN_CONTROL)
        return id == w->bpe->unknown ? TYPE_UNKNOWN : TYPE_CONTROL;
    for (size_t byte = 0; byte < 256 && w->tokenizer->decoding.byte_tokens; byte++)
        if (id == w->bpe->of_byte[byte])
            return TYPE_BYTE;
    return flags & NIB_TOKEN_ADDED ? TYPE_USER_DEFINED : flags & NIB_TOKEN_PIECE ? TYPE_NORMAL : TYPE_UNUSED;
}

// GGUF has no place for an added token's options, so they have to be those that a reader assumes.
static nib_status check_options(const writing *w, nib_token id, nib_error *err) {
    unsigned lost = NIB_TOKEN_STRIP_LEFT | NIB_TOKEN_STRIP_RIGHT;
    lost |= w->tokenizer->encoder.normalizer.count ? NIB_TOKEN_NORMALIZED : 0;
    unsigned assumed = w->is_phi3 && nib_phi3_strips_after(w->vocabulary, id) ? NIB_TOKEN_STRIP_RIGHT : 0;
    unsigned options = nib_flags_of(w->vocabulary, id) & lost;
    if (options == assumed)
        return NIB_OK;
    return nib_fail(err, NIB_UNSUPPORTED, "its added token \"%.*s\" %s", NIB_QUOTED(nib_spelling_of(w->vocabulary, id)),
                    options ? "sets lstrip, rstrip or normalized" : "lacks rstrip, which Phi-3's have in GGUF");
}

static nib_status write_tokens(const writing *w, nib_error *err) {
    nib_gguf_start_array(w->out, KEY("tokens"), NIB_GGUF_STRING, w->count);
    for (nib_token id = 0; id < w->count; id++) {
        char filler[24];
        nib_chars spelling = nib_spelling_of(w->vocabulary, id);
        NIB_TRY(check_options(w, id, err));
        if (spelling.length == 0)
            spelling = (nib_chars){filler, (size_t)snprintf(filler, sizeof filler, "[PAD%u]", id)};
        nib_gguf_put_string(w->out, spelling.bytes, spelling.length);
    }
    nib_gguf_start_array(w->out, KEY("token_type"), NIB_GGUF_I32, w->count);
    for (nib_token id = 0; id < w->count; id++)
        nib_gguf_put_integer(w->out, type_of(w, id), 4);
    return NIB_OK;
}

static nib_status write_addition(const writing *w, const char *key, const nib_token_list *added, nib_named_token name,
                                 nib_error *err) {
    if (added->count > 1 || (added->count == 1 && added->ids[0] != w->tokenizer->named[name]))
        return nib_fail(err, NIB_UNSUPPORTED, "its post-processor adds something other than its %s",
                        nib_name_of_token(name));
    nib_gguf_set_bool(w->out, key, added->count == 1);
    return NIB_OK;
}

static nib_status write_special_tokens(const writing *w, nib_error *err) {
    const nib_tokenizer *tokenizer = w->tokenizer;
    for (size_t i = 0; i < NIB_NAMED_TOKEN_COUNT; i++) {
        nib_token id = i == NIB_UNK && w->bpe->unknown != NIB_NO_TOKEN ? w->bpe->unknown : tokenizer->named[i];
        if (id != NIB_NO_TOKEN)
            nib_gguf_set_u32(w->out, nib_gguf_named_keys[i], id);
    }
    for (size_t i = 0, keys = 0; i < tokenizer->end_tokens.count; i++) {
        nib_token id = tokenizer->end_tokens.ids[i];
        if (id == tokenizer->named[NIB_EOS] || nib_is_known_end(w->vocabulary, id))
            continue;
        if (keys == NIB_COUNT(nib_gguf_end_keys))
            return nib_fail(err, NIB_UNSUPPORTED, "it has more end tokens than GGUF has keys for");
        nib_gguf_set_u32(w->out, nib_gguf_end_keys[keys++], id);
    }
    NIB_TRY(write_addition(w, KEY("add_bos_token"), &tokenizer->prefix, NIB_BOS, err));
    return write_addition(w, KEY("add_eos_token"), &tokenizer->suffix, NIB_EOS, err);
}

static void write_template(nib_gguf_writer *writer, const char *key, const nib_char_buffer *source) {
    if (source->length) {
        nib_gguf_start_key(writer, key, NIB_GGUF_STRING);
        nib_gguf_put_string(writer, source->bytes, source->length);
    }
}

nib_status nib_tokenizer_write_gguf(const nib_tokenizer *tokenizer, const char *architecture, uint32_t count,
                                    nib_gguf_writer *writer, nib_error *err) {
    const nib_encoder *encoder = &tokenizer->encoder;
    if (encoder->model != NIB_BPE || tokenizer->decoding.word_pieces)
        return nib_fail(err, NIB_UNSUPPORTED, "nibble writes only BPE tokenizers, not WordPiece or Unigram");
    if (encoder->vocabulary.count > count)
        return nib_fail(err, NIB_UNSUPPORTED, "it has %zu ids, and the model only %u", encoder->vocabulary.count,
                        count);
    writing w = {
        .tokenizer = tokenizer,
        .vocabulary = &encoder->vocabulary,
        .bpe = &encoder->bpe,
        .count = count,
        .out = writer,
        .unlisted = NIB_NO_TOKEN,
        .is_gemma4 = strncmp(architecture, "gemma4", strlen("gemma4")) == 0, // and its assistant
        .is_phi3 = !tokenizer->decoding.byte_level &&
                   nib_gguf_is_phi3(&encoder->vocabulary, nib_chars_of(architecture), nib_chars_of("")),
    };
    if (w.is_phi3) // llama.cpp knows it by this name alone
        nib_gguf_set_text(writer, "general.name", "Phi-3");
    nib_status status = tokenizer->decoding.byte_level ? write_byte_level(&w, err) : write_sentencepiece(&w, err);
    free(w.merges);
    NIB_TRY(status);
    write_template(writer, "tokenizer.chat_template", &tokenizer->chat_template);
    write_template(writer, "tokenizer.chat_template.tool_use", &tokenizer->tool_template);
    nib_recommendation_write_gguf(tokenizer, writer);
    NIB_TRY(write_tokens(&w, err));
    return write_special_tokens(&w, err);
}
