// Specializing a shader's WGSL. WGSL's own overrides cannot size a local array, choose a binding's type or leave out
// code that needs a feature, and the guards that WebGPU adds to every loop keep compilers from unrolling it. So a
// shader has these directives, each on a line of its own:
//
//   #given A B ...            Names the pipeline's constants, in order. The build writes this one.
//   #let A = 1, B = A + 1     More constants; see expression.h. In the WGSL a constant's name becomes a u32 literal.
//   #if, #elif, #else, #end
//   #for i 4 ... #end         A copy of the lines, in braces, for each value of the constant i.
//   #read B name: type        A storage binding with the number B. Only those that are reached exist.
//   #write B name: type
//   #include "file"           Done by the build, once for each file. It also drops comments and indentation.
#ifndef NIB_GPU_WEBGPU_EXPAND_H
#define NIB_GPU_WEBGPU_EXPAND_H

#include "gpu/plan.h"
#include "gpu/webgpu/expression.h"

typedef struct nib_wgsl {
    char *text;                         // to be freed
    uint8_t bindings[NIB_MAX_BINDINGS]; // in the order of their directives
    size_t binding_count;
    uint32_t bound, written, writable; // a bit for each. One that shares a written one's buffer is writable too
} nib_wgsl;

// `given` has NIB_MAX_CONSTANTS. `facts` are more constants, up to one with no name. Bindings that have the same number
// in `buffers` share a buffer.
nib_status nib_wgsl_expand(const char *source, const uint32_t *given, const nib_wgsl_constant *facts,
                           const uint8_t *buffers, nib_wgsl *wgsl, nib_error *err);

#endif
