#include "hub/cache.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/output.h"
#include "common/report.h"
#include "hub/checksum.h"
#include "hub/environment.h"

enum { RECORD_SIZE = 64, NOTICEABLE_BYTES = 100 * 1000 * 1000 };

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

bool hub_cache_locate(const char *repo, hub_cache *cache, nib_error *err) {
    char root[HUB_PATH_SIZE];
    if (!hub_cache_root(root, err))
        return false;
    int owner = (int)strcspn(repo, "/");
    hub_path(cache->folder, "%s/models--%.*s--%s", root, owner, repo, repo + owner + 1);
    hub_path(cache->locks, "%s/.locks/models--%.*s--%s", root, owner, repo, repo + owner + 1);
    return true;
}

bool hub_cache_is_read_only(const hub_cache *cache) {
    return access(cache->folder, W_OK) != 0 && (errno == EACCES || errno == EROFS || errno == EPERM);
}

static bool cannot_write(const char *path, nib_error *err) {
    return hub_fail(err, NIB_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
}

// The first folder that cannot be made is the one to name: those below it would only be "not found".
bool hub_make_parents(const char *path, nib_error *err) {
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[HUB_PATH_SIZE];
        hub_path(folder, "%.*s", (int)(slash - path), path);
        if (access(folder, F_OK) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST)
            return cannot_write(folder, err);
    }
    return true;
}

int hub_cache_open(const char *path, nib_error *err) {
    if (!hub_make_parents(path, err))
        return -1;
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0)
        cannot_write(path, err);
    return descriptor;
}

static bool is_regular(const char *path, struct stat *info) {
    return stat(path, info) == 0 && S_ISREG(info->st_mode);
}

// The start of a file, or an empty text if it cannot be read.
static void read_text(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "rb");
    memset(text, 0, size);
    if (!file)
        return;
    if (fread(text, 1, size - 1, file) == 0)
        text[0] = '\0';
    fclose(file);
}

// In a cache that several users share, the old file may be another's, which can be removed but not written.
static bool write_text(const char *path, const char *text, nib_error *err) {
    if (access(path, W_OK) != 0)
        unlink(path);
    return hub_make_parents(path, err) && cli_write_file(path, text, strlen(text), err) == NIB_OK;
}

bool hub_cache_read_ref(const hub_cache *cache, const char *revision, char commit[HUB_COMMIT_LENGTH + 1]) {
    char path[HUB_PATH_SIZE];
    hub_path(path, "%s/refs/%s", cache->folder, revision);
    if (hub_is_commit(revision))
        memcpy(commit, revision, HUB_COMMIT_LENGTH + 1);
    else
        read_text(path, commit, HUB_COMMIT_LENGTH + 1);
    return hub_is_commit(commit);
}

bool hub_cache_write_ref(const hub_cache *cache, const char *revision, const char *commit, nib_error *err) {
    char old[HUB_COMMIT_LENGTH + 1], path[HUB_PATH_SIZE];
    hub_path(path, "%s/refs/%s", cache->folder, revision);
    return (hub_cache_read_ref(cache, revision, old) && strcmp(old, commit) == 0) || write_text(path, commit, err);
}

static void choice_path(const hub_cache *cache, const char *commit, const char *tag, char path[HUB_PATH_SIZE]) {
    hub_path(path, "%s/.nibble/%s/%s.choice", cache->folder, commit, tag);
    for (char *c = path + strlen(cache->folder); *c; c++)
        *c = (char)tolower((unsigned char)*c);
}

bool hub_cache_read_choice(const hub_cache *cache, const char *commit, const char *tag, char file[HUB_MAX_FILE + 1]) {
    char path[HUB_PATH_SIZE];
    choice_path(cache, commit, tag, path);
    read_text(path, file, HUB_MAX_FILE + 1);
    return hub_is_file_name(file) && hub_ends_with(file, ".gguf");
}

// A choice that cannot be written costs only another request.
void hub_cache_write_choice(const hub_cache *cache, const char *commit, const char *tag, const char *file) {
    char path[HUB_PATH_SIZE];
    nib_error ignored;
    choice_path(cache, commit, tag, path);
    write_text(path, file, &ignored);
}

