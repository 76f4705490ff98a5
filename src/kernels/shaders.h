// The interfaces of this folder's shaders. gpu/shader.h has the rules.
#ifndef NIB_KERNELS_SHADERS_H
#define NIB_KERNELS_SHADERS_H

#include "gpu/shader.h"

extern const nib_shader nib_shader_stream, nib_shader_probe;

typedef struct nib_stream_args {
    struct {
        uint32_t count, copied;      // in units of 16 bytes
        uint32_t from_skip, to_skip; // likewise: what each binding has before them
    } params;
    struct {
        nib_span from, to;
    } bindings;
} nib_stream_args;

// The words of the probe's verdict.
enum {
    NIB_PROBE_FAILED,  // the nib_feature bits that gave a wrong answer
    NIB_PROBE_THREADS, // how many threads had a number of their own
    NIB_PROBE_KEPT,    // how many saw f16 subnormals survive unpacking and packing
    NIB_PROBE_ONE,     // the host puts a 1 here, which no compiler can know
};

typedef struct nib_probe_args {
    struct {
        nib_span verdict;
    } bindings;
} nib_probe_args;

#endif
