#include "hub/inventory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/report.h"
#include "hub/choices.h"
#include "hub/environment.h"

enum { OPEN_FOLDERS = 16 };

// The entries of a folder, in order. A folder that cannot be read has none.
typedef struct entries {
    struct dirent **items;
    int count;
} entries;

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static entries read_entries(const char *folder, const char *inner) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/%s", folder, inner);
    entries found = {0};
    found.count = scandir(path, &found.items, is_visible, alphasort);
    return found.count < 0 ? (entries){0} : found;
}

static void free_entries(entries *all) {
    for (int i = 0; i < all->count; i++)
        free(all->items[i]);
    free(all->items);
}

// One file of one snapshot.
typedef struct link_entry {
    char commit[HUB_COMMIT_LENGTH + 1];
    char etag[HUB_MAX_ETAG + 1]; // empty if it is no link to a blob
    char *file;
    uint64_t bytes;
    bool is_selected;
} link_entry;

// All that one repository has in the cache.
typedef struct contents {
    link_entry *links;
    size_t count;
    json_object *names; // of the files in any snapshot
    uint64_t partial_bytes;
} contents;

static bool add_snapshot(const hub_cache *cache, const char *commit, contents *c) {
    json_object *files = hub_cache_list_snapshot(cache, commit);
    link_entry *links =
        files ? realloc(c->links, (c->count + (size_t)json_object_object_length(files) + 1) * sizeof *links) : NULL;
    bool has_memory = links;
    c->links = links ? links : c->links;
    for (struct lh_entry *entry = links ? lh_table_head(json_object_get_object(files)) : NULL; entry && has_memory;
         entry = lh_entry_next(entry)) {
        link_entry *link = &links[c->count++];
        *link = (link_entry){.file = strdup(lh_entry_k(entry)), .bytes = json_object_get_uint64(lh_entry_v(entry))};
        memcpy(link->commit, commit, sizeof link->commit);
        has_memory = link->file && json_object_object_add(c->names, link->file, NULL) == 0;
        hub_cache_find_etag(cache, commit, lh_entry_k(entry), link->etag);
    }
    json_object_put(files);
    return has_memory;
}

// Free it after a failure too.
static bool read_contents(const hub_cache *cache, contents *c, nib_error *err) {
    *c = (contents){.names = json_object_new_object()};
    entries snapshots = read_entries(cache->folder, "snapshots"), blobs = read_entries(cache->folder, "blobs");
    bool has_memory = c->names;
    for (int i = 0; has_memory && i < snapshots.count; i++)
        has_memory = !hub_is_commit(snapshots.items[i]->d_name) || add_snapshot(cache, snapshots.items[i]->d_name, c);
    for (int i = 0; i < blobs.count; i++) {
        char path[HUB_PATH_SIZE];
        struct stat info;
        hub_path(path, "%s/blobs/%s", cache->folder, blobs.items[i]->d_name);
        if (hub_ends_with(path, ".incomplete") && lstat(path, &info) == 0)
            c->partial_bytes += (uint64_t)info.st_size;
    }
    free_entries(&snapshots);
    free_entries(&blobs);
    return has_memory || hub_fail(err, NIB_NO_MEMORY, "out of host memory");
}

static void free_contents(contents *c) {
    for (size_t i = 0; i < c->count; i++)
        free(c->links[i].file);
    free(c->links);
    json_object_put(c->names);
}

// Whether one of the first `end` links, selected or not as given, leads to the same blob as `link`.
static bool is_shared(const contents *c, const link_entry *link, size_t end, bool is_selected) {
    for (size_t i = 0; *link->etag && i < end; i++)
        if (c->links[i].is_selected == is_selected && strcmp(c->links[i].etag, link->etag) == 0)
            return true;
    return false;
}

// Each blob counts once. With `only_freed`, one that another file needs does not count.
static uint64_t count_selected_bytes(const contents *c, bool only_freed) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < c->count; i++) {
        const link_entry *link = &c->links[i];
        if (link->is_selected && !is_shared(c, link, i, true) && !(only_freed && is_shared(c, link, c->count, false)))
            bytes += link->bytes;
    }
    return bytes;
}