// `inner` is empty, or ends with a slash. A link to a folder is not followed.
static bool list_folder(const char *snapshot, const char *inner, json_object *names) {
    char path[HUB_PATH_SIZE], name[HUB_PATH_SIZE];
    hub_path(path, "%s/%s", snapshot, inner);
    DIR *folder = opendir(path);
    if (!folder)
        return true;
    bool has_memory = true;
    for (const struct dirent *entry; has_memory && (entry = readdir(folder));) {
        struct stat info;
        hub_path(path, "%s/%s%s", snapshot, inner, entry->d_name);
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 || strlen(inner) > HUB_MAX_FILE ||
            lstat(path, &info) != 0)
            continue;
        hub_path(name, "%s%s%s", inner, entry->d_name, S_ISDIR(info.st_mode) ? "/" : "");
        if (S_ISDIR(info.st_mode))
            has_memory = list_folder(snapshot, name, names);
        else
            has_memory = JSON_ADD(names, {name, json_integer(is_regular(path, &info) ? (uint64_t)info.st_size : 0)});
    }
    closedir(folder);
    return has_memory;
}

json_object *hub_cache_list_snapshot(const hub_cache *cache, const char *commit) {
    char snapshot[HUB_PATH_SIZE];
    hub_path(snapshot, "%s/snapshots/%s", cache->folder, commit);
    json_object *names = json_object_new_object();
    if (names && list_folder(snapshot, "", names))
        return names;
    json_object_put(names);
    return NULL;
}

// A blob, and the record of its last check.
typedef struct blob {
    char path[HUB_PATH_SIZE], record_path[HUB_PATH_SIZE];
    long long size;
    char record[RECORD_SIZE]; // that describes it as it is now
} blob;

static bool find_blob(const hub_cache *cache, const char *etag, blob *b) {
    struct stat info;
    hub_path(b->path, "%s/blobs/%s", cache->folder, etag);
    hub_path(b->record_path, "%s/.nibble/%s.checked", cache->folder, etag);
    if (!is_regular(b->path, &info))
        return false;
    b->size = info.st_size;
    snprintf(b->record, sizeof b->record, "%lld %lld.%09ld\n", b->size, (long long)info.st_mtim.tv_sec,
             (long)info.st_mtim.tv_nsec);
    return true;
}

// A record that cannot be written costs only another check.
void hub_cache_mark_checked(hub_cache *cache, const char *etag) {
    blob b;
    nib_error ignored;
    if (strcmp(cache->wrong_etag, etag) == 0)
        *cache->wrong_etag = '\0';
    if (find_blob(cache, etag, &b))
        write_text(b.record_path, b.record, &ignored);
}

static bool can_keep_records(const hub_cache *cache) {
    char folder[HUB_PATH_SIZE];
    nib_error ignored;
    hub_path(folder, "%s/.nibble/", cache->folder);
    return hub_make_parents(folder, &ignored) && access(folder, W_OK) == 0;
}

