#include "hub/gguf.h"

#include <stdlib.h>
#include <string.h>

#include "common/report.h"
#include "hub/choices.h"

static bool obtain_parts(hub_job *j, const char *first, bool *found, nib_error *err) {
    hub_part part = hub_part_of(first);
    hub_preview_clear(&j->preview);
    snprintf(j->file, sizeof j->file, "%s", first);
    if (part.number != 1)
        return hub_fail(err, NIB_BAD_ARGUMENT, "%s is a later part of a split GGUF file: name the first", first);
    if (!hub_obtain_later(j, first, found, err))
        return false;
    for (unsigned number = 2; *found && number <= part.count; number++) {
        char later[HUB_PATH_SIZE];
        hub_name_part(first, number, later);
        if (!hub_obtain_later(j, later, found, err))
            return false;
        if (!*found)
            return hub_fail(err, NIB_BAD_FILE, "it lacks the part %s", later);
    }
    return !*found || hub_check_model(j, err);
}

static bool obtain_listed(hub_job *j, const char *file, nib_error *err) {
    bool found = false;
    return obtain_parts(j, file, &found, err) &&
           (found || hub_fail(err, NIB_IO_ERROR, "the hub lists %s but does not have it", file));
}

// Of all its parts. A mirror's list may have no sizes, and then each file is asked about.
static uint64_t size_of(hub_job *j, json_object *names, const char *first) {
    uint64_t total = 0;
    for (unsigned number = 1; number <= hub_part_of(first).count; number++) {
        char name[HUB_PATH_SIZE];
        hub_name_part(first, number, name);
        json_object *listed;
        if (!json_object_object_get_ex(names, name, &listed))
            return HUB_UNKNOWN_SIZE;
        hub_file_info info = {.size = json_object_get_uint64(listed)};
        nib_error ignored;
        if (info.size == HUB_UNKNOWN_SIZE && (!hub_ask(j->client, hub_revision(&j->name), name, &info, &ignored) ||
                                              info.answer != HUB_HAS_FILE || info.size == HUB_UNKNOWN_SIZE))
            return HUB_UNKNOWN_SIZE;
        total += info.size;
    }
    return total;
}

// An error's message is too short for them.
static void print_choices(hub_job *j, json_object *names) {
    hub_choices all;
    nib_error ignored;
    if (j->from != FROM_HUB || !hub_list_choices(names, &all, &ignored))
        return;
    cli_print_line(stderr, "%s has these models:", j->name.repo);
    for (size_t i = 0; i < all.count; i++) {
        char tag[HUB_MAX_FILE + 1];
        hub_tag_of(all.files[i], tag);
        cli_print_line(stderr, "  %-10s %9s  %s", tag, hub_size_text(size_of(j, names, all.files[i])).text,
                       all.files[i]);
    }
    free(all.files);
}

static bool obtain_tagged(hub_job *j, json_object *names, hub_choices *choices, nib_error *err) {
    const char *tag = *j->name.file ? j->name.file : j->name.tag; // A file's name in the wrong case matches as a tag.
    hub_keep_tagged(choices, tag);
    if (hub_is_first_meant(choices))
        return obtain_listed(j, choices->files[0], err);
    print_choices(j, names);
    if (choices->count > 1)
        return hub_fail(err, NIB_BAD_ARGUMENT, "%zu of its files are %s: put one's name after the colon",
                        choices->count, tag);
    return hub_fail(err, NIB_BAD_ARGUMENT, "it has no %s: put a tag or a file from the list above after the colon",
                    tag);
}

// If none runs, it is the best one's reason that is given.
static bool obtain_first_that_runs(hub_job *j, json_object *names, hub_choices *choices, nib_error *err) {
    size_t count = choices->count;
    if (count > 1)
        hub_keep_four_bit(choices);
    if (choices->count == 0) {
        print_choices(j, names);
        return hub_fail(err, NIB_BAD_ARGUMENT,
                        "none of its %zu GGUF files has 4 bits: add a colon and a tag or a file from the list above",
                        count);
    }
    nib_error first = {0};
    for (size_t i = 0; i < choices->count; i++) {
        j->was_refused = false;
        if (obtain_listed(j, choices->files[i], err)) {
            if (i > 0)
                cli_print_line(stderr, "Passing over %s: %s", choices->files[0], first.message);
            return true;
        }
        if (j->was_refused && err->status == NIB_NO_MEMORY && count > 1)
            print_choices(j, names);
        if (!j->was_refused || err->status == NIB_NO_MEMORY)
            return false;
        first = i == 0 ? *err : first;
    }
    *err = first;
    return false;
}

static bool refuse_without_gguf(const hub_job *j, nib_error *err) {
    if (*j->name.tag)
        return hub_fail(err, NIB_BAD_ARGUMENT,
                        "it has no GGUF files, so it needs no tag: float weights become 4-bit as they load");
    if (*j->name.file)
        return hub_fail(err, NIB_IO_ERROR, "it has no such file, and no other GGUF model");
    return hub_fail(err, NIB_UNSUPPORTED, "it has no GGUF file, and no config.json with %s",
                    j->options.need == HUB_TOKENIZER ? "tokenizer.json" : "safetensors weights");
}

static bool choose(hub_job *j, nib_error *err) {
    json_object *names = hub_list_job_files(j, err);
    hub_choices choices = {0};
    bool done = names && hub_list_choices(names, &choices, err) && (choices.count > 0 || refuse_without_gguf(j, err));
    bool has_one = choices.count == 1, is_tagged = *j->name.file || *j->name.tag;
    done = done && (is_tagged ? obtain_tagged : obtain_first_that_runs)(j, names, &choices, err);
    free(choices.files);
    json_object_put(names);
    // A tokenizer may come from a file that does not run.
    if (done && j->from == FROM_HUB && j->options.need != HUB_HEADERS &&
        (has_one || is_tagged || j->options.need == HUB_WEIGHTS))
        hub_cache_write_choice(&j->cache, j->commit, *j->name.file ? j->name.file : j->name.tag, j->file);
    return done;
}

static bool recall_choice(const hub_job *j, char file[HUB_MAX_FILE + 1]) {
    return j->from != FROM_HUB &&
           hub_cache_read_choice(&j->cache, j->commit, *j->name.file ? j->name.file : j->name.tag, file);
}

bool hub_knows_choice(const hub_job *j) {
    char file[HUB_MAX_FILE + 1];
    return recall_choice(j, file);
}

bool hub_obtain_gguf(hub_job *j, nib_error *err) {
    char file[HUB_MAX_FILE + 1];
    bool found = false;
    if (!recall_choice(j, file))
        memcpy(file, j->name.file, sizeof file);
    if (*file && !obtain_parts(j, file, &found, err))
        return false;
    // Only the hub knows which other files there are.
    if (!found && (j->from == FROM_FULL_CACHE || !choose(j, err)))
        return false;
    if (strcmp(j->file, j->name.file) != 0)
        cli_print_line(stderr, "Using %s", j->file);
    return true;
}
