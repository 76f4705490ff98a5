// Preloaded into the tests' programs, where it stands between lavapipe and LLVM. On a new machine, compiling shaders is
// otherwise the largest part of the tests' time. With any other driver, or a static LLVM, nothing here is called.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "nibble/base.h"

// LLVM's C interface, whose handles are all pointers.
typedef void *run_passes_fn(void *module, const char *passes, void *machine, void *options);
typedef void *find_function_fn(void *module_or_function);
typedef void add_attribute_fn(void *function, const char *name, const char *value);
typedef void parse_options_fn(int count, const char *const *words, const char *overview);

NIB_API run_passes_fn LLVMRunPasses;

// POSIX lets a data pointer stand for a function, and ISO C does not.
#define FIND(library, type, name) (__extension__(type *) dlsym(library, name))

// When tuning for AMD's processors, LLVM spells out each gather as eight branches, which are slow to compile. Tuning
// chooses among the instructions that the processor has, and adds none.
static void keep_gathers_whole(void *library, void *module) {
#ifdef __x86_64__
    find_function_fn *first = FIND(library, find_function_fn, "LLVMGetFirstFunction");
    find_function_fn *next = FIND(library, find_function_fn, "LLVMGetNextFunction");
    add_attribute_fn *add_attribute = FIND(library, add_attribute_fn, "LLVMAddTargetDependentFunctionAttr");
    for (void *function = first(module); function; function = next(function))
        add_attribute(function, "tune-cpu", "skylake");
#else
    (void)library, (void)module;
#endif
}

// Even when it does not optimize, LLVM's back end spends a third of its time seeking better instructions. A target may
// rely on that step, so it is left out only where the tests have passed without it.
static void skip_combining(void *library) {
#ifdef __x86_64__
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_done;
    parse_options_fn *parse_options = FIND(library, parse_options_fn, "LLVMParseCommandLineOptions");
    pthread_mutex_lock(&lock);
    if (!is_done && __builtin_cpu_supports("avx2") && !__builtin_cpu_supports("avx512f"))
        parse_options(2, (const char *[]){"", "-combiner-disabled"}, "");
    is_done = true;
    pthread_mutex_unlock(&lock);
#else
    (void)library;
#endif
}

// With GALLIVM_PERF=nopt lavapipe asks for "mem2reg" alone, and leaves LLVM's back end much repeated code. These few
// passes save more time than they take. Without that setting, shaders compile exactly as they do for a user.
void *LLVMRunPasses(void *module, const char *passes, void *machine, void *options) {
    // The loader keeps a driver's libraries private, so RTLD_NEXT would not find its LLVM.
    Dl_info caller;
    void *driver =
        dladdr(__builtin_return_address(0), &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *library = driver ? driver : RTLD_NEXT;
    if (strcmp(passes, "mem2reg") == 0) {
        keep_gathers_whole(library, module);
        skip_combining(library);
        passes = "sroa,early-cse,simplifycfg,instsimplify,adce";
    }
    return FIND(library, run_passes_fn, "LLVMRunPasses")(module, passes, machine, options);
}

// lavapipe leaks one of these for each shader, and before LeakSanitizer can excuse a leak it has to read the program's
// debugging information, at every exit. An LLVM that was built without Intel's profiler gives NULL too.
NIB_API void *no_intel_listener(void) __asm__("_ZN4llvm16JITEventListener27createIntelJITEventListenerEv");

void *no_intel_listener(void) {
    return NULL;
}
