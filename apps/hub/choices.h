// What the names of a repository's GGUF files tell: which are models, which are parts of one, and which a tag means.
#ifndef NIB_APPS_HUB_CHOICES_H
#define NIB_APPS_HUB_CHOICES_H

#include "common/json.h"
#include "hub/text.h"

// A split file's parts end in -00001-of-00003.gguf and so on. Any other file is part 1 of 1.
typedef struct hub_part {
    unsigned number, count;
} hub_part;

hub_part hub_part_of(const char *file);
void hub_name_part(const char *first, unsigned number, char name[HUB_PATH_SIZE]);
bool hub_is_part_of(const char *file, const char *first);

typedef struct hub_choices {
    const char **files; // to be freed; the names themselves are borrowed
    size_t count;
} hub_choices;

// The models among the keys of `names`, each by its first part, in the order of their names. Projectors for images,
// draft models and importance matrices are left out.
bool hub_list_choices(json_object *names, hub_choices *choices, nib_error *err);

// These keep some of the choices, the best first: those that have a tag, in any case, and those of 4 bits.
void hub_keep_tagged(hub_choices *choices, const char *tag);
void hub_keep_four_bit(hub_choices *choices);

// After hub_keep_tagged: whether the others only add words to the first, as UD-Q4_K_M does to Q4_K_M.
bool hub_is_first_meant(const hub_choices *choices);

// The tag in a file's name, or "".
void hub_tag_of(const char *file, char tag[HUB_MAX_FILE + 1]);

#endif
