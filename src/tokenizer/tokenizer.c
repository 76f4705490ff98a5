// The public functions of nibble/text.h.
#include "tokenizer/tokenizer.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/system.h"
#include "formats/container.h"
#include "text/stops.h"
#include "tokenizer/special_tokens.h"

enum { LONGEST_TEXT = 256 << 20 };

struct nib_decoder {
    nib_text_stream stream;
    nib_stops *stops; // NULL until one is added
};

struct nib_lazy_index {
    nib_mutex *mutex;
    nib_token_index *made;
};

nib_status nib_tokenizer_index(const nib_tokenizer *tokenizer, const nib_token_index **index, nib_error *err) {
    struct nib_lazy_index *lazy = tokenizer->index;
    nib_mutex_lock(lazy->mutex);
    nib_status status =
        lazy->made ? NIB_OK
                   : nib_token_index_create(&tokenizer->encoder.vocabulary, tokenizer->decoding, &lazy->made, err);
    *index = lazy->made;
    nib_mutex_unlock(lazy->mutex);
    return status;
}

static nib_status load(nib_tokenizer *tokenizer, const nib_source *source, const char *path, nib_error *err) {
    tokenizer->encoder.bpe.unknown = NIB_NO_TOKEN;
    for (size_t i = 0; i < NIB_NAMED_TOKEN_COUNT; i++)
        tokenizer->named[i] = NIB_NO_TOKEN;
    tokenizer->recommendation =
        (nib_recommendation){.temperature = -1, .top_k = -1, .top_p = -1, .min_p = -1, .repeat_penalty = -1};
    tokenizer->index = NIB_NEW(struct nib_lazy_index, 1);
    if (tokenizer->index)
        tokenizer->index->mutex = nib_mutex_create();
    if (!tokenizer->index || !tokenizer->index->mutex)
        return nib_out_of_memory(err);
    nib_container container;
    NIB_TRY(nib_container_of(source, path, &container, err));
    NIB_TRY(container == NIB_CONTAINER_GGUF ? nib_tokenizer_read_gguf(tokenizer, source, path, err)
                                            : nib_tokenizer_read_folder(tokenizer, source, path, err));
    NIB_TRY(nib_tokenizer_finish_special_tokens(tokenizer, err));
    return nib_encoder_finish(&tokenizer->encoder, err);
}

nib_status nib_tokenizer_open(const char *path, nib_tokenizer **tokenizer, nib_error *err) {
    return nib_tokenizer_open_from(NULL, path, tokenizer, err);
}

nib_status nib_tokenizer_open_from(const nib_source *source, const char *path, nib_tokenizer **tokenizer,
                                   nib_error *err) {
    if (tokenizer)
        *tokenizer = NULL;
    if (!path || !tokenizer)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_tokenizer_open needs a path and a place for the tokenizer");
    nib_tokenizer *opened = NIB_NEW(nib_tokenizer, 1);
    if (!opened)
        return nib_out_of_memory(err);
    nib_status status = load(opened, source, path, err);
    if (status == NIB_OK)
        *tokenizer = opened;
    else
        nib_tokenizer_close(opened);
    return status;
}

void nib_tokenizer_close(nib_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    if (tokenizer->index) {
        nib_mutex_destroy(tokenizer->index->mutex);
        nib_token_index_destroy(tokenizer->index->made);
    }
    free(tokenizer->index);
    nib_encoder_free(&tokenizer->encoder);
    free(tokenizer->prefix.ids);
    free(tokenizer->suffix.ids);
    free(tokenizer->pair.items.ids);
    free(tokenizer->end_tokens.ids);
    free(tokenizer->suppressed.ids);
    free(tokenizer->chat_template.bytes);
    free(tokenizer->tool_template.bytes);
    for (size_t i = 0; i < NIB_MAX_STEPS; i++)
        free(tokenizer->isolated[i]);
    free(tokenizer);
}

void nib_tokenizer_log_warnings(const nib_tokenizer *tokenizer, nib_log_fn *log, void *log_user) {
    if (tokenizer)
        nib_warnings_log(&tokenizer->warnings, log, log_user);
}

const nib_token *nib_tokenizer_end_tokens(const nib_tokenizer *tokenizer, size_t *count) {
    if (count)
        *count = tokenizer ? tokenizer->end_tokens.count : 0;
    return tokenizer ? tokenizer->end_tokens.ids : NULL;
}

const nib_recommendation *nib_tokenizer_recommendation(const nib_tokenizer *tokenizer) {
    return &tokenizer->recommendation;
}

const char *nib_tokenizer_control(const nib_tokenizer *tokenizer, nib_token token, size_t *length) {
    const nib_vocabulary *vocabulary = &tokenizer->encoder.vocabulary;
    nib_chars spelling =
        nib_flags_of(vocabulary, token) & NIB_TOKEN_CONTROL ? nib_spelling_of(vocabulary, token) : (nib_chars){0};
    *length = spelling.length;
    return spelling.bytes;
}

nib_status nib_refuse_flags(uint32_t unknown_flags, nib_error *err) {
    if (unknown_flags)
        return nib_fail(err, NIB_UNSUPPORTED, "nibble %s does not know the flags 0x%X", nib_version(),
                        (unsigned)unknown_flags);
    return NIB_OK;
}

