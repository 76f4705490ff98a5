// The few calls of libcrypto that the command makes, for hashes and base64, on Windows' own.
#ifndef NIB_APPS_WINDOWS_OPENSSL_EVP_H
#define NIB_APPS_WINDOWS_OPENSSL_EVP_H

#define WIN32_LEAN_AND_MEAN
#include <stdlib.h>
#include <windows.h>

#include <bcrypt.h>
#include <wincrypt.h>

enum { EVP_MAX_MD_SIZE = 64 };

typedef wchar_t EVP_MD;
typedef struct EVP_MD_CTX {
    BCRYPT_ALG_HANDLE algorithm;
    BCRYPT_HASH_HANDLE hash;
} EVP_MD_CTX;

#define EVP_sha1() BCRYPT_SHA1_ALGORITHM
#define EVP_sha256() BCRYPT_SHA256_ALGORITHM
#define EVP_MD_CTX_new() calloc(1, sizeof(EVP_MD_CTX))

static inline bool EVP_DigestInit_ex(EVP_MD_CTX *digest, const EVP_MD *kind, void *engine) {
    (void)engine;
    return BCryptOpenAlgorithmProvider(&digest->algorithm, kind, NULL, 0) == 0 &&
           BCryptCreateHash(digest->algorithm, &digest->hash, NULL, 0, NULL, 0, 0) == 0;
}

static inline bool EVP_DigestUpdate(EVP_MD_CTX *digest, const void *bytes, size_t size) {
    return BCryptHashData(digest->hash, (UCHAR *)bytes, (ULONG)size, 0) == 0;
}

static inline bool EVP_DigestFinal_ex(EVP_MD_CTX *digest, unsigned char *hash, unsigned *size) {
    return BCryptGetProperty(digest->algorithm, BCRYPT_HASH_LENGTH, (UCHAR *)size, sizeof *size, &(ULONG){0}, 0) == 0 &&
           BCryptFinishHash(digest->hash, hash, *size, 0) == 0;
}

static inline void EVP_MD_CTX_free(EVP_MD_CTX *digest) {
    if (digest && digest->hash)
        BCryptDestroyHash(digest->hash);
    if (digest && digest->algorithm)
        BCryptCloseAlgorithmProvider(digest->algorithm, 0);
    free(digest);
}

static inline void EVP_EncodeBlock(unsigned char *text, const unsigned char *bytes, int size) {
    DWORD room = (size + 2) / 3 * 4 + 1; // four characters for three bytes, and a NUL
    CryptBinaryToStringA(bytes, size, CRYPT_STRING_BASE64 | CRYPT_STRING_NOCRLF, (char *)text, &room);
}

#endif
