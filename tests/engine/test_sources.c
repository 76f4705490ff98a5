// engine_sources MODEL FILE...: the model, a path from the working folder, is opened from sources that hold the files.
#include <stdatomic.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/source.h"
#include "gpu/null/null.h"
#include "nibble/nibble.h"
#include "unit.h"

enum { MOST_FILES = 16, LARGEST_FILE = 1 << 24 };

static const char *model_path;
static nib_memory_file files[MOST_FILES];
static size_t file_count;

typedef enum fault { FAILS_WITH_REASON, FAILS_IN_SILENCE, GIVES_NOTHING, COUNTS_TOO_MANY, FAULT_COUNT } fault;

// Serves `files` through callbacks.
typedef struct pack {
    size_t most_bytes;                       // in one read; 0 means no limit
    size_t reads, bad_read, opens, bad_open; // these count from 1
    fault fault;
    int open_files;
    atomic_int callers;
    atomic_bool has_overlapped;
} pack;

static nib_status open_file(void *user, const char *path, void **file, uint64_t *size, nib_error *err) {
    pack *p = user;
    for (size_t i = 0; i < file_count; i++) {
        if (strcmp(files[i].path, path) != 0)
            continue;
        if (++p->opens >= p->bad_open && p->bad_open) {
            snprintf(err->message, sizeof err->message, "the pack is locked");
            return NIB_IO_ERROR;
        }
        *file = &files[i];
        *size = files[i].size;
        p->open_files++;
    }
    return NIB_OK;
}

static nib_status read_file(void *user, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                            nib_error *err) {
    pack *p = user;
    if (p->callers++ != 0)
        p->has_overlapped = true;
    *count = p->most_bytes ? NIB_MIN(size, p->most_bytes) : size;
    memcpy(bytes, (const char *)((const nib_memory_file *)file)->bytes + offset, *count);
    bool is_bad = ++p->reads == p->bad_read;
    p->callers--;
    if (!is_bad)
        return NIB_OK;
    if (p->fault == FAILS_WITH_REASON)
        snprintf(err->message, sizeof err->message, "the disc is scratched");
    *count = p->fault == COUNTS_TOO_MANY ? size + 1 : 0;
    return p->fault == FAILS_WITH_REASON ? NIB_IO_ERROR : p->fault == FAILS_IN_SILENCE ? NIB_NO_MEMORY : NIB_OK;
}

static void close_file(void *user, void *file) {
    (void)file;
    ((pack *)user)->open_files--;
}

static nib_source *source_of(pack *p) {
    nib_source_callbacks callbacks = {
        .struct_size = sizeof callbacks, .user = p, .open = open_file, .read = read_file, .close = close_file};
    nib_source *source;
    ASSERT_OK(nib_source_from_callbacks(&callbacks, &source, &err));
    return source;
}

// Goes through every call that takes a model's path but nib_model_write.
static nib_status use_model(nib_gpu *gpu, const nib_source *source, const char *path, nib_error *err) {
    nib_model_options options = {.struct_size = sizeof options, .source = source};
    nib_description *description = NULL;
    nib_memory_estimate *estimate = NULL;
    nib_model *model = NULL;
    nib_tokenizer *tokenizer = NULL;
    bool failed = nib_model_describe(path, &options, &description, err) ||
                  nib_estimate_memory(NULL, path, &options, NULL, &estimate, err) ||
                  nib_model_open(gpu, path, &options, &model, err) ||
                  nib_tokenizer_open_from(source, path, &tokenizer, err);
    nib_free(description);
    nib_free(estimate);
    nib_model_close(model);
    nib_tokenizer_close(tokenizer);
    return failed ? err->status : NIB_OK;
}

// The file that this writes holds all that was read: settings, weights and tokenizer.
static char *converted(const nib_source *source, size_t *size) {
    nib_write_options options = {.struct_size = sizeof options, .quant = NIB_QUANT_Q8, .source = source};
    char *bytes;
    ASSERT_OK(nib_model_write(model_path, "converted", &options, &err));
    ASSERT_OK(nib_file_load(NULL, "converted", LARGEST_FILE, &bytes, size, &err));
    return bytes;
}

