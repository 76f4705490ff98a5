// A back end for tests, which runs no shader. Its buffers are host memory, and it hands each dispatch to a function of
// the test's. Like a GPU it does submitted work in order and some time later, so a host that changes a buffer too
// early, or reads one too early, gets a wrong result here too.
#ifndef NIB_GPU_NULL_NULL_H
#define NIB_GPU_NULL_NULL_H

#include "gpu/backend.h"

typedef struct nib_null_device {
    // What the planners are told. With NIB_FEATURE_MATRIX, an NVIDIA device knows its fragments.
    uint32_t vendor, features;
    uint64_t host_bytes;
    const uint64_t *budget; // for nibble's device memory, which the test may change; may be NULL
    nib_gpu_options limits; // that are lower than a large GPU's

    // Takes the place of the shaders, or is NULL. A dispatch that was cut into parts comes once, with its last part.
    void (*run)(void *user, const nib_dispatch *dispatch);
    // How many times longer a dispatch takes than its work alone would. NULL means 1.
    double (*slowness)(void *user, const nib_dispatch *dispatch);
    // Asked at a poll that does not block: whether one more submission has finished. NULL means always.
    bool (*has_progressed)(void *user);
    void *user;
} nib_null_device;

nib_status nib_null_open(const nib_null_device *device, nib_gpu **gpu, nib_error *err);

void *nib_null_bytes(nib_span span);

#endif
