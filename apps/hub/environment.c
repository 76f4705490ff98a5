#include "hub/environment.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *hub_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool hub_variable_is_on(const char *name) {
    const char *value = hub_variable(name);
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "true") == 0);
}

// False if the variable is unset. A leading ~ is the home folder, as in huggingface_hub.
static bool path_from(const char *variable, const char *rest, const char *name, char path[HUB_PATH_SIZE]) {
    const char *value = hub_variable(variable), *home = hub_variable("HOME");
    if (!value)
        return false;
    bool in_home = home && value[0] == '~' && (value[1] == '/' || value[1] == '\0');
    hub_path(path, "%s%s%s%s", in_home ? home : "", value + in_home, rest, name);
    return true;
}

static bool home_path(const char *name, char path[HUB_PATH_SIZE]) {
    return path_from("HF_HOME", "/", name, path) || path_from("XDG_CACHE_HOME", "/huggingface/", name, path) ||
           path_from("HOME", "/.cache/huggingface/", name, path);
}

bool hub_token_path(char path[HUB_PATH_SIZE]) {
    return path_from("HF_TOKEN_PATH", "", "", path) || home_path("token", path);
}

bool hub_cache_root(char root[HUB_PATH_SIZE], nib_error *err) {
    if (!path_from("HF_HUB_CACHE", "", "", root) && !path_from("HUGGINGFACE_HUB_CACHE", "", "", root) &&
        !home_path("hub", root))
        return hub_fail(err, NIB_IO_ERROR, "there is nowhere to keep downloads: set HF_HOME or HOME");
    if (strlen(root) > HUB_MAX_ROOT)
        return hub_fail(err, NIB_IO_ERROR, "the path of the hub's cache is longer than %d bytes", HUB_MAX_ROOT);
    return true;
}

bool hub_own_cache_root(char root[HUB_PATH_SIZE]) {
    bool is_known = path_from("NIBBLE_CACHE", "", "", root) || path_from("XDG_CACHE_HOME", "/nibble", "", root) ||
                    path_from("HOME", "/.cache/nibble", "", root);
    return is_known && strcmp(root, "off") != 0 && strlen(root) <= HUB_MAX_ROOT;
}
