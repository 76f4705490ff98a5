#include "text/steps.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"

// NFKC can make 11 bytes of one, and spelling the bytes doubles that.
enum { LARGEST_GROWTH = 24 };

static void free_step(const nib_step *step) {
    nib_regex_free(step->regex);
    free(step->charsmap);
}

nib_status nib_steps_add(nib_steps *steps, nib_step step, nib_error *err) {
    if (steps->count == NIB_MAX_STEPS) {
        free_step(&step);
        return nib_fail(err, NIB_UNSUPPORTED, "the normalizer or the splitter has more than %d steps", NIB_MAX_STEPS);
    }
    steps->items[steps->count++] = step;
    return NIB_OK;
}

nib_status nib_steps_add_split(nib_steps *steps, nib_chars pattern, bool literal, nib_split_mode mode, bool invert,
                               nib_error *err) {
    nib_step step = {.kind = NIB_STEP_SPLIT, .mode = mode, .invert = invert};
    NIB_TRY(nib_regex_compile(pattern, literal, &step.regex, err));
    return nib_steps_add(steps, step, err);
}

void nib_steps_free(nib_steps *steps) {
    for (size_t i = 0; i < steps->count; i++)
        free_step(&steps->items[i]);
}

nib_status nib_step_runner_start(nib_step_runner *runner, size_t text_length, nib_error *err) {
    uint64_t limit = nib_sat_mul(nib_sat_add(text_length, NIB_STEP_TEXT), LARGEST_GROWTH);
    runner->limit = (size_t)NIB_MIN(limit, INT32_MAX);
    runner->matcher = nib_matcher_create(text_length);
    return runner->matcher ? NIB_OK : nib_out_of_memory(err);
}

void nib_step_runner_free(nib_step_runner *runner) {
    nib_matcher_destroy(runner->matcher);
    for (size_t i = 0; i < NIB_MAX_STEPS; i++)
        free(runner->buffers[i].bytes);
}

static bool replace(nib_chars text, nib_chars from, nib_chars to, nib_char_buffer *out) {
    size_t copied = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (at < copied || text.bytes[at] != from.bytes[0] || !nib_chars_at(text, at, from))
            continue;
        if (!nib_append(out, nib_chars_cut(text, copied, at)) || !nib_append(out, to))
            return false;
        copied = at + from.length;
    }
    return nib_append(out, nib_chars_cut(text, copied, text.length));
}

static bool spell_bytes(nib_chars text, nib_char_buffer *out) {
    for (size_t i = 0; i < text.length; i++)
        if (!nib_append_point(out, nib_point_of_byte((uint8_t)text.bytes[i])))
            return false;
    return true;
}

static nib_chars strip(const nib_step *step, nib_chars text) {
    size_t start = 0, end = text.length;
    for (size_t at = start; step->strips_left && at < end && nib_is_space(nib_utf8_next(text.bytes, &at));)
        start = at;
    for (size_t at = end; step->strips_right && at > start && nib_is_space(nib_utf8_previous(text.bytes, &at));)
        end = at;
    return nib_chars_cut(text, start, end);
}

static bool needs_prefix(const nib_step *step, nib_chars text, nib_text_place place) {
    if (place == NIB_PART_INSIDE || (step->only_at_start && place != NIB_TEXT_START))
        return false;
    return step->kind == NIB_STEP_PREPEND || !nib_chars_at(text, 0, nib_chars_of(step->to));
}

static bool rewrite(const nib_step *step, nib_chars text, nib_text_place place, size_t limit, nib_char_buffer *out) {
    switch (step->kind) {
    case NIB_STEP_NORMALIZE:
        return nib_unicode_normalize(text, step->form, out);
    case NIB_STEP_REPLACE:
        return replace(text, nib_chars_of(step->from), nib_chars_of(step->to), out);
    case NIB_STEP_CHAR_RULES:
        return nib_apply_char_rules(step->rules, text, out);
    case NIB_STEP_CHARSMAP:
        return nib_charsmap_apply(step->charsmap, text, limit, out);
    case NIB_STEP_STRIP:
        return nib_append(out, strip(step, text));
    case NIB_STEP_SPELL_BYTES:
        return spell_bytes(text, out);
    default:
        return nib_append(out, nib_chars_of(needs_prefix(step, text, place) ? step->to : "")) && nib_append(out, text);
    }
}

// A text on its way through step `index`. When splitting, the word from `start` to `end` may still grow.
typedef struct passage {
    const nib_steps *steps;
    nib_step_runner *runner;
    size_t index;
    nib_chars text;
    nib_text_place place;
    size_t start, end;
    bool ends_in_match;
} passage;

static nib_status run_step(passage *p, nib_error *err);

