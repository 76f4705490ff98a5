// nibble pull, list and rm: the models in the hub's cache.
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/cli.h"
#include "hub/hub.h"
#include "hub/inventory.h"

typedef struct pulling {
    const char *model_name;
    bool is_forced;
    cli_needs needs;
    cli_gpu settings;
    hub_model found;
} pulling;

// A machine with no GPU may fetch for others.
static nib_status pull(pulling *p, nib_error *err) {
    nib_gpu_options gpu_options = cli_gpu_options(&p->settings);
    if (!p->is_forced && nib_gpu_open(&gpu_options, &p->needs.gpu, err) &&
        (err->status != NIB_NO_DEVICE || gpu_options.device))
        return err->status;
    hub_options options = {.updates = true, .check = p->is_forced ? NULL : cli_check_model, .user = &p->needs};
    if (!hub_open(p->model_name, &options, &p->found, err))
        return err->status == NIB_NO_MEMORY
                   ? cli_fail(err, err->status, "%s; --force fetches it all the same", err->message)
                   : err->status;
    puts(p->found.path);
    return NIB_OK;
}

int pull_command(int count, char **args) {
    pulling p = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("owner/name-GGUF:Q4_K_M"),
        {"MODEL", NULL, CLI_TEXT, &p.model_name, "owner/name[:tag], or a link to the hub"},
        {"--force", NULL, CLI_FLAG, &p.is_forced, "fetch it even if it does not run here, or does not fit"},
        CLI_WEIGHT_OPTIONS(&p.needs.weights),
        CLI_GPU_OPTIONS(&p.settings),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    nib_error err;
    status = pull(&p, &err) ? cli_report(&err) : 0;
    hub_close(&p.found);
    nib_gpu_close(p.needs.gpu);
    return status;
}

static void print_model(FILE *out, const hub_cached_model *model) {
    char name[HUB_PATH_SIZE];
    hub_path(name, "%s%s%s", model->repo, *model->file ? ":" : "", model->file);
    cli_print_line(out, "%-68s %9s%s", name, hub_size_text(model->bytes).text,
                   model->is_partial ? "  of a download that is not finished" : "");
}

static void list_model(void *user, const hub_cached_model *model) {
    ++*(size_t *)user;
    print_model(stdout, model);
}

int list_command(int count, char **args) {
    int status;
    if (!cli_parse(count, args, (const cli_option[]){CLI_EXAMPLE(""), {0}}, &status))
        return status;
    size_t listed = 0;
    nib_error err;
    if (!hub_list_cache(list_model, &listed, &err))
        return cli_report(&err);
    if (listed == 0)
        fputs("No model has been downloaded: see 'nibble help pull'.\n", stderr);
    return 0;
}

static void show_if_asking(void *user, const hub_cached_model *model) {
    if (*(const bool *)user)
        print_model(stderr, model);
}

static bool is_confirmed(const char *what, uint64_t bytes) {
    char *line = NULL;
    size_t capacity;
    fprintf(stderr, "Remove %s (%s)? [y/N] ", what, hub_size_text(bytes).text);
    bool is_yes =
        getline(&line, &capacity, stdin) > 0 && (strcasecmp(line, "y\n") == 0 || strcasecmp(line, "yes\n") == 0);
    free(line);
    return is_yes;
}

static int remove_model(const char *name, bool asks) {
    hub_removal removal;
    nib_error err;
    if (!hub_plan_removal(name, show_if_asking, &asks, &removal, &err))
        return cli_report(&err);
    const hub_name *meant = &removal.name;
    char what[HUB_PATH_SIZE];
    hub_path(what, "%s%s%s%s%s", meant->repo, *meant->revision ? "@" : "", meant->revision, *meant->file ? ":" : "",
             meant->file);
    if (asks && !is_confirmed(what, removal.bytes)) {
        cli_print_line(stderr, "%s is kept.", what);
        return 0;
    }
    if (!hub_remove(&removal, &err))
        return cli_report(&err);
    cli_print_line(stderr, "Removed %s (%s).", what, hub_size_text(removal.bytes).text);
    return 0;
}

int rm_command(int count, char **args) {
    cli_texts names = {0};
    bool is_sure = false;
    const cli_option options[] = {
        CLI_EXAMPLE("owner/name-GGUF:Q8_0"),
        {"MODEL", NULL, CLI_TEXTS, &names, "one or more, as 'nibble list' names them, or with a tag"},
        {"-y", NULL, CLI_FLAG, &is_sure, "do not ask, even in a terminal"},
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    status = 0;
    for (size_t i = 0; i < names.count; i++)
        status |= remove_model(names.items[i], !is_sure && isatty(STDIN_FILENO));
    return status;
}
