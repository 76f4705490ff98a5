// What huggingface_hub's environment variables say.
#ifndef NIB_APPS_HUB_ENVIRONMENT_H
#define NIB_APPS_HUB_ENVIRONMENT_H

#include "hub/text.h"

// NULL if it is unset or empty.
const char *hub_variable(const char *name);
bool hub_variable_is_on(const char *name);

// Where `hf auth login` keeps the token.
bool hub_token_path(char path[HUB_PATH_SIZE]);

bool hub_cache_root(char root[HUB_PATH_SIZE], nib_error *err);

// The folder for what nibble keeps of its own. False if there is none, or if NIBBLE_CACHE is "off".
bool hub_own_cache_root(char root[HUB_PATH_SIZE]);

#endif
