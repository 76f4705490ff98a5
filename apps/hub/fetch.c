#include "hub/fetch.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/activity.h"
#include "common/report.h"
#include "hub/checksum.h"

// A second download mends a partial file that was damaged, and a passing fault on the way. A third would only waste
// more.
enum { MAX_DOWNLOADS = 2 };

// What has the wrong hash is thrown away, so that no later run resumes it.
static bool download_and_check(hub_client *client, const char *file, const hub_file_info *info, int descriptor,
                               nib_error *err) {
    for (int downloads = 1;; downloads++) {
        bool matches;
        if (!hub_download(client, file, info, descriptor, err))
            return false;
        cli_activity_start("Checking the download", false);
        bool was_read = hub_check_hash(descriptor, info->etag, file, &matches, err);
        cli_activity_end();
        if (!was_read)
            return false;
        if (matches)
            return true;
        if (ftruncate(descriptor, 0) != 0 || downloads == MAX_DOWNLOADS)
            return hub_fail(err, NIB_IO_ERROR, "%s arrived damaged: it does not have the hash that the hub gave, %s",
                            file, info->etag);
        cli_print_line(stderr, "%s does not have the hash that the hub gave, so it is fetched once more", file);
    }
}

// Unlike a command's output, the draft outlives a signal, to be resumed. Its name is nibble's own: huggingface_hub's
// TAG.incomplete is written at many offsets at once, so its length says nothing.
static bool download_blob(hub_client *client, const char *file, const hub_file_info *info, const char *blob,
                          nib_error *err) {
    char draft[HUB_PATH_SIZE];
    hub_path(draft, "%s.nibble.incomplete", blob);
    int descriptor = hub_cache_open(draft, err);
    if (descriptor < 0)
        return false;
    bool done = download_and_check(client, file, info, descriptor, err);
    if (done && (fsync(descriptor) != 0 || rename(draft, blob) != 0))
        done = hub_fail(err, NIB_IO_ERROR, "cannot write %s: %s", blob, strerror(errno));
    if (!done && lseek(descriptor, 0, SEEK_END) == 0)
        unlink(draft);
    close(descriptor);
    return done;
}

static bool fetch_blob(hub_cache *cache, hub_client *client, const char *file, const hub_file_info *info,
                       nib_error *err) {
    char blob[HUB_PATH_SIZE];
    struct stat old;
    hub_path(blob, "%s/blobs/%s", cache->folder, info->etag);
    if (stat(blob, &old) == 0) {
        bool could_be_whole = info->size == HUB_UNKNOWN_SIZE || (uint64_t)old.st_size == info->size;
        if (could_be_whole && hub_cache_blob_state(cache, info->etag, file) == HUB_WHOLE)
            return true;
        cli_print_line(stderr, "The cached %s differs from the hub's, so it is fetched again", file);
    }
    if (!download_blob(client, file, info, blob, err))
        return false;
    hub_cache_mark_checked(cache, info->etag);
    return true;
}

// The lock is the one that huggingface_hub takes. Where a file system has no locks, two writers of one blob still put
// the same bytes at the same offsets.
bool hub_fetch(hub_cache *cache, hub_client *client, const char *file, const hub_file_info *info, nib_error *err) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/%s.lock", cache->locks, info->etag);
    int lock = hub_cache_open(path, err);
    if (lock < 0)
        return false;
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        cli_print_line(stderr, "Waiting for another program that is downloading %s", file);
        while (flock(lock, LOCK_EX) != 0 && errno == EINTR)
            continue;
    }
    bool done =
        fetch_blob(cache, client, file, info, err) && hub_cache_link(cache, info->commit, file, info->etag, err);
    close(lock);
    return done;
}