nib_status nib_check_encoding(const nib_tokenizer *tokenizer, uint32_t unknown_flags, nib_token **tokens, size_t *count,
                              nib_error *err) {
    if (!tokens || !count)
        return nib_fail(err, NIB_BAD_ARGUMENT, "encoding needs a place for the tokens and one for their count");
    *tokens = NULL;
    *count = 0;
    if (!tokenizer)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the tokenizer is NULL");
    return nib_refuse_flags(unknown_flags, err);
}

// On success the array is never NULL.
static nib_status hand_over(nib_status status, nib_token_list *list, nib_token **tokens, size_t *count,
                            nib_error *err) {
    if (status == NIB_OK && !NIB_RESERVE(list->ids, list->capacity, 1))
        status = nib_out_of_memory(err);
    if (status != NIB_OK) {
        free(list->ids);
        return status;
    }
    *tokens = list->ids;
    *count = list->count;
    return NIB_OK;
}

static nib_status encode_text(const nib_tokenizer *tokenizer, nib_marked_text text, uint32_t flags,
                              nib_token_list *list, nib_error *err) {
    if (flags & NIB_ENCODE_ADD_SPECIAL)
        NIB_TRY(nib_token_list_add_all(list, &tokenizer->prefix, err));
    NIB_TRY(nib_encoder_run(&tokenizer->encoder, text, text.marks ? NIB_TOKEN_CONTROL : 0, list, err));
    return flags & NIB_ENCODE_ADD_SPECIAL ? nib_token_list_add_all(list, &tokenizer->suffix, err) : NIB_OK;
}

nib_status nib_tokenizer_encode(const nib_tokenizer *tokenizer, nib_chars text, const char *name, uint32_t flags,
                                nib_token_list *list, nib_error *err) {
    if (!text.bytes && text.length)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s is NULL", name);
    if (text.length > LONGEST_TEXT)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s has %zu bytes, and the limit is %d", name, text.length,
                        LONGEST_TEXT);
    NIB_TRY(nib_utf8_check(text, NIB_BAD_ARGUMENT, name, err));
    nib_char_buffer marks = {0};
    if (!(flags & NIB_ENCODE_PARSE_SPECIAL) && !nib_append_repeated(&marks, 1, text.length))
        return nib_out_of_memory(err);
    nib_status status = encode_text(tokenizer, (nib_marked_text){text, marks.bytes}, flags, list, err);
    free(marks.bytes);
    return status;
}

nib_status nib_encode(const nib_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                      nib_token **tokens, size_t *count, nib_error *err) {
    return nib_encode_at_most(tokenizer, text, length, flags, 0, tokens, count, err);
}

nib_status nib_encode_at_most(const nib_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                              size_t most_tokens, nib_token **tokens, size_t *count, nib_error *err) {
    NIB_TRY(nib_check_encoding(tokenizer, flags & ~(uint32_t)(NIB_ENCODE_ADD_SPECIAL | NIB_ENCODE_PARSE_SPECIAL),
                               tokens, count, err));
    nib_token_list list = {.limit = most_tokens};
    nib_status status = nib_tokenizer_encode(tokenizer, (nib_chars){text, length}, "the text", flags, &list, err);
    return hand_over(status, &list, tokens, count, err);
}

nib_status nib_decoder_create(const nib_tokenizer *tokenizer, nib_decoder **decoder, nib_error *err) {
    if (decoder)
        *decoder = NULL;
    if (!tokenizer || !decoder)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_decoder_create needs a tokenizer and a place for the decoder");
    *decoder = NIB_NEW(nib_decoder, 1);
    if (!*decoder)
        return nib_out_of_memory(err);
    (*decoder)->stream.vocabulary = &tokenizer->encoder.vocabulary;
    (*decoder)->stream.decoding = tokenizer->decoding;
    return NIB_OK;
}

void nib_decoder_destroy(nib_decoder *decoder) {
    if (decoder)
        nib_stops_free(decoder->stops);
    free(decoder);
}

nib_status nib_decoder_add_stop(nib_decoder *decoder, const char *text, size_t length, nib_error *err) {
    if (!decoder || !text)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_decoder_add_stop needs a decoder and a text");
    return nib_stops_add(&decoder->stops, (nib_chars){text, length}, err);
}

bool nib_decoder_stopped(const nib_decoder *decoder) {
    return nib_stops_found(decoder->stops);
}

static const char *give_text(nib_chars text, size_t *length) {
    if (length)
        *length = text.length;
    return text.bytes;
}

const char *nib_decoder_push(nib_decoder *decoder, nib_token token, size_t *length) {
    if (decoder->stops)
        return give_text(nib_stops_push(decoder->stops, &decoder->stream, token), length);
    return give_text(nib_text_stream_push(&decoder->stream, token), length);
}

const char *nib_decoder_flush(nib_decoder *decoder, size_t *length) {
    if (decoder->stops)
        return give_text(nib_stops_flush(decoder->stops, &decoder->stream), length);
    return give_text(nib_text_stream_flush(&decoder->stream), length);
}

const char *nib_decoder_bytes(nib_decoder *decoder, nib_token token, size_t *length) {
    return give_text(nib_text_stream_bytes(&decoder->stream, token), length);
}
