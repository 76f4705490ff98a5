// What the fuzz targets share.
#ifndef NIB_TESTS_FUZZ_H
#define NIB_TESTS_FUZZ_H

#include "nibble/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

// Whether a call worked. One that did not has to have said why, in one line, and not for want of memory. With
// NIBBLE_FUZZ_ALL_GOOD set, every call has to work.
bool fuzz_succeeded(nib_status status, const nib_error *err);

// Cuts the input at each "<NEXT FILE>", and writes the parts under `names`, in order, to the folder FUZZ_FOLDER. An
// empty part, or none, leaves no file. A safetensors file may start at its "{" and have a NUL after its header: it then
// gets the header's length, which mutations would seldom keep right.
#define FUZZ_FOLDER "fuzz-input"
void fuzz_write_files(const uint8_t *data, size_t size, const char *const *names, size_t count);

// Opens a tokenizer in which each byte is the token of that number, and the markers are control tokens from 256 on.
nib_tokenizer *fuzz_open_letters(const char *template, const char *const *markers, size_t marker_count);

// Opens a checkpoint, and reads the last rows of each tensor in each way that loading does.
void fuzz_read_model(const char *path);

#endif