// Why a blob cannot be read is for the model's reader to explain.
static hub_state check_blob(hub_cache *cache, const blob *b, const char *etag, const char *file) {
    if (b->size >= NOTICEABLE_BYTES)
        cli_print_line(stderr, "Checking the cached %s, once (%.1f MB)", file, (double)b->size / 1e6);
    bool matches = false;
    nib_error ignored;
    int descriptor = open(b->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return HUB_WHOLE;
    bool was_read = hub_check_hash(descriptor, etag, file, &matches, &ignored);
    close(descriptor);
    if (!was_read)
        return HUB_WHOLE;
    if (matches)
        write_text(b->record_path, b->record, &ignored);
    else
        snprintf(cache->wrong_etag, sizeof cache->wrong_etag, "%s", etag);
    return matches ? HUB_WHOLE : HUB_DAMAGED;
}

hub_state hub_cache_blob_state(hub_cache *cache, const char *etag, const char *file) {
    blob b;
    if (!find_blob(cache, etag, &b))
        return HUB_MISSING;
    char recorded[RECORD_SIZE], *end;
    read_text(b.record_path, recorded, sizeof recorded);
    if (strcmp(recorded, b.record) == 0)
        return HUB_WHOLE;
    long long right_size = strtoll(recorded, &end, 10);
    if ((*end == ' ' && right_size != b.size) || strcmp(cache->wrong_etag, etag) == 0)
        return HUB_DAMAGED;
    // With no record to show for it, every start would read all the weights twice.
    return hub_tag_is_hash(etag) && can_keep_records(cache) ? check_blob(cache, &b, etag, file) : HUB_WHOLE;
}

// What a snapshot's link to a blob starts with.
static void path_to_blobs(const char *file, char path[HUB_PATH_SIZE]) {
    char *end = stpcpy(path, "../../");
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/'))
        end = stpcpy(end, "../");
    stpcpy(end, "blobs/");
}

bool hub_cache_find_etag(const hub_cache *cache, const char *commit, const char *file, char etag[HUB_MAX_ETAG + 1]) {
    char path[HUB_PATH_SIZE], blobs[HUB_PATH_SIZE], target[HUB_PATH_SIZE] = "";
    hub_path(path, "%s/snapshots/%s/%s", cache->folder, commit, file);
    path_to_blobs(file, blobs);
    if (readlink(path, target, sizeof target - 1) <= 0 || strncmp(target, blobs, strlen(blobs)) != 0 ||
        !hub_is_etag(target + strlen(blobs)))
        return false;
    memcpy(etag, target + strlen(blobs), HUB_MAX_ETAG + 1);
    return true;
}

hub_state hub_cache_file_state(hub_cache *cache, const char *commit, const char *file) {
    char path[HUB_PATH_SIZE], etag[HUB_MAX_ETAG + 1];
    hub_path(path, "%s/snapshots/%s/%s", cache->folder, commit, file);
    struct stat info;
    if (!is_regular(path, &info))
        return lstat(path, &info) == 0 && S_ISLNK(info.st_mode) ? HUB_DAMAGED : HUB_MISSING;
    // Anything but a link to a blob was put there on purpose, such as an edited config.json, and has no tag to check.
    bool is_blob = hub_cache_find_etag(cache, commit, file, etag);
    return is_blob && hub_cache_blob_state(cache, etag, file) == HUB_DAMAGED ? HUB_DAMAGED : HUB_WHOLE;
}

static void absence_path(const hub_cache *cache, const char *commit, const char *file, char path[HUB_PATH_SIZE]) {
    hub_path(path, "%s/.no_exist/%s/%s", cache->folder, commit, file);
}

bool hub_cache_link(const hub_cache *cache, const char *commit, const char *file, const char *etag, nib_error *err) {
    char path[HUB_PATH_SIZE], blobs[HUB_PATH_SIZE], target[HUB_PATH_SIZE], old[HUB_PATH_SIZE] = "";
    absence_path(cache, commit, file, path);
    unlink(path); // huggingface_hub would believe a wrong mark before the file itself.
    path_to_blobs(file, blobs);
    hub_path(target, "%s%s", blobs, etag);
    hub_path(path, "%s/snapshots/%s/%s", cache->folder, commit, file);
    if (readlink(path, old, sizeof old - 1) > 0 && strcmp(old, target) == 0)
        return true;
    if (*old)
        unlink(path);
    return hub_make_parents(path, err) && (symlink(target, path) == 0 || cannot_write(path, err));
}

void hub_cache_mark_absent(const hub_cache *cache, const char *commit, const char *file) {
    char path[HUB_PATH_SIZE];
    nib_error ignored;
    absence_path(cache, commit, file, path);
    int descriptor = hub_cache_open(path, &ignored);
    if (descriptor >= 0)
        close(descriptor);
}

bool hub_cache_is_absent(const hub_cache *cache, const char *commit, const char *file) {
    char path[HUB_PATH_SIZE];
    struct stat info;
    absence_path(cache, commit, file, path);
    return is_regular(path, &info);
}