static nib_status pass_on(const passage *p, nib_chars text, nib_text_place place, nib_error *err) {
    return run_step(
        &(passage){.steps = p->steps, .runner = p->runner, .index = p->index + 1, .text = text, .place = place}, err);
}

static nib_status finish_word(passage *p, nib_error *err) {
    size_t start = p->start;
    p->start = p->end;
    if (p->ends_in_match && p->steps->items[p->index].mode == NIB_SPLIT_REMOVED)
        return NIB_OK;
    return pass_on(p, nib_chars_cut(p->text, start, p->end), start == 0 ? p->place : NIB_PART_START, err);
}

// Takes in the text up to `end`, which is a match or lies between two.
static nib_status advance(passage *p, size_t end, bool is_match, nib_error *err) {
    const nib_step *step = &p->steps->items[p->index];
    bool before = p->ends_in_match, now = is_match != step->invert;
    bool joins = (step->mode == NIB_SPLIT_WITH_PREVIOUS && now && !before) ||
                 (step->mode == NIB_SPLIT_WITH_NEXT && before && !now) ||
                 (step->mode == NIB_SPLIT_CONTIGUOUS && before == now);
    if (!joins)
        NIB_TRY(finish_word(p, err));
    p->end = end;
    p->ends_in_match = now;
    return NIB_OK;
}

static nib_status find_match(const passage *p, size_t from, nib_match *match, nib_error *err) {
    const nib_step *step = &p->steps->items[p->index];
    if (step->regex)
        return nib_regex_find(step->regex, p->runner->matcher, p->text, from, match, err);
    nib_match next = {.end = from};
    while (!next.found && next.end < p->text.length) {
        next.start = next.end;
        next.found = step->is_separator(nib_utf8_next(p->text.bytes, &next.end));
    }
    *match = next;
    return NIB_OK;
}

static nib_status replace_matches(const passage *p, nib_char_buffer *out, nib_error *err) {
    nib_chars to = nib_chars_of(p->steps->items[p->index].to);
    size_t copied = 0;
    for (size_t from = 0; from <= p->text.length;) {
        nib_match match;
        NIB_TRY(find_match(p, from, &match, err));
        if (!match.found)
            break;
        bool is_empty = match.start == match.end;
        // An empty match where the last one ended does not count.
        if (!is_empty || match.start > copied || from == 0) {
            if (!nib_append(out, nib_chars_cut(p->text, copied, match.start)) || !nib_append(out, to))
                return nib_out_of_memory(err);
            copied = match.end;
        }
        from = match.end;
        if (is_empty && from == p->text.length)
            break;
        if (is_empty)
            nib_utf8_next(p->text.bytes, &from);
    }
    return nib_append(out, nib_chars_cut(p->text, copied, p->text.length)) ? NIB_OK : nib_out_of_memory(err);
}

static nib_status split(passage *p, nib_error *err) {
    for (size_t from = 0; from < p->text.length;) {
        nib_match match;
        NIB_TRY(find_match(p, from, &match, err));
        if (!match.found || match.start == p->text.length)
            break;
        if (match.start > p->end)
            NIB_TRY(advance(p, match.start, false, err));
        else if (match.start == match.end) { // an empty match where the last one ended does not count
            nib_utf8_next(p->text.bytes, &from);
            continue;
        }
        NIB_TRY(advance(p, match.end, true, err));
        from = match.end;
    }
    if (p->end < p->text.length)
        NIB_TRY(advance(p, p->text.length, false, err));
    return finish_word(p, err);
}

static nib_status run_step(passage *p, nib_error *err) {
    if (p->text.length == 0)
        return NIB_OK;
    if (p->text.length > p->runner->limit)
        return nib_fail(err, NIB_UNSUPPORTED, "the tokenizer's rewriting makes the text longer than %zu bytes",
                        p->runner->limit);
    if (p->index == p->steps->count)
        return p->runner->on_word(p->runner->user, p->text, err);
    const nib_step *step = &p->steps->items[p->index];
    if (step->kind == NIB_STEP_SPLIT)
        return split(p, err);
    nib_char_buffer *out = &p->runner->buffers[p->index];
    out->length = 0;
    if (step->kind == NIB_STEP_REPLACE_MATCHES)
        NIB_TRY(replace_matches(p, out, err));
    else if (!rewrite(step, p->text, p->place, p->runner->limit, out))
        return nib_out_of_memory(err);
    return pass_on(p, nib_contents(out), p->place, err);
}

nib_status nib_steps_run(const nib_steps *steps, nib_step_runner *runner, nib_chars text, nib_text_place place,
                         nib_error *err) {
    return run_step(&(passage){.steps = steps, .runner = runner, .text = text, .place = place}, err);
}