// Either text may be empty, for any. Gives how many there are.
static size_t select_links(contents *c, const char *commit, const char *first_part) {
    size_t count = 0;
    for (link_entry *link = c->links; link && link < c->links + c->count; link++) {
        link->is_selected =
            (!*commit || strcmp(link->commit, commit) == 0) && (!*first_part || hub_is_part_of(link->file, first_part));
        count += link->is_selected;
    }
    return count;
}

static bool has_ending(const contents *c, const char *ending) {
    for (size_t i = 0; i < c->count; i++)
        if (hub_ends_with(c->links[i].file, ending))
            return true;
    return false;
}

static size_t select_folder(contents *c, const char *commit) {
    size_t count = 0;
    select_links(c, commit, "");
    for (size_t i = 0; i < c->count; i++) {
        c->links[i].is_selected &= !hub_ends_with(c->links[i].file, ".gguf");
        count += c->links[i].is_selected;
    }
    return count;
}

static bool visit_models(const char *repo, contents *c, hub_visit_fn *visit, void *user, nib_error *err) {
    select_folder(c, "");
    if (has_ending(c, ".safetensors"))
        visit(user, &(hub_cached_model){.repo = repo, .file = "", .bytes = count_selected_bytes(c, false)});
    hub_choices choices;
    if (!hub_list_choices(c->names, &choices, err))
        return false;
    for (size_t i = 0; i < choices.count; i++) {
        select_links(c, "", choices.files[i]);
        visit(user,
              &(hub_cached_model){.repo = repo, .file = choices.files[i], .bytes = count_selected_bytes(c, false)});
    }
    free(choices.files);
    if (c->partial_bytes)
        visit(user, &(hub_cached_model){.repo = repo, .file = "", .bytes = c->partial_bytes, .is_partial = true});
    return true;
}

// From a folder's name, models--OWNER--NAME.
static bool read_repo(const char *folder, char repo[HUB_PATH_SIZE]) {
    if (strncmp(folder, "models--", strlen("models--")) != 0)
        return false;
    const char *owner = folder + strlen("models--"), *joint = strstr(owner, "--");
    if (joint)
        hub_path(repo, "%.*s/%s", (int)(joint - owner), owner, joint + strlen("--"));
    return joint && hub_is_repo(repo);
}

bool hub_list_cache(hub_visit_fn *visit, void *user, nib_error *err) {
    char root[HUB_PATH_SIZE], repo[HUB_PATH_SIZE];
    if (!hub_cache_root(root, err))
        return false;
    if (access(root, R_OK | X_OK) != 0 && errno != ENOENT)
        return hub_fail(err, NIB_IO_ERROR, "cannot read %s: %s", root, strerror(errno));
    entries folders = read_entries(root, "");
    bool done = true;
    for (int i = 0; done && i < folders.count; i++) {
        hub_cache cache;
        contents c = {0};
        if (read_repo(folders.items[i]->d_name, repo))
            done = hub_cache_locate(repo, &cache, err) && read_contents(&cache, &c, err) &&
                   visit_models(repo, &c, visit, user, err);
        free_contents(&c);
    }
    free_entries(&folders);
    return done;
}

static bool is_whole_repo(const hub_removal *removal) {
    return !*removal->commit && !*removal->name.file && !removal->keeps_gguf;
}

static size_t select_for(const hub_removal *removal, contents *c) {
    return removal->keeps_gguf ? select_folder(c, removal->commit)
                               : select_links(c, removal->commit, removal->name.file);
}

static bool refuse_absent(const char *name, nib_error *err) {
    return hub_fail(err, NIB_IO_ERROR, "%s is not in the cache: see 'nibble list'", name);
}

