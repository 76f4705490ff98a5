#include "hub/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/report.h"

#define ALPHANUMERIC "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool hub_fail(nib_error *err, nib_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cli_vfail(err, status, format, args);
    va_end(args);
    return false;
}

void hub_path(char path[HUB_PATH_SIZE], const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(path, HUB_PATH_SIZE, format, args);
    va_end(args);
}

bool hub_ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

hub_short_text hub_size_text(uint64_t bytes) {
    static const char *const units[] = {"kB", "MB", "GB"};
    hub_short_text size = {"?"};
    double amount = (double)bytes / 1000;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < COUNT(units); unit++)
        amount /= 1000;
    if (bytes != HUB_UNKNOWN_SIZE)
        snprintf(size.text, sizeof size.text, "%.1f %s", amount, units[unit]);
    return size;
}

static bool is_made_of(const char *text, const char *characters, size_t shortest, size_t longest) {
    size_t length = strlen(text);
    return length >= shortest && length <= longest && strspn(text, characters) == length;
}

bool hub_is_file_name(const char *name) {
    return is_made_of(name, ALPHANUMERIC "/._-+=,@()[] ", 1, HUB_MAX_FILE) && name[0] != '/' && name[0] != '.' &&
           !strstr(name, "/.") && !strstr(name, "//") && !hub_ends_with(name, "/");
}

bool hub_is_commit(const char *commit) {
    return is_made_of(commit, "0123456789abcdef", HUB_COMMIT_LENGTH, HUB_COMMIT_LENGTH);
}

bool hub_is_etag(const char *etag) {
    return is_made_of(etag, ALPHANUMERIC "_-", 1, HUB_MAX_ETAG);
}

bool hub_is_repo(const char *repo) {
    const char *slash = strchr(repo, '/');
    // "--" joins the two halves in the cache.
    return slash && slash > repo && slash - repo <= HUB_MAX_NAME &&
           is_made_of(slash + 1, ALPHANUMERIC "._-", 1, HUB_MAX_NAME) &&
           strspn(repo, ALPHANUMERIC "._-") == (size_t)(slash - repo) && hub_is_file_name(repo) && !strstr(repo, "--");
}
