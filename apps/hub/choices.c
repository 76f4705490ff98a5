#include "hub/choices.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/report.h"

enum { PART_SUFFIX = sizeof "-00001-of-00003.gguf" - 1, PART_DIGITS = 5 };

// An underscore may start a word but never ends one, so Q4_K is no word of model_Q4_K_M.
static const char WORD_ENDS[] = "-./ ";

hub_part hub_part_of(const char *file) {
    const char *suffix = file + strlen(file) - (strlen(file) > PART_SUFFIX ? PART_SUFFIX : 0), *digits = "0123456789";
    if (*suffix != '-' || strspn(suffix + 1, digits) != PART_DIGITS)
        return (hub_part){.number = 1, .count = 1};
    const char *middle = suffix + 1 + PART_DIGITS, *count = middle + strlen("-of-");
    if (strncmp(middle, "-of-", strlen("-of-")) != 0 || strspn(count, digits) != PART_DIGITS)
        return (hub_part){.number = 1, .count = 1};
    return (hub_part){.number = (unsigned)strtoul(suffix + 1, NULL, 10), .count = (unsigned)strtoul(count, NULL, 10)};
}

void hub_name_part(const char *first, unsigned number, char name[HUB_PATH_SIZE]) {
    unsigned count = hub_part_of(first).count;
    if (count > 1)
        hub_path(name, "%.*s-%05u-of-%05u.gguf", (int)(strlen(first) - PART_SUFFIX), first, number, count);
    else
        hub_path(name, "%s", first);
}

bool hub_is_part_of(const char *file, const char *first) {
    char name[HUB_PATH_SIZE];
    hub_name_part(first, hub_part_of(file).number, name);
    return strcmp(name, file) == 0;
}

static bool starts_word(const char *file, const char *at) {
    return at == file || !isalnum((unsigned char)at[-1]);
}

static bool has_letters_as_word(const char *file, const char *word, size_t length) {
    for (const char *at = file; *at; at++)
        if (starts_word(file, at) && strncasecmp(at, word, length) == 0 && strchr(WORD_ENDS, at[length]))
            return true;
    return false;
}

static bool has_word(const char *file, const char *word) {
    return has_letters_as_word(file, word, strlen(word));
}

void hub_tag_of(const char *file, char tag[HUB_MAX_FILE + 1]) {
    static const char *const starts[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
    *tag = '\0';
    for (const char *at = file; *at; at++)
        for (size_t i = 0; i < COUNT(starts); i++)
            if (starts_word(file, at) && strncasecmp(at, starts[i], strlen(starts[i])) == 0 &&
                isdigit((unsigned char)at[strlen(starts[i])]))
                snprintf(tag, HUB_MAX_FILE + 1, "%.*s", (int)strcspn(at, WORD_ENDS), at);
}

static bool is_model(const char *file) {
    char tag[HUB_MAX_FILE + 1];
    hub_tag_of(file, tag);
    bool is_projector = false, is_matrix = false;
    for (const char *at = file; *at; at++) {
        is_projector |= strncasecmp(at, "mmproj", strlen("mmproj")) == 0;
        is_matrix |= !*tag && strncasecmp(at, "imatrix", strlen("imatrix")) == 0;
    }
    return hub_is_file_name(file) && hub_ends_with(file, ".gguf") && hub_part_of(file).number == 1 && !is_projector &&
           !is_matrix;
}

static bool is_draft(const char *file) {
    static const char *const words[] = {"draft", "drafter", "mtp", "eagle3", "dflash"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (has_word(file, words[i]))
            return true;
    return false;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool hub_list_choices(json_object *names, hub_choices *choices, nib_error *err) {
    *choices = (hub_choices){.files = calloc((size_t)json_object_object_length(names) + 1, sizeof *choices->files)};
    if (!choices->files)
        return hub_fail(err, NIB_NO_MEMORY, "out of host memory");
    // Where every file is named as a draft is, that is the name of the model itself.
    for (int takes_drafts = 0; takes_drafts <= 1 && choices->count == 0; takes_drafts++)
        for (struct lh_entry *entry = lh_table_head(json_object_get_object(names)); entry; entry = lh_entry_next(entry))
            if (is_model(lh_entry_k(entry)) && (takes_drafts || !is_draft(lh_entry_k(entry))))
                choices->files[choices->count++] = lh_entry_k(entry);
    qsort(choices->files, choices->count, sizeof *choices->files, by_name);
    return true;
}

static int shortest_first(const void *a, const void *b) {
    size_t first = strlen(*(const char *const *)a), second = strlen(*(const char *const *)b);
    return first != second ? (first > second) - (first < second) : by_name(a, b);
}

// Moves those from `start` on that have the word to `start`, and returns where they end.
static size_t bring_forward(hub_choices *choices, size_t start, const char *word) {
    size_t end = start;
    for (size_t i = start; i < choices->count; i++) {
        const char *file = choices->files[i];
        if (has_word(file, word)) {
            choices->files[i] = choices->files[end];
            choices->files[end++] = file;
        }
    }
    qsort(choices->files + start, end - start, sizeof *choices->files, shortest_first);
    return end;
}

void hub_keep_tagged(hub_choices *choices, const char *tag) {
    choices->count = bring_forward(choices, 0, tag);
}

void hub_keep_four_bit(hub_choices *choices) {
    static const char *const tags[] = {"Q4_K_M", "Q4_K", "Q4_K_S", "Q4_K_L",    "Q4_K_XL", "Q4_0", "IQ4_NL",
                                       "IQ4_XS", "Q4_1", "MXFP4",  "MXFP4_MOE", "NVFP4",   "Q4"};
    size_t end = 0;
    for (size_t i = 0; i < COUNT(tags); i++)
        end = bring_forward(choices, end, tags[i]);
    choices->count = end;
}

bool hub_is_first_meant(const hub_choices *choices) {
    for (size_t i = 1; i < choices->count; i++)
        for (const char *word = choices->files[0]; *word; word += strspn(word, WORD_ENDS)) {
            size_t length = strcspn(word, WORD_ENDS);
            if (!has_letters_as_word(choices->files[i], word, length))
                return false;
            word += length;
        }
    return choices->count > 0;
}
