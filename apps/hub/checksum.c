#include "hub/checksum.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/text.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, PIECE_BYTES = 128 << 10 };

bool hub_tag_is_hash(const char *etag) {
    size_t length = strlen(etag);
    return (length == SHA1_DIGITS || length == SHA256_DIGITS) && strspn(etag, "0123456789abcdefABCDEF") == length;
}

// Returns 0, or the errno of a failed read, or -1 if libcrypto failed.
static int digest_file(EVP_MD_CTX *digest, int descriptor) {
    char piece[PIECE_BYTES];
    for (off_t offset = 0;;) {
        ssize_t count = pread(descriptor, piece, sizeof piece, offset);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return count < 0 ? errno : 0;
        if (!EVP_DigestUpdate(digest, piece, (size_t)count))
            return -1;
        offset += count;
    }
}

// Hashes `prefix` and then the file, and returns as digest_file does.
static int compare(const EVP_MD *kind, const char *prefix, size_t prefix_size, int descriptor, const char *etag,
                   bool *matches) {
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool started = digest && EVP_DigestInit_ex(digest, kind, NULL) && EVP_DigestUpdate(digest, prefix, prefix_size);
    int failure = started ? digest_file(digest, descriptor) : -1;
    if (!failure && !EVP_DigestFinal_ex(digest, hash, &size))
        failure = -1;
    EVP_MD_CTX_free(digest);
    char digits[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; !failure && i < size; i++)
        snprintf(digits + 2 * i, sizeof "ff", "%02x", hash[i]);
    *matches = strcasecmp(digits, etag) == 0;
    return failure;
}

static int compare_sha1(int descriptor, const char *etag, bool *matches) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return errno;
    char git_header[sizeof "blob -9223372036854775808"]; // Its NUL is hashed too.
    snprintf(git_header, sizeof git_header, "blob %lld", (long long)info.st_size);
    int failure = compare(EVP_sha1(), git_header, strlen(git_header) + 1, descriptor, etag, matches);
    return failure || *matches ? failure : compare(EVP_sha1(), "", 0, descriptor, etag, matches);
}

bool hub_check_hash(int descriptor, const char *etag, const char *name, bool *matches, nib_error *err) {
    *matches = true;
    if (!hub_tag_is_hash(etag))
        return true;
    int failure = strlen(etag) == SHA1_DIGITS ? compare_sha1(descriptor, etag, matches)
                                              : compare(EVP_sha256(), "", 0, descriptor, etag, matches);
    return !failure || hub_fail(err, NIB_IO_ERROR, "cannot check the hash of %s: %s", name,
                                failure > 0 ? strerror(failure) : "libcrypto failed");
}
