#include "formats/container.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/source.h"

// The start of a file.
typedef struct head {
    char bytes[32];
    size_t size;
} head;

static const char pickle[] = "is a Python pickle or a zip archive; nibble reads GGUF and safetensors";
static const char old_ggml[] = "is in ggml's format from before GGUF, which nibble does not read";
static const char web_page[] = "is a web page, not a model: its download went wrong";

static const struct {
    const char *start;
    nib_status status;
    const char *complaint;
} lookalikes[] = {
    {"version https://git-lfs", NIB_BAD_FILE, "is a Git LFS pointer, not the file itself: run `git lfs pull`"},
    {"PK\3\4", NIB_UNSUPPORTED, pickle},
    {"\x80\2", NIB_UNSUPPORTED, pickle},
    {"\x80\3", NIB_UNSUPPORTED, pickle},
    {"\x80\4", NIB_UNSUPPORTED, pickle},
    {"\x80\5", NIB_UNSUPPORTED, pickle},
    {"lmgg", NIB_UNSUPPORTED, old_ggml},
    {"fmgg", NIB_UNSUPPORTED, old_ggml},
    {"tjgg", NIB_UNSUPPORTED, old_ggml},
    {"<!DOCTYPE", NIB_BAD_FILE, web_page},
    {"<!doctype", NIB_BAD_FILE, web_page},
    {"<html", NIB_BAD_FILE, web_page},
};

static nib_status read_head(const nib_source *source, const char *path, head *start, nib_error *err) {
    nib_file *file;
    NIB_TRY(nib_file_open(source, path, &file, err));
    *start = (head){.size = (size_t)NIB_MIN(nib_file_size(file), sizeof start->bytes)};
    nib_status status = nib_file_read(file, 0, start->bytes, start->size, err);
    nib_file_close(file);
    return status;
}

static bool starts_with(const head *start, const char *text) {
    return start->size >= strlen(text) && memcmp(start->bytes, text, strlen(text)) == 0;
}

// A length below 2^32 and a JSON object. The length's low bytes can equal a pickle's.
static bool is_safetensors(const head *start) {
    return memcmp(start->bytes + 4, "\0\0\0\0{", 5) == 0;
}

static nib_status refuse_lookalike(const char *path, const head *start, nib_error *err) {
    if (start->size == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s is empty", path);
    for (size_t i = 0; i < NIB_COUNT(lookalikes) && !is_safetensors(start); i++)
        if (starts_with(start, lookalikes[i].start))
            return nib_fail(err, lookalikes[i].status, "%s %s", path, lookalikes[i].complaint);
    return NIB_OK;
}

nib_status nib_refuse_lookalike(const nib_source *source, const char *path, nib_error *err) {
    head start;
    NIB_TRY(read_head(source, path, &start, err));
    return refuse_lookalike(path, &start, err);
}

static nib_status check_file(const nib_source *source, const char *path, nib_error *err) {
    head start;
    NIB_TRY(read_head(source, path, &start, err));
    if (starts_with(&start, "GGUF"))
        return NIB_OK;
    NIB_TRY(refuse_lookalike(path, &start, err));
    if (is_safetensors(&start))
        return nib_fail(err, NIB_BAD_FILE, "%s holds only weights: give the folder that has it and config.json", path);
    if (starts_with(&start, "{"))
        return nib_fail(err, NIB_BAD_FILE, "%s is a JSON file: give a model's folder or a GGUF file", path);
    return nib_fail(err, NIB_BAD_FILE, "%s is not a GGUF file or a Hugging Face folder", path);
}

static nib_status check_folder(const nib_source *source, const char *path, nib_error *err) {
    bool has_config, has_tokenizer;
    NIB_TRY(nib_source_has(source, path, "config.json", &has_config, err));
    NIB_TRY(nib_source_has(source, path, "tokenizer.json", &has_tokenizer, err));
    if (has_config || has_tokenizer)
        return NIB_OK;
    if (source && strcmp(path, ".") != 0)
        return nib_fail(err, NIB_IO_ERROR, "the source has no file %s, and no config.json in a folder of that name",
                        path);
    return nib_fail(err, NIB_BAD_FILE, "%s has no config.json: give a Hugging Face model's folder or a GGUF file",
                    path);
}

nib_status nib_container_of(const nib_source *source, const char *path, nib_container *container, nib_error *err) {
    if (!path || !*path)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the model's path is empty");
    nib_path_kind kind = nib_source_kind_of(source, path);
    if (kind == NIB_PATH_MISSING && !source)
        return nib_fail(err, NIB_IO_ERROR, "%s does not exist", path);
    *container = kind == NIB_PATH_FILE ? NIB_CONTAINER_GGUF : NIB_CONTAINER_FOLDER;
    return kind == NIB_PATH_FILE ? check_file(source, path, err) : check_folder(source, path, err);
}
