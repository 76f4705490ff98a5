#include "common/output.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/report.h"

// The signals with which a user, a terminal, a closed pipe or a limit ends a program.
static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU};
static struct sigaction old_actions[COUNT(endings)];

// A driver's thread may take a signal, so blocking signals in this one would not protect `draft`. A handler that finds
// it changing leaves the signal in `caught`, for this thread to act on.
static char *_Atomic draft;
static atomic_bool is_changing;
static atomic_int caught;

static void end_if_caught(void) {
    enum { SHELL_SIGNAL_BASE = 128 };
    int number = caught;
    if (!number)
        return;
    if (draft)
        unlink(draft);
    signal(number, SIG_DFL);
    raise(number);
    _exit(SHELL_SIGNAL_BASE + number); // A container's first process survives its own signal.
}

static void on_signal(int number) {
    caught = number;
    if (!is_changing)
        end_if_caught();
}

static void set_changing(bool changing) {
    is_changing = changing;
    end_if_caught();
}

static void catch_signals(void) {
    for (size_t i = 0; i < COUNT(endings); i++) {
        sigaction(endings[i], NULL, &old_actions[i]);
        if (old_actions[i].sa_handler != SIG_IGN) // as under nohup
            sigaction(endings[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_NODEFER}, NULL);
    }
}

static void restore_signals(void) {
    for (size_t i = 0; i < COUNT(endings); i++)
        sigaction(endings[i], &old_actions[i], NULL);
}

// The draft's name is copied, since the library frees its own at the commit.
static nib_status create_and_note(const char *path, nib_new_file **file, nib_error *err) {
    TRY(nib_new_file_create(path, file, err));
    const char *name = nib_new_file_draft(*file);
    draft = name ? strdup(name) : NULL;
    if (draft || !name)
        return NIB_OK;
    nib_new_file_close(*file);
    *file = NULL;
    return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
}

nib_status cli_create_output(const char *path, nib_new_file **file, nib_error *err) {
    catch_signals();
    set_changing(true);
    nib_status status = create_and_note(path, file, err);
    set_changing(false);
    if (status)
        restore_signals();
    return status;
}

void cli_close_output(nib_new_file *file) {
    if (!file)
        return;
    nib_new_file_close(file);
    set_changing(true);
    free(atomic_exchange(&draft, NULL));
    set_changing(false);
    restore_signals();
}

nib_status cli_write_file(const char *path, const void *bytes, size_t size, nib_error *err) {
    nib_new_file *file;
    TRY(cli_create_output(path, &file, err));
    nib_status status = nib_new_file_write(file, bytes, size, err);
    if (!status)
        status = nib_new_file_commit(file, err);
    cli_close_output(file);
    return status;
}
