#include "text/encoder.h"

#include <stdlib.h>

#include "base/error.h"

typedef struct encoding {
    const nib_encoder *encoder;
    unsigned guarded;
    nib_token_list *out;
    nib_step_runner normalizer, splitter;
    nib_char_buffer normalized, marks;
    nib_bpe_scratch bpe_scratch;
    nib_unigram_scratch unigram_scratch;
} encoding;

static nib_status keep_normalized(void *user, nib_chars text, nib_error *err) {
    return nib_append(user, text) ? NIB_OK : nib_out_of_memory(err);
}

static nib_status cut_word(void *user, nib_chars word, nib_error *err) {
    encoding *e = user;
    const nib_encoder *encoder = e->encoder;
    const nib_vocabulary *vocabulary = &encoder->vocabulary;
    switch (encoder->model) {
    case NIB_WORDPIECE:
        return nib_wordpiece_encode(&encoder->wordpiece, vocabulary, word, e->guarded, e->out, err);
    case NIB_UNIGRAM:
        return nib_unigram_encode(&encoder->unigram, vocabulary, word, e->guarded, &e->unigram_scratch, e->out, err);
    default:
        return nib_bpe_encode(&encoder->bpe, vocabulary, word, e->guarded, &e->bpe_scratch, e->out, err);
    }
}

static nib_status start_encoding(encoding *e, size_t text_length, nib_error *err) {
    e->normalizer = (nib_step_runner){.on_word = keep_normalized, .user = &e->normalized};
    e->splitter = (nib_step_runner){.on_word = cut_word, .user = e};
    NIB_TRY(nib_step_runner_start(&e->normalizer, text_length, err));
    return nib_step_runner_start(&e->splitter, text_length, err);
}

static void free_encoding(encoding *e) {
    nib_step_runner_free(&e->normalizer);
    nib_step_runner_free(&e->splitter);
    free(e->normalized.bytes);
    free(e->marks.bytes);
    nib_bpe_scratch_free(&e->bpe_scratch);
    free(e->unigram_scratch.paths);
}

// `text` follows an added token.
static bool brings_its_prefix(const nib_encoder *encoder, nib_marked_text text) {
    return encoder->trusted_space_is_prefix && nib_chars_at(text.chars, 0, nib_chars_of(" ")) &&
           !(text.marks && text.marks[0]);
}

// The result lasts until the next call.
static nib_status normalize(encoding *e, nib_marked_text *text, bool has_prefix, nib_error *err) {
    const nib_steps *steps = &e->encoder->normalizer;
    if (steps->count == 0)
        return NIB_OK;
    // Marks are carried over only where they can matter, by normalizing each run of equal marks on its own.
    bool keep_marks = text->marks && e->encoder->normalized_added.flags & e->guarded;
    e->normalized.length = e->marks.length = 0;
    for (size_t start = 0, end; start < text->chars.length; start = end) {
        end = keep_marks ? start : text->chars.length;
        while (end < text->chars.length && text->marks[end] == text->marks[start])
            end++;
        NIB_TRY(nib_steps_run(steps, &e->normalizer, nib_chars_cut(text->chars, start, end),
                              start == 0 && !has_prefix ? NIB_PART_START : NIB_PART_INSIDE, err));
        if (keep_marks && !nib_append_repeated(&e->marks, text->marks[start], e->normalized.length - e->marks.length))
            return nib_out_of_memory(err);
    }
    *text = (nib_marked_text){nib_contents(&e->normalized), keep_marks ? e->marks.bytes : NULL};
    return NIB_OK;
}

static nib_status encode_part(encoding *e, nib_marked_text text, bool is_normalized, bool at_start, nib_error *err) {
    const nib_encoder *encoder = e->encoder;
    const nib_added_set *added = is_normalized ? &encoder->normalized_added : &encoder->raw_added;
    for (size_t at = 0; at < text.chars.length; at_start = false) {
        nib_added_match match = nib_added_find(added, &encoder->vocabulary, text, at, e->guarded);
        nib_marked_text before = nib_marked_cut(text, at, match.start);
        if (is_normalized) {
            NIB_TRY(nib_steps_run(&encoder->splitter, &e->splitter, before.chars,
                                  at_start ? NIB_TEXT_START : NIB_PART_START, err));
        } else {
            NIB_TRY(normalize(e, &before, !at_start && brings_its_prefix(encoder, before), err));
            NIB_TRY(encode_part(e, before, true, at_start, err));
        }
        if (match.id != NIB_NO_TOKEN)
            NIB_TRY(nib_token_list_add(e->out, match.id, err));
        at = match.end;
    }
    return NIB_OK;
}

nib_status nib_encoder_run(const nib_encoder *encoder, nib_marked_text text, unsigned guarded, nib_token_list *out,
                           nib_error *err) {
    encoding e = {.encoder = encoder, .guarded = guarded, .out = out};
    nib_status status = start_encoding(&e, text.chars.length, err);
    if (status == NIB_OK)
        status = encode_part(&e, text, false, true, err);
    free_encoding(&e);
    return status;
}

static nib_status index_added_tokens(nib_encoder *encoder, encoding *e, nib_error *err) {
    NIB_TRY(start_encoding(e, NIB_LONGEST_SPELLING, err));
    for (nib_token id = 0; id < encoder->vocabulary.count; id++) {
        unsigned flags = nib_flags_of(&encoder->vocabulary, id);
        if (!(flags & NIB_TOKEN_ADDED))
            continue;
        nib_marked_text pattern = {nib_spelling_of(&encoder->vocabulary, id)};
        if (flags & NIB_TOKEN_NORMALIZED)
            NIB_TRY(normalize(e, &pattern, false, err));
        nib_added_set *set = flags & NIB_TOKEN_NORMALIZED ? &encoder->normalized_added : &encoder->raw_added;
        NIB_TRY(nib_added_insert(set, pattern.chars, id, flags, err));
    }
    return NIB_OK;
}

nib_status nib_encoder_finish(nib_encoder *encoder, nib_error *err) {
    if (encoder->model == NIB_WORDPIECE)
        NIB_TRY(nib_wordpiece_finish(&encoder->wordpiece, &encoder->vocabulary, err));
    else if (encoder->model == NIB_UNIGRAM)
        NIB_TRY(nib_unigram_finish(&encoder->unigram, &encoder->vocabulary, err));
    else
        nib_bpe_finish(&encoder->bpe, &encoder->vocabulary);
    encoding e = {.encoder = encoder};
    nib_status status = index_added_tokens(encoder, &e, err);
    free_encoding(&e);
    return status;
}

void nib_encoder_free(nib_encoder *encoder) {
    nib_vocabulary_free(&encoder->vocabulary);
    free(encoder->bpe.merges.slots);
    nib_wordpiece_free(&encoder->wordpiece);
    nib_unigram_free(&encoder->unigram);
    nib_steps_free(&encoder->normalizer);
    nib_steps_free(&encoder->splitter);
    free(encoder->raw_added.tree.edges.slots);
    free(encoder->normalized_added.tree.edges.slots);
}