static bool find_tagged(const char *name, const contents *c, hub_removal *removal, nib_error *err) {
    hub_choices choices;
    if (!hub_list_choices(c->names, &choices, err))
        return false;
    hub_keep_tagged(&choices, removal->name.tag);
    bool is_found = hub_is_first_meant(&choices);
    if (is_found)
        snprintf(removal->name.file, sizeof removal->name.file, "%s", choices.files[0]);
    else if (choices.count > 1)
        hub_fail(err, NIB_BAD_ARGUMENT, "%s fits %zu files: name one as 'nibble list' does", name, choices.count);
    else
        refuse_absent(name, err);
    free(choices.files);
    return is_found;
}

bool hub_plan_removal(const char *name, hub_visit_fn *visit, void *user, hub_removal *removal, nib_error *err) {
    *removal = (hub_removal){0};
    const hub_name *parsed = &removal->name;
    if (!hub_parse_name(name, &removal->name, err))
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s is no model's name on the hub: see 'nibble list'", name);
    if (!hub_cache_locate(parsed->repo, &removal->cache, err))
        return false;
    if (access(removal->cache.folder, F_OK) != 0 ||
        (*parsed->revision && !hub_cache_read_ref(&removal->cache, parsed->revision, removal->commit)))
        return refuse_absent(name, err);
    contents c;
    bool done = read_contents(&removal->cache, &c, err) && (!*parsed->tag || find_tagged(name, &c, removal, err));
    removal->keeps_gguf = !*parsed->file && has_ending(&c, ".safetensors") && has_ending(&c, ".gguf");
    if (done && is_whole_repo(removal))
        done = visit_models(parsed->repo, &c, visit, user, err);
    if (done && select_for(removal, &c) == 0 && !is_whole_repo(removal))
        done = refuse_absent(name, err);
    if (done)
        removal->bytes = count_selected_bytes(&c, true) + (is_whole_repo(removal) ? c.partial_bytes : 0);
    free_contents(&c);
    return done;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

// A file or a whole folder, which need not be there. Links are removed, and never followed.
static bool remove_path(const char *path, nib_error *err) {
    return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           hub_fail(err, NIB_IO_ERROR, "cannot remove %s: %s", path, strerror(errno));
}

static bool is_being_downloaded(const hub_cache *cache) {
    entries locks = read_entries(cache->locks, "");
    bool is_held = false;
    for (int i = 0; !is_held && i < locks.count; i++) {
        char path[HUB_PATH_SIZE];
        hub_path(path, "%s/%s", cache->locks, locks.items[i]->d_name);
        int lock = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        is_held = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (lock >= 0)
            close(lock);
    }
    free_entries(&locks);
    return is_held;
}

// The link goes first, so that a removal that is cut leaves no damaged model.
static bool remove_link(const hub_cache *cache, const contents *c, const link_entry *link, nib_error *err) {
    char path[HUB_PATH_SIZE], blob[HUB_PATH_SIZE], record[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s/%s", cache->folder, link->commit, link->file);
    hub_path(blob, "%s/blobs/%s", cache->folder, link->etag);
    hub_path(record, "%s/.nibble/%s.checked", cache->folder, link->etag);
    bool keeps_blob = !*link->etag || is_shared(c, link, c->count, false);
    return remove_path(path, err) && (keeps_blob || (remove_path(blob, err) && remove_path(record, err)));
}

// huggingface_hub takes a ref with no snapshot for damage, so a snapshot's empty folder stays.
static bool remove_selected(const hub_removal *removal, const contents *c, nib_error *err) {
    for (size_t i = 0; i < c->count; i++)
        if (c->links[i].is_selected && !remove_link(&removal->cache, c, &c->links[i], err))
            return false;
    return true;
}

bool hub_remove(const hub_removal *removal, nib_error *err) {
    const hub_cache *cache = &removal->cache;
    if (is_being_downloaded(cache))
        return hub_fail(err, NIB_IO_ERROR, "another program is downloading %s", removal->name.repo);
    contents c;
    bool done = read_contents(cache, &c, err);
    if (done) {
        bool leaves_nothing = select_for(removal, &c) == c.count && (is_whole_repo(removal) || !c.partial_bytes);
        done = leaves_nothing ? remove_path(cache->folder, err) && remove_path(cache->locks, err)
                              : remove_selected(removal, &c, err);
    }
    free_contents(&c);
    return done;
}
