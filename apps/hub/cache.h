// One model's folder in the cache that huggingface_hub keeps:
//
//   refs/REVISION                 the commit of a branch, such as main
//   blobs/TAG                     a whole file
//   snapshots/COMMIT/FILE         a relative link to a blob
//   .no_exist/COMMIT/FILE         empty: the commit has no such file
//
// nibble adds these, which huggingface_hub ignores:
//
//   blobs/TAG.nibble.incomplete   the start of a file that is being downloaded
//   .nibble/TAG.checked           the size and the time of change that the blob had when it was found right
//   .nibble/COMMIT/TAG.choice     the GGUF file that a tag such as q4_k_m, or no tag, led to
//
// Whatever a reader could take for whole gets its name in one step, after its bytes have reached the disk.
#ifndef NIB_APPS_HUB_CACHE_H
#define NIB_APPS_HUB_CACHE_H

#include "common/json.h"
#include "hub/text.h"

typedef struct hub_cache {
    char folder[HUB_PATH_SIZE], locks[HUB_PATH_SIZE];
    char wrong_etag[HUB_MAX_ETAG + 1]; // of a blob whose hash was found wrong, which need not be read again
} hub_cache;

bool hub_cache_locate(const char *repo, hub_cache *cache, nib_error *err);

// Whether the model's folder is there, and may not be written.
bool hub_cache_is_read_only(const hub_cache *cache);

// Opens a file of the cache to read and write, and makes it and its folders if need be. Gives -1 after a failure.
int hub_cache_open(const char *path, nib_error *err);

// The commit of a revision, as last seen. A commit is its own.
bool hub_cache_read_ref(const hub_cache *cache, const char *revision, char commit[HUB_COMMIT_LENGTH + 1]);
bool hub_cache_write_ref(const hub_cache *cache, const char *revision, const char *commit, nib_error *err);

// `tag` may be empty.
bool hub_cache_read_choice(const hub_cache *cache, const char *commit, const char *tag, char file[HUB_MAX_FILE + 1]);
void hub_cache_write_choice(const hub_cache *cache, const char *commit, const char *tag, const char *file);

// An object whose keys are the snapshot's files, in its folders too, and whose values are their sizes. Free it with
// json_object_put. NULL if memory runs out.
json_object *hub_cache_list_snapshot(const hub_cache *cache, const char *commit);

// The tag of the blob that a snapshot's file links to. False for anything but such a link.
bool hub_cache_find_etag(const hub_cache *cache, const char *commit, const char *file, char etag[HUB_MAX_ETAG + 1]);

typedef enum hub_state { HUB_MISSING, HUB_WHOLE, HUB_DAMAGED } hub_state;

// These need no network. They hash a blob that has not been checked, or that has changed since.
hub_state hub_cache_blob_state(hub_cache *cache, const char *etag, const char *file);
hub_state hub_cache_file_state(hub_cache *cache, const char *commit, const char *file);

// Notes that a blob is right as it now stands.
void hub_cache_mark_checked(hub_cache *cache, const char *etag);

// Puts a blob in a commit's snapshot.
bool hub_cache_link(const hub_cache *cache, const char *commit, const char *file, const char *etag, nib_error *err);

// Notes that a commit has no such file, which saves asking again.
void hub_cache_mark_absent(const hub_cache *cache, const char *commit, const char *file);
bool hub_cache_is_absent(const hub_cache *cache, const char *commit, const char *file);

// Makes the folders that a path needs.
bool hub_make_parents(const char *path, nib_error *err);

#endif
