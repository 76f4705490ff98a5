// differences: counts the words in which two arrays differ, so that a test need not read them back.
// Work    A thread compares four words.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_GOT, readonly, uvec4, got);
BUFFER(BINDING_EXPECTED, readonly, uvec4, expected);
BUFFER(BINDING_TOTAL, , uint, total);

void main() {
    uint at = GROUP * THREADS + THREAD;
    if (GROUP < p.groups && at < p.quads && got.v[at] != expected.v[at]) {
        uvec4 differs = uvec4(notEqual(got.v[at], expected.v[at]));
        atomicAdd(total.v[0], differs.x + differs.y + differs.z + differs.w);
    }
}
