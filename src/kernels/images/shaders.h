// The interfaces of the shaders that move tensors to and from images. gpu/shader.h has the rules.
#ifndef NIB_KERNELS_IMAGES_SHADERS_H
#define NIB_KERNELS_IMAGES_SHADERS_H

#include "gpu/shader.h"

extern const nib_shader nib_shader_image_read, nib_shader_image_write16, nib_shader_image_write32;

typedef struct nib_image_args {
    struct {
        nib_flag halves; // the array is f16
    } constants;
    struct {
        uint32_t items;         // one for each thread: words of the array to write, or texels
        uint32_t width, height; // of the array
        uint32_t values;        // in the whole array
    } params;
    struct {
        nib_span array;
    } bindings;
} nib_image_args;

typedef nib_image_args nib_image_read_args;
typedef nib_image_args nib_image_write16_args;
typedef nib_image_args nib_image_write32_args;

#endif