static void sources_give_what_the_disk_gave(void **state) {
    pack dribbling = {.most_bytes = 7};
    nib_source *sources[] = {source_of(&dribbling), NULL};
    ASSERT_OK(nib_source_from_memory(files, file_count, &sources[1], &err));
    size_t expected_size, size;
    char *expected = converted(NULL, &expected_size);
    for (size_t i = 0; i < file_count; i++)
        assert_int_equal(remove(files[i].path), 0);
    for (size_t i = 0; i < NIB_COUNT(sources); i++) {
        char *bytes = converted(sources[i], &size);
        assert_int_equal(size, expected_size);
        assert_memory_equal(bytes, expected, size);
        ASSERT_OK(use_model(*state, sources[i], model_path, &err));
        ASSERT_FAILS(use_model(*state, sources[i], "other", &err), NIB_IO_ERROR, "the source has no file other");
        free(bytes);
        nib_source_destroy(sources[i]);
    }
    assert_false(dribbling.has_overlapped);
    assert_int_equal(dribbling.open_files, 0);
    free(expected);
}

static void any_read_may_fail(void **state) {
    static const struct {
        nib_status status;
        const char *words;
    } expected[] = {
        [FAILS_WITH_REASON] = {NIB_IO_ERROR, ": the disc is scratched"},
        [FAILS_IN_SILENCE] = {NIB_NO_MEMORY, ": the source's callback failed"},
        [GIVES_NOTHING] = {NIB_BAD_FILE, " is cut short: its source gave nothing at byte"},
        [COUNTS_TOO_MANY] = {NIB_BAD_ARGUMENT, "bytes when asked for"},
    };
    pack p = {0};
    nib_source *source = source_of(&p);
    ASSERT_OK(use_model(*state, source, model_path, &err));
    size_t reads = p.reads, opens = p.opens;
    for (size_t i = 1; i <= reads; i++) {
        p = (pack){.bad_read = i, .fault = (fault)(i % FAULT_COUNT)};
        ASSERT_FAILS(use_model(*state, source, model_path, &err), expected[p.fault].status, expected[p.fault].words);
        assert_int_equal(p.open_files, 0);
    }
    for (size_t i = 1; i <= opens; i++) {
        p = (pack){.bad_open = i};
        ASSERT_FAILS(use_model(*state, source, model_path, &err), NIB_IO_ERROR, ": the pack is locked");
        assert_int_equal(p.open_files, 0);
    }
    nib_source_destroy(source);
}

static void wrong_calls_are_refused(void **state) {
    nib_source *source;
    nib_memory_file two[] = {{.struct_size = sizeof *two, .path = "a"}, {.struct_size = sizeof *two, .path = "./a"}};
    ASSERT_FAILS(nib_source_from_memory(two, 2, &source, &err), NIB_BAD_ARGUMENT, "are called a");
    ASSERT_FAILS(nib_source_from_memory(NULL, 1, &source, &err), NIB_BAD_ARGUMENT, "is NULL");
    two[1].size = 1;
    ASSERT_FAILS(nib_source_from_memory(two, 2, &source, &err), NIB_BAD_ARGUMENT, "the bytes of ./a are NULL");
    two[1].path = NULL;
    ASSERT_FAILS(nib_source_from_memory(two, 2, &source, &err), NIB_BAD_ARGUMENT, "file 1 of the source has no path");
    nib_source_callbacks callbacks = {.struct_size = sizeof callbacks, .open = open_file};
    ASSERT_FAILS(nib_source_from_callbacks(&callbacks, &source, &err), NIB_BAD_ARGUMENT, "`open` and `read`");
    ASSERT_OK(nib_source_from_memory(two, 1, &source, &err));
    ASSERT_FAILS(use_model(*state, source, "a", &err), NIB_BAD_FILE, "a is empty");
    ASSERT_FAILS(use_model(*state, source, ".", &err), NIB_BAD_FILE, "has no config.json");
    nib_source_destroy(source);
}

static int open_gpu(void **state) {
    static const nib_null_device device = {0};
    return nib_null_open(&device, (nib_gpu **)state, NULL) != NIB_OK;
}

static int close_gpu(void **state) {
    nib_gpu_close(*state);
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc - 2 > MOST_FILES)
        return 2;
    model_path = argv[1];
    for (int i = 2; i < argc; i++) {
        nib_memory_file *file = &files[file_count++];
        char *bytes;
        if (nib_file_load(NULL, argv[i], LARGEST_FILE, &bytes, &file->size, NULL) != NIB_OK)
            return 2;
        *file = (nib_memory_file){.struct_size = sizeof *file, .path = argv[i], .bytes = bytes, .size = file->size};
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sources_give_what_the_disk_gave),
        cmocka_unit_test(any_read_may_fail),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
