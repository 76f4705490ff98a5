// The steps that rewrite a text and split it into words. Every normalizer and splitter is a short list of them.
#ifndef NIB_TEXT_STEPS_H
#define NIB_TEXT_STEPS_H

#include "text/char_rules.h"
#include "text/charsmap.h"
#include "text/regex.h"
#include "text/unicode.h"
#include "text/vocabulary.h"

enum { NIB_MAX_STEPS = 16, NIB_STEP_TEXT = 16 };

#define NIB_GPT2_REGEX "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef enum nib_step_kind {
    NIB_STEP_NORMALIZE,       // to `form`
    NIB_STEP_REPLACE,         // each `from` by `to`
    NIB_STEP_REPLACE_MATCHES, // each of `regex` by `to`
    NIB_STEP_CHAR_RULES,      // apply `rules`
    NIB_STEP_CHARSMAP,        // apply `charsmap`
    NIB_STEP_STRIP,           // white space from the ends
    NIB_STEP_PREPEND,         // `to`
    NIB_STEP_ENSURE_PREFIX,   // prepend `to` unless it is there
    NIB_STEP_SPELL_BYTES,     // each byte as a printable character
    NIB_STEP_SPLIT,           // at the matches of `regex`, or without one at each character that `is_separator`
} nib_step_kind;

// What becomes of a match when splitting.
typedef enum nib_split_mode {
    NIB_SPLIT_ISOLATED,
    NIB_SPLIT_REMOVED,
    NIB_SPLIT_WITH_PREVIOUS,
    NIB_SPLIT_WITH_NEXT,
    NIB_SPLIT_CONTIGUOUS, // neighbouring matches stay together
} nib_split_mode;

typedef struct nib_step {
    nib_step_kind kind;
    nib_normal_form form;
    char from[NIB_STEP_TEXT], to[NIB_STEP_TEXT]; // UTF-8 that ends in NUL; `from` is not empty
    bool only_at_start;                          // of the whole text: for NIB_STEP_ENSURE_PREFIX
    bool strips_left, strips_right;
    unsigned rules; // of nib_char_rule
    nib_charsmap *charsmap;
    nib_regex *regex;
    bool (*is_separator)(uint32_t point);
    nib_split_mode mode;
    bool invert; // what lies between the matches counts as the matches
} nib_step;

// Starts from zeros.
typedef struct nib_steps {
    nib_step items[NIB_MAX_STEPS];
    size_t count;
} nib_steps;

// The list owns a step's regex and charsmap, also after a failure.
nib_status nib_steps_add(nib_steps *steps, nib_step step, nib_error *err);
nib_status nib_steps_add_split(nib_steps *steps, nib_chars pattern, bool literal, nib_split_mode mode, bool invert,
                               nib_error *err);
void nib_steps_free(nib_steps *steps);

typedef nib_status nib_word_fn(void *user, nib_chars word, nib_error *err);

// One thread's working memory for one list. Starts from zeros but for the first two members.
typedef struct nib_step_runner {
    nib_word_fn *on_word;
    void *user;
    nib_matcher *matcher;
    size_t limit; // on a rewritten text's length
    nib_char_buffer buffers[NIB_MAX_STEPS];
} nib_step_runner;

// Readies the runner for the parts of a text of this length.
nib_status nib_step_runner_start(nib_step_runner *runner, size_t text_length, nib_error *err);
void nib_step_runner_free(nib_step_runner *runner);

// Where a part lies: only the first two get a prefix.
typedef enum nib_text_place { NIB_TEXT_START, NIB_PART_START, NIB_PART_INSIDE } nib_text_place;

// Calls on_word for each word that the steps make of valid UTF-8. No word is empty.
nib_status nib_steps_run(const nib_steps *steps, nib_step_runner *runner, nib_chars text, nib_text_place place,
                         nib_error *err);

#endif
