// image_write32: image_write.glsl for texels of f32. An image's format cannot be a specialization constant.
#version 460
#include "gpu/common.glsl"

layout(binding = NIB_VK_WRITTEN_IMAGE, rgba32f) writeonly uniform image3D target;
#include "kernels/images/image_write.glsl"
