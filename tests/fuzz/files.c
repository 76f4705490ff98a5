// Making files of a fuzzer's input.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "fuzz.h"

static const char MARK[] = "<NEXT FILE>";
enum { MARK_SIZE = sizeof MARK - 1 };

static size_t part_size(const uint8_t *data, size_t size) {
    const uint8_t *end = data + size;
    for (const uint8_t *at = data; (at = memchr(at, MARK[0], (size_t)(end - at))); at++)
        if (end - at >= MARK_SIZE && memcmp(at, MARK, MARK_SIZE) == 0)
            return (size_t)(at - data);
    return size;
}

static void put(FILE *file, const void *bytes, size_t size) {
    REQUIRE(fwrite(bytes, 1, size, file) == size);
}

static void write_file(const char *name, const uint8_t *data, size_t size) {
    char path[128];
    snprintf(path, sizeof path, FUZZ_FOLDER "/%s", name);
    REQUIRE(remove(path) == 0 || errno == ENOENT);
    if (size == 0)
        return;
    FILE *file = fopen(path, "wb");
    REQUIRE(file);
    const uint8_t *nul =
        data[0] == '{' && strcmp(strrchr(name, '.'), ".safetensors") == 0 ? memchr(data, 0, size) : NULL;
    if (nul) {
        uint64_t length = (uint64_t)(nul - data);
        put(file, &length, sizeof length);
        put(file, data, length);
        put(file, nul + 1, size - length - 1);
    } else {
        put(file, data, size);
    }
    REQUIRE(fclose(file) == 0);
}

void fuzz_write_files(const uint8_t *data, size_t size, const char *const *names, size_t count) {
    static const char *const folders[] = {FUZZ_FOLDER, FUZZ_FOLDER "/1", FUZZ_FOLDER "/2"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        REQUIRE(mkdir(folders[i], 0700) == 0 || errno == EEXIST);
    for (size_t i = 0; i < count; i++) {
        size_t part = part_size(data, size), step = part == size ? size : part + MARK_SIZE;
        write_file(names[i], data, part);
        data += step;
        size -= step;
    }
}
