#include "hub/name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/report.h"
#include "hub/environment.h"

// Moves *text past the prefix, if it starts with it.
static bool skip(char **text, const char *prefix) {
    bool has_prefix = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    *text += has_prefix ? strlen(prefix) : 0;
    return has_prefix;
}

// A link only names the model. It is fetched from HF_ENDPOINT, whichever host the link has.
static bool skip_host(char **text) {
    const char *endpoint = hub_variable("HF_ENDPOINT");
    char *rest = *text;
    bool is_hub = endpoint && strstr(endpoint, "://") && skip(&rest, endpoint) &&
                  (hub_ends_with(endpoint, "/") || skip(&rest, "/"));
    if (!is_hub) {
        rest = *text;
        is_hub = skip(&rest, "hf://");
    }
    if (!is_hub) {
        if (!skip(&rest, "https://"))
            skip(&rest, "http://");
        skip(&rest, "www.");
        is_hub = skip(&rest, "huggingface.co/") || skip(&rest, "hf.co/");
    }
    if (is_hub) {
        skip(&rest, "models/");
        *text = rest;
    }
    return is_hub;
}

// Copies part of a name, and undoes a link's %XX. False if it is too long.
static bool copy_part(const char *text, size_t length, char part[HUB_MAX_FILE + 1]) {
    size_t used = 0;
    for (const char *end = text + length; text < end && used < HUB_MAX_FILE; used++) {
        bool is_escape = end - text > 2 && *text == '%' && isxdigit((unsigned char)text[1]) &&
                         isxdigit((unsigned char)text[2]) && strncmp(text, "%00", strlen("%00")) != 0;
        size_t step = is_escape ? strlen("%XX") : 1;
        part[used] = (char)(is_escape ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text);
        text += step;
        length -= step;
    }
    part[used] = '\0';
    return length == 0;
}

// A revision ends at a slash, but for those of pull requests and conversions, such as refs/pr/1.
static bool take_revision(char **text, hub_name *name) {
    char *end = *text;
    if (!skip(&end, "refs/pr/"))
        skip(&end, "refs/convert/");
    end += strcspn(end, "/:");
    bool fits = copy_part(*text, (size_t)(end - *text), name->revision);
    *text = end;
    return fits && hub_is_file_name(name->revision);
}

static bool take_tag(char *text, hub_name *name) {
    if (hub_ends_with(text, ".gguf"))
        return copy_part(text, strlen(text), name->file) && hub_is_file_name(name->file);
    char *at = strchr(text, '@');
    if (!copy_part(text, strcspn(text, "@"), name->tag) || !hub_is_file_name(name->tag))
        return false;
    if (strcasecmp(name->tag, "latest") == 0) // Ollama's name for no tag
        *name->tag = '\0';
    return !at || (!*name->revision && skip(&at, "@") && take_revision(&at, name) && !*at);
}

// What follows the repository's name. A link to any file at the top of a folder's model means that model.
static bool take_path(char *text, bool is_link, hub_name *name) {
    bool is_tree = skip(&text, "/tree/");
    if (is_tree || skip(&text, "/blob/") || skip(&text, "/resolve/") || skip(&text, "/raw/")) {
        is_link = true;
        if (!take_revision(&text, name))
            return false;
    }
    if (!*text)
        return true;
    if (!skip(&text, "/"))
        return false;
    if (is_tree || hub_ends_with(text, ".gguf"))
        return take_tag(text, name);
    return !strchr(text, '/') && (is_link || hub_ends_with(text, ".safetensors"));
}

// The hub's page about a GGUF file has the file in its query.
static bool take_query(char *text, hub_name *name) {
    char *query = text + strcspn(text, "?#"), *file = strstr(query, "show_file_info=");
    *query = '\0';
    if (!file || !skip(&file, "show_file_info="))
        return true;
    file[strcspn(file, "&#")] = '\0';
    return !hub_ends_with(file, ".gguf") || take_tag(file, name);
}

static bool take_repo(char **text, hub_name *name) {
    size_t owner = strcspn(*text, "/"), length = (*text)[owner] ? owner + 1 + strcspn(*text + owner + 1, "/:@") : owner;
    snprintf(name->repo, sizeof name->repo, "%.*s", (int)length, *text);
    *text += length;
    return length < sizeof name->repo && hub_is_repo(name->repo);
}

static bool refuse(const char *text, bool is_link, nib_error *err) {
    if (is_link)
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s does not lead to a model on the hub, or to a GGUF file of one",
                        text);
    if (strstr(text, "://"))
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s is not on the hub: download it, and give its path", text);
    return hub_fail(err, NIB_IO_ERROR, "%s does not exist, and is not a hub name (owner/name[:Q4_K_M])", text);
}

bool hub_parse_name(const char *text, hub_name *name, nib_error *err) {
    char copy[HUB_PATH_SIZE], *rest = copy;
    hub_path(copy, "%s", text);
    bool is_link = skip_host(&rest);
    *name = (hub_name){.reads_as_path = !is_link && !strpbrk(text, ":@")};
    if (is_link && (!take_query(rest, name) || skip(&rest, "datasets/") || skip(&rest, "spaces/")))
        return refuse(text, is_link, err);
    if (hub_ends_with(rest, "/"))
        rest[strlen(rest) - 1] = '\0';
    if (!take_repo(&rest, name))
        return refuse(text, is_link, err);
    if (name->reads_as_path && (hub_ends_with(name->repo, ".gguf") || hub_ends_with(name->repo, ".safetensors")))
        return refuse(text, is_link, err);
    if (skip(&rest, "@") && !take_revision(&rest, name))
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s: what follows the @ needs to be a branch or a commit", text);
    if (skip(&rest, ":"))
        return take_tag(rest, name) ||
               hub_fail(err, NIB_BAD_ARGUMENT,
                        "%s: what follows the colon needs to be a tag such as Q4_K_M, or the name of a .gguf file",
                        text);
    return take_path(rest, is_link, name) || refuse(text, is_link, err);
}

const char *hub_revision(const hub_name *name) {
    return *name->revision ? name->revision : HUB_MAIN;
}
