// Readies the process before main, and has the calls of posix.h for signals.
#include <winsock2.h>

#include <windows.h>

#include "windows/posix.h"

typedef void handler_fn(int number);
static handler_fn *_Atomic handlers[NSIG];

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (old)
        *old = (struct sigaction){.sa_handler = handlers[number]};
    if (action)
        handlers[number] = action->sa_handler;
    return 0;
}

static UINT old_code_page;

static void restore_console(void) {
    SetConsoleOutputCP(old_code_page);
}

// On a thread of its own. Unless it returns true, the process ends.
static BOOL WINAPI on_console_event(DWORD event) {
    int number = event == CTRL_C_EVENT ? SIGINT : SIGTERM;
    handler_fn *handler = handlers[number];
    if (handler == SIG_DFL)
        restore_console();
    else if (handler != SIG_IGN)
        handler(number);
    return handler != SIG_DFL;
}

static void default_variable(const char *name, const char *windows_name) {
    if (!getenv(name) && getenv(windows_name))
        _putenv_s(name, getenv(windows_name));
}

__attribute__((constructor)) static void start(void) {
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    default_variable("HOME", "USERPROFILE");
    default_variable("TMPDIR", "TEMP");
    _fmode = O_BINARY;
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        _setmode(descriptor, O_BINARY);

    DWORD mode;
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    if (GetConsoleMode(console, &mode))
        SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    old_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
    SetConsoleCtrlHandler(on_console_event, TRUE);
}

int uname(struct utsname *system) {
    OSVERSIONINFOA version = {.dwOSVersionInfoSize = sizeof version};
    GetVersionExA(&version);
    *system = (struct utsname){.sysname = "Windows", .machine = "x86_64"};
    snprintf(system->release, sizeof system->release, "%lu.%lu.%lu", version.dwMajorVersion, version.dwMinorVersion,
             version.dwBuildNumber);
    return 0;
}
