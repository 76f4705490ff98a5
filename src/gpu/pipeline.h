// A device's pipelines: each is a shader with its constants, and is compiled when it is first recorded.
#ifndef NIB_GPU_PIPELINE_H
#define NIB_GPU_PIPELINE_H

#include <stdatomic.h>

#include "base/system.h"
#include "gpu/plan.h"
#include "gpu/shader.h"

typedef struct nib_pipeline_key {
    const nib_shader *shader;
    uint64_t variant;   // the back end's own number
    uint32_t features;  // that it uses
    bool checks_bounds; // see nib_call
    union {
        uint32_t constants[NIB_MAX_CONSTANTS]; // by id
        struct {
            nib_common_constants common;
            uint32_t own[NIB_MAX_CONSTANTS - sizeof(nib_common_constants) / sizeof(uint32_t)];
        };
    };
} nib_pipeline_key;

typedef struct nib_pipeline {
    nib_pipeline_key key;
    _Atomic uint64_t handle; // the back end's; 0 until it is compiled
    struct nib_pipeline *next;
} nib_pipeline;

typedef struct nib_pipelines {
    nib_mutex *lock;      // for the list
    nib_mutex *compiling; // which a thread that needs nothing new never waits for
    nib_pipeline *first;
} nib_pipelines;

void nib_pipelines_close(nib_gpu *gpu);

// Finds or adds an entry, without compiling it. NULL if out of memory.
nib_pipeline *nib_pipeline_for(nib_gpu *gpu, const nib_pipeline_key *key);

// Builds the pipelines that the dispatches lack, in parallel.
nib_status nib_compile(nib_gpu *gpu, const nib_dispatch *dispatches, size_t count, nib_error *err);

#endif
