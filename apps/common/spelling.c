#include "common/spelling.h"

#include <ctype.h>
#include <string.h>

#include "common/report.h"

enum { LONGEST_WORD = 32, LETTERS_FOR_EACH_SLIP = 3, SHORTEST_PREFIX = 3 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

// The number of letters that have to be added, dropped, changed, or swapped with their neighbours.
static size_t edit_distance(const char *a, const char *b) {
    size_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0}, rows = strlen(a), columns = strlen(b);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            edits[i][j] = least(edits[i - 1][j - 1] + differs, least(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                edits[i][j] = least(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[rows][columns];
}

void cli_offer(cli_guess *guess, const char *word) {
    const char *typed = guess->typed + strspn(guess->typed, "-"), *bare = word + strspn(word, "-");
    size_t shorter = least(strlen(typed), strlen(bare));
    if (strlen(typed) > LONGEST_WORD || strlen(bare) > LONGEST_WORD)
        return;
    size_t distance = edit_distance(typed, bare);
    bool is_near = distance <= shorter / LETTERS_FOR_EACH_SLIP ||
                   (shorter >= SHORTEST_PREFIX && strncmp(typed, bare, shorter) == 0);
    if (is_near && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}

typedef struct entry {
    const char *names; // each with a space after it
    const char *meaning;
} entry;

static const char *look_up(const entry *entries, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        for (const char *known = entries[i].names; *known; known += strcspn(known, " ") + 1)
            if (strcspn(known, " ") == strlen(name) && strncmp(known, name, strlen(name)) == 0)
                return entries[i].meaning;
    return NULL;
}

const char *cli_own_option_name(const char *name) {
    static const entry aliases[] = {
        {"-m --model -hf -hfr --hf-repo ", "MODEL"},
        {"-p --prompt ", "PROMPT"},
        {"--file ", "-f"},
        {"--output --out ", "-o"},
        {"--temperature ", "--temp"},
        {"-c --ctx-size --context --context-length --num-ctx --max-model-len ", "--ctx"},
        {"--max-tokens --max-new-tokens --n-predict --num-predict --predict ", "-n"},
        {"-sys --system-prompt ", "--system"},
        {"--repetition-penalty ", "--repeat-penalty"},
        {"-s ", "--seed"},
        {"-jf --json-schema-file ", "--schema"},
        {"-b --batch-size ", "--batch"},
        {"-np --max-num-seqs ", "--parallel"},
        {"--yes --force ", "-y"},
    };
    return look_up(aliases, COUNT(aliases), name);
}

const char *cli_foreign_option_advice(const char *name) {
    static const entry advice[] = {
        {"-ngl --gpu-layers --n-gpu-layers ", "every layer runs on the GPU, so leave it out"},
        {"-t --threads ", "the model runs on the GPU, so leave it out"},
        {"-fa --flash-attn ", "attention is always fused, so leave it out"},
        {"--jinja ", "the model's own chat template is always used, so leave it out"},
        {"-hff --hf-file ", "put the file after the model's name, as in owner/name:file.gguf"},
        {"-hft --hf-token ", "set HF_TOKEN"},
        {"-i --interactive -cnv --conversation ", "'nibble chat MODEL' holds a conversation"},
        {"-j --json-schema --format ", "'run' and 'chat' take --schema FILE"},
    };
    return look_up(advice, COUNT(advice), name);
}
