// What reading and writing files share on Windows.
#ifndef NIB_BASE_FILE_WINDOWS_H
#define NIB_BASE_FILE_WINDOWS_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "nibble/base.h"

// The most bytes in one ReadFile or WriteFile, whose counts have 32 bits.
enum { NIB_MAX_TRANSFER = 1 << 30 };

// "cannot VERB PATH: " and the reason that GetLastError gives.
nib_status nib_fail_with_last_error(nib_error *err, const char *verb, const char *path);

// UTF-8 to UTF-16 and back. Free the result, which is NULL on failure, with the last error set.
wchar_t *nib_widen(const char *text);
char *nib_narrow(const wchar_t *wide);

// Opens folders too, so that the caller can say what it found.
HANDLE nib_open_existing(const char *path, DWORD access);
bool nib_is_regular(HANDLE handle);

#endif
