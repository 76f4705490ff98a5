// Makes SPIR-V behave as it may on a driver that flushes subnormal f16 values, such as Turnip.
#ifndef NIB_TESTS_GPU_FLUSH_SUBNORMALS_H
#define NIB_TESTS_GPU_FLUSH_SUBNORMALS_H

#include <stddef.h>
#include <stdint.h>

// Returns a copy, to be freed, in which every conversion to or from f16 turns subnormals into zeros. *count is in
// words, and grows only if the module has such a conversion.
uint32_t *flush_subnormals(const uint32_t *words, size_t *count);

#endif
