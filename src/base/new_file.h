// What nibble/file.h is made of. new_file.c has the order of the steps, and each system's file has the steps.
#ifndef NIB_BASE_NEW_FILE_H
#define NIB_BASE_NEW_FILE_H

#include "nibble/file.h"

struct nib_new_file {
    char *path;     // as the caller gave it, for messages
    char *place;    // where that path's links lead
    char *draft;    // NULL while there is no such file
    int handle;     // a descriptor, a Windows handle (only 32 bits of one count), or NIB_NO_HANDLE
    bool has_ended; // it was committed, or a step failed
};

enum { NIB_NO_HANDLE = -1 };

// Sets `place`. Also sets `handle` if the path is a stream, which is written directly.
nib_status nib_sink_find_place(nib_new_file *file, nib_error *err);

// Sets `handle`, unless a file named `draft` exists already.
nib_status nib_sink_create_draft(nib_new_file *file, const char *draft, nib_error *err);

nib_status nib_sink_write(const nib_new_file *file, const void *bytes, size_t size, nib_error *err);

// Flushes the draft to the disk, and renames it to `place`.
nib_status nib_sink_publish(const nib_new_file *file, nib_error *err);

// Closes the handle and removes the draft, if there are any.
void nib_sink_close(const nib_new_file *file);

unsigned long nib_process_id(void);

#endif
