// The ways in which people name a model on the hub: owner/name[@revision][:tag | :file.gguf | /file.gguf], which may
// come after hf.co/ or hf://, and the links of the hub's own pages.
#ifndef NIB_APPS_HUB_NAME_H
#define NIB_APPS_HUB_NAME_H

#include "hub/text.h"

#define HUB_MAIN "main"

typedef struct hub_name {
    char repo[2 * HUB_MAX_NAME + 2];
    char revision[HUB_MAX_FILE + 1]; // a branch, a Git tag or a commit; empty if none was given
    char file[HUB_MAX_FILE + 1];     // a GGUF file, or empty
    char tag[HUB_MAX_FILE + 1];      // a word of a GGUF file's name, such as Q4_K_M, or empty
    bool reads_as_path;              // nothing in it shows that the hub is meant
} hub_name;

bool hub_parse_name(const char *text, hub_name *name, nib_error *err);

const char *hub_revision(const hub_name *name);

#endif
