// The Vulkan side of the public kernels.
#ifndef NIB_VULKAN_KERNELS_H
#define NIB_VULKAN_KERNELS_H

#include "ops/backend.h"

void nib_vk_stream(nib_plan *plan, nib_span from, nib_span to);
void nib_vk_quantize(nib_plan *plan, const nib_quantize_params *params);
void nib_vk_prepare(nib_plan *plan, const nib_prepare_job *job);
void nib_vk_linear(nib_plan *plan, const nib_weight_format *format, const nib_linear_params *params);
void nib_vk_strided_matvec(nib_plan *plan, const nib_matvec_params *params);

#endif
