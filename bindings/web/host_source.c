// A source and a log whose callbacks are imports, since JavaScript cannot make a C function pointer. See
// module/host_files.js and host_gpu.js.
#include "nibble/source.h"

nib_status nib_host_open(void *user, const char *path, void **file, uint64_t *size, nib_error *err);
nib_status nib_host_read(void *user, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                         nib_error *err);
nib_log_fn nib_host_log;

NIB_API nib_status nib_host_source(nib_source **source, nib_error *err);
NIB_API nib_log_fn *nib_host_logger(void);

nib_status nib_host_source(nib_source **source, nib_error *err) {
    nib_source_callbacks callbacks = {.struct_size = sizeof callbacks, .open = nib_host_open, .read = nib_host_read};
    return nib_source_from_callbacks(&callbacks, source, err);
}

nib_log_fn *nib_host_logger(void) {
    return nib_host_log;
}
