// radix_clear: zeros the counters that the dispatches after it add to.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_COUNTERS, writeonly, uvec4, counters);

void main() {
    uint at = GROUP * THREADS + THREAD;
    if (GROUP < p.groups && at < p.quads)
        counters.v[at] = uvec4(0);
}
