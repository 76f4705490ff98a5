// A shader and its interface. `nibble_shader(NAME ...)` in cmake/Shaders.cmake embeds it as nib_shader_NAME.
//
// The interface is declared once, in C: the header `shaders.h` in the shader's folder has a struct nib_NAME_args, from
// which cmake/ShaderInterface.cmake makes the declarations of both the GLSL and the WGSL. It has up to three members,
// and each is a struct:
//
//   constants  Specialization constants: each set of values is compiled anew. `lanes` is LANES in the shader. A member
//              is a uint32_t, an enum, a nib_flag, or a struct of those, whose members count as if they stood there.
//   params     Push constants in Vulkan, and a uniform buffer in WebGPU. `rows` is p.rows. A member is a uint32_t, a
//              float, or a struct of those that starts and ends on a multiple of 16 bytes.
//   bindings   Storage buffers, each a nib_span. `bias` has the number BINDING_BIAS, with which the shader declares one
//              or more views of it. Spans in an anonymous union share a number.
//
// A shader can also use any NIB_ enumerator, numeric #define or nib_ struct that its `shaders.h` has or includes.
#ifndef NIB_GPU_SHADER_H
#define NIB_GPU_SHADER_H

#include "nibble/gpu.h"

// Vulkan promises 128 bytes of push constants, and WebGPU 8 storage buffers.
enum { NIB_MAX_CONSTANTS = 40, NIB_MAX_PARAM_WORDS = 32, NIB_MAX_BINDINGS = 8 };

// The bindings that follow the storage buffers.
enum { NIB_WG_PARAMS_BINDING = NIB_MAX_BINDINGS };
enum { NIB_VK_READ_IMAGE = NIB_MAX_BINDINGS, NIB_VK_WRITTEN_IMAGE };

// A constant that is a bool in GLSL, and 0 or 1 in WGSL.
typedef uint32_t nib_flag;

// Every shader has these constants and parameters before its own.
typedef struct nib_common_constants {
    uint32_t threads;              // in a workgroup
    uint32_t subgroup;             // its size, or 1 in a variant without subgroups
    nib_flag keeps_f16_subnormals; // see common.glsl
    nib_flag mixes_signs;          // see dot_bytes in inputs.glsl
} nib_common_constants;

typedef struct nib_common_params {
    uint32_t groups;      // how many workgroups the whole dispatch has
    uint32_t first_group; // of the part of it that runs now
    uint32_t zero;        // always 0, which no compiler knows: it keeps one from folding an expression
    uint32_t unused;
} nib_common_params;

// Most of SPIR-V's words are small, so each is stored as one half; or else as NIB_WIDE_WORD, its high half and its low.
enum { NIB_WIDE_WORD = 0xFFFF };

typedef struct nib_spirv {
    uint32_t features; // the nib_feature bits that it needs
    const uint16_t *halves;
    size_t size; // of the words, in bytes
} nib_spirv;

// Where a member lies in a shader's nib_NAME_args. The size is 0 if it has no such member.
typedef struct nib_args_part {
    size_t offset, size;
} nib_args_part;

typedef struct nib_shader {
    const char *name;
    nib_spirv variants[4]; // slowest first; the rest are zero
    const char *wgsl;      // for webgpu/expand.h, or NULL
    nib_args_part constants, params, bindings;
} nib_shader;

#endif
