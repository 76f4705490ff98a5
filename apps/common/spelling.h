// What a mistyped word was meant to be, and what other programs call nibble's options.
#ifndef NIB_APPS_COMMON_SPELLING_H
#define NIB_APPS_COMMON_SPELLING_H

#include <stddef.h>

// Start with `typed` alone, and offer it each word that there is. `best` stays NULL if none is near.
typedef struct cli_guess {
    const char *typed, *best;
    size_t distance;
} cli_guess;

void cli_offer(cli_guess *guess, const char *word);

// nibble's name for an option of llama.cpp, Ollama, vLLM or OpenAI's API, or NULL.
const char *cli_own_option_name(const char *name);

// What to say about one of theirs that nibble has no use for, or NULL.
const char *cli_foreign_option_advice(const char *name);

#endif
