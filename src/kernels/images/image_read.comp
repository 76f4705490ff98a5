// image_read: a 3-D RGBA image to an array of f32, or with HALVES of f16.
// Layout  The array is [depth][height][width]. Texel (x, y, z) has values 4x to 4x+3 of its line.
// Work    A thread makes one word.
#version 460
#extension GL_EXT_samplerless_texture_functions : require
#include "gpu/common.glsl"

BUFFER(BINDING_ARRAY, writeonly, uint, array);
layout(binding = NIB_VK_READ_IMAGE) uniform texture3D source;

float value_at(uint index) {
    uint line = min(index, p.values - 1) / p.width, column = min(index, p.values - 1) % p.width;
    return texelFetch(source, ivec3(column / 4, line % p.height, line / p.height), 0)[column % 4];
}

void main() {
    uint word = GROUP * THREADS + THREAD;
    if (GROUP < p.groups && word < p.items)
        array.v[word] = HALVES ? round_to_f16(value_at(2 * word)) | round_to_f16(value_at(2 * word + 1)) << 16
                               : floatBitsToUint(value_at(word));
}
