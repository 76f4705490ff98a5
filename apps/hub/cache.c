// One model's folder in the hub's cache:
//
//   refs/main                  the commit
//   blobs/ETAG                 a whole file; ETAG.incomplete while it is being downloaded
//   snapshots/COMMIT/FILE      a relative link to a blob
//   .no_exist/COMMIT/FILE      empty: the commit has no such file
//
// Whatever a reader could take for whole gets its name in one step, after its bytes have reached the disk.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/parts.h"

static bool cannot_write(const char *path, nib_error *err) {
    return hub_fail(err, NIB_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
}

bool hub_cache_locate(const char *repo, hub_cache *cache, nib_error *err) {
    char root[HUB_PATH_SIZE];
    if (!hub_cache_root(root, err))
        return false;
    int owner = (int)strcspn(repo, "/");
    hub_path(cache->folder, "%s/models--%.*s--%s", root, owner, repo, repo + owner + 1);
    hub_path(cache->locks, "%s/.locks/models--%.*s--%s", root, owner, repo, repo + owner + 1);
    return true;
}

// A failure shows when the file itself is made.
static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

static int create(char *path, int flags) {
    make_parents(path);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | flags, 0666);
}

// -1 for anything but a regular file.
static int64_t size_of(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : -1;
}

// Closes `descriptor`. Without the sync, a power cut could leave the new name on a file with holes.
static bool publish(int descriptor, const char *draft, const char *path, nib_error *err) {
    bool done = (fsync(descriptor) == 0 && rename(draft, path) == 0) || cannot_write(path, err);
    close(descriptor);
    return done;
}

bool hub_cache_read_ref(const hub_cache *cache, char commit[HUB_COMMIT_LENGTH + 1]) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/refs/main", cache->folder);
    FILE *file = fopen(path, "rb");
    commit[file ? fread(commit, 1, HUB_COMMIT_LENGTH, file) : 0] = '\0';
    if (file)
        fclose(file);
    return hub_is_commit(commit);
}

bool hub_cache_write_ref(const hub_cache *cache, const char *commit, nib_error *err) {
    char old[HUB_COMMIT_LENGTH + 1], draft[HUB_PATH_SIZE], path[HUB_PATH_SIZE];
    if (hub_cache_read_ref(cache, old) && strcmp(old, commit) == 0)
        return true;
    hub_path(draft, "%s/ref.%ld.incomplete", cache->folder, (long)getpid());
    hub_path(path, "%s/refs/main", cache->folder);
    make_parents(path);
    int descriptor = create(draft, O_TRUNC);
    if (descriptor < 0)
        return cannot_write(path, err);
    bool done = write(descriptor, commit, HUB_COMMIT_LENGTH) == HUB_COMMIT_LENGTH || cannot_write(path, err);
    if (done)
        done = publish(descriptor, draft, path, err);
    else
        close(descriptor);
    if (!done)
        unlink(draft);
    return done;
}

bool hub_cache_has(const hub_cache *cache, const char *commit, const char *file) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/snapshots/%s/%s", cache->folder, commit, file);
    return size_of(path) >= 0;
}

void hub_cache_mark_absent(const hub_cache *cache, const char *commit, const char *file) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/.no_exist/%s/%s", cache->folder, commit, file);
    int descriptor = create(path, 0);
    if (descriptor >= 0)
        close(descriptor);
}

bool hub_cache_is_absent(const hub_cache *cache, const char *commit, const char *file) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/.no_exist/%s/%s", cache->folder, commit, file);
    return size_of(path) >= 0;
}

static bool fetch_blob(const hub_cache *cache, hub_client *client, const char *file, const hub_file_info *info,
                       nib_error *err) {
    char blob[HUB_PATH_SIZE], draft[HUB_PATH_SIZE];
    hub_path(blob, "%s/blobs/%s", cache->folder, info->etag);
    hub_path(draft, "%s.incomplete", blob);
    if (size_of(blob) == (int64_t)info->size)
        return true;
    int descriptor = create(draft, 0);
    if (descriptor < 0)
        return cannot_write(draft, err);
    if (hub_download(client, file, info, descriptor, err))
        return publish(descriptor, draft, blob, err);
    close(descriptor);
    if (size_of(draft) == 0)
        unlink(draft);
    return false;
}

static bool link_blob(const hub_cache *cache, const char *file, const hub_file_info *info, nib_error *err) {
    if (hub_cache_has(cache, info->commit, file))
        return true;
    char path[HUB_PATH_SIZE], target[HUB_PATH_SIZE];
    char *end = stpcpy(target, "../../");
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/'))
        end = stpcpy(end, "../");
    stpcpy(stpcpy(end, "blobs/"), info->etag);
    hub_path(path, "%s/snapshots/%s/%s", cache->folder, info->commit, file);
    make_parents(path);
    unlink(path); // a link whose blob is gone
    return symlink(target, path) == 0 || cannot_write(path, err);
}

// The lock is the one that huggingface_hub takes. Where a file system has no locks, two writers of one blob still put
// the same bytes at the same offsets.
bool hub_cache_fetch(const hub_cache *cache, hub_client *client, const char *file, const hub_file_info *info,
                     nib_error *err) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/%s.lock", cache->locks, info->etag);
    int lock = create(path, 0);
    if (lock < 0)
        return cannot_write(path, err);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fprintf(stderr, "Waiting for another program that is downloading %s\n", file);
        while (flock(lock, LOCK_EX) != 0 && errno == EINTR)
            continue;
    }
    bool done = fetch_blob(cache, client, file, info, err) && link_blob(cache, file, info, err);
    close(lock);
    return done;
}
