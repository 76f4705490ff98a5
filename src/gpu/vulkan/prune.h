// Taking out of a shader the branches that its specialization constants rule out.
#ifndef NIB_GPU_VULKAN_PRUNE_H
#define NIB_GPU_VULKAN_PRUNE_H

#include <stddef.h>
#include <stdint.h>

// A shader has code for every weight layout and output, and a software driver takes longer over what a pipeline never
// runs than over the rest. This rewrites one of nibble's own modules in place, and returns its new count of words. It
// leaves the module as it is if memory is short, or the control flow is unusual. `constants` is indexed by SpecId.
size_t nib_prune_spirv(uint32_t *words, size_t count, const uint32_t *constants);

#endif
